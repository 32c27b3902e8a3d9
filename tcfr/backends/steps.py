"""A built-in variant of regret matching as the native kernels take it: its tables and numbers."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from tcfr.backends.backend import member_problems
from tcfr.cfr.compression import AVERAGES, REGRETS, average_factors, dither_at
from tcfr.cfr.minimizer import RegretMinimizer, code_of, rule_for
from tcfr.cfr.problem import ExactProblem
from tcfr.cfr.schedules import into_window, window_at
from tcfr.form.layout import Indices


class TableFormat(NamedTuple):
    is_compressed: bool
    is_predictive: bool

    @classmethod
    def of(cls, variant: RegretMinimizer, compress: bool = False) -> Self:
        return cls(compress, len(code_of(variant).signature.names) > 1)

    @property
    def kinds(self) -> int:
        return 2 + self.is_predictive

    @property
    def itemsize(self) -> int:
        return 2 if self.is_compressed else 4

    @property
    def dtypes(self) -> tuple[np.dtype[Any], ...]:
        """Of the regrets, the averages, and any predictions."""
        if self.is_compressed:
            return (REGRETS, AVERAGES, REGRETS)[: self.kinds]
        return (np.dtype(np.float32),) * self.kinds


class StepTable:
    """`steps_in` for each member's present window. Members that are alike share their rows.

    Attributes:
      rows: `[windows * their length, 8]`.
    """

    def __init__(self, problems: Sequence[ExactProblem]) -> None:
        keys = [(each.variant, each.cap, each.head_start, each.compress) for each in problems]
        self._settings = list(dict.fromkeys(keys))
        places = {key: place for place, key in enumerate(self._settings)}
        self._setting_of = np.take([places[key] for key in keys], member_problems(problems))
        self._window_starts: Indices = np.full(len(self._setting_of), -1)

    def move_to(self, done: Indices) -> bool:
        """To the windows of `[members]` counts of iterations. Returns whether `rows` changed."""
        if np.array_equal(starts := done - into_window(done), self._window_starts):
            return False
        pairs, block = distinct_windows(self._setting_of, starts)
        blocks = [steps_in(window, *self._settings[setting]) for setting, window in pairs]
        self.rows, self._window_starts = np.concatenate(blocks), starts
        self._offsets: Indices = block * len(blocks[0]) - starts
        return True

    def next_rows(self, done: Indices) -> Indices:
        """`[members]`: the row of each one's next iteration. Those of later ones follow it."""
        return self._offsets + done


def distinct_windows(kinds: Indices, done: Indices) -> tuple[list[tuple[int, range]], Indices]:
    """The distinct pairs of a member's kind and its `window_at`, and which pair each member has."""
    count = int(kinds.max()) + 1
    keys, which = np.unique((done - into_window(done)) * count + kinds, return_inverse=True)
    return [(key % count, window_at(key // count)) for key in keys.tolist()], which


@lru_cache(maxsize=64)
def steps_in(
    window: range, variant: RegretMinimizer, cap: int, head_start: int, compress: bool
) -> NDArray[np.float32]:
    """A `Step` of `step.h` for the iteration that follows each count in `window`.

    These are the numbers of `Rule.at` and `Variant.discounts`, which would take longer to compile
    than a river takes to solve.
    """
    rule = rule_for(variant, "float64", window, cap)
    assert rule.schedule is not None
    numbers = dict(zip(rule.code.traced, np.transpose(rule.schedule.numbers[1:]), strict=True))
    iterations = np.arange(window.start + 1, window.stop + 1)
    t = iterations + float(head_start)

    def discount(time: Any, exponent: Any) -> Any:
        with np.errstate(over="ignore"):
            factor = 1 / (1 + numbers["_offset"] * np.maximum(time, 1) ** -exponent)
        return np.where(time > 0, np.where(np.isfinite(exponent), factor, exponent > 0), 1)

    alpha, beta = numbers["alpha"], numbers["beta"]
    decay = np.where(t > 1, -np.expm1(numbers["gamma"] * np.log1p(-1 / np.maximum(t, 2))), 0)
    columns = (
        *(discount(t - 1, alpha), discount(t - 1, beta), discount(t, alpha)),
        *(numbers["_floor"], numbers["_trust"]),
        *(average_factors(t, decay) if compress else (decay, np.ones_like(t))),
        dither_at(iterations),
    )
    return np.stack(columns, axis=1, dtype=np.float32)
