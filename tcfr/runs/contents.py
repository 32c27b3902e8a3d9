"""The large parts of a solution, and the form in which a checkpoint takes them."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from tcfr.cfr.iteration import State
from tcfr.cfr.policy import AnyPolicy, Policy
from tcfr.form.names import HostTables, Names
from tcfr.game.registry import for_family

BULK = "bulk_"  # begins the name of an array that only resuming needs
# Format 1's name for each kind of table, which never changes, and its field of `State`.
_STATE_FIELDS = {
    "regrets": "regrets",
    "averages": "averages",
    "predictions": "predictions",
    "residuals": "residuals",
}


class Packed(NamedTuple):
    method: str  # the one that reads it back
    layout: dict[str, Any]  # JSON
    arrays: dict[str, Any]
    bulk: Mapping[str, Any] = {}  # on reading, those arrays by the rest of their names


class Source(Protocol):
    """Gives a solution's contents, which for a saved batch stay on disk until they are wanted."""

    def read(self) -> "Contents": ...


class Contents(Source, Protocol):
    @property
    def state(self) -> Any: ...

    @property
    def policy(self) -> AnyPolicy: ...

    def pack(self) -> Packed: ...


class NamedTables(NamedTuple):
    """A table entry for every sequence of a compiled game."""

    names: Names
    state: State

    @property
    def policy(self) -> Policy:
        return Policy(self.names, self.state.averages)

    def read(self) -> Self:
        return self

    def pack(self) -> Packed:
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
        return Packed("cfr", layout | {"stages": list(map(len, state.regrets))}, arrays)

    @classmethod
    def unpack(cls, packed: Packed) -> Self:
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
