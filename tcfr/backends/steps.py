"""A built-in variant of regret matching as the native kernels take it: its tables and numbers."""

from functools import lru_cache
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from tcfr.cfr.compression import average_factors, dither_at
from tcfr.cfr.minimizer import RegretMinimizer, code_of, rule_for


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


@lru_cache(maxsize=64)
def steps_in(
    window: range, variant: RegretMinimizer, cap: int, head_start: int, compress: bool
) -> NDArray[np.float32]:
    """A `Step` of `cpu/decision.h` for the iteration that follows each count in `window`.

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
