"""The `[solver]` table of a blueprint."""

from collections.abc import Collection, Mapping
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, ValidationInfo, field_validator

from tcfr.errors import ConfigError
from tcfr.runs.settings import Count, Number, SolverSettings
from tcfr.subgame.gadgets import ALTERNATIVES, GADGETS, Gadget, one_of
from tcfr_abstraction.sizes import ALL_STREETS, SizeSettings

SOLVING_KEYS = ("alternatives", "street", "refine_iterations", "refine_target")
UNREFINED = ("blueprint", "translation")
_CHOICES: dict[str, Any] = {
    "refinement": [*UNREFINED, *GADGETS, "nested"],
    "gadget": GADGETS,
    "alternatives": ALTERNATIVES,
}


def _or_none(value: Any) -> Any:
    return None if value is False or str(value).strip().lower() == "none" else value


class BlueprintSettings(SizeSettings):
    without: Any = None
    buckets: Annotated[Any, BeforeValidator(_or_none)] = None
    deals: Annotated[Count, Field(le=2**27)] | None = None
    refinement: str | None = None
    gadget: str | None = None
    alternatives: str | None = None
    street: Any = None
    refine_iterations: Count | None = None
    refine_target: float | str | None = None
    seconds: Annotated[Number, Field(gt=0, lt=1e9)] | None = None
    _was_sampled: bool | None = None  # in the run that is resumed

    @property
    def was_sampled(self) -> bool | None:
        return self._was_sampled

    def as_begun(self, saved: Mapping[str, Any], now: Mapping[str, Any]) -> Self:
        if self._was_sampled is not None or ("sampling" in saved) == ("sampling" in now):
            return super().as_begun(saved, now)
        begun = self.model_copy()
        begun._was_sampled = "sampling" in saved
        return begun

    @field_validator(*_CHOICES, mode="before")
    @classmethod
    def _read_choice(cls, value: Any, field: ValidationInfo) -> Any:
        key = str(field.field_name)
        return None if value is None else one_of(key, value, _CHOICES[key])

    @field_validator("refine_target", mode="before")
    @classmethod
    def _read_refine_target(cls, value: Any) -> Any:
        return cls._read_target(value)

    def lack_for(self, key: str) -> str | None:
        return None  # whether the blueprint is sampled is known only with its game

    def own(self) -> dict[str, Any]:
        """Those of this class's keys that are set."""
        keys = (key for key in type(self).model_fields if key not in SolverSettings.model_fields)
        return {key: getattr(self, key) for key in keys if getattr(self, key) is not None}

    def refuse_all_but(self, keys: Collection[str], kind: str) -> None:
        for key in self.own().keys() - set(keys):
            raise ConfigError(f"{key} is set, but a blueprint of {kind} has no use for it.")

    def for_training(self, **usual: Any) -> SolverSettings:
        """The keys of plain CFR, with `usual` for those that are not set."""
        shared = self.model_fields_set & SolverSettings.model_fields.keys() - {"method"}
        shared -= {"sampling"} if self.sampling is None else set()
        return SolverSettings.checked(usual | {key: getattr(self, key) for key in shared})

    def for_gadgets(self, **more: Any) -> SolverSettings:
        goal = {"iterations": self.refine_iterations, "target": self.refine_target}
        return SolverSettings.checked(goal | {"dtype": self.dtype} | more)

    def first_solved(self) -> int:
        """The street from which an agent solves, counted from before the flop; 4 for none."""
        name = "turn" if self.street is None else str(self.street).lower()
        if name not in ALL_STREETS[2:]:
            raise ConfigError(f"street must be turn or river for an agent, not {self.street!r}.")
        return len(ALL_STREETS) if self.refinement in UNREFINED else ALL_STREETS.index(name)

    def nested_gadget(self) -> Gadget:
        """An off-tree wager often leaves a margin negative, and then Resolve concedes the least."""
        name = self.refinement if self.refinement in GADGETS else self.gadget
        return GADGETS[name or "reach_resolve"]
