"""Evaluate a policy while it is trained: exactly where that can be had, or else from below."""

from contextlib import suppress
from typing import Any

from tcfr.cfr.evaluation import Evaluation, Evaluator
from tcfr.cfr.hardware import Hardware
from tcfr.errors import TooLargeError
from tcfr.form.names import HostTables
from tcfr.game.hooks import HasLocalResponse, SetsResponderIterations, offers
from tcfr.runs.methods import Trainer
from tcfr.sampling.matches import Dealing, Lessons, gains, pupil, responder_of
from tcfr.sampling.play import Plain, Table
from tcfr.sampling.scheme import Scheme
from tcfr.sampling.simulation import Simulation

_DEALS = {"local": 2_000, "sampled": 20_000}
_RESPONDER_ITERATIONS = 30


class Grader:
    """Grades for one trainer.

    Args:
      trainer: whose devices this uses, and whose clock it adds to.
      memory: what a sampled responder may take.
      scheme: the trainer's, which shows what the game allows.
    """

    def __init__(
        self,
        simulation: Simulation,
        trainer: Trainer,
        memory: int,
        deals: int | None,
        scheme: Scheme,
    ) -> None:
        self._simulation, self._deals, self._memory = simulation, deals, memory
        sampling = "outcome" if scheme.sampling == "outcome" else "external"
        one, iterations = simulation.simulator.one, _RESPONDER_ITERATIONS
        if offers(one, SetsResponderIterations):
            iterations = one.responder_iterations
        self._lessons = Lessons(sampling, iterations, scheme.traversals, -1)
        self._clock = trainer.clock
        self._device = next(
            each for each in trainer.devices if each.process_index == each.client.process_index()
        )
        if simulation.named:
            with self._clock.timed("jit"):
                self._exact = Evaluator(simulation.named, trainer.clock.dtype, self._device)

    def exactly(self, averages: HostTables) -> Evaluation:
        with self._clock.timed("evaluate"):
            return self._exact(averages)

    def _responder(self, fixed: Any) -> Any:
        """Whatever it has learnt when its memory runs out still gives a lower bound."""
        on, taught = Hardware((self._device,), self._memory), None
        with suppress(TooLargeError):
            taught = pupil(self._simulation, fixed, self._lessons, self._clock.dtype, on)
            taught.advance([self._lessons.iterations])
        if taught is None:
            return fixed
        self._clock.seconds["jit"] += taught.clock.seconds["jit"]
        self._clock.seconds["evaluate"] += (
            taught.clock.seconds["build"] + taught.clock.seconds["iterate"]
        )
        return responder_of(taught, fixed)

    def _local_responder(self, fixed: Any) -> Any:
        one = self._simulation.simulator.one
        return one.local_responder(fixed) if offers(one, HasLocalResponse) else None

    def compiled(self, fixed: Any) -> list[Any]:
        """The program that grades a strategy like `fixed`. A responder that learns is left out,
        as it makes do with the memory that there is."""
        if self._simulation.named:
            return [self._exact.compiled]
        with self._clock.timed("jit"):
            hero = self._local_responder(fixed) or Plain(fixed)
            return [Table(self._simulation.simulator, hero, fixed, self._device).compiled]

    def from_below(self, fixed: Any) -> Evaluation:
        """Every evaluation plays the same deals, which no traversal draws."""
        simulation, clock = self._simulation, self._clock
        hero = self._local_responder(fixed)
        kind = "sampled" if hero is None else "local"
        if hero is None:
            hero = Plain(self._responder(fixed))
        with clock.timed("jit"):
            table = Table(simulation.simulator, hero, fixed, self._device)
        with clock.timed("evaluate"):
            how = Dealing(self._deals or _DEALS[kind], 0, 0.95)
            seats = range(simulation.game.num_players)
            bound, values = gains(table, seats, how, f"a {kind} best response")
        return Evaluation(tuple(values.tolist()), None, None, lower_bound=bound)
