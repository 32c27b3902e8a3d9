"""Where a solve's time goes."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from tcfr.cfr.hardware import precision

PHASES = ("build", "jit", "iterate", "evaluate")


class Stopwatch:
    """Counts the `seconds` that are spent on each of `PHASES`."""

    def __init__(self, dtype: str) -> None:
        self.dtype, self.seconds = dtype, dict.fromkeys(PHASES, 0.0)

    @contextmanager
    def timed(self, phase: str) -> Iterator[None]:
        """A context that also has JAX work in `dtype`."""
        started = time.perf_counter()
        with precision(self.dtype):
            yield
        self.seconds[phase] += time.perf_counter() - started
