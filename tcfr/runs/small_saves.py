"""`[run] save`: keep only the first stages of a finished solve."""

import math
import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from tcfr.backends.backend import ByPlayer
from tcfr.cfr.policy import Policy
from tcfr.cfr.problem import ExactProblem, state_bytes
from tcfr.cfr.state import State
from tcfr.errors import ConfigError
from tcfr.form.compiled import LoadedGame
from tcfr.game.protocol import offers
from tcfr.runs.artifacts import NamedTables, Thinning
from tcfr.runs.solution import Solution

_FROM_LARGEST = "all", "no_rivers", "no_turns"


class DropsStages(Protocol):
    """A game whose later stages can be solved again."""

    num_stages: int

    def kept_stages(self, save: str) -> int: ...

    def summary_without(
        self, policy: Policy, kept: int, responses: ByPlayer | None
    ) -> Mapping[str, Any]:
        """All that is needed of the stages after those that are `kept`.

        Args:
          responses: a best response's values, where a back end that holds the tables gave them.
        """

    def summary_bytes(self, kept: int) -> int: ...


def kept_stages(game: LoadedGame, save: str, method: str = "cfr") -> int | None:
    """None if the whole is kept."""
    if save == "all":
        return None
    if method != "cfr" or not offers(game, DropsStages):
        raise ConfigError(f'save = "{save}" is for the exact solver on a hold\'em spot.')
    return kept if (kept := game.kept_stages(save)) < game.num_stages else None


def disk_bytes(problem: ExactProblem, save: str) -> int:
    """About how large a finished solve's checkpoint is. Small tables compress to less."""
    game, kept = problem.game, kept_stages(problem.game, save)
    entries = sum(math.prod(shape) for shapes in game.table_shapes() for shape in shapes[:kept])
    size = state_bytes(problem, None)
    if kept:
        size = entries * (2 if problem.compress else np.dtype(problem.dtype).itemsize)
    return size + (game.summary_bytes(kept or game.num_stages) if offers(game, DropsStages) else 0)


def thinned(
    solution: Solution,
    task: Any,
    save: str,
    responses: Callable[[], ByPlayer | None] = lambda: None,
) -> Solution:
    """`solution` as it is to be stored. It is changed only if it has finished.

    Args:
      responses: gives those of `DropsStages.summary_without`.
    """
    is_smaller = _FROM_LARGEST.index(save) > _FROM_LARGEST.index(solution.saved)
    if not is_smaller or solution.stop_reason not in ("target", "iterations"):
        return solution
    if (kept := kept_stages(game := task.game, save)) is None:
        return solution
    tables = solution.artifact.read()
    assert isinstance(tables, NamedTables)
    if tables.thinning and tables.thinning.kept == kept:
        return solution
    assert solution.nash_conv is not None
    if solution.stop_reason == "iterations" and task.target is not None:
        warnings.warn(
            f"This solve stopped short of its target, and with save = {save!r} it cannot go on.",
            stacklevel=1,
        )
    regrets: Any = None
    artifact = tables._replace(
        state=State(tables.state.iteration, regrets, tables.state.averages, None, None),
        last=None,
        summary=game.summary_without(tables.policy, kept, responses()),
        thinning=Thinning(kept, solution.nash_conv / 2),
    )
    return replace(solution, artifact=artifact, saved=save)
