"""Solve problems with the kernel, as `tcfr.backends.xla.solver` does with JAX's own programs."""

import math
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import jax
import numpy as np

from tcfr.backends.cpu.calls import KernelBatch
from tcfr.backends.cpu.description import described
from tcfr.backends.cpu.library import Library, library
from tcfr.backends.cpu.stage_values import ByPlayer, extents_of, recorded
from tcfr.backends.cpu.tables import LiveTable, TableLayout, entries_in, in_runs, layouts_of
from tcfr.backends.steps import TableFormat, steps_in
from tcfr.backends.xla.solver import start_of
from tcfr.cfr.best_response import StrategyValues
from tcfr.cfr.compression import ALWAYS_PLAYED, AVERAGES, REGRETS
from tcfr.cfr.evaluation import Evaluation, is_resolved, to_evaluation
from tcfr.cfr.minimizer import RegretMinimizer, code_of
from tcfr.cfr.problem import ExactProblem
from tcfr.cfr.schedules import window_at, within_windows
from tcfr.cfr.state import State
from tcfr.errors import ConfigError
from tcfr.form.compiled import HostTables
from tcfr.form.ranges import RangeForm
from tcfr.runtime import hosts
from tcfr.runtime.hardware import Hardware, Stopwatch
from tcfr.runtime.memory import in_parts, is_large
from tcfr.runtime.xla import map_leaves

# A small chunk is saved sooner, and stays in the cache.
_CHUNK_GAMES = 64
_CHUNK_BYTES = 64e6
_BOARD_BYTES = 16  # for each hand on each last board: its places, and the sorting that finds them
_LOCK_BYTES = 32  # for each number of a lock: it is copied on its way to the kernel
_WORKING_ROWS = 3  # that a thread holds for each of a board's sequences, at the most


def is_served(
    variant: RegretMinimizer, hardware: Hardware, dtype: str = "float32", lacked: str | None = None
) -> bool:
    """Whether the kernel is to solve. If it was asked for and cannot, an error says why.

    Args:
      lacked: the game's `range_form_lacked`.
    """
    if hardware.kernel == "jax":
        return False
    code = code_of(variant)
    obstacles = {
        "it runs on a CPU only": hardware.is_accelerated,
        "it runs in one process only": not hosts.is_alone(),
        str(lacked): lacked,
        "it has only the built-in variants of regret matching": not code.is_regret_matching,
        "it has only alternating updates": not variant.alternating,
        "it works in float32 only": dtype != "float32",
    }
    reason = next(filter(obstacles.get, obstacles), None)
    if reason is None and isinstance(found := library(), str):
        reason = found
        if hardware.kernel == "auto":
            _say_once(found)
    if reason and hardware.kernel == "native":
        raise ConfigError(f'kernel is "native", but {reason}. Use "auto" or "jax".')
    return reason is None


@cache
def _say_once(cause: str) -> None:
    warnings.warn(
        f"Hold'em runs several times slower without tcfr's native kernel, and {cause}. Install "
        'g++ or clang, or set kernel = "jax".',
        stacklevel=1,
    )


def is_native(problem: ExactProblem, hardware: Hardware) -> bool:
    return is_served(problem.variant, hardware, problem.dtype, problem.game.range_form_lacked)


def _format_of(problem: ExactProblem) -> TableFormat:
    return TableFormat.of(problem.variant, problem.compress)


def native_memory(problem: ExactProblem, threads: int) -> int:
    """About how many bytes a solve takes beyond JAX's own."""
    table_format, game = _format_of(problem), problem.game
    shapes = game.table_shapes()
    entries = sum(
        shape[-2] * int(in_runs(counts).sum())
        for by_stage, live in zip(shapes, game.live_hands(), strict=True)
        for shape, counts in zip(by_stage, live, strict=True)
    )
    board = sum(shape[-2] * in_runs(shape[-1]) for by_stage in shapes for shape in by_stage)
    ranks = sum(_BOARD_BYTES * math.prod(last[:-2]) * last[-1] for *_, last in shapes)
    working = 4 * _WORKING_ROWS * board * (threads if shapes[0][1:] else 1)
    working += _LOCK_BYTES * game.lock_entries
    return int(table_format.kinds * table_format.itemsize * entries + ranks + working)


class NativeShape(NamedTuple):
    """Where problems of one `TableFormat` are solved. They need no padding to each other."""

    hardware: Hardware

    def chunks(self, problems: Sequence[ExactProblem]) -> Iterator[slice]:
        """Cut `problems` into runs that one solver takes."""
        threads = self.hardware.threads
        room, first, held = min(_CHUNK_BYTES * threads, self.hardware.memory), 0, 0
        for index, problem in enumerate(problems):
            size = native_memory(problem, threads)
            if index > first and (held + size > room or index - first == _CHUNK_GAMES * threads):
                yield slice(first, index)
                first, held = index, 0
            held += size
        if problems:
            yield slice(first, len(problems))


def native_groups(problems: Sequence[ExactProblem]) -> list[list[int]]:
    """The places of the problems that can share a solver."""
    groups = defaultdict(list)
    for index, problem in enumerate(problems):
        groups[_format_of(problem), problem.game.has_boards].append(index)
    return list(groups.values())


class NativeSolver:
    """Holds the members' tables as `tcfr.backends.cpu.tables` lays them out.

    Its methods and attributes are those of `Solver`.
    """

    def __init__(
        self, problems: Sequence[ExactProblem], starts: Sequence[State | None], shape: NativeShape
    ) -> None:
        hardware, found = shape.hardware, library()
        assert isinstance(found, Library)
        self._problems, self._format = problems, _format_of(problems[0])
        self.clock = Stopwatch("float32")
        self.devices = hardware.some_devices(hardware.threads)
        self.iterations = [0 if start is None else int(start.iteration) for start in starts]
        self.head_starts = [problem.head_start for problem in problems]
        self._windows: list[range] = []
        games = [problem.game for problem in problems]
        with self.clock.timed("build"):
            starts = list(starts)
            for member, problem in enumerate(problems):  # first, since each takes much memory
                if starts[member] is None and problem.initial:
                    arguments = problem, problem.game.sizes(hardware.platform), self.devices[0]
                    starts[member], self.head_starts[member] = start_of(*arguments)
            forms = {game: game.range_form() for game in dict.fromkeys(games)}
            self._layouts = list(map(cache(lambda game: layouts_of(forms[game])), games))
            self._extents = [extents_of(forms[game]) for game in games]
            fixed = {m: forms[game] for m, game in enumerate(games) if forms[game].fixed}
            self._batch = KernelBatch(
                found,
                list(map(cache(lambda game: described(forms.pop(game))), games)),
                list(map(entries_in, self._layouts)),
                self._format,
                self.devices[0],
                hardware.threads,
                games[0].has_boards,
            )
            for member, start in enumerate(starts):
                if start is not None:
                    _fill(self._state(member, writable=True), start)
                if member in fixed:
                    _fix(self._state(member, writable=True), fixed.pop(member))
        with self.clock.timed("jit"):
            self._load_steps()
            self._batch.advance(0, 0)
            self._batch.evaluate(0)

    @property
    def state_bytes(self) -> int:
        return self._batch.table_bytes

    def _state(self, member: int, *, writable: bool = False) -> State:
        rest = self._batch.tables(member, writable=writable)

        def take(layout: TableLayout, dtype: Any) -> LiveTable:
            nonlocal rest
            entries = np.ndarray(layout.starts[-1], dtype, rest)
            rest = rest[entries.nbytes :]
            return LiveTable(layout, entries)

        dtypes = (REGRETS, AVERAGES, REGRETS) if self._format.is_compressed else [np.float32] * 3
        regrets, averages, *predictions = (
            tuple(tuple(take(each, dtype) for each in stages) for stages in self._layouts[member])
            for dtype in dtypes[: self._format.kinds]
        )
        return State(
            self.iterations[member], regrets, averages, next(iter(predictions), None), None
        )

    def _load_steps(self) -> None:
        if (windows := list(map(window_at, self.iterations))) != self._windows:
            members = zip(windows, self._problems, self.head_starts, strict=True)
            steps = [
                steps_in(window, each.variant, each.cap, head_start, each.compress)
                for window, each, head_start in members
            ]
            self._batch.set_steps(np.stack(steps))
            self._windows = windows

    def advance(self, counts: Sequence[int]) -> None:
        with self.clock.timed("iterate"):
            left = np.array(counts)
            while left.any():
                self._load_steps()
                now, length = (
                    within_windows(left, self.iterations, self._windows),
                    len(window_at(0)),
                )
                self._batch.advance(
                    now, np.arange(len(now)) * length + np.mod(self.iterations, length)
                )
                self.iterations, left = (self.iterations + now).tolist(), left - now

    def evaluate(self, members: Sequence[int]) -> list[Evaluation]:
        found = self._confirmed(members, last=False)
        followed = [member for member in members if self._problems[member].follows_last]
        for member, last in zip(followed, self.evaluate_last(followed), strict=True):
            found[member] = replace(found[member], last_iterate=last)
        return list(found.values())

    def evaluate_last(self, members: Sequence[int]) -> list[Evaluation]:
        return list(self._confirmed(members, last=True).values()) if members else []

    def _confirmed(self, members: Sequence[int], *, last: bool) -> dict[int, Evaluation]:
        """In float64 where float32 falls short."""
        games, found = [problem.game for problem in self._problems], dict[int, Evaluation]()
        with self.clock.timed("evaluate"):
            for dtype in ("float32", "float64"):
                wanted = np.bincount(members, minlength=len(games))
                figures = self._batch.evaluate(wanted, last=last, dtype=dtype)
                found |= {
                    m: to_evaluation(games[m], StrategyValues(*figures[m].T)) for m in members
                }
                members = [
                    m for m in members if not is_resolved(games[m], found[m].nash_conv, dtype)
                ]
                if not members:
                    break
        return found

    def snapshot(self, member: int) -> State:
        """Large tables are views of the solver's own memory, unpacked where they are read."""
        state = self._state(member)
        tables = map_leaves(lambda t: t if is_large(t) else np.asarray(t), state[1:])
        return State(state.iteration, *tables)

    def stage_values(self, member: int) -> ByPlayer:
        with self.clock.timed("evaluate"):
            return recorded(self._batch, member, self._extents[member])

    def last_strategy(self, member: int) -> HostTables | None:
        return None


def _fill(state: State, start: State) -> None:
    kinds = slice(1, 4)  # a start has no residuals
    for table, saved in zip(*map(jax.tree.leaves, (state[kinds], start[kinds])), strict=True):
        for outcome, part in in_parts(saved):
            table[outcome] = part


def _fix(state: State, form: RangeForm) -> None:
    """Write the strategies that players are held to, which the kernel then leaves as they are."""
    assert form.fixed is not None
    for index, stage in enumerate(form.stages):
        for player, flags in enumerate(stage.outcomes.is_fixed):
            for outcome in np.flatnonzero(flags.any(1)).tolist():
                strategy, rows = form.fixed(player, index, outcome), flags[outcome]
                for tables in filter(None, state[1:4]):
                    table: Any = tables[player][index]
                    whole = table[outcome] if index else np.asarray(table)
                    whole[rows] = strategy[rows] * ALWAYS_PLAYED
                    table[outcome] = whole
