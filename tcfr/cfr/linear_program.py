"""Exact equilibria by the sequence-form linear program (Koller, Megiddo and von Stengel 1994)."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

from tcfr.cfr.policy import Policy
from tcfr.errors import GameError, TooLargeError
from tcfr.form.enumerated import EnumeratedGame
from tcfr.form.layout import DecisionTree
from tcfr.form.loading import load_game

MAX_SEQUENCES = 100_000


@dataclass(frozen=True)
class Equilibrium:
    """A Nash equilibrium, and each player's value in it."""

    policy: Policy
    values: tuple[float, float]


def solve_lp(game: Any, *, max_sequences: int = MAX_SEQUENCES) -> Equilibrium:
    """Solve a small two-player constant-sum game exactly, with HiGHS.

    Args:
      game: anything that `load_game` takes.
      max_sequences: refuse a game in which the players have more sequences together.
    """
    game = load_game(game)
    if not game.has_exploitability:
        fault = (
            "is not constant-sum" if game.num_players == 2 else f"has {game.num_players} players"
        )
        raise GameError(f"The linear program needs a two-player constant-sum game; this {fault}.")
    if not isinstance(game, EnumeratedGame):
        raise GameError("The linear program needs an enumerated game. Use tcfr.solve for this one.")
    counts = [tree.num_sequences + 1 for tree in game.trees]
    if sum(counts) > max_sequences:
        raise TooLargeError(
            f"The game has {sum(counts):,} sequences, and the linear program takes at most "
            f"{max_sequences:,}. Use tcfr.solve, or raise max_sequences."
        )
    # Sequence 0 is the empty one. HiGHS's tolerances are absolute, so payoffs are scaled to 1.
    scale = np.abs(game.weights[:, 0]).max() or 1.0
    rows, columns = game.sequences.T + 1
    payoff = sparse.csr_array((game.weights[:, 0] / scale, (rows, columns)), (counts[0], counts[1]))
    own, other = map(_flow, game.trees)

    # Maximise v[0] over a plan x and the opponent's infoset values v, with other' v <= payoff' x.
    # The multipliers of that inequality are the opponent's plan.
    free = other.shape[0]
    result = linprog(
        c=np.r_[np.zeros(counts[0]), -1.0, np.zeros(free - 1)],
        A_ub=sparse.hstack([-payoff.T, other.T]),
        b_ub=np.zeros(counts[1]),
        A_eq=sparse.hstack([own, sparse.csr_array((own.shape[0], free))]),
        b_eq=np.r_[1.0, np.zeros(own.shape[0] - 1)],
        bounds=[(0, None)] * counts[0] + [(None, None)] * free,
        method="highs",
        options={"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10},
    )
    if not result.success:
        raise GameError(f"HiGHS could not solve the linear program: {result.message}")
    plans = result.x[: counts[0]], -result.ineqlin.marginals
    value = float(-result.fun * scale + game.offsets[0])
    policy = Policy(game.names, tuple((np.maximum(plan[1:], 0),) for plan in plans))
    return Equilibrium(policy, (value, game.payoff_sum - value))


def _flow(tree: DecisionTree) -> Any:
    """The constraints on a realisation plan: the root is 1, and each infoset sums to its parent."""
    infosets, sequences = len(tree.num_actions), tree.num_sequences
    rows = np.r_[0, tree.infoset + 1, np.arange(infosets) + 1]
    columns = np.r_[np.arange(sequences + 1), tree.parent + 1]
    signs = np.r_[np.ones(sequences + 1), -np.ones(infosets)]
    return sparse.csr_array((signs, (rows, columns)), (infosets + 1, sequences + 1))
