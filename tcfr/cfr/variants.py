"""The variants of CFR, as presets of one rule, and schedules for their exponents. Host code."""

import hashlib
import math
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, fields
from functools import cached_property
from numbers import Real
from typing import Any, ClassVar, Self, TypeAlias

import jax
import numpy as np
from numpy.typing import DTypeLike

from tcfr.cfr.minimizer import Rule, Schedule
from tcfr.errors import ConfigError, suggest, whole_number
from tcfr.form.layout import Floats

# A schedule is a function of the number of iterations that are done, as in optax.
Exponent: TypeAlias = float | Callable[[Any], Any]
_WINDOW = 1024
_LINEAR_KEYS = {"start", "end", "horizon"}
# Two functions are taken for the same schedule if they agree at these counts.
_FINGERPRINT = np.r_[np.arange(2**17), np.geomspace(2**17, 2**30, 4096).astype(int)]
EXPONENTS = ("alpha", "beta", "gamma")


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


def _refuse_tracer(key: str, given: object) -> None:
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


def described(value: object) -> Any:
    """A setting's value as plain data. A function is told by its first value and a fingerprint."""
    if isinstance(value, _Function):
        return {"start": float(f"{value(np.array([0]))[0]:.6g}"), "function": value.fingerprint}
    return asdict(value) if isinstance(value, LinearSchedule) else value


def in_short(value: object) -> str:
    """What `described` gave, for a table's cell or a legend."""
    if isinstance(value, Mapping) and "function" in value:
        return f"from {value['start']:g} (function {value['function'][:4]})"
    if isinstance(value, Mapping) and "horizon" in value:
        return f"{value['start']:g} to {value['end']:g} over {value['horizon']}"
    if isinstance(value, Mapping):
        return " ".join(f"{key}={in_short(item)}" for key, item in value.items())
    return f"{value:g}" if isinstance(value, float) else "" if value is None else str(value)


def window_at(done: int) -> range:
    """The counts of iterations whose exponents a device holds, once `done` are done."""
    return range(done - done % _WINDOW, done - done % _WINDOW + _WINDOW)


def within_windows(counts: Any, done: Sequence[int], windows: Sequence[range] | None) -> Any:
    """`counts` of further iterations, each cut to the end of its window."""
    if windows is None:
        return counts
    return np.minimum(counts, np.subtract([window.stop for window in windows], done))


@dataclass(frozen=True, kw_only=True)
class Variant:
    """What all variants share.

    Attributes:
      gamma: iteration t has weight t^gamma in the average strategy. Like alpha and beta, it may be
        a schedule: a `LinearSchedule`, or any function of the number of iterations that are done.
      alternating: each player responds to the new strategies of those before. If false, all
        players are updated against the same strategies.
    """

    name: ClassVar[str]
    predictive: ClassVar[bool] = False
    _floored: ClassVar[bool] = False
    _offset: ClassVar[float] = 1.0
    _fixed_exponent: ClassVar[float] = math.inf  # alpha and beta, where they cannot be set

    gamma: Exponent = 0.0
    alternating: bool = True

    def __new__(cls, *unnamed: Any, **settings: Any) -> Self:
        known = [field.name for field in fields(cls)]
        if unnamed:
            raise ConfigError(f"Name each setting, as in {cls.__name__}(gamma=2).")
        for key in settings.keys() - known:
            owners = [other for other, having in VARIANTS.items() if hasattr(having, key)]
            hint = f"It belongs to {', '.join(owners)}." if owners else suggest(key, known)
            raise ConfigError(f"The variant {cls.name} has no {key}. {hint}")
        return super().__new__(cls)

    def __post_init__(self) -> None:
        for key, value in self._exponents().items():
            object.__setattr__(self, key, as_exponent(key, value))
        if not isinstance(self.alternating, bool):
            raise ConfigError(f"alternating must be true or false, not {self.alternating!r}.")

    def _exponents(self) -> dict[str, Exponent]:
        return {key: getattr(self, key) for key in EXPONENTS if hasattr(self, key)}

    @property
    def is_scheduled(self) -> bool:
        return any(map(callable, self._exponents().values()))

    @property
    def is_floored(self) -> bool:
        return self._floored

    def table(self) -> dict[str, Any]:
        """The keys of a `[solver]` table that choose this variant."""
        return {"variant": self.name, **self._exponents(), "alternating": self.alternating}

    def setting(self) -> dict[str, Any]:
        """`table` as plain data."""
        return {key: described(value) for key, value in self.table().items()}

    def rule(self, dtype: DTypeLike = "float32", iterations: int | None = None) -> Rule:
        """The pytree that the pure functions take.

        Args:
          iterations: how far to follow a schedule, after which its last value holds.
        """
        if not self.is_scheduled:
            return self.rule_for(dtype, None, 1)
        count = whole_number("With a schedule, iterations", iterations, 1, 10**8, ConfigError)
        return self.rule_for(dtype, range(count), count)

    def rule_for(self, dtype: DTypeLike, window: range | None, cap: int) -> Rule:
        """The rule, scheduled for the counts of iterations in `window` that are under `cap`."""

        def array(value: object, dtype: DTypeLike = dtype) -> Any:
            with np.errstate(over="ignore"):
                return np.asarray(value, dtype)

        alpha = getattr(self, "alpha", self._fixed_exponent)
        given = {"alpha": alpha, "beta": getattr(self, "beta", alpha), "gamma": self.gamma}
        done = np.minimum(window or [0], cap - 1)
        exponents = array(np.stack([values_at(*pair, done) for pair in given.items()], axis=1))
        return Rule(
            alpha=array(exponents[0, 0]),
            beta=array(exponents[0, 1]),
            gamma=array(exponents[0, 2]),
            offset=array(self._offset),
            floor=array(0 if self._floored else -math.inf),
            simultaneous=array(not self.alternating, bool),
            schedule=Schedule(array(window.start, np.int32), exponents) if window else None,
            predictive=self.predictive,
        )


@dataclass(frozen=True, kw_only=True)
class CFR(Variant):
    """Counterfactual regret minimisation (Zinkevich et al. 2007)."""

    name = "cfr"


@dataclass(frozen=True, kw_only=True)
class CFRPlus(Variant):
    """CFR+ (Tammelin 2014): regrets are floored at zero."""

    name = "cfr+"
    _floored = True
    gamma: Exponent = 1.0


@dataclass(frozen=True, kw_only=True)
class LinearCFR(Variant):
    """Linear CFR (Brown and Sandholm 2019): iteration t has weight t."""

    name = "linear"
    _fixed_exponent = 1.0
    gamma: Exponent = 1.0


@dataclass(frozen=True, kw_only=True)
class DCFR(Variant):
    """Discounted CFR (Brown and Sandholm 2019).

    Positive regrets are scaled by t^alpha / (t^alpha + 1), and the others likewise with beta.
    An exponent of +inf keeps them whole, and -inf forgets them.
    """

    name = "dcfr"
    alpha: Exponent = 1.5
    beta: Exponent = 0.0
    gamma: Exponent = 2.0


@dataclass(frozen=True, kw_only=True)
class DCFRPlus(Variant):
    """DCFR+ (Xu et al. 2022): regrets are discounted and floored."""

    name = "dcfr+"
    _floored = True
    _offset = 1.5
    alpha: Exponent = 1.5
    gamma: Exponent = 4.0


@dataclass(frozen=True, kw_only=True)
class PCFRPlus(Variant):
    """Predictive CFR+ (Farina, Kroer and Sandholm 2021): the last regret is expected again."""

    name = "pcfr+"
    predictive = True
    _floored = True
    gamma: Exponent = 2.0


@dataclass(frozen=True, kw_only=True)
class PDCFRPlus(Variant):
    """Predictive discounted CFR+ (Xu et al. 2024)."""

    name = "pdcfr+"
    predictive = True
    _floored = True
    alpha: Exponent = 2.3
    gamma: Exponent = 5.0


VARIANTS: dict[str, type[Variant]] = {
    preset.name: preset for preset in (CFR, CFRPlus, LinearCFR, DCFR, DCFRPlus, PCFRPlus, PDCFRPlus)
}


def variant_named(name: str, **settings: Any) -> Variant:
    """The variant that `name` means in text, with `settings` in the place of its defaults."""
    preset = VARIANTS.get(name.strip().lower())
    if preset is None:
        raise ConfigError(f"Unknown variant {name!r}. Choose from {', '.join(VARIANTS)}.")
    return preset(**settings)


def checked_variant(given: object) -> Variant | str:
    """A variant as the user gave it: an object, or a name to go with the config's exponents."""
    if isinstance(given, type) and issubclass(given, Variant):
        given = given()
    if isinstance(given, str):
        return given.strip().lower()
    if not isinstance(given, Variant):
        raise ConfigError(f"variant must be one such as tcfr.DCFR() or 'cfr+', not {given!r}.")
    if type(given) not in VARIANTS.values():
        _check_only_sets_numbers(type(given))
    return given


def _check_only_sets_numbers(kind: type[Variant]) -> None:
    """A checkpoint holds a variant's name and numbers, and nothing else of a subclass."""
    parent = next((base for base in kind.__mro__ if base in VARIANTS.values()), Variant)
    settable = {field.name for field in fields(parent)}
    added = {field.name for field in fields(kind)} - settable
    for base in set(kind.__mro__) - set(parent.__mro__):
        # Without the decorator, the parent's `__init__` puts its own defaults back.
        allowed = settable if "__dataclass_fields__" in vars(base) else set()
        added |= {
            name for name in vars(base).keys() - allowed if not name.startswith(("__", "_abc"))
        }
    if added or parent is Variant:
        raise ConfigError(
            f"{kind.__name__} is a subclass of {parent.__name__}, and a solve would ignore its "
            f"{', '.join(sorted(added)) or 'rule'}. Pass a built-in variant with your numbers, "
            "such as tcfr.DCFR(alpha=2), or drive tcfr.step with a rule of your own."
        )
    warnings.warn(
        f"{kind.__name__} is a subclass, so it runs and is saved as {parent.__name__}, with the "
        "subclass's numbers.",
        stacklevel=1,
    )


def windows_due(variants: Iterable[Variant], done: Sequence[int]) -> list[range] | None:
    """The part of each one's schedule that comes next; None if none has any."""
    return list(map(window_at, done)) if any(variant.is_scheduled for variant in variants) else None
