"""Rank the hands of many boards at once. Host code.

A hand's strength depends on its ranks, and on its suits only where they make a flush. So one hand
of each kind is ranked: 91 on most boards, in the place of 1,081.
"""

from functools import cache

import numpy as np

from tcfr.form.layout import Indices
from tcfr_games.holdem.cards.deck import NUM_HANDS, all_hands, card_bits, hand_bits
from tcfr_games.holdem.cards.evaluator import strengths

_BLOCK_ELEMENTS = 400_000  # boards times hands; in smaller blocks threads wait for Python's lock


@cache
def _hand_kinds(needed: int) -> Indices:
    """`[4, 1326]`: each hand's kind, from 1, where so many cards of each suit make a flush."""
    ranks, suits = np.divmod(all_hands(), 4)
    is_suited = suits == np.arange(4)[:, None, None]
    cards = 2 * ranks + (is_suited & (is_suited.sum(2, keepdims=True) >= needed))
    kinds = np.unique(np.sort(cards) @ [1, 32], return_inverse=True)[1]
    return (1 + kinds.reshape(4, NUM_HANDS)).astype(np.int16)


def hand_places(boards: Indices, hands: Indices) -> Indices:
    """`[N, B, H]`: how many strengths lie below each hand's, or -1 where it is dead.

    Args:
      boards: `[N, B]`, five cards as `card_bits`.
      hands: `[N, H]`, rows of `all_hands`.
    """
    shown, places = boards.ravel(), np.empty((boards.size, hands.shape[1]), np.int16)
    by_suit = np.bitwise_count(shown[:, None] & card_bits(np.arange(52).reshape(13, 4).T))
    suits, needed = by_suit.argmax(1), np.clip(5 - by_suit.max(1), 1, 3)
    block = max(1, _BLOCK_ELEMENTS // hands.shape[1])
    for count in (1, 2, 3):
        alike = np.flatnonzero(needed == count)
        for rows in (alike[first : first + block] for first in range(0, len(alike), block)):
            held = hands[rows // boards.shape[1]]
            kinds = _hand_kinds(count).take(NUM_HANDS * suits[rows, None] + held)
            places[rows] = _places_by_kind(shown[rows, None], hand_bits().take(held), kinds)
    return places.reshape(*boards.shape, -1)


def _places_by_kind(shown: Indices, held: Indices, kinds: Indices) -> Indices:
    kinds = kinds * (shown & held == 0)  # the dead are of kind 0
    examples = np.zeros((len(kinds), kinds.max() + 1), held.dtype)
    entries = kinds + examples.shape[1] * np.c_[: len(kinds)]
    examples.put(entries, held)
    examples[:, 0] = 0
    strength = np.where(examples, strengths(shown | examples), 0)
    order, places = np.argsort(strength, axis=1), np.empty(strength.shape, np.int16)
    rising = np.take_along_axis(strength, order, 1)
    np.put_along_axis(places, order, np.cumsum(np.diff(rising, prepend=0) > 0, 1) - 1, 1)
    return np.asarray(places.take(entries))
