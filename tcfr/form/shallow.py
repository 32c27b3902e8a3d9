"""The passes for a shallow treeplex with wide rows, such as a betting round's.

With few decisions on a path and few actions at each, a sum over actions or a product along a path
is a handful of gathers that XLA joins in one kernel. So each row is written once.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from tcfr.form.rows import add_rows, materialise, per_row, sum_of, take_rows, traced_once
from tcfr.form.treeplex import Treeplex


class Lists(NamedTuple):
    """Lists of rows, of up to L entries each."""

    rows: Array  # [L, ...] past a list's end, any row
    present: Array  # [L, ...] whether the list is that long

    def take(self, array: Array, absent: float) -> Iterator[Array]:
        """The rows of `array` that stand first in each list, those that stand second, and so on."""
        for rows, present in zip(self.rows, self.present, strict=True):
            yield jnp.where(per_row(present, array), take_rows(array, rows), absent)


class Level(NamedTuple):
    """The J infosets at one depth."""

    actions: Lists  # [A, J]
    parent: Array  # [J] the row of each one's parent; the spare row for padding


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class ShallowTreeplex(Treeplex):
    actions: Lists  # [A, I]
    levels: tuple[Level, ...]
    place: Array  # [S] each sequence's infoset, counted through the padded levels
    paths: Lists  # [D, V] the sequences that lead to each row, itself among them
    root: Lists  # [1, V] where that path begins; absent for padding

    def positive_totals(self, numbers: Array) -> Array:
        totals = sum_of(jnp.maximum(each, 0) for each in self.actions.take(numbers, 0))
        return take_rows(materialise(totals), self.infoset)

    @traced_once
    def realisation_plan(self, strategy: Array, root_reach: Array) -> Array:
        return reduce(jnp.multiply, self.paths.take(strategy, 1), *self.root.take(root_reach, 0))

    @traced_once
    def expected_values(self, strategy: Array, payoffs: Array) -> tuple[Array, Array]:
        values, by_level = payoffs, []
        for level in reversed(self.levels):
            by_level.append(materialise(_mixed(level, strategy, values)))
            values = add_rows(values, level.parent, by_level[-1])
        by_infoset = take_rows(materialise(jnp.concatenate(by_level[::-1])), self.place)
        return values, jnp.where(per_row(self.uniform > 0, values), by_infoset, 0)

    @traced_once
    def best_values(self, payoffs: Array, forced: Array | None = None) -> Array:
        values = payoffs
        for level in reversed(self.levels):
            best = reduce(jnp.maximum, level.actions.take(values, -jnp.inf))
            if forced is not None:
                is_forced = take_rows(forced, level.actions.rows[0]) >= 0
                best = jnp.where(is_forced, _mixed(level, forced, values), best)
            best = jnp.where(per_row(level.actions.present[0], best), best, 0)
            values = add_rows(values, level.parent, materialise(best))
        return values


def _mixed(level: Level, strategy: Array, values: Array) -> Array:
    played = zip(level.actions.take(strategy, 0), level.actions.rows, strict=True)
    return sum_of(share * take_rows(values, rows) for share, rows in played)
