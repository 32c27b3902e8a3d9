"""Drive a program of turns from the host, through its faults."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tcfr.cfr import hosts
from tcfr.cfr.compiling import compile_for
from tcfr.cfr.memory import release_memory
from tcfr.cfr.program_cost import Cost, Program, Programs, peak_memory
from tcfr.cfr.sharding import mesh_of
from tcfr.cfr.stopwatch import Stopwatch
from tcfr.errors import GameError, TooLargeError
from tcfr.sampling.descent import BAD_KEY, FINE, TOO_DEEP, TOO_HEAVY

_BROKEN_RULES = {
    TOO_DEEP: "a game went on past max_depth",
    BAD_KEY: "an infoset's key was not (0, n) for an n under num_infosets",
}


class TurnTaker(ABC):
    """A full buffer grows, and its turn is made again.

    That turn draws the same numbers, so the sizes of the buffers never change a result.

    Attributes:
      iterations: how many each member has done.
    """

    devices: tuple[Any, ...]
    iterations: list[int]
    _work: Any

    def __init__(self, dtype: str) -> None:
        self.dtype, self.clock = dtype, Stopwatch(dtype)

    @abstractmethod
    def _arguments(self, counts: Any) -> tuple[Any, Any, Any, Any]:
        """The program's, to run up to each member's count. The third is `_work`."""

    @abstractmethod
    def _outcome(self, faults: Any) -> tuple[Any, Any]:
        """On the host, each member's iterations and fault."""

    @abstractmethod
    def _grow(self, faults: set[int]) -> None:
        """Enlarge the buffers that are full, and compile for them."""

    def _compile(self, program: Callable[[Any], Any], hasty: bool = False) -> None:
        """`program` takes a mesh, or None for one device."""
        with self.clock.timed("jit"):
            own = program(mesh_of(self.devices) if self.devices[1:] else None)
            arguments = self._arguments(np.zeros_like(self.iterations))
            self._advance = compile_for(own, *arguments, donate=2, hasty=hasty)
        release_memory()

    def _programs(self, trips: int, others: Sequence[Any]) -> Programs:
        """An iteration is so many `trips` of the outermost loop. The `others` evaluate."""
        text = self._advance.as_text()
        cost = Cost().plus(Program(text).loop_costs()[0], trips)
        return Programs(cost, peak_memory(self._advance, others), [text])

    def advance(self, counts: Sequence[int]) -> None:
        """Run each member for its count of iterations."""
        goals = np.add(self.iterations, counts)
        while (left := goals - self.iterations).any():
            with self.clock.timed("iterate"), hosts.watched():
                self._work, faults = self._advance(*self._arguments(left))
                done, faults = self._outcome(faults)
            self.iterations = done.tolist()
            if met := set(faults.tolist()) - {FINE}:
                self._refuse_the_incurable(met)
                self._grow(met)

    def _refuse_the_incurable(self, faults: set[int]) -> None:
        for fault in faults & _BROKEN_RULES.keys():
            raise GameError(f"Invalid simulator: {_BROKEN_RULES[fault]}.")
        if TOO_HEAVY in faults:
            raise TooLargeError(
                f"This game's histories are so long that one over the chance of sampling one is "
                f"too large for {self.dtype}. Use dtype float64, or a game with fewer moves."
            )
