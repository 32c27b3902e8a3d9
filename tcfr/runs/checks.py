"""Load and check every game of a job before any is solved."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from tcfr.cfr.driver import Problem
from tcfr.cfr.hardware import check_memory, check_precision, memory_needed
from tcfr.errors import ConfigError, TcfrError
from tcfr.form.compiled import CompiledGame
from tcfr.runs.settings import SolverSettings


class Entry(NamedTuple):
    """A game that is yet to be loaded."""

    where: str | None  # how an error names it; None outside a batch
    load: Callable[[], CompiledGame]


def checked_problems(
    entries: Sequence[Entry], solver: SolverSettings, platform: str, memory: int
) -> list[Problem]:
    """Raises one error that names every bad entry."""
    problems = []
    faults: list[tuple[str, TcfrError]] = []
    for where, load in entries:
        try:
            game = load()
            variant = solver.variant_for(game)
            solver.target_for(game)
            check_precision(game, solver.dtype)
            needed = memory_needed(game, game.sizes(platform), variant, solver.dtype)
            check_memory(game, needed, memory)
            problems.append(Problem(game, variant))
        except TcfrError as error:
            if where is None:
                raise
            faults.append((where, error))
    if faults:
        kinds = {type(error) for _, error in faults}
        listed = [f"{where}: {error}" for where, error in faults]
        if len(faults) == len(entries) > 1 and len({str(error) for _, error in faults}) == 1:
            listed = [f"{faults[0][0]}, and every other: {faults[0][1]}"]
        summary = f"Nothing was solved: {len(faults):,} of the {len(entries):,} games cannot be."
        raise (kinds.pop() if len(kinds) == 1 else ConfigError)("\n".join([summary, *listed]))
    return problems
