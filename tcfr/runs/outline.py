"""Which solutions a job has, and in what order: games in rows, and for each the settings."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

from tcfr.runs.solution import Solution
from tcfr.runs.sweeps import identity

# A row and a setting. A setting is known by its values, so that a sweep may be widened.
Key: TypeAlias = tuple[int | None, str]


def key_of(solution: Solution) -> Key:
    return solution.row, identity(solution.swept)


class Outline(NamedTuple):
    batch_size: int | None  # None for one game
    sweep: list[dict[str, Any]] | None  # what each setting sets; None for one setting

    @property
    def is_single(self) -> bool:
        return self.batch_size is None and self.sweep is None

    @property
    def kind(self) -> str:
        if self.sweep is None:
            return "a run of one game" if self.is_single else "a batch"
        return "a sweep" if self.batch_size is None else "a sweep over a batch"

    @property
    def size(self) -> int:
        return (self.batch_size or 1) * (len(self.sweep) if self.sweep else 1)

    def in_order(
        self, found: Mapping[Key, Solution], seconds: Mapping[str, float]
    ) -> list[Solution]:
        """Those of the job's solutions that are in `found`."""
        rows = [None] if self.batch_size is None else range(self.batch_size)
        names = enumerate(map(identity, self.sweep)) if self.sweep else [(None, identity(None))]
        settings = list(names)
        return [
            replace(found[row, name], setting_index=index, seconds=dict(seconds))
            for row in rows
            for index, name in settings
            if (row, name) in found
        ]
