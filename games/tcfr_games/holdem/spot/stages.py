"""Lay a spot out as the solver's stages, without enumerating a deal. Host code."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from tcfr.form.decisions import lay_out_treeplex
from tcfr.form.layout import Floats, Indices, SegmentSizes, TreeplexSizes, laid_out_targets, padded
from tcfr.form.stage import FREE, Deal, GameArrays, Locks, Reach, Stage, Symmetry
from tcfr.runtime.xla import AnyArray, map_leaves
from tcfr_games.holdem.betting.tree import BettingTree
from tcfr_games.holdem.cards.deck import Cards
from tcfr_games.holdem.spot.card_layout import NUM_GROUPS
from tcfr_games.holdem.spot.card_tree import CardTree
from tcfr_games.holdem.spot.lock_tables import dense_locks
from tcfr_games.holdem.spot.matchups import HandRanks
from tcfr_games.holdem.spot.operators import (
    BoardData,
    DenseSums,
    HoldemPayoff,
    HoldemReach,
    LinearSums,
    Terminals,
)

_CPU_ARRAYS = 12  # of the size of one board's table
# Fitted to what XLA allots on an H100, in arrays as long as a board's sequences and terminals.
_ACCELERATOR_ARRAYS, _ACCELERATOR_ARRAYS_IN_CHUNKS = 2.9, 2.1
_WIDER_SHARE = 0.8  # of those arrays that have a number for each hand of the wider range
_USUAL_CHUNK_BYTES = 1e9
_MOST_ELEMENTS = 2**31 - 1  # in a working array, so that no kernel needs wider indices


class Ends(NamedTuple):
    """The nodes of one kind that end a street: folds, showdowns or deals."""

    nodes: int
    sums: tuple[SegmentSizes, ...] = ((), ())  # per player, on an accelerator


class StageSizes(NamedTuple):
    outcomes: int
    chunk: int  # outcomes that are worked on together
    fan: int  # the most outcomes with one parent
    images: int  # the most run-outs that one stands for
    isomorphic_hands: int
    locks: int
    treeplexes: tuple[TreeplexSizes, ...]
    folds: Ends
    showdowns: Ends
    deals: Ends
    bars_actions: bool = False

    @property
    def padded_outcomes(self) -> int:
        return -(-self.outcomes // self.chunk) * self.chunk

    @property
    def rows(self) -> int:
        return max(treeplex.spare_row for treeplex in self.treeplexes)


class SpotSizes(NamedTuple):
    combos: tuple[int, ...] = ()  # per player
    linear: bool = False  # the showdown operator; otherwise it is dense
    cards: int = 0
    places: int = 0  # distinct hand strengths on a board
    places_by_card: int = 0
    stages: tuple[StageSizes, ...] = ()
    dealt: int = 2  # the most public cards that fall

    @property
    def gathers(self) -> bool:
        return self.stages[0].treeplexes[0].gathered is not None

    def with_usual_chunks(self) -> "SpotSizes":
        """As many boards as keep an accelerator busy, in little memory."""
        fitting = (_USUAL_CHUNK_BYTES // self._working_bytes(s, 4) for s in range(len(self.stages)))
        return self._replace(stages=tuple(map(self._evenly_chunked, self.stages, fitting)))

    def with_larger_chunks(self) -> "SpotSizes":
        """Up to twice the boards. All at once are fastest: nothing is then cut out or joined."""
        return self._replace(
            stages=tuple(self._evenly_chunked(s, 2 * s.chunk) for s in self.stages)
        )

    def _evenly_chunked(self, stage: StageSizes, most: float) -> StageSizes:
        widest = max(self.combos) * max(*self.combos, stage.rows, stage.showdowns.nodes)
        room = max(int(min(most, _MOST_ELEMENTS // widest)), 1)
        return stage._replace(chunk=-(-stage.outcomes // -(-stage.outcomes // room)))

    def _working_bytes(self, index: int, itemsize: int) -> int:
        """For one board."""
        stage, (first, second), most = self.stages[index], self.combos, max(self.combos)
        if not self.gathers:
            return itemsize * (
                _CPU_ARRAYS * stage.rows * most + (0 if self.linear else 2 * most**2)
            )
        rows = stage.rows + stage.folds.nodes + stage.showdowns.nodes
        is_whole = stage.chunk >= stage.outcomes
        arrays = _ACCELERATOR_ARRAYS if is_whole else _ACCELERATOR_ARRAYS_IN_CHUNKS
        # The first street also counts the matrix for folds. Only float32 is multiplied from bytes.
        matrices = (bool(stage.showdowns.nodes) + (index == 0)) * (1 if itemsize == 4 else 9)
        width = _WIDER_SHARE * most + (1 - _WIDER_SHARE) * min(first, second)
        return int(itemsize * arrays * rows * width) + matrices * first * second

    def data_bytes(self, itemsize: int) -> int:
        both = sum(self.combos)
        total = 2 * 3 * self.stages[-1].padded_outcomes * both  # the places
        for index, stage in enumerate(self.stages):
            total += stage.chunk * self._working_bytes(index, itemsize)
            total += 2 * (stage.images + stage.isomorphic_hands) * stage.padded_outcomes * both
            rows = stage.locks * stage.treeplexes[0].sequences
            if index:  # reach and values at the roots
                rows += 2 * self.stages[index - 1].padded_outcomes * stage.treeplexes[0].roots
            total += itemsize * rows * both
        return total


class Stakes(NamedTuple):
    """One player's payoffs on one street, counted from half of the starting pot."""

    nodes: Indices
    amounts: Floats


def fold_amounts(
    tree: BettingTree, stage: int, halves: Floats, rakes: Floats, player: int, is_raked: bool
) -> Floats:
    """At the folds, and then the rake of the showdowns. The chips are as for `range_stage`."""
    street = tree.streets[stage]
    half, rake = halves[..., street.folds], rakes[..., street.folds]
    won = np.where(tree.mover[street.folds] == player, -half, half - rake)
    return np.concatenate([won, -rakes[..., street.showdowns] / 2], -1) if is_raked else won


def showdown_amounts(tree: BettingTree, stage: int, halves: Floats, rakes: Floats) -> Floats:
    return np.asarray((halves - rakes / 2)[..., tree.streets[stage].showdowns])


def fold_stakes(spot: CardTree, stage: int, player: int) -> Stakes:
    street = spot.tree.streets[stage]
    nodes = np.r_[street.folds, street.showdowns] if spot.is_raked else street.folds
    return Stakes(nodes, fold_amounts(spot.tree, stage, *spot.chips, player, spot.is_raked))


def showdown_stakes(spot: CardTree, stage: int) -> Stakes:
    nodes = spot.tree.streets[stage].showdowns
    return Stakes(nodes, showdown_amounts(spot.tree, stage, *spot.chips))


def range_weights(spot: CardTree, opposing: list[Floats]) -> tuple[list[Floats], list[Floats]]:
    """By player, what each hand's root value counts for; and its weight as the other meets it."""
    ranges = spot.ranges
    deals = ranges[0] @ opposing[0]
    met = [ranges[p] * (ranges[1 - p].sum() / deals) for p in (0, 1)]
    return [weights / weights.sum() for weights in ranges], met


def held_cards(spot: CardTree) -> Indices:
    """The cards that are in either range. The operators number cards by their place here."""
    return np.unique(np.concatenate([spot.held(0), spot.held(1)]))


class SpotLayout:
    """A spot padded to `sizes`."""

    def __init__(
        self, spot: CardTree, hand_ranks: HandRanks, sizes: SpotSizes, dtype: DTypeLike
    ) -> None:
        self.spot, self.hand_ranks, self.sizes, self.dtype = spot, hand_ranks, sizes, dtype
        self.combos = sizes.combos
        self.gathers = sizes.gathers
        self.card_numbers = np.full(NUM_GROUPS + 1, -1)
        self.card_numbers[held_cards(spot)] = np.arange(len(held_cards(spot)))

    def arrays(self, opposing: list[Floats], with_reach: bool = False) -> GameArrays:
        """`opposing` is the weight that each hand can meet, per player."""
        hand_weights, met = (
            tuple(map(self._per_combo, (0, 1), both)) for both in range_weights(self.spot, opposing)
        )
        sums = self._sums()
        stages = tuple(self._stage(stage, met, sums) for stage in range(self.spot.num_stages))
        offsets: Any = np.full(2, self.spot.pot / 2, self.dtype)
        if with_reach:
            stages = tuple(
                stage._replace(reach=Reach(self._reach(index, met, sums), offsets))
                for index, stage in enumerate(stages)
            )
        return GameArrays(stages, hand_weights, offsets)

    def _reach(self, stage: int, ranges: tuple[Any, ...], sums: Any) -> HoldemReach:
        street, sizes = self.spot.tree.streets[stage], self.sizes.stages[stage]
        folds = fold_stakes(
            self.spot, stage, 0
        ).nodes  # with the rake of showdowns, which is no end
        ends = (
            (sizes.folds, Stakes(folds, np.isin(folds, street.folds).astype(float))),
            (sizes.showdowns, Stakes(street.showdowns, np.ones(len(street.showdowns)))),
        )
        terminals = (self._terminals(stage, size, [stakes] * 2) for size, stakes in ends)
        return HoldemReach(tuple(HoldemPayoff(each, None, ranges, sums) for each in terminals))

    def _per_combo(self, player: int, numbers: AnyArray) -> Any:
        return padded(numbers, self.combos[player], 0, self.dtype)

    def _sums(self) -> DenseSums | LinearSums:
        held, sizes = (self.spot.held(0), self.spot.held(1)), self.sizes
        cards = tuple(padded(self.card_numbers[held[p].T], (2, self.combos[p])) for p in (0, 1))
        if not sizes.linear:
            return DenseSums(cards, self.gathers)
        hands = self.spot.hands
        same = [np.searchsorted(hands[1 - p], hands[p]) % len(hands[1 - p]) for p in (0, 1)]
        return LinearSums(
            cards,
            tuple(padded(same[p], self.combos[p]) for p in (0, 1)),
            tuple(self._per_combo(p, (held[1 - p][same[p]] == held[p]).all(1)) for p in (0, 1)),
            sizes.cards,
            sizes.places,
            sizes.places_by_card,
        )

    def _stage(self, stage: int, ranges: tuple[Any, ...], sums: DenseSums | LinearSums) -> Stage:
        spot, sizes = self.spot, self.sizes.stages[stage]
        trees = spot.tree.streets[stage].decisions
        payoff = HoldemPayoff(
            self._terminals(stage, sizes.folds, [fold_stakes(spot, stage, p) for p in (0, 1)]),
            self._terminals(stage, sizes.showdowns, [showdown_stakes(spot, stage)] * 2),
            ranges,
            sums,
        )
        return Stage(
            tuple(lay_out_treeplex(trees[p], sizes.treeplexes[p], self.dtype) for p in (0, 1)),
            payoff,
            self._boards(stage),
            self._deal(stage) if stage else None,
            self._locks(stage),
            self._isomorphic_hands(stage),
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

    def _boards(self, stage: int) -> BoardData:
        boards = [runout.cards for runout in self.spot.runouts[stage]]
        count = self.sizes.stages[stage].padded_outcomes
        data = self.board_data(stage, boards, self.hand_ranks, count)
        return data if stage else map_leaves(lambda leaf: leaf[0, ...], data)

    def board_data(
        self, stage: int, boards: Sequence[Cards], ranks: HandRanks | None, count: int
    ) -> BoardData:
        """For `boards`, padded to `count`. The last stage needs their `ranks`."""
        dealt = padded(self.card_numbers[np.array(boards, int)], (count, self.sizes.dealt), -1)
        chance = padded([self.spot.chance(stage)] * len(boards), count, 0, self.dtype)
        if ranks is None or stage + 1 < self.spot.num_stages:
            return BoardData(dealt, chance, None)
        kept = 3 if self.sizes.linear else 1
        places = (
            padded(places[:, :kept], (count, kept, combos), 0, np.int16)
            for places, combos in zip(ranks.places, self.combos, strict=True)
        )
        return BoardData(dealt, chance, tuple(places))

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

    def _permuted_combos(self, player: int) -> Any:
        """`[symmetries, H]`. Padding stays where it is."""
        group, combos = self.spot.group, np.arange(self.combos[player], dtype=np.int16)
        moved = np.tile(combos, (len(group), 1))
        moved[:, : len(self.spot.hands[player])] = [
            self.spot.permuted_combos(player, g) for g in group
        ]
        return moved

    def _symmetry(self, stage: int, player: int) -> Symmetry:
        width, group = self.sizes.stages[stage].images, self.spot.group
        images = [list(map(group.index, r.images.values())) for r in self.spot.runouts[stage]]
        chosen = np.array([image + [-1] * (width - len(image)) for image in images])
        combos = self._permuted_combos(player)[chosen]
        weights = np.array([[runout.weight] for runout in self.spot.runouts[stage]])
        return Symmetry(
            self._per_outcome(stage, combos, np.int16, width, self.combos[player]),
            self._per_outcome(stage, (chosen >= 0) * weights, self.dtype, width),
        )

    def _isomorphic_hands(self, stage: int) -> Any:
        width, group = self.sizes.stages[stage].isomorphic_hands, self.spot.group
        if width == 1:
            return None
        chosen = [
            np.resize(list(map(group.index, r.group)), width) for r in self.spot.runouts[stage]
        ]
        return tuple(
            self._per_outcome(
                stage,
                np.sort(self._permuted_combos(p)[chosen], axis=1),
                np.int16,
                width,
                self.combos[p],
            )
            for p in (0, 1)
        )

    def _locks(self, stage: int) -> Any:
        count = self.sizes.stages[stage].locks
        if not count:
            return None
        patterns, by_player = dense_locks(self.spot, stage)
        bars = () if self.sizes.stages[stage].bars_actions else None
        choice, locks = self._per_outcome(stage, patterns, np.int32), []
        for player, (combos, locked) in enumerate(zip(self.combos, by_player, strict=True)):
            shape = count, self.sizes.stages[stage].treeplexes[player].sequences, combos
            locks.append(Locks(padded(locked, shape, FREE, self.dtype), choice, bars))
        return tuple(locks)
