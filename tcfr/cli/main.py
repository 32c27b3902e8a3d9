"""The commands and their options. JAX is imported only once a command runs."""

import os
import signal
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from tcfr.errors import TcfrError
from tcfr.text_file import as_path

_LISTED_ROWS = 60

app = typer.Typer(
    help="Solve imperfect-information games with counterfactual regret minimisation.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

GameName = Annotated[
    str,
    typer.Argument(metavar="GAME", help="A name such as 'liars_dice(sides=4)', or a path."),
]
RunPath = Annotated[Path, typer.Argument(metavar="RUN", help="A run folder.")]
Out = Annotated[
    str | None, typer.Option(metavar="DIR", help="A folder to checkpoint to and resume from.")
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object per line, and no more.")]
Sets = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="TABLE.KEY=VALUE", help="Set a key of the config; repeatable."),
]
Variant = Annotated[
    str | None, typer.Option(help="cfr, cfr+, linear, dcfr, dcfr+, pcfr+ or pdcfr+.")
]
Dtype = Annotated[str | None, typer.Option(help="float32 (the default) or float64.")]
MaxNodes = Annotated[int | None, typer.Option(help="Refuse a game with more nodes.")]
MaxDepth = Annotated[int | None, typer.Option(help="Refuse a game with a longer history.")]
Where = Annotated[
    str | None, typer.Argument(help="An infoset; in hold'em, a line such as 'x b50'.")
]
Player = Annotated[int | None, typer.Option(help="Only this player, counted from 0.")]
Step = Annotated[int | None, typer.Option(help="An earlier checkpoint's iteration.")]
Row = Annotated[int | None, typer.Option(help="A row of a batch, counted from 0.")]


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"tcfr {version('tcfr')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    # Through the environment, so that a user's own choices stand.
    cache = as_path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", TcfrError) / "tcfr" / "jax"
    if cache.is_absolute() and _is_writable(cache):
        os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(cache))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")


def _is_writable(folder: Path) -> bool:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError:
        return False
    return os.access(folder, os.W_OK)


def _config(game: str, sets: list[str] | None, flags: dict[str, Any]) -> Any:
    """`solve` and `info` are shorthand for a config."""
    from tcfr.runs.config import make_config
    from tcfr.runs.values import parse_assignments

    given = {key: value for key, value in flags.items() if value is not None}
    return make_config({"game": {"name": game}}, given | parse_assignments(sets or []), Path())


@app.command()
def solve(
    game: GameName,
    variant: Variant = None,
    iterations: Annotated[
        int | None, typer.Option(help="The most to run: 1,000, or 100,000 with a target.")
    ] = None,
    target: Annotated[
        str | None, typer.Option(help="Stop at this exploitability; '0.1%' is of the pot.")
    ] = None,
    alpha: Annotated[float | None, typer.Option(help="Discounts positive regrets.")] = None,
    beta: Annotated[float | None, typer.Option(help="Discounts negative regrets.")] = None,
    gamma: Annotated[float | None, typer.Option(help="Weights the average by t^gamma.")] = None,
    simultaneous: Annotated[
        bool, typer.Option("--simultaneous", help="Update all players at once, not in turn.")
    ] = False,
    dtype: Dtype = None,
    max_nodes: MaxNodes = None,
    max_depth: MaxDepth = None,
    sets: Sets = None,
    out: Out = None,
    as_json: Json = False,
) -> None:
    """Solve a game."""
    from tcfr.cli.commands import run_and_report

    flags = {
        "solver.variant": variant,
        "solver.iterations": iterations,
        "solver.target": target,
        "solver.alpha": alpha,
        "solver.beta": beta,
        "solver.gamma": gamma,
        "solver.alternating": not simultaneous,
        "solver.dtype": dtype,
        "game.max_nodes": max_nodes,
        "game.max_depth": max_depth,
        "run.out": out,
    }
    run_and_report(_config(game, sets, flags), as_json)


@app.command()
def run(
    config: Annotated[Path, typer.Argument(help="A TOML config.")],
    sets: Sets = None,
    out: Out = None,
    as_json: Json = False,
) -> None:
    """Run a config, into runs/NAME unless told otherwise."""
    from tcfr.api import resolve_config
    from tcfr.cli.commands import run_and_report

    run_and_report(resolve_config(config, out, sets or []), as_json)


@app.command()
def games() -> None:
    """List the games that can be named."""
    from tcfr.cli.report import print_pairs
    from tcfr.game.registry import catalogue

    print_pairs(catalogue(), share_width=True)


@app.command()
def info(
    game: Annotated[str, typer.Argument(metavar="GAME", help="A name, a path, or a config.")],
    variant: Variant = None,
    dtype: Dtype = None,
    max_nodes: MaxNodes = None,
    max_depth: MaxDepth = None,
    sets: Sets = None,
    as_json: Json = False,
) -> None:
    """Print a game's sizes and the memory that solving it needs."""
    from tcfr.cli.commands import describe
    from tcfr.runs.config import read_config
    from tcfr.runs.values import parse_assignments

    flags = {
        "solver.variant": variant,
        "solver.dtype": dtype,
        "game.max_nodes": max_nodes,
        "game.max_depth": max_depth,
    }
    if game.lower().endswith(".toml"):
        given = {key: value for key, value in flags.items() if value is not None}
        describe(read_config(Path(game), given | parse_assignments(sets or [])), as_json)
    else:
        describe(_config(game, sets, flags), as_json)


@app.command()
def show(
    run: RunPath,
    where: Where = None,
    player: Player = None,
    step: Step = None,
    row: Row = None,
    everything: Annotated[bool, typer.Option("--all", help="List every row.")] = False,
    picture: Annotated[
        Path | None, typer.Option(help="Also draw a hold'em grid to this PNG, SVG or PDF.")
    ] = None,
) -> None:
    """Print a run's result and strategies."""
    from tcfr.cli import commands
    from tcfr.runs.views import Query

    commands.show(
        run, step, row, Query(where, player, None if everything else _LISTED_ROWS), picture
    )


@app.command()
def export(
    run: RunPath,
    where: Where = None,
    out: Annotated[
        Path | None, typer.Option(help="A .csv or .json file; by default standard output.")
    ] = None,
    kind: Annotated[
        str | None, typer.Option("--format", help="csv or json; by default as --out ends.")
    ] = None,
    player: Player = None,
    step: Step = None,
    row: Row = None,
    everything: Annotated[
        bool, typer.Option("--all", help="In hold'em, every later street on every run-out too.")
    ] = False,
) -> None:
    """Write a run's strategies as a table."""
    from tcfr.cli import commands
    from tcfr.runs.views import Query

    query = Query(where, player, None if everything else _LISTED_ROWS)
    commands.export(commands.open_run(run, step, row), query, out, kind)


def _on_unraisable(event: Any) -> None:
    """Python drops a Ctrl-C that lands in a callback, such as JAX's on each garbage collection."""
    if isinstance(event.exc_value, KeyboardInterrupt):
        os._exit(128 + getattr(event.exc_value, "signal", signal.SIGINT))
    # The reads that were under way when a damaged checkpoint was refused end like this.
    if str(event.exc_value) != "Event loop is closed":
        sys.__unraisablehook__(event)


def main() -> None:
    sys.unraisablehook = _on_unraisable
    try:
        app(prog_name="tcfr")
    except TcfrError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
