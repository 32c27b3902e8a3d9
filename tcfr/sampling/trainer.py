"""A sampler as the run loop drives it: with evaluation, exact where that can be had."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tcfr.cfr.evaluation import Evaluation
from tcfr.cfr.memory import bytes_of
from tcfr.cfr.program_cost import Programs
from tcfr.cfr.sharding import one_of_each
from tcfr.form.rows import map_leaves
from tcfr.runs.solution import jsonable
from tcfr.sampling.contents import SampledContents
from tcfr.sampling.driver import Learner, Sampler
from tcfr.sampling.grader import Grader
from tcfr.sampling.room import Budget
from tcfr.sampling.strategies import ByTable


class SampledTrainer(Sampler):
    def __init__(
        self,
        budget: Budget,
        learners: Sequence[Learner],
        devices: tuple[Any, ...],
        deals: int | None,
    ) -> None:
        super().__init__(budget, learners, devices)
        self._simulation = budget.simulation
        self.evaluates_rarely = self._simulation.named is None
        self._grader = Grader(self._simulation, self, budget.memory // 2, deals, budget.scheme)

    @property
    def state_bytes(self) -> int:
        return bytes_of(self._work.tables)

    def status(self) -> str:
        return ""

    def evaluate(self, members: Sequence[int]) -> list[Evaluation]:
        own, grader = map(self.tables, members), self._grader
        if self._simulation.named:
            return [grader.exactly(self._simulation.by_sequence(each.averages)) for each in own]
        return [grader.from_below(ByTable(each.lookup, each.averages)) for each in own]

    def programs(self) -> Programs:
        tables = one_of_each(self.devices, self._work.tables)
        turns = 1 if self._budget.scheme.simultaneous else self._simulation.game.num_players
        return self._programs(turns, self._grader.compiled(ByTable(tables.lookup, tables.averages)))

    def result(self, member: int, *, own: bool) -> tuple[SampledContents, dict[str, Any]]:
        game, tables = self._simulation.game, self.snapshot(member)
        tables = map_leaves(np.copy, tables) if own else tables
        details = {"nodes_touched": int(tables.nodes @ np.array([2**20, 1]))}
        if self._simulation.named is None:
            details["infosets"] = int(tables.lookup.count) - 1
        return SampledContents.of(self._simulation, tables, jsonable(game.about())), details
