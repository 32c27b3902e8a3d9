"""Equities of every hand, histograms of them, and k-means under the L1 distance. Device code."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from tcfr.engine import (
    Floats,
    Indices,
    add_rows,
    compile_for,
    local_device,
    materialise,
    precision,
    sum_of,
    take_rows,
    transpose_unfused,
)
from tcfr_games.holdem.cards.evaluator import strength

_ABOVE_ALL = np.iinfo(np.int32).max
_ROUNDS = 25
_CPU_BLOCK = 2048  # points that stay in a CPU's cache


class Holdings(NamedTuple):
    """The H hands that are left in a deck of C cards."""

    suits: Array  # [H, 4] each one's ranks
    by_card: Array  # [C - 1, C] the hands that hold each card
    places: Array  # [2, H] where each hand stands in that, flattened


def river_scores(ranking: str, holdings: Holdings, boards: Array) -> Array:
    """`[B, H]`: twice the hands that each beats, plus those that it ties; -1 if it cannot be held.

    Args:
      boards: `[B, 4]` ranks by suit.
    """

    def score_board(board: Array) -> Array:
        is_dead = sum_of(holdings.suits[:, suit] & board[suit] for suit in range(4)) > 0
        strengths = strength((holdings.suits[:, s] | board[s] for s in range(4)), ranking)
        strengths = materialise(jnp.where(is_dead, _ABOVE_ALL, strengths))
        ordered = jnp.sort(strengths)
        overall = sum_of(jnp.searchsorted(ordered, strengths, side) for side in ("left", "right"))
        alike = materialise(take_rows(strengths, holdings.by_card))
        under = (alike[:, None] < alike).astype(jnp.int32) + (alike[:, None] <= alike)
        blocked = materialise(under.sum(0, dtype=jnp.int32)).reshape(-1)
        # A hand ties with itself once overall, and once for each of its cards.
        score = overall + 1 - sum_of(take_rows(blocked, places) for places in holdings.places)
        return jnp.where(is_dead, -1, score).astype(jnp.int16)

    scores: Array = lax.platform_dependent(
        boards, cpu=lambda block: lax.map(score_board, block), default=jax.vmap(score_board)
    )
    return scores


class NextStreetLabels(NamedTuple):
    """The next street, with each hand on each board given one of L labels.

    The labels are the nodes of a tree with E edges. Between two histograms of them, the earth
    mover's distance along it is the sum, over the edges, of length times the difference in the
    mass beyond. So that distance is the L1 distance of their `histograms`.
    """

    labels: Array  # [N, H]; L for a hand that cannot be held
    beyond: Array  # [L + 1, E] one where a label lies beyond an edge
    lengths: Array  # [E] over the number of cards that can fall
    combos: Array  # [G, H] as in `Boards`


def histograms(later: NextStreetLabels, rows: Array, relabellings: Array) -> Array:
    """`[B, H, E]`, for B boards whose children are `[B, C]` rows of the labels."""

    def add(total: Array, child: tuple[Array, Array]) -> tuple[Array, None]:
        labels = take_rows(later.labels, child[0])
        combos = take_rows(later.combos, child[1])
        labels = jnp.take_along_axis(labels, combos, 1, mode="promise_in_bounds").astype(jnp.int32)
        return total + take_rows(later.beyond, materialise(labels)), None

    zeros = jnp.zeros((len(rows), later.labels.shape[1], len(later.lengths)), jnp.float32)
    # Whole numbers until the end, so that hands which differ only by suits get the same bits.
    features: Array = lax.scan(add, zeros, (rows.T, relabellings.T))[0] * later.lengths
    return features


def _distances(columns: Array, centre: Array) -> Array:
    return materialise(jnp.abs(columns - centre[:, None]).sum(0))


def nearest(centres: Array, points: Array) -> Array:
    """`[N]`: the first of the `[K, D]` centres that are nearest to each of `[N, D]` points."""

    def search(points: Array) -> Array:
        columns = transpose_unfused(points)

        def compare(number: Array, best: tuple[Array, Array]) -> tuple[Array, Array]:
            distances = _distances(columns, centres[number])
            return jnp.minimum(distances, best[0]), jnp.where(distances < best[0], number, best[1])

        start = jnp.full(len(points), jnp.inf, points.dtype), jnp.zeros(len(points), jnp.int32)
        labels: Array = lax.fori_loop(jnp.int32(0), jnp.int32(len(centres)), compare, start)[1]
        return labels

    def search_in_blocks(points: Array) -> Array:
        size = -(-len(points) // -(-len(points) // _CPU_BLOCK))
        padded = jnp.pad(points, ((0, -len(points) % size), (0, 0)))
        blocks = padded.reshape(-1, size, points.shape[1])
        return jnp.ravel(lax.map(search, blocks))[: len(points)]

    labels: Array = lax.platform_dependent(points, cpu=search_in_blocks, default=search)
    return labels


def fit_kmeans(points: Array, uniforms: Array) -> tuple[Array, Array]:
    """A centre for each of `uniforms`, by k-means++ and Lloyd's rounds; and each point's label."""
    columns = transpose_unfused(points)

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


def kmeans(points: Floats, count: int, generator: np.random.Generator) -> tuple[Floats, Indices]:
    with precision("float32"):
        arguments = points.astype(np.float32), generator.random(count, np.float32)
        placed = jax.device_put(arguments, local_device())
        centres, labels = jax.device_get(compile_for(fit_kmeans, *placed)(*placed))
    return centres, labels
