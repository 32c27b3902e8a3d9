"""Solve one game or a batch: resume what is saved, run the rest, and save that."""

import reprlib
import time
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

from tcfr.cfr.batches import Shape, shapes
from tcfr.cfr.driver import PHASES, Solver
from tcfr.cfr.hardware import find_device, memory_available
from tcfr.errors import RunError
from tcfr.runs.checkpoint import in_memory
from tcfr.runs.checks import Entry, checked_problems
from tcfr.runs.folder import RunFolder
from tcfr.runs.loop import Course, drive
from tcfr.runs.progress import ProgressBar
from tcfr.runs.settings import RunSettings, SolverSettings
from tcfr.runs.signals import Signals
from tcfr.runs.solution import Contents, Solution, StopReason, jsonable
from tcfr.runs.tables import write_reports


def run_job(
    entries: Sequence[Entry], solver: SolverSettings, run: RunSettings, progress: bool
) -> list[Solution]:
    """A solution for each of `entries`, in order."""
    job = _Job(entries, solver, run)
    signals = Signals()
    with job.folder.claimed() if job.folder else nullcontext(), signals:
        job.resume()
        job.solve(signals, progress)
        solutions = job.finish()
    signals.pass_on(solutions)
    return solutions


class _Job:
    def __init__(self, entries: Sequence[Entry], solver: SolverSettings, run: RunSettings) -> None:
        self.solver, self.run = solver, run
        self.batch_size = None if entries[0].where is None else len(entries)
        self.device = find_device(run.device)
        memory = memory_available(self.device, run.max_memory)
        started = time.perf_counter()
        self.problems = checked_problems(entries, solver, self.device.platform, memory)
        games = [problem.game for problem in self.problems]
        self.targets = [solver.target_for(game) for game in games]
        self.shapes = shapes(self.problems, solver.cap, solver.dtype, self.device.platform, memory)
        self.folder = None if run.out is None else RunFolder(run.out)
        self.solutions: dict[int, Solution] = {}
        self.finished: set[int] = set()
        self.seconds = dict.fromkeys(PHASES, 0.0)
        self.seconds["build"] = max(
            time.perf_counter() - started, sum(game.build_seconds for game in set(games))
        )

    def setting(self, row: int) -> dict[str, Any]:
        return self.problems[row].variant.setting() | {"dtype": self.solver.dtype}

    def resume(self) -> None:
        """Take up what the folder holds, after checking that it is this job's."""
        saved = self.folder.latest() if self.folder else None
        if saved is None:
            return
        if (saved.batch_size is None) != (self.batch_size is None):
            raise self.refusal("a run of one game" if saved.batch_size is None else "a batch")
        if (saved.batch_size or 0) > (self.batch_size or 0):
            raise self.refusal(f"a batch of {saved.batch_size} games, not {self.batch_size}")
        for solution in saved.solutions:
            row = solution.row or 0
            where = "" if solution.row is None else f" in row {row}"
            if solution.game_hash != self.problems[row].game.content_hash:
                difference = _difference(solution.config["game"], self.problems[row].game.source)
                raise self.refusal(f"another game{where} ({difference or 'its rules differ'})")
            if difference := _difference(solution.setting, self.setting(row)):
                raise self.refusal(f"another solver setting{where} ({difference})")
            self.solutions[row] = solution
            if reason := self.stops_already(solution, self.targets[row]):
                self.solutions[row] = replace(solution, stop_reason=reason)
                self.finished.add(row)
        if len(self.finished) == len(self.problems):
            self.seconds["build"] = 0.0  # nothing is added to this job
        self.seconds = self.seconds_with(saved.solutions[0].seconds)

    def seconds_with(self, more: Mapping[str, float]) -> dict[str, float]:
        return {phase: self.seconds[phase] + more[phase] for phase in PHASES}

    def refusal(self, held: str) -> RunError:
        return RunError(
            f"{self.run.out} holds {held}. Nothing was changed: choose another folder, or delete "
            "this one to start again."
        )

    def stops_already(self, solution: Solution, target: float | None) -> StopReason | None:
        at_cap = solution.iterations >= self.solver.cap
        # A save made between two evaluations is not where an uninterrupted run would have stopped.
        on_schedule = (
            bool(solution.history) and solution.history[-1].iteration == solution.iterations
        )
        if solution.meets(target) and (on_schedule or at_cap):
            return "target"
        return "iterations" if at_cap else None

    def solve(self, signals: Signals, shown: bool) -> None:
        if len(self.finished) == len(self.problems):
            return
        batch = self.batch_size is not None
        title = f"{self.batch_size} games" if batch else self.problems[0].game.name
        with ProgressBar(
            title, self.batch_size or self.solver.cap, batch=batch, shown=shown
        ) as bar:
            for shape in self.shapes:
                waiting = [row for row in shape.members if row not in self.finished]
                for first in range(0, len(waiting), shape.width):
                    if signals.received:
                        return
                    self.solve_chunk(waiting[first : first + shape.width], shape, signals, bar)

    def solve_chunk(
        self, rows: list[int], shape: Shape, signals: Signals, bar: ProgressBar
    ) -> None:
        bar.say("compiling")
        earlier = [self.solutions.get(row) for row in rows]
        solver = Solver(
            [self.problems[row] for row in rows],
            [solution.state if solution else None for solution in earlier],
            shape.sizes,
            shape.width,
            self.solver.dtype,
            self.device,
        )
        courses = []
        for row, solution in zip(rows, earlier, strict=True):
            history = list(solution.history) if solution else []
            seconds = history[-1].seconds if history else 0.0
            courses.append(Course(self.solver.cap, self.targets[row], history, seconds=seconds))

        def snapshot() -> list[Solution]:
            seconds = self.seconds_with(solver.seconds)
            return [
                self.solution(row, courses[member], solver, member, seconds)
                for member, row in enumerate(rows)
            ]

        def save() -> None:
            self.keep(rows, snapshot(), final=False)

        def report() -> None:
            bar.update(len(self.finished), courses, solver.iterations)

        drive(solver, courses, self.run, signals, save if self.folder else None, report)
        self.keep(rows, snapshot(), final=True)
        self.finished.update(rows)
        self.seconds = self.seconds_with(solver.seconds)

    def solution(
        self, row: int, course: Course, solver: Solver, member: int, seconds: dict[str, float]
    ) -> Solution:
        game, result = self.problems[row].game, course.evaluation
        assert result is not None
        state = solver.snapshot(member)
        details = game.details(state.averages)
        if game.pot is not None:
            share = (
                None if result.exploitability is None else 100 * result.exploitability / game.pot
            )
            details = {"exploitability_pct_pot": share, **details}
        goal = {"iterations": self.solver.cap, "target": self.solver.target}
        run = self.run.model_dump() | {"device": self.device.platform}
        return Solution(
            values=result.values,
            gains=result.gains,
            exploitability=result.exploitability,
            iterations=state.iteration,
            stop_reason=course.stop_reason or "checkpoint",
            history=tuple(course.history),
            setting=self.setting(row),
            seconds=seconds,
            config=jsonable({"game": game.source, "solver": self.setting(row) | goal, "run": run}),
            game_hash=game.content_hash,
            details=details,
            row=None if self.batch_size is None else row,
            contents=Contents(game.names, state),
        )

    def keep(self, rows: list[int], solutions: list[Solution], *, final: bool) -> None:
        if self.folder:
            stored = self.folder.save(solutions, self.batch_size, self.run.keep)
            # Only a lone game's last state stays in memory; the rest is read back on demand.
            if self.batch_size is not None or not final:
                solutions = stored
        self.solutions |= zip(rows, solutions, strict=True)

    def finish(self) -> list[Solution]:
        solutions = [
            replace(self.solutions[row], seconds=dict(self.seconds))
            for row in sorted(self.solutions)
        ]
        if self.folder and solutions:
            if self.batch_size is None:
                solutions = [in_memory(solutions[0])]
            write_reports(self.folder.path, solutions)
        return solutions


def _difference(saved: Any, asked: Any) -> str:
    """The first key in which two tables differ, in words; empty if there is none."""
    saved, asked = jsonable(saved), jsonable(asked)
    for key in {**saved, **asked}:
        if saved.get(key) != asked.get(key):
            old, new = (reprlib.repr(t[key]) if key in t else "not set" for t in (saved, asked))
            return f"{key} is {old} there, and {new} here"
    return ""
