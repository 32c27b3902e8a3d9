"""Seeded random spots, and the two kernels side by side on them."""

import itertools

import jax
import numpy as np
import pytest

import tcfr
from tcfr.backends.cpu.backend import CpuBackend
from tcfr.backends.cuda.backend import CudaBackend
from tcfr.backends.native import NativePlan
from tcfr.backends.solver import Solver
from tcfr.backends.xla.backend import XlaPlan
from tcfr.backends.xla.shapes import BatchShape
from tcfr.cfr.problem import ExactProblem
from tcfr.runtime.hardware import find_hardware
from tcfr.subgame.gadgets import GADGETS, gadget_game
from tcfr_games.holdem.betting.lines import write_line
from tcfr_games.holdem.cards.deck import card_names, hand_names, hands_without
from tcfr_games.holdem.subgames.splitting import SpotSplit
from tests.states import random_state, symmetric_state
from tests.study.spots import RIVER

VARIANTS = tcfr.DCFR(), tcfr.PDCFRPlus(), tcfr.CFRPlus(), tcfr.PCFRPlus(), tcfr.CFR()
# The cards of the board, and which of rake, locks and ranges that are alike in every suit.
KINDS = [
    (5, ""),
    (5, "rake locks"),
    (4, "alike"),
    (4, "rake locks"),
    (3, "alike rake"),
    (3, "locks"),
]


def random_spot(seed):
    generator, (shown, traits) = np.random.default_rng(seed), KINDS[seed % len(KINDS)]
    deck = {5: 52, 4: 24, 3: 16}[shown]
    # One suit leaves the others alike.
    cards = np.arange(52 - deck, 52)[:: 4 if "alike" in traits else 1]
    board = generator.permutation(cards)[:shown].tolist()
    spot = {"name": "holdem", "board": card_names(board), "deck": deck, "showdown": "linear"}
    spot |= {"pot": int(generator.integers(10, 99)), "stack": int(generator.integers(60, 400))}
    live = [*itertools.compress(hand_names(), hands_without([*board, *range(52 - deck)]))]
    for seat in ("oop_range", "ip_range"):
        classes = [a + c + ("" if a == c else "so"[b != d]) for a, b, c, d in live]
        items = list(dict.fromkeys(classes)) if "alike" in traits else live
        chosen = generator.permutation(items)[: generator.integers(len(items) // 2, len(items) + 1)]
        spot[seat] = dict(
            zip(chosen.tolist(), generator.uniform(0.01, 1, len(chosen)), strict=True)
        )
    for street in ("flop", "turn", "river")[shown - 3 :]:
        bets = generator.permutation(["30%", "75%", "150%", "a"])[
            : generator.integers(1, shown - 1)
        ]
        spot[street] = {"bet": ",".join(bets), "raise": str(generator.choice(["3x", "a", "none"]))}
    if "rake" in traits:
        spot |= {"rake": "8%", "rake_cap": float(generator.uniform(2, 20))}
    if "locks" in traits:
        tree = tcfr.load_game(spot).names.tree
        decisions = [node for node, at in enumerate(tree.nodes) if at.kind >= 0]
        spot["locks"] = [
            {
                "line": write_line(tree, node),
                "hands": ",".join([*spot[("oop_range", "ip_range")[tree.nodes[node].kind]]][::2]),
                "strategy": dict(zip(tree.actions(node), shares, strict=True)),
            }
            for node in generator.permutation(decisions)[:3].tolist()
            for shares in [generator.dirichlet([1] * len(tree.actions(node))).tolist()]
        ]
    return tcfr.load_game(spot)


def random_gadget(method, seed):
    spot = random_spot(2)
    blueprint = symmetric_state(spot, tcfr.DCFR(), seed).averages
    split = SpotSplit(spot, None, None)
    root = next(split.subgame_roots(split.start(blueprint), seed % 2, True, "float32"))
    return gadget_game(root, GADGETS[method])


def case(name):
    """A game, a variant and a random state, by a seed or by the name of a gadget."""
    if isinstance(name, str):
        seed = len(name)
        game, variant = random_gadget(name, seed), VARIANTS[seed % 2]
        state = random_state(game, variant, seed, low=-0.3)
        for tables in filter(None, state[1:]):
            tables[0][0][:] = 0  # a spare row: player 0 has no decision in a gadget
        return game, variant, state
    game, variant = random_spot(name), VARIANTS[name % len(VARIANTS)]
    return game, variant, symmetric_state(game, variant, name, low=-0.3)


def native_solver(game, variant, state, threads=2, compress=False):
    problem = ExactProblem(game, variant, "float32", 10**6, follows_last=True, compress=compress)
    hardware = find_hardware("cpu")._replace(threads=threads)
    return Solver([problem], [state], NativePlan(CpuBackend, hardware))


def cuda_solver(game, variant, state, compress=False, backend=CudaBackend):
    """On a GPU if there is one, and otherwise in the emulator."""
    problem = ExactProblem(game, variant, "float32", 10**6, follows_last=True, compress=compress)
    return Solver([problem], [state], NativePlan(backend, find_hardware(most=1)))


KERNEL_SOLVERS = native_solver, cuda_solver


def jax_solver(game, variant, state, dtype="float64", compress=False):
    problem = ExactProblem(game, variant, dtype, 10**6, follows_last=True, compress=compress)
    shape = BatchShape(game.sizes("cpu"), (jax.devices("cpu")[0],))
    return Solver([problem], [state], XlaPlan(shape))


def one_step(solver):
    """The figures of a solver's state, and its tables after one more iteration."""
    (graded,) = solver.evaluate([0])
    solver.advance([1])
    figures = graded.values, graded.gains, graded.last_iterate.values, graded.last_iterate.gains
    return np.array(figures), jax.tree.map(np.array, solver.snapshot(0)[1:4])


def live_pairs(game, ours, theirs):
    """The kernel's tables beside JAX's. A hand that holds a card of the board has zeros."""
    for kind, others in zip(ours, theirs, strict=True):
        for player, by_stage in enumerate(kind or ()):
            for stage, (found, wanted) in enumerate(zip(by_stage, others[player], strict=True)):
                if wanted.ndim == 3:
                    spot = getattr(game, "subgame", game).names
                    stored = spot.runouts[stage - len(by_stage)]
                    alive = np.array([spot.alive(player, runout.cards) for runout in stored])
                    wanted = np.where(alive[:, None], wanted, wanted.dtype.type(0))
                yield found, wanted


def assert_says_why_once_and_uses_xla(cause):
    with pytest.warns(UserWarning, match=cause) as said:
        solutions = [tcfr.solve(RIVER, target="0.01%") for _ in range(2)]
    assert len(said) == 1
    assert solutions[1].environment["kernel"] == "jax"
    assert solutions[1].values[0] == pytest.approx(75, abs=0.02)
    with pytest.raises(tcfr.ConfigError, match=cause):
        tcfr.solve(RIVER, kernel="native")
