"""Hold Ctrl-C and SIGTERM back until the run has been saved."""

import signal
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from types import TracebackType
from typing import Any, Self

from tcfr.cfr import hosts
from tcfr.runs.solution import Solution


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
