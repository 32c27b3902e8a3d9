"""Solve many games with hands for their values at the root, with no Python for each game."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Any, NamedTuple, Protocol, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, Device
from jax.sharding import Mesh

from tcfr.backends.xla.shapes import never_simultaneous
from tcfr.cfr.best_response import root_values
from tcfr.cfr.minimizer import is_scheduled, rule_for
from tcfr.cfr.problem import ExactProblem
from tcfr.cfr.programs import batched_advance, sharded, where_needed
from tcfr.cfr.schedules import window_at
from tcfr.cfr.state import first_state
from tcfr.cfr.traversal import Profile
from tcfr.form.layout import Floats, Indices
from tcfr.form.stage import GameArrays
from tcfr.runtime.compiling import compile_for
from tcfr.runtime.hardware import able_device, precision
from tcfr.runtime.sharding import SPLIT, fetched, mesh_of, put
from tcfr.runtime.xla import PyTree, map_leaves

_BLOCK = 10  # iterations between looks at the target, and at Ctrl-C


class SolvedArrays(NamedTuple):
    values: Floats  # [N, 2, H]
    exploitability: Floats  # [N]
    iterations: Indices  # [N]

    @classmethod
    def zeros(cls, shape: tuple[int, ...]) -> Self:
        return cls(np.zeros(shape), np.zeros(shape[0]), np.zeros(shape[0], int))


class BulkGoal(NamedTuple):
    cap: int
    targets: Floats | None  # [N]
    least_resolved: Floats  # [N] a NashConv below this is confirmed in float64
    fewest: int = _BLOCK  # iterations before a target may end a game


class BulkBatch(Protocol):
    """Some n of the games, which are solved side by side."""

    def advance(self, counts: Indices, done: int) -> None:
        """Each game that has a count has `done` iterations. No count passes the next window."""

    def nash_conv(self, wanted: Any, dtype: str) -> Floats:
        """`[n]`, where it is `wanted`."""

    def values(self) -> Floats:
        """`[n, 2, H or more]`: each hand's counterfactual value under the average strategies."""


def solve_batch(batch: BulkBatch, rows: Indices, goal: BulkGoal, found: SolvedArrays) -> None:
    """Run each game to its own target, and write it into its row of `found`."""
    targets = np.full(len(rows), -1.0) if goal.targets is None else goal.targets[rows]
    exploitability, done = np.zeros(len(rows)), 0
    running, due = np.ones(len(rows), bool), np.where(targets < 0, goal.cap, goal.fewest)
    while running.any():
        count = min(_BLOCK - done % _BLOCK, goal.cap - done, window_at(done).stop - done)
        batch.advance(running * count, done)
        found.iterations[rows[running]] = done = done + count
        if (wanted := running & (np.minimum(due, goal.cap) <= done)).any():
            exploitability[wanted] = batch.nash_conv(wanted, "float32")[wanted] / 2
            if (doubtful := wanted & (2 * exploitability < goal.least_resolved[rows])).any():
                exploitability[doubtful] = batch.nash_conv(doubtful, "float64")[doubtful] / 2
            running &= (~wanted | (exploitability > targets)) & (done < goal.cap)
            # As in `next_evaluation`: NashConv falls no faster than 1 / t^3.
            excess = exploitability / np.maximum(targets, 1e-100)
            due = np.where(wanted, done * np.minimum(np.cbrt(excess), 2), due)
    found.exploitability[rows] = exploitability
    found.values[rows] = batch.values()[..., : found.values.shape[-1]]


class JaxBatch:
    """A `BulkBatch` on JAX's own programs.

    Args:
      laid_out: gives the games in a dtype, on a leading axis that the `devices` divide.
      units: `[n]`, what each game's figures are multiplied by. Any games after these stay idle.
    """

    def __init__(
        self,
        laid_out: Callable[[str], GameArrays],
        units: Floats,
        example: ExactProblem,
        devices: tuple[Device, ...],
    ) -> None:
        self._units, self._example, self._devices = units, example, devices
        self._laid_out, self._window = laid_out, window_at(0)
        self._games = _placed(laid_out("float32"), devices)
        self._width = len(self._games.offsets)
        self._rules = self._rules_due()
        self._state = _run(_starts(_mesh(devices)), self._games, self._rules)

    def _rules_due(self) -> Any:
        example = self._example
        window = self._window if is_scheduled(example.variant) else None
        rule = rule_for(example.variant, "float32", window, example.cap)
        if never_simultaneous(example, self._devices[0].platform):
            rule = replace(rule, simultaneous=None)
        return _placed(map_leaves(lambda leaf: np.stack([leaf] * self._width), rule), self._devices)

    def _per_game(self, numbers: Any, devices: tuple[Device, ...]) -> Any:
        return _placed(np.pad(numbers, (0, self._width - len(numbers))).astype(np.int32), devices)

    def advance(self, counts: Indices, done: int) -> None:
        if done not in self._window:
            self._window = window_at(done)
            self._rules = self._rules_due()
        program = batched_advance(self._games.gathers, _mesh(self._devices))
        arguments = self._games, self._rules, self._state, self._per_game(counts, self._devices)
        self._state = _run(program, *arguments, donate=2)

    def _figures(self, wanted: Any, dtype: str) -> list[Floats]:
        games, averages, devices = self._games, self._state.averages, self._devices
        with precision(dtype):
            if (able := able_device(devices[0], dtype)) is not devices[0]:
                averages, devices = _placed(map_leaves(fetched, averages), (able,)), (able,)
            if dtype != "float32":
                games = _placed(self._laid_out(dtype), devices)
            program = _evaluator(games.gathers, _mesh(devices))
            found = _run(program, games, averages, self._per_game(wanted, devices))
            return [(fetched(each)[: len(self._units)].T * self._units).T for each in found]

    def nash_conv(self, wanted: Any, dtype: str) -> Floats:
        return self._figures(wanted, dtype)[1]

    def values(self) -> Floats:
        return self._figures(np.ones(len(self._units)), "float32")[0]


def _mesh(devices: tuple[Device, ...]) -> Mesh | None:
    return mesh_of(devices) if devices[1:] else None


def _placed(tree: PyTree, devices: tuple[Device, ...]) -> Any:
    return map_leaves(partial(put, spec=SPLIT, devices=devices), tree)


def _run(program: Any, *arguments: PyTree, donate: Any = ()) -> Any:
    return compile_for(program, *arguments, donate=donate, repeatable=True)(*arguments)


@cache
def _starts(mesh: Mesh | None) -> Any:
    return sharded(jax.vmap(first_state), mesh)


@cache
def _evaluator(gathers: bool, mesh: Mesh | None) -> Any:
    def evaluate(games: GameArrays, averages: Profile, wanted: Array) -> Any:
        values = jnp.zeros_like(jnp.stack(games.hand_weights, 1))
        blank = values, values[:, 0, 0]
        return where_needed(_values_and_nash_conv, (games, averages), blank, wanted, gathers)

    return sharded(evaluate, mesh)


def _values_and_nash_conv(game: GameArrays, averages: Profile) -> tuple[Array, Array]:
    played, best = map(jnp.stack, zip(*root_values(game, averages), strict=True))
    return played, jnp.sum(jnp.stack(game.hand_weights) * jnp.maximum(best - played, 0))
