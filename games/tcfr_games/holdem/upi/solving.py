"""Solve a UPI client's tree in the background, so that its commands are still heard."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from tcfr import Solution, TcfrError
from tcfr.engine import explaining_exhaustion
from tcfr_games.holdem.upi.tree import WorkingTree

_UNLIMITED = 10**7  # iterations
_REQUESTED, _PAUSED = "requested", "paused"


class SolveGoal(NamedTuple):
    target: float | str | None
    seconds: float = math.inf
    steps: int = _UNLIMITED


class BackgroundSolve:
    """One `go`. It says when it starts and stops."""

    def __init__(self, tree: WorkingTree, goal: SolveGoal, say: Callable[[str], None]) -> None:
        self._tree, self._target, self._say = tree, goal.target, say
        self._deadline, self._steps = time.monotonic() + goal.seconds, goal.steps
        self._halt: str | None = None
        self._is_over = False
        say("SOLVER: started")
        self._start()

    def _start(self) -> None:
        self._thread = threading.Thread(target=self._run)
        self._thread.start()

    def _should_stop(self, so_far: Solution) -> bool:
        return bool(self._halt) or time.monotonic() >= self._deadline

    def _run(self) -> None:
        reason, before = "error", self._tree.iterations
        try:
            with explaining_exhaustion():
                solution = self._tree.solve(self._target, before + self._steps, self._should_stop)
            self._steps -= solution.iterations - before
            reasons = {"target": "required accuracy reached", "iterations": "steps done"}
            reason = reasons.get(solution.stop_reason, self._halt or "time's up")
        except TcfrError as error:
            self._say(f"ERROR: go: {error}")
        finally:
            if reason != _PAUSED:
                self._is_over = True
                self._say(f"SOLVER: stopped ({reason})")

    def wait(self) -> None:
        self._thread.join()

    def stop(self) -> None:
        self._halt = _REQUESTED
        self.wait()

    @contextmanager
    def paused(self) -> Iterator[None]:
        """While a command reads or changes the tree."""
        self._halt = _PAUSED
        self.wait()
        self._halt = None
        try:
            yield
        finally:
            if not self._is_over:
                self._start()
