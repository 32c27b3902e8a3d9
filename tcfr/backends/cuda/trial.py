"""Try the kernel against the JAX program, once for each card, driver and build.

The trial is of a made-up game with full ranges, whose blocks are the largest that any game has.
"""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from itertools import combinations
from pathlib import Path

import jax
import numpy as np
from jax import Device

from tcfr.backends.backend import Plan
from tcfr.backends.solver import Solver
from tcfr.backends.xla.backend import XlaPlan
from tcfr.backends.xla.shapes import BatchShape
from tcfr.cfr.problem import ExactProblem
from tcfr.cfr.state import State
from tcfr.cfr.variants import DCFR
from tcfr.form.decisions import DecisionTree
from tcfr.form.layout import Floats
from tcfr.form.range_game import RangeGame
from tcfr.form.ranges import WEAKER_HAND, Outcomes, Range, RangeForm, RangeStage
from tcfr.json_data import JsonObject
from tcfr.runtime.hardware import local_cpu
from tcfr.text_file import cache_folder

_TOLERANCE = 1e-5  # of an array's largest number
_TOLERANCE_IN_16_BITS = 2**-6


class _TrialGame(RangeGame):
    """In each stage player 0 has four actions, and player 1 answers each with two to five."""

    num_stages, constant_sum, largest_payoff, content_hash = 2, False, 1.0, "trial"

    def __init__(self, generator: np.random.Generator) -> None:
        self.offsets, cards = np.zeros(2), np.array(list(combinations(range(52), 2)))
        weights = generator.uniform(0, 2 / len(cards), (2, len(cards)))
        answers, stages = np.arange(2, 6), []
        for roots, boards in ((1, np.array([-1])), (2, np.array([0, 7, 21]))):
            parents = -1 - np.arange(roots)
            first = DecisionTree(np.full(roots, 4), parents, 0 * parents, roots)
            second = DecisionTree(
                np.tile(answers, roots), parents.repeat(4), 0 * parents.repeat(4), roots
            )
            ends = np.c_[second.infoset, : second.num_sequences]
            exits, terminals = np.split(ends, [2 * (roots == 1)])
            amounts = generator.uniform(-1, 1, (len(terminals), 3, 2))
            amounts[:, WEAKER_HAND:] *= roots - 1
            is_dead = (cards == boards[:, None, None]).any(2)
            places = np.where(
                is_dead, -1, generator.integers(0, 1 + 40 * (roots - 1), is_dead.shape)
            )
            order = np.arange(len(boards))
            outcomes = Outcomes(1.0, 0 * order, np.ones(len(boards)), order, (places, places))
            stages.append(RangeStage((first, second), exits, terminals, amounts, outcomes))
        self._form = RangeForm(tuple(Range(cards, w, w) for w in weights), tuple(stages), False)

    def range_form(self) -> RangeForm:
        return self._form

    def facts(self) -> JsonObject:
        return {}


def _random_state(game: _TrialGame, generator: np.random.Generator) -> State:
    """In numbers that 16 bits hold exactly, with zeros for the hands that are dead."""
    live = [stage.outcomes.places[0][:, None] >= 0 for stage in game.range_form().stages]
    regrets, averages = (
        tuple(
            tuple(
                (generator.integers(1, 64, shape) / 64 * alive).reshape(shape)
                for shape, alive in zip(shapes, live, strict=True)
            )
            for shapes in game.table_shapes()
        )
        for _ in range(2)
    )
    return State(6, regrets, averages, None, None)


def _one_step(game: _TrialGame, state: State, plan: Plan, compress: bool = False) -> list[Floats]:
    """The state's figures in both precisions, and the regrets and averages after an iteration."""
    solver = Solver([ExactProblem(game, DCFR(), "float32", 10, compress=compress)], [state], plan)
    dtypes = "float32", "float32" if isinstance(plan, XlaPlan) else "float64"
    figures = [
        np.array(solver.backend.evaluate(np.ones(1, bool), False, dtype)) for dtype in dtypes
    ]
    solver.advance([1])
    tables = jax.tree.leaves(solver.snapshot(0, copy=True)[1 : 2 if compress else 3])
    is_live = jax.tree.leaves(state[1:3])
    return figures + [
        table.astype(float) * (mask > 0) for table, mask in zip(tables, is_live, strict=False)
    ]


def _disagreement(device: Device, plans: Sequence[Plan]) -> str | None:
    generator, cpu = np.random.default_rng(0), local_cpu()
    game, judge = _TrialGame(generator), cpu.devices[0] if cpu else device
    state = _random_state(game, generator)
    expected = _one_step(game, state, XlaPlan(BatchShape(game.sizes(judge.platform), (judge,))))
    for plan, compress in [*((plan, False) for plan in plans), (plans[0], True)]:
        try:
            both = zip(_one_step(game, state, plan, compress), expected, strict=False)
        except (jax.errors.JaxRuntimeError, ValueError) as error:
            return f"it failed on this {device.device_kind} ({str(error).splitlines()[0][:200]})"
        gap = np.max([abs(ours - theirs).max() / abs(theirs).max() for ours, theirs in both])
        if not gap <= (_TOLERANCE_IN_16_BITS if compress else _TOLERANCE):
            return f"on this {device.device_kind} it disagrees with the JAX program, by {gap:.1g}"
    return None


def _driver_version() -> str:
    """The name of the driver's library, as this process has loaded it, has its version."""
    maps = Path("/proc/self/maps")
    lines = maps.read_bytes().splitlines() if maps.exists() else []
    return repr({line.split()[-1] for line in lines if b"/libcuda.so" in line})


def trial_failure(device: Device, build: str, plans: Sequence[Plan]) -> str | None:
    """How the kernel goes wrong on `device` by any of `plans`. Only a pass is remembered."""
    key = hashlib.sha256(repr((device.device_kind, _driver_version(), build)).encode())
    for source in sorted(Path(__file__).parent.glob("*.py")):
        key.update(source.read_bytes())
    passed = cache_folder("kernel") / f"passed-{key.hexdigest()[:16]}"
    with suppress(OSError):  # such as another user's home, in a container
        if passed.exists():
            return None
    if (failure := _disagreement(device, plans)) is None:
        with suppress(OSError):
            passed.touch()
    return failure
