"""A JAX engine for imperfect-information games.

Names are imported when they are first used, so that `import tcfr` does not wait for JAX.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from tcfr.errors import ConfigError, GameError, PolicyError, RunError, TcfrError, TooLargeError
from tcfr.game.protocol import CHANCE, TERMINAL, FactoredGame, Game, PublicGame, Scene, Simulator
from tcfr.lazy_names import lazy_names as _lazy_names
from tcfr.runtime.forking import watch_forks as _watch_forks

if TYPE_CHECKING:
    from tcfr.api import run, solve, solve_many, sweep
    from tcfr.cfr.baselines import MMD, APCFRPlus, Hedge, OptimisticHedge, RTCFRPlus
    from tcfr.cfr.checking import check_minimizer
    from tcfr.cfr.evaluation import best_response, evaluate
    from tcfr.cfr.functional import (
        average_strategy,
        current_strategy,
        init_state,
        step,
        strategy_values,
        to_arrays,
        to_policy,
    )
    from tcfr.cfr.linear_program import sequence_form, solve_lp
    from tcfr.cfr.minimizer import RegretMinimizer
    from tcfr.cfr.policy import Policy
    from tcfr.cfr.schedules import LinearSchedule
    from tcfr.cfr.state import State
    from tcfr.cfr.tabulating import tabulate
    from tcfr.cfr.variants import (
        CFR,
        DCFR,
        HSDCFR,
        CFRPlus,
        DCFRPlus,
        HSPCFRPlus,
        LinearCFR,
        PCFRPlus,
        PDCFRPlus,
        SAPCFRPlus,
    )
    from tcfr.loading import load_game
    from tcfr.matches import head_to_head
    from tcfr.mccfr.network_policy import network_exploitability, network_policy
    from tcfr.mccfr.responders import sampled_best_response
    from tcfr.mccfr.simulation import check_simulator, load_simulator
    from tcfr.report.plots import plot
    from tcfr.runs.folder import load
    from tcfr.runs.solution import Solution
    from tcfr.runtime.signals import Interrupted

__all__ = [
    "CFR", "CHANCE", "DCFR", "HSDCFR", "MMD", "TERMINAL", "APCFRPlus", "CFRPlus", "ConfigError",
    "DCFRPlus", "FactoredGame", "Game", "GameError", "HSPCFRPlus", "Hedge", "Interrupted",
    "LinearCFR", "LinearSchedule", "OptimisticHedge", "PCFRPlus", "PDCFRPlus", "Policy",
    "PolicyError", "PublicGame", "RTCFRPlus", "RegretMinimizer", "RunError", "SAPCFRPlus", "Scene",
    "Simulator", "Solution", "State", "TcfrError", "TooLargeError", "average_strategy",
    "best_response", "check_minimizer", "check_simulator", "current_strategy", "evaluate",
    "head_to_head", "init_state", "load", "load_game", "load_simulator", "network_exploitability",
    "network_policy", "plot", "run", "sampled_best_response", "sequence_form", "solve", "solve_lp",
    "solve_many", "step", "strategy_values", "sweep", "tabulate", "to_arrays", "to_policy",
]  # fmt: skip

_watch_forks()

if not TYPE_CHECKING:
    _load, _ = _lazy_names(__name__, __file__)

    def __getattr__(name: str) -> object:
        if name == "__version__":
            return import_module("importlib.metadata").version("tcfr")
        if name == "subgame":
            return import_module("tcfr.subgame")
        return _load(name)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
