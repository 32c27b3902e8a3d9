"""A spot's payoffs in a tournament's prize money. Host code."""

from typing import NamedTuple

import numpy as np

from tcfr.engine import Floats
from tcfr_games.holdem.betting.rules import FOLD
from tcfr_games.holdem.betting.tree import BettingTree
from tcfr_games.holdem.tournament import Tournament

_ROUNDING = 1e-12  # of the first prize


class PrizeMoney(NamedTuple):
    offsets: Floats  # [2]: each player's prize if the starting pot were split
    amounts: Floats  # [nodes, 3, 2] beyond those, as in `RangeStage`; all but folds are showdowns
    pot_worth: float  # the mean over the players of winning the starting pot, less losing it


def prize_money(
    tournament: Tournament, pot: float, stacks: Floats, tree: BettingTree
) -> PrizeMoney:
    """`stacks` are what both players have behind at the start."""
    matched, level_of = np.unique(np.r_[0, tree.matched], return_inverse=True)
    even, moved = stacks + pot / 2, (pot / 2 + matched)[:, None] * [1, -1]
    after = np.concatenate([even + moved, even - moved, [even]])
    prizes = tournament.prizes(after, even) + ((after < 1e-9) * tournament.bounties)[:, ::-1]
    first_wins, second_wins = np.split(prizes[:-1] - prizes[-1], 2)
    flat, edge = (first_wins + second_wins) / 2, (first_wins - second_wins) / 2 * [1, -1]
    amounts = np.stack([flat, edge, -flat], 1)[level_of[1:]]

    folds = np.flatnonzero([node.kind == FOLD for node in tree.nodes])
    amounts[folds] = 0
    amounts[folds, 0] = np.stack([second_wins, first_wins])[tree.mover[folds], level_of[1:][folds]]
    amounts[np.abs(amounts) < _ROUNDING * tournament.payouts[0]] = 0
    return PrizeMoney(prizes[-1], amounts, float(edge[0].sum()))
