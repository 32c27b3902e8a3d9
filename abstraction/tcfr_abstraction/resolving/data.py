"""Random situations at the start of a street, solved in bulk as examples for a network."""

import os
from concurrent.futures import Future, ThreadPoolExecutor
from functools import lru_cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from tcfr.cfr.compiling import compile_for
from tcfr.cfr.programs import over_games
from tcfr.cfr.rule import Rule
from tcfr.cfr.sharding import mesh_of, placed_for_splitting, splitting_the_last
from tcfr.deep.values import Examples
from tcfr.form.layout import (
    Floats,
    covering,
    is_accelerated,
    padded,
)
from tcfr.form.rows import map_leaves, materialise
from tcfr_abstraction.resolving.layouts import openings, round_tree
from tcfr_abstraction.resolving.leaves import Hands, Leaves, Outlook, example
from tcfr_abstraction.resolving.rounds import Lookahead, Round, at_root, solved
from tcfr_abstraction.resolving.setup import Setup
from tcfr_abstraction.resolving.surveys import Survey

_LEAST_POWER, _MOST_POWER = 0.15, 2.0
_GAPS = 0.2
_LEAD = 8  # batches that are drawn ahead, each on a thread


def random_ranges(strength: Floats, count: int, generator: np.random.Generator) -> Floats:
    """`[count, H]`, as DeepStack draws them.

    The weaker and the stronger half of the strengths share the weight at random, and so on within
    each half. A solver meets ranges that are flatter than that, and ranges with gaps. So the result
    is raised to a random power, and now and then one half takes all.
    """
    levels, kind = np.unique(strength.round(5), return_inverse=True)
    depth, weights = max(len(levels) - 1, 1).bit_length(), np.ones((count, 1))
    for _ in range(depth):
        share = np.clip(generator.uniform(-_GAPS / depth, 1 + _GAPS / depth, weights.shape), 0, 1)
        weights = np.stack([weights * share, weights * (1 - share)], -1).reshape(count, -1)
    weights = np.add.reduceat(weights, np.arange(len(levels)) * 2**depth // len(levels), 1)
    powers = np.exp(generator.uniform(np.log(_LEAST_POWER), np.log(_MOST_POWER), (count, 1)))
    weights = (weights**powers)[:, kind]
    return np.asarray(weights / weights.sum(1, keepdims=True))


class Drawn(NamedTuple):
    """The N situations of one board."""

    hands: Hands
    here: Outlook
    outlook: Outlook | None
    rounds: Round  # [N, ...]
    chips: Any  # [N, 2] the pot and the stack
    ranges: Array  # [N, 2, H]


class Recipe(NamedTuple):
    iterations: int
    buckets: int
    expects: bool


def _solved_board(recipe: Recipe, platform: str, shared: tuple[Any, Rule], board: Drawn) -> Any:
    def one(inputs: Any) -> Examples:
        own, (pot, stack), ranges = materialise(inputs)
        at = Lookahead(own, board.hands, board.outlook, ranges, jnp.zeros_like(ranges[0]))
        values = at_root(own, solved(recipe.iterations, at, *shared).played)
        leaf = Leaves(pot[None], stack[None], board.hands, board.here)
        return example(leaf, ranges[:, None], values[:, None], recipe.buckets, recipe.expects)

    board = materialise(board)
    return over_games(one, platform)((board.rounds, board.chips, board.ranges))


@lru_cache(maxsize=16)
def program(recipe: Recipe, platform: str, mesh: Any) -> Any:
    def solve(shared: tuple[Any, Rule], boards: Drawn) -> Any:
        return over_games(partial(_solved_board, recipe, platform, shared), platform)(boards)

    return splitting_the_last(solve, mesh, 2)


def stacked(trees: list[Any]) -> Any:
    return map_leaves(lambda *leaves: np.stack(leaves), *trees)


class Dealer:
    """Draws and solves a street's situations. A batch depends on its seed and number alone."""

    def __init__(self, setup: Setup, street: int, devices: tuple[Any, ...]) -> None:
        self._setup, self._street, solver = setup, street, setup.solver
        roots = openings(setup.real, setup.start, street)
        trees = [round_tree(setup.rules, root) for root in roots]
        sizes = covering(tree.sizes for tree in trees)
        matched = np.array([root.matched for root in roots])
        self._rounds = stacked([tree.laid_out(sizes) for tree in trees])
        self._chips = np.array(
            [setup.rules.pot + 2 * matched, setup.rules.stack - matched], np.float32
        ).T
        self._boards = solver.data_batch // solver.per_board
        crew = max(n for n in range(1, len(devices) + 1) if self._boards % n == 0)
        mesh = mesh_of(devices[:crew]) if crew > 1 else None
        recipe = Recipe(solver.data_iterations, solver.buckets, solver.predict == "ev")
        self._program = program(recipe, devices[0].platform, mesh)
        self._devices = devices[:crew]
        # A CPU's cores are busy solving. An accelerator would wait while the host drew boards.
        self._lead = min(os.cpu_count() or 1, _LEAD) if is_accelerated(devices[0].platform) else 0
        self._threads = ThreadPoolExecutor(self._lead or 1)
        self._drawing: dict[int, Future[Drawn]] = {}

    def _board(self, generator: np.random.Generator) -> Drawn:
        pack, solver, count = self._setup.pack, self._setup.solver, self._setup.solver.per_board
        board = generator.permutation(pack.deck)[: pack.board_sizes[self._street]]
        lanes = np.flatnonzero(~np.isin(pack.hands, board).any(1))
        lanes = np.sort(generator.permutation(lanes)[: solver.data_hands])
        survey = Survey(pack, tuple(board.tolist()), lanes, solver.buckets)
        is_last = self._street + 1 == len(pack.board_sizes)
        ranges = random_ranges(survey.strength, 2 * count, generator)
        pots = generator.integers(len(self._chips), size=count)
        return Drawn(
            survey.hands,
            survey.here,
            None if is_last else survey.outlook(solver.data_boards, generator),
            map_leaves(lambda leaf: leaf[pots], self._rounds),
            self._chips[pots],
            padded(ranges.reshape(count, 2, -1), (count, 2, survey.width), 0, np.float32),
        )

    def drawn(self, number: int) -> Drawn:
        generator = np.random.default_rng([self._setup.solver.seed % 2**64, self._street, number])
        boards: Drawn = stacked([self._board(generator) for _ in range(self._boards)])
        return boards

    def next_drawn(self, number: int, batches: int) -> Drawn:
        """As `drawn`, for a caller who takes all the `batches` in order."""
        if not self._lead:
            return self.drawn(number)
        for later in range(number, min(number + self._lead + 1, batches)):
            if later not in self._drawing:
                self._drawing[later] = self._threads.submit(self.drawn, later)
        return self._drawing.pop(number).result()

    def compiled(self, boards: Drawn, function: Any) -> tuple[Any, tuple[Any, ...]]:
        """The program that solves `boards`, and its arguments."""
        arguments = placed_for_splitting(self._devices, (function, self._setup.rule), boards)
        return compile_for(self._program, *arguments), arguments

    def prepared(self, boards: Drawn, function: Any) -> Any:
        """A compiled call that gives the examples, on the host."""
        compiled, arguments = self.compiled(boards, function)
        return lambda: map_leaves(
            lambda leaf: np.reshape(jax.device_get(leaf), (-1, *leaf.shape[2:])),
            compiled(*arguments),
        )
