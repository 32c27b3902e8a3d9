"""The run loop: advance in blocks, and between them evaluate, save and answer signals."""

import math
import signal
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from types import TracebackType
from typing import Any, Self

from tcfr.cfr.evaluation import Evaluation
from tcfr.runs.methods import Trainer
from tcfr.runs.settings import RunSettings
from tcfr.runs.solution import HistoryPoint, Solution, StopReason, judged
from tcfr.runtime import hosts
from tcfr.runtime.xla import STRIDE

# A block is cut to about this long, so that the progress bar and Ctrl-C stay prompt.
_BLOCK_SECONDS = 0.25
_RARE_EVALUATIONS: list[int] = [lead * 10**power for power in range(1, 10) for lead in (1, 2, 5)]
_MOST_SKIPPED = 1.3  # far from a target, evaluations are about this factor apart
_MOST_SKIPPED_IF_DEAR = 2
_SAVING_SHARE = 0.04  # of a run's time, unless the user has set checkpoint_seconds
_SAVED_BYTES_A_SECOND = 3e8  # assumed until a save has been timed


class Interrupted(KeyboardInterrupt):
    """A solve was stopped by a signal, after saving if it had a folder.

    Attributes:
      solutions: what had been reached, in row order.
      signal: the signal's number.
    """

    def __init__(self, solutions: Sequence[Solution], signal_number: int) -> None:
        super().__init__(f"stopped by {signal.Signals(signal_number).name}")
        self.solutions, self.signal = list(solutions), signal_number

    def __reduce__(self) -> Any:
        return type(self), (self.solutions, self.signal)


class Signals:
    """Notes the first signal. A second Ctrl-C stops at once, which harms no earlier checkpoint."""

    def __init__(self) -> None:
        self.received: int | None = None
        self._first_at = 0.0
        self._previous: dict[int, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                self._previous[number] = signal.signal(number, self._note)
        return self

    def _note(self, number: int, frame: Any) -> None:
        # Launchers forward a signal that their whole group also got, so only Ctrl-C can insist,
        # and not within the same instant.
        if self.received is None:
            self.received, self._first_at = number, time.monotonic()
        elif number == signal.SIGINT and time.monotonic() > self._first_at + 0.5:
            raise KeyboardInterrupt

    def __exit__(
        self, kind: type[BaseException] | None, error: object, traceback: TracebackType | None
    ) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)

    def agreed(self) -> bool:
        """Whether a signal has come to any process of the job. They must all ask together."""
        (number,) = hosts.greatest(self.received or 0)
        self.received = self.received or number or None
        return bool(number)

    def pass_on(self, solutions: Sequence[Solution]) -> None:
        """Give a signal that was held back its usual effect. Call it outside the context."""
        if self.received == signal.SIGTERM:
            with suppress(Interrupted):  # a handler's own would not have the solutions
                signal.raise_signal(signal.SIGTERM)
        if self.received is not None:
            raise Interrupted(solutions, self.received)


@dataclass
class TaskTracker:
    """One member's goal, and its way there."""

    cap: int
    target: float | None
    history: list[HistoryPoint] = field(default_factory=list)
    evaluation: Evaluation | None = None  # of the present state
    stop_reason: StopReason | None = None
    seconds: float = 0.0
    iterate: str = "average"  # which one the target is for
    is_dear: bool = False  # whether an evaluation costs more than an iteration


def next_evaluation(
    tracker: TaskTracker, done: int, every: int | None, rarely: bool = False
) -> int:
    """The first iteration after `done` to evaluate at.

    It depends on no clock, so that a resumed run stops where an uninterrupted one does: 1, 2, 3, 5,
    10, and then numbers of one significant digit, or of two where there is a target to look for.
    Those are skipped that could meet the target only if NashConv fell faster than 1 / t^3.
    On the way to a target, dear ones begin at 10 and skip more. Rare ones are 10, 20, 50 and so on.
    """
    if every is not None:
        return _next_multiple(done, every)
    if rarely:
        return next(n for n in _RARE_EVALUATIONS if n > done)
    is_dear = tracker.is_dear and tracker.target is not None
    if done < 10 and not is_dear:
        return next(early for early in (1, 2, 3, 5, 10) if early > done)
    if (
        tracker.target is not None
        and tracker.history
        and (last := judged(tracker.history[-1], tracker.iterate))
    ):
        excess = last.nash_conv / len(last.values) / tracker.target if tracker.target else math.inf
        factor = min(excess ** (1 / 3), _MOST_SKIPPED_IF_DEAR if is_dear else _MOST_SKIPPED)
        done = max(done, int(tracker.history[-1].iteration * factor) - 1)
    return _next_multiple(done, max(10, 10 ** (len(str(done)) - 1 - (tracker.target is not None))))


def _next_multiple(done: int, every: int) -> int:
    return (done // every + 1) * every


def drive(
    trainer: Trainer,
    trackers: Sequence[TaskTracker],
    settings: RunSettings,
    signals: Signals,
    save: Callable[[], object] | None,
    report: Callable[[], None],
    watch: Callable[[list[int]], None] | None = None,
) -> None:
    """Run until every member has stopped, calling `save` on the way but not at the end.

    Args:
      watch: is given the members that have just been evaluated, and may give them stop reasons.
    """
    block, saved_at = 1, time.monotonic()
    save_seconds = trainer.state_bytes / _SAVED_BYTES_A_SECOND
    save_every = settings.checkpoint_every if save else None

    def due(member: int) -> int:
        tracker, done = trackers[member], trainer.iterations[member]
        scheduled = next_evaluation(
            tracker, done, settings.evaluate_every, trainer.evaluates_rarely
        )
        return min(scheduled, tracker.cap)

    evaluate = partial(evaluate_stale, trainer, trackers)
    while running := [member for member, tracker in enumerate(trackers) if not tracker.stop_reason]:
        if signals.agreed():
            evaluate(running)
            for member in running:
                trackers[member].stop_reason = "interrupted"
            return

        goals = {member: due(member) for member in running}
        counts = [0] * len(trackers)
        for member, goal in goals.items():
            done = trainer.iterations[member]
            stop = min(goal, _next_multiple(done, save_every)) if save_every else goal
            counts[member] = min(stop - done, block)
            trackers[member].evaluation = None
        # In step, so that no device or vector lane waits for another's longer block.
        least = min(counts[member] for member in running)
        counts = [min(count, least) for count in counts]

        started = time.monotonic()
        trainer.advance(counts)
        rate = max(counts) / max(time.monotonic() - started, 1e-6)
        block = max(1, min(int(rate * _BLOCK_SECONDS), 16 * block, 2**30))
        block -= block % STRIDE * (block > STRIDE)  # an accelerator waits after each of the rest
        arrived = [member for member, goal in goals.items() if trainer.iterations[member] == goal]
        evaluate(arrived)
        for member in running:
            trackers[member].seconds += (time.monotonic() - started) / len(running)
        for member in arrived:
            _record(trackers[member], trainer.iterations[member])
        if watch and arrived:
            watch(arrived)
        report()

        running = [member for member in running if not trackers[member].stop_reason]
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


def evaluate_stale(
    trainer: Trainer, trackers: Sequence[TaskTracker], members: Sequence[int]
) -> None:
    stale = [member for member in members if trackers[member].evaluation is None]
    for member, result in zip(stale, trainer.evaluate(stale) if stale else [], strict=True):
        trackers[member].evaluation = result


def _record(tracker: TaskTracker, done: int) -> None:
    result = tracker.evaluation
    assert result is not None
    figures = result.exploitability, result.nash_conv, result.values, result.lower_bound
    more = result.loss, result.last_iterate, result.losses
    tracker.history.append(HistoryPoint(done, tracker.seconds, *figures, *more))
    if judged(result, tracker.iterate).meets(tracker.target):
        tracker.stop_reason = "target"
    elif done >= tracker.cap:
        tracker.stop_reason = "iterations"
