"""A spot in range form, for the native kernel. Host code."""

import math

import numpy as np

from tcfr.form.layout import Floats, Indices
from tcfr.form.ranges import Outcomes, Range, RangeForm, RangeStage
from tcfr_games.holdem.cards.deck import all_hands
from tcfr_games.holdem.spot.matchups import places_by_board
from tcfr_games.holdem.spot.spot import Spot
from tcfr_games.holdem.spot.stages import (
    distinct_locks,
    fold_stakes,
    range_weights,
    showdown_stakes,
)


def range_form(spot: Spot, opposing: list[Floats]) -> RangeForm:
    """`opposing` is the weight that each hand can meet, per player."""
    moved = [np.array([spot.permuted_combos(p, suits) for suits in spot.group]) for p in (0, 1)]
    weights, met = range_weights(spot, opposing)
    return RangeForm(
        tuple(Range(all_hands()[spot.hands[p]], weights[p], met[p], moved[p]) for p in (0, 1)),
        tuple(_stage(spot, stage, moved) for stage in range(spot.num_stages)),
        not spot.is_raked,
    )


def _stage(spot: Spot, stage: int, moved: list[Indices]) -> RangeStage:
    street, sequences = spot.tree.streets[stage], spot.tree.sequences
    ends, amounts = np.r_[street.folds, street.showdowns], np.zeros((len(sequences), 3))
    columns = fold_stakes(spot, stage, 0), fold_stakes(spot, stage, 1), showdown_stakes(spot, stage)
    for column, stakes in enumerate(columns):
        amounts[stakes.nodes, column] = stakes.amounts
    outcomes = _outcomes(spot, stage, moved)
    return RangeStage(
        street.decisions, sequences[street.deals], sequences[ends], amounts[ends], outcomes
    )


def _outcomes(spot: Spot, stage: int, moved: list[Indices]) -> Outcomes:
    stored, numbers = spot.runouts[stage], {suits: index for index, suits in enumerate(spot.group)}
    images = np.zeros((len(stored), len(numbers)), bool)
    for row, runout in zip(images, stored, strict=True):
        row[[numbers[suits] for suits in runout.images.values()] or 0] = True
    board, places, classes = np.zeros(len(stored), int), [np.zeros_like(m[:1]) for m in moved], ()
    if stage + 1 == spot.num_stages:
        board, places = places_by_board(spot)
    elif any(runout.group[1:] for runout in stored):
        groups = [[numbers[suits] for suits in runout.group] for runout in stored]
        classes = tuple(np.array([each[group].min(0) for group in groups]) for each in moved)
    return Outcomes(
        1 / math.perm(len(spot.undealt) - 4, stage),
        np.array([runout.parent for runout in stored]),
        np.array([(*runout.cards, -1, -1)[:2] for runout in stored]),
        images,
        board,
        tuple(places),
        classes,
        *(distinct_locks(spot, stage) or ()),
    )
