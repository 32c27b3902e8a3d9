"""Loops that seldom make an accelerator wait for the host. Device code.

After each trip of a loop whose length is data, the host waits for the device to say whether to go
on. A loop of fixed length is queued with no wait.
"""

from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax

T = TypeVar("T")

STRIDE = 20  # iterations for each wait; it divides the usual counts between evaluations


def repeated(body: Callable[[Array, T], T], count: int | Array, carry: T, *, strided: bool) -> T:
    """`lax.fori_loop` from zero. If `strided`, all but the last few trips are in fixed runs."""
    if not strided or isinstance(count, int):
        return _loop(0, count, body, carry)
    traced = jax.jit(body)  # once, for both loops

    def stride(index: Array, carry: T) -> T:
        return _loop(0, STRIDE, lambda done, own: traced(index * STRIDE + done, own), carry)

    strides = count // STRIDE
    return _loop(strides * STRIDE, count, traced, _loop(0, strides, stride, carry))


def _loop(first: int | Array, last: int | Array, body: Callable[[Array, T], T], carry: T) -> T:
    result: T = lax.fori_loop(jnp.int32(first), jnp.int32(last), body, carry)
    return result
