"""The method `cfr`: exact iterations over a compiled game."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from tcfr.cfr.batches import Problem, Shape, shapes
from tcfr.cfr.driver import Solver
from tcfr.cfr.hardware import Hardware
from tcfr.cfr.iteration import State
from tcfr.cfr.memory import check_memory, memory_needed, state_bytes
from tcfr.errors import ConfigError
from tcfr.form.loading import load_game
from tcfr.form.rows import map_leaves
from tcfr.runs.contents import Contents, NamedTables
from tcfr.runs.settings import SAMPLING_KEYS, RunSettings, SolverSettings


class ExactTrainer(Solver):
    evaluates_rarely = False

    def status(self) -> str:
        return ""

    def result(self, member: int, *, own: bool) -> tuple[Contents, dict[str, Any]]:
        game, state = self._problems[member].game, self.snapshot(member)
        if own:
            state = State(state.iteration, *map_leaves(np.copy, state[1:]))
        return NamedTables(game.names, state), game.details(state.averages)


class ExactPlan(NamedTuple):
    shape: Shape

    def chunks(self, problems: Sequence[Problem]) -> Iterator[slice]:
        return self.shape.chunks(problems)

    def start(self, problems: Sequence[Problem], saved: Sequence[Contents | None]) -> ExactTrainer:
        return ExactTrainer(problems, [each.state if each else None for each in saved], self.shape)


class Exact:
    settings = SolverSettings
    unpack = staticmethod(NamedTables.unpack)

    def problem(self, game: Any, solver: SolverSettings, hardware: Hardware) -> Problem:
        compiled = load_game(game)
        for key in SAMPLING_KEYS:
            if getattr(solver, key):
                raise ConfigError(f"{key} is set, but it {solver.lack_for(key)}.")
        variant = solver.variant_for(compiled)
        problem = Problem(compiled, variant, solver.dtype, solver.cap)
        compiled.check_precision(solver.dtype)
        sizes = compiled.sizes(hardware.platform)
        needed = memory_needed(compiled, sizes, problem.variant, solver.dtype)
        check_memory(needed, hardware.memory_for(compiled.num_stages), compiled.how_to_shrink)
        hardware.check_host(
            state_bytes(compiled, sizes, variant, solver.dtype), compiled.how_to_shrink
        )
        return problem

    def setting(self, problem: Problem) -> dict[str, Any]:
        return problem.variant.setting() | {"dtype": problem.dtype}

    def plans(
        self, problems: Sequence[Problem], hardware: Hardware, run: RunSettings
    ) -> list[tuple[ExactPlan, list[int]]]:
        if run.out is None and hardware.host is not None:  # then every result stays in memory
            kept = sum(
                state_bytes(game, None, variant, dtype) for game, variant, dtype, _ in problems
            )
            hardware.check_host(kept, "Give a run folder, so that finished games wait on disk")
        return [(ExactPlan(shape), own) for shape, own in shapes(problems, hardware)]
