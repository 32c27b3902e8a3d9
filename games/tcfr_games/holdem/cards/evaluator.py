"""Rank poker hands, any number at once, on the host or on a device."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from tcfr.errors import GameError
from tcfr.runtime.xla import AnyArray
from tcfr_games.holdem.cards.deck import NUM_CARDS, card_bits, parse_cards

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


def straight_heights(ranks: Any) -> Any:
    """Of the best straight in each set of ranks; 0 for none."""
    return _tables()[1][ranks]


class RankSets(NamedTuple):
    """What ranking asks of sets of ranks: by tables on the host, and by bit tricks on a device."""

    highest: Callable[[Any, int], Any]  # so many of each set
    straight: Callable[[Any], Any]  # its height; 0 for none
    size: Callable[[Any], Any]
    where: Callable[..., Any]


def ranked(suits: Sequence[Any], sets: RankSets) -> Any:
    """The strength of the best five among up to seven cards, given as each suit's ranks.

    It is the category, the ranks that make it, and the kickers. Sets of ranks of one size compare
    as integers just as poker compares them.
    """
    (c, d, h, s), highest = suits, sets.highest
    ones, fours = c | d | h | s, c & d & h & s
    twos = (c & d) | (h & s) | ((c | d) & (h | s))
    threes = (c & d & (h | s)) | (h & s & (c | d))
    flush = sum(suit * (sets.size(suit) >= 5) for suit in suits)
    trips, pairs = highest(threes, 1), highest(twos, 2)
    beside_trips = highest(twos ^ trips, 1)
    straight, straight_flush = sets.straight(ones), sets.straight(flush)
    categories = [  # each: where it holds, what makes it, and the kickers
        (ones, 0, highest(ones, 5)),
        (twos, twos, highest(ones ^ twos, 3)),
        (pairs & pairs - 1, pairs, highest(ones ^ pairs, 1)),
        (trips, trips, highest(ones ^ trips, 2)),
        (straight, straight, 0),
        (flush, highest(flush, 5), 0),
        (trips * beside_trips, trips, beside_trips),
        (fours, fours, highest(ones ^ fours, 1)),
        (straight_flush, straight_flush, 0),
    ]
    best = 0 * ones
    for category, (holds, made, kickers) in enumerate(categories):
        best = sets.where(holds > 0, category << 26 | made << 13 | kickers, best)
    return best


def strengths(bits: AnyArray) -> Any:
    """`ranked`, on the host, for cards that are given as `card_bits`."""
    highest, straight = _tables()
    suits = [(bits >> 16 * suit & _ALL_RANKS).astype(np.int32) for suit in range(4)]
    sets = RankSets(
        lambda ranks, n: highest[n].take(ranks), straight.take, np.bitwise_count, np.where
    )
    return ranked(suits, sets)


def hand_strength(cards: Any) -> Any:
    """A number that is greater for a better poker hand, and equal for hands that tie.

    Args:
      cards: five to seven cards, as a text such as `"AhKh Qh Jh Th"`, or as integers `[..., n]`,
        each 4 * rank + suit, from 0 for 2c, 1 for 2d and 2 for 2h to 51 for As.

    Example:
      >>> from tcfr_games.holdem import hand_strength
      >>> bool(hand_strength("2h3h4h5h7h") > hand_strength("AsKdQcJhTs"))
      True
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


def _top(ranks: Array, count: int) -> Array:
    """The `count` highest of a set of ranks."""
    kept = jnp.zeros_like(ranks)
    for _ in range(count):
        kept |= (1 << 32 - lax.clz(ranks ^ kept)) >> 1
    return kept


def _straight(ranks: Array) -> Array:
    low = ranks << 1 | ranks >> 12
    return 32 - lax.clz(low & low >> 1 & low >> 2 & low >> 3 & low >> 4)


def strength(c: Array, d: Array, h: Array, s: Array) -> Array:
    """`ranked`, from each suit's ranks as int32 bits."""
    return jnp.asarray(
        ranked((c, d, h, s), RankSets(_top, _straight, lax.population_count, jnp.where))
    )
