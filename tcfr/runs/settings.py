"""The tables of a config. `[solver]` and `[run]` are also the arguments of `tcfr.solve`."""

import math
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypedDict

from pydantic import (
    BaseModel,
    BeforeValidator,
    ByteSize,
    ConfigDict,
    Field,
    ValidationError,
    field_validator,
)

from tcfr.cfr.evaluation import dtype_name
from tcfr.cfr.variants import Variant, variant_named
from tcfr.errors import ConfigError, suggest
from tcfr.form.compiled import CompiledGame
from tcfr.text_file import as_path

DEFAULT_ITERATIONS = 1000
DEFAULT_ITERATIONS_WITH_TARGET = 100_000


def _not_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("must be a number")
    return value


def _lowered(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _path(value: Any) -> Path:
    try:
        return as_path(value, ConfigError)
    except ConfigError:
        raise ValueError("must be a path") from None


_Path = Annotated[Path, BeforeValidator(_path)]
_Number = Annotated[float, BeforeValidator(_not_boolean)]
_Count = Annotated[int, BeforeValidator(_not_boolean), Field(ge=1, lt=2**31)]


class Table(BaseModel):
    """A table of a config. Its mistakes are reported together, each with its key."""

    model_config = ConfigDict(extra="forbid", frozen=True, populate_by_name=True)

    @classmethod
    def checked(cls, values: Mapping[str, Any], prefix: str = "") -> Self:
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            faults = []
            for fault in error.errors():
                key = str(fault["loc"][0])
                if fault["type"] == "extra_forbidden":
                    faults.append(f"Unknown key {prefix}{key}. {suggest(key, cls.model_fields)}")
                elif fault["type"] == "missing":
                    faults.append(f"{prefix}{key} is missing.")
                elif isinstance(cause := fault.get("ctx", {}).get("error"), ConfigError):
                    faults.append(f"{prefix}{cause}")
                else:
                    reason = fault["msg"].removeprefix("Value error, ").replace("Input s", "s")
                    faults.append(f"{prefix}{key} {reason}, but it is {fault['input']!r}.")
            raise ConfigError("\n".join(faults)) from None


class SolverSettings(Table):
    """What decides the result."""

    method: Annotated[Literal["cfr"], BeforeValidator(_lowered)] = "cfr"
    variant: str | None = None  # the game's default
    alpha: _Number | None = None
    beta: _Number | None = None
    gamma: _Number | None = None
    alternating: bool = True
    dtype: Annotated[str, BeforeValidator(dtype_name)] = "float32"
    iterations: _Count | None = None
    target: float | str | None = None  # in payoff units, or a text such as "0.1%" of the pot
    seed: int = 0  # exact CFR draws nothing at random

    @field_validator("target", mode="before")
    @classmethod
    def _read_target(cls, value: Any) -> Any:
        if value is None:
            return None
        is_percent = isinstance(value, str) and value.strip().endswith("%")
        try:
            number = float(value.strip()[:-1] if is_percent else _not_boolean(value))
        except (TypeError, ValueError):
            number = math.nan
        if not 0 <= number < math.inf:
            raise ValueError("must be a number of at least 0, or a share of the pot such as '0.1%'")
        return f"{number!r}%" if is_percent else number

    @property
    def cap(self) -> int:
        usual = DEFAULT_ITERATIONS if self.target is None else DEFAULT_ITERATIONS_WITH_TARGET
        return self.iterations or usual

    def variant_for(self, game: CompiledGame) -> Variant:
        given = self.model_dump(
            include={"alpha", "beta", "gamma", "alternating"}, exclude_none=True
        )
        return variant_named(
            game.default_variant if self.variant is None else self.variant, **given
        )

    def target_for(self, game: CompiledGame) -> float | None:
        """The target in the game's payoff units."""
        if not isinstance(self.target, str):
            return self.target
        if game.pot is None:
            raise ConfigError(
                f"The target {self.target} is a share of the pot, but {game.name} has no pot. "
                "Give a number in payoff units."
            )
        return game.pot * float(self.target[:-1]) / 100


class RunSettings(Table):
    """Where a solve runs, and how often it is looked at and saved."""

    out: _Path | None = None
    device: Annotated[Literal["cpu", "gpu", "tpu"] | None, BeforeValidator(_lowered)] = None
    max_memory: ByteSize | None = None
    evaluate_every: _Count | None = None
    checkpoint_every: _Count | None = None
    checkpoint_seconds: Annotated[_Number, Field(gt=0)] = 60.0
    keep: _Count = 3


class BatchSettings(Table):
    """Where the games of a batch are listed."""

    table: _Path


class RunOptions(TypedDict, total=False):
    """`RunSettings` as keyword arguments."""

    out: str | os.PathLike[str] | None
    device: str | None
    max_memory: int | str | None
    evaluate_every: int | None
    checkpoint_every: int | None
    checkpoint_seconds: float
    keep: int
