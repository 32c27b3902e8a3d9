"""The payoff operator of a general game: a sparse product with the other players' reach."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from tcfr.form.rounding import denoised, tracks_magnitudes
from tcfr.form.rows import materialise, per_row, sum_of, take_rows
from tcfr.form.segments import Targets, add_to


class Packets(NamedTuple):
    """Payoff terms, in P packets of W terms that all follow one own sequence.

    A gather costs half of what a scatter does, so a packet is summed first and scattered once.
    """

    own: Targets  # [P] the player's row
    others: tuple[Array, ...]  # [W, P] for each other player in order, their row
    weights: Array  # [W, P] payoff times chance; zero for padding


class Blocks(NamedTuple):
    """Payoff terms in B dense blocks, each of R own rows by C of the other player's.

    Blocks come last, so that the products vectorise, and each of the other's rows is gathered once.
    """

    entries: Array  # [V] where each own row is among the R * B sums; past them, for none
    others: Array  # [C, B] the other player's row
    weights: Array  # [R, C, B]


class SparsePayoff(NamedTuple):
    """Each is by player."""

    packets: tuple[Packets, ...]
    blocks: tuple[Blocks | None, ...]

    def __call__(self, player: int, reach: tuple[Array, ...], outcome: None) -> Array:
        packets, blocks, own = self.packets[player], self.blocks[player], reach[player]
        others = reach[:player] + reach[player + 1 :]

        def term(slot: int) -> Array:
            product = per_row(packets.weights[slot], own)
            for plan, rows in zip(others, packets.others, strict=True):
                product = product * take_rows(plan, rows[slot])
            return product

        def total(each: Callable[[Array], Array]) -> Array:
            start = jnp.zeros_like(own) if blocks is None else _by_blocks(blocks, others[0], each)
            sums = sum_of(each(term(slot)) for slot in range(len(packets.weights)))
            return add_to(start, packets.own, materialise(sums))

        values = total(lambda terms: terms)
        return denoised(values, total(jnp.abs)) if tracks_magnitudes(own) else values


def _by_blocks(blocks: Blocks, plan: Array, each: Callable[[Array], Array]) -> Array:
    met = materialise(take_rows(plan, blocks.others))
    sums = sum_of(
        each(per_row(blocks.weights[:, c], plan) * own[None]) for c, own in enumerate(met)
    )
    flat = materialise(sums).reshape(-1, *plan.shape[1:])
    is_present = per_row(blocks.entries < len(flat), plan)
    return jnp.where(is_present, take_rows(flat, jnp.minimum(blocks.entries, len(flat) - 1)), 0)
