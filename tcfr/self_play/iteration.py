"""The self-play iteration: play a batch of whole games, and fit the model to them. Device code."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax
from jax.sharding import Mesh

from tcfr.deep.networks import Architecture
from tcfr.deep.training import NetworkState, adam_step, nan_if_diverged
from tcfr.runtime.sharding import AXIS, on_each_device
from tcfr.runtime.xla import map_leaves, repeat_steps
from tcfr.self_play.playing import Games, Pairings, ValueModel, for_player, no_games, play
from tcfr.simulators.board import BoardRules


class LearningParameters(NamedTuple):
    strength: Array
    learning_rate: Array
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
        value, is_played = inputs
        moved = (value + strength * later) / (1 + strength)
        return jnp.where(is_played, moved if update == "backward" else value, later), moved

    is_played = jnp.arange(values.shape[1])[:, None] < games.lengths
    first_players = for_player(games.movers, values).T
    _, moved = lax.scan(blend, games.scores, (first_players, is_played), reverse=True)
    return for_player(games.movers, moved.T)


def learn(
    network: Architecture,
    update: str,
    batch: int,
    stack: NetworkState,
    traced: LearningParameters,
    games: Games,
    openings: Array,
    key: Array,
) -> tuple[NetworkState, Array]:
    """The network after its steps, and its mean squared distance from the targets before them."""
    features = games.features
    assert features is not None
    values = ValueModel(network, stack.parameters)(features)
    goals = targets(update, traced.strength, values, games)
    # A random move says nothing of the position that it was made in.
    plies = jnp.arange(goals.shape[1])
    is_sound = (openings[:, None] <= plies) & (plies < games.lengths[:, None])
    count, places = jnp.maximum(is_sound.sum(), 1), jnp.flatnonzero(is_sound, size=goals.size)
    rows, key = features.reshape(goals.size, -1), jax.random.wrap_key_data(key, impl="threefry2x32")

    def step(number: Array, networks: NetworkState) -> NetworkState:
        drawn = places[jax.random.randint(jax.random.fold_in(key, number), (batch,), 0, count)]

        def loss(parameters: Array) -> Array:
            logits = ValueModel(network, parameters).logits(rows[drawn])
            return jnp.mean(optax.sigmoid_binary_cross_entropy(logits, goals.ravel()[drawn]))

        return adam_step(networks, jax.grad(loss)(networks.parameters), traced.learning_rate)

    distance = jnp.sum(is_sound * (values - goals) ** 2) / count
    stack = repeat_steps(step, traced.steps, stack, strided=False)
    return stack, nan_if_diverged(distance, stack)


class SelfPlayConfig(NamedTuple):
    """All of a setting that is fixed in the compiled program."""

    board: BoardRules
    network: Architecture
    update: str
    batch: int
    episodes: int
    tile: int
    steps: int | None = None  # on an accelerator, where a traced count synchronises at each step


class SelfPlayHyperparameters(NamedTuple):
    """The numbers of a setting that are traced."""

    key: Any  # [2]
    temperature: Array
    opening: Any  # the most random moves that a game begins with
    traced: LearningParameters


class SelfPlayLoopState(NamedTuple):
    iteration: Array  # how many are done
    stack: NetworkState
    positions: Array  # played in this call
    games: Games  # the last iteration's, without their features
    distance: Array  # of their values from their targets


def advance(
    config: SelfPlayConfig,
    devices: int,
    hyperparameters: SelfPlayHyperparameters,
    stack: NetworkState,
    done: Array,
    count: Array,
) -> SelfPlayLoopState:
    """Run `count` iterations after the first `done`, or until the values are not finite.

    The devices share the games, and each then takes the same steps. A game's draws depend on its
    iteration and its number alone.
    """
    board, network, update, batch, episodes, tile, steps = config
    share = -(-episodes // devices)
    first = lax.axis_index(AXIS) * share if devices > 1 else 0
    numbers = (first + jnp.arange(share)) % episodes
    key = jax.random.wrap_key_data(hyperparameters.key, impl="threefry2x32")

    traced = hyperparameters.traced
    if steps is not None:
        traced = traced._replace(steps=steps)

    def iterate(last: SelfPlayLoopState) -> SelfPlayLoopState:
        keys = jax.random.bits(
            jax.random.fold_in(key, last.iteration), (episodes + 1, 2), jnp.uint32
        )
        openings = (keys[1:, 0] % (hyperparameters.opening + 1)).astype(jnp.int32)
        pairings = Pairings(keys[1:][numbers], jnp.zeros((share, 2), jnp.int32), openings[numbers])
        models = (ValueModel(network, last.stack.parameters),)
        games = play(
            board, tile, models[0].network.inputs, models, hyperparameters.temperature, pairings
        )
        if devices > 1:
            games = map_leaves(lambda a: lax.all_gather(a, AXIS, tiled=True)[:episodes], games)
        stack, distance = learn(
            network, update, batch, last.stack, traced, games, openings, keys[0]
        )
        positions = last.positions + games.lengths.sum()
        return SelfPlayLoopState(
            last.iteration + 1, stack, positions, games._replace(features=None), distance
        )

    def goes_on(last: SelfPlayLoopState) -> Array:
        return (last.iteration < done + count) & jnp.isfinite(last.distance)

    start = SelfPlayLoopState(done, stack, jnp.int32(0), no_games(board, episodes), jnp.float32(0))
    return lax.while_loop(goes_on, iterate, start)


@lru_cache(maxsize=32)
def program(config: SelfPlayConfig, mesh: Mesh | None = None) -> Callable[..., SelfPlayLoopState]:
    """With a `mesh`, every array has a leading axis of its devices."""
    if mesh is None:
        return partial(advance, config, 1)
    return on_each_device(partial(advance, config, mesh.size), mesh)
