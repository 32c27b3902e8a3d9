"""A spot in range form, for the native kernel. Host code."""

import numpy as np

from tcfr.form.layout import Floats, Indices
from tcfr.form.ranges import Outcomes, Range, RangeForm, RangeStage
from tcfr_games.holdem.betting.tree import BettingTree
from tcfr_games.holdem.cards.deck import card_bits
from tcfr_games.holdem.spot.card_tree import CardTree
from tcfr_games.holdem.spot.lock_tables import sparse_locks
from tcfr_games.holdem.spot.matchups import places_by_board
from tcfr_games.holdem.spot.stages import range_weights


def range_form(spot: CardTree, opposing: list[Floats]) -> RangeForm:
    """`opposing` is the weight that each hand can meet, per player."""
    moved = [np.array([spot.permuted_combos(p, suits) for suits in spot.group]) for p in (0, 1)]
    weights, met = range_weights(spot, opposing)
    chips, fixed = spot.chips, spot.fixed
    outcomes = (_outcomes(spot, stage, moved) for stage in range(spot.num_stages))
    return RangeForm(
        tuple(Range(spot.held(p), weights[p], met[p], moved[p]) for p in (0, 1)),
        tuple(range_stage(spot.tree, stage, *chips, each) for stage, each in enumerate(outcomes)),
        not spot.is_raked,
        fixed=(lambda p, s, k: fixed.strategy(p, spot.runouts[s][k].cards)) if fixed else None,
    )


def range_stage(
    tree: BettingTree, stage: int, halves: Floats, rakes: Floats, outcomes: Outcomes
) -> RangeStage:
    """`halves` and `rakes` are `[..., nodes]`: half of the pot that is played for, and its rake."""
    street, sequences = tree.streets[stage], tree.sequences
    ends = np.r_[street.folds, street.showdowns]
    is_fold, half, rake = (
        np.arange(len(ends)) < len(street.folds),
        halves[..., ends],
        rakes[..., ends],
    )
    won = (np.where(tree.mover[ends] == player, -half, half - rake) for player in (0, 1))
    columns = [*(np.where(is_fold, each, -rake / 2) for each in won), ~is_fold * (half - rake / 2)]
    amounts = np.stack(columns, axis=-1)
    return RangeStage(street.decisions, sequences[street.deals], sequences[ends], amounts, outcomes)


def _outcomes(spot: CardTree, stage: int, moved: list[Indices]) -> Outcomes:
    stored, numbers = spot.runouts[stage], {suits: index for index, suits in enumerate(spot.group)}
    copies = np.array([(len(runout.images) or 1) * runout.weight for runout in stored])
    classes: tuple[Indices, ...] = ()
    if is_last := stage + 1 == spot.num_stages:
        board, places = places_by_board(spot)
    else:
        dealt = card_bits([runout.cards for runout in stored])[:, None]
        board = np.arange(len(stored))
        places = [-(dealt & spot.bits(player) > 0).astype(np.int16) for player in (0, 1)]
    if not is_last and any(runout.group[1:] for runout in stored):
        groups = [[numbers[suits] for suits in runout.group] for runout in stored]
        classes = tuple(np.array([each[group].min(0) for group in groups]) for each in moved)
    images = [[numbers[suits] for suits in runout.images.values()] for runout in stored]
    most = max(map(len, images))
    return Outcomes(
        spot.chance(stage),
        np.array([runout.parent for runout in stored]),
        copies,
        board,
        tuple(places),
        classes,
        np.array([each + [-1] * (most - len(each)) for each in images]) if most > 1 else (),
        **sparse_locks(spot, stage),
    )
