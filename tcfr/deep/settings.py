"""The `[solver]` table of Deep CFR."""

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from tcfr.cfr.variants import EXPONENTS
from tcfr.errors import ConfigError
from tcfr.runs.settings import SAMPLING_KEYS, Count, Number, SolverSettings

_OWN = ("traversals", "pruning", "prune_after", "prune_threshold", "prune_probability")


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, int) else value


class DeepSettings(SolverSettings):
    hidden: Annotated[tuple[Annotated[Count, Field(le=65_536)], ...], BeforeValidator(_listed)] = (
        128,
        128,
    )
    network: Any = None
    per_round: bool = False
    buffer_size: Count = 1_000_000
    batch_size: Annotated[Count, Field(le=2**20)] = 512
    steps: Count = 64
    average_steps: Count = 32
    learning_rate: Annotated[Number, Field(gt=0, le=1)] = 1e-3
    reinitialise_every: Count | None = None
    reinitialise_steps: Count | None = None

    def lack_for(self, key: str) -> str | None:
        if key not in _OWN:
            return "is for tables, not for Deep CFR"
        return "needs pruning" if key.startswith("prune_") and not self.pruning else None

    @model_validator(mode="after")
    def _check_keys(self) -> Self:
        if self.sampling not in (None, "external"):
            raise ConfigError("sampling must be external for Deep CFR.")
        if self.pruning not in (None, "regret"):
            raise ConfigError("pruning must be regret for Deep CFR.")
        if self.dtype != "float32":
            raise ConfigError("dtype must be float32 for Deep CFR.")
        fixed = (self.variant or "linear", self.alternating, *(getattr(self, k) for k in EXPONENTS))
        if fixed != ("linear", True, None, None, None):
            raise ConfigError(
                "variant, alpha, beta, gamma and alternating cannot be set for Deep CFR, which "
                "weights iterations linearly and updates players in turn."
            )
        if self.reinitialise_steps and not self.reinitialise_every:
            raise ConfigError("reinitialise_steps needs reinitialise_every.")
        if self.network is not None and "hidden" in self.model_fields_set:
            raise ConfigError("hidden is for the built-in network, and network replaces that.")
        for key in SAMPLING_KEYS:
            if key not in _OWN and getattr(self, key):
                raise ConfigError(f"{key} {self.lack_for(key)}.")
        return self
