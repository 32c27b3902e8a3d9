"""K-means under the L1 distance, on the device."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from tcfr.cfr.compiling import compile_for
from tcfr.cfr.hardware import own_device, precision
from tcfr.form.layout import Floats, Indices
from tcfr.form.rows import add_rows, materialise, transposed

_ROUNDS = 25
_RUN = 2048  # points that stay in a CPU's cache


def _distances(columns: Array, centre: Array) -> Array:
    return materialise(jnp.abs(columns - centre[:, None]).sum(0))


def nearest(centres: Array, points: Array) -> Array:
    """`[N]`: the first of the `[K, D]` centres that are nearest to each of `[N, D]` points."""

    def among(points: Array) -> Array:
        columns = transposed(points)

        def compare(number: Array, best: Any) -> Any:
            own = _distances(columns, centres[number])
            return jnp.minimum(own, best[0]), jnp.where(own < best[0], number, best[1])

        start = jnp.full(len(points), jnp.inf, points.dtype), jnp.zeros(len(points), jnp.int32)
        found: Array = lax.fori_loop(jnp.int32(0), jnp.int32(len(centres)), compare, start)[1]
        return found

    def in_runs(points: Array) -> Array:
        size = -(-len(points) // -(-len(points) // _RUN))
        runs = jnp.pad(points, ((0, -len(points) % size), (0, 0))).reshape(
            -1, size, points.shape[1]
        )
        return jnp.ravel(lax.map(among, runs))[: len(points)]

    labels: Array = lax.platform_dependent(points, cpu=in_runs, default=among)
    return labels


def fitted(points: Array, uniforms: Array) -> tuple[Array, Array]:
    """A centre for each of `uniforms`, by k-means++ and Lloyd's rounds; and each point's own."""
    columns = transposed(points)

    def draw(distances: Array, uniform: Array) -> tuple[Array, Array]:
        until = jnp.cumsum(jnp.minimum(distances, 1e6) ** 2)
        centre = points[jnp.minimum(jnp.sum(until <= uniform * until[-1]), len(points) - 1)]
        return jnp.minimum(distances, _distances(columns, centre)), centre

    def move(_: Array, centres: Array) -> Array:
        labels = nearest(centres, points)
        counts = add_rows(jnp.zeros(len(centres)), labels, jnp.ones(len(points)))[:, None]
        sums = add_rows(jnp.zeros_like(centres), labels, points)
        return jnp.where(counts > 0, sums / counts, centres)

    centres = lax.scan(draw, jnp.full(len(points), jnp.inf, points.dtype), uniforms)[1]
    centres = lax.fori_loop(0, _ROUNDS, move, centres)
    return centres, nearest(centres, points)


def clustered(points: Any, count: int, generator: np.random.Generator) -> tuple[Floats, Indices]:
    with precision("float32"):
        arguments = points.astype(np.float32), generator.random(count, np.float32)
        placed = jax.device_put(arguments, own_device())
        centres, labels = jax.device_get(compile_for(fitted, *placed)(*placed))
    return centres, labels
