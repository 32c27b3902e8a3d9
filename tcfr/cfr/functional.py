"""The solver as four pure functions, for use under your own `jit`, `vmap` or `scan`."""

from collections.abc import Callable
from typing import Any

import chex
import jax.numpy as jnp
from jax import Array

from tcfr.cfr.best_response import StrategyValues, values_and_gains
from tcfr.cfr.iteration import State, first_state, run_iterations
from tcfr.cfr.minimizer import Rule
from tcfr.cfr.traversal import Profile, stage_strategy
from tcfr.errors import ConfigError
from tcfr.form.stage import GameArrays
from tcfr.runtime.xla import map_leaves


def init_state(game: GameArrays, rule: Rule, zeros: Callable[..., Any] = jnp.zeros) -> State:
    """The state before the first iteration.

    Args:
      game: from `load_game(...).arrays()`.
      rule: from a variant's `rule()`.
      zeros: makes each table, from its shape and dtype.

    Example:
      >>> import tcfr
      >>> state = tcfr.init_state(tcfr.load_game("kuhn").arrays(), tcfr.CFR().rule())
      >>> state.regrets[0][0].shape  # player 0 has six infosets of two actions
      (12,)
    """
    return first_state(game, rule, zeros)


def step(game: GameArrays, rule: Rule, state: State, count: int | Array = 1) -> State:
    """Run iterations, each of which updates every player once.

    Args:
      game: from `load_game(...).arrays()`.
      rule: from a variant's `rule()`.
      state: from `init_state`, or from an earlier `step`.
      count: how many. It may be a traced number.

    Example:
      >>> import tcfr
      >>> game, rule = tcfr.load_game("kuhn").arrays(), tcfr.CFRPlus().rule()
      >>> int(tcfr.step(game, rule, tcfr.init_state(game, rule), 10).iteration)
      10
    """
    _check_shapes(game, state.regrets, "state")
    return run_iterations(game, rule, state, count)


def average_strategy(game: GameArrays, state: State) -> Profile:
    """The strategy that converges: a probability per sequence, indexed `[player][stage]`.

    Args:
      game: from `load_game(...).arrays()`.
      state: from `step`.

    Example:
      >>> import tcfr
      >>> game, rule = tcfr.load_game("matching_pennies").arrays(), tcfr.CFR().rule()
      >>> tcfr.average_strategy(game, tcfr.init_state(game, rule))[0][0].tolist()
      [0.5, 0.5]
    """
    _check_shapes(game, state.averages, "state")
    stages = map_leaves(jnp.asarray, game).stages
    return tuple(
        tuple(stage_strategy(s, player, table) for s, table in zip(stages, tables, strict=True))
        for player, tables in enumerate(state.averages)
    )


def strategy_values(game: GameArrays, strategy: Profile) -> StrategyValues:
    """Each player's expected payoff, and what a best response would gain.

    Args:
      game: from `load_game(...).arrays()`.
      strategy: as `average_strategy` gives it, or any weights in proportion to that.

    Example:
      >>> import tcfr
      >>> game, rule = tcfr.load_game("kuhn").arrays(), tcfr.CFR().rule()
      >>> uniform = tcfr.average_strategy(game, tcfr.init_state(game, rule))
      >>> round(float(tcfr.strategy_values(game, uniform).gains.sum()), 4)  # NashConv
      0.9167
    """
    _check_shapes(game, strategy, "strategy")
    return values_and_gains(game, strategy)


def _check_shapes(game: GameArrays, tables: Profile, name: str) -> None:
    """The passes trust their indices, so another game's tables would be misread in silence."""
    try:
        chex.assert_equal(list(map(len, tables)), [len(game.stages)] * game.num_players)
        for player, by_stage in enumerate(tables):
            for stage, table in enumerate(by_stage):
                chex.assert_shape(table, (*game.table_shape(player, stage), ...))
    except AssertionError as error:
        raise ConfigError(
            f"The {name} does not have this game's shapes. Begin with init_state. {error}"
        ) from None
