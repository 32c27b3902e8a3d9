"""The method `resolve`: make value networks, and an agent that re-solves by them."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import numpy as np

from tcfr.cfr import hosts
from tcfr.cfr.estimates import estimate
from tcfr.cfr.evaluation import Evaluation, evaluate
from tcfr.cfr.hardware import Hardware
from tcfr.cfr.memory import check_memory
from tcfr.cfr.program_cost import Programs
from tcfr.errors import ConfigError
from tcfr.form.compiled import CompiledGame, LoadedGame
from tcfr.runs.contents import NamedTables
from tcfr.runs.methods import OneByOne, Plan
from tcfr.runs.settings import RunSettings
from tcfr.runs.solution import jsonable
from tcfr_abstraction.resolving.agent import Resolver
from tcfr_abstraction.resolving.contents import ResolveContents
from tcfr_abstraction.resolving.pipeline import Pipeline, no_examples, quotas
from tcfr_abstraction.resolving.settings import ResolveSettings
from tcfr_abstraction.resolving.setup import USUAL_VARIANT, Setup, setup_for
from tcfr_abstraction.resolving.tabulation import tabulated


class ResolveTrainer:
    evaluates_rarely = True

    def __init__(self, setup: Setup, saved: ResolveContents | None, hardware: Hardware) -> None:
        self._setup, self._pipeline = (
            setup,
            Pipeline(setup, saved.state if saved else None, hardware.devices),
        )
        self.iterations = [saved.state.iteration if saved else 0]
        self.clock, self.devices = self._pipeline.clock, hardware.devices
        self._details: dict[str, Any] = {}
        self._played: tuple[list[int], NamedTables] | None = None  # and after how many steps

    @property
    def state_bytes(self) -> int:
        return self._pipeline.state_bytes

    def programs(self) -> Programs:
        with self.clock.timed("jit"):
            return self._pipeline.programs()

    def advance(self, counts: Sequence[int]) -> None:
        self._pipeline.advance_to(self.iterations[0] + counts[0])
        self.iterations = [self.iterations[0] + counts[0]]

    def evaluate(self, members: Sequence[int]) -> list[Evaluation]:
        game, pipeline = self._setup.game, self._pipeline
        with self.clock.timed("evaluate"):
            errors = {street: 100 * own for street, own in pipeline.errors().items()}
            self._details = {
                f"{street}_{name}_pct_pot": float(own[row].mean())
                for street, own in errors.items()
                for row, name in enumerate(("error", "checked_down_error"))
            }
            if isinstance(game, CompiledGame):
                return [evaluate(game, self._tabulated(game).policy)]
        street, own = [*errors.items()][-1]
        label = f"the {street} network's error on held-out situations, in % of the pot"
        by_board = own[0].reshape(-1, self._setup.solver.per_board).mean(1)  # independent draws
        loss = estimate(by_board if len(by_board) > 1 else own[0], 0.95, label)
        return [Evaluation((), None, None, loss=loss)]

    def _tabulated(self, game: CompiledGame) -> NamedTables:
        steps = [own.steps for own in self._pipeline.done.values()]
        if self._played is None or self._played[0] != steps:
            agent = Resolver(self._setup, self._pipeline.functions)
            self._played = steps, tabulated(game, agent, self.iterations[0])
        return self._played[1]

    def status(self) -> str:
        streets, size = self._setup.streets, self._setup.solver.data_batch
        return "; ".join(
            f"{streets[street - 1]}: {own.batches * size:,} solved, {own.steps:,} steps"
            for street, own in self._pipeline.done.items()
            if own.batches
        )

    def result(self, member: int, *, own: bool) -> tuple[ResolveContents, dict[str, Any]]:
        game, solver = self._setup.game, self._setup.solver
        about = game.about()
        about["solver"] = solver.model_dump(exclude={"network", "variant"})
        about["solver"] |= solver.variant_from(USUAL_VARIANT).table()
        about["trained"] = self._pipeline.trained
        about["network"] = solver.about_network()["network"]
        state = self._pipeline.state(self.iterations[0])
        named = self._tabulated(game) if isinstance(game, CompiledGame) else None
        return ResolveContents(state, named, jsonable(about), game, solver.network), self._details


class Resolve:
    settings = ResolveSettings
    unpack = staticmethod(ResolveContents.unpack)

    def problem(self, game: LoadedGame, solver: ResolveSettings, hardware: Hardware) -> Setup:
        if not hosts.is_alone():
            raise ConfigError("resolve runs in one process. Leave out coordinator.")
        setup = setup_for(game, solver)
        batches = [own.batches for own in quotas(setup).values()]
        if not batches and not isinstance(game, CompiledGame):
            raise ConfigError("samples leaves no street with anything to learn from.")
        each = sum(np.size(leaf) for leaf in jax.tree.leaves(no_examples(solver.buckets, 1)))
        batch, networks = 4 * each * solver.data_batch, 72 * setup.network.parameters
        # The host keeps every example, and copies them to save. A GPU holds two streets' at most.
        on_host = 3 * batch * sum(batches) + networks
        needed = (
            on_host if hardware.platform == "cpu" else batch * sum(sorted(batches)[-2:]) + networks
        )
        what, advice = "The examples and networks need", "Lower samples, buckets or hidden"
        check_memory(needed, hardware.memory, advice, what)
        hardware.check_host(on_host, advice)
        return setup

    def setting(self, problem: Setup) -> dict[str, Any]:
        variant = problem.solver.variant_from(USUAL_VARIANT).setting()
        del variant["alternating"]
        return problem.solver.setting() | {"lookahead": jsonable(variant)}

    def plans(
        self, problems: Sequence[Setup], hardware: Hardware, run: RunSettings
    ) -> list[tuple[Plan, list[int]]]:
        return OneByOne(partial(ResolveTrainer, hardware=hardware)).for_all(problems)
