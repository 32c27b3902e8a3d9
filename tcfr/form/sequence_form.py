"""A game in sequence form: one stage, no lanes, and a sparse payoff operator."""

import math
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from tcfr.form.compiled import CompiledGame, Shapes, digest
from tcfr.form.decisions import DecisionTree
from tcfr.form.gathering import index_bytes, is_gathered
from tcfr.form.layout import (
    Floats,
    Indices,
    Sizes,
    alike,
    covering,
    is_accelerated,
    nested,
    within,
)
from tcfr.form.names import InfosetNames
from tcfr.form.sparse import SparsePayoff
from tcfr.form.stage import GameArrays, Stage
from tcfr.form.terms import OwnTerms

_BLOCK_SIZES = ("blocks",), ("block_rows",), ("block_columns",)
# Fitted to what XLA allots on an H100. A working array is as long as all the sequences.
_WORKING_ARRAYS, _MARGIN, _ALIGNMENT_BYTES = 5, 1.08, 6000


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

    def _own_first(self, player: int) -> list[int]:
        return sorted(range(self.num_players), key=lambda other: other != player)

    @cached_property
    def _known_terms(self) -> dict[bool, list[OwnTerms]]:
        return {}

    def _terms(self, gathers: bool) -> list[OwnTerms]:
        if gathers not in self._known_terms:
            self._known_terms[gathers] = [
                OwnTerms(self.sequences[:, self._own_first(p)], self.weights[:, p], not gathers)
                for p in range(self.num_players)
            ]
        return self._known_terms[gathers]

    def sizes(self, platform: str) -> Sizes:
        gathers = is_accelerated(platform)
        terms = self._terms(gathers)
        trees = [tree.gathered_sizes() if gathers else tree.tiled_sizes() for tree in self.trees]
        parts = (
            trees if gathers else alike(trees, ("sequences",)),
            alike([own.packet_sizes() for own in terms], ("packet",), ("packets",)),
            alike([own.block_sizes() for own in terms], *_BLOCK_SIZES),
        )
        by_player = [covering(own) for own in zip(*parts, strict=True)]
        if gathers:
            both = zip(terms, by_player, strict=True)
            by_player = [covering([sizes, own.segment_sizes(sizes)]) for own, sizes in both]
        return covering(nested(own, player) for player, own in enumerate(by_player))

    @property
    def structure(self) -> tuple[Any, ...]:
        return self.names.family, self.num_players

    def table_shapes(self, sizes: Sizes | None = None) -> Shapes:
        return tuple(
            ((sizes[player, "sequences"] if sizes else tree.num_sequences,),)
            for player, tree in enumerate(self.trees)
        )

    def data_bytes(self, sizes: Sizes, itemsize: int, settings: int = 1) -> int:
        total, term = 0, itemsize + 4 * (self.num_players - 1)
        by_player = [within(sizes, player) for player in range(self.num_players)]
        if is_gathered(sizes):
            rows = sum(own["sequences",] for own in by_player)
            terms = [own["packets",] * own["packet",] for own in by_player]
            working = _WORKING_ARRAYS * rows + max(own["packets",] for own in by_player)
            total = sum(map(index_bytes, by_player)) + term * sum(terms) + itemsize * rows
            return int(_MARGIN * (total + itemsize * settings * working)) + _ALIGNMENT_BYTES
        for player in range(self.num_players):
            total += sizes[player, "packets"] * (sizes[player, "packet"] * term + 4 + itemsize)
            total += (itemsize + 4) * math.prod(sizes[player, *key] for key in _BLOCK_SIZES)
            total += sizes[player, "sequences"] * (28 + 6 * itemsize)
        return total * settings

    def lay_out(self, sizes: Sizes, dtype: DTypeLike) -> GameArrays:
        players = range(self.num_players)
        terms = [
            (own, [within(sizes, other) for other in self._own_first(player)])
            for player, own in enumerate(self._terms(is_gathered(sizes)))
        ]
        stage = Stage(
            tuple(self.trees[player].treeplex(within(sizes, player), dtype) for player in players),
            SparsePayoff(
                tuple(own.packets(seen, dtype) for own, seen in terms),
                tuple(own.blocks(seen, dtype) for own, seen in terms),
            ),
        )
        one: Any = np.ones((), dtype)
        offsets: Any = self.offsets.astype(dtype)
        return GameArrays((stage,), (one,) * self.num_players, offsets)

    def facts(self) -> dict[str, Any]:
        return {
            "infosets": [len(tree.num_actions) for tree in self.trees],
            "sequences": [tree.num_sequences for tree in self.trees],
        }
