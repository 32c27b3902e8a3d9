"""The solver's state, and running many iterations from one. Device code."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from numpy.typing import DTypeLike

from tcfr.cfr.compression import AVERAGES, REGRET_BITS
from tcfr.cfr.feedback import Infosets
from tcfr.cfr.iteration import LoopState, iterate
from tcfr.cfr.rule import RegretTables, Rule
from tcfr.cfr.ties import is_symmetric
from tcfr.cfr.traversal import Profile, opening_play, stage_strategy
from tcfr.form.stage import GameArrays
from tcfr.runtime.xla import map_leaves, repeated


class State(NamedTuple):
    """All that the solver has learnt. Tables are indexed `[player][stage]`, and are `[K, S, H]`.

    Attributes:
      iteration: how many are done.
      regrets: the cumulative regret of each sequence. For another kind of rule it is the rule's own
        state: one array, or a dict of them.
      averages: weighted sums of realisation plans.
      predictions: what a predictive variant plays by; otherwise None.
      residuals: what rounding has left out of `averages`, in float32 general games; or None.
    """

    iteration: Any
    regrets: Any
    averages: Any
    predictions: Any
    residuals: Any


def tables_of(state: State) -> list[list[RegretTables]]:
    """`[player][stage]`."""
    return [
        [RegretTables(*(kind and kind[player][stage] for kind in state[1:])) for stage in stages]
        for player, stages in enumerate(range(len(by_stage)) for by_stage in state.averages)
    ]


def state_of(iteration: Any, tables: list[list[RegretTables]]) -> State:
    kinds = (
        None if first is None else tuple(tuple(s[kind] for s in stages) for stages in tables)
        for kind, first in enumerate(tables[0][0])
    )
    return State(iteration, *kinds)


def keeps_residuals(dtype: DTypeLike, has_hands: bool) -> bool:
    """Games with hands are short of memory and seldom run long enough to need residuals."""
    return jnp.dtype(dtype) == jnp.float32 and not has_hands


def zero_state(
    game: GameArrays, rule: Rule, zeros: Callable[..., Any] = jnp.zeros, compress: bool = False
) -> State:
    """A state with the right shapes, in arrays made by `zeros`."""
    dtype, settings = jnp.result_type(game.offsets), jnp.shape(rule.numbers["gamma"])
    signature, has_hands = rule.code.signature, game.hand_weights[0].ndim > 0
    of_regrets, of_averages = (REGRET_BITS, AVERAGES) if compress else (dtype, dtype)

    def tables(player: int, stage: int) -> RegretTables:
        new = partial(zeros, (*game.table_shape(player, stage), *settings))
        regrets, predictions = signature.packed([new(of_regrets) for _ in signature.names])
        residuals = new(dtype) if keeps_residuals(dtype, has_hands) else None
        return RegretTables(regrets, new(of_averages), predictions, residuals)

    stages, players = range(len(game.stages)), range(game.num_players)
    return state_of(zeros(settings, jnp.int32), [[tables(p, s) for s in stages] for p in players])


def first_state(game: GameArrays, rule: Rule, zeros: Callable[..., Any] = jnp.zeros) -> State:
    """The state before the first iteration."""
    state = zero_state(game, rule, zeros)
    if rule.code.is_regret_matching:
        return state
    game, found = map_leaves(jnp.asarray, game), tables_of(state)
    for player, by_stage in enumerate(found):
        for index, (stage, old) in enumerate(zip(game.stages, by_stage, strict=True)):
            blank: Any = old.averages
            one = blank[0] if stage.deal and not stage.buckets else blank
            first = rule.code.weights_of(rule.numbers, Infosets(stage.treeplexes[player], one))
            regrets, predictions = map_leaves(jnp.add, old.weights, first)
            by_stage[index] = old._replace(regrets=regrets, predictions=predictions)
    return state_of(state.iteration, found)


def current_profile(game: GameArrays, rule: Rule, state: State) -> Profile:
    """The strategy that the next iteration would play: the last iterate."""
    decide = rule.strategy_after(jnp.asarray(state.iteration, jnp.int32))
    return tuple(
        tuple(
            stage_strategy(stage, player, tables.weights, decide)
            for stage, tables in zip(game.stages, by_stage, strict=True)
        )
        for player, by_stage in enumerate(tables_of(state))
    )


def run_iterations(game: GameArrays, rule: Rule, state: State, count: int | Array) -> State:
    """`iterate`, `count` times. In a sweep, `count` may have a number for each setting."""
    game, rule = map_leaves(jnp.asarray, (game, rule))
    counts = jnp.asarray(count, jnp.int32)
    each: Any = partial(
        _iterate_after, game, rule, state.iteration, counts if counts.ndim else None
    )
    if isinstance(count, int):
        # Reverse mode then keeps one state for each iteration, and computes the rest again.
        each = jax.checkpoint(each, prevent_cse=False)
    most = count if isinstance(count, int) else counts.max()
    loop = repeated(each, most, begin(game, rule, state), strided=game.gathers)
    return state_of(jnp.asarray(state.iteration, jnp.int32) + counts, loop.tables)


def run_together(games: GameArrays, rules: Rule, states: State, counts: Array) -> State:
    """`run_iterations` for games on a leading axis, each with its own count.

    The loop is outside the map. Inside, its bound would put a select on every table.
    """
    mapped = jax.vmap(_iterate_after, (0, 0, 0, 0, None, 0))
    each = partial(mapped, games, rules, states.iteration, counts)
    loop = repeated(each, counts.max(), jax.vmap(begin)(games, rules, states), strided=True)
    return state_of(states.iteration + counts, loop.tables)


def begin(game: GameArrays, rule: Rule, state: State) -> LoopState:
    tables, decide = tables_of(state), rule.strategy_after(jnp.asarray(state.iteration, jnp.int32))
    opening = [opening_play(game, p, stages[0].weights, decide) for p, stages in enumerate(tables)]
    return LoopState(tables, opening, is_symmetric(game, rule, tables))


def _iterate_after(
    game: GameArrays,
    rule: Rule,
    earlier: Array,
    counts: Array | None,
    done: Array,
    loop: LoopState,
) -> LoopState:
    """The iteration after `earlier + done`, for those whose `counts` are over `done`."""
    active = None if counts is None else done < counts
    step = rule.at(jnp.asarray(earlier, jnp.int32) + done + 1, active)
    return iterate(game, rule, step, loop)
