"""What a solution of push or fold keeps beside its strategies, for any number of players.

- `ev_P`, `[S, C]`: what each class of hand expects from the whole hand after each of P's actions.
- `reach_P`, `[S / 2, C]`: the chance that P comes to each decision, with each class.
"""

from collections.abc import Sequence

import numpy as np

from tcfr.engine import Floats, HostTables, JsonObject, SummaryArrays, probabilities
from tcfr_games.holdem.preflop.seats import PushFoldTable, positions

DEFAULT_VARIANT = {"name": "dcfr", "alpha": 1.5, "beta": 0.0, "gamma": 4.0}


def push_fold_summary(
    values: Sequence[Floats], chances: Sequence[Floats], prior: Floats, offsets: Floats
) -> SummaryArrays:
    """From each player's counterfactual values `[S, C]`, and the others' `chances` of those."""
    summary = {}
    for player, (won, chance) in enumerate(zip(values, chances, strict=True)):
        summary[f"ev_{player}"] = won / np.where(chance > 0, chance, np.nan) + offsets[player]
        summary[f"reach_{player}"] = chance[::2] * prior
    return summary


def push_fold_details(
    table: PushFoldTable, averages: HostTables, summary: SummaryArrays
) -> JsonObject:
    """How often each position pushes when it is first in, and calls a lone push."""
    players, shares = len(averages), {}
    for player, (name, (weights,)) in enumerate(zip(positions(players), averages, strict=True)):
        reach = summary[f"reach_{player}"]
        entered = reach * probabilities(np.reshape(weights, (len(reach), 2, -1)), 1)[:, 1]
        opens = int(player + 1 < players)
        for action, rows in ("push", slice(opens)), ("call", slice(opens, opens + player)):
            if len(reach[rows]):
                shares[f"{name} {action}"] = float(entered[rows].sum() / (reach[rows].sum() or 1))
    details: JsonObject = {"pot_worth": table.pot_worth} if table.tournament else {}
    if players > 2:
        return details | {"first_in": shares}
    push, call = shares.values()
    return details | {
        "push_share": push,
        "call_share": call,
        "shares": {"push": push, "call": call},
    }
