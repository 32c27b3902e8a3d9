"""What a solve returns: its figures, and the artifact that holds its arrays."""

import json
import platform
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import version
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol, Self, TypeAlias

import numpy as np
from jax import Device
from pydantic_core import to_jsonable_python

from tcfr.cfr.evaluation import Estimate, Evaluation
from tcfr.cfr.iteration import State
from tcfr.cfr.policy import AnyPolicy, Policy
from tcfr.form.compiled import HostTables, Names
from tcfr.game.registry import for_family

BULK = "bulk_"  # begins the name of an array that only resuming needs
# Format 1's name for each kind of table, which never changes, and its field of `State`.
_STATE_FIELDS = {
    "regrets": "regrets",
    "averages": "averages",
    "predictions": "predictions",
    "residuals": "residuals",
}
# "checkpoint" marks a save that was made while the run went on.
StopReason: TypeAlias = Literal["iterations", "target", "interrupted", "checkpoint"]
_PACKAGES = ("tcfr", "jax", "jaxlib", "numpy", "orbax-checkpoint")


class PackedArtifact(NamedTuple):
    method: str  # the one that reads it back
    layout: dict[str, Any]  # JSON
    arrays: dict[str, Any]
    bulk: Mapping[str, Any] = {}  # on reading, those arrays by the rest of their names


class ArtifactSource(Protocol):
    """Gives a solution's artifact, which for a saved batch stays on disk until it is wanted."""

    def read(self) -> "Artifact": ...


class Artifact(ArtifactSource, Protocol):
    @property
    def state(self) -> Any: ...

    @property
    def policy(self) -> AnyPolicy: ...

    def pack(self) -> PackedArtifact: ...


class NamedTables(NamedTuple):
    """A table entry for every sequence of a compiled game."""

    names: Names
    state: State

    @property
    def policy(self) -> Policy:
        return Policy(self.names, self.state.averages)

    def read(self) -> Self:
        return self

    def pack(self) -> PackedArtifact:
        state = self.state
        arrays: dict[str, Any] = {
            "names": np.frombuffer(json.dumps(self.names.to_json()).encode(), np.uint8)
        }
        stored = {kind: tables for kind, tables in _stored_tables(state).items() if tables}
        for kind, by_player in stored.items():
            for player, stages in enumerate(by_player):
                arrays |= {f"{kind}_{player}_{stage}": table for stage, table in enumerate(stages)}
        kinds = list(stored)
        layout = {"family": self.names.family, "kinds": kinds, "iteration": int(state.iteration)}
        return PackedArtifact("cfr", layout | {"stages": list(map(len, state.regrets))}, arrays)

    @classmethod
    def unpack(cls, packed: PackedArtifact) -> Self:
        layout, arrays = packed.layout, packed.arrays

        def tables(kind: str) -> HostTables | None:
            if kind not in layout["kinds"]:
                return None
            return tuple(
                tuple(arrays[f"{kind}_{player}_{stage}"] for stage in range(stages))
                for player, stages in enumerate(layout["stages"])
            )

        names = for_family("names", layout["family"]).from_json(
            json.loads(arrays["names"].tobytes())
        )
        fields = {field: tables(kind) for kind, field in _STATE_FIELDS.items()}
        return cls(names, State(layout["iteration"], **fields))


def _stored_tables(state: State) -> dict[str, HostTables | None]:
    return {kind: getattr(state, field) for kind, field in _STATE_FIELDS.items()}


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
    artifact: ArtifactSource = field(repr=False)

    __eq__ = object.__eq__
    __hash__ = object.__hash__

    @property
    def state(self) -> Any:
        """Regrets and averages as NumPy arrays, indexed `[player][stage]`."""
        return self.artifact.read().state

    @property
    def policy(self) -> AnyPolicy:
        """The average strategy."""
        return self.artifact.read().policy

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


def jsonable(value: object) -> Any:
    """`value` in strict JSON's types. An infinite number becomes `"inf"` or `"-inf"`."""

    def finite(value: object) -> Any:
        if isinstance(value, dict):
            return {key: finite(item) for key, item in value.items()}
        if isinstance(value, list):
            return [finite(item) for item in value]
        return str(value) if isinstance(value, float) and value - value != 0 else value

    def unknown(value: object) -> Any:
        return value.tolist() if hasattr(value, "tolist") else str(value)

    return finite(to_jsonable_python(value, fallback=unknown))


if TYPE_CHECKING:

    class Loaded(Solution, list[Solution]):  # type: ignore[misc]
        """A `Solution` or a list of them, as the run decides. An editor completes either."""

else:
    Loaded = Solution | list[Solution]


@cache
def versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in _PACKAGES}


@cache
def environment(devices: Sequence[Device]) -> dict[str, Any]:
    return {
        "device": devices[0].platform,
        "device_kind": devices[0].device_kind,
        "devices": len(devices),
        "processes": len({device.process_index for device in devices}),
        "system": platform.platform(),
        "versions": versions(),
    }
