"""A gadget for a subgame whose roots are lanes: one more stage, put before the subgame's own."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from tcfr.form.compiled import CompiledGame, Shapes, SizesT, digest
from tcfr.form.decisions import DecisionTree
from tcfr.form.gathering import segment_sizes, segments
from tcfr.form.layout import Floats, padded
from tcfr.form.names import HostTables
from tcfr.form.rows import map_leaves
from tcfr.form.stage import Deal, GameArrays, Stage
from tcfr.form.treeplex_layout import gathered_sizes, lay_out_treeplex, shallow_sizes
from tcfr.subgame.lane_choice import EntryFee, LaneChoice

_NO_DECISION = DecisionTree.in_canonical_order([], [], [])[0]
_ENTER_OR_NOT = DecisionTree.in_canonical_order([2], [-1], [0])[0]


class LanedGadget(CompiledGame[SizesT]):
    """Player 1 enters `subgame`, which has no locks, twins or buckets, for a fee in each lane.

    Args:
      fees: `[H]`, the alternatives as counterfactual values of `subgame`.
      chooses: player 1 picks a lane and must enter (Maxmargin), or else is dealt one and may
        decline (Resolve). For Maxmargin all lanes should be equally likely in `subgame`.
    """

    num_players, constant_sum, has_lanes = 2, True, True

    def __init__(self, subgame: CompiledGame[SizesT], fees: Floats, chooses: bool) -> None:
        self.subgame, self._fees, self._chooses = subgame, fees, chooses
        self.names, self.percent_base, self.offsets = (
            subgame.names,
            subgame.percent_base,
            np.zeros(2),
        )
        self.num_stages, self.largest_payoff = subgame.num_stages + 1, 2 * subgame.largest_payoff
        self.how_to_shrink = subgame.how_to_shrink

    @property
    def payoff_scale(self) -> float:
        return self.subgame.payoff_scale

    @property
    def content_hash(self) -> str:
        return digest([self.subgame.content_hash, self._chooses], self._fees)

    @property
    def structure(self) -> tuple[Any, ...]:
        return *self.subgame.structure, "gadget", self._chooses

    def facts(self) -> dict[str, Any]:
        return self.subgame.facts()

    def sizes(self, platform: str) -> SizesT:
        return self.subgame.sizes(platform)

    def in_larger_chunks(self, sizes: SizesT) -> SizesT:
        return self.subgame.in_larger_chunks(sizes)

    def last_outcomes(self, sizes: SizesT) -> int:
        return self.subgame.last_outcomes(sizes)

    def divided(self, sizes: SizesT, parts: int) -> SizesT:
        return self.subgame.divided(sizes, parts)

    def data_bytes(self, sizes: SizesT, itemsize: int, settings: int = 1) -> int:
        return self.subgame.data_bytes(sizes, itemsize, settings)

    def table_shapes(self, sizes: SizesT | None = None) -> Shapes:
        rows = 1, 1 if self._chooses else 2
        return tuple(
            ((rows[player], first[-1]), (1, *first), *later)
            for player, (first, *later) in enumerate(self.subgame.table_shapes(sizes))
        )

    def lay_out(self, sizes: SizesT, dtype: DTypeLike) -> GameArrays:
        inner = self.subgame.lay_out(sizes, dtype)
        weights = inner.lane_weights[1]
        hero, opponent = (
            lay_out_treeplex(
                tree, (gathered_sizes if inner.gathers else shallow_sizes)(tree), dtype
            )
            for tree in (_NO_DECISION, _ENTER_OR_NOT)
        )
        if self._chooses:
            opponent = LaneChoice(hero.infoset, hero.uniform, 1, 1, weights)
        choice = Stage(
            (hero, opponent), EntryFee(padded(self._fees, len(weights), 0, dtype), weights)
        )
        zero, one = (padded([row], 1) for row in (0, 1))
        first, *later = inner.stages
        returns = tuple(
            segments(row, own.num_sequences + 2, segment_sizes(row, 1))
            for row, own in ((one, hero), (zero, opponent))
        )
        entered = first._replace(
            outcomes=map_leaves(lambda leaf: leaf[None], first.outcomes),
            deal=Deal(
                (one, zero),
                zero,
                one.reshape(()),
                None,
                1,
                None,
                returns if inner.gathers else None,
            ),
        )
        return inner._replace(stages=(choice, entered, *later), offsets=0 * inner.offsets)


def in_subgame(game: CompiledGame, tables: HostTables) -> tuple[CompiledGame, HostTables]:
    """A game and its tables, less the gadget's stage if it has one."""
    if not isinstance(game, LanedGadget):
        return game, tables
    return game.subgame, tuple((first[0], *later) for _, first, *later in tables)
