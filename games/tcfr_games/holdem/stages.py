"""Lay a spot out as the solver's stages, without enumerating a deal. Host code."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from tcfr.form.gathering import laid_out_targets
from tcfr.form.layout import (
    Floats,
    Indices,
    padded,
)
from tcfr.form.stage import Deal, GameArrays, Locks, Stage, Symmetry
from tcfr.form.treeplex_layout import lay_out_treeplex
from tcfr_games.holdem.cards import all_hands
from tcfr_games.holdem.footprint import Ends, SpotSizes
from tcfr_games.holdem.matchups import Standings
from tcfr_games.holdem.operators import Board, DenseSums, HoldemPayoff, LinearSums, Terminals
from tcfr_games.holdem.spot import Spot


class Stakes(NamedTuple):
    """One player's payoffs on one street, counted from half of the starting pot."""

    nodes: Indices
    amounts: Floats


def flat_stakes(spot: Spot, stage: int, player: int) -> Stakes:
    street = spot.tree.streets[stage]
    half = spot.pot / 2 + spot.tree.matched[street.folds]
    won = np.where(spot.tree.mover[street.folds] == player, -half, half - spot.rakes(street.folds))
    raked = street.showdowns[spot.rakes(street.showdowns) > 0]
    return Stakes(np.r_[street.folds, raked], np.r_[won, -spot.rakes(raked) / 2])


def signed_stakes(spot: Spot, stage: int) -> Stakes:
    nodes = spot.tree.streets[stage].showdowns
    return Stakes(nodes, spot.pot / 2 + spot.tree.matched[nodes] - spot.rakes(nodes) / 2)


def lock_patterns(spot: Spot, stage: int) -> list[tuple[int, ...]]:
    """For each outcome of a stage, the locks that hold there."""
    return [
        tuple(index for index, lock in enumerate(spot.locks) if lock.holds_on(runout.cards))
        for runout in spot.runouts[stage]
    ]


def held_cards(spot: Spot) -> Indices:
    """The cards that are in either range. The operators number cards by their place here."""
    return np.unique(all_hands()[np.concatenate(spot.hands)])


class Layout:
    """A spot padded to `sizes`."""

    def __init__(
        self, spot: Spot, standings: Standings, sizes: SpotSizes, dtype: DTypeLike
    ) -> None:
        self.spot, self.standings, self.sizes, self.dtype = spot, standings, sizes, dtype
        self.lanes = sizes.lanes
        self.gathers = sizes.gathers
        self.card_numbers = np.full(53, -1)
        self.card_numbers[held_cards(spot)] = np.arange(len(held_cards(spot)))

    def arrays(self, opposing: list[Floats]) -> GameArrays:
        """`opposing` is the weight that each hand can meet, per player."""
        ranges = self.spot.ranges
        deals = ranges[0] @ opposing[0]
        own = tuple(self._per_lane(p, ranges[p] / ranges[p].sum()) for p in (0, 1))
        met = tuple(self._per_lane(p, ranges[p] * (ranges[1 - p].sum() / deals)) for p in (0, 1))
        sums = self._sums()
        stages = tuple(self._stage(stage, met, sums) for stage in range(self.spot.num_stages))
        offsets: Any = np.full(2, self.spot.pot / 2, self.dtype)
        return GameArrays(stages, own, offsets)

    def _per_lane(self, player: int, numbers: Any) -> Any:
        return padded(numbers, self.lanes[player], 0, self.dtype)

    def _sums(self) -> DenseSums | LinearSums:
        hands, sizes = self.spot.hands, self.sizes
        cards = tuple(
            padded(self.card_numbers[all_hands()[hands[p]].T], (2, self.lanes[p])) for p in (0, 1)
        )
        if not sizes.linear:
            return DenseSums(cards, self.gathers)
        same = [np.searchsorted(hands[1 - p], hands[p]) % len(hands[1 - p]) for p in (0, 1)]
        return LinearSums(
            cards,
            tuple(padded(same[p], self.lanes[p]) for p in (0, 1)),
            tuple(self._per_lane(p, hands[1 - p][same[p]] == hands[p]) for p in (0, 1)),
            sizes.cards,
            sizes.places,
            sizes.places_by_card,
        )

    def _stage(self, stage: int, ranges: tuple[Any, ...], sums: DenseSums | LinearSums) -> Stage:
        spot, sizes = self.spot, self.sizes.stages[stage]
        trees = spot.tree.streets[stage].decisions
        payoff = HoldemPayoff(
            self._terminals(stage, sizes.folds, [flat_stakes(spot, stage, p) for p in (0, 1)]),
            self._terminals(stage, sizes.showdowns, [signed_stakes(spot, stage)] * 2),
            ranges,
            sums,
        )
        return Stage(
            tuple(lay_out_treeplex(trees[p], sizes.treeplexes[p], self.dtype) for p in (0, 1)),
            payoff,
            self._boards(stage),
            self._deal(stage) if stage else None,
            self._locks(stage),
            self._twins(stage),
        )

    def _rows(self, stage: int, player: int, nodes: Indices, length: int) -> Any:
        sizes = self.sizes.stages[stage].treeplexes[player]
        return padded(
            sizes.rows_of(self.spot.tree.sequences[nodes, player]), length, sizes.spare_row
        )

    def _targets(self, stage: int, player: int, nodes: Indices, ends: Ends) -> Any:
        sizes = self.sizes.stages[stage].treeplexes[player]
        rows = sizes.rows_of(self.spot.tree.sequences[nodes, player])
        return laid_out_targets(rows, ends.nodes, sizes.spare_row, ends.sums[player])

    def _terminals(
        self, stage: int, ends: Ends, stakes: list[Stakes]
    ) -> tuple[Terminals, ...] | None:
        length = ends.nodes
        if not length:
            return None
        return tuple(
            Terminals(
                self._targets(stage, player, nodes, ends),
                self._rows(stage, 1 - player, nodes, length),
                padded(amounts, length, 0, self.dtype),
            )
            for player, (nodes, amounts) in enumerate(stakes)
        )

    def _per_outcome(self, stage: int, values: Any, dtype: DTypeLike, *shape: int) -> Any:
        """`values` padded to `[K, *shape]`; in the first stage, to `shape`."""
        array = padded(values, (self.sizes.stages[stage].padded_outcomes, *shape), 0, dtype)
        return array if stage else array.reshape(shape)

    def _boards(self, stage: int) -> Board:
        spot, stored = self.spot, self.spot.runouts[stage]
        dealt = self.card_numbers[[(*runout.cards, -1, -1)[:2] for runout in stored]]
        chance = np.full(len(stored), 1 / math.perm(len(spot.undealt) - 4, stage))
        places = None
        if stage + 1 == spot.num_stages:
            kept = 3 if self.sizes.linear else 1
            places = tuple(
                self._per_outcome(stage, own[:, :kept], np.int16, kept, lanes)
                for own, lanes in zip(self.standings.places, self.lanes, strict=True)
            )
        return Board(
            self._per_outcome(stage, dealt, np.int32, 2),
            self._per_outcome(stage, chance, self.dtype),
            places,
        )

    def _deal(self, stage: int) -> Deal:
        stored, deals = self.spot.runouts[stage], self.spot.tree.streets[stage - 1].deals
        count: Any = np.asarray(len(stored), np.int32)
        has_symmetry = self.sizes.stages[stage].images > 1
        returns = None
        if self.gathers:
            returns = tuple(
                self._targets(stage - 1, p, deals, self.sizes.stages[stage - 1].deals)
                for p in (0, 1)
            )
        return Deal(
            tuple(
                self._rows(stage - 1, p, deals, self.sizes.stages[stage].treeplexes[p].roots)
                for p in (0, 1)
            ),
            self._per_outcome(stage, [runout.parent for runout in stored], np.int32),
            count,
            tuple(self._symmetry(stage, player) for player in (0, 1)) if has_symmetry else None,
            self.sizes.stages[stage].chunk,
            returns=returns,
            fan=self.sizes.stages[stage].fan,
        )

    def _moved_lanes(self, player: int) -> Any:
        """`[symmetries, H]`. Padding stays where it is."""
        group, lanes = self.spot.group, np.arange(self.lanes[player], dtype=np.int16)
        moved = np.tile(lanes, (len(group), 1))
        moved[:, : len(self.spot.hands[player])] = [self.spot.moved_lanes(player, g) for g in group]
        return moved

    def _symmetry(self, stage: int, player: int) -> Symmetry:
        width, group = self.sizes.stages[stage].images, self.spot.group
        images = [list(map(group.index, r.images.values())) for r in self.spot.runouts[stage]]
        chosen = np.array([own + [-1] * (width - len(own)) for own in images])
        lanes = self._moved_lanes(player)[chosen]
        return Symmetry(
            self._per_outcome(stage, lanes, np.int16, width, self.lanes[player]),
            self._per_outcome(stage, chosen >= 0, self.dtype, width),
        )

    def _twins(self, stage: int) -> Any:
        width, group = self.sizes.stages[stage].twins, self.spot.group
        if width == 1:
            return None
        chosen = [
            np.resize(list(map(group.index, r.group)), width) for r in self.spot.runouts[stage]
        ]
        return tuple(
            self._per_outcome(
                stage, np.sort(self._moved_lanes(p)[chosen], axis=1), np.int16, width, self.lanes[p]
            )
            for p in (0, 1)
        )

    def _locks(self, stage: int) -> Any:
        count = self.sizes.stages[stage].locks
        if not count:
            return None
        patterns = lock_patterns(self.spot, stage)
        examples = dict(zip(patterns, self.spot.runouts[stage], strict=True))
        choice = self._per_outcome(stage, list(map(list(examples).index, patterns)), np.int32)
        locks = []
        for player, lanes in enumerate(self.lanes):
            forced = [self.spot.forced(player, runout.cards) for runout in examples.values()]
            shape = count, self.sizes.stages[stage].treeplexes[player].sequences, lanes
            locks.append(Locks(padded(forced, shape, -1, self.dtype), choice))
        return tuple(locks)
