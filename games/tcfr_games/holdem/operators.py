"""The fold and showdown operators. Device code.

T counts a stage's terminals, and H' is the other player's lanes. A payoff is the sum of a flat
amount, won against every hand that can be met, and an amount won from weaker hands and lost to
stronger ones. Rake on a showdown is a flat amount.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from tcfr.form.rows import add_rows, materialise, take_rows


class Terminals(NamedTuple):
    own: Array  # [T] the player's row
    other: Array  # [T] the other player's row
    amounts: Array  # [T] in chips; zero for padding


class Board(NamedTuple):
    """One outcome of a stage."""

    dealt: Array  # [2] the cards since the spot began; -1 for none
    chance: Array  # [] their probability, given both hands; zero for padding
    places: tuple[Array, ...] | None  # [3, H] per player, on a river: see `Standings`


def _product(left: Array, right: Array) -> Array:
    return jnp.matmul(left, right, precision=lax.Precision.HIGHEST)


def _signs(first: Array, second: Array, like: Array) -> Array:
    return jnp.sign(first[:, None] - second[None, :]).astype(like.dtype)


class DenseSums(NamedTuple):
    """Sums over the other range as products with a hands by hands matrix. Nothing cancels."""

    cards: tuple[Array, ...]  # [2, H] per player

    def _compatible(self, player: int, like: Array) -> Array:
        (a, b), (c, d) = self.cards[1 - player][:, :, None], self.cards[player][:, None, :]
        return ((a != c) & (a != d) & (b != c) & (b != d)).astype(like.dtype)

    def flat(self, player: int, reach: Array) -> Array:
        """`[T, H']` to `[T, H]`: the reach of the hands that each hand can meet."""
        return _product(reach, self._compatible(player, reach))

    def signed(self, player: int, reach: Array, places: tuple[Array, ...]) -> Array:
        """As `flat`: the reach of weaker hands, less that of stronger ones."""
        beats = _signs(-places[1 - player][0], -places[player][0], reach)
        return _product(reach, beats * self._compatible(player, reach))


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class LinearSums:
    """The sums of `DenseSums` in time linear in the hands: over all, less those with either card.

    Hands go first and terminals last, so that every scatter and gather moves whole rows.
    """

    cards: tuple[Array, ...]  # [2, H] per player
    same: tuple[Array, ...]  # [H] per player: the other's lane with the same cards, or any
    has_same: tuple[Array, ...]  # [H] per player: one if there is such a lane
    num_cards: int = field(metadata={"static": True})
    num_places: int = field(metadata={"static": True})
    num_places_by_card: int = field(metadata={"static": True})

    def flat(self, player: int, reach: Array) -> Array:
        reach = _transposed(reach)
        by_card = _binned(reach, self.num_cards, *self.cards[1 - player])
        total = materialise(by_card.sum(axis=0, keepdims=True) / 2)
        first, second = (take_rows(by_card, cards) for cards in self.cards[player])
        twice_removed = take_rows(reach, self.same[player]) * self.has_same[player][:, None]
        return _transposed(total - first - second + twice_removed)

    def signed(self, player: int, reach: Array, places: tuple[Array, ...]) -> Array:
        def rows(player: int) -> tuple[Array, Array]:
            own = places[player].astype(jnp.int32)
            return materialise((own[0], own[1:] * self.num_cards + self.cards[player]))

        def weaker_less_stronger(bins: Array, count: int) -> Array:
            order = jnp.arange(count, dtype=jnp.int32)
            return _product(_signs(order, order, bins), bins.reshape(count, -1)).reshape(bins.shape)

        reach = _transposed(reach)
        (own, own_by_card), (other, other_by_card) = rows(player), rows(1 - player)
        overall = weaker_less_stronger(_binned(reach, self.num_places, other), self.num_places)
        bins = _binned(reach, self.num_places_by_card * self.num_cards, *other_by_card)
        by_card = weaker_less_stronger(bins, self.num_places_by_card)
        first, second = (take_rows(by_card, card_rows) for card_rows in own_by_card)
        return _transposed(take_rows(overall, own) - first - second)


def _transposed(array: Array) -> Array:
    return materialise(materialise(array).T)


def _binned(reach: Array, count: int, *bins: Array) -> Array:
    totals = jnp.zeros((count, reach.shape[1]), reach.dtype)
    for rows in bins:
        totals = add_rows(totals, rows, reach)
    return totals


class HoldemPayoff(NamedTuple):
    """A `PayoffOperator` for one street."""

    flat: tuple[Terminals, ...] | None  # per player
    signed: tuple[Terminals, ...] | None
    ranges: tuple[Array, ...]  # [H] per player: each hand's weight, as the other player meets it
    sums: DenseSums | LinearSums

    def __call__(self, player: int, reach: tuple[Array, ...], outcome: Board) -> Array:
        def alive(player: int) -> Array:
            (a, b), (c, d) = self.sums.cards[player], outcome.dealt
            return ((a != c) & (a != d) & (b != c) & (b != d)).astype(outcome.chance.dtype)

        weights, scale = materialise(
            (self.ranges[1 - player] * alive(1 - player), outcome.chance * alive(player))
        )

        def arriving(terminals: Terminals) -> Array:
            rows = take_rows(reach[1 - player], terminals.other)
            return rows * weights[None, :] * terminals.amounts[:, None]

        values = jnp.zeros_like(reach[player])
        if self.flat is not None:
            won = self.sums.flat(player, arriving(self.flat[player]))
            values = add_rows(values, self.flat[player].own, won * scale[None, :])
        if self.signed is not None and outcome.places is not None:
            won = self.sums.signed(player, arriving(self.signed[player]), outcome.places)
            values = add_rows(values, self.signed[player].own, won * scale[None, :])
        return values
