"""The fold and showdown operators. Device code.

T counts a stage's terminals, and H' is the other player's hands. A fold's amount is won against
every hand that can be met. A showdown's is won from weaker hands and lost to stronger ones. A fee
on a showdown is the same against every hand, so it counts as a fold. A tie has an amount of its
own where a split pot is not worth the mean of winning and losing.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from tcfr.runtime.xla import (
    Segments,
    Targets,
    add_to,
    binned_rows,
    counted_loop,
    exact_product,
    materialise,
    read_block,
    sum_of,
    take_rows,
    transpose_unfused,
    write_block,
    zero_rows,
)


class Terminals(NamedTuple):
    own_rows: Targets  # [T] the player's row
    other: Array  # [T] the other player's row
    amounts: Array  # [T] zero for padding


class BoardData(NamedTuple):
    """One outcome of a stage."""

    chance: Array  # [] its probability, given both hands; zero for padding
    # [1, H] per player: each hand's place by strength, or -1 if it is dead. For the showdown of
    # `LinearSums` two more rows follow: its places among the hands with each of its cards.
    places: tuple[Array, ...]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class DenseSums:
    """Sums over the other range as products with a hands by hands matrix. Nothing cancels."""

    cards: tuple[Array, ...]  # [2, H] per player

    def _apart(self, player: int, reach: Array) -> Array:
        """`[H', H]`: 1 where two hands can be dealt together, and otherwise 0."""
        (a, b), (c, d) = self.cards[1 - player][:, :, None], self.cards[player][:, None, :]
        return jnp.asarray((a != c) & (a != d) & (b != c) & (b != d), reach.dtype)

    def fold(self, player: int, reach: Array) -> Array:
        """`[T, H']` to `[T, H]`: the reach of the hands that each hand can meet."""
        return exact_product(reach, self._apart(player, reach))

    def showdown(self, player: int, reach: Array, outcome: BoardData) -> Array:
        """As `fold`: the reach of weaker hands, less that of stronger ones."""
        margins = outcome.places[player][0][None, :] - outcome.places[1 - player][0][:, None]
        signs = jnp.sign(margins).astype(reach.dtype)
        return exact_product(reach, signs * self._apart(player, reach))

    def tie(self, player: int, reach: Array, outcome: BoardData) -> Array:
        """As `fold`: the reach of the hands of equal strength."""
        is_tie = outcome.places[player][0][None, :] == outcome.places[1 - player][0][:, None]
        return exact_product(reach, is_tie * self._apart(player, reach))


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class LinearSums:
    """The sums of `DenseSums` in time linear in the hands: over all, less those with either card.

    Hands go first and terminals last, so that every scatter and gather moves whole rows.
    """

    cards: tuple[Array, ...]  # [2, H] per player
    same: tuple[Array, ...]  # [H] per player: the other's hand with the same cards, or any
    has_same: tuple[Array, ...]  # [H] per player: one if there is such a hand
    num_cards: int = field(metadata={"static": True})
    num_places: int = field(metadata={"static": True})
    num_places_by_card: int = field(metadata={"static": True})

    def fold(self, player: int, reach: Array) -> Array:
        reach = transpose_unfused(reach)
        by_card = binned_rows(reach, self.num_cards, *self.cards[1 - player])
        total = materialise(by_card.sum(axis=0, keepdims=True) / 2)
        first, second = (take_rows(by_card, cards) for cards in self.cards[player])
        return transpose_unfused(total - first - second + self._twice_removed(player, reach))

    def _twice_removed(self, player: int, reach: Array) -> Array:
        return take_rows(reach, self.same[player]) * self.has_same[player][:, None]

    def _by_strength(
        self, player: int, reach: Array, outcome: BoardData
    ) -> tuple[Array, int, tuple[Array, Array]]:
        """The `_running_sums` of `reach` `[H', T]`, their groups, and the player's `bins`."""
        # The order of all hands is cut into runs as long as a card's, each summed as one more card.
        cards, steps = self.num_cards, self.num_places_by_card
        groups = cards - (-self.num_places // steps)

        def bins(player: int) -> tuple[Array, Array]:
            """`[3, H]` each: the groups that each hand is in, and its rows of the sums."""
            ranks = jnp.maximum(outcome.places[player], 0).astype(jnp.int32)
            run, step = lax.div(ranks[:1], np.int32(steps)), lax.rem(ranks[:1], np.int32(steps))
            group = jnp.concatenate([cards + run, self.cards[player]])
            return materialise((group, jnp.concatenate([step, ranks[1:]]) * groups + group))

        return _running_sums(reach, steps, groups, *bins(1 - player)[1]), groups, bins(player)

    def tie(self, player: int, reach: Array, outcome: BoardData) -> Array:
        reach = transpose_unfused(reach)
        sums, groups, (_, rows) = self._by_strength(player, reach, outcome)
        every, first, second = (take_rows(sums, at + groups) - take_rows(sums, at) for at in rows)
        return transpose_unfused(every - first - second + self._twice_removed(player, reach))

    def showdown(self, player: int, reach: Array, outcome: BoardData) -> Array:
        cards, steps = self.num_cards, self.num_places_by_card
        sums, groups, bins = self._by_strength(player, transpose_unfused(reach), outcome)
        (run, *held), (overall, *by_card) = bins
        # Weaker less stronger is what lies below a place, plus what lies up to it, less all. In a
        # run, the earlier runs count for and the others against.
        sides = 2 * np.tri(groups - cards, k=-1, dtype=reach.dtype) - 1
        totals = zip(sides.T, sums[steps * groups + cards :], strict=True)
        edge = take_rows(
            materialise(sum_of(side[:, None] * run_total for side, run_total in totals)),
            run - cards,
        )
        edge += take_rows(sums, overall) + take_rows(sums, overall + groups)
        for below, card in zip(by_card, held, strict=True):
            every = take_rows(sums, card + steps * groups)
            edge -= take_rows(sums, below) + take_rows(sums, below + groups) - every
        return transpose_unfused(edge)


def _running_sums(reach: Array, places: int, groups: int, *bins: Array) -> Array:
    """Row `p * groups + g` is the reach in the bins of group g that lie below place p."""

    def add_previous(place: Array, sums: Array) -> Array:
        both = read_block(sums, place - 1, 1) + read_block(sums, place, 1)
        return write_block(sums, place, materialise(both))

    # A loop in place takes a third of the time of a product with a triangle, and XLA's own cumsum
    # far longer than either.
    binned = binned_rows(reach, (places + 1) * groups, *(rows + groups for rows in bins))
    blocks = binned.reshape(places + 1, -1)
    return counted_loop(2, places + 1, add_previous, blocks).reshape(binned.shape)


class RangePayoff(NamedTuple):
    """A `PayoffOperator` for one stage."""

    fold: tuple[Terminals, ...] | None  # per player
    showdown: tuple[Terminals, ...] | None
    ranges: tuple[Array, ...]  # [H] per player: `Range.opponent_weights`
    sums: DenseSums | LinearSums
    tie: tuple[Terminals, ...] | None = None

    def __call__(self, player: int, reach: tuple[Array, ...], outcome: BoardData) -> Array:
        alive = [(places[0] >= 0).astype(outcome.chance.dtype) for places in outcome.places]
        weights, scale = materialise(
            (self.ranges[1 - player] * alive[1 - player], outcome.chance * alive[player])
        )

        def arriving(terminals: Terminals) -> Array:
            rows = take_rows(reach[1 - player], terminals.other)
            return rows * weights[None, :] * terminals.amounts[:, None]

        own_reach = reach[player]
        terminals = self.fold or self.showdown
        gathers = terminals is None or isinstance(terminals[player].own_rows, Segments)
        values = jnp.zeros_like(own_reach) if gathers else zero_rows(len(own_reach), own_reach)
        if self.fold is not None:
            won = self.sums.fold(player, arriving(self.fold[player]))
            values = add_to(values, self.fold[player].own_rows, won * scale[None, :])
        for ends, compare in (self.showdown, self.sums.showdown), (self.tie, self.sums.tie):
            if ends is not None:
                won = compare(player, arriving(ends[player]), outcome)
                values = add_to(values, ends[player].own_rows, won * scale[None, :])
        return values


class RangeReach(NamedTuple):
    """A `PayoffOperator` that pays 1 at every terminal: the others' reach follows from it."""

    parts: tuple[RangePayoff, ...]  # the folds, and the showdowns as if they were folds

    def __call__(self, player: int, reach: tuple[Array, ...], outcome: BoardData) -> Array:
        return sum_of(part(player, reach, outcome) for part in self.parts)
