"""Rank poker hands in device code, with no table."""

import jax.numpy as jnp
from jax import Array, lax

from tcfr_games.holdem.evaluator import RankSets, ranked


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
