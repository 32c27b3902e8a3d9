"""Play whole games side by side, looking one move ahead. Device code.

G counts the games, M a game's most moves, A its actions and F the features of a position.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
from jax import Array, lax

from tcfr.deep.networks import Architecture
from tcfr.runtime.xla import PyTree, map_leaves, read_block, set_rows, take_rows
from tcfr.simulators.board import BoardRules

RANDOM = -1  # in the place of a model
_MOST_LEGAL = 600  # shogi has up to 593


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class ValueModel:
    """The model m: from `[..., F]`, the chance that the player to move wins."""

    network: Architecture = field(metadata={"static": True})
    parameters: PyTree

    def logits(self, features: Array) -> Array:
        rows = features.reshape(-1, features.shape[-1])
        return self.network.apply(self.parameters, rows).reshape(features.shape[:-1])

    def __call__(self, features: Array) -> Array:
        return jax.nn.sigmoid(self.logits(features))


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class MoveModel:
    """A user's policy: from a state, a weight for each move."""

    weights: Callable[[PyTree], Array] = field(metadata={"static": True})


Model: TypeAlias = ValueModel | MoveModel


class Pairings(NamedTuple):
    keys: Array  # [G, 2] uint32: seeds all of a game's draws
    sides: Array  # [G, 2] each player's model, or RANDOM
    openings: Array  # [G] the first moves, which are random


class Games(NamedTuple):
    """Past a game's length, its entries mean nothing."""

    lengths: Array  # [G]
    scores: Array  # [G] player 0's
    moves: Array  # [G, M]
    movers: Array  # [G, M]
    features: Array | None  # [G, M, F] of the position before each move


def for_player(player: Array, first_players: Array) -> Array:
    """A score of player 0's as `player`'s, and the other way round."""
    return jnp.where(player == 0, first_players, 1 - first_players)


def move_values(
    board: BoardRules, models: tuple[ValueModel, ...], states: PyTree, chosen: Array, tile: int
) -> Array:
    """`[G, A]`: the mover's chance after each legal move, by each game's `chosen` model.

    Only legal moves are made, `tile` at a time. The others, and those of `RANDOM`, are given 0.
    """
    wanted = jax.vmap(board.legal_actions)(states) & (chosen != RANDOM)[:, None]
    games, actions = wanted.shape
    room = -(-games * min(actions, _MOST_LEGAL) // tile) * tile
    listed = jnp.flatnonzero(wanted, size=room, fill_value=-1).astype(jnp.int32)

    def look(number: Array, values: Array) -> Array:
        places = read_block(listed, number * tile, tile)
        game, action = jnp.divmod(jnp.maximum(places, 0), actions)
        before = map_leaves(lambda leaf: take_rows(leaf, game), states)
        after = jax.vmap(board.step)(before, action)
        features = jax.vmap(board.features)(after)
        estimates = lax.select_n(
            jnp.maximum(chosen[game], 0), *(model(features) for model in models)
        )
        first_players = jnp.where(
            jax.vmap(board.is_over)(after),
            jax.vmap(board.score)(after),
            for_player(jax.vmap(board.player)(after), estimates),
        )
        chances = for_player(jax.vmap(board.player)(before), first_players)
        return set_rows(values, places, chances.astype(jnp.float32), places >= 0)

    tiles = -(-wanted.sum(dtype=jnp.int32) // tile)
    values: Array = lax.fori_loop(jnp.int32(0), tiles, look, jnp.zeros(wanted.size, jnp.float32))
    return values.reshape(games, actions)


def preferences(values: Array, legal: Array, temperature: Array | float) -> Array:
    """The logits of the policy over the last axis. At temperature 0 the best moves share it all."""
    values = jnp.where(legal, values, -jnp.inf)
    behind = values - values.max(-1, keepdims=True)
    return jnp.where(behind == 0, 0, behind / temperature)


def _move_logits(
    board: BoardRules,
    tile: int,
    models: tuple[Model, ...],
    temperature: Array,
    states: PyTree,
    chosen: Array,
) -> Array:
    """`[G, A]`, by each game's `chosen` model. The `ValueModel`s come first."""
    legal = jax.vmap(board.legal_actions)(states)
    values = jnp.zeros(legal.shape, jnp.float32)
    if valuing := tuple(model for model in models if isinstance(model, ValueModel)):
        looking = jnp.where(chosen < len(valuing), chosen, RANDOM)
        values = move_values(board, valuing, states, looking, tile)
    logits = preferences(values, legal, temperature)
    for number, model in enumerate(models):
        if isinstance(model, MoveModel):
            weights = jax.vmap(model.weights)(states)
            logits = jnp.where(chosen[:, None] == number, jnp.log(weights), logits)
    return logits


def no_games(board: BoardRules, count: int, features: int | None = None) -> Games:
    moves = jnp.zeros((count, board.max_moves), jnp.int32)
    seen = None if features is None else jnp.zeros((*moves.shape, features), jnp.float32)
    return Games(jnp.zeros(count, jnp.int32), jnp.full(count, 0.5, jnp.float32), moves, moves, seen)


def play(
    board: BoardRules,
    tile: int,
    features: int | None,
    models: tuple[Model, ...],
    temperature: Array,
    pairings: Pairings,
) -> Games:
    """With the number of `features`, the games keep those of each position."""
    count, most = len(pairings.keys), board.max_moves
    keys = jax.random.wrap_key_data(pairings.keys, impl="threefry2x32")

    def advance(carry: PyTree) -> PyTree:
        ply, states, going, games = carry
        movers = jax.vmap(board.player)(states)
        chosen = jnp.where(movers == 0, pairings.sides[:, 0], pairings.sides[:, 1])
        chosen = jnp.where(going & (ply >= pairings.openings), chosen, RANDOM)
        logits = _move_logits(board, tile, models, temperature, states, chosen)
        draws = jax.vmap(jax.random.fold_in, (0, None))(keys, ply)
        moves = jax.vmap(jax.random.categorical)(draws, logits).astype(jnp.int32)
        after = jax.vmap(board.step)(states, moves)
        ends = going & jax.vmap(board.is_over)(after)
        # Unsound weights spoil the score, so that the host can refuse them.
        scores = jnp.where(going & jnp.isnan(logits).any(1), jnp.nan, games.scores)
        seen = games.features
        games = Games(
            games.lengths + going,
            jnp.where(ends & ~jnp.isnan(scores), jax.vmap(board.score)(after), scores),
            games.moves.at[:, ply].set(moves),
            games.movers.at[:, ply].set(movers),
            None if seen is None else seen.at[:, ply].set(jax.vmap(board.features)(states)),
        )
        return ply + 1, after, going & ~ends, games

    states = jax.vmap(lambda _: board.initial_state())(keys)
    empty = no_games(board, count, features)
    start = jnp.int32(0), states, jnp.ones(count, bool), empty
    played: Games = lax.while_loop(lambda c: (c[0] < most) & c[2].any(), advance, start)[3]
    return played
