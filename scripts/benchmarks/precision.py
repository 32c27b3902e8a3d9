"""Check float32 against float64 on whatever device JAX has. A TPU's float64 is the CPU's.

Both take one step from the same random state. Then each solves the game, and the float32 policy is
graded again in float64. Differences are shares of the largest regret, or of the largest payoff.
"""

import argparse
from typing import Any

import jax
import numpy as np
from holdem import SPOTS
from measuring import hardware, print_row

import tcfr
from tcfr.backends.solver import Solver
from tcfr.backends.xla.backend import XlaPlan
from tcfr.backends.xla.shapes import shapes
from tcfr.cfr.problem import ExactProblem
from tcfr.cfr.state import keeps_residuals
from tcfr.form.compiled import CompiledGame
from tcfr.runtime.hardware import find_hardware
from tcfr.runtime.xla import map_leaves

GAMES: dict[str, Any] = {
    "Leduc": "leduc",
    "Liar's dice": "liars_dice",
    "River, full ranges": SPOTS["river_full_ranges"],
    "Turn, one suit": SPOTS["turn_monotone"],
}
ITERATIONS = 200
TOLERANCE = 1e-5  # about a hundred roundings


def after_one_step(game: CompiledGame, dtype: str) -> Any:
    draw = np.random.default_rng(0)
    regrets, averages = (
        tuple(tuple(draw.uniform(0.5, 1, s) * size for s in own) for own in game.table_shapes())
        for size in (1e-3, 1)
    )
    problems = [ExactProblem(game, tcfr.DCFR(), dtype, ITERATIONS)]
    ((shape, _),) = shapes(problems, find_hardware(most=1))
    residuals = (
        map_leaves(np.zeros_like, averages) if keeps_residuals(dtype, game.has_hands) else None
    )
    solver = Solver(problems, [tcfr.State(3, regrets, averages, None, residuals)], XlaPlan(shape))
    solver.advance([1])
    return np.concatenate([table.ravel() for own in solver.snapshot(0).regrets for table in own])


def check(name: str) -> bool:
    game = tcfr.load_game(GAMES[name])
    single, solved = (
        after_one_step(game, "float32"),
        tcfr.solve(game, "dcfr", iterations=ITERATIONS),
    )
    with jax.default_device(jax.devices("cpu" if jax.default_backend() == "tpu" else None)[0]):
        double = after_one_step(game, "float64")
        other = tcfr.solve(game, "dcfr", iterations=ITERATIONS, dtype="float64")
        regraded = tcfr.evaluate(game, solved)
    step = abs(single - double).max() / abs(double).max()
    said, true = (np.array([own.values, own.gains]) for own in (solved, regraded))
    grade = abs(said - true).max() / game.largest_payoff
    # Each policy's best responses bound the game's value.
    bounds = np.array([own.best_response_values for own in (regraded, other)])
    overlap = bounds.min(0).sum() >= sum(other.values)
    passed = bool(max(step, grade) <= TOLERANCE and overlap)
    both = f"{regraded.exploitability:.3g} / {other.exploitability:.3g}"
    print_row([name, f"{step:.0e}", f"{grade:.0e}", both, "agree" if passed else "DISAGREE"])
    return passed


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    titles = "One step", "Values and gains", "Exploitability, float32 / float64", "Verdict"
    print_row(["Game", *titles], heading=True)
    passed = list(map(check, GAMES))
    print(f"\n{hardware()}")
    raise SystemExit(not all(passed))


if __name__ == "__main__":
    main()
