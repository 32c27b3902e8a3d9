"""The passes for an accelerator: a kernel for each depth, and no scatter. Device code."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from tcfr.form.rows import map_leaves, materialise, per_row, sum_of, take_rows, traced_once
from tcfr.form.segments import Segments, take_present
from tcfr.form.treeplex import Treeplex


class GatheredLevel(NamedTuple):
    """The J infosets at one depth, and their W sequences."""

    rows: Array  # [W] in the tables
    children: Segments  # for each sequence, the infosets one deeper that follow it
    actions: Segments  # for each infoset, its sequences


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class GatheredTreeplex(Treeplex):
    actions: Segments  # for each infoset, its sequences
    # Runs of levels, each stacked on a leading axis. The first levels stand alone. Deeper runs
    # double in length and are scanned, so that a deep game compiles nearly as fast as any other.
    bands: tuple[GatheredLevel, ...]
    place: Array  # [S] each sequence's infoset, counted through the padded levels
    children: Segments  # for each of the V rows, the infosets that follow it, counted likewise
    # [D, V] each: a row and those above it. Each further array multiplies the products of the last.
    paths: tuple[Array, ...]
    root: Array  # [V] where that path begins
    siblings: Array | None  # [1 + A, S] each row and then its infoset's, where those are few

    gathers = True

    @traced_once
    def regret_matching(self, regrets: Array) -> Array:
        if self.siblings is None:
            return super().regret_matching(regrets)
        # Each sequence sums its infoset, whose rows are its neighbours and so are in cache. Its own
        # row is gathered too, or XLA would store the sums to keep that one read contiguous.
        own, *others = (jnp.maximum(take_present(regrets, rows, 0), 0) for rows in self.siblings)
        total = sum_of(others)
        return jnp.where(total > 0, own / total, per_row(self.uniform, regrets))

    def positive_totals(self, numbers: Array) -> Array:
        return take_rows(self.actions.sum(jnp.maximum(numbers, 0)), self.infoset)

    def maxima(self, numbers: Array) -> Array:
        return take_rows(self.actions.max(numbers), self.infoset)

    @traced_once
    def realisation_plan(self, strategy: Array, root_reach: Array) -> Array:
        reach = take_present(strategy, self.paths[0], 1).prod(0)
        for rows in self.paths[1:]:
            reach = take_present(materialise(reach), rows, 1).prod(0)
        return reach * take_present(root_reach, self.root, 0)

    @traced_once
    def expected_values(self, strategy: Array, payoffs: Array) -> tuple[Array, Array]:
        def mixed(level: GatheredLevel, values: Array) -> Array:
            return level.actions.sum(take_rows(strategy, level.rows) * values)

        by_infoset = self._infoset_values(mixed, payoffs)
        return payoffs + self.children.sum(by_infoset), take_present(by_infoset, self.place, 0)

    @traced_once
    def best_values(self, payoffs: Array, forced: Array | None = None) -> Array:
        def best(level: GatheredLevel, values: Array) -> Array:
            if forced is None:
                return level.actions.max(values)
            shares = take_rows(forced, level.rows)
            is_locked = level.actions.max(shares) >= 0
            return jnp.where(
                is_locked, level.actions.sum(shares * values), level.actions.max(values)
            )

        return payoffs + self.children.sum(self._infoset_values(best, payoffs))

    def _infoset_values(
        self, back_up: Callable[[GatheredLevel, Array], Array], payoffs: Array
    ) -> Array:
        """Every level's, in order. `back_up` gives them from the values of a level's sequences."""

        def ascend(deeper: Array | None, level: GatheredLevel) -> Array:
            values = take_rows(payoffs, level.rows)
            values = values if deeper is None else values + level.children.sum(deeper)
            return materialise(back_up(level, values))

        def scanned(deeper: Array, level: GatheredLevel) -> tuple[Array, Array]:
            values = ascend(deeper, level)
            return _at_least(values, len(deeper)), values

        found: list[Array] = []
        deeper: Array | None = None
        for band in reversed(self.bands):
            if len(band.rows) == 1:
                deeper = values = ascend(deeper, map_leaves(lambda leaf: leaf[0], band))
            else:
                start = payoffs[:0] if deeper is None else deeper
                start = _at_least(start, band.actions.members.shape[-1])
                deeper, values = lax.scan(scanned, start, band, reverse=True)
            found.append(values.reshape(-1, *payoffs.shape[1:]))
        return jnp.concatenate(found[::-1])


def _at_least(rows: Array, count: int) -> Array:
    return jnp.pad(rows, [(0, max(count - len(rows), 0))] + [(0, 0)] * (rows.ndim - 1))
