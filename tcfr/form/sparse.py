"""The payoff operator of a general game: a sparse product with the other players' reach."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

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

        packets = sum_of(map(term, range(len(terms.weights))))
        return add_rows(jnp.zeros_like(own), terms.own, materialise(packets))
