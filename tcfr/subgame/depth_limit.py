"""Solve a game of one stage down to a depth limit, below which a function gives the values.

Device code. L counts the leaves, and both players have H hands.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from tcfr.cfr.iteration import LoopState, iterate
from tcfr.cfr.rule import Rule
from tcfr.cfr.state import begin, first_state
from tcfr.form.stage import GameArrays, PayoffOperator
from tcfr.runtime.xla import add_rows, map_leaves, materialise, repeated, take_rows, write_block


class DepthLimit(NamedTuple):
    """A `PayoffOperator`: `above` for the terminals, and one call of `function` for all leaves.

    Attributes:
      function: a pytree, from `public` and both ranges `[2, L, H]` to counterfactual values alike.
    """

    above: PayoffOperator
    rows: Array  # [2, L] each player's last sequence before each leaf; the spare row for padding
    ranges: Array  # [2, H] at the root
    public: Any
    function: Callable[[Any, Array], Array]

    def arriving(self, reach: Sequence[Array]) -> Array:
        reached = jnp.stack(
            [take_rows(plan, rows) for plan, rows in zip(reach, self.rows, strict=True)]
        )
        return materialise(reached * self.ranges[:, None])

    def __call__(self, player: int, reach: tuple[Array, ...], outcome: Any) -> Array:
        values = materialise(self.function(self.public, self.arriving(reach))[player])
        return add_rows(self.above(player, reach, outcome), self.rows[player], values)


class Averaged(NamedTuple):
    """By player. Below a limit the game is not fixed, so values are averaged as strategies are."""

    strategies: tuple[Array, ...]  # [S, H]
    played: tuple[Array, ...]  # [V, H] counterfactual values, if the player keeps to that strategy
    best: tuple[Array, ...]  # [V, H] and if they respond as well as can be
    # [T, W, 2, L, H]: the ranges at the leaves in each of a tracked player's updates. From these
    # follow that player's values once it is known what is dealt there.
    leaf_ranges: Array | None


class Running(NamedTuple):
    """A solve between two iterations."""

    loop: LoopState
    sums: Any  # the weight so far, and by player the sums of the plans and of the payoffs
    leaf_ranges: Array | None


def averaged(
    game: GameArrays, rule: Rule, iterations: int, tracked_players: Array | None = None
) -> Averaged:
    """Solve a two-player game of one stage, with or without a `DepthLimit`.

    Args:
      tracked_players: `[W]`, the players for whom `leaf_ranges` are kept.
    """
    game, rule = map_leaves(jnp.asarray, (game, rule))
    start = begun(game, rule, iterations, tracked_players)
    return averages_of(game, continued(game, rule, tracked_players, start, 0, iterations))


def begun(game: GameArrays, rule: Rule, most: int, tracked_players: Array | None) -> Running:
    """With room for the leaves' ranges in the `most` iterations that may follow."""
    (stage,), dtype, leaf_ranges = game.stages, game.offsets.dtype, None
    rows = tuple(
        jnp.zeros((tree.num_sequences + tree.num_roots + 1, *hands.shape), dtype)
        for tree, hands in zip(stage.treeplexes, game.hand_weights, strict=True)
    )
    if isinstance(stage.payoff, DepthLimit) and tracked_players is not None:
        shape = most, len(tracked_players), *stage.payoff.arriving(rows).shape
        leaf_ranges = jnp.zeros(shape, dtype)
    loop = begin(game, rule, first_state(game, rule))
    return Running(loop, (jnp.zeros((), dtype), rows, rows), leaf_ranges)


def continued(
    game: GameArrays,
    rule: Rule,
    tracked_players: Array | None,
    running: Running,
    earlier: int | Array,
    count: int | Array,
) -> Running:
    """After `count` more iterations, where there were so many `earlier` ones."""
    (stage,) = game.stages
    limit = stage.payoff if isinstance(stage.payoff, DepthLimit) else None

    def observed(number: Array, carry: Running) -> Running:
        """An iteration, with each update's reach and payoffs added to their averages."""
        (loop, sums, leaf_ranges), done = carry, earlier + number
        reaches, payoffs = [], []

        def recording(player: int, reach: tuple[Array, ...], outcome: Any) -> Array:
            reaches.append(reach)
            payoffs.append(stage.payoff(player, reach, outcome))
            return payoffs[-1]

        step = rule.at(done + 1)
        loop = iterate(game._replace(stages=(stage._replace(payoff=recording),)), rule, step, loop)
        # A player's values belong with the very plans that they were found against.
        new = 1, (reaches[1][0], reaches[0][1]), tuple(payoffs)
        sums = map_leaves(lambda old, more: old + (more - old * step.average_decay), sums, new)
        if limit and tracked_players is not None and leaf_ranges is not None:
            first, second = map(limit.arriving, reaches)
            ranges = jnp.where(tracked_players[:, None, None, None], second, first)
            leaf_ranges = write_block(leaf_ranges, done, ranges[None])
        return Running(loop, sums, leaf_ranges)

    return repeated(observed, count, running, strided=False)


def averages_of(game: GameArrays, running: Running) -> Averaged:
    (stage,), (_, (weight, plans, sums), leaf_ranges) = game.stages, running
    found = []
    for tree, plan, total in zip(stage.treeplexes, plans, sums, strict=True):
        strategy, payoffs = materialise(
            (tree.regret_matching(tree.sequences(plan)), total / weight)
        )
        played = tree.expected_values(strategy, payoffs)[0]
        found.append((strategy, played, tree.best_values(payoffs)))
    strategies, played_values, best = zip(*found, strict=True)
    return Averaged(strategies, played_values, best, leaf_ranges)
