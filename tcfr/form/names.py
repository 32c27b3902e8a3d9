"""The names of infosets and actions, which stay on the host."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, ClassVar, Protocol, Self, TypeAlias

import numpy as np

from tcfr.errors import PolicyError, suggest
from tcfr.form.layout import Floats

# A table for each player, and for each of their stages; unpadded and in canonical order.
HostTables: TypeAlias = tuple[tuple[Floats, ...], ...]
# From an infoset's key and actions to their probabilities.
Ask: TypeAlias = Callable[[str, Sequence[str]], list[float]]


class Names(Protocol):
    """Reads tables by name. It is stored with a checkpoint, and needs nothing else of the game."""

    family: ClassVar[str]  # names the family's entry points; that of `tcfr.names` has `from_json`

    def infosets(self, player: int) -> Iterator[str]:
        """The keys of a player's infosets."""

    def weights(self, tables: HostTables, player: int, key: str) -> tuple[Sequence[str], Floats]:
        """An infoset's actions, and what `tables` holds for each."""

    def tabulated(self, player: int, ask: Ask) -> tuple[Floats, ...]:
        """The player's table for each stage, with what `ask` says at every infoset."""

    def key(self) -> Any:
        """Equal for two games if their tables mean the same, entry for entry."""

    def to_json(self) -> dict[str, Any]: ...


class InfosetNames:
    """A string for every infoset of an enumerated game, in canonical order."""

    family: ClassVar[str] = "general"

    def __init__(
        self, keys: Sequence[Sequence[str]], actions: Sequence[Sequence[Sequence[str]]]
    ) -> None:
        self.keys, self.actions = keys, actions

    @cached_property
    def _places(self) -> list[dict[str, tuple[int, Sequence[str]]]]:
        places = []
        for keys, actions in zip(self.keys, self.actions, strict=True):
            starts = np.cumsum([0, *map(len, actions)]).tolist()
            places.append(dict(zip(keys, zip(starts, actions, strict=False), strict=True)))
        return places

    def infosets(self, player: int) -> Iterator[str]:
        return iter(self.keys[player])

    def weights(self, tables: HostTables, player: int, key: str) -> tuple[Sequence[str], Floats]:
        if key not in self._places[player]:
            owners = [other for other, places in enumerate(self._places) if key in places]
            hint = f"It is player {owners[0]}'s. " if owners else ""
            hint += suggest(key, self.keys[player])
            raise PolicyError(f"Player {player} has no infoset {key!r}. {hint}")
        start, actions = self._places[player][key]
        return actions, tables[player][0][start : start + len(actions)]

    def tabulated(self, player: int, ask: Ask) -> tuple[Floats, ...]:
        infosets = zip(self.keys[player], self.actions[player], strict=True)
        return (np.array([share for infoset in infosets for share in ask(*infoset)]),)

    def key(self) -> Any:
        return [list(own) for own in self.keys], [list(map(tuple, own)) for own in self.actions]

    def to_json(self) -> dict[str, Any]:
        return {"infosets": self.keys, "actions": self.actions}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        return cls(data["infosets"], data["actions"])
