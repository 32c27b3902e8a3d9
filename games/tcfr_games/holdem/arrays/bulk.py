"""Solve many spots for their values at the root, with no Python for each spot."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple, Self

import numpy as np

from tcfr.backends.backend import Plan
from tcfr.backends.choosing import choose_backend, plan_problems
from tcfr.backends.solver import Solver
from tcfr.cfr.minimizer import RegretMinimizer
from tcfr.cfr.problem import ExactProblem, suited_to
from tcfr.form.layout import Floats, Indices
from tcfr.runs.loop import Signals, SolverTracker, drive
from tcfr.runs.settings import RunSettings
from tcfr.runtime.hardware import Hardware, working_on
from tcfr.runtime.memory import check_memory
from tcfr_games.holdem.arrays.forms import SpotArrays, SpotBatch
from tcfr_games.holdem.arrays.outlines import Outline

HOST_THREADS = 8  # more would only wait for Python's lock
_LARGEST_PART = 640  # spots, which one thread puts into range form


class SolvedArrays(NamedTuple):
    values: Floats  # [N, 2, H]
    exploitability: Floats  # [N]
    iterations: Indices  # [N]

    @classmethod
    def zeros(cls, shape: tuple[int, ...]) -> Self:
        return cls(np.zeros(shape), np.zeros(shape[0]), np.zeros(shape[0], int))


class Chunk(NamedTuple):
    """The spots that one solver takes."""

    plan: Plan
    parts: list[Outline]


@dataclass(frozen=True)
class BulkSolve:
    """How to solve `spots`. Each stops at its own target."""

    spots: SpotArrays
    divisors: Floats  # [N] of each spot's figures. The chance of a deal gives their true scale.
    variant: RegretMinimizer
    hardware: Hardware
    cap: int
    targets: Floats | None  # [N]
    fewest: int = 0  # iterations before a target may end a spot
    showdown: str = "auto"

    def run(self, outlines: Iterable[Outline], solved: SolvedArrays) -> None:
        """Solve the spots of `outlines`, into their rows of `solved`."""
        chunks = self.chunks(list(outlines))
        if not self.hardware.is_accelerated:
            for chunk in chunks:
                self._solve(chunk, self._start(chunk, map(self.problem, chunk.parts)), solved)
            return
        # The host prepares the next chunk while the device solves this one.
        threads = min(self.hardware.threads, HOST_THREADS)
        with ThreadPoolExecutor(threads) as builders, ThreadPoolExecutor(1) as starter:

            def start(chunk: Chunk) -> Solver:
                with working_on(self.hardware):
                    return self._start(chunk, builders.map(self.problem, chunk.parts))

            waiting = deque[tuple[Chunk, Future[Solver]]]()
            for chunk in chunks:
                waiting.append((chunk, starter.submit(start, chunk)))
                if len(waiting) > 1:
                    self._solve(waiting[0][0], waiting.popleft()[1].result(), solved)
            for chunk, solver in waiting:
                self._solve(chunk, solver.result(), solved)

    def problem(self, part: Outline) -> ExactProblem:
        """Builds the part's range form, on the host. Any thread may call it."""
        game = SpotBatch(self.spots, part, self.divisors[part.spots], self.showdown)
        return ExactProblem(suited_to(self.variant, game), self.variant, "float32", self.cap)

    def chunks(self, outlines: Sequence[Outline]) -> Iterator[Chunk]:
        """As large as the back end likes them, judged by one spot of each outline."""
        examples = [self.problem(outline.part(0, 1)) for outline in outlines]
        for example in examples:
            needed = choose_backend(example, self.hardware).memory(example, self.hardware)
            check_memory(needed, self.hardware.memory, example.game.how_to_shrink, "One needs")
        counts = [len(outline.spots) for outline in outlines]
        for plan, group in plan_problems(examples, self.hardware, counts=counts):
            parts, room = list[Outline](), Fraction(1)
            for index in group:
                first, capacity = 0, plan.capacity(examples[index])
                while first < counts[index]:
                    if room * capacity < 1:
                        yield Chunk(plan, parts)
                        parts, room = [], Fraction(1)
                    taken = min(int(room * capacity), counts[index] - first, _LARGEST_PART)
                    parts.append(outlines[index].part(first, taken))
                    first, room = first + taken, room - Fraction(taken, capacity)
            yield Chunk(plan, parts)

    @staticmethod
    def _start(chunk: Chunk, problems: Iterable[ExactProblem]) -> Solver:
        return Solver(list(problems), [None] * len(chunk.parts), chunk.plan)

    def _solve(self, chunk: Chunk, solver: Solver, solved: SolvedArrays) -> None:
        rows = np.concatenate([part.spots for part in chunk.parts])
        targets = np.full(len(rows), np.nan) if self.targets is None else self.targets[rows]
        tracker = SolverTracker(solver, self.cap, targets, self.fewest)
        settings = RunSettings(evaluate_every=self.cap if self.targets is None else None)
        drive(tracker, settings, Signals())
        solved.values[rows] = solver.hand_values()[..., : solved.values.shape[-1]]
        solved.exploitability[rows], solved.iterations[rows] = tracker.mean_gains, solver.iterations
