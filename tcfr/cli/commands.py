"""What the commands do."""

import json
import signal
import sys
import warnings
from contextlib import nullcontext, redirect_stdout
from pathlib import Path

import typer

from tcfr.api import run_config
from tcfr.cfr.hardware import find_device, memory_available, memory_needed, show_bytes
from tcfr.cli import report
from tcfr.errors import RunError
from tcfr.form.compiled import CompiledGame
from tcfr.runs import export as exporting
from tcfr.runs.config import Config
from tcfr.runs.folder import load
from tcfr.runs.signals import Interrupted
from tcfr.runs.solution import Solution
from tcfr.runs.tables import replacing
from tcfr.runs.views import Query, view_for


def _on_terminate(number: int, frame: object) -> None:
    """A solve holds SIGTERM back until it has saved; this one then lets the report be printed."""
    raise Interrupted([], number)


def run_and_report(config: Config, as_json: bool) -> None:
    signal.signal(signal.SIGTERM, _on_terminate)
    stopped_by = None
    try:
        with redirect_stdout(sys.stderr):  # a game's own code may print
            result = run_config(config, progress=not as_json or sys.stderr.isatty())
    except Interrupted as interruption:
        result, stopped_by = interruption.solutions, interruption.signal
    solutions = result if isinstance(result, list) else [result]
    if as_json:
        for solution in solutions:
            print(json.dumps(solution.to_json()))
    elif solutions:
        report.print_solutions(solutions, config.run.out)
    if stopped_by:
        saved = "Run the same command to go on." if config.run.out else "Use --out to save a run."
        print(f"Interrupted. {saved}", file=sys.stderr)
        raise typer.Exit(128 + stopped_by)


def describe(config: Config, as_json: bool) -> None:
    for index, (where, load_game) in enumerate(config.entries()):
        if where and not as_json:
            print("\n" * (index > 0) + where)
        with redirect_stdout(sys.stderr):
            game = load_game()
        _describe(game, config, as_json)


def _describe(game: CompiledGame, config: Config, as_json: bool) -> None:
    device, variant = find_device(config.run.device), config.solver.variant_for(game)
    needed = memory_needed(game, game.sizes(device.platform), variant, config.solver.dtype)
    facts = {"game": game.name, "players": game.num_players, "constant_sum": game.constant_sum}
    facts |= game.facts()
    if as_json:
        print(json.dumps(facts | {"memory_bytes": needed, "game_hash": game.content_hash}))
        return
    available = show_bytes(memory_available(device, config.run.max_memory))
    memory = (
        f"{show_bytes(needed)} for {variant.name} in {config.solver.dtype}, beyond JAX's own; "
        f"{available} is available"
    )
    report.print_pairs([*report.in_words(facts), ("memory", memory)])


def open_run(run: Path, step: int | None, row: int | None) -> list[Solution]:
    """The run's solutions, or only that of `row`."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        loaded = load(run, step)
    for warning in caught:
        print(warning.message, file=sys.stderr)
    if row is None:
        return loaded if isinstance(loaded, list) else [loaded]
    if not isinstance(loaded, list):
        raise RunError(f"{run} is not a batch, so it has no rows.")
    if chosen := [solution for solution in loaded if solution.row == row]:
        return chosen
    raise RunError(
        f"{run} has no row {row}. Its rows run from {loaded[0].row} to {loaded[-1].row}."
    )


def show(run: Path, step: int | None, row: int | None, query: Query, picture: Path | None) -> None:
    solutions = open_run(run, step, row)
    if row is None and solutions[0].row is not None:
        if query.where is not None or picture:
            raise RunError(f"{run} is a batch. Choose one of its games with --row.")
        report.print_batch(solutions, query.limit)
        return
    (solution,) = solutions
    view = view_for(solution.policy.names.family)
    parts = view.show(solution, query)
    if picture:
        view.draw(solution, query, picture)
    if query.where is None:
        report.print_solution(solution)
        print()
    report.print_all(parts)


def export(solutions: list[Solution], query: Query, out: Path | None, kind: str | None) -> None:
    kind = (kind or (out.suffix[1:] if out else "csv")).lower()
    if kind not in exporting.FORMATS:
        raise RunError(
            f"Cannot export as {kind!r}. Give --format csv or json, or such a file name."
        )
    with replacing(out) if out else nullcontext(sys.stdout) as file:
        notes = exporting.export(solutions, query, kind, file)
    for note in notes:
        print(note, file=sys.stderr)
