"""The variants of CFR, as presets of one rule."""

import math
from dataclasses import dataclass, fields
from numbers import Real
from typing import TYPE_CHECKING, Any, ClassVar, Self

from tcfr.errors import ConfigError, suggest

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

    from tcfr.cfr.rule import Rule


@dataclass(frozen=True, kw_only=True)
class Variant:
    """What all variants share.

    Attributes:
      gamma: iteration t has weight t^gamma in the average strategy.
      alternating: each player responds to the new strategies of those before. If false, all
        players are updated against the same strategies.
    """

    name: ClassVar[str]
    predictive: ClassVar[bool] = False
    _floored: ClassVar[bool] = False
    _offset: ClassVar[float] = 1.0
    _fixed_exponent: ClassVar[float] = math.inf  # alpha and beta, where they cannot be set

    gamma: float = 0.0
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
        for key, value in self._numbers().items():
            if not isinstance(value, Real) or isinstance(value, bool) or math.isnan(value):
                raise ConfigError(f"{key} must be a number, not {value!r}.")
            object.__setattr__(self, key, float(value))
        if not 0 <= self.gamma < math.inf:
            raise ConfigError(f"gamma must be finite and not negative, but it is {self.gamma}.")
        if not isinstance(self.alternating, bool):
            raise ConfigError(f"alternating must be true or false, not {self.alternating!r}.")

    def _numbers(self) -> dict[str, float]:
        return {key: getattr(self, key) for key in ("alpha", "beta", "gamma") if hasattr(self, key)}

    def setting(self) -> dict[str, Any]:
        """The keys of a `[solver]` table that choose this variant."""
        return {"variant": self.name, **self._numbers(), "alternating": self.alternating}

    def rule(self, dtype: "DTypeLike" = "float32") -> "Rule":
        """The pytree that the pure functions take."""
        import numpy as np

        from tcfr.cfr.rule import Rule

        def scalar(value: float, dtype: "DTypeLike" = dtype) -> Any:
            with np.errstate(over="ignore"):
                return np.asarray(value, dtype)

        alpha = getattr(self, "alpha", self._fixed_exponent)
        return Rule(
            alpha=scalar(alpha),
            beta=scalar(getattr(self, "beta", alpha)),
            gamma=scalar(self.gamma),
            offset=scalar(self._offset),
            floor=scalar(0 if self._floored else -math.inf),
            simultaneous=scalar(not self.alternating, bool),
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
    gamma: float = 1.0


@dataclass(frozen=True, kw_only=True)
class LinearCFR(Variant):
    """Linear CFR (Brown and Sandholm 2019): iteration t has weight t."""

    name = "linear"
    _fixed_exponent = 1.0
    gamma: float = 1.0


@dataclass(frozen=True, kw_only=True)
class DCFR(Variant):
    """Discounted CFR (Brown and Sandholm 2019).

    Positive regrets are scaled by t^alpha / (t^alpha + 1), and the others likewise with beta.
    An exponent of +inf keeps them whole, and -inf forgets them.
    """

    name = "dcfr"
    alpha: float = 1.5
    beta: float = 0.0
    gamma: float = 2.0


@dataclass(frozen=True, kw_only=True)
class DCFRPlus(Variant):
    """DCFR+ (Xu et al. 2022): regrets are discounted and floored."""

    name = "dcfr+"
    _floored = True
    _offset = 1.5
    alpha: float = 1.5
    gamma: float = 4.0


@dataclass(frozen=True, kw_only=True)
class PCFRPlus(Variant):
    """Predictive CFR+ (Farina, Kroer and Sandholm 2021): the last regret is expected again."""

    name = "pcfr+"
    predictive = True
    _floored = True
    gamma: float = 2.0


@dataclass(frozen=True, kw_only=True)
class PDCFRPlus(Variant):
    """Predictive discounted CFR+ (Xu et al. 2024)."""

    name = "pdcfr+"
    predictive = True
    _floored = True
    alpha: float = 2.3
    gamma: float = 5.0


VARIANTS: dict[str, type[Variant]] = {
    preset.name: preset for preset in (CFR, CFRPlus, LinearCFR, DCFR, DCFRPlus, PCFRPlus, PDCFRPlus)
}


def variant_named(name: str, **settings: Any) -> Variant:
    """The variant that `name` means in text, with `settings` in the place of its defaults."""
    preset = VARIANTS.get(name.strip().lower())
    if preset is None:
        raise ConfigError(f"Unknown variant {name!r}. Choose from {', '.join(VARIANTS)}.")
    return preset(**settings)
