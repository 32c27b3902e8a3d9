"""What a game's networks take in, and which of them answers for a state."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from tcfr.cfr.hardware import own_platform
from tcfr.deep.networks import Architecture, architecture
from tcfr.deep.reservoir import Packing
from tcfr.errors import ConfigError
from tcfr.form.batched import Batched, normalised
from tcfr.form.layout import is_accelerated
from tcfr.game.hooks import HasRounds, offers


class Model(NamedTuple):
    """An advantage network for each player and round, and an average one for each round."""

    networks: Architecture
    packing: Packing
    players: int
    rounds: int
    is_accelerated: bool = False

    def inputs(self, simulator: Batched, states: Any, mover: Array) -> Array:
        """`[T, O]`: the observation, and a flag for each player."""
        seen = simulator.observations(states)
        seat = mover[:, None] == jnp.arange(self.players)
        return jnp.concatenate([seen, seat], 1, dtype=bool if seen.dtype == bool else jnp.float32)

    def round(self, simulator: Batched, states: Any) -> Array:
        own = jax.vmap(simulator.one.round)(states) if self.rounds > 1 else 0
        lanes = len(jax.tree.leaves(states)[0])
        return jnp.broadcast_to(jnp.clip(own, 0, self.rounds - 1), lanes).astype(jnp.int32)

    def advantages(self, parameters: Any, simulator: Batched, states: Any, mover: Array) -> Array:
        """`[A, T]`, where `mover` is a player."""
        network = mover * self.rounds + self.round(simulator, states)
        inputs = self.inputs(simulator, states, mover)
        return self.networks.routed(parameters, inputs, network, mover >= 0, self.is_accelerated).T


def model_for(simulator: Batched, network: Any, hidden: Any, per_round: bool) -> Model:
    one = simulator.one
    if per_round and not offers(one, HasRounds):
        raise ConfigError(
            "per_round needs a simulator with num_rounds and round(state), as hold'em."
        )
    seen = jax.eval_shape(lambda own: own.observations(own.initial_states(1)), simulator)
    inputs, actions = seen.shape[1] + int(one.num_players), int(one.num_actions)
    return Model(
        architecture(network, tuple(hidden), inputs, actions),
        Packing(inputs, actions, seen.dtype == bool),
        int(one.num_players),
        int(one.num_rounds) if per_round else 1,
        is_accelerated(own_platform()),
    )


def matched(advantages: Array, legal: Array) -> Array:
    """Regret matching; where no advantage is positive, the greatest (Brown et al. 2019)."""
    best = advantages == jnp.where(legal, advantages, -jnp.inf).max(0)
    return normalised(advantages, legal, normalised(best.astype(advantages.dtype), legal))


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class ByNetwork:
    """The `Strategy` of the average networks."""

    model: Model = field(metadata={"static": True})
    parameters: Any

    def __call__(self, simulator: Batched, states: Any) -> Array:
        model, mover = self.model, simulator.players(states)
        inputs, round = model.inputs(simulator, states, mover), model.round(simulator, states)
        logits = model.networks.routed(
            self.parameters, inputs, round, mover >= 0, model.is_accelerated
        )
        return jax.nn.softmax(jnp.where(simulator.legal(states), logits.T, -1e30), 0)
