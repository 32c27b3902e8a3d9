"""Sums by gathers, which an accelerator uses in the place of scatters. Device code.

A scatter adds with atomic operations there: they contend, and their order changes the rounding.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import jax.numpy as jnp
from jax import Array

from tcfr.runtime.xla import add_rows, materialise, per_row

ABSENT = -1


def take_present(array: Array, rows: Array, absent: float) -> Array:
    """`array[rows]`, with `absent` wherever a row is `ABSENT`."""
    taken = array.at[rows].get(mode="clip", wrap_negative_indices=False)
    return jnp.where(per_row(rows != ABSENT, array), taken, absent)


class Segments(NamedTuple):
    """For each of N results, the rows of an array that it is made from.

    A segment that is longer than most is first reduced in packets, so that it pads no other.
    """

    members: Array  # [L, N]
    packets: Array | None  # [W, P]
    of_packets: "Segments | None"

    def sum(self, array: Array) -> Array:
        return self._reduce(array, jnp.sum, jnp.add, 0)

    def max(self, array: Array) -> Array:
        """An empty segment gives -inf."""
        return self._reduce(array, jnp.max, jnp.maximum, -jnp.inf)

    def _reduce(
        self, array: Array, reduce: Callable[..., Array], join: Callable[..., Array], empty: float
    ) -> Array:
        short = reduce(take_present(array, self.members, empty), 0)
        if self.packets is None or self.of_packets is None:
            return short
        packets = materialise(reduce(take_present(array, self.packets, empty), 0))
        return join(short, self.of_packets._reduce(packets, reduce, join, empty))


# Where each of some rows is to be added: `[T]` indices to scatter to, or the same as segments.
Targets: TypeAlias = Array | Segments


def add_to(array: Array, targets: Targets, updates: Array) -> Array:
    """Add each row of `updates` to its target in `array`."""
    if isinstance(targets, Segments):
        return array + targets.sum(updates)
    return add_rows(array, targets, updates)
