"""Run the sampled iteration from the host, for one member or for one on each device."""

from collections.abc import Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from tcfr.cfr.hardware import precision
from tcfr.cfr.schedules import within_windows
from tcfr.cfr.sharding import fetched, on_each_device, put_each
from tcfr.cfr.variants import Variant, windows_due
from tcfr.form.rows import map_leaves
from tcfr.sampling.descent import QUEUE_FULL, TABLE_FULL, Turn
from tcfr.sampling.draws import key_of
from tcfr.sampling.index import Index
from tcfr.sampling.iteration import Work, advance
from tcfr.sampling.room import Budget, Room, lengthened
from tcfr.sampling.scheme import Knobs, Scheme
from tcfr.sampling.simulation import Simulation
from tcfr.sampling.tables import NUM_SCALES, Tables
from tcfr.sampling.turn_taker import TurnTaker


class Learner(NamedTuple):
    variant: Variant
    knobs: Knobs
    cap: int
    tables: Tables  # on the host, with no slots and no spare rows


def first_tables(simulation: Simulation, scheme: Scheme, seed: int, dtype: str) -> Tables:
    keys, actions, members = simulation.known_keys, simulation.num_actions, scheme.ensemble
    rows = 1 + int((simulation.num_infosets or 0) if keys is None else len(keys))
    players = simulation.game.num_players
    return Tables(
        Index(None, keys, np.int32(rows)),
        np.zeros((rows * members, actions), dtype),
        None if scheme.responds else np.zeros((rows, actions), dtype),
        np.zeros((rows * members * players, 2, actions), dtype) if scheme.baselines else None,
        np.ones(NUM_SCALES, dtype),
        np.stack([key_of(seed + member) for member in range(members)]),
        np.int32(0),
        np.int32(0),
        np.zeros(2, np.int32),
        np.zeros((members, 2), dtype),
    )


@cache
def program(scheme: Scheme, mesh: Any = None) -> Any:
    """With a `mesh`, every array has a leading axis of its devices."""
    own = partial(advance, scheme)
    return own if mesh is None else on_each_device(own, mesh)


def empty_work(budget: Budget, room: Room, tables: Tables) -> Work:
    """On the host: `tables` in `room`, with empty buffers."""
    simulation, used = budget.simulation, int(tables.lookup.count)
    grown = {
        kind: lengthened(table, len(table) // used * room.rows)
        for kind in ("regrets", "averages", "baselines")
        if (table := getattr(tables, kind)) is not None
    }
    return Work(
        tables._replace(lookup=simulation.index(tables.lookup.keys, room.rows), **grown),
        budget.queue.empty(room.places),
        np.zeros(len(grown["regrets"]), np.int32),
        np.zeros(room.places, np.int32),
    )


class Sampler(TurnTaker):
    """Holds the members' tables on the devices."""

    def __init__(
        self,
        budget: Budget,
        learners: Sequence[Learner],
        devices: tuple[Any, ...],
        fixed: Any = None,
    ) -> None:
        self._budget, self.devices = budget, devices
        super().__init__(learners[0].tables.regrets.dtype.name)
        self._learners = [learner._replace(tables=None) for learner in learners]  # type: ignore[arg-type]
        self.iterations = [int(learner.tables.iteration) for learner in learners]
        self._work: Any = None
        with self.clock.timed("build"):
            knobs = (
                map_leaves(partial(np.asarray, dtype=self.dtype), own.knobs) for own in learners
            )
            self._turn = self._put([Turn(budget.simulation.simulator, own, fixed) for own in knobs])
            self._set_rule()
        used = max(int(learner.tables.lookup.count) for learner in learners)
        self._move_into(
            budget.first(used, learners[0].cap), [learner.tables for learner in learners]
        )

    def _put(self, trees: Sequence[Any]) -> Any:
        return put_each(trees, self.devices)

    def _windows_due(self) -> list[range] | None:
        return windows_due((learner.variant for learner in self._learners), self.iterations)

    def _set_rule(self) -> None:
        self._windows = windows = self._windows_due()
        self._rule = self._put([
            learner.variant.rule_for(self.dtype, windows[member] if windows else None, learner.cap)
            for member, learner in enumerate(self._learners)
        ])  # fmt: skip

    def _move_into(self, room: Room, tables: list[Tables]) -> None:
        with self.clock.timed("build"):
            self._room, self._work = room, None
            works = [empty_work(self._budget, room, tables.pop(0)) for _ in self._learners]
            self._work, self._fetched = self._put(works), None
            del works
        self._compile(partial(program, self._budget.scheme), hasty=True)

    def _arguments(self, counts: Any) -> tuple[Any, Any, Any, Any]:
        if self._windows != self._windows_due():
            self._set_rule()
        counts = within_windows(counts, self.iterations, self._windows)
        idle, self._fetched = [0] * (len(self.devices) - len(counts)), None
        return self._turn, self._rule, self._work, self._put([*map(np.int32, (*counts, *idle))])

    def _outcome(self, faults: Any) -> tuple[Any, Any]:
        return self._own(self._work.tables.iteration), self._own(faults)

    def _own(self, array: Any) -> Any:
        """On the host, with a leading axis of members."""
        whole = fetched(array)
        return whole[: len(self._learners)] if self.devices[1:] else whole[None]

    def _grow(self, faults: set[int]) -> None:
        # With rows to spare, a key has lost its races for a slot, and the turn needs only a retry.
        is_full = (
            TABLE_FULL in faults
            and self._own(self._work.tables.lookup.count).max() >= self._room.rows
        )
        room = self._budget.more_rows(self._room) if is_full else self._room
        room = self._budget.more_places(room) if QUEUE_FULL in faults else room
        self._move_into(room, [self.snapshot(member) for member in range(len(self._learners))])

    def tables(self, member: int) -> Tables:
        """A member's tables, with their spare rows: on its device, if it is the only one."""
        if len(self.devices) == 1:
            own: Tables = self._work.tables
            return own
        if self._fetched is None:
            with precision(self.dtype):
                self._fetched = map_leaves(self._own, self._work.tables)
        return Tables(*map_leaves(lambda leaf: leaf[member], self._fetched))

    def snapshot(self, member: int) -> Tables:
        """A member's tables as a `Learner` holds them. They may be views of this object's."""
        tables = self.tables(member)
        tables = map_leaves(np.asarray, tables._replace(lookup=tables.lookup._replace(slots=None)))
        _, keys, used = tables.lookup
        cut = {
            kind: table[: len(table) // self._room.rows * int(used)]
            for kind in ("regrets", "averages", "baselines")
            if (table := getattr(tables, kind)) is not None
        }
        return tables._replace(
            lookup=Index(None, None if keys is None else keys[1:used], used), **cut
        )
