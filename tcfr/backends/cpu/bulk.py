"""`tcfr.backends.xla.bulk` on the kernel, for games in range form."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from tcfr.backends.cpu.calls import KernelBatch
from tcfr.backends.cpu.description import described
from tcfr.backends.cpu.library import Library, library
from tcfr.backends.cpu.tables import entries_in, layouts_of
from tcfr.backends.steps import TableFormat, steps_in
from tcfr.backends.xla.bulk import BulkGoal, SolvedArrays, solve_batch
from tcfr.cfr.minimizer import RegretMinimizer
from tcfr.cfr.schedules import window_at
from tcfr.form.layout import Floats, Indices
from tcfr.form.ranges import RangeForm
from tcfr.runtime.hardware import Hardware
from tcfr.runtime.memory import check_memory

_CHUNK_BYTES = 32e6  # for each thread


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
            np.concatenate(
                [np.full(len(members), entries_in(layouts_of(form))) for members, form in chunk]
            ),
            TableFormat.of(variant),
            hardware.devices[0],
            hardware.threads,
            len(chunk[0][1].stages) > 1,
        )
        solve_batch(_Batch(batch, variant, goal.cap, shape[-1]), rows, goal, found)
        del batch  # before the next one's tables are made
    return found


def _chunks(
    parts: Iterable[tuple[Indices, RangeForm]], variant: RegretMinimizer, room: float
) -> Iterator[Sequence[tuple[Indices, RangeForm]]]:
    """Small parts go together, so that threads have enough to share."""
    chunk: list[tuple[Indices, RangeForm]] = []
    held = 0
    for members, form in parts:
        size = len(members) * _table_bytes(entries_in(layouts_of(form)), variant)
        if chunk and held + size > room:
            yield chunk
            chunk, held = [], 0
        chunk.append((members, form))
        held += size
    if chunk:
        yield chunk


class _Batch:
    """A `BulkBatch` on the kernel."""

    def __init__(self, batch: KernelBatch, variant: RegretMinimizer, cap: int, hands: int) -> None:
        self._batch, self._variant, self._cap, self._hands = batch, variant, cap, hands
        self._window = range(0)

    def advance(self, counts: Indices, done: int) -> None:
        if done not in self._window:
            self._window = window_at(done)
            self._batch.set_steps(steps_in(self._window, self._variant, self._cap, 0, False))
        self._games = len(counts)
        self._batch.advance(counts, done - self._window.start)

    def nash_conv(self, wanted: Any, dtype: str) -> Floats:
        return np.asarray(self._batch.evaluate(wanted, dtype=dtype)[..., 1].sum(1))

    def values(self) -> Floats:
        return self._batch.evaluate(np.ones(self._games, int), hands=self._hands)
