"""How much room a sampler's buffers have, and how they grow."""

import math
from typing import Any, NamedTuple

import jax
import numpy as np

from tcfr.cfr.memory import show_bytes
from tcfr.errors import TooLargeError
from tcfr.sampling.descent import node_shapes
from tcfr.sampling.index import SLOTS_PER_ROW
from tcfr.sampling.scheme import Scheme
from tcfr.sampling.simulation import Simulation

_GROWTH = 4  # each new size is a new program to compile
_NEW_ROWS = 256  # allowed for each walker and iteration
_FIRST_TABLE_BYTES = 3e9
_FIRST_QUEUE_BYTES = 128e6
_FIRST_NODES = {"external": 256, "outcome": 32, "chance": 8192}  # for each walker
_MOST_ENTRIES = 2**31 - 1


class Room(NamedTuple):
    rows: int
    places: int  # in the queue


class Budget:
    """What the buffers of one member may take.

    Args:
      capacity: the most infosets, if the user has set that.
    """

    def __init__(
        self, simulation: Simulation, scheme: Scheme, memory: int, capacity: int | None
    ) -> None:
        self.simulation, self.scheme = simulation, scheme
        self.memory, self.capacity = memory, capacity
        players, actions = simulation.game.num_players, simulation.num_actions
        self.node = node_shapes(scheme, simulation.simulator)
        item = self.node.value.dtype.itemsize
        stored = sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(self.node))
        self._place_bytes = stored + 16 + 4 * -(-actions // 32)
        self._row_entries = actions * scheme.ensemble * (2 * players if scheme.baselines else 1)
        entries = actions * (1 + scheme.ensemble) + scheme.baselines * self._row_entries
        index = 0 if simulation.known_keys is None else 8 + 6 * SLOTS_PER_ROW
        # Twice: the host holds a copy while the table grows or is saved.
        self._row_bytes = 2 * (entries * item + index) + 4 * scheme.ensemble
        self._least_places = scheme.walkers(players) + 2 * scheme.tile

    def bytes(self, room: Room) -> int:
        return int(room.rows * self._row_bytes + 2 * room.places * self._place_bytes)

    def _most_rows(self, places: int) -> int:
        fitting = (self.memory - self.bytes(Room(0, places))) // self._row_bytes
        return int(min(fitting, _MOST_ENTRIES // max(self._row_entries, 2 * SLOTS_PER_ROW)))

    def _most_places(self, rows: int) -> int:
        fitting = (self.memory - self.bytes(Room(rows, 0))) // (2 * self._place_bytes)
        return int(min(fitting, _MOST_ENTRIES // max(self.simulation.num_actions, 2)))

    def first(self, used: int, iterations: int) -> Room:
        """Room to start in with `used` rows, for a run of so many `iterations`."""
        walkers = self._least_places - 2 * self.scheme.tile
        wanted = walkers * _FIRST_NODES[self.scheme.sampling] + self.scheme.tile
        places = min(wanted, min(_FIRST_QUEUE_BYTES, self.memory / 8) // self._place_bytes)
        places = max(int(places), 2 * self._least_places)
        if used > self._most_rows(places):
            raise TooLargeError(
                f"Sampling needs at least {show_bytes(self.bytes(Room(used, places)))} of memory, "
                f"and {show_bytes(self.memory)} is available; no table can have over 2^31 entries. "
                "Lower traversals or ensemble, or choose a game with fewer actions."
            )
        if self.simulation.named or self.simulation.known_keys is None:
            return Room(used, places)
        expected = min(iterations * walkers * _NEW_ROWS, _FIRST_TABLE_BYTES / self._row_bytes)
        rows = _GROWTH ** math.ceil(math.log(max(used, expected / _GROWTH, 1024), _GROWTH))
        rows = min(rows, self._most_rows(places), (self.capacity or rows) + 1)
        return Room(max(rows, used), places)

    def more_rows(self, room: Room) -> Room:
        if self.capacity is not None and room.rows > self.capacity:
            raise TooLargeError(
                f"The table of infosets is full: its capacity is {self.capacity:,}. Raise "
                "capacity, or leave it out, and run again to go on."
            )
        rows = min(_GROWTH * room.rows, self._most_rows(room.places))
        if rows <= room.rows:
            raise TooLargeError(
                f"The table of infosets is full: {room.rows - 1:,} are as many as fit in the "
                f"{show_bytes(self.memory)} that is available. It can go on with more memory."
            )
        return room._replace(rows=min(rows, (self.capacity or rows) + 1))

    def more_places(self, room: Room) -> Room:
        places = min(_GROWTH * room.places, self._most_places(room.rows))
        if places <= room.places:
            raise TooLargeError(
                f"One iteration meets more than {room.places:,} nodes, which is as many as fit in "
                f"the {show_bytes(self.memory)} that is available. Lower traversals, ensemble or "
                "chance_samples, or use a sampling that follows fewer actions."
            )
        return room._replace(places=places)


def lengthened(table: Any, length: int) -> Any:
    """A host table with rows of zeros after its own."""
    if table is None:
        return None
    whole = np.zeros((length, *table.shape[1:]), table.dtype)
    whole[: len(table)] = table
    return whole
