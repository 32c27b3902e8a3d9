"""A spot in range form. Host code."""

from collections.abc import Sequence

import numpy as np

from tcfr.form.layout import Floats, Indices
from tcfr.form.ranges import Outcomes, Range, RangeForm, RangeStage
from tcfr_games.holdem.betting.tree import BettingTree
from tcfr_games.holdem.cards.deck import Cards, card_bits
from tcfr_games.holdem.spot.card_tree import CardTree
from tcfr_games.holdem.spot.lock_tables import sparse_locks
from tcfr_games.holdem.spot.matchups import places_by_board


def range_form(spot: CardTree, opposing: list[Floats], lists_locks: bool = True) -> RangeForm:
    """The spot as every back end takes it.

    Args:
      opposing: the weight that each hand can meet, per player.
      lists_locks: if not, the form is only good for its sizes. One number then stands for a
        stage's locks, and shows whether any bars an action.
    """
    moved = [np.array([spot.permuted_combos(p, suits) for suits in spot.group]) for p in (0, 1)]
    ranges, deals = spot.ranges, spot.ranges[0] @ opposing[0]
    weights = [each / each.sum() for each in ranges]
    met = [ranges[p] * (ranges[1 - p].sum() / deals) for p in (0, 1)]
    chips, fixed = spot.chips, spot.fixed
    outcomes = (_outcomes(spot, stage, moved, lists_locks) for stage in range(spot.num_stages))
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


def board_outcomes(spot: CardTree, stage: int, runouts: Sequence[Cards]) -> Outcomes:
    """Any `runouts` of a stage, with one parent. Each stands only for itself, and has no locks."""
    if stage + 1 == spot.num_stages:
        board, places = places_by_board(spot, runouts)
    else:
        board, dealt = np.arange(len(runouts)), card_bits(runouts)[:, None]
        places = [-(dealt & spot.bits(player) > 0).astype(np.int16) for player in (0, 1)]
    return Outcomes(spot.chance(stage), 0 * board, np.ones(len(board)), board, tuple(places))


def _outcomes(spot: CardTree, stage: int, moved: list[Indices], lists_locks: bool) -> Outcomes:
    stored, numbers = spot.runouts[stage], {suits: index for index, suits in enumerate(spot.group)}
    copies = np.array([(len(runout.images) or 1) * runout.weight for runout in stored])
    classes: tuple[Indices, ...] = ()
    if stage + 1 < spot.num_stages and any(runout.group[1:] for runout in stored):
        groups = [[numbers[suits] for suits in runout.group] for runout in stored]
        classes = tuple(np.array([each[group].min(0) for group in groups]) for each in moved)
    images = [[numbers[suits] for suits in runout.images.values()] for runout in stored]
    most = max(map(len, images))
    return board_outcomes(spot, stage, [runout.cards for runout in stored])._replace(
        parent=np.array([runout.parent for runout in stored]),
        copies=copies,
        classes=classes,
        images=np.array([each + [-1] * (most - len(each)) for each in images]) if most > 1 else (),
        **sparse_locks(spot, stage, lists_locks),
    )
