"""Strategies on the device: pytrees that give `[A, T]` probabilities for T states."""

from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
from jax import Array

from tcfr.form.batched import Batched, Static, normalised
from tcfr.form.rows import materialise, take_rows
from tcfr.sampling.index import Index, find


class Strategy(Protocol):
    def __call__(self, simulator: Batched, states: Any) -> Array: ...


class Uniform(NamedTuple):
    def __call__(self, simulator: Batched, states: Any) -> Array:
        legal = simulator.legal(states)
        return normalised(jnp.zeros(legal.shape), legal)


class ByFunction(NamedTuple):
    function: Static  # from one state to a weight for each action

    def __call__(self, simulator: Batched, states: Any) -> Array:
        weights = jax.vmap(lambda state: jnp.asarray(self.function.value(state), float))(states)
        return normalised(weights.T, simulator.legal(states))


class ByTable(NamedTuple):
    """Uniform at an infoset that the table lacks."""

    keys: Index
    weights: Any  # [R, A]

    def rows(self, simulator: Batched, states: Any) -> tuple[Array, Array]:
        rows = find(self.keys, materialise(simulator.keys(states)), simulator.players(states) >= 0)
        return materialise((take_rows(self.weights, rows).T, simulator.legal(states)))

    def __call__(self, simulator: Batched, states: Any) -> Array:
        return normalised(*self.rows(simulator, states))


class Greedy(NamedTuple):
    """The action of most regret; and `otherwise` where none has any."""

    regrets: ByTable
    otherwise: Any

    def __call__(self, simulator: Batched, states: Any) -> Array:
        regrets, legal = self.regrets.rows(simulator, states)
        best = jnp.where(regrets == regrets.max(0), regrets, 0)
        return normalised(best, legal, self.otherwise(simulator, states))
