"""What is particular to a family of games, found through the `tcfr.views` entry points."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from rich.console import RenderableType

from tcfr.game.registry import for_family
from tcfr.runs.solution import Solution


class Query(NamedTuple):
    """The part of a solution that `tcfr show` or `tcfr export` was asked for."""

    where: str | None = None  # an infoset or a line of play
    player: int | None = None
    limit: int | None = None  # the most rows to list; None asks for everything


class Opponent(NamedTuple):
    """A solution as someone to play against."""

    # A `Game`, perhaps with `scene(state)`, `in_words(name of an action)` and `line(state)`. Where
    # any amount may be wagered, with `amounts(state)` and `action_named(state, name)`.
    game: Any
    # At a state, by the actions' names: their probabilities, and any advantages or regrets.
    advice: Callable[[Any], tuple[Mapping[str, float], Mapping[str, float]]]


class View(Protocol):
    def show(self, solution: Solution, query: Query) -> Sequence[RenderableType]:
        """Strategies, for a terminal."""

    def records(self, solution: Solution, query: Query) -> Iterator[dict[str, Any]]:
        """Strategies as the rows of one table, all with the same keys."""

    def left_out(self, solution: Solution, query: Query) -> str | None:
        """A note for the user, if `records` holds back a part unless all is asked for."""

    def draw(self, solution: Solution, query: Query, path: Path) -> None:
        """Write a picture of the strategy."""

    def opponent(self, solution: Solution, policy: Any, game: Callable[[], Any]) -> Opponent:
        """`policy` is the solution's, and `game` loads its game for a family that needs it."""


def view_for(family: str) -> View:
    view: View = for_family("views", family)()
    return view
