"""The payoff operator of a general game: a sparse product with the other players' reach."""

from collections.abc import Iterable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from tcfr.form.rounding import denoised, tracks_magnitudes
from tcfr.form.rows import add_rows, materialise, per_row, sum_of, take_rows


class Terms(NamedTuple):
    """One player's payoff terms, in P packets of W terms that all follow one own sequence.

    A gather costs half of what a scatter does, so a packet is summed first and scattered once.
    """

    own: Array  # [P] the player's row
    others: tuple[Array, ...]  # [W, P] for each other player in order, their row
    weights: Array  # [W, P] payoff times chance; zero for padding


class SparsePayoff(NamedTuple):
    terms: tuple[Terms, ...]

    def __call__(self, player: int, reach: tuple[Array, ...], outcome: None) -> Array:
        terms, own = self.terms[player], reach[player]
        others = reach[:player] + reach[player + 1 :]

        def term(slot: int) -> Array:
            product = per_row(terms.weights[slot], own)
            for plan, rows in zip(others, terms.others, strict=True):
                product = product * take_rows(plan, rows[slot])
            return product

        def total(slots: Iterable[Array]) -> Array:
            return add_rows(jnp.zeros_like(own), terms.own, materialise(sum_of(slots)))

        slots = [term(slot) for slot in range(len(terms.weights))]
        if tracks_magnitudes(own):
            return denoised(total(slots), total(map(jnp.abs, slots)))
        return total(slots)
