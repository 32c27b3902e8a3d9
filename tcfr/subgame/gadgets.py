"""The ways to re-solve a subgame, and what each must know of how the subgame is entered.

The hero is the player who re-solves. A root is one of the states in which the opponent may enter.
"""

from collections.abc import Iterator, Mapping, Sequence
from numbers import Real
from typing import Any, Literal, NamedTuple, Protocol, TypeAlias

import numpy as np

from tcfr.errors import ConfigError, suggest
from tcfr.form.compiled import CompiledGame, HostTables
from tcfr.form.layout import Floats

Kind: TypeAlias = Literal["unsafe", "resolve", "maxmargin"]


class Gadget(NamedTuple):
    kind: Kind
    takes_gifts: bool = False


GADGETS = {
    "unsafe": Gadget("unsafe"),
    "resolve": Gadget("resolve"),
    "maxmargin": Gadget("maxmargin"),
    "reach_resolve": Gadget("resolve", True),
    "reach_maxmargin": Gadget("maxmargin", True),
}
ALTERNATIVES = ("best_response", "estimates")


def one_of(what: str, given: object, known: Sequence[str] | Mapping[str, Any]) -> str:
    """`given` as one of `known`, whatever its case, with a hyphen or a space for an underscore."""
    name = "_".join(str(given).lower().replace("-", " ").split())
    if name not in known:
        raise ConfigError(f"{what} cannot be {given!r}. {suggest(name, known)}")
    return name


class SubgameRoot(Protocol):
    """One subgame, as the blueprint leads the hero and the opponent to it. R counts its roots."""

    @property
    def name(self) -> str: ...

    @property
    def masses(self) -> Floats:
        """`[R]`: in proportion to chance's and the hero's probability of reaching each root."""

    @property
    def values(self) -> Floats:
        """`[R]`: what the opponent wins from each root on."""

    @property
    def gifts(self) -> Floats:
        """`[R]`: what the opponent gave up on the way.

        Like `values` it is for each unit of mass, so adding the two splits a gift among the
        subgames that follow it in proportion to their masses.
        """

    @property
    def offset(self) -> float:
        """What `values` leave out of the opponent's payoffs."""

    def root_names(self) -> Sequence[str]: ...

    def compiled(self, kind: Kind, alternatives: Floats) -> CompiledGame | None:
        """The gadget game, with the hero as player 0; None if nobody gets there."""

    def store(self, game: Any, solved: HostTables, tables: Sequence[Floats]) -> None:
        """Write the hero's part of what `game` was `solved` to into the full game's `tables`."""


class Split(Protocol):
    """A game with some of its public states chosen as subgames."""

    names: list[str]

    def start(self, blueprint: HostTables) -> HostTables:
        """The blueprint in the form that the other methods take."""

    def subgame_roots(
        self, blueprint: HostTables, hero: int, responds: bool, dtype: str
    ) -> Iterator[SubgameRoot]:
        """Those in which the hero has a decision. Values are of a best response if `responds`."""

    def finish(self, tables: HostTables) -> HostTables:
        """The inverse of `start`."""


def gadget_game(
    subgame_root: SubgameRoot, gadget: Gadget, given: Mapping[str, float] | None = None
) -> CompiledGame | None:
    """Alternatives that are `given` by the roots' names stand as they are, with no gift."""
    if not subgame_root.masses.any():
        return None
    if given is None or gadget.kind == "unsafe":
        return subgame_root.compiled(
            gadget.kind, subgame_root.values + gadget.takes_gifts * subgame_root.gifts
        )
    names, alternatives = subgame_root.root_names(), np.zeros(len(subgame_root.masses))
    for root in np.flatnonzero(subgame_root.masses).tolist():
        value = given.get(names[root])
        if not (isinstance(value, Real) and np.isfinite(float(value))):
            raise ConfigError(
                f"alternatives needs a finite number for {names[root]!r}, from which the opponent "
                f"enters the subgame {subgame_root.name!r}, but it has {value!r}."
            )
        alternatives[root] = float(value) - subgame_root.offset
    return subgame_root.compiled(gadget.kind, alternatives)
