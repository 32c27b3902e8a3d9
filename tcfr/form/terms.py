"""Sort one player's payoff terms into the blocks and packets of the sparse operator. Host code."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from tcfr.form.gathering import laid_out_targets, target_sizes
from tcfr.form.layout import Floats, Indices, Sizes, padded, rows_of, spare_row, within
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

    def block_sizes(self) -> Sizes:
        counts = (int(places.max(initial=-1)) + 1 for places in self._placed)
        return dict(zip([("blocks",), ("block_rows",), ("block_columns",)], counts, strict=True))

    def packet_sizes(self) -> Sizes:
        packets = (-(-self._runs[2][:, None] // _PACKET_WIDTHS)).sum(axis=0)
        best = np.argmin(packets * (_PACKET_WIDTHS + _SCATTER_COST))
        return {("packet",): int(_PACKET_WIDTHS[best]), ("packets",): max(int(packets[best]), 1)}

    def segment_sizes(self, sizes: Sizes) -> Sizes:
        """The least that sum the packets by gathers, beside the player's other `sizes`."""
        return target_sizes(self._owners(sizes), spare_row(sizes) + 1, 1, "packet_sums")

    def _owners(self, sizes: Sizes) -> Indices:
        """Each packet's row."""
        sequences = np.unique(self._sequences[~self._in_block, 0])
        return np.repeat(rows_of(sequences, sizes), -(-self._runs[2] // sizes["packet",]))

    def blocks(self, sizes: list[Sizes], dtype: DTypeLike) -> Blocks | None:
        """`sizes` are by player, in the order of the sequences."""
        shape = sizes[0]["block_rows",], sizes[0]["block_columns",], sizes[0]["blocks",]
        if not shape[2]:
            return None
        (block, row, column), (own, other) = self._placed, self._sequences[self._in_block].T
        weights: Any = np.zeros(shape, dtype)
        weights[row, column, block] = self._weights[self._in_block]
        others = padded([[]], shape[1:], spare_row(sizes[1]))
        others[column, block] = rows_of(other, sizes[1])
        entries = padded([], spare_row(sizes[0]) + 1, shape[0] * shape[2])
        entries[rows_of(own, sizes[0])] = row * shape[2] + block
        return Blocks(entries, others, weights)

    def packets(self, sizes: list[Sizes], dtype: DTypeLike) -> Packets:
        shape = width, _ = sizes[0]["packet",], sizes[0]["packets",]
        run, rank, counts = self._runs
        packets = -(-counts // width)
        place = rank % width, (np.cumsum(packets) - packets)[run] + rank // width
        rows = [padded([[]], shape, spare_row(own)) for own in sizes[1:]]
        for own, sequences, table in zip(sizes[1:], self._sequences.T[1:], rows, strict=True):
            table[place] = rows_of(sequences[~self._in_block], own)
        weights: Any = np.zeros(shape, dtype)
        weights[place] = self._weights[~self._in_block]
        owners, sums = self._owners(sizes[0]), within(sizes[0], "packet_sums")
        return Packets(
            laid_out_targets(owners, shape[1], spare_row(sizes[0]), sums), tuple(rows), weights
        )
