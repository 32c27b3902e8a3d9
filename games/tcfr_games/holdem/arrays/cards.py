"""The cards of N spots on a device: which hands are left, and how they rank.

A spot numbers its U undealt cards from 0. Its live hands are then the same H pairs in every spot.
"""

import math
from functools import cache
from itertools import permutations
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from tcfr.engine import Floats, Indices, counted_loop, materialise, sum_of, varying_like
from tcfr_games.holdem.cards.deck import NUM_CARDS, NUM_HANDS, all_hands, card_bits
from tcfr_games.holdem.cards.evaluator import strength

NUM_KINDS = 351  # pairs among 13 ranks, each in the flush's suit or not
_BOARDS_AT_ONCE = 8


def rising_hands() -> Indices:
    """`[1326, 2]`: the higher and the lower card of each hand, in PioSOLVER's order."""
    return all_hands()[::-1]


@cache
def held_cards() -> Floats:
    """`[1326, 52]`: one for each card of each of the `rising_hands`."""
    return np.asarray((rising_hands()[..., None] == np.arange(NUM_CARDS)).any(1), np.float32)


def live_pairs(undealt: int) -> Indices:
    """`[H, 2]`: the hands of so many cards, in the order of `all_hands`."""
    return all_hands()[NUM_HANDS - math.comb(undealt, 2) :]


@cache
def runouts(cards: int, stage: int) -> tuple[Indices, Indices]:
    """`[B, stage]`: each set of so many of the undealt cards. And which each ordered deal is."""
    deals = np.array(list(permutations(range(cards), stage)), int)
    _, distinct, board = np.unique(card_bits(deals), return_index=True, return_inverse=True)
    return deals[distinct], board


def is_dead(cards: int, stage: int) -> Indices:
    """`[B, H]`: whether each of the `live_pairs` holds a card of each of the `runouts`."""
    return np.asarray(
        card_bits(runouts(cards, stage)[0])[:, None] & card_bits(live_pairs(cards)) > 0
    )


def _pair_index(high: Array, low: Array) -> Array:
    return (high * (high - 1) >> 1) + low


def _take(array: Array, places: Array) -> Array:
    return jnp.take_along_axis(array, places, -1, mode="promise_in_bounds")


class SpotCards(NamedTuple):
    boards: Array  # [N, cards]
    undealt: Array  # [N, U] rising
    is_alive: Array  # [N, 1326]
    columns: Array  # [N, 1326] each one's place among the live hands, if it is alive

    @classmethod
    def of(cls, deck: Indices, boards: Array) -> "SpotCards":
        """The `boards` must be distinct cards of the deck."""
        cards, count = np.arange(NUM_CARDS), len(deck) - boards.shape[1]
        is_left = np.isin(cards, deck) & (boards[..., None] != cards).all(1)
        numbers = (is_left[:, None] & (cards < cards[:, None])).sum(-1, dtype=np.int32)
        up_to = (numbers + is_left)[:, None] <= np.arange(count)[:, None]
        high, low = rising_hands().T
        is_alive, last = is_left[:, high] & is_left[:, low], math.comb(count, 2) - 1
        columns = jnp.where(is_alive, last - _pair_index(numbers[:, high], numbers[:, low]), 0)
        return materialise(
            cls(boards, up_to.sum(-1, dtype=np.int32), jnp.asarray(is_alive), columns)
        )

    @property
    def hands(self) -> tuple[Array, Array]:
        """`[N, H]` each: the higher and the lower card of each live hand."""
        high, low = live_pairs(self.undealt.shape[1]).T
        return self.undealt[:, high], self.undealt[:, low]

    def live(self, numbers: Array) -> Array:
        """`[N, X, 1326]` to `[N, X, H]`."""
        return _take(numbers, _pair_index(*self.hands)[:, None])

    def spread(self, numbers: Array, fill: int = 0) -> Array:
        """`[N, X, H]` to `[N, X, 1326]`."""
        return jnp.where(self.is_alive[:, None], _take(numbers, self.columns[:, None]), fill)

    def places(self, ranking: str) -> Array:
        """`[N, B, H]` on each of the last `runouts`: greater for a stronger hand; -1 if dead.

        Hands of one kind tie, so the kinds are compared with each other, and nothing is sorted.
        """
        count, stage = self.undealt.shape[1], 5 - self.boards.shape[1]
        dealt, dead = self.undealt[:, runouts(count, stage)[0]], is_dead(count, stage)
        shown = jnp.concatenate([self.boards[:, None] + 0 * dealt.sum(2, keepdims=True), dealt], 2)
        hands = [cards[:, None] for cards in materialise(self.hands)]

        def ranks_in(suit: int, cards: Array) -> Array:
            return jnp.where(cards & 3 == suit, 1 << (cards >> 2), 0)

        suits = [
            ranks_in(suit, shown).sum(2, keepdims=True, dtype=np.int32)
            | ranks_in(suit, hands[0])
            | ranks_in(suit, hands[1])
            for suit in range(4)
        ]
        strengths = jnp.where(dead, 0, strength(suits, ranking))
        flush_suit = (shown[..., None] & 3 == np.arange(4)).sum(2).argmax(2)[..., None]
        first, second = (2 * (cards >> 2) + (cards & 3 == flush_suit) for cards in hands)
        high, low = jnp.maximum(first, second), jnp.minimum(first, second)
        kinds, strengths = materialise((_pair_index(high + 1, low), strengths))
        rows = np.arange(math.prod(kinds.shape[:2]), dtype=np.int32).reshape(*kinds.shape[:2], 1)
        by_kind = jnp.zeros(rows.size * NUM_KINDS, np.int32).at[rows * NUM_KINDS + kinds]
        best = by_kind.max(strengths, mode="promise_in_bounds").reshape(*kinds.shape[:2], -1)

        def add_weaker(kind: Array, weaker: Array) -> Array:
            return weaker + (best[..., kind, None] < best)

        weaker = counted_loop(0, NUM_KINDS, add_weaker, 0 * best)
        return jnp.where(dead, -1, _take(weaker, kinds)).astype(np.int16)


def showdown_edges(places: Array, held: Floats, runouts_each: int) -> Array:
    """`Hands.edges` of one spot, from `[B, H]`. Two hands can see `runouts_each` of the boards.

    Each of two hands is dead on equally many boards, so those boards cancel out.
    """
    is_alive, (boards, hands) = (places >= 0).any(0), places.shape
    blocks = jnp.pad(places, [(0, -boards % _BOARDS_AT_ONCE), (0, 0)])
    blocks = blocks.reshape(-1, _BOARDS_AT_ONCE, hands)

    def add_block(index: Array, total: Array) -> Array:
        return total + sum_of(jnp.sign(row[:, None] - row) for row in blocks[index])

    start = varying_like(jnp.zeros((hands, hands), np.int16), places)
    total = counted_loop(0, len(blocks), add_block, start)
    can_meet = is_alive[:, None] & is_alive & (jnp.matmul(held, held.T) == 0)
    return jnp.where(can_meet, total, 0).astype(np.float32) / runouts_each
