"""The programs that a solver runs, for one game or many, on one device or many."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Any, cast

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.sharding import Mesh

from tcfr.cfr.best_response import StrategyValues, root_values, values_and_gains
from tcfr.cfr.rule import Rule
from tcfr.cfr.state import State, current_profile, first_state, run_iterations, run_together
from tcfr.cfr.traversal import Profile
from tcfr.form.stage import GameArrays
from tcfr.runtime.sharding import AXIS, SPLIT, WHOLE, every
from tcfr.runtime.xla import PyTree, is_accelerated, map_leaves, materialise, write_block

first_states = jax.vmap(first_state)  # of games on a leading axis


def by_board(tree: PyTree) -> PyTree:
    """Specs that split the last stage's outcomes, for a game, a state or a profile.

    That stage is nearly all of the work and memory. Each device repeats the stages before it.
    """
    if isinstance(tree, State):
        return State(WHOLE, *(kind and by_board(kind) for kind in tree[1:]))
    if isinstance(tree, tuple) and not isinstance(tree, GameArrays):
        # A table of buckets has no axis of outcomes.
        return tuple(
            (*every(WHOLE, earlier), map_leaves(lambda t: SPLIT if t.ndim > 2 else WHOLE, last))
            for *earlier, last in tree
        )
    specs = every(WHOLE, tree)
    if not isinstance(tree, GameArrays):
        return specs
    last = specs.stages[-1]
    last = last._replace(
        outcomes=every(SPLIT, last.outcomes),
        deal=replace(last.deal, parent=SPLIT, symmetry=every(SPLIT, last.deal.symmetry)),
        locks=last.locks and tuple(locks._replace(choice=SPLIT) for locks in last.locks),
        isomorphic_hands=every(SPLIT, last.isomorphic_hands),
        buckets=every(SPLIT, last.buckets),
    )
    return specs._replace(stages=(*specs.stages[:-1], last))


def own_boards(game: GameArrays) -> GameArrays:
    """Inside `shard_map`: the game as one device plays its share of the last stage."""
    last = game.stages[-1]
    assert last.deal is not None
    assert last.deal.count is not None
    share = len(last.deal.parent)
    count = jnp.clip(last.deal.count - lax.axis_index(AXIS) * share, 0, share)
    last = last._replace(deal=replace(last.deal, count=count, axis=AXIS))
    return game._replace(stages=(*game.stages[:-1], last))


@cache
def programs(width: int, gathers: bool, mesh: Mesh | None = None) -> tuple[Any, Any]:
    """The functions that advance and evaluate `width` games.

    A `mesh` shares out the games, or the boards of a single one.
    """
    if width == 1:
        return (run_iterations, _evaluate_one) if mesh is None else _sharing_boards(mesh)
    evaluate = partial(_evaluate_many, gathers=gathers)
    return sharded(run_together if gathers else _step_in_turn, mesh), sharded(evaluate, mesh)


@cache
def last_iterates(width: int, mesh: Mesh | None = None) -> Any:
    """`current_profile` for the same."""
    if width > 1:
        return sharded(jax.vmap(current_profile), mesh)

    def shared(game: GameArrays, rule: Rule, state: State) -> Any:
        return _share_boards(mesh, current_profile, by_board(state.averages), game, rule, state)

    return current_profile if mesh is None else shared


@cache
def hand_values(width: int, gathers: bool, mesh: Mesh | None = None) -> Callable[..., Array]:
    """The function that gives `[2, H]` for each of the same: each hand's value at the root."""

    def one(game: GameArrays, averages: Profile) -> Array:
        played = [values[0] for values in root_values(game, averages)]
        most = max(map(len, played))
        return jnp.stack([jnp.pad(values, (0, most - len(values))) for values in played])

    def many(games: GameArrays, averages: Profile) -> Array:
        if gathers:
            return jax.vmap(one)(games, averages)
        return cast(Array, lax.map(lambda game: one(*materialise(game)), (games, averages)))

    if width > 1:
        return cast(Callable[..., Array], sharded(many, mesh))
    return one if mesh is None else partial(_share_boards, mesh, one, WHOLE)


def over_games(function: Callable[..., Any], platform: str) -> Any:
    """`function` for games on a leading axis: in turn on a CPU, and together elsewhere."""
    return jax.vmap(function) if is_accelerated(platform) else partial(lax.map, function)


def sharded(function: Callable[..., Any], mesh: Mesh | None) -> Any:
    """A function of games on a leading axis, which the `mesh` shares out."""
    return function if mesh is None else _sharded(function, mesh, SPLIT, SPLIT)


def _sharded(function: Callable[..., Any], mesh: Mesh | None, inputs: PyTree, outputs: Any) -> Any:
    return jax.shard_map(function, mesh=mesh, in_specs=inputs, out_specs=outputs, check_vma=False)


def _share_boards(
    mesh: Mesh | None, function: Callable[..., Any], outputs: Any, *arguments: PyTree
) -> Any:
    def on_device(game: GameArrays, *others: Any) -> Any:
        return function(own_boards(game), *others)

    return _sharded(on_device, mesh, tuple(map(by_board, arguments)), outputs)(*arguments)


def _sharing_boards(mesh: Mesh | None) -> tuple[Any, Any]:
    share = partial(_share_boards, mesh)

    def advance(game: GameArrays, rule: Rule, state: State, count: Array) -> Any:
        return share(run_iterations, by_board(state), game, rule, state, count)

    def evaluate(game: GameArrays, averages: Profile, wanted: Array) -> Any:
        return share(_evaluate_one, WHOLE, game, averages, wanted)

    return advance, evaluate


def _evaluate_one(game: GameArrays, averages: Profile, wanted: Array) -> StrategyValues:
    return values_and_gains(game, averages)


def _in_turn(function: Callable[..., Any], inputs: PyTree, results: PyTree, needed: Array) -> Any:
    """One game at a time, so that it stays in cache. Games that are not `needed` cost nothing."""

    def visit(place: Array, results: PyTree) -> Any:
        game = order[place]
        new = function(*materialise(map_leaves(lambda leaf: leaf[game], (inputs, results))))
        return map_leaves(lambda old, part: write_block(old, game, part[None]), results, new)

    is_needed = (needed > 0).reshape(len(needed), -1).any(axis=1)
    order = jnp.argsort(~is_needed, stable=True).astype(jnp.int32)
    return lax.fori_loop(jnp.int32(0), jnp.sum(is_needed, dtype=jnp.int32), visit, results)


def _step_in_turn(games: GameArrays, rules: Rule, states: State, counts: Array) -> Any:
    def one(inputs: PyTree, state: State) -> State:
        game, rule, count = inputs
        return run_iterations(game, rule, state, count)

    return _in_turn(one, (games, rules, counts), states, counts)


def _evaluate_many(games: GameArrays, averages: Profile, wanted: Array, gathers: bool) -> Any:
    """A CPU leaves zeros for the games that are not `wanted`."""
    if gathers:
        return jax.vmap(values_and_gains)(games, averages)
    zeros = jnp.zeros((*games.offsets.shape, *wanted.shape[1:]), games.offsets.dtype)
    nothing = StrategyValues(zeros, zeros)
    return _in_turn(lambda game, _: values_and_gains(*game), (games, averages), nothing, wanted)
