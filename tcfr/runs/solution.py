"""What a solve returns, and what a checkpoint holds."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias

from pydantic_core import to_jsonable_python

from tcfr.cfr.estimates import Estimate
from tcfr.cfr.evaluation import Evaluation
from tcfr.cfr.policy import AnyPolicy
from tcfr.runs.contents import Source

# "checkpoint" marks a save that was made while the run went on.
StopReason: TypeAlias = Literal["iterations", "target", "interrupted", "checkpoint"]


class HistoryPoint(NamedTuple):
    """One evaluation of the average strategy."""

    iteration: int
    seconds: float  # of iterating and evaluating so far
    exploitability: float | None
    nash_conv: float | None
    values: tuple[float, ...]
    lower_bound: Estimate | None = None
    loss: Estimate | None = None


def headline(graded: Evaluation | HistoryPoint) -> tuple[str, float]:
    """The name and the value of the most telling figure that there is."""
    if graded.exploitability is not None:
        return "exploitability", graded.exploitability
    if graded.nash_conv is not None:
        return "nash_conv", graded.nash_conv
    if graded.loss is not None:
        return "loss", graded.loss.mean
    assert graded.lower_bound is not None
    return "lower_bound", graded.lower_bound.mean


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Solution(Evaluation):
    """The average strategy of a solve, how good it is, and how it was reached.

    Attributes:
      iterations: how many were run.
      stop_reason: `iterations`, `target`, `interrupted`, or `checkpoint` for a save made mid-run.
      history: the evaluations on the way.
      setting: the variant, its numbers and the dtype.
      seconds: the whole job's, on `build`, `jit`, `iterate` and `evaluate`, over all its resumes.
      config: the `game`, `solver` and `run` tables, with defaults filled in.
      environment: the devices and the versions that it last ran on.
      game_hash: identifies the game's rules, payoffs and names.
      details: figures that are particular to the game's family.
      row: the game's place in its batch, from 0; None outside a batch.
      swept: the `[solver]` keys that its sweep set; None outside a sweep.
      setting_index: the setting's place in its sweep, from 0; None outside a sweep.
    """

    iterations: int
    stop_reason: StopReason
    history: tuple[HistoryPoint, ...]
    setting: Mapping[str, Any]
    seconds: Mapping[str, float]
    config: Mapping[str, Any]
    environment: Mapping[str, Any]
    game_hash: str
    details: Mapping[str, Any]
    row: int | None
    swept: Mapping[str, Any] | None
    setting_index: int | None = None
    contents: Source = field(repr=False)

    __eq__ = object.__eq__
    __hash__ = object.__hash__

    @property
    def state(self) -> Any:
        """Regrets and averages as NumPy arrays, indexed `[player][stage]`."""
        return self.contents.read().state

    @property
    def policy(self) -> AnyPolicy:
        """The average strategy."""
        return self.contents.read().policy

    def to_json(self) -> dict[str, Any]:
        """What `--json` prints."""
        figures = {
            "iterations": self.iterations,
            "stop_reason": self.stop_reason,
            "exploitability": self.exploitability,
            "nash_conv": self.nash_conv,
            "values": self.values,
            "best_response_values": self.best_response_values,
            "gains": self.gains,
            "setting": {**self.setting, **(self.swept or {})},
            "seconds": self.seconds,
            **self.details,
        }
        optional: dict[str, Any] = {
            "row": self.row,
            "setting_index": self.setting_index,
            "caveat": self.caveat,
        }
        optional["lower_bound"] = self.lower_bound and self.lower_bound.to_json()
        optional["loss"] = self.loss and self.loss.to_json()
        figures |= {key: value for key, value in optional.items() if value is not None}
        return dict(jsonable(figures))

    def __repr__(self) -> str:
        measure, figure = headline(self)
        return (
            f"Solution(game={self.config['game']['name']!r}, iterations={self.iterations}, "
            f"stop_reason={self.stop_reason!r}, {measure}={figure:.4g})"
        )


def jsonable(value: Any) -> Any:
    """`value` in strict JSON's types. An infinite number becomes `"inf"` or `"-inf"`."""

    def finite(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: finite(item) for key, item in value.items()}
        if isinstance(value, list):
            return [finite(item) for item in value]
        return str(value) if isinstance(value, float) and value - value != 0 else value

    def unknown(value: Any) -> Any:
        return value.tolist() if hasattr(value, "tolist") else str(value)

    return finite(to_jsonable_python(value, fallback=unknown))


if TYPE_CHECKING:

    class Loaded(Solution, list[Solution]):  # type: ignore[misc]
        """A `Solution` or a list of them, as the run decides. An editor completes either."""

else:
    Loaded = Solution | list[Solution]
