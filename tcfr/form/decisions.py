"""One player's decisions in canonical order, and as a padded `Treeplex`. Host code."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from tcfr.form.gathered import GatheredTreeplex
from tcfr.form.gathering import is_gathered, treeplex_fields, treeplex_sizes
from tcfr.form.layout import Floats, Indices, Sizes, padded, rows_of, spare_row
from tcfr.form.shallow import Level, Lists, ShallowTreeplex
from tcfr.form.tiled import STRANDS, Tile, TiledTreeplex, in_strands
from tcfr.form.treeplex import Treeplex

_TILE_OVERHEAD = 128  # what one more tile costs, counted in array elements
# The most decisions on a path, and actions at one, that the shallow passes take.
_SHALLOW_DEPTH = 8
_SHALLOW_ACTIONS = 12
_SHARED_SEQUENCES = 20_000  # the most in a treeplex that is kept for other games


@dataclass(frozen=True, eq=False)
class DecisionTree:
    """One player's infosets in canonical order: by own depth, then as first met.

    Sequences are numbered infoset by infoset. Root r is written as the sequence -1 - r.
    """

    num_actions: Indices  # [I]
    parent: Indices  # [I] the sequence that leads to each infoset
    depth: Indices  # [I] the player's earlier decisions in this stage
    num_roots: int = 1

    @classmethod
    def in_canonical_order(
        cls, num_actions: ArrayLike, parent: ArrayLike, depth: ArrayLike, num_roots: int = 1
    ) -> "tuple[DecisionTree, Indices, Indices]":
        """Reorder infosets that are listed as first met.

        Returns:
          The tree; the old number of each of its infosets; and the new number of each old
          sequence, in an array that maps roots (negative indices) to themselves.
        """
        counts, parents, depths = (np.asarray(x, np.int64) for x in (num_actions, parent, depth))
        order = np.argsort(depths, kind="stable")
        old_sequence = np.argsort(np.repeat(depths, counts), kind="stable")
        renumber = np.concatenate([np.argsort(old_sequence), np.arange(-num_roots, 0)])
        tree = cls(counts[order], renumber[parents[order]], depths[order], num_roots)
        return tree, order, renumber

    @cached_property
    def first_sequence(self) -> Indices:
        """`[I + 1]`: infoset i has the sequences from entry i up to entry i + 1."""
        return np.concatenate([[0], np.cumsum(self.num_actions)])

    @cached_property
    def infoset(self) -> Indices:
        """`[S]`: each sequence's infoset."""
        return np.repeat(np.arange(len(self.num_actions)), self.num_actions)

    @property
    def num_sequences(self) -> int:
        return int(self.first_sequence[-1])

    def normalised(self, weights: Floats) -> Floats:
        """`[S, H]` scaled to sum to one over each infoset, or uniform where there is no weight."""
        positive = np.maximum(weights, 0, dtype=np.float64)
        totals = np.add.reduceat(positive, self.first_sequence[:-1])[self.infoset]
        uniform = 1 / self.num_actions[self.infoset, None]
        return np.where(totals > 0, positive / np.where(totals > 0, totals, 1), uniform)

    def realised(self, strategy: Floats, roots: Floats) -> Floats:
        """The plan by sequence. Roots come last and in reverse, where their numbers point."""
        return self.along_paths(np.multiply, strategy, roots)

    def along_paths(self, combine: np.ufunc, numbers: Floats, roots: Floats) -> Floats:
        """For each sequence, its own of `numbers` combined with all that lead to it."""
        totals = np.concatenate([numbers, roots[::-1]])
        parent = self.parent[self.infoset]
        for low, high in pairwise(self.first_sequence[self._levels]):
            combine(totals[low:high], totals[parent[low:high]], out=totals[low:high])
        return totals

    def values(self, payoffs: Floats, strategy: Floats | None = None) -> tuple[Floats, Floats]:
        """Counterfactual values by sequence and by infoset, under `strategy` or the best play.

        Args:
          payoffs: what directly follows each sequence, and then the roots as in `realised`.
        """
        values, by_infoset = payoffs.copy(), np.zeros(len(self.num_actions))
        for low, high in reversed(list(pairwise(self._levels))):
            starts = self.first_sequence[low : high + 1]
            rows = slice(starts[0], starts[-1])
            own = values[rows] if strategy is None else values[rows] * strategy[rows]
            combine = np.maximum if strategy is None else np.add
            by_infoset[low:high] = combine.reduceat(own, starts[:-1] - starts[0])
            np.add.at(values, self.parent[low:high], by_infoset[low:high])
        return values, by_infoset

    @cached_property
    def _levels(self) -> Indices:
        """The first infoset at each depth, and then the number of infosets."""
        return np.searchsorted(self.depth, np.arange(self.depth.max(initial=0) + 2))

    def _tile_bounds(self, width: int) -> list[int]:
        """Like `_levels`, with levels cut into runs of at most `width` sequences."""
        bounds = [0]
        for end in self._levels[1:]:
            while bounds[-1] < end:
                limit = self.first_sequence[bounds[-1]] + width
                fitting = int(np.searchsorted(self.first_sequence, limit, "right")) - 1
                bounds.append(min(int(end), fitting))
        return bounds

    @property
    def _counts(self) -> Sizes:
        return {
            ("roots",): self.num_roots,
            ("infosets",): len(self.num_actions) + 1,
            ("sequences",): max(self.num_sequences, 1),
        }

    @property
    def is_shallow(self) -> bool:
        is_narrow = self.num_actions.max(initial=0) <= _SHALLOW_ACTIONS
        return bool(is_narrow and self.depth.max(initial=0) < _SHALLOW_DEPTH)

    def shallow_sizes(self) -> Sizes:
        """The least sizes for the shallow passes, if `is_shallow`."""
        sizes = dict(self._counts)
        for depth in range(_SHALLOW_DEPTH):
            counts = self.num_actions[self.depth == depth]
            sizes["level", depth] = max(len(counts), int(depth == 0))
            sizes["actions", depth] = int(counts.max(initial=depth == 0))
        return sizes

    def gathered_sizes(self, lanes: int = 1) -> Sizes:
        """The least sizes for an accelerator's passes, over rows of `lanes` elements."""
        rounded = 1 << (lanes - 1).bit_length()  # so that the games of a batch share the work
        if rounded not in self._gathered:
            self._gathered[rounded] = {**self._counts, **treeplex_sizes(self, rounded)}
        return self._gathered[rounded]

    @cached_property
    def _gathered(self) -> dict[int, Sizes]:
        return {}

    def tiled_sizes(self, lanes: int = 1) -> Sizes:
        """The least sizes with the tile width that is cheapest for rows of `lanes` elements."""
        levels = np.diff(self.first_sequence[self._levels])
        least = int(self.num_actions.max(initial=1))
        choices = np.unique(np.geomspace(least, max(levels.max(), least), 40).round().astype(int))
        # Infosets are not split, so a tile falls a little short of full.
        filled = np.where(choices[:, None] < levels, choices[:, None] - (least - 1) / 3, levels + 1)
        tiles = np.ceil(levels / filled).sum(axis=1)
        width = int(choices[np.argmin(tiles * (choices * lanes + _TILE_OVERHEAD))])
        width = min(-(-width // STRANDS) * STRANDS, self._counts["sequences",])
        return {
            **self._counts,
            ("tile",): width,
            ("tiles",): max(len(self._tile_bounds(width)) - 1, 1),
        }

    def treeplex(self, sizes: Sizes, dtype: DTypeLike) -> Treeplex:
        """This tree padded to `sizes`, as NumPy arrays, which the caller must not change."""
        if self.num_sequences > _SHARED_SEQUENCES or ("tile",) in sizes:
            return self._padded(sizes, dtype)
        return _shared_treeplex(self, tuple(sizes.items()), np.dtype(dtype))

    def _padded(self, sizes: Sizes, dtype: DTypeLike) -> Treeplex:
        stored, infosets = sizes["sequences",], sizes["infosets",]
        shared = (
            padded(self.infoset, stored, infosets - 1),
            padded(1 / self.num_actions[self.infoset], stored, 0, dtype),
            infosets,
            sizes["roots",],
        )
        if ("tile",) in sizes:
            return TiledTreeplex(*shared, *self._tiled(sizes))
        if is_gathered(sizes):
            return GatheredTreeplex(*shared, *treeplex_fields(self, sizes))
        return ShallowTreeplex(*shared, *self._shallow(sizes))

    def _shallow(self, sizes: Sizes) -> tuple[Any, ...]:
        depths = [depth for depth in range(_SHALLOW_DEPTH) if sizes["level", depth]]
        stored, spare = sizes["sequences",], spare_row(sizes)

        def lists(rows: Indices, present: Any, *shape: int) -> Lists:
            return Lists(padded(rows * present, shape), padded(present, shape, False, bool))

        def actions(chosen: Indices, width: int, count: int) -> Lists:
            rank = np.arange(width)[:, None]
            rows = self.first_sequence[chosen] + rank
            return lists(rows, rank < self.num_actions[chosen], width, count)

        levels: list[Level] = []
        place = np.zeros(len(self.depth), int)
        for depth in depths:
            chosen, count = np.flatnonzero(self.depth == depth), sizes["level", depth]
            place[chosen] = sum(len(level.parent) for level in levels) + np.arange(len(chosen))
            parents = padded(rows_of(self.parent[chosen], sizes), count, spare)
            levels.append(Level(actions(chosen, sizes["actions", depth], count), parents))

        # Each row's parent; roots and padding are their own.
        above = np.arange(spare + 1)
        above[: self.num_sequences] = rows_of(self.parent, sizes)[self.infoset]
        paths = [np.arange(spare + 1)]
        for _ in depths:
            paths.append(above[paths[-1]])
        steps, roots = np.array(paths[-2::-1]), paths[-1][None] - stored
        widest = max(sizes["actions", depth] for depth in depths)
        return (
            actions(np.arange(len(self.depth)), widest, sizes["infosets",]),
            tuple(levels),
            padded(place[self.infoset], stored),
            lists(steps, steps < self.num_sequences, *steps.shape),
            lists(roots, (roots >= 0) & (roots < self.num_roots), *roots.shape),
        )

    def _tiled(self, sizes: Sizes) -> tuple[Any, ...]:
        stored, width, spare = sizes["sequences",], sizes["tile",], spare_row(sizes)
        parent = padded(rows_of(self.parent, sizes), sizes["infosets",], spare)
        infoset = padded(self.infoset, stored, sizes["infosets",] - 1)

        bounds = np.full(sizes["tiles",] + 1, len(self.num_actions))
        used = self._tile_bounds(width)
        bounds[: len(used)] = used
        count: Any = np.asarray(len(used) - 1, np.int32)
        low, high = bounds[:-1, None], bounds[1:, None]
        start = np.minimum(self.first_sequence[low], stored - width)
        window = infoset[start + np.arange(width)]
        inside = (low <= window) & (window < high)
        members = low + np.arange(width + 1)
        columns: list[Any] = [
            start[:, 0],
            in_strands(np.where(inside, parent[window], spare).T).T,
            np.where(inside, window - low, width),
            parent[np.where(members < high, members, -1)],
        ]
        tiles = Tile(*(column.astype(np.int32) for column in columns))
        return parent[infoset], tiles, count


@lru_cache(maxsize=128)
def _shared_treeplex(tree: DecisionTree, sizes: Any, dtype: Any) -> Treeplex:
    """Many games of a batch have the same betting rounds."""
    return tree._padded(dict(sizes), dtype)
