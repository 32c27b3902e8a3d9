"""A sampler as the run loop drives it: with evaluation, exact where that can be had."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tcfr.cfr.evaluation import Evaluation, Evaluator
from tcfr.cfr.hardware import Hardware
from tcfr.form.rows import map_leaves
from tcfr.runs.solution import jsonable
from tcfr.sampling.contents import SampledContents
from tcfr.sampling.driver import Learner, Sampler
from tcfr.sampling.matches import Dealing, gains, trained_responder
from tcfr.sampling.play import Plain, Table
from tcfr.sampling.room import Budget
from tcfr.sampling.strategies import ByTable

_DEALS = {"local": 2_000, "sampled": 20_000}
_RESPONDER_ITERATIONS, _RESPONDER_TRAVERSALS = 30, 1024


class SampledTrainer(Sampler):
    def __init__(
        self,
        budget: Budget,
        learners: Sequence[Learner],
        devices: tuple[Any, ...],
        deals: int | None,
    ) -> None:
        super().__init__(budget, learners, devices)
        self._simulation, self._deals = budget.simulation, deals
        self._device = next(d for d in devices if d.process_index == d.client.process_index())
        self.evaluates_rarely = self._simulation.named is None
        if self._simulation.named:
            with self.timed("jit"):
                self._exact = Evaluator(self._simulation.named, self._dtype, self._device)

    def evaluate(self, members: Sequence[int]) -> list[Evaluation]:
        return [self._evaluated(member) for member in members]

    def _evaluated(self, member: int) -> Evaluation:
        simulation, tables = self._simulation, self.tables(member)
        if simulation.named:
            with self.timed("evaluate"):
                return self._exact(simulation.by_sequence(tables.averages))
        # Every evaluation plays the same deals, which no traversal draws.
        fixed = ByTable(tables.lookup, tables.averages)
        with self.timed("evaluate"):
            hero = getattr(simulation.simulator.one, "local_responder", lambda _: None)(fixed)
            kind = "sampled" if hero is None else "local"
            if hero is None:
                on = Hardware((self._device,), self._budget.memory - self._budget.bytes(self._room))
                lessons = _RESPONDER_ITERATIONS, _RESPONDER_TRAVERSALS, self._dtype
                greedy, taught = trained_responder(simulation, fixed, *lessons, -1, on)
                self.seconds["jit"] += taught.seconds["jit"]
                self.seconds["evaluate"] -= taught.seconds["jit"]
                hero = Plain(greedy)
        with self.timed("jit"):
            table = Table(simulation.simulator, hero, fixed, self._device)
        with self.timed("evaluate"):
            how = Dealing(self._deals or _DEALS[kind], 0, 0.95)
            seats = range(simulation.game.num_players)
            bound, values = gains(table, seats, how, f"a {kind} best response")
        return Evaluation(tuple(values.tolist()), None, None, lower_bound=bound)

    def result(self, member: int, *, own: bool) -> tuple[SampledContents, dict[str, Any]]:
        game, tables = self._simulation.game, self.snapshot(member)
        about = {"game": game.source, "game_hash": game.content_hash, "players": game.num_players}
        tables = map_leaves(np.copy, tables) if own else tables
        details = {"nodes_touched": int(tables.nodes @ np.array([2**20, 1]))}
        if self._simulation.named is None:
            details["infosets"] = int(tables.lookup.count) - 1
        return SampledContents.of(self._simulation, tables, jsonable(about)), details
