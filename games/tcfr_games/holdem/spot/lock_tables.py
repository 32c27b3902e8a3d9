"""A spot's locks as the solvers take them: each distinct table once, and which holds where."""

from typing import Any

import numpy as np

from tcfr.form.layout import Indices
from tcfr.form.ranges import LockedRows
from tcfr.form.stage import BARRED, FREE
from tcfr_games.holdem.cards.deck import Cards
from tcfr_games.holdem.spot.card_layout import CardLayout
from tcfr_games.holdem.spot.locks import holds_on


def _distinct(spot: CardLayout, stage: int) -> tuple[Indices, list[Cards]]:
    """Which of L tables holds at each outcome, and a run-out for each of those."""
    kinds = list({(lock.cards, bool(lock.classes)): None for lock in spot.locks})

    def pattern(dealt: Cards) -> tuple[object, ...]:
        holding = [kind for kind in kinds if holds_on(kind[0], dealt)]
        return (*holding, *[dealt] * any(by_class for _, by_class in holding))

    patterns = [pattern(runout.cards) for runout in spot.runouts[stage]] if kinds else []
    if not any(patterns):
        return np.zeros(0, int), []
    examples = dict(zip(patterns, spot.runouts[stage], strict=True))
    places = {pattern: place for place, pattern in enumerate(examples)}
    return np.array([places[each] for each in patterns]), [r.cards for r in examples.values()]


def _locked_rows(spot: CardLayout, player: int, stage: int, examples: list[Cards]) -> LockedRows:
    nodes, none = spot.locked_nodes(player, stage), np.zeros((0, len(spot.hands[player])))
    tables = [
        np.concatenate([none, *(spot.locked_at(n, dealt) for n in nodes)]) for dealt in examples
    ]
    return LockedRows(np.r_[np.zeros(0, int), *map(spot.tree.action_rows, nodes)], np.array(tables))


def _stand_in(spot: CardLayout, stage: int) -> LockedRows:
    bars = any(lock.bars and len(lock.cards) == stage for lock in spot.locks)
    return LockedRows(np.zeros(1, int), np.full((1, 1, 1), BARRED if bars else FREE))


def sparse_locks(spot: CardLayout, stage: int, lists_locks: bool) -> dict[str, Any]:
    """The fields of `Outcomes`. `lists_locks` is as for `range_form`."""
    (choice, examples), found = _distinct(spot, stage), {}
    if examples:
        locks = (
            _locked_rows(spot, player, stage, examples) if lists_locks else _stand_in(spot, stage)
            for player in (0, 1)
        )
        found = {"lock": choice, "locks": tuple(locks)}
    if spot.fixed:
        stored, decisions = spot.runouts[stage], spot.tree.streets[stage].decisions
        found["is_fixed"] = flags = tuple(
            np.zeros((len(stored), d.num_sequences), bool) for d in decisions
        )
        for player, by_outcome in enumerate(flags):
            for row, runout in zip(by_outcome, stored, strict=True):
                row[spot.fixed.sequences(player, runout.cards)] = True
    return found


def lock_entries(spot: CardLayout) -> int:
    """How many numbers `sparse_locks` has in all."""
    return sum(
        len(_distinct(spot, stage)[1]) * len(spot.hands[player]) * rows
        for stage in range(spot.num_stages * bool(spot.locks))
        for player in (0, 1)
        if (rows := sum(len(spot.tree.children[n]) for n in spot.locked_nodes(player, stage)))
    )
