"""Run the solver's programs on a device, for one game or for several of one shape."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from tcfr.cfr.best_response import StrategyValues, strategy_values
from tcfr.cfr.evaluation import Evaluation, centred, pad_tables, to_evaluation, unpad_tables
from tcfr.cfr.hardware import compile_for, precision
from tcfr.cfr.iteration import State, init_state, step
from tcfr.cfr.rule import Rule
from tcfr.cfr.traversal import Profile
from tcfr.cfr.variants import Variant
from tcfr.form.compiled import CompiledGame
from tcfr.form.layout import Sizes
from tcfr.form.rows import map_leaves, materialise, write_block
from tcfr.form.stage import GameArrays

PHASES = ("build", "jit", "iterate", "evaluate")


class Problem(NamedTuple):
    """A game, and the variant to solve it with."""

    game: CompiledGame
    variant: Variant


class Solver:
    """Holds the members' states on the device, and advances them in blocks of iterations.

    Attributes:
      iterations: how many each member has done.
      seconds: spent on each of `PHASES`.
    """

    def __init__(
        self,
        problems: Sequence[Problem],
        starts: Sequence[State | None],
        sizes: Sizes,
        width: int,
        dtype: str,
        device: Any,
    ) -> None:
        """Compile for `width` members of `sizes`. Places beyond the problems stay idle."""
        self._games = [problem.game for problem in problems]
        self._width, self._dtype = width, dtype
        self.iterations = [0 if start is None else int(start.iteration) for start in starts]
        self.seconds = dict.fromkeys(PHASES, 0.0)
        with self._timed("build"):
            members = [
                _member(problem, start, sizes, dtype)
                for problem, start in zip(problems, starts, strict=True)
            ]
            members += members[:1] * (width - len(members))
            host = members[0] if width == 1 else map_leaves(lambda *rows: np.stack(rows), *members)
            self._arrays, self._rule, self._state = jax.device_put(host, device, may_alias=False)
            del members, host
        with self._timed("jit"):
            advance, evaluate = programs(width, device.platform)
            counts = self._per_member([])
            arguments = self._arrays, self._rule, self._state, counts
            self._advance = compile_for(device, advance, *arguments, donate=2)
            self._evaluate = compile_for(
                device, evaluate, self._arrays, self._state.averages, counts
            )

    @contextmanager
    def _timed(self, phase: str) -> Iterator[None]:
        started = time.perf_counter()
        with precision(self._dtype):
            yield
        self.seconds[phase] += time.perf_counter() - started

    def _per_member(self, numbers: Sequence[int]) -> Any:
        array = np.zeros(self._width, np.int32)
        array[: len(numbers)] = numbers
        return array.reshape(()) if self._width == 1 else array

    def advance(self, counts: Sequence[int]) -> None:
        """Run each member for its count of iterations, in one call to the device."""
        with self._timed("iterate"):
            self._state = self._advance(
                self._arrays, self._rule, self._state, self._per_member(counts)
            )
            self._state.iteration.block_until_ready()
        self.iterations = [done + n for done, n in zip(self.iterations, counts, strict=True)]

    def evaluate(self, members: Sequence[int]) -> list[Evaluation]:
        """Evaluate the average strategies of `members`."""
        with self._timed("evaluate"):
            wanted = self._per_member([index in members for index in range(len(self._games))])
            result = self._evaluate(self._arrays, self._state.averages, wanted)
            rows = [np.asarray(column).reshape(self._width, -1) for column in result]
            return [
                to_evaluation(self._games[member], StrategyValues(*(r[member] for r in rows)))
                for member in members
            ]

    def snapshot(self, member: int) -> State:
        """A member's state as canonical NumPy arrays.

        On a CPU a lone member's arrays are views of the solver's own memory. Drop them before the
        next `advance`, or it has to copy its tables.
        """

        def tables(kind: Any) -> Any:
            if self._width > 1:
                kind = map_leaves(lambda table: np.asarray(table)[member].copy(), kind)
            return kind and unpad_tables(self._games[member], kind)

        return State(self.iterations[member], *map(tables, self._state[1:]))


def _member(problem: Problem, start: State | None, sizes: Sizes, dtype: str) -> Any:
    arrays = centred(problem.game, sizes, dtype)
    rule = problem.variant.rule(dtype)
    if problem.variant.alternating and len(arrays.stages) > 1:
        rule = replace(rule, simultaneous=None)
    if start is None:
        state = init_state(arrays, rule, np.zeros)
    else:
        tables = (kind and pad_tables(problem.game, sizes, kind, dtype) for kind in start[1:])
        state = State(np.asarray(start.iteration, np.int32), *tables)
    return arrays, rule, state


def programs(width: int, platform: str) -> tuple[Any, Any]:
    """The functions that advance and evaluate `width` members."""
    if width == 1:
        return step, _evaluate_one
    return (_step_in_turn, _evaluate_in_turn) if platform == "cpu" else (_step_all, _evaluate_all)


def _evaluate_one(game: GameArrays, averages: Profile, wanted: Array) -> StrategyValues:
    return strategy_values(game, averages)


_step_all = jax.vmap(step)
_evaluate_all = jax.vmap(_evaluate_one)


def _step_in_turn(games: GameArrays, rules: Rule, states: State, counts: Array) -> State:
    """One member's whole block at a time, so that it stays in cache; idle members cost nothing."""

    def visit(place: Array, states: State) -> State:
        member = busy[place]
        inputs = materialise(map_leaves(lambda leaf: leaf[member], (games, rules, states, counts)))
        return map_leaves(
            lambda old, new: write_block(old, member, new[None]), states, step(*inputs)
        )

    busy = jnp.argsort(counts == 0, stable=True).astype(jnp.int32)
    result: State = lax.fori_loop(jnp.int32(0), jnp.sum(counts > 0, dtype=jnp.int32), visit, states)
    return result


def _evaluate_in_turn(games: GameArrays, averages: Profile, wanted: Array) -> StrategyValues:
    def visit(inputs: tuple[GameArrays, Profile, Array]) -> Any:
        game, weights, is_wanted = inputs
        nothing = StrategyValues(game.offsets, game.offsets)
        return lax.cond(is_wanted > 0, lambda: strategy_values(game, weights), lambda: nothing)

    result: StrategyValues = lax.map(visit, (games, averages, wanted))
    return result
