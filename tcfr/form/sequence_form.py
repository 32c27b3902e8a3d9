"""A game in sequence form: one stage, no lanes, and a sparse payoff operator."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from tcfr.form.compiled import CompiledGame, Shapes, digest
from tcfr.form.decisions import DecisionTree
from tcfr.form.layout import (
    Floats,
    Indices,
    Sizes,
    alike,
    covering,
    nested,
    padded,
    rows_of,
    spare_row,
    within,
)
from tcfr.form.names import InfosetNames
from tcfr.form.sparse import SparsePayoff, Terms
from tcfr.form.stage import GameArrays, Stage

_PACKET_WIDTHS = np.arange(1, 9)
_SCATTER_COST = 2  # of one packet, in gathered terms


class _OwnTerms(NamedTuple):
    """The merged terminals where one player's payoff is not zero, by that player's sequence."""

    terminals: Indices
    counts: Indices  # how many of them follow each sequence that has any


class SequenceForm(CompiledGame):
    """M counts terminals, merged by their sequences."""

    names: InfosetNames
    trees: list[DecisionTree]
    sequences: Indices  # [M, N] each player's last; -1 for none
    weights: Floats  # [M, N] payoff times chance

    def set_terminals(self, sequences: Indices, weights: Floats) -> None:
        """Those with the same sequences are merged."""
        order = np.lexsort(sequences.T[::-1])
        sequences = sequences[order]
        starts = np.flatnonzero(np.r_[True, (sequences[1:] != sequences[:-1]).any(axis=1)])
        self.sequences, self.weights = sequences[starts], np.add.reduceat(weights[order], starts)

    @cached_property
    def content_hash(self) -> str:
        parents = (tree.parent for tree in self.trees)
        return digest(self.names.to_json(), *parents, self.sequences, self.weights, self.offsets)

    @cached_property
    def _terms(self) -> list[_OwnTerms]:
        terms = []
        for player in range(self.num_players):
            terminals = np.flatnonzero(self.weights[:, player])
            own = self.sequences[terminals, player]
            counts = np.unique(own, return_counts=True)[1]
            terms.append(_OwnTerms(terminals[np.argsort(own, kind="stable")], counts))
        return terms

    def sizes(self, platform: str) -> Sizes:
        by_player: list[tuple[Sizes, Sizes]] = []
        for tree, terms in zip(self.trees, self._terms, strict=True):
            packets = (-(-terms.counts[:, None] // _PACKET_WIDTHS)).sum(axis=0)
            best = np.argmin(packets * (_PACKET_WIDTHS + _SCATTER_COST))
            own: Sizes = {
                ("packet",): int(_PACKET_WIDTHS[best]),
                ("packets",): max(int(packets[best]), 1),
            }
            by_player.append((tree.sizes(platform), own))
        trees = alike([tree for tree, _ in by_player], ("sequences",))
        terms_sizes = alike([terms for _, terms in by_player], ("packet",), ("packets",))
        return covering(
            nested({**trees[player], **terms_sizes[player]}, player)
            for player in range(self.num_players)
        )

    @property
    def structure(self) -> tuple[Any, ...]:
        return self.names.family, self.num_players

    def table_shapes(self, sizes: Sizes | None = None) -> Shapes:
        return tuple(
            ((sizes[player, "sequences"] if sizes else tree.num_sequences,),)
            for player, tree in enumerate(self.trees)
        )

    def data_bytes(self, sizes: Sizes, itemsize: int) -> int:
        total = 0
        for player in range(self.num_players):
            term = itemsize + 4 * (self.num_players - 1)
            total += sizes[player, "packets"] * (sizes[player, "packet"] * term + 4 + itemsize)
            total += sizes[player, "sequences"] * (24 + 6 * itemsize)
        return total

    def lay_out(self, sizes: Sizes, dtype: DTypeLike) -> GameArrays:
        players = range(self.num_players)
        stage = Stage(
            tuple(self.trees[player].treeplex(within(sizes, player), dtype) for player in players),
            SparsePayoff(tuple(self._packets(player, sizes, dtype) for player in players)),
        )
        one: Any = np.ones((), dtype)
        offsets: Any = self.offsets.astype(dtype)
        return GameArrays((stage,), (one,) * self.num_players, offsets)

    def _packets(self, player: int, sizes: Sizes, dtype: DTypeLike) -> Terms:
        terminals, counts = self._terms[player]
        shape = width, length = sizes[player, "packet"], sizes[player, "packets"]
        packets = -(-counts // width)
        rank = np.arange(len(terminals)) - np.repeat(np.cumsum(counts) - counts, counts)
        place = rank % width, np.repeat(np.cumsum(packets) - packets, counts) + rank // width

        rows = []
        for other in range(self.num_players):
            own_sizes = within(sizes, other)
            rows.append(padded([[]], (width, length), spare_row(own_sizes)))
            rows[-1][place] = rows_of(self.sequences[terminals, other], own_sizes)
        weights: Any = np.zeros(shape, dtype)
        weights[place] = self.weights[terminals, player]
        return Terms(rows.pop(player)[0], tuple(rows), weights)

    def facts(self) -> dict[str, Any]:
        return {
            "infosets": [len(tree.num_actions) for tree in self.trees],
            "sequences": [tree.num_sequences for tree in self.trees],
        }
