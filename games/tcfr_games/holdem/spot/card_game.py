"""A `CardTree` as a compiled game in range form. Planning a solve ranks no hand. Host code."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from tcfr.engine import (
    BARRED,
    FREE,
    Floats,
    FormShape,
    Indices,
    LockedRows,
    Outcomes,
    Range,
    RangeForm,
    RangeGame,
    RangeSizes,
    RangeStage,
    Rows,
)
from tcfr_games.holdem.betting.amounts import terminal_amounts
from tcfr_games.holdem.betting.tree import BettingTree
from tcfr_games.holdem.cards.deck import Cards, card_bits
from tcfr_games.holdem.spot.card_tree import CardTree
from tcfr_games.holdem.spot.locks import holds_on
from tcfr_games.holdem.spot.matchups import places_by_board
from tcfr_games.plain_policies import PLAIN_POLICIES

# More than the distinct hand strengths on nearly any board: in all, and among hands with one card.
MOST_PLACES = RangeSizes(places=144, places_by_card=26)


class CardGame(RangeGame):
    """A stage for each street. Its tables have a column for each hand of a range."""

    named_policies = PLAIN_POLICIES
    names: CardTree

    def range_form(self) -> RangeForm:
        return range_form(self.names)

    def form_for_sizing(self) -> RangeForm:
        """Locks on every board may not fit in memory, and the sizes are needed to find that out."""
        return range_form(self.names, lists_locks=False)

    def form_shape(self) -> FormShape:
        spot = self.names
        decisions = tuple(street.decisions for street in spot.tree.streets)
        return FormShape(tuple(map(len, spot.hands)), tuple(map(len, spot.runouts)), decisions)

    def live_hands(self) -> list[list[Indices]]:
        stages = range(self.num_stages)
        return [[self.names.live_counts(player, stage) for stage in stages] for player in (0, 1)]

    @cached_property
    def lock_entries(self) -> int:
        spot, entries = self.names, 0
        for stage in range(spot.num_stages) if spot.locks else ():
            tables = len(_distinct_locks(spot, stage)[1])
            for player, hands in enumerate(spot.hands):
                rows = sum(len(spot.tree.children[n]) for n in spot.locked_nodes(player, stage))
                entries += tables * rows * len(hands)
        return entries


def range_form(spot: CardTree, lists_locks: bool = True) -> RangeForm:
    ranges, fixed, stages = hand_ranges(spot), spot.fixed, []
    for stage in range(spot.num_stages):
        outcomes = _with_locks(_stored_outcomes(spot, stage, ranges), spot, stage, lists_locks)
        stages.append(stage_of(spot, stage, outcomes))
    read = (lambda p, s, k: fixed.strategy(p, spot.runouts[s][k].cards)) if fixed else None
    return RangeForm(ranges, tuple(stages), spot.is_constant_sum, fixed=read)


def hand_ranges(spot: CardTree) -> tuple[Range, ...]:
    deals, ranges = spot.ranges[0] @ spot.opposing[0], []
    for player, weights in enumerate(spot.ranges):
        as_opponent = weights * (spot.ranges[1 - player].sum() / deals)
        images = np.array([spot.permuted_combos(player, suits) for suits in spot.group])
        ranges.append(Range(spot.held(player), weights / weights.sum(), as_opponent, images))
    return tuple(ranges)


def stage_of(spot: CardTree, stage: int, outcomes: Outcomes) -> RangeStage:
    return range_stage(spot.tree, stage, spot.amounts[spot.tree.streets[stage].ends], outcomes)


def range_stage(tree: BettingTree, stage: int, amounts: Floats, outcomes: Outcomes) -> RangeStage:
    street, last = tree.streets[stage], tree.sequences
    return RangeStage(street.decisions, last[street.deals], last[street.ends], amounts, outcomes)


def stage_amounts(tree: BettingTree, stage: int, halves: Rows, rakes: Rows) -> Rows:
    """`RangeStage.amounts`, from `[..., nodes]`: half of the matched pot, and its rake."""
    ends = tree.streets[stage].ends
    is_fold = np.arange(len(ends)) < len(tree.streets[stage].folds)
    return terminal_amounts(is_fold, tree.mover[ends], halves[..., ends], rakes[..., ends])


def board_outcomes(spot: CardTree, stage: int, runouts: Sequence[Cards]) -> Outcomes:
    """Any `runouts` of a stage, with one parent. Each stands only for itself, and has no locks."""
    if stage + 1 == spot.num_stages:
        board, places = places_by_board(spot, runouts)
    else:
        board, dealt = np.arange(len(runouts)), card_bits(runouts)[:, None]
        places = [-(dealt & spot.bits(player) > 0).astype(np.int16) for player in (0, 1)]
    return Outcomes(spot.chance(stage), 0 * board, np.ones(len(board)), board, tuple(places))


def _stored_outcomes(spot: CardTree, stage: int, ranges: Sequence[Range]) -> Outcomes:
    """The run-outs that have tables, each of which stands for its relabellings."""
    stored, numbers = spot.runouts[stage], {suits: index for index, suits in enumerate(spot.group)}
    classes: tuple[Indices, ...] = ()
    if stage + 1 < spot.num_stages and any(runout.group[1:] for runout in stored):
        groups = [[numbers[suits] for suits in runout.group] for runout in stored]
        by_player = (np.asarray(hands.symmetries) for hands in ranges)
        classes = tuple(np.array([moved[group].min(0) for group in groups]) for moved in by_player)
    images = [[numbers[suits] for suits in runout.images.values()] for runout in stored]
    most = max(map(len, images))
    return board_outcomes(spot, stage, [runout.cards for runout in stored])._replace(
        parent=np.array([runout.parent for runout in stored]),
        copies=np.array([(len(runout.images) or 1) * runout.weight for runout in stored]),
        classes=classes,
        images=np.array([row + [-1] * (most - len(row)) for row in images]) if most > 1 else (),
    )


def _distinct_locks(spot: CardTree, stage: int) -> tuple[Indices, list[Cards]]:
    """Which distinct table of locks applies at each outcome, and a run-out for each table."""
    kinds = list({(lock.cards, bool(lock.classes)): None for lock in spot.locks})

    def pattern(dealt: Cards) -> tuple[object, ...]:
        holding = [kind for kind in kinds if holds_on(kind[0], dealt)]
        # Which hands are in a class depends on the board.
        return (*holding, dealt) if any(by_class for _, by_class in holding) else tuple(holding)

    patterns = [pattern(runout.cards) for runout in spot.runouts[stage]] if kinds else []
    if not any(patterns):
        return np.zeros(0, int), []
    examples = dict(zip(patterns, spot.runouts[stage], strict=True))
    places = {pattern: place for place, pattern in enumerate(examples)}
    return np.array([places[key] for key in patterns]), [r.cards for r in examples.values()]


def _locked_rows(spot: CardTree, player: int, stage: int, examples: list[Cards]) -> LockedRows:
    nodes, none = spot.locked_nodes(player, stage), np.zeros((0, len(spot.hands[player])))
    tables = [
        np.concatenate([none, *(spot.locked_at(n, dealt) for n in nodes)]) for dealt in examples
    ]
    return LockedRows(np.r_[np.zeros(0, int), *map(spot.tree.action_rows, nodes)], np.array(tables))


def _with_locks(outcomes: Outcomes, spot: CardTree, stage: int, lists_locks: bool) -> Outcomes:
    """Unless it `lists_locks`, one number stands for them, and shows whether any bars an action."""
    choice, examples = _distinct_locks(spot, stage)
    if examples and lists_locks:
        locks = tuple(_locked_rows(spot, player, stage, examples) for player in (0, 1))
        outcomes = outcomes._replace(lock=choice, locks=locks)
    elif examples:
        bars = any(lock.bars and len(lock.cards) == stage for lock in spot.locks)
        stand_in = LockedRows(np.zeros(1, int), np.full((1, 1, 1), BARRED if bars else FREE))
        outcomes = outcomes._replace(lock=choice, locks=(stand_in, stand_in))
    if not spot.fixed:
        return outcomes
    stored, decisions = spot.runouts[stage], spot.tree.streets[stage].decisions
    is_fixed = tuple(np.zeros((len(stored), tree.num_sequences), bool) for tree in decisions)
    for player, by_outcome in enumerate(is_fixed):
        for row, runout in zip(by_outcome, stored, strict=True):
            row[spot.fixed.sequences(player, runout.cards)] = True
    return outcomes._replace(is_fixed=is_fixed)
