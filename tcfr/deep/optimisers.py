"""The optimiser that a user has chosen: one of optax's by name, or any of their own."""

from functools import lru_cache
from typing import Any

import jax
import numpy as np
import optax

from tcfr.errors import ConfigError, cause_of, suggest
from tcfr.user_code import named_object

_TRIAL_STEPS = 4


def _as_given(given: Any) -> Any:
    if not isinstance(given, str):
        return given
    if ":" in given:
        return named_object(given, "optimiser")
    known = [name for name in optax.__all__ if name.islower()]
    if (name := given.strip().lower()) not in known:
        raise ConfigError(f"optax has no optimiser {given!r}. {suggest(name, known)}")
    return getattr(optax, name)


def has_own_rate(given: Any) -> bool:
    return isinstance(_as_given(given), optax.GradientTransformation)


@lru_cache(maxsize=16)
def optimiser_of(given: Any, rate: float) -> tuple[Any, str]:
    """A `GradientTransformation`, and the name by which a run knows it.

    An object has no name, so it is known by its state's types and by how far it goes in a trial.
    """
    found = _as_given(given)
    try:
        optimiser = found if has_own_rate(given) else found(rate)
        first, kinds, after = _trial(optimiser)
    except Exception as error:
        raise ConfigError(
            "optimiser must be an optax optimiser that needs only gradients and parameters, a "
            f"function from the learning rate to one, or its name. It fails: {cause_of(error)}"
        ) from error
    if isinstance(given, str) and ":" not in given:
        return optimiser, given.strip().lower()
    return optimiser, f"{kinds} {np.abs(after - first).sum():.4g}"


def _trial(optimiser: Any) -> tuple[Any, str, Any]:
    """Some parameters, the types in the optimiser's state, and the parameters after a few steps."""
    first = np.array([[1, -2], [3, 4]], np.float32) / 1000

    def step(carry: Any, number: Any) -> tuple[Any, None]:
        gradients = {"kernel": (first * 1000 + number) ** 3}
        updates, state = optimiser.update(gradients, carry[1], carry[0])
        return (optax.apply_updates(carry[0], updates), state), None

    start = {"kernel": first}, optimiser.init({"kernel": first})
    end = jax.lax.scan(step, start, np.arange(_TRIAL_STEPS, dtype=np.float32))[0]
    parts = jax.tree.leaves(start[1], lambda part: hasattr(part, "_fields"))
    return first, "+".join(type(part).__name__ for part in parts), np.asarray(end[0]["kernel"])
