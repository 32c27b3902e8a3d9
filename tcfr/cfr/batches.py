"""Sort many games into a few compiled shapes, and each shape into chunks that fit memory."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from tcfr.cfr.driver import Problem
from tcfr.cfr.hardware import memory_needed, table_cells
from tcfr.form.layout import Sizes

# One more shape must save about the time that it takes to compile: this many cell updates.
_COMPILE_COST = 1.5e9
_USUAL_ITERATIONS = 300
# A CPU takes members one at a time, so a chunk only saves calls; a small one is saved sooner.
_CPU_CHUNK_MEMBERS = 32
_CPU_CHUNK_BYTES = 64e6


class Shape(NamedTuple):
    """Problems that share one compiled program, which takes `width` of them at a time."""

    members: list[int]
    sizes: Sizes
    width: int


def shapes(
    problems: Sequence[Problem], iterations: int, dtype: str, platform: str, memory: int
) -> list[Shape]:
    """Group `problems`, each of which fits in `memory` bytes alone."""
    own_sizes = [problem.game.sizes(platform) for problem in problems]
    kinds: dict[Any, list[int]] = defaultdict(list)
    for index, (game, variant) in enumerate(problems):
        kinds[game.structure, variant.predictive, variant.alternating].append(index)

    found = []
    for members in kinds.values():
        game, variant = problems[members[0]]
        planner = _Planner(problems[members[0]], [own_sizes[i] for i in members], dtype, memory)
        for group in planner.split(np.arange(len(members)), min(iterations, _USUAL_ITERATIONS)):
            sizes = planner.cover(group)
            # Stacking the members and mapping over them each take a copy.
            room = int(memory // (3 * memory_needed(game, sizes, variant, dtype)))
            if platform == "cpu":
                small = int(_CPU_CHUNK_BYTES // memory_needed(game, sizes, variant, dtype))
                room = min(room, small, _CPU_CHUNK_MEMBERS)
            chunks = -(-len(group) // max(room, 1))
            found.append(Shape([members[i] for i in group], sizes, -(-len(group) // chunks)))
    return sorted(found, key=lambda shape: shape.members[0])


class _Planner:
    """Splits games of one structure while less padding saves more than another compile costs."""

    def __init__(self, example: Problem, sizes: Sequence[Sizes], dtype: str, memory: int) -> None:
        self.example, self.dtype, self.memory = example, dtype, memory
        self.keys = list(sizes[0])
        self.table = np.array([[own[key] for key in self.keys] for own in sizes])

    def cover(self, group: Any) -> Sizes:
        return dict(zip(self.keys, self.table[group].max(axis=0).tolist(), strict=True))

    def cells(self, group: Any) -> int:
        return len(group) * table_cells(self.example.game, self.cover(group))

    def split(self, group: Any, iterations: int) -> Iterator[Any]:
        halves = [
            (group[column <= cut], group[column > cut])
            for column in self.table[group].T
            for cut in np.unique(np.quantile(column, np.linspace(0, 1, 9), method="lower"))
            if cut < column.max()
        ]
        if halves:
            low, high = min(halves, key=lambda pair: sum(map(self.cells, pair)))
            saved = (self.cells(group) - self.cells(low) - self.cells(high)) * iterations
            game, variant = self.example
            fits = memory_needed(game, self.cover(group), variant, self.dtype) <= self.memory
            if saved > _COMPILE_COST or not fits:
                yield from self.split(low, iterations)
                yield from self.split(high, iterations)
                return
        yield group
