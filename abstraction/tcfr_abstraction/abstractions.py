"""What a blueprint's run needs of an abstraction, and the abstraction of a general game."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from tcfr.cfr.hardware import Hardware
from tcfr.cfr.iteration import State
from tcfr.cfr.policy import Policy
from tcfr.errors import ConfigError
from tcfr.form.compiled import CompiledGame, LoadedGame
from tcfr.form.enumerated import EnumeratedGame
from tcfr.form.layout import (
    Floats,
)
from tcfr.form.loading import open_game
from tcfr.form.names import HostTables
from tcfr.form.rows import map_leaves
from tcfr.form.simulated import SimulatedGame
from tcfr.runs.contents import Contents, NamedTables
from tcfr.runs.solution import jsonable
from tcfr.sampling.contents import SampledContents
from tcfr.sampling.driver import first_tables
from tcfr.sampling.scheme import Scheme
from tcfr.sampling.simulation import simulation_of
from tcfr.subgame.gadgets import GADGETS
from tcfr.subgame.refining import refined, split_of
from tcfr_abstraction.restriction import lift, restrict
from tcfr_abstraction.settings import SOLVING_KEYS, UNREFINED, BlueprintSettings


class Abstraction:
    """Making one checks its settings, and does no long work.

    Attributes:
      abstract: the game that is solved. If it has `centres`, a resumed run sets them.
      is_lifted: whether the real game's policy is made, and graded. Otherwise the abstract one is.
    """

    abstract: LoadedGame
    is_lifted = True

    def __init__(self, game: LoadedGame, solver: BlueprintSettings) -> None:
        self.game, self.solver = game, solver
        self.details: dict[str, Any] = {}

    @property
    def centres(self) -> Mapping[int, Floats]:
        return getattr(self.abstract, "centres", {})

    @property
    def about(self) -> dict[str, Any]:
        return dict(jsonable(self.game.about() | {"solver": self.solver.own(), "added": []}))

    def check_memory(self, hardware: Hardware) -> None:
        """Settle `is_lifted`."""

    def in_real_game(self, learnt: Any, is_final: bool, hardware: Hardware) -> Contents | None:
        """What the abstract game has `learnt`, lifted; and refined, if training is over."""
        return None


class Compiled(Abstraction):
    """Of a game that can be graded exactly."""

    game: CompiledGame

    def __init__(self, game: CompiledGame, solver: BlueprintSettings) -> None:
        super().__init__(game, solver)
        for key in solver.own().keys() & {"gadget", *SOLVING_KEYS} if not solver.refinement else ():
            raise ConfigError(f"{key} is set, but it needs refinement.")
        if solver.refinement not in (None, *UNREFINED):
            solver.for_gadgets().target_for(game)
            split_of(game, solver.street)
            if solver.target is not None:
                raise ConfigError(
                    "target would stop the blueprint before it is refined. Give iterations, and "
                    "refine_target for the subgames."
                )

    def by_street(self, tables: HostTables, hardware: Hardware) -> HostTables:
        solver = self.solver
        if solver.refinement not in GADGETS:
            return tables
        how = GADGETS[str(solver.refinement)], solver.alternatives or "best_response"
        split = split_of(self.game, solver.street)
        tables, found = refined(split, tables, (0, 1), *how, solver.for_gadgets(), hardware)
        self.details["subgames"] = len(found)
        return tables

    def named(self, tables: HostTables, iteration: int) -> NamedTables:
        """The real game has no regrets."""
        state = State(iteration, map_leaves(np.zeros_like, tables), tables, None, None)
        return NamedTables(self.game.names, state)


class Enumerated(Compiled):
    def __init__(self, game: EnumeratedGame, solver: BlueprintSettings) -> None:
        solver.refuse_all_but(("without", "refinement", *SOLVING_KEYS), "a general game")
        if solver.refinement in ("translation", "nested"):
            raise ConfigError(f"refinement {solver.refinement} is for the bets of hold'em.")
        super().__init__(game, solver)
        self.abstract = game
        if solver.without is not None:
            self.abstract = open_game(restrict(game, without=solver.without))

    def in_real_game(self, learnt: Any, is_final: bool, hardware: Hardware) -> Contents:
        policy: Policy = learnt.policy
        tables = (policy if self.abstract is self.game else lift(self.game, policy)).weights
        tables = self.by_street(tables, hardware) if is_final else tables
        return self.named(map_leaves(np.copy, tables), int(learnt.state.iteration))


class Simulated(Abstraction):
    """Of a game that is too large to enumerate. The abstraction has the same keys."""

    def __init__(self, game: SimulatedGame, solver: BlueprintSettings) -> None:
        solver.refuse_all_but(("without",), "a game that is too large to enumerate")
        super().__init__(game, solver)
        self.abstract = game
        if solver.without is not None:
            self.abstract = open_game(restrict(game.probe.simulator, without=solver.without))

    @cached_property
    def _empty(self) -> Any:
        return first_tables(simulation_of(self.abstract), Scheme("external", 1, 1), 0, "float32")

    def in_real_game(self, learnt: Any, is_final: bool, hardware: Hardware) -> Contents:
        if isinstance(learnt, SampledContents):
            tables = learnt.tables
        else:
            by_row, state = simulation_of(self.abstract).by_row, learnt.state
            regrets, averages = (by_row(own).astype(np.float32) for own in state[1:3])
            tables = self._empty._replace(
                regrets=regrets, averages=averages, iteration=np.int32(state.iteration)
            )
        return SampledContents(tables, None, self.about, self.game)
