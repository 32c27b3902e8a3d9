"""A board game that needs no other package, so that self-play can be tried on any machine."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
from jax import Array


@dataclass(frozen=True)
class Nim:
    """Take one, two or three stones. Whoever takes the last wins. A state is (stones, mover)."""

    identity: str = "nim"
    num_actions: int = 3
    max_moves: int = 21
    how_to_play: str = "Take one, two or three stones. Whoever takes the last wins."

    def initial_state(self) -> Array:
        return jnp.array([self.max_moves, 0], jnp.int32)

    def step(self, state: Array, action: Array) -> Array:
        return jnp.stack([state[0] - action - 1, 1 - state[1]])

    def player(self, state: Array) -> Array:
        return state[1]

    def legal_actions(self, state: Array) -> Array:
        return jnp.arange(self.num_actions) < jnp.maximum(state[0], 1)

    def is_over(self, state: Array) -> Array:
        return state[0] <= 0

    def score(self, state: Array) -> Array:
        return state[1].astype(jnp.float32)

    def features(self, state: Array) -> Array:
        return (jnp.arange(self.max_moves + 1) == state[0]).astype(jnp.float32)

    observation = features

    def move_names(self, state: Any, actions: Sequence[int]) -> list[str]:
        return [str(action + 1) for action in actions]

    def in_words(self, name: str) -> str:
        return name

    def diagram(self, state: Array, mover: int, legal: Mapping[str, int]) -> None:
        return None
