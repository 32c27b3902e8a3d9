"""A hold'em subgame as a gadget game, and its solution as part of the spot that holds it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np

from tcfr.form.compiled import CompiledGame
from tcfr.form.layout import Floats, Indices
from tcfr.form.names import HostTables
from tcfr.subgame.gadgets import Kind
from tcfr.subgame.laned import LanedGadget, in_subgame
from tcfr_games.holdem.appraisal import Arrival
from tcfr_games.holdem.cards import Cards, hand_names
from tcfr_games.holdem.game import HoldemGame
from tcfr_games.holdem.lines import write_line
from tcfr_games.holdem.matchups import met_by_each
from tcfr_games.holdem.spot import Spot
from tcfr_games.holdem.suits import IDENTITY
from tcfr_games.holdem.tree import BettingTree

# Maxmargin divides by a hand's mass, which below this share of the greatest is mostly rounding.
_LEAST_MASS = 1e-3


@lru_cache(maxsize=256)
def seen_by(tree: BettingTree, hero: int, root: int = 0) -> BettingTree:
    """What follows `root`, with the hero as player 0, so that both seats share one program."""
    stage = tree.nodes[root].stage
    nodes = (
        node._replace(
            parent=node.parent - root,
            kind=node.kind ^ hero if node.kind >= 0 else node.kind,
            stage=node.stage - stage,
        )
        for node in map(tree.nodes.__getitem__, tree.subtree(root))
    )
    return BettingTree((next(nodes)._replace(parent=-1, action=""), *nodes))


def subgame_of(
    outer: Spot, dealt: Cards, tree: BettingTree, own: Floats, other: Floats
) -> HoldemGame | None:
    """With `outer`'s chips, after `dealt`, for two `[1326]` ranges; None if they cannot meet."""
    other = other * (met_by_each(own) > 0)
    if not other.any():
        return None
    ranges = own / own.max(), other / other.max()
    spot = replace(
        outer,
        board=(*outer.board, *dealt),
        undealt=tuple(card for card in outer.undealt if card not in dealt),
        hands=tuple(map(np.flatnonzero, ranges)),
        ranges=tuple(weights[weights > 0] for weights in ranges),
        tree=tree,
        group=(IDENTITY,),
    )
    game = HoldemGame(spot, "fast")
    game.percent_base = spot.pot + 2 * tree.nodes[0].matched
    return game


@dataclass(frozen=True, eq=False)
class SpotEntrance:
    """An `Entrance`, whose roots are the opponent's 1,326 hands.

    Attributes:
      tree: the subgame's, with the hero as player 0.
      node, dealt: where it lies in `outer`, whose own tree may have more wagers.
    """

    outer: Spot
    node: int
    dealt: Cards
    hero: int
    tree: BettingTree
    arrival: Arrival
    values: Floats

    @property
    def name(self) -> str:
        return write_line(self.outer.tree, self.node, self.dealt)

    @cached_property
    def masses(self) -> Floats:
        return self.arrival.masses

    @property
    def gifts(self) -> Floats:
        return self.arrival.gifts

    @property
    def offset(self) -> float:
        return self.outer.pot / 2

    def root_names(self) -> list[str]:
        return [f"{hand} | {self.name}".rstrip(" |") for hand in hand_names()]

    def compiled(self, kind: Kind, alternatives: Floats) -> CompiledGame | None:
        own, reach, prior, _ = self.arrival
        masses = self.masses / self.masses.max()
        other = {
            "unsafe": prior * reach,
            "resolve": prior,
            "maxmargin": (masses > 0) / np.maximum(masses, _LEAST_MASS),
        }[kind]
        game = subgame_of(self.outer, self.dealt, self.tree, own, other)
        if game is None or kind == "unsafe":
            return game
        lanes, weights = game.names.hands[1], game.names.ranges[1]
        fees = (alternatives * masses)[lanes] * weights.sum() / (weights @ masses[lanes])
        return LanedGadget(game, fees, kind == "maxmargin")

    def store(
        self, game: CompiledGame, solved: HostTables, tables: Sequence[Floats], seat: int = 0
    ) -> None:
        """`seat` 1 writes the opponent's part, into the opponent's `tables`."""
        inner, solved = in_subgame(game, solved)
        spot, outer, player = inner.names, self.outer, self.hero ^ seat
        assert isinstance(spot, Spot)
        lanes = np.searchsorted(outer.hands[player], spot.hands[seat])
        stages = _rows_in(outer.tree, self.node, self.tree, player, seat)
        for stage, (source, rows) in enumerate(stages):
            own = solved[seat][stage] if stage else solved[seat][0][None]
            new = np.where(source[:, None] >= 0, own[:, source], 0)
            whole = tables[len(self.dealt) + stage]
            if whole.ndim == 2:
                whole[np.ix_(rows, lanes)] = new[0]
            else:
                boards = np.array(
                    [outer.outcomes[*self.dealt, *r.cards] for r in spot.runouts[stage]]
                )
                whole[np.ix_(boards, rows, lanes)] = new


@lru_cache(maxsize=1024)
def places_in(outer: BettingTree, root: int, inner: BettingTree) -> list[int]:
    """Each node of `inner` as one of `outer`, which has all of its lines from `root` on."""
    places = [root]
    for node in inner.nodes[1:]:
        place = outer.child(places[node.parent], node.action)
        assert place is not None
        places.append(place)
    return places


@lru_cache(maxsize=1024)
def _rows_in(
    outer: BettingTree, root: int, inner: BettingTree, player: int, seat: int
) -> list[tuple[Indices, Indices]]:
    """By stage: the `inner` row (-1 for none) and the `outer` one, for each of a player's rows."""
    places = places_in(outer, root, inner)
    pairs: list[list[tuple[int, int]]] = [[] for _ in inner.streets]
    for number, (node, place) in enumerate(zip(inner.nodes, places, strict=True)):
        for child in outer.children[place] if node.kind == seat else ():
            own = inner.child(number, outer.nodes[child].action)
            source = -1 if own is None else inner.sequences[own, seat]
            pairs[node.stage].append((source, outer.sequences[child, player]))
    return [tuple(np.array(own, int).reshape(-1, 2).T) for own in pairs]  # type: ignore[misc]
