"""One player's decisions in canonical order. Host code."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from tcfr.form.layout import (
    Floats,
    Indices,
)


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
        for low, high in pairwise(self.first_sequence[self.levels]):
            combine(totals[low:high], totals[parent[low:high]], out=totals[low:high])
        return totals

    def values(self, payoffs: Floats, strategy: Floats | None = None) -> tuple[Floats, Floats]:
        """Counterfactual values by sequence and by infoset, under `strategy` or the best play.

        Args:
          payoffs: what directly follows each sequence, and then the roots as in `realised`.
        """
        values, by_infoset = payoffs.copy(), np.zeros(len(self.num_actions))
        for low, high in reversed(list(pairwise(self.levels))):
            starts = self.first_sequence[low : high + 1]
            rows = slice(starts[0], starts[-1])
            own = values[rows] if strategy is None else values[rows] * strategy[rows]
            combine = np.maximum if strategy is None else np.add
            by_infoset[low:high] = combine.reduceat(own, starts[:-1] - starts[0])
            np.add.at(values, self.parent[low:high], by_infoset[low:high])
        return values, by_infoset

    @cached_property
    def levels(self) -> Indices:
        """The first infoset at each depth, and then the number of infosets."""
        return np.searchsorted(self.depth, np.arange(self.depth.max(initial=0) + 2))
