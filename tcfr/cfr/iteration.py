"""The CFR iteration. Start reading here.

An iteration updates each player in turn, and an update is four steps: down, payoff, up and update.
`update_at` is those steps, `update_player` takes them through the game, and `iterate` through the
players. Everything is a pure function of arrays. `tcfr.form` explains the axis letters.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple, Protocol

import jax.numpy as jnp
from jax import Array

from tcfr.cfr.chance import symmetrised, traverse
from tcfr.cfr.feedback import Feedback
from tcfr.cfr.rule import RegretTables, Rule, Step
from tcfr.cfr.ties import restore_ties
from tcfr.cfr.traversal import (
    Decide,
    Play,
    RootValues,
    StageInputs,
    down,
    opening_play,
    payoff,
    where_barred,
    with_continuation,
)
from tcfr.errors import ConfigError
from tcfr.form.stage import GameArrays
from tcfr.form.treeplex import Treeplex
from tcfr.runtime.xla import PyTree, map_leaves, materialise, tracks_magnitudes


class Learner(Protocol):
    """What takes each update's feedback. In a solve it is a rule at one iteration: a `Step`."""

    @property
    def reads(self) -> frozenset[str] | None:
        """The fields of `Feedback` that it uses; None for only the regrets, at any scale."""

    def bonus(self, treeplex: Treeplex, tables: Any, play: Feedback) -> Array | None:
        """What it adds to each sequence's payoff, if anything."""

    def update(self, treeplex: Treeplex, tables: Any, feedback: Feedback) -> Any:
        """The player's new tables."""


def update_at(
    learner: Learner, hand_weights: Array, at: StageInputs, tables: RegretTables
) -> tuple[RootValues, RegretTables | Feedback]:
    """One player's update at one public outcome. In a general game that is the whole game.

    Returns:
      The counterfactual values at the roots, and the player's new tables.
    """
    treeplex = at.treeplex

    # Down. The rule gives each player a strategy, and multiplying it along their own decisions
    # gives their reach of each sequence: their realisation plan. In the first stage, which is all
    # of a general game, `iterate` has done this ahead, with `opening_play`.
    plays = down(at)
    strategy, plan = plays[at.player].strategy, treeplex.sequences(plays[at.player].reach)

    # Payoff. Each terminal pays the player's last sequence, weighted by chance and by the others'
    # reach. A public deal pays what the stage after it is worth.
    payoffs = with_continuation(at, payoff(at, plays))
    # These two change nothing, but for a regularised rule and for hold'em's suit isomorphism.
    payoffs = _with_bonus(learner, hand_weights, at, tables, strategy, plan, payoffs)
    payoffs = symmetrised(at, payoffs)

    # Up. A sequence is worth its payoff plus the infosets that follow it, and an infoset is worth
    # the mean of its sequences under the strategy. The difference is the instantaneous regret.
    values, infoset_values = treeplex.expected_values(strategy, payoffs)
    values = where_barred(at, infoset_values, values)  # so that no rule is drawn to those
    regrets = treeplex.sequences(values) - infoset_values

    # Update. The rule takes in the regrets, and the plan is added to the average strategy. In a
    # solve that is `Step.update` in rule.py, which calls `Variant.update` or the user's own.
    magnitudes = _magnitudes(at, strategy, payoffs, values)
    feedback = Feedback(regrets=regrets, plan=plan, magnitudes=magnitudes)
    passed_up: RootValues = (treeplex.roots(values),)
    if learner.reads is not None:
        feedback, reach = _completed(feedback, learner.reads, hand_weights, at, plays, values)
        passed_up += reach
    # Hands that share a bucket have their feedback summed first: see `update_player`.
    new = feedback if at.stage.buckets else learner.update(treeplex, tables, feedback)
    return passed_up, new if treeplex.gathers else materialise(new)


class CurrentProfile(NamedTuple):
    """The current strategies of all players, as one update responds to them. Each is by player."""

    opening: Sequence[Play]  # in the first stage
    weights: Sequence[Sequence[PyTree]]  # by stage: the rule's state, such as regrets
    deciders: Sequence[Decide]  # from that state to a strategy, such as regret matching


def update_player(
    game: GameArrays, learner: Learner, player: int, current: CurrentProfile, tables: Sequence[Any]
) -> list[Any]:
    """`update_at` at every outcome of every stage. `tcfr/backends/cpu` has a copy in C++."""
    visit = partial(update_at, learner, game.hand_weights[player])
    # The values are passed up between stages, and for some rules the others' reach too.
    kinds = 2 if _needs_reach(learner.reads, game.stages[0].reach is not None) else 1
    found = traverse(
        game, player, current.opening, current.weights, tables, visit, kinds, current.deciders
    )[1]
    for index, (stage, old, pooled) in enumerate(zip(game.stages, tables, found, strict=True)):
        if stage.buckets:
            treeplex = stage.treeplexes[player]
            pooled = pooled._replace(strategy=current.deciders[player](treeplex, old.weights))
            found[index] = materialise(learner.update(treeplex, old, pooled))
    return found


class LoopState(NamedTuple):
    """What one iteration hands to the next."""

    tables: list[list[RegretTables]]  # [player][stage]
    # A first stage's play serves its owner's next update, and everyone else's until then.
    opening: list[Play]
    is_symmetric: Array | None  # see ties.py


def iterate(game: GameArrays, rule: Rule, step: Step, loop: LoopState) -> LoopState:
    """One iteration: each player responds to the others, in turn."""
    tables, opening, t = list(loop.tables), list(loop.opening), step.iteration
    # What later players respond to. With simultaneous updates it stays as it was at the start.
    plays, weights = list(opening), list(map(_weights, tables))
    deciders = [rule.strategy_after(t - 1)] * game.num_players
    for player in range(game.num_players):
        current = CurrentProfile(list(plays), tuple(weights), list(deciders))
        tables[player] = update_player(game, step, player, current, tables[player])
        if game.representatives and loop.is_symmetric is not None:
            rows = game.representatives[player]
            tables[player] = [restore_ties(tables[player][0], rows, loop.is_symmetric)]
        # Down, for the updates that follow.
        first = tables[player][0].weights
        opening[player] = opening_play(game, player, first, rule.strategy_after(t))
        new = opening[player], _weights(tables[player]), t
        if rule.simultaneous is not None and player + 1 < game.num_players:
            new = _old_if(rule.simultaneous != 0, (plays[player], weights[player], t - 1), new)
        plays[player], weights[player], updates = new
        deciders[player] = rule.strategy_after(updates)
    return LoopState(tables, opening, loop.is_symmetric)


def _old_if(is_simultaneous: Array, old: PyTree, new: PyTree) -> PyTree:
    """A player as the later ones meet them. The choice is traced, so that it can be swept."""
    play, *rest = map_leaves(partial(jnp.where, is_simultaneous), old, new)
    return play._replace(reach=materialise(play.reach)), *rest


def _weights(tables: Sequence[RegretTables]) -> tuple[PyTree, ...]:
    return tuple(stage.weights for stage in tables)


def _magnitudes(at: StageInputs, strategy: Array, payoffs: Array, values: Array) -> Array:
    """`[S, H]`: the size of the terms in each sequence's value, which bounds its rounding."""
    if tracks_magnitudes(values):
        return at.treeplex.sequences(at.treeplex.expected_values(strategy, jnp.abs(payoffs))[0])
    return jnp.abs(at.treeplex.sequences(values))


# The rest serves rules that need more than regret matching does.


def _with_bonus(
    learner: Learner,
    hand_weights: Array,
    at: StageInputs,
    tables: RegretTables,
    strategy: Array,
    plan: Array,
    payoffs: Array,
) -> Array:
    bonus = learner.bonus(at.treeplex, tables, Feedback(strategy=strategy, plan=plan))
    if bonus is None:
        return payoffs
    bonus = jnp.where(hand_weights > 0, bonus / jnp.where(hand_weights > 0, hand_weights, 1), 0)
    return payoffs + jnp.pad(bonus, [(0, len(payoffs) - len(bonus))] + [(0, 0)] * (bonus.ndim - 1))


def _needs_reach(reads: frozenset[str] | None, is_there: bool) -> bool:
    if reads and "others_reach" in reads and not is_there:
        raise ConfigError("This rule reads others_reach, which a gadget game does not have.")
    return bool(reads and reads & {"others_reach", "values"} and is_there)


def _completed(
    feedback: Feedback,
    reads: frozenset[str],
    hand_weights: Array,
    at: StageInputs,
    plays: Sequence[Play],
    values: Array,
) -> tuple[Feedback, RootValues]:
    """All of the feedback, as the textbook defines it; and the others' reach at the roots.

    The passes leave out the chance of the player's own hand, and a constant of the payoffs.
    """
    treeplex, strategy, unit = at.treeplex, plays[at.player].strategy, at.stage.reach
    values, others_reach, passed_up = treeplex.sequences(values), None, []
    if _needs_reach(reads, unit is not None) and unit is not None:
        # If every terminal paid 1, an infoset's counterfactual value would be the others' reach.
        ones = unit.operator(at.player, tuple(play.reach for play in plays), at.outcome.data)
        ones = symmetrised(at, with_continuation(at, ones, 1))
        by_row, others_reach = treeplex.expected_values(strategy, ones)
        values, passed_up = (
            values + unit.offsets[at.player] * others_reach,
            [treeplex.roots(by_row)],
        )
    scaled = feedback._replace(values=values, others_reach=others_reach, plan=None)
    if not at.stage.buckets:  # whose own weights are these
        scaled = map_leaves(lambda each: each * hand_weights, scaled)
    own_reach = jnp.broadcast_to(treeplex.totals(feedback.plan), strategy.shape)
    whole = scaled._replace(strategy=strategy, own_reach=own_reach, plan=feedback.plan)
    kept = reads | {"regrets", "plan", "magnitudes"}
    return Feedback(**{key: getattr(whole, key) for key in kept}), tuple(passed_up)
