"""A game in sequence form: one stage, no lanes, and a sparse payoff operator."""

import math
from functools import cached_property
from typing import Any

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
    within,
)
from tcfr.form.names import InfosetNames
from tcfr.form.sparse import SparsePayoff
from tcfr.form.stage import GameArrays, Stage
from tcfr.form.terms import OwnTerms

_BLOCK_SIZES = ("blocks",), ("block_rows",), ("block_columns",)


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
    def _terms(self) -> list[OwnTerms]:
        return [
            OwnTerms(self.sequences[:, self._own_first(player)], self.weights[:, player])
            for player in range(self.num_players)
        ]

    def sizes(self, platform: str) -> Sizes:
        parts = (
            alike([tree.sizes(platform) for tree in self.trees], ("sequences",)),
            alike([own.packet_sizes() for own in self._terms], ("packet",), ("packets",)),
            alike([own.block_sizes() for own in self._terms], *_BLOCK_SIZES),
        )
        return covering(nested(own, player) for part in parts for player, own in enumerate(part))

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
            total += (itemsize + 4) * math.prod(sizes[player, *key] for key in _BLOCK_SIZES)
            total += sizes[player, "sequences"] * (28 + 6 * itemsize)
        return total

    def lay_out(self, sizes: Sizes, dtype: DTypeLike) -> GameArrays:
        players = range(self.num_players)
        terms = [
            (own, [within(sizes, other) for other in self._own_first(player)])
            for player, own in enumerate(self._terms)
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
