"""The self-play iteration: a batch of whole games, and then steps of learning. Device code."""

from functools import lru_cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from tcfr.cfr.sharding import AXIS, on_each_device
from tcfr.deep.networks import Architecture
from tcfr.deep.self_play.learning import Knobs, learn
from tcfr.deep.self_play.playing import Games, Judge, Pairings, no_games, play
from tcfr.deep.training import Stack
from tcfr.form.board import Board
from tcfr.form.rows import map_leaves


class Design(NamedTuple):
    """All of a setting that is fixed in the compiled program."""

    board: Board
    network: Architecture
    update: str
    batch: int
    episodes: int
    tile: int
    steps: int | None = None  # on an accelerator, where a count that is data waits at each step


class Regimen(NamedTuple):
    """The numbers of a setting that are traced."""

    key: Any  # [2]
    temperature: Any
    opening: Any  # the most random moves that a game begins with
    knobs: Knobs


class Progress(NamedTuple):
    iteration: Array  # how many are done
    stack: Stack
    positions: Array  # played in this call
    games: Games  # the last iteration's, without their features
    distance: Array  # of their values from their targets


def advance(
    design: Design, devices: int, regimen: Regimen, stack: Stack, done: Array, count: Array
) -> Progress:
    """Run `count` iterations after the first `done`, or until the values are not finite.

    The devices share the games, and each then takes the same steps. A game's luck depends on its
    iteration and its number alone.
    """
    board, network, update, batch, episodes, tile, steps = design
    share = -(-episodes // devices)
    first = lax.axis_index(AXIS) * share if devices > 1 else 0
    own = (first + jnp.arange(share)) % episodes
    key = jax.random.wrap_key_data(regimen.key, impl="threefry2x32")

    knobs = regimen.knobs if steps is None else regimen.knobs._replace(steps=steps)

    def iterate(last: Progress) -> Progress:
        keys = jax.random.bits(
            jax.random.fold_in(key, last.iteration), (episodes + 1, 2), jnp.uint32
        )
        openings = (keys[1:, 0] % (regimen.opening + 1)).astype(jnp.int32)
        pairings = Pairings(keys[1:][own], jnp.zeros((share, 2), jnp.int32), openings[own])
        judges = (Judge(network, last.stack.parameters),)
        games = play(board, tile, True, judges, regimen.temperature, pairings)
        if devices > 1:
            games = map_leaves(lambda a: lax.all_gather(a, AXIS, tiled=True)[:episodes], games)
        stack, distance = learn(network, update, batch, last.stack, knobs, games, openings, keys[0])
        positions = last.positions + games.lengths.sum()
        return Progress(
            last.iteration + 1, stack, positions, games._replace(features=None), distance
        )

    def goes_on(last: Progress) -> Array:
        return (last.iteration < done + count) & jnp.isfinite(last.distance)

    start = Progress(done, stack, jnp.int32(0), no_games(board, episodes), jnp.float32(0))
    return lax.while_loop(goes_on, iterate, start)


@lru_cache(maxsize=32)
def program(design: Design, mesh: Any = None) -> Any:
    """With a `mesh`, every array has a leading axis of its devices."""
    if mesh is None:
        return partial(advance, design, 1)
    return on_each_device(partial(advance, design, mesh.size), mesh)
