"""Rank poker hands in device code, with no table."""

import jax.numpy as jnp
from jax import Array, lax


def _top(ranks: Array, count: int = 1) -> Array:
    """The `count` highest of a set of ranks."""
    kept = jnp.zeros_like(ranks)
    for _ in range(count):
        kept |= (1 << 32 - lax.clz(ranks ^ kept)) >> 1
    return kept


def _straight(ranks: Array) -> Array:
    low = ranks << 1 | ranks >> 12
    return 32 - lax.clz(low & low >> 1 & low >> 2 & low >> 3 & low >> 4)


def strength(c: Array, d: Array, h: Array, s: Array) -> Array:
    """`evaluator.strengths`, from each suit's ranks as int32 bits."""
    ones, fours = c | d | h | s, c & d & h & s
    twos = (c & d) | (h & s) | ((c | d) & (h | s))
    threes = (c & d & (h | s)) | (h & s & (c | d))
    flush = jnp.zeros_like(ones)
    for suit in (c, d, h, s):
        flush |= jnp.where(lax.population_count(suit) >= 5, suit, 0)
    trips, pairs = _top(threes), _top(twos, 2)
    beside_trips = _top(twos ^ trips)
    categories: list[
        tuple[Array, Array | int, Array | int]
    ] = [  # each: where it holds, what makes it, and the kickers
        (ones, 0, _top(ones, 5)),
        (twos, twos, _top(ones ^ twos, 3)),
        (pairs & pairs - 1, pairs, _top(ones ^ pairs)),
        (trips, trips, _top(ones ^ trips, 2)),
        (_straight(ones), _straight(ones), 0),
        (flush, _top(flush, 5), 0),
        (trips * beside_trips, trips, beside_trips),
        (fours, fours, _top(ones ^ fours)),
        (_straight(flush), _straight(flush), 0),
    ]
    best = jnp.zeros_like(ones)
    for category, (holds, made, kickers) in enumerate(categories):
        best = jnp.where(holds > 0, category << 26 | made << 13 | kickers, best)
    return best
