"""Fit the model to a batch of played games. Device code."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax

from tcfr.deep.networks import Architecture
from tcfr.deep.self_play.playing import Games, Judge, for_player
from tcfr.deep.training import Stack, descended, unless_diverged
from tcfr.form.loops import repeated


class Knobs(NamedTuple):
    strength: Any
    learning_rate: Any
    steps: Any


def targets(update: str, strength: Array, values: Array, games: Games) -> Array:
    """`[G, M]`: where each position's value is to move, from `values`, the model's.

    Args:
      update: `next` looks to the model's value of the next position, and `backward` to that
        position's own target. `outcome` gives every position the game's result.
    """
    scores = jnp.broadcast_to(games.scores[:, None], values.shape)
    if update == "outcome":
        return for_player(games.movers, scores)

    def blend(later: Array, inputs: tuple[Array, Array]) -> tuple[Array, Array]:
        own, is_played = inputs
        moved = (own + strength * later) / (1 + strength)
        return jnp.where(is_played, moved if update == "backward" else own, later), moved

    is_played = jnp.arange(values.shape[1])[:, None] < games.lengths
    first_players = for_player(games.movers, values).T
    _, moved = lax.scan(blend, games.scores, (first_players, is_played), reverse=True)
    return for_player(games.movers, moved.T)


def learn(
    network: Architecture,
    update: str,
    batch: int,
    stack: Stack,
    knobs: Knobs,
    games: Games,
    openings: Array,
    key: Array,
) -> tuple[Stack, Array]:
    """The network after its steps, and its mean squared distance from the targets before them."""
    features = games.features
    assert features is not None
    values = Judge(network, stack.parameters)(features)
    goals = targets(update, knobs.strength, values, games)
    # A random move says nothing of the position that it was made in.
    plies = jnp.arange(goals.shape[1])
    is_sound = (openings[:, None] <= plies) & (plies < games.lengths[:, None])
    count, places = jnp.maximum(is_sound.sum(), 1), jnp.flatnonzero(is_sound, size=goals.size)
    rows, key = features.reshape(goals.size, -1), jax.random.wrap_key_data(key, impl="threefry2x32")

    def step(number: Array, own: Stack) -> Stack:
        drawn = places[jax.random.randint(jax.random.fold_in(key, number), (batch,), 0, count)]

        def loss(parameters: Array) -> Array:
            logits = Judge(network, parameters).logits(rows[drawn])
            return jnp.mean(optax.sigmoid_binary_cross_entropy(logits, goals.ravel()[drawn]))

        return descended(own, jax.grad(loss)(own.parameters), knobs.learning_rate)

    distance = jnp.sum(is_sound * (values - goals) ** 2) / count
    stack = repeated(step, knobs.steps, stack, strided=False)
    return stack, unless_diverged(distance, stack)
