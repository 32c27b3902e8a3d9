"""A spot's locks as the solvers take them: each distinct table once, and which holds where."""

from typing import Any

import numpy as np

from tcfr.form.layout import Floats, Indices
from tcfr.form.ranges import LockedRows
from tcfr.form.stage import FREE
from tcfr_games.holdem.cards.deck import Cards
from tcfr_games.holdem.spot.card_layout import CardLayout
from tcfr_games.holdem.spot.locks import holds_on


def lock_patterns(spot: CardLayout, stage: int, with_fixed: bool = False) -> list[Any]:
    """For each outcome of a stage, a key that decides its locks. It is empty if there are none."""
    kinds = list({(lock.cards, bool(lock.classes)): None for lock in spot.locks})

    def pattern(dealt: Cards) -> tuple[Any, ...]:
        holding = [kind for kind in kinds if holds_on(kind[0], dealt)]
        fixed = spot.fixed if with_fixed else None
        is_fixed = fixed and any(len(fixed.sequences(player, dealt)) for player in (0, 1))
        return (*holding, *[dealt] * bool(is_fixed or any(by_class for _, by_class in holding)))

    return [pattern(runout.cards) for runout in spot.runouts[stage]]


def _distinct(spot: CardLayout, stage: int, with_fixed: bool) -> tuple[Indices, list[Cards]]:
    """Which of L tables holds at each outcome, and a run-out for each of those."""
    patterns = lock_patterns(spot, stage, with_fixed) if spot.locks or spot.fixed else []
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


def sparse_locks(spot: CardLayout, stage: int) -> dict[str, Any]:
    """The fields of `Outcomes`, for the kernel."""
    (choice, examples), found = _distinct(spot, stage, False), {}
    if examples:
        found = {
            "lock": choice,
            "locks": tuple(_locked_rows(spot, p, stage, examples) for p in (0, 1)),
        }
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
        len(_distinct(spot, stage, False)[1]) * len(spot.hands[player]) * rows
        for stage in range(spot.num_stages * bool(spot.locks))
        for player in (0, 1)
        if (rows := sum(len(spot.tree.children[n]) for n in spot.locked_nodes(player, stage)))
    )


def dense_locks(spot: CardLayout, stage: int) -> tuple[Indices, list[Floats]]:
    """For JAX's programs: which table holds at each outcome, and each player's, `[L, S, H]`."""
    (choice, examples), found = _distinct(spot, stage, True), []
    for player, tree in enumerate(spot.tree.streets[stage].decisions):
        tables = np.full((len(examples), tree.num_sequences, len(spot.hands[player])), FREE)
        sequences, shares = _locked_rows(spot, player, stage, examples)
        for table, dealt, locked in zip(tables, examples, shares, strict=True):
            table[sequences] = locked
            if spot.fixed and len(rows := spot.fixed.sequences(player, dealt)):
                fixed = spot.fixed.strategy(player, dealt)[rows]
                table[rows] = np.where(table[rows] >= 0, table[rows], fixed)
        found.append(tables)
    return choice, found
