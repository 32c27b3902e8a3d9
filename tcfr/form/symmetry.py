"""Find the sequences that a general game treats alike. Host code.

In exact arithmetic every rule gives such sequences equal states for ever. In floating point their
sums round differently, and CFR amplifies the difference. So each copies one of its class.
"""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from tcfr.form.decisions import DecisionTree
from tcfr.form.layout import Floats, Indices

Hashes: TypeAlias = NDArray[np.uint64]
_MOST_ROUNDS = 100  # most games take under ten, and a deep one about as many as its depth
_WEIGHT_TOLERANCE = 1e-14  # a product of probabilities depends on their order


def find_representatives(
    trees: Sequence[DecisionTree], sequences: Indices, weights: Floats, chances: Floats | None
) -> list[Indices]:
    """By player: for each sequence, the first of those that are interchangeable with it.

    This is colour refinement. A sequence's colour is a hash of its own and of those of its parent,
    its infoset, its children and its terminals, until no class splits.

    Args:
      sequences, weights: `[M, N]`, as `SequenceForm` has them.
      chances: `[M]`, if they are known. A rule may read the reach that they make up.
    """
    # The last entry is the root's, which is the sequence -1.
    colours = [np.r_[np.zeros(tree.num_sequences, np.uint64), np.uint64(1)] for tree in trees]
    payoffs, classes = [_weight_colours(column) for column in weights.T], 0
    counts = weights != 0
    if chances is not None:
        payoffs = [_mix(colour) + _weight_colours(chances) for colour in payoffs]
        counts |= chances[:, None] != 0
    for _ in range(_MOST_ROUNDS):
        for player, tree in enumerate(trees):
            terminals = payoffs[player]
            for other in (other for other in range(len(trees)) if other != player):
                terminals = _mix(terminals + colours[other][sequences[:, other]])
            terminals = np.where(counts[:, player], terminals, np.uint64(0))
            colours[player] = _refine(tree, colours[player], sequences[:, player], terminals)
        before, classes = classes, sum(len(np.unique(colour)) for colour in colours)
        if classes in (before, sum(map(len, colours))):
            return [_first_alike(colour[:-1]) for colour in colours]
    return [np.arange(tree.num_sequences) for tree in trees]


def _refine(tree: DecisionTree, colours: Hashes, rows: Indices, terminals: Hashes) -> Hashes:
    actions = _sums(len(tree.parent), tree.infoset, _mix(colours[:-1]))
    infosets = _mix(_mix(actions) + colours[tree.parent])
    refined = _mix(_mix(colours) + _sums(len(colours), rows, terminals))
    refined = _mix(refined + _sums(len(colours), tree.parent, infosets))
    return _mix(refined + np.r_[infosets[tree.infoset], np.uint64(0)])


def _weight_colours(weights: Floats) -> Hashes:
    values, places = np.unique(weights, return_inverse=True)
    is_new = np.diff(values, prepend=-np.inf) > _WEIGHT_TOLERANCE * np.abs(values)
    return _mix(np.cumsum(is_new).astype(np.uint64))[places]


def _first_alike(colours: Hashes) -> Indices:
    _, first, places = np.unique(colours, return_index=True, return_inverse=True)
    return first[places]


def _sums(count: int, rows: Indices, hashes: Hashes) -> Hashes:
    """A hash of each row's multiset, since integer sums do not depend on their order."""
    sums = np.zeros(count, np.uint64)
    np.add.at(sums, rows, hashes)
    return sums


def _mix(words: Hashes) -> Hashes:
    """A bijection in which every bit depends on every other. The constants are SplitMix64's."""
    words = words + np.uint64(0x9E3779B97F4A7C15)
    words = (words ^ words >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    words = (words ^ words >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return words ^ words >> np.uint64(31)
