"""The run loop: advance in blocks, evaluate on schedule, save, and stop."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

from tcfr.cfr import hosts
from tcfr.cfr.evaluation import Evaluation
from tcfr.form.loops import STRIDE
from tcfr.runs.methods import Trainer
from tcfr.runs.settings import RunSettings
from tcfr.runs.signals import Signals
from tcfr.runs.solution import HistoryPoint, StopReason

# A block is cut to about this long, so that the progress bar and Ctrl-C stay prompt.
_BLOCK_SECONDS = 0.25
_RARE_EVALUATIONS: list[int] = [lead * 10**power for power in range(1, 10) for lead in (1, 2, 5)]
_MOST_SKIPPED = 1.3  # far from a target, evaluations are about this factor apart
_SAVING_SHARE = 0.04  # of a run's time, unless the user has set checkpoint_seconds
_SAVED_BYTES_A_SECOND = 3e8  # assumed until a save has been timed


@dataclass
class Course:
    """One member's goal, and its way there."""

    cap: int
    target: float | None
    history: list[HistoryPoint] = field(default_factory=list)
    evaluation: Evaluation | None = None  # of the present state
    stop_reason: StopReason | None = None
    seconds: float = 0.0


def next_evaluation(course: Course, done: int, every: int | None, rarely: bool = False) -> int:
    """The first iteration after `done` to evaluate at.

    It depends on no clock, so that a resumed run stops where an uninterrupted one does: 1, 2, 3, 5,
    10, and then numbers of one significant digit, or of two where there is a target to look for.
    Those are skipped that could meet the target only if NashConv fell faster than 1 / t^3.
    Where evaluation is dear, they are 10, 20, 50, 100 and so on.
    """
    if every is not None:
        return _next_multiple(done, every)
    if rarely:
        return next(n for n in _RARE_EVALUATIONS if n > done)
    if done < 10:
        return next(early for early in (1, 2, 3, 5, 10) if early > done)
    if course.target is not None and course.history:
        last = course.history[-1]
        assert last.nash_conv is not None
        excess = last.nash_conv / len(last.values) / course.target if course.target else math.inf
        done = max(done, int(last.iteration * min(excess ** (1 / 3), _MOST_SKIPPED)) - 1)
    return _next_multiple(done, max(10, 10 ** (len(str(done)) - 1 - (course.target is not None))))


def _next_multiple(done: int, every: int) -> int:
    return (done // every + 1) * every


def drive(
    trainer: Trainer,
    courses: Sequence[Course],
    settings: RunSettings,
    signals: Signals,
    save: Callable[[], object] | None,
    report: Callable[[], None],
) -> None:
    """Run until every course has stopped, calling `save` on the way but not at the end."""
    block, saved_at = 1, time.monotonic()
    save_seconds = trainer.state_bytes / _SAVED_BYTES_A_SECOND
    save_every = settings.checkpoint_every if save else None

    def due(member: int) -> int:
        course, done = courses[member], trainer.iterations[member]
        scheduled = next_evaluation(course, done, settings.evaluate_every, trainer.evaluates_rarely)
        return min(scheduled, course.cap)

    evaluate = partial(evaluate_stale, trainer, courses)
    while running := [member for member, course in enumerate(courses) if not course.stop_reason]:
        if signals.agreed():
            evaluate(running)
            for member in running:
                courses[member].stop_reason = "interrupted"
            return

        goals = {member: due(member) for member in running}
        counts = [0] * len(courses)
        for member, goal in goals.items():
            done = trainer.iterations[member]
            stop = min(goal, _next_multiple(done, save_every)) if save_every else goal
            counts[member] = min(stop - done, block)
            courses[member].evaluation = None
        # In step, so that no device or vector lane waits for another's longer block.
        least = min(counts[member] for member in running)
        counts = [min(own, least) for own in counts]

        started = time.monotonic()
        trainer.advance(counts)
        rate = max(counts) / max(time.monotonic() - started, 1e-6)
        block = max(1, min(int(rate * _BLOCK_SECONDS), 16 * block, 2**30))
        block -= block % STRIDE * (block > STRIDE)  # an accelerator waits after each of the rest
        arrived = [member for member, goal in goals.items() if trainer.iterations[member] == goal]
        evaluate(arrived)
        for member in running:
            courses[member].seconds += (time.monotonic() - started) / len(running)
        for member in arrived:
            _record(courses[member], trainer.iterations[member])
        report()

        running = [member for member in running if not courses[member].stop_reason]
        on_count = save_every and any(trainer.iterations[m] % save_every == 0 for m in running)
        late = time.monotonic() - saved_at >= seconds_between_saves(settings, save_seconds)
        block, on_time = hosts.greatest(block, late)
        if save and running and (on_count or on_time):
            started = time.monotonic()
            evaluate(running)
            save()
            saved_at = time.monotonic()
            save_seconds = saved_at - started


def seconds_between_saves(settings: RunSettings, save_seconds: float) -> float:
    """The device stands still while a save is made, so dear saves are made seldom."""
    if "checkpoint_seconds" in settings.model_fields_set:
        return settings.checkpoint_seconds
    return max(settings.checkpoint_seconds, save_seconds / _SAVING_SHARE)


def evaluate_stale(trainer: Trainer, courses: Sequence[Course], members: Sequence[int]) -> None:
    stale = [member for member in members if courses[member].evaluation is None]
    for member, result in zip(stale, trainer.evaluate(stale) if stale else [], strict=True):
        courses[member].evaluation = result


def _record(course: Course, done: int) -> None:
    result = course.evaluation
    assert result is not None
    figures = result.exploitability, result.nash_conv, result.values, result.lower_bound
    course.history.append(HistoryPoint(done, course.seconds, *figures, result.loss))
    if result.meets(course.target):
        course.stop_reason = "target"
    elif done >= course.cap:
        course.stop_reason = "iterations"
