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
SELDOM = "seldom"  # the name in a compiled program of a loop that makes no trip, as a rule


def repeated(body: Callable[[Array, T], T], count: int | Array, carry: T, *, strided: bool) -> T:
    """`lax.fori_loop` from zero. If `strided`, all but the last few trips are in fixed runs."""
    if not strided or isinstance(count, int):
        return _loop(0, count, body, carry)
    traced, whole = jax.jit(body), count // STRIDE * STRIDE  # traced once, for both loops
    return _loop(whole, count, traced, in_strides(traced, whole, STRIDE, carry))


def in_strides(body: Callable[[Array, T], T], count: Array, stride: int, carry: T) -> T:
    """`lax.fori_loop` from zero, with `count` rounded up to a multiple of `stride`."""
    if stride == 1:
        return _loop(0, count, body, carry)

    def run(index: Array, carry: T) -> T:
        return _loop(0, stride, lambda done, own: body(index * stride + done, own), carry)

    return _loop(0, -(-count // stride), run, carry)


def while_in_strides(
    goes_on: Callable[[T], Array], body: Callable[[T], T], stride: int, carry: T
) -> T:
    """`lax.while_loop` that asks once in `stride` trips. Past the end, `body` must do nothing."""

    def run(carry: T) -> T:
        return body(carry) if stride == 1 else _loop(0, stride, lambda _, own: body(own), carry)

    return lax.while_loop(goes_on, run, carry)


def seldom(is_due: Array, body: Callable[[T], T], carry: T) -> T:
    """`body(carry)` if that `is_due`. Unlike `lax.cond`, it leaves a table in place."""
    with jax.named_scope(SELDOM):
        return _loop(0, is_due.astype(jnp.int32), lambda _, own: body(own), carry)


def _loop(first: int | Array, last: int | Array, body: Callable[[Array, T], T], carry: T) -> T:
    result: T = lax.fori_loop(jnp.int32(first), jnp.int32(last), body, carry)
    return result
