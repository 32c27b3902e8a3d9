"""The `[solver]` table of the method `resolve`."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, ValidationInfo, field_validator, model_validator

from tcfr.deep.settings import NetworkSettings, Widths
from tcfr.errors import ConfigError, suggest, whole_number
from tcfr.runs.settings import Count, Number, lowered
from tcfr_abstraction.sizes import SizeSettings

PARTS = 1000  # the iterations that the pipeline is cut into
_MOST = 10**8
_Iterations = Annotated[Count, Field(le=100_000)]


class ResolveSettings(NetworkSettings, SizeSettings):
    leaves: Annotated[Literal["network", "exact"], BeforeValidator(lowered)] = "network"
    leaf_iterations: _Iterations = 200
    predict: Annotated[Literal["ev", "cfv"], BeforeValidator(lowered)] = "ev"
    buckets: Annotated[Count, Field(ge=3, le=3000)] = 48
    samples: Any = 2048
    data_batch: Annotated[Count, Field(ge=8, multiple_of=4, le=2**16)] = 32
    data_per_board: Count | None = None
    data_hands: Annotated[Count, Field(ge=16)] = 256
    data_boards: Annotated[Count, Field(le=1024)] = 16
    data_iterations: _Iterations = 100
    hidden: Widths = (32, 128)
    steps: Any = 4000
    batch_size: Annotated[Count, Field(le=2**20)] = 64
    learning_rate: Annotated[Number, Field(gt=0, le=1)] = 3e-3
    resolve_boards: Annotated[Count, Field(le=22_100)] = 64
    resolve_iterations: _Iterations = 200

    @field_validator("samples", "steps", mode="before")
    @classmethod
    def _read_counts(cls, value: Any, field: ValidationInfo) -> Any:
        key = str(field.field_name)
        if not isinstance(value, Mapping):
            return whole_number(key, value, 1, _MOST, ConfigError)
        return {
            str(street).lower(): whole_number(f"{key}.{street}", count, 0, _MOST, ConfigError)
            for street, count in value.items()
        }

    @model_validator(mode="after")
    def _check_boards(self) -> Self:
        if self.data_batch % self.per_board or self.data_batch < 2 * self.per_board:
            raise ConfigError(
                f"data_batch must be data_per_board, which is {self.per_board}, times 2 or more."
            )
        return self

    @property
    def per_board(self) -> int:
        """The situations that share a board, whose survey is the dear part of drawing one."""
        return self.data_per_board or 4

    @property
    def cap(self) -> int:
        return min(self.iterations or PARTS, PARTS)

    def by_street(self, key: str, streets: list[str]) -> list[int]:
        """A table leaves a street that it does not name at the key's default."""
        given = getattr(self, key)
        if not isinstance(given, Mapping):
            return [given] * len(streets)
        for street in given.keys() - set(streets):
            raise ConfigError(f"{key} has no street {street!r} here. {suggest(street, streets)}")
        return [given.get(street, type(self).model_fields[key].default) for street in streets]
