"""The commands that a package of games provides through its entry points."""

import sys
from collections.abc import Callable
from io import TextIOWrapper
from pathlib import Path
from typing import Annotated, Any

import typer

from tcfr.cli.options import Cores, Device, Sets, without_none
from tcfr.errors import TcfrError

_LISTED_ROWS = 40

app = typer.Typer()


def _command(name: str) -> Callable[..., Any]:
    from tcfr.game.registry import optional_entry

    if (command := optional_entry(f"command.{name}")) is None:
        raise TcfrError(f"No installed package provides `tcfr {name}`. Install tcfr again.")
    return command


@app.command()
def review(
    histories: Annotated[
        list[Path],
        typer.Argument(metavar="HAND...", help="Files or folders: PokerStars' format, or PHH."),
    ],
    ranges: Annotated[
        str | None, typer.Option(metavar="DIR", help="A folder of preflop ranges.")
    ] = None,
    oop: Annotated[str | None, typer.Option(help="Or the range that is out of position.")] = None,
    ip: Annotated[str | None, typer.Option(help="And the range that is in position.")] = None,
    hero: Annotated[
        str | None, typer.Option(help="Whose decisions; by default whoever was dealt to.")
    ] = None,
    sizes: Annotated[
        str | None, typer.Option(help="Beside those played: simple (default), standard or wide.")
    ] = None,
    target: Annotated[
        str | None, typer.Option(help="For each street; by default 0.5% of the pot.")
    ] = None,
    device: Device = None,
    cores: Cores = None,
    sets: Sets = None,
    out: Annotated[
        str | None, typer.Option(metavar="DIR", help="A folder for tables, and to resume from.")
    ] = None,
    everything: Annotated[bool, typer.Option("--all", help="Give every hand in full.")] = False,
) -> None:
    """Find the EV that each decision lost, in hold'em hands that were heads-up from the flop."""
    from tcfr.cli import terminal
    from tcfr.runs.assignments import parse_assignments

    keys = without_none(ranges=ranges, oop_range=oop, ip_range=ip, hero=hero, sizes=sizes)
    keys |= without_none(target=target, device=device, cores=cores, out=out)
    for dotted, value in parse_assignments(sets or []).items():
        _, key, *inner = dotted.split(".", 2)
        keys[key] = {**keys.get(key, {}), inner[0]: value} if inner else value
    with terminal.waits_shown():
        result = _command("review")(histories, **keys)
    terminal.print_all(result.in_text(None if everything else _LISTED_ROWS))
    if not result.hands:
        raise TcfrError("No hand could be reviewed.")


@app.command()
def upi() -> None:
    """Speak PioSOLVER's Universal Poker Interface on standard input and output."""
    if isinstance(sys.stdin, TextIOWrapper):
        sys.stdin.reconfigure(errors="surrogateescape")
    _command("upi")(sys.stdin, sys.stdout)
