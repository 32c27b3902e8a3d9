"""The large parts of a solution, and the form in which a checkpoint takes them."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from tcfr.cfr.iteration import State
from tcfr.cfr.policy import Policy
from tcfr.form.names import Names
from tcfr.runs.views import view_for

BULK = "bulk_"  # begins the name of an array that only resuming needs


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
    def policy(self) -> Any: ...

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
        arrays = {"names": np.frombuffer(json.dumps(self.names.to_json()).encode(), np.uint8)}
        kinds = [kind for kind in State._fields[1:] if getattr(state, kind) is not None]
        for kind in kinds:
            for player, stages in enumerate(getattr(state, kind)):
                arrays |= {f"{kind}_{player}_{stage}": table for stage, table in enumerate(stages)}
        layout = {"family": self.names.family, "kinds": kinds, "iteration": int(state.iteration)}
        return Packed("cfr", layout | {"stages": list(map(len, state.regrets))}, arrays)

    @classmethod
    def unpack(cls, packed: Packed) -> Self:
        layout, arrays = packed.layout, packed.arrays

        def tables(kind: str) -> Sequence[Any]:
            return tuple(
                tuple(arrays[f"{kind}_{player}_{stage}"] for stage in range(stages))
                for player, stages in enumerate(layout["stages"])
            )

        kinds = (tables(kind) if kind in layout["kinds"] else None for kind in State._fields[1:])
        names = view_for(layout["family"]).read_names(json.loads(arrays["names"].tobytes()))
        return cls(names, State(layout["iteration"], *kinds))
