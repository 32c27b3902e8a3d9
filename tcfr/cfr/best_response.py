"""Values and exact best responses, as pure functions."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from tcfr.cfr.rule import Tables
from tcfr.cfr.traversal import Profile, RootValues, Turn, opening_plan, traverse
from tcfr.form.rows import map_leaves
from tcfr.form.stage import GameArrays


class StrategyValues(NamedTuple):
    values: Array  # [N] each player's expected payoff
    gains: Array  # [N] what each would gain by a best response; their sum is NashConv


def strategy_values(game: GameArrays, strategy: Profile) -> StrategyValues:
    """Evaluate `strategy`: probabilities per sequence, or any weights proportional to them."""
    game, strategy = map_leaves(jnp.asarray, (game, strategy))
    game, dtype = game.precomputed(), game.offsets.dtype
    opening = [opening_plan(game, p, own[0].astype(dtype)) for p, own in enumerate(strategy)]
    values, gains = [], []
    for player, weights in enumerate(game.lane_weights):
        tables = [Tables(own) for own in strategy[player]]
        (played, best), _ = traverse(game, player, opening, strategy, tables, _both_values, kinds=2)
        lanes = tuple(range(weights.ndim))
        values.append(jnp.sum(weights * played, lanes) + game.offsets[player])
        gains.append(jnp.sum(weights * jnp.maximum(best - played, 0), lanes))
    return StrategyValues(jnp.stack(values), jnp.stack(gains))


def best_response_strategy(player: int, game: GameArrays, strategy: Profile) -> tuple[Array, ...]:
    """A pure best response to `strategy`, by stage. Of equally good actions it takes the first."""
    game, strategy = map_leaves(jnp.asarray, (game, strategy))
    opening = [opening_plan(game, other, own[0]) for other, own in enumerate(strategy)]
    tables = [Tables(own) for own in strategy[player]]
    _, chosen = traverse(game, player, opening, strategy, tables, _choose)
    return tuple(stage.regrets for stage in chosen)


def counterfactual_values(
    player: int, game: GameArrays, strategy: Profile, responds: Array
) -> tuple[Array, ...]:
    """By stage, `[K, V, H]`: the value of each of `player`'s sequences and roots.

    Args:
      responds: whether the player goes on with a best response, or else with `strategy`.
    """
    game, strategy = map_leaves(jnp.asarray, (game, strategy))

    def ascend(turn: Turn, later: RootValues | None) -> tuple[RootValues, Tables]:
        assert turn.tables is not None
        forced = jnp.where(responds, -1, turn.plan.strategy)
        values = turn.treeplex.best_values(turn.with_later(later), forced)
        return (turn.treeplex.roots(values),), turn.tables._replace(averages=values)

    tables = []
    for stage, own in zip(game.stages, strategy[player], strict=True):
        more = [(0, 0)] * own.ndim
        more[stage.deal is not None] = 0, stage.treeplexes[player].num_roots + 1
        tables.append(Tables(own, jnp.pad(jnp.zeros_like(own), more)))
    opening = [opening_plan(game, other, own[0]) for other, own in enumerate(strategy)]
    return tuple(
        own.averages for own in traverse(game, player, opening, strategy, tables, ascend)[1]
    )


def _both_values(turn: Turn, later: RootValues | None) -> tuple[RootValues, None]:
    best = turn.treeplex.roots(turn.treeplex.best_values(turn.with_later(later, 1), turn.forced))
    # What is played needs no up pass: only its total matters, which every root carries.
    played = jnp.sum(turn.plan.reach * turn.payoffs, axis=0)
    if later is not None:
        played += later[0][0]
    return (jnp.broadcast_to(turn.treeplex.at_root(played), best.shape), best), None


def _choose(turn: Turn, later: RootValues | None) -> tuple[RootValues, Tables]:
    treeplex = turn.treeplex
    values = treeplex.best_values(turn.with_later(later), turn.forced)
    own = treeplex.sequences(values)

    earliness = (len(own) - lax.broadcasted_iota(jnp.int32, own.shape, 0)).astype(own.dtype)
    earliness = jnp.where(own == treeplex.maxima(own), earliness, 0)
    first_best = earliness == treeplex.maxima(earliness)
    return (treeplex.roots(values),), Tables(first_best.astype(own.dtype))
