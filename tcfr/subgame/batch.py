"""Solve gadgets together, with the one solver and its loop, and keep no run."""

import math
import time
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from tcfr.cfr.batches import Problem, Shape, shapes
from tcfr.cfr.evaluation import Evaluation
from tcfr.cfr.hardware import Hardware
from tcfr.cfr.variants import DCFRPlus
from tcfr.form.compiled import CompiledGame
from tcfr.form.names import HostTables
from tcfr.runs.exact import ExactTrainer
from tcfr.runs.loop import Course, drive
from tcfr.runs.settings import RunSettings, SolverSettings
from tcfr.runs.signals import Signals


class Solved(NamedTuple):
    number: int  # of its game
    averages: HostTables
    evaluation: Evaluation
    iterations: int
    sizes: Any  # the game's kind of `Sizes`, that it was padded to


def solve_all(
    games: Sequence[CompiledGame],
    solver: SolverSettings,
    hardware: Hardware,
    *,
    shape: Shape | None = None,
    deadline: float = math.inf,
) -> Iterator[Solved]:
    """In any order.

    Args:
      shape: one that every game fits, and whose program is to be used.
      deadline: by `time.monotonic`. Solving stops within a block of iterations after it.
    """
    variant = solver.variant_from(DCFRPlus())
    problems = [Problem(game, variant, solver.dtype, solver.cap) for game in games]
    run = RunSettings(evaluate_every=solver.cap if solver.target is None else None)
    for own, numbers in [(shape, [*range(len(games))])] if shape else shapes(problems, hardware):
        for chunk in own.chunks([problems[number] for number in numbers]):
            members = [problems[number] for number in numbers[chunk]]
            trainer = ExactTrainer(members, [None] * len(members), own)
            courses = [Course(solver.cap, solver.target_for(member.game)) for member in members]
            drive(trainer, courses, run, _Deadline(deadline), None, lambda: None)
            for member, (number, course) in enumerate(zip(numbers[chunk], courses, strict=True)):
                assert course.evaluation is not None
                averages, done = trainer.snapshot(member).averages, trainer.iterations[member]
                yield Solved(number, averages, course.evaluation, done, own.sizes)


class _Deadline(Signals):
    """Interrupts when the time is up, but not before one block has run."""

    def __init__(self, moment: float) -> None:
        super().__init__()
        self._moment, self._has_begun = moment, False

    def agreed(self) -> bool:
        is_due, self._has_begun = self._has_begun and time.monotonic() > self._moment, True
        return is_due
