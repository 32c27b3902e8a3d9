"""One player's sequences as arrays, and the passes down and up them.

Every pass works on rows, so whatever axes follow the first one (lanes) come along.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from tcfr.form.rows import (
    add_rows,
    map_leaves,
    materialise,
    max_rows,
    per_row,
    read_block,
    take_rows,
    write_block,
)


class Tile(NamedTuple):
    """A run of whole infosets at one depth, inside a window of W sequences.

    Passes scan tiles of one size, so compile time does not depend on the depth of the game.
    """

    start: Array  # [] the first row of the window
    parent: Array  # [W] the row of each sequence's parent; the spare row outside the run
    infoset: Array  # [W] each sequence's infoset, counted within the run; J - 1 outside it
    infoset_parent: Array  # [J] the row of each infoset's parent; the spare row for padding


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Treeplex:
    """One player's sequences, in the order of the player's own decision depth."""

    infoset: Array  # [S] each sequence's infoset; the last one for padding
    uniform: Array  # [S] one over the number of actions there
    parent: Array  # [S] the row of each sequence's parent; the spare row for padding
    tiles: Tile  # stacked on a leading axis, from the roots down
    # [] how many tiles are not padding. None visits them all: on an accelerator a loop whose length
    # is data waits for the host at every step.
    used_tiles: Array | None
    num_infosets: int = field(metadata={"static": True})
    num_roots: int = field(metadata={"static": True})

    @property
    def num_sequences(self) -> int:
        return self.infoset.shape[0]

    @property
    def num_rows(self) -> int:
        return self.num_sequences + self.num_roots + 1

    def roots(self, rows: Array) -> Array:
        """`[V, H]` to `[R, H]`."""
        return rows[self.num_sequences : -1]

    def sequences(self, rows: Array) -> Array:
        """`[V, H]` to `[S, H]`."""
        return rows[: self.num_sequences]


def _through_tiles(
    treeplex: Treeplex, visit: Callable[[Array, Tile], Array], rows: Array, *, upwards: bool
) -> Array:
    used = treeplex.used_tiles
    count = jnp.int32(len(treeplex.tiles.start)) if used is None else used

    def next_tile(done: Array, rows: Array) -> Array:
        index = count - 1 - done if upwards else done
        return visit(rows, map_leaves(lambda leaf: read_block(leaf, index, 1)[0], treeplex.tiles))

    result: Array = lax.fori_loop(jnp.int32(0), count, next_tile, rows)
    return result


def infoset_totals(treeplex: Treeplex, numbers: Array) -> Array:
    """For each sequence, the sum of `numbers` `[S, H]` over its infoset."""
    zeros = jnp.zeros((treeplex.num_infosets, *numbers.shape[1:]), numbers.dtype)
    return take_rows(add_rows(zeros, treeplex.infoset, numbers), treeplex.infoset)


def regret_matching(treeplex: Treeplex, regrets: Array) -> Array:
    """Play each action in proportion to its positive regret; uniformly where none has any.

    Args:
      regrets: `[S, H]`; or any other weights, such as a sum of realisation plans.

    Returns:
      `[S, H]`, summing to one over each infoset's sequences.
    """
    positive = jnp.maximum(regrets, 0)
    total = infoset_totals(treeplex, positive)
    return jnp.where(total > 0, positive / total, per_row(treeplex.uniform, regrets))


def realisation_plan(treeplex: Treeplex, strategy: Array, root_reach: Array) -> Array:
    """The down pass: the player's own probability of playing each sequence.

    Args:
      strategy: `[S, H]`.
      root_reach: `[R, H]`.

    Returns:
      `[V, H]`.
    """

    def descend(reach: Array, tile: Tile) -> Array:
        # The whole window is written: earlier rows get the value that they had, and later ones are
        # written again by their own tile.
        parents = read_block(treeplex.parent, tile.start, len(tile.parent))
        played = read_block(strategy, tile.start, len(tile.parent))
        return write_block(reach, tile.start, materialise(take_rows(reach, parents) * played))

    padding = [(treeplex.num_sequences, 1)] + [(0, 0)] * (strategy.ndim - 1)
    return _through_tiles(treeplex, descend, jnp.pad(root_reach, padding), upwards=False)


def expected_values(treeplex: Treeplex, strategy: Array, payoffs: Array) -> Array:
    """The up pass: each sequence's counterfactual value, if `strategy` is played after it.

    Args:
      strategy: `[S, H]`.
      payoffs: `[V, H]`, the value of the terminals that directly follow each sequence.

    Returns:
      `[V, H]`.
    """

    def ascend(values: Array, tile: Tile) -> Array:
        return add_rows(values, tile.parent, materialise(_weighted(values, strategy, tile)))

    return _through_tiles(treeplex, ascend, payoffs, upwards=True)


def best_values(treeplex: Treeplex, payoffs: Array, forced: Array | None = None) -> Array:
    """As `expected_values`, with the best action played after each sequence.

    Args:
      payoffs: `[V, H]`.
      forced: `[S, H]`, a strategy that must be played wherever it is not negative.
    """

    def ascend(values: Array, tile: Tile) -> Array:
        block = read_block(values, tile.start, len(tile.parent))
        shape = (len(tile.infoset_parent), *values.shape[1:])
        if forced is not None:
            zeros = jnp.zeros(shape, values.dtype)
            mixed = add_rows(zeros, tile.infoset, _weighted(values, forced, tile))
            is_forced = read_block(forced, tile.start, len(tile.parent)) >= 0
            block = jnp.where(is_forced, take_rows(mixed, tile.infoset), block)
        best = max_rows(jnp.full(shape, -jnp.inf, values.dtype), tile.infoset, block)
        return add_rows(values, tile.infoset_parent, materialise(best))

    return _through_tiles(treeplex, ascend, payoffs, upwards=True)


def _weighted(values: Array, strategy: Array, tile: Tile) -> Array:
    width = len(tile.parent)
    return read_block(values, tile.start, width) * read_block(strategy, tile.start, width)
