"""What a blueprint's solution holds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

from tcfr.cfr.iteration import State
from tcfr.cfr.policy import AnyPolicy
from tcfr.form.compiled import LoadedGame
from tcfr.form.layout import Floats, Indices
from tcfr.runs.contents import Contents, NamedTables, Packed
from tcfr.runs.methods import method_named
from tcfr.sampling.contents import SampledContents
from tcfr_abstraction.cards.bucketed import read_by_lane
from tcfr_abstraction.hands.policy import AgentPolicy

_PARTS = ("abstract", "real")


@dataclass(frozen=True)
class BlueprintContents:
    """The abstraction's own solution, and its policy in the real game.

    Attributes:
      real: None for whole hands of hold'em, where an agent makes that policy as it plays, and for
        a spot whose own tables would not fit in memory.
      about: the game, the abstraction's keys in `solver`, and the lines that were `added` to it.
      centres: of the card buckets, by the number of board cards.
      slots: for such a spot, by stage: each player's `[K, H]` buckets.
    """

    abstract: Contents
    real: Contents | None
    about: Mapping[str, Any]
    centres: Mapping[int, Floats] = field(default_factory=dict)
    game: LoadedGame | None = None
    slots: Mapping[int, Sequence[Indices]] = field(default_factory=dict)

    @property
    def _shown(self) -> Contents:
        if self.real or not isinstance(self.abstract, NamedTables):
            return self.real or self.abstract
        names, state = self.abstract
        regrets, averages = (read_by_lane(own, self.slots) for own in state[1:3])
        return NamedTables(names, State(state.iteration, regrets, averages, None, None))

    @property
    def state(self) -> Any:
        return self._shown.state

    @cached_property
    def policy(self) -> AnyPolicy:
        if self.real or not isinstance(self.abstract, SampledContents):
            return self._shown.policy
        return AgentPolicy(self.abstract.tables.averages, self.centres, self.about, self.game)

    def read(self) -> Self:
        return self

    def pack(self) -> Packed:
        layout: dict[str, Any] = {"about": self.about, "centres": sorted(self.centres)}
        arrays: dict[str, Any] = {
            f"centres_{size}": centres for size, centres in self.centres.items()
        }
        layout["slots"] = sorted(self.slots)
        for stage, both in self.slots.items():
            arrays |= {f"slots_{player}_{stage}": own for player, own in enumerate(both)}
        for name in filter(lambda name: getattr(self, name), _PARTS):
            part = getattr(self, name).pack()
            layout[name] = {"method": part.method, "layout": part.layout, "arrays": [*part.arrays]}
            arrays |= {f"{name}_{key}": array for key, array in part.arrays.items()}
        return Packed("blueprint", layout, arrays)

    @classmethod
    def unpack(cls, packed: Packed) -> Self:
        layout = packed.layout

        def part(name: str) -> Any:
            if (own := layout.get(name)) is None:
                return None
            arrays = {key: packed.arrays[f"{name}_{key}"] for key in own["arrays"]}
            return method_named(own["method"]).unpack(Packed(own["method"], own["layout"], arrays))

        centres = {size: packed.arrays[f"centres_{size}"] for size in layout["centres"]}
        slots = {s: [packed.arrays[f"slots_{p}_{s}"] for p in (0, 1)] for s in layout["slots"]}
        return cls(part("abstract"), part("real"), layout["about"], centres, None, slots)
