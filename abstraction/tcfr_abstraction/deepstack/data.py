"""Random situations at the start of a street, solved in bulk as examples for a network."""

from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property, lru_cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, Device
from jax.sharding import Mesh

from tcfr.backends.choosing import choose_backend
from tcfr.backends.native import NativeBackend
from tcfr.cfr.programs import over_games
from tcfr.cfr.rule import Rule
from tcfr.deep.values import Examples
from tcfr.form.layout import Floats, Indices, covering, padded
from tcfr.runtime.compiling import compile_for
from tcfr.runtime.hardware import find_hardware, usable_cores
from tcfr.runtime.sharding import mesh_of, placed_for_splitting, splitting_the_last
from tcfr.runtime.xla import PyTree, is_accelerated, map_leaves, materialise
from tcfr_abstraction.deepstack.board_features import BoardFeatures
from tcfr_abstraction.deepstack.held_out import BoardSplit, is_held_out
from tcfr_abstraction.deepstack.layouts import openings, round_tree
from tcfr_abstraction.deepstack.leaves import Hands, Leaves, NextDeals, example
from tcfr_abstraction.deepstack.rounds import Lookahead, Round, at_root, solved_to
from tcfr_abstraction.deepstack.settings import USUAL_VARIANT, DataGoal, ResolveSetup
from tcfr_games.holdem.arrays.bulk import BulkSolve, SolvedArrays
from tcfr_games.holdem.arrays.forms import SpotArrays
from tcfr_games.holdem.arrays.outlines import Outline
from tcfr_games.holdem.cards.deck import hand_index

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


class DrawnSituations(NamedTuple):
    """The N situations of one board."""

    hands: Hands
    here: NextDeals
    outlook: NextDeals | None
    rounds: Round  # [N, ...]
    chips: Any  # [N, 2] the pot and the stack
    ranges: Array  # [N, 2, H]
    openings: Any = None  # [N] which of the street's each one is
    values: Any = None  # [N, 2, H] at the root, if a native kernel has found them
    is_short: Any = None  # [N] and whether it stopped short of the target


class DataConfig(NamedTuple):
    goal: DataGoal
    buckets: int
    expects: bool


def _solved_board(
    recipe: DataConfig, platform: str, shared: tuple[Any, Rule], board: DrawnSituations
) -> Any:
    def one(inputs: PyTree) -> tuple[Examples, Array]:
        betting_round, (pot, stack), ranges, values, is_short = materialise(inputs)
        if values is None:
            none = jnp.zeros_like(ranges[0])
            at = Lookahead(betting_round, board.hands, board.outlook, ranges, none)
            found, is_short = solved_to(recipe.goal, pot, at, *shared)
            values = at_root(betting_round, found.played)
        leaf = Leaves(pot[None], stack[None], board.hands, board.here)
        made = example(leaf, ranges[:, None], values[:, None], recipe.buckets, recipe.expects)
        return made, is_short

    board = materialise(board)
    each = board.rounds, board.chips, board.ranges, board.values, board.is_short
    return over_games(one, platform)(each)


@lru_cache(maxsize=16)
def program(recipe: DataConfig, platform: str, mesh: Mesh | None) -> Any:
    def solve(shared: tuple[Any, Rule], boards: DrawnSituations) -> Any:
        return over_games(partial(_solved_board, recipe, platform, shared), platform)(boards)

    return splitting_the_last(solve, mesh, 2)


def stacked(trees: list[Any]) -> Any:
    return map_leaves(lambda *leaves: np.stack(leaves), *trees)


class DataGenerator:
    """Draws and solves a street's situations. A batch depends on its seed and number alone."""

    def __init__(self, setup: ResolveSetup, street: int, devices: tuple[Device, ...]) -> None:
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
        some_devices = max(n for n in range(1, len(devices) + 1) if self._boards % n == 0)
        mesh = mesh_of(devices[:some_devices]) if some_devices > 1 else None
        recipe = DataConfig(solver.data_goal, solver.buckets, solver.predict == "ev")
        self._program = program(recipe, devices[0].platform, mesh)
        self._devices = devices[:some_devices]
        # A CPU's cores are busy solving. An accelerator would wait while the host drew boards.
        self._lead = min(usable_cores(), _LEAD) if is_accelerated(devices[0].platform) else 0
        self._trees, self._hardware = [tree.tree for tree in trees], find_hardware()
        self._variant = solver.variant_from(USUAL_VARIANT)
        self._may_be_native = setup.pack.board_sizes[street] == 5
        self._split = BoardSplit(setup.pack, setup.pack.board_sizes[street])
        self._threads = ThreadPoolExecutor(self._lead or 1)
        self._drawing: dict[int, Future[DrawnSituations]] = {}

    def _board(self, generator: np.random.Generator, held_out: bool) -> DrawnSituations:
        pack, solver, count = self._setup.pack, self._setup.solver, self._setup.solver.per_board
        board = self._split.draw(generator, held_out)
        combos = np.flatnonzero(~np.isin(pack.hands, board).any(1))
        combos = np.sort(generator.permutation(combos)[: solver.data_hands])
        board_features = BoardFeatures(pack, tuple(board.tolist()), combos, solver.buckets)
        is_last = self._street + 1 == len(pack.board_sizes)
        ranges = random_ranges(board_features.strength, 2 * count, generator)
        pots = generator.integers(len(self._chips), size=count)
        return DrawnSituations(
            board_features.hands,
            board_features.here,
            None if is_last else board_features.outlook(solver.data_boards, generator),
            map_leaves(lambda leaf: leaf[pots], self._rounds),
            self._chips[pots],
            padded(ranges.reshape(count, 2, -1), (count, 2, board_features.width), 0, np.float32),
            pots,
        )

    def drawn(self, number: int) -> DrawnSituations:
        generator = np.random.default_rng([self._setup.solver.seed % 2**64, self._street, number])
        sides = is_held_out(number * self._boards + np.arange(self._boards))
        boards: DrawnSituations = stacked([self._board(generator, side) for side in sides])
        return boards

    def next_drawn(self, number: int, batches: int) -> DrawnSituations:
        """As `drawn`, for a caller who takes all the `batches` in order."""
        if not self._lead:
            return self.drawn(number)
        for later in range(number, min(number + self._lead + 1, batches)):
            if later not in self._drawing:
                self._drawing[later] = self._threads.submit(self.drawn, later)
        return self._drawing.pop(number).result()

    def with_values(self, boards: DrawnSituations) -> DrawnSituations:
        """Rivers are solved here, if a native kernel can. All else is left to `prepared`."""
        if not self._may_be_native:
            return boards
        count, each = int(boards.hands.alive[0].sum()), boards.openings.shape[1]
        cards = boards.hands.cards[:, :count]
        hands = hand_index(cards[..., 0], cards[..., 1]).repeat(each, 0)
        shown, ranges = np.repeat(boards.hands.board, each, 0), np.asarray(boards.ranges)
        spots = SpotArrays(shown, shown[:, :0], hands, ranges[..., :count].reshape(-1, 2, count))
        fewest, most, share = self._setup.solver.data_goal
        targets = share * boards.chips[..., 0].ravel() if fewest < most else None
        ones, outlines = np.ones(len(hands)), list(self._outlines(boards.openings.ravel()))
        bulk = BulkSolve(spots, ones, self._variant, self._hardware, most, targets, fewest)
        backend = choose_backend(bulk.problem(outlines[0].part(0, 1)), self._hardware)
        if not issubclass(backend, NativeBackend):
            self._may_be_native = False
            return boards
        found = SolvedArrays.zeros(spots.ranges.shape)
        bulk.run(outlines, found.fill)
        values = found.values.reshape(*ranges.shape[:-1], count)
        is_short = found.exploitability > (np.inf if targets is None else targets)
        return boards._replace(
            values=padded(values, ranges.shape, 0, np.float32), is_short=is_short.reshape(-1, each)
        )

    def _outlines(self, chosen: Indices) -> Iterator[Outline]:
        for alike in self._alike:
            if len(spots := np.flatnonzero(np.isin(chosen, alike))):
                matched = np.array([self._trees[opening].matched for opening in alike])
                halves = self._setup.rules.pot / 2 + matched[np.searchsorted(alike, chosen[spots])]
                yield Outline(self._trees[alike[0]], spots, halves)

    @cached_property
    def _alike(self) -> list[list[int]]:
        """The openings, by the outline of their trees."""
        found = defaultdict(list)
        for opening, tree in enumerate(self._trees):
            found[tuple((node.parent, node.kind) for node in tree.nodes)].append(opening)
        return list(found.values())

    def compiled(self, boards: DrawnSituations, function: Any) -> tuple[Any, tuple[Any, ...]]:
        """The program that solves `boards`, and its arguments."""
        arguments = placed_for_splitting(self._devices, (function, self._setup.rule), boards)
        return compile_for(self._program, *arguments), arguments

    def prepared(self, boards: DrawnSituations, function: Any) -> Any:
        """A compiled call that gives the host the examples, and which of them missed the target."""
        compiled, arguments = self.compiled(boards, function)
        return lambda: map_leaves(
            lambda leaf: np.reshape(jax.device_get(leaf), (-1, *leaf.shape[2:])),
            compiled(*arguments),
        )
