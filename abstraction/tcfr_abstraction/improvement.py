"""The self-improver: add to a blueprint the wagers that opponents keep making."""

import os
from collections.abc import Iterable
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import numpy as np

from tcfr.cfr.evaluation import evaluate
from tcfr.cfr.hardware import find_hardware
from tcfr.cfr.iteration import State
from tcfr.errors import ConfigError, RunError, TooLargeError, whole_number
from tcfr.form.loading import open_game
from tcfr.form.rows import map_leaves
from tcfr.runs.contents import NamedTables
from tcfr.runs.folder import RunFolder, load
from tcfr.runs.methods import method_named
from tcfr.runs.outline import Outline
from tcfr.runs.settings import RunSettings, SolverSettings
from tcfr.runs.solution import Solution, jsonable
from tcfr.sampling.index import direct_index
from tcfr.sampling.policy import saved_game
from tcfr_abstraction.contents import BlueprintContents
from tcfr_abstraction.hands.abstraction import HandsAbstraction
from tcfr_abstraction.hands.grafting import Graft
from tcfr_abstraction.holes import Hole, holes_in
from tcfr_abstraction.settings import BlueprintSettings
from tcfr_abstraction.spots import SpotAbstraction
from tcfr_games.holdem.game import HoldemGame

_SAMPLED_ITERATIONS = 2000  # for each new wager
_BLOCK = 16  # iterations, so that Ctrl-C is heard


class _Blueprint:
    def __init__(self, given: Any, game: Any) -> None:
        solution: Any = load(given) if isinstance(given, str | os.PathLike) else given
        contents = solution.contents.read() if isinstance(solution, Solution) else None
        is_holdem = isinstance(contents, BlueprintContents) and (
            contents.policy.family in ("holdem", "agent")
        )
        if not (is_holdem and isinstance(contents, BlueprintContents)):
            raise ConfigError("Give one solution of hold'em by method = 'blueprint', or its run.")
        self.solution: Solution = solution
        self.contents, about = contents, contents.about
        game = contents.game if game is None else open_game(game)
        self.game = game or saved_game(about["game"], "Pass it as game=.")
        self.game.check_is_game_of(about)
        kept = {key: solution.config["solver"][key] for key in ("seed", "dtype")}
        self.solver = BlueprintSettings.checked({**about["solver"], **kept})
        self.added = frozenset(map(tuple, about["added"]))
        self.abstraction = self.with_added(self.added)

    def with_added(self, added: Any) -> Any:
        kind: Any = SpotAbstraction if isinstance(self.game, HoldemGame) else HandsAbstraction
        abstraction = kind(self.game, self.solver, added)
        abstraction.abstract.centres = self.contents.centres
        return abstraction

    def holes(self, hands: Any, bets: Any) -> list[Hole]:
        own, count = self.abstraction, whole_number("bets", bets, 1, 100, ConfigError)
        # An agent solves a wager on its later streets when it meets one.
        streets = 4 if isinstance(own, SpotAbstraction) else self.solver.first_solved()
        return holes_in(own, self.added, hands, count, streets)


def find_holes(
    blueprint: Any,
    hands: Iterable[str] | str | os.PathLike[str],
    bets: int = 3,
    *,
    game: Any = None,
) -> list[Hole]:
    """The wagers that `improve` would add, best first."""
    return _Blueprint(blueprint, game).holes(hands, bets)


def improve(
    blueprint: Any,
    hands: Iterable[str] | str | os.PathLike[str],
    bets: int = 3,
    *,
    iterations: int | None = None,
    out: str | os.PathLike[str] | None = None,
    game: Any = None,
) -> Solution:
    """Add up to `bets` wagers to a hold'em blueprint, each with a solved answer.

    Args:
      blueprint: a solution by the method `blueprint`, or its run folder, which is left as it is.
      hands: lines such as `"1: r250 c / AsKd2c x b70 f"`, or a file of them. The number is the
        seat whose wagers count; with none, both do.
      iterations: of the solver, for each wager.
      out: a new run folder to save the result in.
      game: where the run cannot make it again from its name.
    """
    old, folder = _Blueprint(blueprint, game), None if out is None else RunFolder(out)
    if isinstance(old.game, HoldemGame) and old.contents.real is None:
        raise TooLargeError("This spot's own tables do not fit in memory; improving needs them.")
    if iterations is not None:
        iterations = whole_number("iterations", iterations, 1, 10**7, ConfigError)
    holes = old.holes(hands, bets)
    if not holes:
        raise ConfigError("These hands hold no legal wager that the blueprint lacks and would use.")
    with folder.claimed() if folder else nullcontext():
        if folder and folder.steps():
            raise RunError(f"{folder.path} already holds a run. Choose a new folder.")
        added = old.added | {tuple(hole.line.split()) for hole in holes}
        new = old.with_added(added)
        grown = _grown_spot if isinstance(new, SpotAbstraction) else _grown_hands
        contents, figures = grown(old, new, iterations)
        lines = sorted(map(" ".join, added))
        about = {**contents.about, "added": [line.split() for line in lines]}
        solution = replace(
            old.solution,
            **figures,
            contents=replace(contents, about=about, game=old.game),
            details=jsonable({**old.solution.details, **new.details, "added": lines}),
            setting={**old.solution.setting, "added": lines},
            row=None,
            swept=None,
            setting_index=None,
        )
        if folder:
            folder.save([solution], Outline(None, None), 1)
    return solution


def _grown_spot(
    old: _Blueprint, new: SpotAbstraction, iterations: int | None
) -> tuple[BlueprintContents, dict[str, Any]]:
    own, state, hardware = old.abstraction, old.contents.abstract.state, find_hardware()
    if iterations is not None:
        own.solver = own.solver.model_copy(update={"refine_iterations": iterations})
    tables = own.nested(own.abstract.by_lane(state.averages), new.abstract.names, hardware, True)
    zeros = map_leaves(np.zeros_like, tables)
    learnt = NamedTables(new.abstract.names, State(state.iteration, zeros, tables, None, None))
    real = new.in_real_game(learnt, True, hardware)
    graded = evaluate(new.game, real.policy, dtype=old.solver.dtype)
    new.details |= new.game.relative_figures(graded.exploitability)
    return replace(old.contents, abstract=learnt, real=real), vars(graded)


def _grown_hands(
    old: _Blueprint, new: HandsAbstraction, iterations: int | None
) -> tuple[BlueprintContents, dict[str, Any]]:
    learnt: Any = old.contents.abstract
    graft, hardware = Graft(old.abstraction, new, learnt.tables.averages), find_hardware()
    total = (iterations or _SAMPLED_ITERATIONS) * graft.count
    solver = SolverSettings(sampling="external", iterations=total, seed=old.solver.seed)
    method = method_named("sampled")
    problem = method.problem(graft.game, solver, hardware)
    trainer = method.plans([problem], hardware, RunSettings())[0][0].start([problem], [None])
    for done in range(0, total, _BLOCK):
        trainer.advance([min(_BLOCK, total - done)])
    solved: Any = trainer.result(0, own=False)[0]
    averages = graft.averages(solved.tables.averages)
    tables = learnt.tables._replace(
        lookup=direct_index(len(averages) - 1),
        regrets=np.zeros((len(averages) * len(learnt.tables.key), averages.shape[1]), np.float32),
        averages=averages,
        baselines=None,
    )
    return replace(old.contents, abstract=replace(learnt, tables=tables)), {}
