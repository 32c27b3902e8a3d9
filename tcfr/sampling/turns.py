"""The loop of every method that walks a simulator through a queue: a turn for each player."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from tcfr.sampling.descent import FINE


def take_turns(
    take_turn: Callable[[Any], tuple[Any, Array]],
    iterations: Callable[[Any], Array],
    work: Any,
    count: Array,
) -> tuple[Any, Array]:
    """Run `count` iterations, or until a fault.

    Args:
      take_turn: gives the new work, and a fault or `FINE`. A turn that meets one is left undone.
      iterations: how many whole ones a work has had.
    """
    goal = iterations(work) + count

    def goes_on(carry: Any) -> Array:
        return jnp.asarray((iterations(carry[0]) < goal) & (carry[1] == FINE))

    return lax.while_loop(goes_on, lambda carry: take_turn(carry[0]), (work, jnp.int32(FINE)))
