"""The method `deep`: check a setting of Deep CFR, and plan its runs."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from tcfr.cfr.hardware import Hardware, precision
from tcfr.deep.contents import DeepContents
from tcfr.deep.model import model_for
from tcfr.deep.settings import DeepSettings
from tcfr.deep.trainer import DeepTrainer, Problem
from tcfr.errors import ConfigError
from tcfr.form.compiled import LoadedGame
from tcfr.runs.methods import OneByOne, Plan
from tcfr.runs.settings import RunSettings
from tcfr.sampling.simulation import check_target, simulation_of

_TRAVERSALS = 1024
_ACCELERATOR_SIZES = {"traversals": 16_384, "batch_size": 8192, "buffer_size": 8_000_000}
_PRUNING = {"prune_after": 20, "prune_threshold": 0.1, "prune_probability": 0.9}
_PLAIN = ("per_round", "buffer_size", "batch_size", "steps", "average_steps", "learning_rate")
_RESTART_STEPS = 16  # times the usual, by default
_SHARE = {"cpu": 128}  # the least of a batch that repays another device
_ACCELERATOR_SHARE = 1024


def _trainer(hardware: Hardware, deals: int | None, problem: Problem, saved: Any) -> DeepTrainer:
    share = _SHARE.get(hardware.platform, _ACCELERATOR_SHARE)
    crew = hardware.crew(problem.solver.batch_size // share)
    return DeepTrainer(problem, saved, hardware._replace(devices=crew), deals)


class Deep:
    settings = DeepSettings
    unpack = staticmethod(DeepContents.unpack)

    def problem(self, game: LoadedGame, solver: DeepSettings, hardware: Hardware) -> Problem:
        simulation = simulation_of(game)
        if hardware.is_accelerated:
            unset = solver.left_to_device()
            solver = solver.model_copy(update={key: _ACCELERATOR_SIZES[key] for key in unset})
        game.check_precision(solver.dtype)
        check_target(game, solver.target)
        with precision(solver.dtype):
            model_for(simulation.simulator, solver.network, solver.hidden, solver.per_round)
        setting: dict[str, Any] = {"variant": "deep", "alternating": True}
        setting["traversals"] = solver.traversals or _TRAVERSALS
        setting |= solver.network_setting()
        setting |= {key: getattr(solver, key) for key in _PLAIN}
        if solver.reinitialise_every:
            setting["reinitialise_every"] = solver.reinitialise_every
            setting["reinitialise_steps"] = (
                solver.reinitialise_steps or _RESTART_STEPS * solver.steps
            )
        for key, usual in _PRUNING.items():
            given = getattr(solver, key)
            if solver.pruning:
                setting |= {"pruning": solver.pruning, key: usual if given is None else given}
            elif given is not None:
                raise ConfigError(f"{key} is set, but it needs pruning.")
        return Problem(game, solver, setting | {"seed": solver.seed, "dtype": solver.dtype})

    def setting(self, problem: Problem) -> dict[str, Any]:
        return problem.setting

    def plans(
        self, problems: Sequence[Problem], hardware: Hardware, run: RunSettings
    ) -> list[tuple[Plan, list[int]]]:
        return OneByOne(partial(_trainer, hardware, run.evaluate_deals)).for_all(problems)
