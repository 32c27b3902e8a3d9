"""Lay sums and treeplexes out for an accelerator, as lists of rows to gather. Host code."""

import math
from collections.abc import Iterator
from itertools import count
from typing import TYPE_CHECKING, Any

import numpy as np

from tcfr.form.gathered import Level
from tcfr.form.layout import Indices, Sizes, covering, nested, padded, rows_of, spare_row, within
from tcfr.form.rows import map_leaves
from tcfr.form.segments import ABSENT, Segments

if TYPE_CHECKING:
    from tcfr.form.decisions import DecisionTree

_KERNEL_COST = 300_000  # of launching one, in gathered numbers
_ALWAYS_DIRECT = 4  # segments up to this long are never put in packets
_WIDEST_PACKET = 256
_FEW_ACTIONS = 6  # that each sequence sums for itself
_LONE_LEVELS = 12
_PATH_STEPS = 8  # that one kernel multiplies


def is_gathered(sizes: Sizes) -> bool:
    """Whether `sizes` are those of an accelerator's layout."""
    return any(key[-1] == "depth" for key in sizes)


def segment_sizes(targets: Indices, results: int, lanes: int = 1) -> Sizes:
    """The least sizes for `segments`, with rows of `lanes` numbers."""
    sizes: dict[tuple[str | int, ...], int] = {}
    lengths = np.unique(targets, return_counts=True)[1]
    for tier in count():
        longest, usual = int(lengths.max(initial=1)), 2 * int(lengths.sum()) // max(results, 1) + 1
        if longest <= _ALWAYS_DIRECT or (longest - usual) * results * lanes <= _KERNEL_COST:
            sizes["direct", tier] = longest
            break
        width = min(max(math.isqrt(longest) + 1, _ALWAYS_DIRECT), _WIDEST_PACKET)
        lengths = -(-lengths[lengths > usual] // width)
        sizes |= {("direct", tier): usual, ("width", tier): width}
        sizes["packets", tier] = int(lengths.sum())
    return sizes


def segments(
    targets: Indices, results: int, sizes: Sizes, sources: Indices | None = None, tier: int = 0
) -> Segments:
    """Row `sources[i]`, by default i, belongs to result `targets[i]`."""
    order = np.argsort(targets, kind="stable")
    targets, sources = targets[order], order if sources is None else sources[order]
    lengths = np.bincount(targets, minlength=results)
    rank = np.arange(len(targets)) - (np.cumsum(lengths) - lengths)[targets]
    members: Any = np.full((sizes["direct", tier], results), ABSENT, np.int32)
    is_long = lengths[targets] > len(members)
    members[rank[~is_long], targets[~is_long]] = sources[~is_long]
    if ("packets", tier) not in sizes:
        return Segments(members, None, None)
    packets: Any = np.full((sizes["width", tier], sizes["packets", tier]), ABSENT, np.int32)
    place = rank[is_long] % len(packets)
    packets[place, np.cumsum(place == 0) - 1] = sources[is_long]
    owners = targets[is_long][place == 0]
    return Segments(members, packets, segments(owners, results, sizes, None, tier + 1))


def target_sizes(targets: Indices, results: int, lanes: int, name: str) -> Sizes:
    """The least sizes for `laid_out_targets` to give segments, under `name`."""
    return nested(segment_sizes(targets, results, lanes), name)


def laid_out_targets(targets: Indices, length: int, spare: int, sizes: Sizes) -> Any:
    """`Targets` for `length` rows: segments if there are `sizes` for them.

    Args:
      spare: the last row of the array that is added to.
    """
    return segments(targets, spare + 1, sizes) if sizes else padded(targets, length, spare)


def _bands(depth: int) -> Iterator[range]:
    start = 0
    while start < depth:
        stop = min(start + 1 if start < _LONE_LEVELS else 2 * start, depth)
        yield range(start, stop)
        start = stop


def _level(tree: "DecisionTree", depth: int) -> tuple[Indices, Indices, Indices]:
    """Its sequences; the one of them that each deeper infoset follows; and each one's infoset."""
    first, deeper, beyond = np.searchsorted(tree.depth, depth + np.arange(3))
    start, stop = tree.first_sequence[[first, deeper]]
    return (
        np.arange(start, stop),
        tree.parent[deeper:beyond] - start,
        tree.infoset[start:stop] - first,
    )


def treeplex_sizes(tree: "DecisionTree", lanes: int) -> Sizes:
    """The least sizes for `treeplex_fields`, beyond those that every treeplex has."""

    def of_level(depth: int) -> Sizes:
        rows, parents, infosets = _level(tree, depth)
        results = int(infosets.max(initial=0)) + 1
        return {
            ("rows",): max(len(rows), 1),
            ("infosets",): results,
            **nested(segment_sizes(parents, len(rows), lanes), "children"),
            **nested(segment_sizes(infosets, results, lanes), "actions"),
        }

    depth, rows = int(tree.depth.max(initial=0)) + 1, tree.num_sequences + tree.num_roots
    return covering([
        {("depth",): depth},
        nested(segment_sizes(tree.infoset, len(tree.depth), lanes), "actions"),
        nested(segment_sizes(tree.parent, rows, lanes), "children"),
        *(nested(of_level(own), "band", band.start) for band in _bands(depth) for own in band),
    ])  # fmt: skip


def treeplex_fields(tree: "DecisionTree", sizes: Sizes) -> tuple[Any, ...]:
    """Those that a `GatheredTreeplex` adds to a `Treeplex`."""
    bands, starts = [], [0]
    for band in _bands(sizes["depth",]):
        own, levels = within(sizes, "band", band.start), []
        for depth in band:
            rows, parents, infosets = _level(tree, depth)
            children = segments(parents, own["rows",], within(own, "children"))
            actions = segments(infosets, own["infosets",], within(own, "actions"))
            levels.append(Level(padded(rows, own["rows",]), children, actions))
            starts.append(starts[-1] + own["infosets",])
        bands.append(map_leaves(lambda *leaves: np.stack(leaves), *levels))
    in_level = np.arange(len(tree.depth)) - np.searchsorted(tree.depth, tree.depth)
    place, parents = np.array(starts)[tree.depth] + in_level, rows_of(tree.parent, sizes)
    actions = segments(tree.infoset, sizes["infosets",], within(sizes, "actions"))
    siblings = None
    if _has_siblings(sizes):
        rows = np.vstack([np.arange(tree.num_sequences), actions.members[:, tree.infoset]])
        siblings = padded(rows, (len(rows), sizes["sequences",]), ABSENT)
    return (
        actions,
        tuple(bands),
        padded(place[tree.infoset], sizes["sequences",], ABSENT),
        segments(parents, spare_row(sizes) + 1, within(sizes, "children"), place),
        *_paths(tree, sizes, parents[tree.infoset]),
        siblings,
    )


def _has_siblings(sizes: Sizes) -> bool:
    return sizes["actions", "direct", 0] <= _FEW_ACTIONS and ("actions", "packets", 0) not in sizes


def index_bytes(sizes: Sizes) -> int:
    """What the lists of rows take, in a treeplex of `sizes` and the sums that are named in them."""

    def entries(own: Sizes, results: int) -> int:
        direct = sum(size for key, size in own.items() if key[0] == "direct")
        tiers = (key[1] for key in own if key[0] == "packets")
        return direct * results + sum(own["width", tier] * own["packets", tier] for tier in tiers)

    rows, depth = spare_row(sizes) + 1, sizes["depth",]
    sums = {key[0] for key in sizes if key[1:] == ("direct", 0)} - {"actions"}
    total = entries(within(sizes, "actions"), sizes["infosets",])
    total += sum(entries(within(sizes, name), rows) for name in sums)
    for band in _bands(depth):
        own = within(sizes, "band", band.start)
        level = entries(within(own, "children"), own["rows",]) + own["rows",]
        total += len(band) * (level + entries(within(own, "actions"), own["infosets",]))
    total += _has_siblings(sizes) * (1 + sizes["actions", "direct", 0]) * rows
    while depth > _PATH_STEPS:
        total, depth = total + _PATH_STEPS * rows, -(-depth // _PATH_STEPS)
    return 4 * (total + (depth + 3) * rows)


def _paths(tree: "DecisionTree", sizes: Sizes, parents: Indices) -> tuple[Any, Any]:
    """`parents` has each sequence's parent's row."""
    rows = np.arange(spare_row(sizes) + 1, dtype=np.int32)
    above = rows.copy()  # roots and padding are their own parents
    paths, depth = list[Any](), sizes["depth",]
    above[: len(parents)] = parents
    while not paths or depth > 1:
        steps = [rows]
        for _ in range(min(depth, _PATH_STEPS)):
            steps.append(above[steps[-1]])
        above, depth = steps.pop(), -(-depth // _PATH_STEPS)
        paths.append(np.where(np.array(steps) < tree.num_sequences, steps, ABSENT).astype(np.int32))
    root = above - sizes["sequences",]
    return tuple(paths), np.where((root >= 0) & (root < tree.num_roots), root, ABSENT)
