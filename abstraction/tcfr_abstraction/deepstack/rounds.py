"""One betting round as a game for the solver. Device code."""

from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from tcfr.cfr.rule import Rule
from tcfr.deep.values import shares
from tcfr.form.range_layout.operators import Terminals
from tcfr.form.segments import add_to
from tcfr.form.stage import GameArrays, PayoffOperator, Stage
from tcfr.form.treeplex import Treeplex
from tcfr.runtime.xla import add_rows, map_leaves, materialise, take_rows, zero_rows
from tcfr.subgame.depth_limit import (
    Averaged,
    DepthLimit,
    Running,
    averaged,
    averages_of,
    begun,
    continued,
)
from tcfr_abstraction.deepstack.leaves import Hands, Leaves, NextDeals, ValueFunction
from tcfr_abstraction.deepstack.settings import DataGoal

_LEAST_WEIGHT = 1e-6  # of a range, that an exact solve gives each hand
_LOOKS = 5  # at the exploitability, in the fewest iterations that an example takes


class Round(NamedTuple):
    """The betting, whatever the cards. Tuples are by player."""

    treeplexes: tuple[Treeplex, ...]
    folds: tuple[Terminals, ...]
    showdowns: tuple[Terminals, ...]  # on the last street, or all-in
    declines: Array  # [2] in a gadget, the row at which the opponent does not enter; else the spare
    leaves: Array  # [2, L] each player's row
    pots: Array  # [L]
    stacks: Array  # [L]


class RoundPayoff(NamedTuple):
    round: Round
    hands: Hands
    ranges: Array  # [2, H]
    alternatives: Array  # [H] the counterfactual values of not entering

    def __call__(self, player: int, reach: tuple[Array, ...], outcome: None) -> Array:
        values = zero_rows(len(reach[player]), reach[player])
        kinds = (self.round.folds, self.hands.met), (self.round.showdowns, self.hands.beaten)
        for ends, against in kinds:
            own_rows, other, amounts = ends[player]
            arriving = take_rows(reach[1 - player], other) * self.ranges[1 - player]
            won = against(materialise(arriving * amounts[:, None]))
            values = add_to(values, own_rows, materialise(won))
        return add_rows(values, self.round.declines[player][None], self.alternatives[None])


class Lookahead(NamedTuple):
    """A round on a board. On the last street it has no `outlook`, and needs no function."""

    round: Round
    hands: Hands
    outlook: NextDeals | None
    ranges: Array  # [2, H]
    alternatives: Array  # [H]

    def game(self, function: ValueFunction | None) -> GameArrays:
        betting_round = self.round
        payoff: PayoffOperator = RoundPayoff(
            betting_round, self.hands, self.ranges, self.alternatives
        )
        if self.outlook is not None:
            assert function is not None
            leaves = Leaves(betting_round.pots, betting_round.stacks, self.hands, self.outlook)
            payoff = DepthLimit(payoff, betting_round.leaves, self.ranges, leaves, function)
        stage = Stage(betting_round.treeplexes, payoff)
        return GameArrays((stage,), tuple(self.ranges), jnp.zeros(2, self.ranges.dtype))


def solved(
    iterations: int,
    at: Lookahead,
    function: ValueFunction | None,
    rule: Rule,
    tracked_players: Array | None = None,
) -> Averaged:
    return averaged(at.game(function), rule, iterations, tracked_players)


def solved_to(
    goal: DataGoal, pot: Array, at: Lookahead, function: ValueFunction | None, rule: Rule
) -> tuple[Averaged, Array]:
    """Until the exploitability is the goal's share of the `pot`; and whether it stopped short."""
    if goal.fewest == goal.most:
        return solved(goal.most, at, function, rule), jnp.asarray(False)
    game, block = at.game(function), -(-goal.fewest // _LOOKS)
    target = goal.share * pot * jnp.sum(at.hands.met(at.ranges[0]) * at.ranges[1])

    def further(carry: tuple[Array, Array, Running]) -> tuple[Array, Array, Running]:
        done, _, running = carry
        running = continued(game, rule, None, running, done, block)
        found = averages_of(game, running)
        gains = at_root(at.round, found.best) - at_root(at.round, found.played)
        return done + block, jnp.sum(gains * at.ranges) / 2, running

    def goes_on(carry: tuple[Array, Array, Running]) -> Array:
        done, gain, _ = carry
        return (done < goal.fewest) | (done < goal.most) & (gain > target)

    start = jnp.int32(0), jnp.zeros_like(pot), begun(game, rule, goal.most, None)
    _, gain, running = lax.while_loop(goes_on, further, start)
    return averages_of(game, running), gain > target


def solved_further(
    most: int,
    at: Lookahead,
    function: ValueFunction | None,
    rule: Rule,
    tracked_players: Array | None,
    running: Running,
    earlier: Array,
    count: Array,
) -> tuple[Running, Averaged]:
    """`solved`, a block of iterations at a time. Where none are `earlier`, `running` is ignored."""
    game = at.game(function)
    start = begun(game, rule, most, tracked_players)
    start = map_leaves(partial(jnp.where, earlier > 0), running, start)
    running = continued(game, rule, tracked_players, start, earlier, count)
    return running, averages_of(game, running)._replace(leaf_ranges=None)


def at_root(at: Round, values: tuple[Array, ...]) -> Array:
    """`[2, H]`."""
    return jnp.stack(
        [tree.roots(by_row)[0] for tree, by_row in zip(at.treeplexes, values, strict=True)]
    )


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class SolvedValues:
    """The values of leaves that lead to the last street, by solving it after every deal."""

    rounds: Round  # [L, ...] what follows each leaf
    hands: Hands  # [C, ...] after each deal
    rule: Rule
    iterations: int = field(metadata={"static": True})

    def __call__(self, leaves: Leaves, ranges: Array) -> Array:
        def one(betting_round: Round, ranges: Array, hands: Hands) -> Array:
            ranges = ranges * hands.alive
            # A player who never gets here still needs values, so the other must have a strategy.
            start = shares(shares(ranges) + _LEAST_WEIGHT * hands.alive)
            at = Lookahead(betting_round, hands, None, start, jnp.zeros_like(hands.alive))
            best = at_root(betting_round, solved(self.iterations, at, None, self.rule).best)
            return best * ranges.sum(1, keepdims=True)[::-1]

        every = jax.vmap(jax.vmap(one, (0, 1, None), 1), (None, None, 0))
        return every(self.rounds, ranges, self.hands).sum(0) * leaves.outlook.chance
