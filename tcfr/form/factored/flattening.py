"""Turn one player's sets into their tree of histories, and layers of sums over their sequences."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tcfr.errors import GameError
from tcfr.form.factored.history_sets import ROOT, HistorySets, by_height, in_blocks, run_starts
from tcfr.form.factored.names import HistoryTree
from tcfr.form.layout import Indices
from tcfr.game.worlds import Events


class FlatSets(NamedTuple):
    """Rows are the player's sequences, the root, the spare row, and then the sums."""

    tree: HistoryTree
    row: Indices  # of each node that is a history or a sum
    # From the highest: `[2, E]`, rows that are added to, and the rows that are added to them.
    layers: list[Indices]
    bounds: Indices  # the first row of the sums of each of those heights, and then the end


def _history_tree(sets: HistorySets, events: Events, row: Indices) -> tuple[HistoryTree, Indices]:
    """It keeps only the histories that something follows. Fills in each history's `row`.

    Returns:
      The tree, and each history's node in it; -1 for one that is not kept.
    """
    histories = np.flatnonzero(sets.event[: sets.count] > 0).astype(np.int32)
    is_followed, node = np.zeros(sets.count, bool), np.full(sets.count, -1, np.int32)
    is_followed[sets.members[sets.first[histories]]], node[ROOT] = True, 0
    bits = np.array([1 << a if a >= 0 else 0 for a in events.actions], sets.allowed.dtype)
    count = max(int(is_followed.sum()), 1)
    last_event = np.zeros(count, np.min_scalar_type(len(bits)))
    num_children, legal, done = np.zeros_like(last_event), np.zeros(count, bits.dtype), 1
    for level in by_height(histories, sets.height):
        parents, last = node[sets.members[sets.first[level]]], sets.event[level]
        order = np.argsort(parents.astype(np.int64) << 16 | last)
        level, parents, last = level[order], parents[order], last[order]
        starts, is_kept = run_starts(parents), is_followed[level]
        legal[parents[starts]] = np.bitwise_or.reduceat(bits[last], starts)
        num_children[parents[starts]] = np.add.reduceat(is_kept, starts, dtype=int)
        new = slice(done, done := done + int(is_kept.sum()))
        node[level[is_kept]], last_event[new] = np.arange(new.start, new.stop), last[is_kept]
    tree = HistoryTree(events, last_event, num_children, legal)
    root = row[ROOT] = max(tree.decisions.num_sequences, 1)
    for block in in_blocks(histories):
        sequences = tree.sequences_after(node[sets.members[sets.first[block]]], sets.event[block])
        row[block] = np.where(sequences < 0, root, sequences)
    return tree, node


def _from_the_highest(sets: HistorySets) -> Iterator[Indices]:
    """The unions of each height."""
    heights = sets.height[: sets.count] * (sets.event[: sets.count] == 0)
    for height in range(heights.max(), 0, -1):
        yield np.flatnonzero(heights == height).astype(np.int32)


def _check_legal_actions(
    sets: HistorySets, barred: Sequence[tuple[Indices, Indices]], tree: HistoryTree, node: Indices
) -> None:
    """A history must have the same legal actions in every world that it can lead to."""
    if not any(len(nodes) for nodes, _ in barred):
        return
    bits = np.zeros(sets.count, sets.allowed.dtype)
    for nodes, actions in barred:
        np.bitwise_or.at(bits, nodes, actions)
    is_union = sets.event[: sets.count] == 0
    for level in _from_the_highest(sets):
        for block in in_blocks(level[bits[level] > 0]):
            members, lengths = sets.members_of(block)
            np.bitwise_or.at(bits, members, bits[block].repeat(lengths) & sets.allowed[members])
    histories = np.flatnonzero(~is_union & (bits > 0))
    legal = np.where(node[histories] < 0, 0, tree.legal[node[histories]])
    for history in histories[(legal == 0) | (bits[histories] & legal > 0)][:1]:
        events = []
        while history != ROOT:
            events.append(int(sets.event[history]))
            history = sets.members[sets.first[history]]
        raise GameError(
            f"Invalid game: at the infoset {tree.events.name_of(events[::-1])!r} there is no legal "
            "action, or the legal actions depend on something that the player has not observed."
        )


def flatten(
    sets: HistorySets,
    events: Events,
    barred: Sequence[tuple[Indices, Indices]],
    ends: Sequence[Indices],
) -> FlatSets:
    """Keep the sums that the sets in `ends` need. One that is used once is part of its user."""
    row = np.zeros(sets.count, np.int32)
    tree, node = _history_tree(sets, events, row)
    _check_legal_actions(sets, barred, tree, node)
    del node
    is_union = sets.event[: sets.count] == 0
    # A history, or a set that a terminal reads, counts as shared.
    is_used, is_shared = np.zeros(sets.count, bool), ~is_union
    for nodes in ends:
        is_used[nodes] = is_shared[nodes] = True
    levels, bounds = [], [int(row[ROOT]) + 2]
    for level in _from_the_highest(sets):
        levels.append(level := level[is_used.take(level)])
        shared = level[is_shared.take(level)]
        row[shared] = np.arange(bounds[-1], bounds[-1] + len(shared))
        bounds.append(bounds[-1] + len(shared))
        for block in in_blocks(level):
            members, lengths = sets.members_of(block)
            is_single = ~is_shared.take(members)
            members, targets = members[is_single], row.take(block).repeat(lengths)[is_single]
            is_shared[members] = is_used.take(members)
            is_used[members], row[members] = True, (places := np.arange(len(members)))
            is_shared[members[row.take(members) != places]] = True  # it is in this block twice
            row[members] = targets  # unless it proves to be shared

    def layer(level: Indices) -> Indices:
        """In the order of the rows that are added, which are the more, and so are read in turn."""
        kept = [np.zeros(0, np.int64)]
        for block in in_blocks(level):
            members, lengths = sets.members_of(block)
            pairs = row.take(members).astype(np.int64) << 32 | row.take(block).repeat(lengths)
            kept.append(pairs[is_shared.take(members)])
        kept = [np.concatenate(kept)]
        kept[0].sort()
        return np.stack([kept[0].astype(np.int32), (kept[0] >> 32).astype(np.int32)])

    return FlatSets(tree, row, list(map(layer, levels)), np.array(bounds))
