"""Solve lookaheads from the host, and read their results."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache, partial
from time import monotonic
from typing import Any, Protocol

import jax
import numpy as np
from jax import Array

from tcfr.cfr.policy import probabilities
from tcfr.cfr.rule import Rule
from tcfr.errors import GameError
from tcfr.form.layout import Floats, Indices, covering, padded
from tcfr.runtime.compiling import called_on, compile_for
from tcfr.runtime.hardware import own_device, precision
from tcfr.runtime.memory import exhaustion_explained
from tcfr.runtime.xla import AnyArray, PyTree, map_leaves
from tcfr.subgame.depth_limit import Averaged, begun
from tcfr_abstraction.deepstack.board_features import BoardFeatures
from tcfr_abstraction.deepstack.data import stacked
from tcfr_abstraction.deepstack.layouts import RoundSizes, RoundTree, round_tree
from tcfr_abstraction.deepstack.leaves import Leaves, NextDeals, ValueFunction
from tcfr_abstraction.deepstack.rounds import Lookahead, SolvedValues, solved_further
from tcfr_abstraction.deepstack.settings import CardSet
from tcfr_games.holdem.betting.rules import Betting
from tcfr_games.holdem.betting.wagers import Rules
from tcfr_games.holdem.cards.deck import Cards


class ValueSource(Protocol):
    def __call__(
        self, street: int, matched: Sequence[int], boards: Sequence[Cards]
    ) -> ValueFunction:
        """The function for leaves that lead to `street`, on one of `boards`."""


def by_street(functions: Mapping[int, ValueFunction]) -> ValueSource:
    placed = jax.device_put(dict(functions), own_device())
    return lambda street, matched, boards: placed[street]


def solved_exactly(pack: CardSet, rules: Rules, rule: Rule, iterations: int) -> ValueSource:
    every = np.arange(len(pack.hands))

    def function(street: int, matched: Sequence[int], boards: Sequence[Cards]) -> SolvedValues:
        trees = [round_tree(rules, Betting(0, street, chips)) for chips in matched]
        sizes = covering(tree.sizes for tree in trees)
        hands = stacked([BoardFeatures(pack, board, every, 1).hands for board in boards])
        return SolvedValues(
            stacked([tree.laid_out(sizes) for tree in trees]), hands, rule, iterations
        )

    return function


def _mean_values(
    function: ValueFunction, leaves: Leaves, leaf_ranges: Array, weights: AnyArray
) -> Array:
    ranges = leaf_ranges.swapaxes(0, 1) * leaves.hands.alive
    return (function(leaves, ranges) * weights[:, None]).sum(1)


class LookaheadSolver:
    """Solves the rounds of one game, for some of its hands. Ranges and values are `[H]`, padded.

    Args:
      boards: the most deals that a leaf looks at.

    Attributes:
      sizes: by street, what its rounds are padded to. They grow for one that does not fit.
    """

    def __init__(
        self,
        pack: CardSet,
        combos: Indices,
        rules: Rules,
        source: ValueSource,
        rule: Rule,
        *,
        iterations: int,
        buckets: int,
        boards: int,
    ) -> None:
        self.rules, self.source, self.rule, self.iterations = rules, source, rule, iterations
        self.sizes: dict[int, RoundSizes] = {}
        self.board_features = lru_cache(maxsize=8)(
            partial(BoardFeatures, pack, combos=combos, buckets=buckets)
        )
        self._outlook = lru_cache(maxsize=8)(partial(self._looked_on, boards))

    def _looked_on(self, most: int, board: Cards) -> NextDeals:
        return self.board_features(board).outlook(most, np.random.default_rng(0))

    def leaves_of(self, board: Cards, root: Betting) -> Leaves:
        """Those of a round with no gadget, as a value function is given them."""
        tree = round_tree(self.rules, root)
        laid_out, hands = tree.laid_out(tree.sizes), self.board_features(board).hands
        return Leaves(laid_out.pots, laid_out.stacks, hands, self._outlook(board))

    def solve(
        self,
        board: Cards,
        root: Betting,
        ranges: Floats,
        alternatives: Floats | None = None,
        tracked_players: tuple[int, ...] = (),
        deadline: float = math.inf,
        fewest: int = 1,
    ) -> "LookaheadSolution":
        """Behind the gadget, if the player who is not to act has `alternatives`.

        Args:
          tracked_players: the players whose values after the next deal may be asked for.
          deadline: by `time.monotonic`. It stops then, once it has made `fewest` iterations.
        """
        tree = round_tree(self.rules, root, alternatives is not None)
        sizes = self.sizes[root.stage] = covering(
            [self.sizes.get(root.stage, tree.sizes), tree.sizes]
        )
        outlook = function = None
        if root.stage + 1 < len(self.rules.streets):
            outlook = self._outlook(board)
            matched = padded(tree.tree.matched[tree.leaves], sizes.leaves, root.matched, int)
            boards = [(*board, *cards) for cards in outlook.dealt.tolist()]
            function = self.source(root.stage + 1, matched.tolist(), boards)
        numbers: Any = ranges, 0 * ranges[0] if alternatives is None else alternatives
        hands = self.board_features(board).hands
        at = Lookahead(tree.laid_out(sizes), hands, outlook, *map(np.float32, numbers))  # type: ignore[arg-type]
        who = np.array(tracked_players, np.int32) if tracked_players else None
        found, done = self._until(deadline, fewest, (at, function, self.rule, who))
        if not np.isfinite(found.best).all():
            raise GameError(
                "The values at the depth limit are not finite, even for a range of zeros."
            )
        return LookaheadSolution(self, board, root.stage, tree, sizes, found, tracked_players, done)

    def _until(self, deadline: float, fewest: int, problem: PyTree) -> tuple[Averaged, int]:
        with precision("float32"), exhaustion_explained():
            problem, zero = jax.device_put((problem, np.int32(0)), own_device())
            leaves, structure = jax.tree.flatten(problem)
            shapes = _running_shapes(self.iterations, structure, *map(jax.typeof, leaves))
            blank = map_leaves(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes)
            running, fixed = jax.device_put(blank, own_device()), (self.iterations,)
            further = compile_for(
                solved_further, *problem, running, zero, zero, fixed=fixed, repeatable=True
            )
            count = self.iterations if deadline == math.inf else min(fewest, self.iterations)
            done, started = 0, monotonic()
            while count > 0:
                numbers = jax.device_put((np.int32(done), np.int32(count)), own_device())
                running, found = further(*problem, running, *numbers)
                found = jax.device_get(found)
                done, now = done + count, monotonic()
                # Half of what seems to fit, in case the machine slows down.
                fitting = (deadline - now) / max(now - started, 1e-9) * done
                count = int(min((fitting + 1) / 2, self.iterations - done))
        ranges = running.leaf_ranges
        found = found._replace(leaf_ranges=None if ranges is None else np.asarray(ranges)[:done])
        return found, done


@lru_cache(maxsize=16)
def _running_shapes(most: int, structure: Any, *leaves: Any) -> Any:
    def start(at: Lookahead, function: ValueFunction | None, rule: Rule, tracked: Any) -> Any:
        return begun(at.game(function), rule, most, tracked)

    return jax.eval_shape(start, *jax.tree.unflatten(structure, leaves))


class LookaheadSolution:
    """A solved lookahead. Nodes are those of its `tree`, from `root` on."""

    def __init__(
        self,
        lookahead_solver: LookaheadSolver,
        board: Cards,
        street: int,
        tree: RoundTree,
        sizes: RoundSizes,
        found: Averaged,
        tracked_players: tuple[int, ...],
        iterations: int,
    ) -> None:
        self.iterations = iterations
        self._lookahead_solver, self._board, self._street = lookahead_solver, board, street
        self._sizes, self._found, self._tracked_players = sizes, found, tracked_players
        self.tree, self.root, self.leaves = tree.tree, tree.root, tree.leaves.tolist()

    def table(self, player: int) -> Floats:
        """`[S, H]`, padded."""
        return np.asarray(self._found.strategies[player])

    def strategy(self, node: int) -> Floats:
        """`[A, H]`."""
        return probabilities(self.table(self.tree.nodes[node].kind)[self.tree.action_rows(node)])

    def best_values(self, node: int) -> Floats:
        """The counterfactual values of the player who acts at `node`, by their best response."""
        values = np.asarray(self._found.best[self.tree.nodes[node].kind], float)
        return np.asarray(values[self.tree.action_rows(node)].max(0))

    @cached_property
    def root_values(self) -> Floats:
        """`[2, H]`, as both play."""
        return np.asarray(self._found.played, float)[:, self._sizes.treeplex.sequences]

    def values_after(self, player: int, node: int, cards: Cards) -> Floats:
        """A tracked player's counterfactual values once `cards` have fallen at a leaf.

        They are the mean over the iterations' ranges: values at the mean ranges need not be safe.
        """
        lookahead_solver, board, matched = (
            self._lookahead_solver,
            (*self._board, *cards),
            self.tree.nodes[node].matched,
        )
        tracked, leaf = self._tracked_players.index(player), self.leaves.index(node)
        leaf_ranges = np.asarray(self._found.leaf_ranges)[:, tracked, :, leaf]
        done, count = len(leaf_ranges), lookahead_solver.iterations
        weights = (np.arange(1, done + 1) / done) ** float(lookahead_solver.rule.numbers["gamma"])
        # Padded, so that a solve which ran out of time needs no program of its own.
        leaf_ranges = padded(leaf_ranges, (count, *leaf_ranges.shape[1:]), 0, np.float32)
        weights, board_features = (
            padded(weights, count, 0, float),
            lookahead_solver.board_features(board),
        )
        chips = lookahead_solver.rules.pot + 2 * matched, lookahead_solver.rules.stack - matched
        pot, stack = (np.full(count, amount, np.float32) for amount in chips)
        leaves = Leaves(pot, stack, board_features.hands, board_features.here)  # type: ignore[arg-type]
        function = lookahead_solver.source(self._street + 1, [matched] * count, [board])
        arguments = function, leaves, leaf_ranges, np.float32(weights / weights.sum())
        with precision("float32"):
            values = called_on(own_device(), _mean_values, *arguments)
        return np.asarray(values[player], float)
