"""The run loop: advance in blocks, evaluate on schedule, save, and stop."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from tcfr.cfr import hosts
from tcfr.cfr.evaluation import Evaluation
from tcfr.runs.settings import RunSettings
from tcfr.runs.signals import Signals
from tcfr.runs.solution import HistoryPoint, StopReason

# A block is cut to about this long, so that the progress bar and Ctrl-C stay prompt.
_BLOCK_SECONDS = 0.25


class Method(Protocol):
    """A way to train one or more members side by side. Blocks may be cut anywhere."""

    iterations: list[int]

    def advance(self, counts: Sequence[int]) -> None:
        """Run each member for its count of iterations."""

    def evaluate(self, members: Sequence[int]) -> list[Evaluation]: ...


@dataclass
class Course:
    """One member's goal, and its way there."""

    cap: int
    target: float | None
    history: list[HistoryPoint] = field(default_factory=list)
    evaluation: Evaluation | None = None  # of the present state
    stop_reason: StopReason | None = None
    seconds: float = 0.0


def next_evaluation(done: int, every: int | None, has_target: bool) -> int:
    """The first iteration after `done` to evaluate at.

    It depends on no clock, so that a resumed run stops where an uninterrupted one does: 1, 2, 3, 5,
    10, and then numbers of one significant digit, or of two where there is a target to look for.
    """
    if every is None:
        if done < 10:
            return next(early for early in (1, 2, 3, 5, 10) if early > done)
        every = max(10, 10 ** (len(str(done)) - 1 - has_target))
    return _next_multiple(done, every)


def _next_multiple(done: int, every: int) -> int:
    return (done // every + 1) * every


def drive(
    method: Method,
    courses: Sequence[Course],
    settings: RunSettings,
    signals: Signals,
    save: Callable[[], object] | None,
    report: Callable[[], None],
) -> None:
    """Run until every course has stopped, calling `save` on the way but not at the end."""
    block, saved_at = 1, time.monotonic()
    save_every = settings.checkpoint_every if save else None

    def due(member: int) -> int:
        course, done = courses[member], method.iterations[member]
        scheduled = next_evaluation(done, settings.evaluate_every, course.target is not None)
        return min(scheduled, course.cap)

    def evaluate(members: Sequence[int]) -> None:
        stale = [member for member in members if courses[member].evaluation is None]
        for member, result in zip(stale, method.evaluate(stale) if stale else [], strict=True):
            courses[member].evaluation = result

    while running := [member for member, course in enumerate(courses) if not course.stop_reason]:
        if signals.agreed():
            evaluate(running)
            for member in running:
                courses[member].stop_reason = "interrupted"
            return

        goals = {member: due(member) for member in running}
        counts = [0] * len(courses)
        for member, goal in goals.items():
            done = method.iterations[member]
            stop = min(goal, _next_multiple(done, save_every)) if save_every else goal
            counts[member] = min(stop - done, block)
            courses[member].evaluation = None

        started = time.monotonic()
        method.advance(counts)
        rate = max(counts) / max(time.monotonic() - started, 1e-6)
        block = max(1, min(int(rate * _BLOCK_SECONDS), 16 * block, 2**30))
        arrived = [member for member, goal in goals.items() if method.iterations[member] == goal]
        evaluate(arrived)
        for member in running:
            courses[member].seconds += (time.monotonic() - started) / len(running)
        for member in arrived:
            _record(courses[member], method.iterations[member])
        report()

        running = [member for member in running if not courses[member].stop_reason]
        on_count = save_every and any(method.iterations[m] % save_every == 0 for m in running)
        late = time.monotonic() - saved_at >= settings.checkpoint_seconds
        block, on_time = hosts.greatest(block, late)
        if save and running and (on_count or on_time):
            evaluate(running)
            save()
            saved_at = time.monotonic()


def _record(course: Course, done: int) -> None:
    result = course.evaluation
    assert result is not None
    course.history.append(
        HistoryPoint(done, course.seconds, result.exploitability, result.nash_conv, result.values)
    )
    if result.meets(course.target):
        course.stop_reason = "target"
    elif done >= course.cap:
        course.stop_reason = "iterations"
