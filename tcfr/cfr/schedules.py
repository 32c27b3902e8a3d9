"""Exponents that change with the iteration. Host code: the solver is handed their values."""

import hashlib
import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import cached_property
from numbers import Real
from typing import Any, TypeAlias

import jax
import numpy as np

from tcfr.errors import ConfigError, whole_number
from tcfr.form.layout import (
    Floats,
)

# A schedule is a function of the number of iterations that are done, as in optax.
Exponent: TypeAlias = float | Callable[[Any], Any]

_WINDOW = 1024
_LINEAR_KEYS = {"start", "end", "horizon"}
# Two functions are taken for the same schedule if they agree at these counts.
_FINGERPRINT = np.r_[np.arange(2**17), np.geomspace(2**17, 2**30, 4096).astype(int)]


@dataclass(frozen=True)
class LinearSchedule:
    """`start` at the first iteration, and `end` from when `horizon` iterations are done."""

    start: float
    end: float
    horizon: int

    def __post_init__(self) -> None:
        for key in ("start", "end"):
            _refuse_tracer(key, value := getattr(self, key))
            if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
                raise ConfigError(f"{key} of a schedule must be a finite number, not {value!r}.")
            object.__setattr__(self, key, float(value))
        horizon = whole_number("horizon of a schedule", self.horizon, 1, 2**31 - 1, ConfigError)
        object.__setattr__(self, "horizon", horizon)

    def __call__(self, done: Any) -> Any:
        return self.start + (self.end - self.start) * np.minimum(done / self.horizon, 1)


@dataclass(frozen=True)
class _Function:
    """A user's own schedule."""

    function: Callable[[Any], Any]

    def __call__(self, done: Any) -> Any:
        with suppress(Exception):  # it may take only one number at a time
            if (values := np.asarray(self.function(done), float)).shape == done.shape:
                return values
        try:
            return np.array([float(self.function(count)) for count in done.tolist()])
        except Exception as error:
            raise ConfigError(
                "A schedule must give a number for each count of iterations from 0, but this one "
                f"failed: {type(error).__name__}: {error}"
            ) from error

    @cached_property
    def fingerprint(self) -> str:
        try:
            values = self(_FINGERPRINT)
        except ConfigError:  # a list of values may end where the run does
            values = []
            with suppress(Exception):
                for count in _FINGERPRINT.tolist():
                    values.append(float(self.function(count)))
        with np.errstate(over="ignore"):
            return hashlib.sha256(np.asarray(values, "<f4").tobytes()).hexdigest()[:12]


def _refuse_tracer(key: str, given: Any) -> None:
    """Read as a plain number, it would have a gradient of zero."""
    if isinstance(given, jax.core.Tracer):
        raise ConfigError(
            f"{key} is traced by jax.grad, jit or vmap, and a variant holds plain numbers. Make "
            "the rule first, and trace that: dataclasses.replace(variant.rule(), gamma=g)."
        )


def as_exponent(key: str, given: Any) -> Exponent:
    """A number, a schedule, or the table of a linear one, checked."""
    _refuse_tracer(key, given)
    if isinstance(given, Mapping):
        if set(given) != _LINEAR_KEYS:
            raise ConfigError(
                f"{key} as a schedule is {{ start = 1, end = 3, horizon = 1000 }}, with all three "
                f"keys, not {dict(given)!r:.80}."
            )
        given = LinearSchedule(**given)
    if callable(given):
        schedule = given if isinstance(given, LinearSchedule | _Function) else _Function(given)
        values_at(key, schedule, np.array([0, getattr(schedule, "horizon", 0)]))
        return schedule
    given = given.item() if getattr(given, "shape", None) == () else given
    if isinstance(given, bool) or not isinstance(given, Real):
        hint = " A list of values belongs in [sweep]." * isinstance(given, list)
        raise ConfigError(f"{key} must be a number or a schedule, not {given!r:.80}.{hint}")
    return float(values_at(key, given, np.array([0]))[0])


def values_at(key: str, exponent: Any, done: Any) -> Floats:
    """An exponent's values after each count of iterations in `done`."""
    try:
        values = exponent(done) if callable(exponent) else np.full(done.shape, float(exponent))
    except OverflowError:
        values = np.full(done.shape, math.nan)
    valid = (values >= 0) & (values < math.inf) if key == "gamma" else ~np.isnan(values)
    if not valid.all():
        first = np.argmin(valid)
        when = f" at iteration {done[first] + 1:,}" if callable(exponent) else ""
        kind = "a number, finite and not negative" if key == "gamma" else "a number"
        raise ConfigError(f"{key} must be {kind}, but it is {values[first]}{when}.")
    return np.asarray(values)


def described(value: Any) -> Any:
    """A setting's value as plain data. A function is told by its first value and a fingerprint."""
    if isinstance(value, _Function):
        return {"start": float(f"{value(np.array([0]))[0]:.6g}"), "function": value.fingerprint}
    return asdict(value) if isinstance(value, LinearSchedule) else value


def in_short(value: Any) -> str:
    """What `described` gave, for a table's cell or a legend."""
    if isinstance(value, Mapping) and "function" in value:
        return f"from {value['start']:g} (function {value['function'][:4]})"
    if isinstance(value, Mapping) and "horizon" in value:
        return f"{value['start']:g} to {value['end']:g} over {value['horizon']}"
    if isinstance(value, Mapping):
        return " ".join(f"{key}={in_short(own)}" for key, own in value.items())
    return f"{value:g}" if isinstance(value, float) else "" if value is None else str(value)


def window_at(done: int) -> range:
    """The counts of iterations whose exponents a device holds, once `done` are done."""
    return range(done - done % _WINDOW, done - done % _WINDOW + _WINDOW)


def within_windows(counts: Any, done: Sequence[int], windows: Sequence[range] | None) -> Any:
    """`counts` of further iterations, each cut to the end of its window."""
    if windows is None:
        return counts
    return np.minimum(counts, np.subtract([window.stop for window in windows], done))
