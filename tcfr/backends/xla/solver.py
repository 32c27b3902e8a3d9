"""Run the solver's programs, for one problem or for several of one shape."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any, cast

import jax
import numpy as np
from jax import Device

from tcfr.backends.xla.shapes import BatchShape, memory_needed, never_simultaneous
from tcfr.cfr.best_response import StrategyValues
from tcfr.cfr.checking import starts_at_zero
from tcfr.cfr.compression import compressed_start, from_bits
from tcfr.cfr.evaluation import (
    Evaluation,
    centred,
    evaluate,
    is_resolved,
    to_evaluation,
    unpad_tables,
)
from tcfr.cfr.minimizer import code_of, rule_for, windows_due
from tcfr.cfr.policy import Policy
from tcfr.cfr.problem import ExactProblem, state_bytes
from tcfr.cfr.programs import by_board, last_iterates, programs
from tcfr.cfr.rule import Rule
from tcfr.cfr.schedules import window_at, within_windows
from tcfr.cfr.state import State, first_state, zero_state
from tcfr.cfr.traversal import Profile
from tcfr.cfr.warm_start import warm_state
from tcfr.errors import ConfigError, GameError
from tcfr.form.compiled import HostTables, table_cells
from tcfr.form.layout import Sizes
from tcfr.form.stage import GameArrays
from tcfr.runtime import hosts
from tcfr.runtime.compiling import called_on, compile_for
from tcfr.runtime.gpu_counts import Cost, Program, Programs, is_absent, peak_memory
from tcfr.runtime.hardware import Stopwatch, able_device, own_device, precision
from tcfr.runtime.memory import bytes_of, in_parts
from tcfr.runtime.sharding import SPLIT, blank, every, fetched, mesh_of, put
from tcfr.runtime.xla import STRIDE, AnyArray, PyTree, map_leaves

_SMALL_BYTES = 16e6


class Solver:
    """Holds the members' states on the devices, and advances them in blocks of iterations.

    Arrays have a leading axis of games if `shape.width` is over 1, and a trailing axis of settings
    if `shape.settings` is. Places that no member takes stay idle.

    Attributes:
      iterations: how many each member has done.
      head_starts: each one's `Rule.head_start`.
    """

    def __init__(
        self, problems: Sequence[ExactProblem], starts: Sequence[State | None], shape: BatchShape
    ) -> None:
        self._problems, self._shape, self._places = problems, shape, shape.places(problems)
        self.dtype = problems[0].dtype
        self.clock = Stopwatch(self.dtype)
        self.devices = shape.devices
        self.iterations = [0 if start is None else int(start.iteration) for start in starts]
        self.head_starts = [problem.head_start for problem in problems]
        self._is_parked = False
        self._last_on_host: PyTree = None  # of the present state
        # The member whose game and rule fill each place.
        self._slot_assignments = np.zeros((shape.width, shape.settings), int)
        for member, (slot, column) in enumerate(self._places):
            self._slot_assignments[slot, column:] = member
        with self.clock.timed("build"):
            games = self._laid_out(self.dtype)
            self._arrays = self._put(_stacked(games, 0))
            self._windows = windows_due((each.variant for each in problems), self.iterations)
            self._state = self._put(self._first_state(games, self._rules(), starts))
            self._rule = self._put(_stacked(self._rules(), 0))
            del games
        with self.clock.timed("jit"):
            counts = self._per_member([])
            mesh = mesh_of(shape.devices) if shape.devices[1:] else None
            advance, self._values = programs(shape.width, self._arrays.gathers, mesh)
            self._advance = compile_for(
                advance, self._arrays, self._rule, self._state, counts, donate=2, repeatable=True
            )
            self._decide = None  # regret matching's last iterate is in proportion to its state
            if not code_of(problems[0].variant).is_regret_matching:
                example = self._arrays, self._rule, self._state
                self._decide = compile_for(
                    last_iterates(shape.width, mesh), *example, repeatable=True
                )
        # Small games soon converge past float32, and a second program would be most of their time.
        is_small = not problems[0].game.has_hands and bytes_of(self._arrays) < _SMALL_BYTES
        on_cpu = self.devices[0].platform == "cpu"
        self._first_dtype = "float64" if is_small and on_cpu else self.dtype
        self._games = {self.dtype: self._arrays}  # by the dtype that they are evaluated in
        self._evaluators: dict[tuple[str, Any], Any] = {}
        self._evaluator(self._first_dtype, self._state.averages)

    def _laid_out(self, dtype: str) -> list[GameArrays]:
        arrays = cache(lambda game: centred(game, self._shape.sizes, dtype))
        return [arrays(self._problems[member].game) for member in self._slot_assignments[:, 0]]

    def _evaluator(self, dtype: str, tables: Profile) -> Any:
        """The program that evaluates such `tables` in `dtype`."""
        if dtype not in self._games:
            with self.clock.timed("build"), precision(dtype):
                self._games[dtype] = self._put(_stacked(self._laid_out(dtype), 0))
        if (key := (dtype, tables[0][0].dtype)) not in self._evaluators:
            with self.clock.timed("jit"), precision(dtype):
                example = self._games[dtype], tables, self._per_member([])
                self._evaluators[key] = compile_for(self._values, *example, repeatable=True)
        return self._evaluators[key]

    @property
    def state_bytes(self) -> int:
        return bytes_of(self._state)

    def _specs(self, tree: PyTree) -> PyTree:
        shares_boards = self._shape.width == 1 and len(self._shape.devices) > 1
        return by_board(tree) if shares_boards else every(SPLIT, tree)

    def _put(self, tree: PyTree) -> PyTree:
        if len(self._shape.devices) == 1:
            return put(tree, None, self._shape.devices)
        return map_leaves(partial(put, devices=self.devices), tree, self._specs(tree))

    def _part(self, array: AnyArray, member: int) -> Any:
        """A view of one member's part of a host array."""
        slot, column = self._places[member]
        array = array[slot, ...] if self._shape.width > 1 else array
        return array[..., column] if self._shape.settings > 1 else array

    def _per_member(self, numbers: Sequence[int]) -> Any:
        axes = [size for size in (self._shape.width, self._shape.settings) if size > 1]
        array = np.zeros(axes, np.int32)
        for member, number in enumerate(numbers):
            self._part(array, member)[...] = number
        return self._put(array)

    def _windows_due(self) -> list[range] | None:
        return self._windows and list(map(window_at, self.iterations))

    def _rules(self) -> list[Rule]:
        """For each game, the rules of its settings."""
        rules = []
        for member, problem in enumerate(self._problems):
            window = self._windows[member] if self._windows else None
            rule = rule_for(problem.variant, problem.dtype, window, problem.cap)
            rule = replace(rule, head_start=rule.head_start + self.head_starts[member])
            in_turn_only = never_simultaneous(problem, self.devices[0].platform)
            rules.append(replace(rule, simultaneous=None) if in_turn_only else rule)
        return [_stacked([rules[member] for member in slot], -1) for slot in self._slot_assignments]

    def _first_state(
        self, games: Sequence[GameArrays], rules: Sequence[Rule], starts: Sequence[State | None]
    ) -> State:
        leading, problems = (self._shape.width,) * (self._shape.width > 1), self._problems
        is_cold = all(each is None for each in (*starts, *(p.initial for p in problems)))
        is_zero = all(starts_at_zero(problem.variant) for problem in problems)

        def zeros(make: Callable[..., Any]) -> State:
            def new(shape: tuple[int, ...], dtype: Any) -> Any:
                return make((*leading, *shape), dtype)

            return zero_state(games[0], rules[0], new, problems[0].compress)

        if is_absent(self.devices[0]) or (is_cold and is_zero):
            return zeros(blank)
        device = able_device(own_device(), self.dtype)
        if is_zero:
            state = zeros(np.zeros)
        else:  # in the padding too, where a zero could become a NaN
            states = [
                called_on(device, first_state, *slot) for slot in zip(games, rules, strict=True)
            ]
            state = map_leaves(np.array, _stacked(states, 0))
        for member, (problem, start) in enumerate(zip(problems, starts, strict=True)):
            if start is None and problem.initial:
                start, self.head_starts[member] = start_of(problem, self._shape.sizes, device)
            if start is not None:
                self._part(state.iteration, member)[...] = start.iteration
                _fill(map_leaves(partial(self._part, member=member), state), start)
        return state

    def advance(self, counts: Sequence[int]) -> None:
        """Run each member for its count of iterations, in one call unless a schedule runs out."""
        with self.clock.timed("iterate"):
            self._move_state(park=False)
            left, self._last_on_host = np.array(counts), None
            while left.any():
                if (windows := self._windows_due()) != self._windows:
                    self._windows = windows
                    self._rule = self._put(_stacked(self._rules(), 0))
                now = within_windows(left, self.iterations, windows)
                with hosts.watched():
                    arguments = self._rule, self._state, self._per_member(now.tolist())
                    self._state = self._advance(self._arrays, *arguments)
                    self._state.iteration.block_until_ready()
                self.iterations = (self.iterations + now).tolist()
                left = left - now

    def evaluate(self, members: Sequence[int]) -> list[Evaluation]:
        """Evaluate the average strategies of `members`, and the last iterates that are followed."""
        found = self._confirmed(members, last=False)
        followed = [member for member in members if self._problems[member].follows_last]
        for member, last in zip(followed, self.evaluate_last(followed), strict=True):
            found[member] = replace(found[member], last_iterate=last)
        return list(found.values())

    def evaluate_last(self, members: Sequence[int]) -> list[Evaluation]:
        return list(self._confirmed(members, last=True).values()) if members else []

    def _last_iterates(self) -> Profile:
        """Weights that the members' last iterates are in proportion to."""
        if self._decide is None:
            return cast(Profile, self._state.predictions or self._state.regrets)
        return cast(Profile, self._decide(self._arrays, self._rule, self._state))

    def _confirmed(self, members: Sequence[int], *, last: bool) -> dict[int, Evaluation]:
        """In float64 where float32 falls short."""
        with self.clock.timed("evaluate"):
            self._move_state(park=False)
            tables = self._last_iterates() if last else self._state.averages
        found = self._evaluated(tables, members, self._first_dtype)
        games = [problem.game for problem in self._problems]
        doubtful = [
            member
            for member in members
            if not is_resolved(games[member], found[member].nash_conv, self._first_dtype)
        ]
        if doubtful and able_device(self.devices[0], "float64") is self.devices[0]:
            found |= self._evaluated(tables, doubtful, "float64")
        elif doubtful:
            with self.clock.timed("evaluate"):
                for member in doubtful:
                    policy = Policy(games[member].names, self._canonical(tables, member))
                    found[member] = evaluate(games[member], policy)
        return found

    def _evaluated(
        self, tables: Profile, members: Sequence[int], dtype: str
    ) -> dict[int, Evaluation]:
        compiled = self._evaluator(dtype, tables)
        with self.clock.timed("evaluate"), precision(dtype):
            wanted = self._per_member(np.isin(np.arange(len(self._problems)), members).tolist())
            with hosts.watched():
                result = compiled(self._games[dtype], tables, wanted)
            both = [fetched(array) for array in result]
            return {member: self._evaluation(member, both) for member in members}

    def _evaluation(self, member: int, figures: Sequence[AnyArray]) -> Evaluation:
        game, variant = self._problems[member][:2]
        try:
            return to_evaluation(game, StrategyValues(*(self._part(f, member) for f in figures)))
        except GameError:
            if self._decide is None:
                raise
            raise ConfigError(
                f"{variant!r} gave NaN or infinity by iteration {self.iterations[member]:,}. "
                "tcfr.check_minimizer may name the cause; or a step size is too large."
            ) from None

    def programs(self) -> Programs:
        """For an accelerator, where the first loop makes `STRIDE` iterations in each trip."""
        text, example, shape = self._advance.as_text(), self._problems[0], self._shape
        each = memory_needed(example, shape.sizes, shape.settings)
        if shape.width == 1:  # the devices share the tables, and each has working arrays of its own
            each += (len(shape.devices) - 1) * (each - state_bytes(example, shape.sizes))
        return Programs(
            Cost().plus(Program(text).loop_costs()[0], 1 / STRIDE),
            peak_memory(self._advance, [*self._evaluators.values()]),
            [text],
            sum(table_cells(problem.game, None) for problem in self._problems),
            each * shape.width // len(shape.devices),
        )

    def snapshot(self, member: int) -> State:
        """A member's state as canonical NumPy arrays.

        They are views of the solver's own memory. Drop them before the next
        `advance`, or the tables are held twice.
        """
        with precision(self.dtype):
            self._move_state(park=True)
        kinds = (kind and self._canonical(kind, member) for kind in self._state[1:])
        return State(self.iterations[member], *kinds)

    def last_strategy(self, member: int) -> HostTables | None:
        """A member's last iterate, unless it is in proportion to a table of its state."""
        if self._decide is None:
            return None
        if self._last_on_host is None:
            with precision(self.dtype):
                self._move_state(park=False)
                self._last_on_host = map_leaves(fetched, self._last_iterates())
        return self._canonical(self._last_on_host, member)

    def _canonical(self, tables: PyTree, member: int) -> HostTables:
        def member_part(table: AnyArray) -> Any:
            whole = fetched(table) if isinstance(table, jax.Array) else table
            return from_bits(self._part(whole, member))

        return unpad_tables(self._problems[member].game, map_leaves(member_part, tables))

    def _move_state(self, *, park: bool) -> None:
        """Move a sharded state to the host or back, a table at a time: never two whole copies."""
        if park == self._is_parked or len(self._shape.devices) == 1:
            return
        specs = jax.tree.leaves(self._specs(self._state))
        leaves, structure = jax.tree.flatten(self._state)
        self._state = None
        for index, spec in enumerate(specs):
            leaves[index] = (
                fetched(leaves[index]) if park else put(leaves[index], spec, self._shape.devices)
            )
        self._state, self._is_parked = jax.tree.unflatten(structure, leaves), park


def start_of(problem: ExactProblem, sizes: Sizes, device: Device) -> tuple[State, int]:
    """The state that a warm start gives, and its `Rule.head_start`."""
    assert problem.initial is not None
    rule = rule_for(problem.variant, problem.dtype, None, 1)
    state, head_start = warm_state(problem.game, sizes, rule, problem.initial, device)
    return compressed_start(state, head_start) if problem.compress else state, head_start


def _fill(state: State, start: State) -> None:
    """Copy the canonical tables of `start` into those of `state`, which may be padded."""
    for kind, saved in zip(state[1:], start[1:], strict=True):
        for whole, table in zip(*map(jax.tree.leaves, (kind, saved)), strict=saved is not None):
            unpadded = from_bits(whole)[tuple(map(slice, table.shape))]
            for index, part in in_parts(table):
                unpadded[index] = part


def _stacked(trees: Sequence[Any], axis: int) -> Any:
    """`trees` along a new axis, unless there is only one."""
    return map_leaves(lambda *leaves: np.stack(leaves, axis), *trees) if trees[1:] else trees[0]
