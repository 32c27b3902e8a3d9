"""Grade a lifted blueprint in its real game: exactly, or else from below."""

from collections.abc import Callable
from typing import Any

from tcfr.cfr.evaluation import Evaluation, Evaluator
from tcfr.cfr.hardware import Hardware
from tcfr.form.compiled import CompiledGame, LoadedGame
from tcfr.runs.methods import Trainer
from tcfr.sampling.grader import Grader
from tcfr.sampling.scheme import Scheme
from tcfr.sampling.simulation import simulation_of

_RESPONDER = Scheme("external", 1024, 0)


def grader_for(
    game: LoadedGame, trainer: Trainer, hardware: Hardware, deals: int | None
) -> Callable[[Any], Evaluation]:
    """It takes the real game's contents, and adds to the times of `trainer`."""
    if not isinstance(game, CompiledGame):
        simulation = simulation_of(game)
        grader = Grader(simulation, trainer, hardware.memory // 2, deals, _RESPONDER)
        return lambda real: grader.from_below(real.policy.strategy(simulation))
    with trainer.clock.timed("jit"):
        evaluator = Evaluator(game, trainer.clock.dtype, hardware.devices[0])

    def grade(real: Any) -> Evaluation:
        with trainer.clock.timed("evaluate"):
            return evaluator(real.state.averages)

    return grade
