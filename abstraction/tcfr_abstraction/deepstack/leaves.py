"""The public states at a depth limit, and their values by a network. Device code.

L counts the leaves, C the deals that may follow them, H the hands and K the buckets.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
from jax import Array

from tcfr.deep.values import Examples, Situations, ValueNetwork
from tcfr.runtime.xla import (
    add_rows,
    binned_rows,
    exact_product,
    materialise,
    sum_of,
    take_rows,
    transposed,
)

PUBLIC_FEATURES = 3


class Hands(NamedTuple):
    """Those that either player may hold. Padding is never alive."""

    board: Array
    cards: Array  # [H, cards]
    alive: Array  # [H] one for a hand that holds no card of the board
    held: Array  # [H, 52] one for each of its cards
    edges: Array  # [H, H] P(the row wins) - P(it loses), if the rest of the board is dealt

    def met(self, ranges: Array) -> Array:
        """`[..., H]`: how much of a range shares no card with each hand."""
        blocked = exact_product(exact_product(ranges, self.held), self.held.T)
        twice = (self.cards.shape[1] - 1) * ranges
        return (ranges.sum(-1, keepdims=True) - blocked + twice) * self.alive

    def beaten(self, ranges: Array) -> Array:
        """`[..., H]`: how much of a range each hand beats, less how much beats it."""
        return -exact_product(ranges, self.edges)


class NextDeals(NamedTuple):
    dealt: Array  # [C, cards]
    alive: Array  # [C, H]
    buckets: Array  # [C, H]
    chance: Array  # [] of each deal, given two hands that it misses


class Leaves(NamedTuple):
    """Where a street's betting has ended, and the next cards are yet to fall."""

    pot: Array  # [L]
    stack: Array  # [L] behind each player
    hands: Hands
    outlook: NextDeals

    @property
    def board(self) -> Array:
        return self.hands.board

    @property
    def cards(self) -> Array:
        return self.hands.cards

    def matchups(self, ranges: Array) -> Array:
        """`[2, L, H]`: the weight of the other player's hands that each hand can meet."""
        return self.hands.met(ranges[::-1])

    def checked_down(self, ranges: Array) -> Array:
        """`[2, L, H]`: the counterfactual values if nobody wagers again."""
        return jnp.stack(
            [self.hands.beaten(weights) * self.pot[:, None] / 2 for weights in ranges[::-1]]
        )


def _binned(rows: Array, count: int, *bins: Array) -> Array:
    """`[C, H, X]` to `[C * count, X]`, by `bins` `[C, H]`."""
    flat = materialise(rows.reshape(-1, rows.shape[-1]))
    return binned_rows(flat, len(rows) * count, *(ids.ravel() for ids in bins))


class _Bucketed(NamedTuple):
    at: Situations  # [C, L]
    bases: tuple[Array, ...]  # [C, H, L] per player: what a hand's bucket value is multiplied by
    bucket_ids: Array  # [C, H] each hand's row among the C * K buckets


def _bucketed(leaves: Leaves, ranges: Array, count: int, expects: bool) -> _Bucketed:
    """Hands go first and leaves last, so that every scatter and gather moves whole rows."""
    outlook, hands, width = leaves.outlook, leaves.hands, ranges.shape[1]
    deal, alive = jnp.arange(len(outlook.alive))[:, None], outlook.alive[..., None]
    bucket_ids = materialise(deal * count + outlook.buckets)
    by_hand = materialise(transposed(ranges.reshape(2 * width, -1)) * alive)
    masses = _binned(by_hand, count, bucket_ids).reshape(-1, count, 2 * width)
    met = masses.sum(1, keepdims=True)
    if expects:
        deck = hands.held.shape[1]
        places = materialise([deal * deck + cards for cards in hands.cards.T])
        by_card = _binned(by_hand, deck, *places)
        blocked = sum_of(take_rows(by_card, rows) for rows in places)
        met = materialise(jnp.maximum(met - blocked + (len(places) - 1) * by_hand, 0) * alive)
    swapped = jnp.roll(met, width, -1)
    weights = _binned(by_hand * swapped, count, bucket_ids) if expects else masses * swapped

    def by_leaf(sums: Array) -> Array:
        return materialise(sums.reshape(-1, count, 2, width).transpose(0, 3, 2, 1))

    depth = leaves.stack / leaves.pot
    public = jnp.stack(
        [jnp.log1p(depth) / 2 - 1, jnp.minimum(depth, 1), jnp.minimum(depth / 4, 1)], 1
    )
    unit = depth**0.4 / 4  # fitted to what wagers add on rivers, in pots
    public, unit = (
        jnp.broadcast_to(feature, (len(deal), *feature.shape)) for feature in (public, unit)
    )
    bases = met[..., width:] * alive, met[..., :width] * alive
    return _Bucketed(Situations(public, by_leaf(masses), by_leaf(weights), unit), bases, bucket_ids)


class ValueFunction(Protocol):
    """A pytree that gives both players' values at a lookahead's leaves, from their ranges."""

    def __call__(self, leaves: Leaves, ranges: Array) -> Array: ...


class CheckedDown(NamedTuple):
    """In the place of a network that has learnt nothing."""

    def __call__(self, leaves: Leaves, ranges: Array) -> Array:
        return leaves.checked_down(ranges)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class NetworkValues:
    """The values of checking down, which are exact, and what the network expects wagers to add.

    Attributes:
      expects: the network gives expected values, which each hand's matchups multiply. Otherwise
        it gives counterfactual values.
    """

    network: ValueNetwork
    expects: bool = field(metadata={"static": True})

    def __call__(self, leaves: Leaves, ranges: Array) -> Array:
        count = self.network.network.outputs // 2
        at, bases, bucket_ids = _bucketed(leaves, ranges, count, self.expects)
        by_bucket, added = self.network(at), []
        for player, basis in enumerate(bases):
            rows = materialise(by_bucket[:, :, player].swapaxes(1, 2).reshape(-1, len(leaves.pot)))
            added.append(transposed(materialise(take_rows(rows, bucket_ids) * basis).sum(0)))
        scale = leaves.pot[:, None] * leaves.outlook.chance
        return leaves.checked_down(ranges) + jnp.stack(added) * scale


def example(leaves: Leaves, ranges: Array, values: Array, count: int, expects: bool) -> Examples:
    """From one leaf with nothing to deal, `ranges` that sum to one, and their solved `values`."""
    at, bases, bucket_ids = _bucketed(leaves, ranges, count, expects)
    added = ((values - leaves.checked_down(ranges)) / leaves.pot)[:, 0]
    basis = jnp.stack([by_player[0, :, 0] for by_player in bases])

    def summed(numbers: Array) -> Any:
        return add_rows(jnp.zeros((count, 2), numbers.dtype), bucket_ids[0], numbers.T).T

    first = Situations(*(leaf[0, 0] for leaf in at))
    hands = 2 * leaves.hands.alive.sum()
    return Examples(first, summed(added * basis), summed(basis**2), jnp.sum(added**2), hands)
