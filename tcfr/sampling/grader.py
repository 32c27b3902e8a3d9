"""Evaluate a policy while it is trained: exactly where that can be had, or else from below."""

from typing import Any

from tcfr.cfr.evaluation import Evaluation, Evaluator
from tcfr.cfr.hardware import Hardware
from tcfr.form.names import HostTables
from tcfr.sampling.matches import Dealing, gains, trained_responder
from tcfr.sampling.play import Plain, Table
from tcfr.sampling.simulation import Simulation

_DEALS = {"local": 2_000, "sampled": 20_000}
_RESPONDER_ITERATIONS, _RESPONDER_TRAVERSALS = 30, 1024


class Grader:
    """Grades for one trainer.

    Args:
      trainer: a `Stopwatch` with `devices`, whose times this adds to.
      memory: what a sampled responder may take.
    """

    def __init__(
        self, simulation: Simulation, trainer: Any, memory: int, deals: int | None
    ) -> None:
        self._simulation, self._deals, self._memory = simulation, deals, memory
        self._watch = trainer.sharing_times()
        self._device = next(
            each for each in trainer.devices if each.process_index == each.client.process_index()
        )
        if simulation.named:
            with self._watch.timed("jit"):
                self._exact = Evaluator(simulation.named, trainer.dtype, self._device)

    def exactly(self, averages: HostTables) -> Evaluation:
        with self._watch.timed("evaluate"):
            return self._exact(averages)

    def from_below(self, fixed: Any) -> Evaluation:
        """Every evaluation plays the same deals, which no traversal draws."""
        simulation, watch = self._simulation, self._watch
        hero = getattr(simulation.simulator.one, "local_responder", lambda _: None)(fixed)
        kind = "sampled" if hero is None else "local"
        if hero is None:
            with watch.timed("evaluate"):
                lessons = _RESPONDER_ITERATIONS, _RESPONDER_TRAVERSALS, watch.dtype
                on = Hardware((self._device,), self._memory)
                greedy, taught = trained_responder(simulation, fixed, *lessons, -1, on)
            watch.seconds["jit"] += taught.seconds["jit"]
            watch.seconds["evaluate"] -= taught.seconds["jit"]
            hero = Plain(greedy)
        with watch.timed("jit"):
            table = Table(simulation.simulator, hero, fixed, self._device)
        with watch.timed("evaluate"):
            how = Dealing(self._deals or _DEALS[kind], 0, 0.95)
            seats = range(simulation.game.num_players)
            bound, values = gains(table, seats, how, f"a {kind} best response")
        return Evaluation(tuple(values.tolist()), None, None, lower_bound=bound)
