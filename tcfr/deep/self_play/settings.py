"""The `[solver]` table of self-play."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from tcfr.deep.settings import NetworkSettings
from tcfr.runs.settings import Count, Number, Whole, lowered


class SelfPlaySettings(NetworkSettings):
    episodes: Annotated[Count, Field(le=2**20)] = 256
    temperature: Annotated[Number, Field(ge=0, lt=1e30)] = 0.1
    strength: Annotated[Number, Field(gt=0, lt=1e30)] = 4.0
    update: Annotated[Literal["next", "backward", "outcome"], BeforeValidator(lowered)] = "next"
    opening: Annotated[Whole, Field(ge=0, le=10_000)] = 4
    steps: Count = 16
