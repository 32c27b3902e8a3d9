"""The CFR iteration, as pure functions."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
from jax import Array

from tcfr.cfr.rule import Discounts, Lesson, Rule, Tables, discounts, learn
from tcfr.cfr.traversal import (
    Plan,
    Profile,
    RootValues,
    Turn,
    normalised,
    opening_plan,
    plan_of,
    traverse,
)
from tcfr.form.loops import repeated
from tcfr.form.rounding import tracks_magnitudes
from tcfr.form.rows import map_leaves, materialise, sum_of, take_lanes
from tcfr.form.stage import GameArrays


class State(NamedTuple):
    """All that the solver has learnt. Tables are indexed `[player][stage]`, and are `[K, S, H]`."""

    iteration: Any  # how many are done
    regrets: Any
    averages: Any  # weighted sums of realisation plans
    predictions: Any  # what a predictive variant plays by; otherwise None
    residuals: Any  # what rounding has left out of `averages`, in float32 general games; or None


def init_state(game: GameArrays, rule: Rule, zeros: Callable[..., Any] = jnp.zeros) -> State:
    """The state before the first iteration, in arrays made by `zeros`."""
    dtype, settings = jnp.result_type(game.offsets), jnp.shape(rule.alpha)

    def tables() -> Profile:
        stages = range(len(game.stages))
        return tuple(
            tuple(zeros((*game.table_shape(player, stage), *settings), dtype) for stage in stages)
            for player in range(game.num_players)
        )

    predictions = tables() if rule.predictive else None
    residuals = tables() if keeps_residuals(dtype, game.lane_weights[0].ndim > 0) else None
    return State(zeros(settings, jnp.int32), tables(), tables(), predictions, residuals)


def keeps_residuals(dtype: Any, has_lanes: bool) -> bool:
    """Games with lanes are short of memory and seldom run long enough to need residuals."""
    return jnp.dtype(dtype) == jnp.float32 and not has_lanes


class Seen(NamedTuple):
    """One player's update, in a game of one stage."""

    reach: tuple[Array, ...]  # [V, H] every player's
    payoffs: Array  # [V, H] what the operator made of it


Watch: TypeAlias = Callable[[Any, Discounts, Array, Sequence[Seen]], Any]


def step(game: GameArrays, rule: Rule, state: State, count: int | Array = 1) -> State:
    """Run `count` iterations, which may be a traced number. Each updates every player once."""
    return watched_steps(game, rule, state, count, None, None)[0]


def watched_steps(
    game: GameArrays, rule: Rule, state: State, count: int | Array, watch: Watch | None, notes: Any
) -> tuple[State, Any]:
    """`step`. After each iteration, `watch` gives new `notes` from the old and what was seen."""
    game, rule = map_leaves(jnp.asarray, (game, rule))
    counts = jnp.asarray(count, jnp.int32)
    game = game.precomputed()

    def iterate(done: Array, carry: Any) -> Any:
        return _iteration(
            game, rule, state.iteration, counts if counts.ndim else None, watch, done, carry
        )

    most = count if isinstance(count, int) else counts.max()
    start = _carried(game, state, notes)
    tables, _, notes = repeated(iterate, most, start, strided=game.gathers)
    return _by_kind(jnp.asarray(state.iteration, jnp.int32) + counts, tables), notes


def step_together(games: GameArrays, rules: Rule, states: State, counts: Array) -> State:
    """`step` for games on a leading axis, each with its own count.

    The loop is outside the map. Inside, its bound would put a select on every table.
    """
    games = jax.vmap(GameArrays.precomputed)(games)
    each = jax.vmap(_iteration, (0, 0, 0, 0, None, None, 0))

    def iterate(done: Array, carry: Any) -> Any:
        return each(games, rules, states.iteration, counts, None, done, carry)

    start = jax.vmap(_carried)(games, states, None)
    tables, _, _ = repeated(iterate, counts.max(), start, strided=True)
    return _by_kind(states.iteration + counts, tables)


def _carried(game: GameArrays, state: State, notes: Any) -> Any:
    tables = _by_player(state)
    # A plan serves its owner's next update and everyone else's until then, so it is carried along.
    plans = [opening_plan(game, player, own[0].basis) for player, own in enumerate(tables)]
    return tables, _stored(game, plans), notes


def _stored(game: GameArrays, plans: list[Plan]) -> list[Any]:
    return [own.strategy for own in plans] if game.stores_no_reach else plans


def _iteration(
    game: GameArrays,
    rule: Rule,
    first: Any,
    counts: Array | None,
    watch: Watch | None,
    done: Array,
    carry: Any,
) -> Any:
    """The iteration after `first + done`, for those whose `counts` are over `done`."""
    factors = discounts(rule, jnp.asarray(first, jnp.int32) + done + 1)
    if counts is not None:
        factors = factors._replace(active=done < counts)
    seen: list[Seen] | None = [] if watch else None
    tables, plans, notes = carry
    if game.stores_no_reach:
        plans = [plan_of(game, player, own) for player, own in enumerate(plans)]
    tables, plans = _iterate(game, rule, factors, tables, plans, seen)
    notes = watch(notes, factors, done, seen) if watch and seen else None
    return tables, _stored(game, plans), notes


def average_strategy(game: GameArrays, state: State) -> Profile:
    """The strategy that converges: a probability per sequence, indexed `[player][stage]`."""
    game = map_leaves(jnp.asarray, game)
    return tuple(
        tuple(
            normalised(stage, player, table) for stage, table in zip(game.stages, own, strict=True)
        )
        for player, own in enumerate(state.averages)
    )


def _iterate(
    game: GameArrays,
    rule: Rule,
    factors: Discounts,
    tables: list[list[Tables]],
    plans: list[Plan],
    seen: list[Seen] | None,
) -> tuple[list[list[Tables]], list[Plan]]:
    def update(turn: Turn, later: RootValues | None) -> tuple[RootValues, Any]:
        if seen is not None:
            seen.append(Seen(tuple(plan.reach for plan in shown), turn.payoffs))
        return _update(factors, turn, later)

    tables, plans = list(tables), list(plans)
    shown = list(plans)
    playing = [tuple(stage.basis for stage in own) for own in tables]
    for player in range(game.num_players):
        _, found = traverse(game, player, shown, tuple(playing), tables[player], update)
        tables[player] = [
            materialise(learn(factors, old, new)) if stage.buckets else new
            for stage, old, new in zip(game.stages, tables[player], found, strict=True)
        ]
        plans[player] = opening_plan(game, player, tables[player][0].basis)
        new = plans[player], tuple(stage.basis for stage in tables[player])
        if rule.simultaneous is not None and player + 1 < game.num_players:
            old = shown[player], playing[player]
            plan, weights = map_leaves(partial(jnp.where, rule.simultaneous), old, new)
            new = plan._replace(reach=materialise(plan.reach)), weights
        shown[player], playing[player] = new
    return tables, plans


def _update(factors: Discounts, turn: Turn, later: RootValues | None) -> tuple[RootValues, Any]:
    treeplex, plan = turn.treeplex, turn.plan
    payoff = turn.with_later(later)
    if turn.twins is not None:
        # Twins sum the same numbers in the same order, so rounding can never part them.
        payoff = materialise(payoff)
        payoff = sum_of(take_lanes(payoff, lanes) for lanes in turn.twins) / len(turn.twins)
    values, by_infoset = treeplex.expected_values(plan.strategy, payoff)
    own = treeplex.sequences(values)
    regret = own - by_infoset
    scale = jnp.abs(own)
    if tracks_magnitudes(own):
        scale = treeplex.sequences(treeplex.expected_values(plan.strategy, jnp.abs(payoff))[0])
    lesson = Lesson(regret, scale, treeplex.sequences(plan.reach))
    stored = lesson if turn.tables is None else learn(factors, turn.tables, lesson)
    return (treeplex.roots(values),), stored if treeplex.gathers else materialise(stored)


def _by_player(state: State) -> list[list[Tables]]:
    return [
        [Tables(*(kind and kind[player][stage] for kind in state[1:])) for stage in range(len(own))]
        for player, own in enumerate(state.regrets)
    ]


def _by_kind(iteration: Array, tables: list[list[Tables]]) -> State:
    kinds = (
        None if first is None else tuple(tuple(stage[kind] for stage in own) for own in tables)
        for kind, first in enumerate(tables[0][0])
    )
    return State(iteration, *kinds)
