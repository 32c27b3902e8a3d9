"""How a family of games quotes its figures.

A solution's family is stored with its arrays, which a table or a plot never reads. So an entry
point of `tcfr.notations` is named after a detail that all of the family's solutions have.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from importlib.metadata import entry_points
from typing import TYPE_CHECKING, NamedTuple

from tcfr.game.registry import for_family

if TYPE_CHECKING:
    from tcfr.runs.solution import Solution


def given_weights(solutions: Sequence["Solution"]) -> list[float]:
    return [solution.config["game"].get("weight", 1) for solution in solutions]


class Notation(NamedTuple):
    """The defaults are for a game whose payoffs are plain numbers.

    Attributes:
      unit: of payoffs.
      percent_detail: the detail that gives exploitability in percent.
      percent_of: the name of what that is a share of.
      share_columns: a batch's further columns: by title, the detail whose fractions it shows.
      batch_only: the details that the summary of one solution leaves out.
      amounts: the details that are in `unit`.
      row_weights: how much each row of a batch counts in a mean.
    """

    unit: str = ""
    percent_detail: str = ""
    percent_of: str = ""
    share_columns: Mapping[str, str] = {}
    batch_only: tuple[str, ...] = ()
    amounts: tuple[str, ...] = ()
    row_weights: Callable[[Sequence["Solution"]], list[float]] = given_weights

    @property
    def percent_measure(self) -> str:
        return f"exploitability, % of the {self.percent_of}"

    def percent(self, solution: "Solution") -> float | None:
        return solution.details.get(self.percent_detail)


@cache
def _registered() -> set[str]:
    return entry_points(group="tcfr.notations").names


def notation_of(solution: "Solution") -> Notation:
    for detail in solution.details:
        if detail in _registered():
            notation: Notation = for_family("notations", detail)
            return notation
    return Notation()


def shared_notation(solutions: Sequence["Solution"]) -> Notation:
    """The plain one, unless all of `solutions` have the same."""
    first, *others = map(notation_of, solutions)
    return first if all(other == first for other in others) else Notation()
