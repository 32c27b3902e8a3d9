"""What `tcfr info` says of a game, and of its job on a GPU."""

import json
from pathlib import Path
from typing import Any

from tcfr.cfr.hardware import find_hardware
from tcfr.cfr.memory import memory_needed, show_bytes
from tcfr.cfr.targets import load_compiler, target_named
from tcfr.cli import report
from tcfr.cli.commands import stdout_kept_clear
from tcfr.cli.cores import use_cores
from tcfr.errors import TooLargeError, printable
from tcfr.form.board import BoardGame
from tcfr.form.compiled import CompiledGame, LoadedGame
from tcfr.runs.checks import each_checked
from tcfr.runs.config import Config
from tcfr.runs.forecast import Forecast, forecast
from tcfr.text_file import replacing


def _facts(game: LoadedGame) -> dict[str, Any]:
    facts = {"game": game.name, "players": game.num_players, "constant_sum": game.constant_sum}
    return facts | game.facts()


def describe(config: Config, as_json: bool) -> None:
    use_cores(config.run.cores, config.run.device)
    entries = config.entries()
    with stdout_kept_clear():
        games = each_checked(entries, lambda _, entry: entry.load())
    for index, ((where, _), game) in enumerate(zip(entries, games, strict=True)):
        if where and not as_json:
            print("\n" * (index > 0) + printable(where))
        _describe(game, config, as_json)


def _describe(game: LoadedGame, config: Config, as_json: bool) -> None:
    hardware = find_hardware(config.run.device, config.run.cores, config.run.max_memory)
    solver = config.trials[0].solver
    facts = _facts(game)
    needed, memory = None, "too large to enumerate; sampling takes memory as it meets infosets"
    if solver.method != "cfr" or isinstance(game, BoardGame):
        memory = "as the method's own settings ask"
    if isinstance(game, CompiledGame):
        variant = solver.variant_for(game)
        needed = memory_needed(game, game.sizes(hardware.platform), variant, solver.dtype)
        memory = (
            f"{show_bytes(needed)} for {'exact ' * bool(solver.sampling)}{variant.name} in "
            f"{solver.dtype}, beyond JAX's own; "
            f"{show_bytes(hardware.memory_for(game))} is available"
        )
    if as_json:
        print(json.dumps(facts | {"memory_bytes": needed, "game_hash": game.content_hash}))
    else:
        report.print_pairs([*report.in_words(facts), ("memory", memory)])


def describe_compiled(config: Config, card: str, hlo: Path | None, as_json: bool) -> None:
    """One report for the whole job, be it a batch or a sweep."""
    target = target_named(card)
    load_compiler()
    with stdout_kept_clear():
        found = forecast(config.entries(), config.trials, config.run, target)
    if hlo:
        with replacing(hlo) as file:
            file.write("\n".join(found.modules))
    game, *others = found.games
    facts = {"games": len(found.games)} if others else _facts(game)
    if as_json:
        counts = found.cost._asdict() | {"bytes_moved": round(found.cost.bytes_moved)}
        facts |= {"compiled_for": target.description} | {k: round(n, 6) for k, n in counts.items()}
        facts |= {key: getattr(found, key) for key in ("regrets", "device_memory", "memory_bytes")}
        print(json.dumps(facts | ({} if others else {"game_hash": game.content_hash})))
    else:
        named = "compiled for", f"{target.description}; these are counts, not timings"
        report.print_pairs([*report.in_words(facts), named, *_counts_in_words(found)])
    if found.device_memory > found.available:
        raise TooLargeError(
            f"The job needs {show_bytes(found.device_memory)} on each card, but "
            f"{show_bytes(found.available)} is available."
        )


def _counts_in_words(found: Forecast) -> list[tuple[str, str]]:
    kernels, moved, waits, atomics = found.cost
    each = f", {found.cards * moved / found.regrets:,.0f} for each regret" if found.regrets else ""
    return [
        ("kernels", f"{kernels:,.0f} an iteration"),
        ("bytes moved", f"{show_bytes(moved)} an iteration{each}"),
        ("host waits", f"{waits:,.4g} an iteration"),
        ("atomic scatters", f"{atomics:,.0f} an iteration"),
        ("device memory", f"{show_bytes(found.device_memory)} of {show_bytes(found.available)}"),
    ]
