"""Integer tricks for device code."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax


def mixed(word: Any) -> Any:
    """A bijection of uint32 arrays, NumPy's or JAX's, in which every bit depends on every other.

    Saved keys depend on it, so it can never change. The constants are MurmurHash3's.
    """
    word = (word ^ word >> 16) * np.uint32(0x85EBCA6B)
    word = (word ^ word >> 13) * np.uint32(0xC2B2AE35)
    return word ^ word >> 16


def nth_set_bit(word: Array, rank: Array) -> Array:
    """The place of the set bit of a uint32 that has `rank` others below it."""
    place = jnp.zeros_like(rank)
    for width in (16, 8, 4, 2, 1):
        below = set_bits(word >> place.astype(jnp.uint32) & (1 << width) - 1)
        place, rank = place + width * (rank >= below), jnp.where(rank >= below, rank - below, rank)
    return place


def set_bits(word: Array) -> Array:
    return lax.population_count(word).astype(jnp.int32)
