"""Sort one player's payoff terms into the blocks and packets of the sparse operator. Host code."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from tcfr.form.gathering import laid_out_targets, segment_sizes
from tcfr.form.layout import (
    Floats,
    Indices,
    SegmentSizes,
    TreeplexSizes,
    padded,
)
from tcfr.form.sparse import Blocks, Packets

_PACKET_WIDTHS = np.arange(1, 9)
_BLOCK_SIDES = np.arange(2, 17)
# Costs, in gathered terms.
_SCATTER_COST = 2
_DENSE_COST = 0.2  # of an entry of a block
_KERNELS_COST = 2000


def _ranks(keys: Indices) -> tuple[Indices, Indices, Indices]:
    """For sorted keys: each one's run, its place in that, and the runs' lengths."""
    _, run, counts = np.unique(keys, return_inverse=True, return_counts=True)
    return run, np.arange(len(keys)) - (np.cumsum(counts) - counts)[run], counts


class _Placed(NamedTuple):
    """Where each of some terms stands, if its sequences are grouped."""

    block: Indices
    row: Indices
    column: Indices


def _placed(group: Indices, own: Indices, other: Indices) -> _Placed:
    block = np.unique(group, return_inverse=True)[1].astype(np.int64)

    def place(sequences: Indices) -> Indices:
        pairs, pair = np.unique(block << 32 | sequences + 1, return_inverse=True)
        return _ranks(pairs >> 32)[1][pair]

    return _Placed(block, place(own), place(other))


def _least_by(keys: Indices, numbers: Indices) -> Indices:
    """For each entry, the least of the `numbers` that have its key, which may be -1."""
    least = np.full(keys.max() + 2, numbers.max())
    np.minimum.at(least, keys, numbers)
    return least[keys]


def _worth_blocks(placed: _Placed, own: Indices) -> Any:
    """Which blocks to keep, with the one shape of block that saves the most."""
    block, row, column = placed
    counts, (rows, columns) = np.bincount(block), np.zeros((2, block.max() + 1), int)
    np.maximum.at(rows, block, row + 1)
    np.maximum.at(columns, block, column + 1)
    best, chosen = own.max() + _KERNELS_COST, np.zeros(len(counts), bool)
    for height in np.intersect1d(_BLOCK_SIDES, rows):
        for width in np.intersect1d(_BLOCK_SIDES, columns):
            saved = counts + _SCATTER_COST * rows - width * (1 + _DENSE_COST * height)
            fits = (rows <= height) & (columns <= width) & (saved > 0)
            if saved @ fits > best:
                best, chosen = saved @ fits, fits
    return chosen


class BlockSizes(NamedTuple):
    blocks: int
    rows: int
    columns: int


class PacketSizes(NamedTuple):
    width: int
    packets: int
    sums: SegmentSizes = ()  # on an accelerator


class OwnTerms:
    """The merged terminals where one player's payoff is not zero.

    Sequences that differ only in what the player privately knows meet the same sequences of the
    other's. With two players they are found as those that share one, and make a dense block.

    Args:
      sequences: `[M, N]`, with the player's own first.
      in_blocks: whether to look for blocks, which save a CPU time and cost an accelerator kernels.
    """

    def __init__(self, sequences: Indices, weights: Floats, in_blocks: bool) -> None:
        order = np.flatnonzero(weights)
        order = order[np.argsort(sequences[order, 0], kind="stable")]
        self._sequences, self._weights = sequences[order], weights[order]
        self._in_block, self._placed = np.zeros(len(order), bool), _Placed(*np.zeros((3, 0), int))
        if in_blocks and sequences.shape[1] == 2 and len(order) > _KERNELS_COST:
            own, other = self._sequences.T
            placed = _placed(_least_by(own, _least_by(other, own)), own, other)
            kept = _worth_blocks(placed, own)
            self._in_block = kept[placed.block]
            block, row, column = (places[self._in_block] for places in placed)
            self._placed = _Placed((np.cumsum(kept) - 1)[block], row, column)
        self._runs = _ranks(self._sequences[~self._in_block, 0])

    def block_sizes(self) -> BlockSizes:
        return BlockSizes(*(int(places.max(initial=-1)) + 1 for places in self._placed))

    def packet_sizes(self) -> PacketSizes:
        packets = (-(-self._runs[2][:, None] // _PACKET_WIDTHS)).sum(axis=0)
        best = np.argmin(packets * (_PACKET_WIDTHS + _SCATTER_COST))
        return PacketSizes(int(_PACKET_WIDTHS[best]), max(int(packets[best]), 1))

    def with_sums(self, sizes: PacketSizes, treeplex: TreeplexSizes) -> PacketSizes:
        """With the least that sum the packets by gathers."""
        return sizes._replace(
            sums=segment_sizes(self._owners(sizes, treeplex), treeplex.spare_row + 1)
        )

    def _owners(self, sizes: PacketSizes, treeplex: TreeplexSizes) -> Indices:
        """Each packet's row."""
        sequences = np.unique(self._sequences[~self._in_block, 0])
        return np.repeat(treeplex.rows_of(sequences), -(-self._runs[2] // sizes.width))

    def blocks(
        self, sizes: BlockSizes, treeplexes: list[TreeplexSizes], dtype: DTypeLike
    ) -> Blocks | None:
        """`treeplexes` are by player, in the order of the sequences."""
        if not sizes.blocks:
            return None
        (block, row, column), (own, other) = self._placed, self._sequences[self._in_block].T
        weights: Any = np.zeros((sizes.rows, sizes.columns, sizes.blocks), dtype)
        weights[row, column, block] = self._weights[self._in_block]
        others = padded([[]], weights.shape[1:], treeplexes[1].spare_row)
        others[column, block] = treeplexes[1].rows_of(other)
        entries = padded([], treeplexes[0].spare_row + 1, sizes.rows * sizes.blocks)
        entries[treeplexes[0].rows_of(own)] = row * sizes.blocks + block
        return Blocks(entries, others, weights)

    def packets(
        self, sizes: PacketSizes, treeplexes: list[TreeplexSizes], dtype: DTypeLike
    ) -> Packets:
        shape, (first, *others), (run, rank, counts) = sizes[:2], treeplexes, self._runs
        packets = -(-counts // sizes.width)
        place = rank % sizes.width, (np.cumsum(packets) - packets)[run] + rank // sizes.width
        rows = [padded([[]], shape, other.spare_row) for other in others]
        for other, sequences, table in zip(others, self._sequences.T[1:], rows, strict=True):
            table[place] = other.rows_of(sequences[~self._in_block])
        weights: Any = np.zeros(shape, dtype)
        weights[place] = self._weights[~self._in_block]
        owners = laid_out_targets(self._owners(sizes, first), shape[1], first.spare_row, sizes.sums)
        return Packets(owners, tuple(rows), weights)
