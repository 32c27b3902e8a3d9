"""What a sampled solution holds."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from tcfr.cfr.iteration import State
from tcfr.cfr.policy import AnyPolicy
from tcfr.form.compiled import LoadedGame
from tcfr.runs.contents import NamedTables, Packed
from tcfr.sampling.index import Index
from tcfr.sampling.policy import KeyedPolicy
from tcfr.sampling.simulation import Simulation
from tcfr.sampling.tables import AVERAGES, Tables, true_regrets

# Format 1's name for each array, which never changes, and its field of the tables.
_KEYS = "sampled_keys"
_TABLE_FIELDS = {
    "sampled_regrets": "regrets",
    "sampled_averages": "averages",
    "sampled_baselines": "baselines",
    "sampled_scales": "scales",
    "sampled_key": "key",
    "sampled_iteration": "iteration",
    "sampled_turn": "turn",
    "sampled_nodes": "nodes",
    "sampled_extremes": "extremes",
}


class SampledState(NamedTuple):
    """For an enumerated game, tables are as in `State`. Otherwise they are `[I, A]`, by `keys`.

    An ensemble's regrets have a last axis of its members.
    """

    iteration: int
    regrets: Any
    averages: Any
    keys: Any  # [I, 2]; None for an enumerated game, or where a key is (0, its row)
    random_key: Any  # [E, 2]; with the iteration, it decides every draw


def _readable(tables: Tables) -> tuple[Any, Any]:
    regrets = true_regrets(tables.scales, tables.regrets)
    if (members := len(tables.key)) > 1:
        regrets = np.moveaxis(regrets.reshape(-1, members, regrets.shape[1]), 1, 2)
    return regrets, tables.averages * tables.scales[AVERAGES]


@dataclass(frozen=True)
class SampledContents:
    tables: Tables  # as a `Learner` holds them
    named: NamedTables | None  # for an enumerated game, the same by sequence
    about: Mapping[str, Any]
    game: LoadedGame | None = None

    @classmethod
    def of(cls, simulation: Simulation, tables: Tables, about: Mapping[str, Any]) -> Self:
        named = None
        if simulation.named:
            regrets, averages = map(simulation.by_sequence, _readable(tables))
            state = State(int(tables.iteration), regrets, averages, None, None)
            named = NamedTables(simulation.named.names, state)
        return cls(tables, named, about, None if named else simulation.game)

    @property
    def state(self) -> SampledState:
        done, key = int(self.tables.iteration), self.tables.key
        if self.named:
            return SampledState(
                done, self.named.state.regrets, self.named.state.averages, None, key
            )
        regrets, averages = _readable(self.tables)
        return SampledState(done, regrets[1:], averages[1:], self.tables.lookup.keys, key)

    @cached_property
    def policy(self) -> AnyPolicy:
        if self.named:
            return self.named.policy
        return KeyedPolicy(self.tables, self.about, self.game)

    def read(self) -> Self:
        return self

    def pack(self) -> Packed:
        named = self.named.pack() if self.named else Packed("", {}, {})
        stored = {name: getattr(self.tables, field) for name, field in _TABLE_FIELDS.items()}
        stored[_KEYS] = self.tables.lookup.keys
        arrays = {name: np.asarray(array) for name, array in stored.items() if array is not None}
        layout = {"named": named.layout, "about": self.about, "rows": int(self.tables.lookup.count)}
        return Packed("sampled", layout, named.arrays | arrays)

    @classmethod
    def unpack(cls, packed: Packed) -> Self:
        layout, arrays = packed.layout, packed.arrays
        index = Index(None, arrays.get(_KEYS), np.int32(layout["rows"]))
        tables = Tables(index, **{field: arrays.get(name) for name, field in _TABLE_FIELDS.items()})
        named = (
            NamedTables.unpack(packed._replace(layout=layout["named"])) if layout["named"] else None
        )
        return cls(tables, named, layout["about"])
