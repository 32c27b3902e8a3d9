"""A CPU's passes for a treeplex of any depth and breadth: loops over tiles of one size."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from tcfr.form.rows import (
    Rows,
    add_rows,
    interleaved,
    map_leaves,
    materialise,
    max_rows,
    read_block,
    take_rows,
    traced_once,
    write_block,
    zero_rows,
)
from tcfr.form.treeplex import Treeplex

STRANDS = 4


def in_strands(rows: Rows) -> Rows:
    """Rows taken in turn from `STRANDS` equal parts, if there are such.

    Neighbours are summed into one row, and in a scatter each would wait for the one before.
    """
    return rows if len(rows) % STRANDS else interleaved(rows, STRANDS)


class Tile(NamedTuple):
    """A run of whole infosets at one depth, inside a window of W sequences.

    Passes scan tiles of one size, so compile time does not depend on the depth of the game.
    """

    start: Array  # [] the first row of the window
    parent: Array  # [W] `in_strands`: each sequence's parent's row; the spare row outside the run
    infoset: Array  # [W] each sequence's infoset, counted within the run; J - 1 outside it
    infoset_parent: Array  # [J] the row of each infoset's parent; the spare row for padding


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class TiledTreeplex(Treeplex):
    parent: Array  # [S] the row of each sequence's parent; the spare row for padding
    tiles: Tile  # stacked on a leading axis, from the roots down
    used_tiles: Array  # [] how many are not padding

    def positive_totals(self, numbers: Array) -> Array:
        return self._totals(jnp.maximum(numbers, 0))

    def _totals(self, numbers: Array) -> Array:
        zeros = zero_rows(self.num_infosets, numbers)
        return take_rows(add_rows(zeros, self.infoset, numbers), self.infoset)

    @traced_once
    def realisation_plan(self, strategy: Array, root_reach: Array) -> Array:
        def descend(reach: Array, tile: Tile) -> Array:
            # The whole window is written: earlier rows get the value that they had, and later ones
            # are written again by their own tile.
            parents = read_block(self.parent, tile.start, len(tile.parent))
            played = read_block(strategy, tile.start, len(tile.parent))
            return write_block(reach, tile.start, materialise(take_rows(reach, parents) * played))

        padding = [(self.num_sequences, 1)] + [(0, 0)] * (strategy.ndim - 1)
        return self._through_tiles(descend, jnp.pad(root_reach, padding), upwards=False)

    @traced_once
    def expected_values(self, strategy: Array, payoffs: Array) -> tuple[Array, Array]:
        def ascend(values: Array, tile: Tile) -> Array:
            weighted = in_strands(_weighted(values, strategy, tile))
            return add_rows(values, tile.parent, materialise(weighted))

        values = self._through_tiles(ascend, payoffs, upwards=True)
        return values, self._totals(strategy * self.sequences(values))

    @traced_once
    def best_values(self, payoffs: Array, forced: Array | None = None) -> Array:
        def ascend(values: Array, tile: Tile) -> Array:
            block = read_block(values, tile.start, len(tile.parent))
            zeros = zero_rows(len(tile.infoset_parent), values)
            if forced is not None:
                mixed = add_rows(zeros, tile.infoset, _weighted(values, forced, tile))
                is_forced = read_block(forced, tile.start, len(tile.parent)) >= 0
                block = jnp.where(is_forced, take_rows(mixed, tile.infoset), block)
            best = max_rows(zeros - jnp.inf, tile.infoset, block)
            return add_rows(values, tile.infoset_parent, materialise(best))

        return self._through_tiles(ascend, payoffs, upwards=True)

    def _through_tiles(
        self, visit: Callable[[Array, Tile], Array], rows: Array, *, upwards: bool
    ) -> Array:
        count = self.used_tiles

        def next_tile(done: Array, rows: Array) -> Array:
            index = count - 1 - done if upwards else done
            return visit(rows, map_leaves(lambda leaf: read_block(leaf, index, 1)[0], self.tiles))

        result: Array = lax.fori_loop(jnp.int32(0), count, next_tile, rows)
        return result


def _weighted(values: Array, strategy: Array, tile: Tile) -> Array:
    width = len(tile.parent)
    return read_block(values, tile.start, width) * read_block(strategy, tile.start, width)
