"""A game in sequence form: one stage, no lanes, and a sparse payoff operator."""

import math
from functools import cached_property
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from tcfr.form.compiled import CompiledGame, Shapes, digest
from tcfr.form.decisions import DecisionTree
from tcfr.form.gathering import segment_entries
from tcfr.form.layout import (
    Floats,
    Indices,
    TreeplexSizes,
    alike,
    is_accelerated,
)
from tcfr.form.names import InfosetNames
from tcfr.form.sparse import SparsePayoff
from tcfr.form.stage import GameArrays, Stage
from tcfr.form.terms import BlockSizes, OwnTerms, PacketSizes
from tcfr.form.treeplex_layout import gathered_sizes, index_bytes, lay_out_treeplex, tiled_sizes

# Fitted to what XLA allots on an H100. A working array is as long as all the sequences.
_WORKING_ARRAYS, _MARGIN, _ALIGNMENT_BYTES = 5, 1.08, 6000


class SequenceFormSizes(NamedTuple):
    """Each is by player."""

    treeplexes: tuple[TreeplexSizes, ...]
    packets: tuple[PacketSizes, ...]
    blocks: tuple[BlockSizes, ...]

    @property
    def gathers(self) -> bool:
        return self.treeplexes[0].gathered is not None


class SequenceForm(CompiledGame[SequenceFormSizes]):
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

    def sizes(self, platform: str) -> SequenceFormSizes:
        gathers = is_accelerated(platform)
        terms = self._terms(gathers)
        packets = alike([own.packet_sizes() for own in terms], lambda own: own.width * own.packets)
        blocks = alike([own.block_sizes() for own in terms], math.prod)
        if not gathers:
            tiled = alike(list(map(tiled_sizes, self.trees)), attrgetter("sequences"))
            return SequenceFormSizes(tiled, packets, blocks)
        gathered = tuple(map(gathered_sizes, self.trees))
        packets = tuple(map(OwnTerms.with_sums, terms, packets, gathered))
        return SequenceFormSizes(gathered, packets, blocks)

    @property
    def structure(self) -> tuple[Any, ...]:
        return self.names.family, self.num_players

    def table_shapes(self, sizes: SequenceFormSizes | None = None) -> Shapes:
        return tuple(
            ((sizes.treeplexes[player].sequences if sizes else tree.num_sequences,),)
            for player, tree in enumerate(self.trees)
        )

    def data_bytes(self, sizes: SequenceFormSizes, itemsize: int, settings: int = 1) -> int:
        total, term = 0, itemsize + 4 * (self.num_players - 1)
        if sizes.gathers:
            rows = sum(treeplex.sequences for treeplex in sizes.treeplexes)
            working = _WORKING_ARRAYS * rows + max(own.packets for own in sizes.packets)
            for treeplex, (width, packets, sums), _ in zip(*sizes, strict=True):
                total += index_bytes(treeplex) + 4 * segment_entries(sums, treeplex.spare_row + 1)
                total += term * width * packets + itemsize * treeplex.sequences
            return int(_MARGIN * (total + itemsize * settings * working)) + _ALIGNMENT_BYTES
        for treeplex, (width, packets, _), blocks in zip(*sizes, strict=True):
            total += packets * (width * term + 4 + itemsize) + (itemsize + 4) * math.prod(blocks)
            total += treeplex.sequences * (28 + 6 * itemsize)
        return total * settings

    def lay_out(self, sizes: SequenceFormSizes, dtype: DTypeLike) -> GameArrays:
        treeplexes, packets, blocks = [], [], []
        for player, terms in enumerate(self._terms(sizes.gathers)):
            in_order = [sizes.treeplexes[other] for other in self._own_first(player)]
            treeplexes.append(lay_out_treeplex(self.trees[player], in_order[0], dtype))
            packets.append(terms.packets(sizes.packets[player], in_order, dtype))
            blocks.append(terms.blocks(sizes.blocks[player], in_order, dtype))
        stage = Stage(tuple(treeplexes), SparsePayoff(tuple(packets), tuple(blocks)))
        one: Any = np.ones((), dtype)
        offsets: Any = self.offsets.astype(dtype)
        return GameArrays((stage,), (one,) * self.num_players, offsets)

    def facts(self) -> dict[str, Any]:
        return {
            "infosets": [len(tree.num_actions) for tree in self.trees],
            "sequences": [tree.num_sequences for tree in self.trees],
        }
