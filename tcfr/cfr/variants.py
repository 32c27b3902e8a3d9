"""The variants of CFR, as presets of one rule."""

import math
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import DTypeLike

from tcfr.cfr.rule import Rule, Schedule
from tcfr.cfr.schedules import Exponent, as_exponent, described, values_at, window_at
from tcfr.errors import ConfigError, suggest, whole_number

EXPONENTS = ("alpha", "beta", "gamma")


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

        def array(value: Any, dtype: DTypeLike = dtype) -> Any:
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
    parent = next((own for own in kind.__mro__ if own in VARIANTS.values()), Variant)
    settable = {field.name for field in fields(parent)}
    added = {field.name for field in fields(kind)} - settable
    for own in set(kind.__mro__) - set(parent.__mro__):
        # Without the decorator, the parent's `__init__` puts its own defaults back.
        allowed = settable if "__dataclass_fields__" in vars(own) else set()
        added |= {
            name for name in vars(own).keys() - allowed if not name.startswith(("__", "_abc"))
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
    return list(map(window_at, done)) if any(own.is_scheduled for own in variants) else None
