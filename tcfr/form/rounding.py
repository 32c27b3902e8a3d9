"""Tell a number from the rounding error that is left where terms cancel.

Regret matching has no scale: between actions that tie exactly, it would follow an error of 1e-17.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array

_NOISE_IN_ULPS = 4


def denoised(total: Array, magnitude: Array) -> Array:
    """`total`, or zero where it is within rounding of a sum of terms of size `magnitude`."""
    noise = _NOISE_IN_ULPS * float(np.finfo(total.dtype).eps) * magnitude
    return jnp.where(jnp.abs(total) > noise, total, 0)


def tracks_magnitudes(numbers: Array) -> bool:
    """Whether to sum the sizes of terms beside the terms. That costs time, so only float64 does."""
    return bool(numbers.dtype == jnp.float64)
