"""Solve many games in range form for their values at the root, with no Python for each game."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from tcfr.cfr.minimizer import RegretMinimizer
from tcfr.cfr.schedules import window_at
from tcfr.form.layout import Floats, Indices
from tcfr.form.ranges import RangeForm
from tcfr.native.calls import KernelBatch, TableFormat, steps_in
from tcfr.native.description import described, entries_of
from tcfr.native.library import Library, library
from tcfr.runtime.hardware import Hardware
from tcfr.runtime.memory import check_memory

_CHUNK_BYTES = 32e6  # for each thread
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


def _table_bytes(entries: int, variant: RegretMinimizer) -> int:
    table_format = TableFormat.of(variant)
    return entries * table_format.kinds * table_format.itemsize


def games_at_once(entries: int, variant: RegretMinimizer, hardware: Hardware) -> int:
    """How many games with tables of about `entries` a part should have."""
    each = _table_bytes(entries, variant)
    check_memory(each, hardware.memory, "Use fewer sizes, or start on a later street", "One needs")
    return max(1, int(_CHUNK_BYTES * hardware.threads / max(each, 1e5)))


def solved_in_bulk(
    parts: Iterable[tuple[Indices, RangeForm]],
    shape: tuple[int, ...],
    variant: RegretMinimizer,
    goal: BulkGoal,
    hardware: Hardware,
) -> SolvedArrays:
    """Each part is some games' rows in the result, and their form, with a leading axis."""
    found, kernel = SolvedArrays.zeros(shape), library()
    assert isinstance(kernel, Library)
    for chunk in _chunks(parts, variant, _CHUNK_BYTES * hardware.threads):
        rows = np.concatenate([members for members, _ in chunk])
        batch = KernelBatch(
            kernel,
            [described(form, len(members)) for members, form in chunk],
            np.concatenate([np.full(len(members), entries_of(form)) for members, form in chunk]),
            TableFormat.of(variant),
            hardware.devices[0],
            hardware.threads,
            len(chunk[0][1].stages) > 1,
        )
        targets = np.full(len(rows), -1.0) if goal.targets is None else goal.targets[rows]
        own_goal = BulkGoal(goal.cap, targets, goal.least_resolved[rows])
        found.exploitability[rows], found.iterations[rows] = _run(batch, variant, own_goal)
        found.values[rows] = batch.evaluate(np.ones(len(rows), int), hands=shape[-1])
        del batch  # before the next one's tables are made
    return found


def _chunks(
    parts: Iterable[tuple[Indices, RangeForm]], variant: RegretMinimizer, room: float
) -> Iterator[Sequence[tuple[Indices, RangeForm]]]:
    """Small parts go together, so that threads have enough to share."""
    chunk: list[tuple[Indices, RangeForm]] = []
    held = 0
    for members, form in parts:
        size = len(members) * _table_bytes(entries_of(form), variant)
        if chunk and held + size > room:
            yield chunk
            chunk, held = [], 0
        chunk.append((members, form))
        held += size
    if chunk:
        yield chunk


def _run(batch: KernelBatch, variant: RegretMinimizer, goal: BulkGoal) -> tuple[Floats, Indices]:
    """Each game's exploitability and iterations. A negative target is none."""
    targets: Any = goal.targets
    exploitability, iterations = np.zeros(len(targets)), np.zeros(len(targets), int)
    running, due = np.ones(len(targets), bool), np.where(targets < 0, goal.cap, _BLOCK)
    done, window = 0, range(0)
    while running.any():
        if done not in window:
            window = window_at(done)
            batch.set_steps(steps_in(window, variant, goal.cap, 0, False))
        count = min(_BLOCK - done % _BLOCK, goal.cap - done, window.stop - done)
        batch.advance(running * count, done - window.start)
        iterations[running] = done = done + count
        if (wanted := running & (np.minimum(due, goal.cap) <= done)).any():
            exploitability[wanted] = _nash_conv(batch, wanted, goal.least_resolved)[wanted] / 2
            running &= (~wanted | (exploitability > targets)) & (done < goal.cap)
            # As in `next_evaluation`: NashConv falls no faster than 1 / t^3.
            excess = exploitability / np.maximum(targets, 1e-100)
            due = np.where(wanted, done * np.minimum(np.cbrt(excess), 2), due)
    return exploitability, iterations


def _nash_conv(batch: KernelBatch, wanted: Any, least_resolved: Floats) -> Floats:
    gains = batch.evaluate(wanted)[..., 1].sum(1)
    if (doubtful := wanted & (gains < least_resolved)).any():
        gains[doubtful] = batch.evaluate(doubtful, dtype="float64")[doubtful, :, 1].sum(1)
    return np.asarray(gains)
