"""Rank poker hands, any number at once."""

from functools import cache
from typing import Any

import numpy as np

from tcfr.errors import GameError
from tcfr_games.holdem.cards import NUM_CARDS, card_bits, parse_cards

_ALL_RANKS = (1 << 13) - 1


@cache
def _tables() -> tuple[Any, Any]:
    """For each set of ranks: `[6, 8192]`, its n highest; `[8192]`, the height of its straight."""
    sets = np.arange(_ALL_RANKS + 1, dtype=np.int32)
    highest = np.zeros((6, len(sets)), np.int32)
    for n in range(1, 6):
        rest = sets ^ highest[n - 1]
        highest[n] = highest[n - 1] | (1 << np.frexp(rest)[1]) >> 1
    with_low_ace = sets << 1 | sets >> 12
    runs = np.bitwise_and.reduce([with_low_ace >> shift for shift in range(5)])
    return highest, np.frexp(runs)[1].astype(np.int32)


def strengths(bits: Any) -> Any:
    """The strength of the best five among up to seven cards, given as `card_bits`.

    It is the category, the ranks that make it, and the kickers. Sets of ranks of one size compare
    as integers just as poker compares them.
    """
    highest, straight = _tables()
    suits = c, d, h, s = [(bits >> 16 * suit & _ALL_RANKS).astype(np.int32) for suit in range(4)]
    ones, fours = c | d | h | s, c & d & h & s
    twos = (c & d) | (h & s) | ((c | d) & (h | s))
    threes = (c & d & (h | s)) | (h & s & (c | d))
    flush = sum(suit * (np.bitwise_count(suit) >= 5) for suit in suits)
    trips, pairs = highest[1][threes], highest[2][twos]
    beside_trips = highest[1][twos ^ trips]
    categories = [  # each: where it holds, what makes it, and the kickers
        (ones, 0, highest[5][ones]),
        (twos, twos, highest[3][ones ^ twos]),
        (pairs & pairs - 1, pairs, highest[1][ones ^ pairs]),
        (trips, trips, highest[2][ones ^ trips]),
        (straight[ones], straight[ones], 0),
        (flush, highest[5][flush], 0),
        (trips * beside_trips, trips, beside_trips),
        (fours, fours, highest[1][ones ^ fours]),
        (straight[flush], straight[flush], 0),
    ]
    best = np.zeros_like(ones)
    for category, (holds, made, kickers) in enumerate(categories):
        best = np.where(holds > 0, category << 26 | made << 13 | kickers, best)
    return best


def hand_strength(cards: Any) -> Any:
    """A number that is greater for a better poker hand, and equal for hands that tie.

    Args:
      cards: five to seven cards, as a text such as `"AhKh Qh Jh Th"`, or as integers `[..., n]`,
        each 4 * rank + suit, from 0 for 2c, 1 for 2d and 2 for 2h to 51 for As.
    """
    numbers = np.asarray(cards)
    if numbers.dtype.kind not in "iu":
        numbers = np.asarray(parse_cards(cards, "The hand"))
    if numbers.ndim == 0 or not 5 <= numbers.shape[-1] <= 7:
        raise GameError("A hand is ranked from five to seven cards, on the last axis.")
    bits = card_bits(numbers)
    distinct = np.bitwise_count(bits) == numbers.shape[-1]
    if not (distinct.all() and ((numbers >= 0) & (numbers < NUM_CARDS)).all()):
        raise GameError("A hand's cards must be distinct numbers from 0 to 51.")
    return strengths(bits)[()]
