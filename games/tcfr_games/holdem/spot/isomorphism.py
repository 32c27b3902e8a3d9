"""Move a strategy between a spot that is folded by suits and the same spot unfolded."""

from dataclasses import replace
from typing import Any

import numpy as np

from tcfr.form.compiled import HostTables
from tcfr.form.layout import Floats
from tcfr_games.holdem.cards.suits import IDENTITY, moved
from tcfr_games.holdem.spot.spot import Spot


def unfolded(spot: Spot) -> Spot:
    return spot if len(spot.group) == 1 else replace(spot, group=(IDENTITY,))


def unfolded_tables(spot: Spot, tables: HostTables) -> HostTables:
    if len(spot.group) == 1:
        return tables
    later = unfolded(spot).runouts[1:]
    return tuple(
        (
            tables[player][0],
            *(
                np.stack([spot.table_after(tables, player, r.cards) for r in runouts])
                for runouts in later
            ),
        )
        for player in (0, 1)
    )


def folded_tables(spot: Spot, tables: HostTables) -> HostTables:
    """The mean of the strategy's relabellings, which is no more exploitable than it is."""
    if len(spot.group) == 1:
        return tables
    plain = unfolded(spot)

    def fold(player: int, stage: int, plans: Floats) -> Floats:
        total: Any = 0
        for suits in spot.group:
            images = (moved(np.array(runout.cards, int), suits) for runout in spot.runouts[stage])
            boards = [plain.outcomes[tuple(cards.tolist())] for cards in images]
            total += plans[boards][..., spot.permuted_combos(player, suits)]
        return np.asarray(total if stage else total[0])

    return tuple(
        tuple(
            fold(player, *stage_plans) for stage_plans in enumerate(_plans(plain, tables, player))
        )
        for player in (0, 1)
    )


def _plans(spot: Spot, tables: HostTables, player: int) -> list[Floats]:
    """The realisation plan by stage, `[K, S, H]`."""
    plans, combos = [], len(spot.hands[player])
    exits = np.ones((1, 1, combos))
    for stage, street in enumerate(spot.tree.streets):
        tree, count = street.decisions[player], len(spot.runouts[stage])
        weights = tables[player][stage].reshape(count, -1, combos).swapaxes(0, 1)
        roots = exits[:, [runout.parent * bool(stage) for runout in spot.runouts[stage]]]
        strategy = tree.normalised(weights.reshape(-1, count * combos))
        plan = tree.realised(strategy, roots.reshape(-1, count * combos)).reshape(-1, count, combos)
        exits = plan[spot.tree.sequences[street.deals, player]]
        plans.append(plan[: tree.num_sequences].swapaxes(0, 1))
    return plans
