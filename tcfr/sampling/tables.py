"""What sampled CFR has learnt, and how a batch of traversals is added to it."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from tcfr.cfr.rule import Discounts
from tcfr.form.loops import seldom
from tcfr.form.rows import map_leaves, materialise, read_block, write_block
from tcfr.sampling.index import Index

_LEAST_FACTOR = 2.0**-30  # forgets as zero does, but leaves the strategy until it is replaced
_LEAST_SCALE = 2.0**-40
_RESCALED_ROWS = 4096
_BASELINE_EXPONENT = 3  # a baseline is a mean in which iteration t has weight t^3

# Each kind of stored number has a scale to be multiplied by. Discounting changes the scales alone,
# so an iteration costs nothing for the rows that it misses.
POSITIVE, NEGATIVE, AVERAGES, BASELINES = range(NUM_SCALES := 4)


class Tables(NamedTuple):
    """R counts rows, E an ensemble's members, N players and A actions."""

    lookup: Index
    regrets: Any  # [R * E, A]
    averages: Any  # [R, A] sums of realisation plans, over members too; None for a responder
    baselines: Any  # [R * E * N, 2, A] each traverser's summed values, and their weights; or None
    scales: Any  # [NUM_SCALES]
    key: Any  # [E, 2]
    iteration: Any  # how many are done
    turn: Any  # how many players of the next one are
    nodes: Any  # [2] how many have been met: the 2^20s, and the rest
    extremes: Any  # [E, 2] the least and the greatest payoff met


def true_regrets(scales: Any, stored: Any) -> Any:
    return stored * ((stored > 0) * scales[POSITIVE] + (stored <= 0) * scales[NEGATIVE])


def with_regret(scales: Any, stored: Array, regret: Array, floor: Array) -> Array:
    new = jnp.maximum(true_regrets(scales, stored) + regret, floor)
    return new / jnp.where(new > 0, scales[POSITIVE], scales[NEGATIVE])


def discounted(tables: Tables, factors: Discounts, is_due: Array, in_blocks: bool = True) -> Tables:
    """`tables` at the start of their next iteration, if that `is_due`.

    Args:
      in_blocks: when the scales are renewed, visit only the rows that are in use.
    """
    t = (tables.iteration + 1).astype(factors.positive.dtype)
    own = factors.positive, factors.negative, 1 - factors.forgotten
    stacked = jnp.stack([*own, (1 - 1 / t) ** _BASELINE_EXPONENT])
    scales = materialise(
        tables.scales * jnp.where(is_due & (t > 1), jnp.maximum(stacked, _LEAST_FACTOR), 1)
    )
    is_small = scales.min() < _LEAST_SCALE
    rows = tables.regrets.shape[0] // len(tables.key)

    def rescaled(table: Any, function: Any) -> Any:
        if table is None or not in_blocks:
            return map_leaves(function, table)
        used, size = tables.lookup.count * (len(table) // rows), min(_RESCALED_ROWS, len(table))

        def block(number: Array, table: Array) -> Array:
            start = jnp.minimum(number * size, len(table) - size)
            old = read_block(table, start, size)
            is_done = (start + jnp.arange(size) < number * size).reshape(-1, *[1] * (old.ndim - 1))
            return write_block(table, start, jnp.where(is_done, old, function(old)))

        return lax.fori_loop(jnp.int32(0), is_small * -(-used // size), block, table)

    def renewed(own: Tables) -> Tables:
        return own._replace(
            regrets=rescaled(own.regrets, lambda old: true_regrets(scales, old)),
            averages=rescaled(own.averages, lambda old: old * scales[AVERAGES]),
            baselines=rescaled(own.baselines, lambda old: old * scales[BASELINES]),
        )

    tables = tables._replace(scales=jnp.where(is_small, 1, scales))
    return renewed(tables) if in_blocks else seldom(is_small, renewed, tables)
