"""The CFR iteration. Start reading here.

An iteration updates each player in turn, and an update is four steps: down, payoff, up and update.
`update_at` is those steps, `update_player` takes them through the game, and `iterate` through the
players. Everything is a pure function of arrays. `tcfr.form` explains the axis letters.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
from jax import Array
from numpy.typing import DTypeLike

from tcfr.cfr.chance import symmetrised, traverse
from tcfr.cfr.minimizer import Discounts, Feedback, RegretTables, Rule, discounts, update
from tcfr.cfr.traversal import (
    Play,
    Profile,
    RootValues,
    StageInputs,
    down,
    opening_play,
    payoff,
    play_of,
    with_continuation,
)
from tcfr.form.stage import GameArrays
from tcfr.runtime.xla import map_leaves, materialise, repeated, tracks_magnitudes


def update_at(
    factors: Discounts, at: StageInputs, tables: RegretTables
) -> tuple[RootValues, RegretTables | Feedback]:
    """One player's update at one public outcome. In a general game that is the whole game.

    Returns:
      The counterfactual values at the roots, and the player's new tables.
    """
    treeplex = at.treeplex

    # Down. Regret matching gives each player a strategy, and multiplying it along their own
    # decisions gives their reach of each sequence.
    plays = down(at)
    strategy, reach = plays[at.player]

    # Payoff. Each terminal pays the player's last sequence, weighted by chance and by the others'
    # reach. A public deal pays what the stage after it is worth.
    payoffs = symmetrised(at, with_continuation(at, payoff(at, plays)))

    # Up. A sequence is worth its payoff plus the infosets that follow it, and an infoset is worth
    # the mean of its sequences under the strategy. The difference is the instantaneous regret.
    values, infoset_values = treeplex.expected_values(strategy, payoffs)
    regrets = treeplex.sequences(values) - infoset_values

    # Update. The variant discounts the regrets and the average strategy, and adds these.
    feedback = Feedback(
        regrets, _magnitudes(at, strategy, payoffs, values), treeplex.sequences(reach)
    )
    # Hands that share a bucket have their feedback summed first: see `update_player`.
    new = feedback if at.stage.buckets else update(factors, tables, feedback)
    return (treeplex.roots(values),), new if treeplex.gathers else materialise(new)


def update_player(
    game: GameArrays,
    factors: Discounts,
    player: int,
    opening: Sequence[Play],
    weights: Profile,
    tables: Sequence[RegretTables],
) -> list[RegretTables]:
    """`update_at` at every outcome of every stage. This is the `Kernel` that JAX compiles."""
    found: list[Any] = traverse(
        game, player, opening, weights, tables, partial(update_at, factors)
    )[1]
    return [
        materialise(update(factors, old, new)) if stage.buckets else new
        for stage, old, new in zip(game.stages, tables, found, strict=True)
    ]


class Kernel(Protocol):
    """One player's whole update. Another implementation must agree with `update_player`."""

    def __call__(
        self,
        game: GameArrays,
        factors: Discounts,
        player: int,
        opening: Sequence[Play],
        weights: Profile,
        tables: Sequence[RegretTables],
    ) -> list[RegretTables]:
        """The player's new tables, by stage.

        Args:
          opening: every player's play in the first stage.
          weights: what every player's strategy is proportional to.
        """


class LoopState(NamedTuple):
    """What one iteration hands to the next."""

    tables: list[list[RegretTables]]  # [player][stage]
    # A first stage's play serves its owner's next update, and everyone else's until then. Where
    # the game `stores_no_reach`, this is only the strategy.
    opening: list[Any]


def iterate(
    game: GameArrays,
    rule: Rule,
    factors: Discounts,
    loop: LoopState,
    kernel: Kernel = update_player,
) -> LoopState:
    """One iteration: each player responds to the others, in turn."""
    tables, opening = list(loop.tables), list(loop.opening)
    if game.stores_no_reach:
        opening = [play_of(game, player, strategy) for player, strategy in enumerate(opening)]
    # What later players respond to. With simultaneous updates it stays as it was at the start.
    faced, weights = list(opening), list(map(_weights, tables))
    for player in range(game.num_players):
        tables[player] = kernel(game, factors, player, faced, tuple(weights), tables[player])
        opening[player] = opening_play(game, player, tables[player][0].weights)
        new = opening[player], _weights(tables[player])
        if rule.simultaneous is not None and player + 1 < game.num_players:
            old = faced[player], weights[player]
            play, by_stage = map_leaves(partial(jnp.where, rule.simultaneous), old, new)
            new = play._replace(reach=materialise(play.reach)), by_stage
        faced[player], weights[player] = new
    return _loop_state(game, tables, opening)


class State(NamedTuple):
    """All that the solver has learnt. Tables are indexed `[player][stage]`, and are `[K, S, H]`.

    Attributes:
      iteration: how many are done.
      regrets: the cumulative regret of each sequence.
      averages: weighted sums of realisation plans.
      predictions: what a predictive variant plays by; otherwise None.
      residuals: what rounding has left out of `averages`, in float32 general games; or None.
    """

    iteration: Any
    regrets: Any
    averages: Any
    predictions: Any
    residuals: Any


def first_state(game: GameArrays, rule: Rule, zeros: Callable[..., Any] = jnp.zeros) -> State:
    """The state before the first iteration, in arrays made by `zeros`."""
    dtype, settings = jnp.result_type(game.offsets), jnp.shape(rule.alpha)

    def tables() -> Profile:
        stages = range(len(game.stages))
        return tuple(
            tuple(zeros((*game.table_shape(player, stage), *settings), dtype) for stage in stages)
            for player in range(game.num_players)
        )

    predictions = tables() if rule.predictive else None
    residuals = tables() if keeps_residuals(dtype, game.hand_weights[0].ndim > 0) else None
    return State(zeros(settings, jnp.int32), tables(), tables(), predictions, residuals)


def keeps_residuals(dtype: DTypeLike, has_hands: bool) -> bool:
    """Games with hands are short of memory and seldom run long enough to need residuals."""
    return jnp.dtype(dtype) == jnp.float32 and not has_hands


def run_iterations(
    game: GameArrays, rule: Rule, state: State, count: int | Array, kernel: Kernel = update_player
) -> State:
    """`iterate`, `count` times. In a sweep, `count` may have a number for each setting."""
    game, rule = map_leaves(jnp.asarray, (game, rule))
    game, counts = game.precomputed(), jnp.asarray(count, jnp.int32)
    each = partial(
        _iterate_after, kernel, game, rule, state.iteration, counts if counts.ndim else None
    )
    most = count if isinstance(count, int) else counts.max()
    loop = repeated(each, most, begin(game, state), strided=game.gathers)
    return _as_state(jnp.asarray(state.iteration, jnp.int32) + counts, loop)


def run_together(games: GameArrays, rules: Rule, states: State, counts: Array) -> State:
    """`run_iterations` for games on a leading axis, each with its own count.

    The loop is outside the map. Inside, its bound would put a select on every table.
    """
    games = jax.vmap(GameArrays.precomputed)(games)
    mapped = jax.vmap(partial(_iterate_after, update_player), (0, 0, 0, 0, None, 0))
    each = partial(mapped, games, rules, states.iteration, counts)
    loop = repeated(each, counts.max(), jax.vmap(begin)(games, states), strided=True)
    return _as_state(states.iteration + counts, loop)


def begin(game: GameArrays, state: State) -> LoopState:
    tables = [
        [RegretTables(*(kind and kind[player][stage] for kind in state[1:])) for stage in stages]
        for player, stages in enumerate(range(len(game.stages)) for _ in state.regrets)
    ]
    opening = [
        opening_play(game, player, by_stage[0].weights) for player, by_stage in enumerate(tables)
    ]
    return _loop_state(game, tables, opening)


def _iterate_after(
    kernel: Kernel,
    game: GameArrays,
    rule: Rule,
    earlier: Array,
    counts: Array | None,
    done: Array,
    loop: LoopState,
) -> LoopState:
    """The iteration after `earlier + done`, for those whose `counts` are over `done`."""
    factors = discounts(rule, jnp.asarray(earlier, jnp.int32) + done + 1)
    if counts is not None:
        factors = factors._replace(active=done < counts)
    return iterate(game, rule, factors, loop, kernel)


def _magnitudes(at: StageInputs, strategy: Array, payoffs: Array, values: Array) -> Array:
    """`[S, H]`: the size of the terms in each sequence's value, which bounds its rounding."""
    if tracks_magnitudes(values):
        return at.treeplex.sequences(at.treeplex.expected_values(strategy, jnp.abs(payoffs))[0])
    return jnp.abs(at.treeplex.sequences(values))


def _weights(tables: Sequence[RegretTables]) -> tuple[Array, ...]:
    return tuple(stage.weights for stage in tables)


def _loop_state(
    game: GameArrays, tables: list[list[RegretTables]], opening: list[Play]
) -> LoopState:
    return LoopState(
        tables, [play.strategy for play in opening] if game.stores_no_reach else opening
    )


def _as_state(iteration: Array, loop: LoopState) -> State:
    kinds = (
        None if first is None else tuple(tuple(s[kind] for s in stages) for stages in loop.tables)
        for kind, first in enumerate(loop.tables[0][0])
    )
    return State(iteration, *kinds)
