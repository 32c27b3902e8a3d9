"""The commands that review a game that was played, and that serve another program."""

import json
import sys
from collections.abc import Callable
from io import TextIOWrapper
from pathlib import Path
from typing import Annotated, Any

import typer

from tcfr.cli.options import Cores, Device, Json, Network, Sets, without_none
from tcfr.errors import RunError, TcfrError
from tcfr.figures import check_picture_name

_LISTED_ROWS = 40

app = typer.Typer()


def _command(name: str) -> Callable[..., Any]:
    from tcfr.game.registry import optional_entry

    if (command := optional_entry(f"command.{name}")) is None:
        raise TcfrError(f"No installed package provides `tcfr {name}`. Install tcfr again.")
    return command


@app.command()
def review(
    subjects: Annotated[
        list[str],
        typer.Argument(
            metavar="HAND... | RUN [OPPONENT]",
            help="Files or folders of hands, in PokerStars' format or PHH; or a self-play run.",
        ),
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
        str | None,
        typer.Option(help="For hands, a folder for tables and to resume from; or a run's picture."),
    ] = None,
    everything: Annotated[bool, typer.Option("--all", help="Give every hand in full.")] = False,
    moves: Annotated[
        str | None, typer.Option(help='For a run: a game to go through, such as "e2e4 e7e5".')
    ] = None,
    player: Annotated[int, typer.Option(help="The run's seat; 0 moves first.")] = 0,
    network: Network = None,
    seed: int = 0,
    as_json: Json = False,
) -> None:
    """Find what each decision lost in hold'em hands; or draw a model's view of a board game."""
    from tcfr.cli.cores import use_device
    from tcfr.game.registry import is_run

    use_device(device)
    first = subjects[0].partition("@")[0]
    if is_run(first) or first == "random" or Path(first).parent.name == "checkpoints":
        _review_board_game(subjects, moves, player, Path(out or "game.png"), network, seed, as_json)
        return
    keys = without_none(ranges=ranges, oop_range=oop, ip_range=ip, hero=hero, sizes=sizes)
    keys |= without_none(target=target, device=device, cores=cores, out=out)
    _review_hands(subjects, keys, sets or [], everything, as_json)


def _review_board_game(
    names: list[str],
    moves: str | None,
    player: int,
    out: Path,
    network: str | None,
    seed: int,
    as_json: bool,
) -> None:
    from tcfr.cli import grading, terminal

    check_picture_name(out)
    if names[2:]:
        raise RunError("Give one run, and at most one opponent.")
    model, other = (grading.open_policy(name, network) for name in [*names, "random"][:2])
    if isinstance(model, str) or model.family != "board":
        raise RunError(f"{names[0]} is not a self-play run, so it has no evaluation to draw.")
    record = model.play(other, player=player, seed=seed) if moves is None else model.review(moves)
    record.plot(out)
    if as_json:
        print(json.dumps(vars(record)))
    else:
        last = "result" if record.is_over else "chance", f"{record.chances[-1]:.3g} for player 0"
        terminal.print_pairs([("moves", " ".join(record.moves)), last, ("drawn in", str(out))])


def _review_hands(
    histories: list[str], keys: dict[str, Any], sets: list[str], everything: bool, as_json: bool
) -> None:
    from tcfr.cli import terminal
    from tcfr.runs.assignments import parse_assignments

    for dotted, value in parse_assignments(sets).items():
        _, key, *inner = dotted.split(".", 2)
        keys[key] = {**keys.get(key, {}), inner[0]: value} if inner else value
    with terminal.waits_shown():
        result = _command("review")(histories, **keys)
    if as_json:
        print(json.dumps({"decisions": result.decisions(), "skipped": result.skipped_columns()}))
    else:
        terminal.print_all(result.in_text(None if everything else _LISTED_ROWS))
    if not result.hands:
        raise TcfrError("No hand could be reviewed.")


@app.command()
def upi() -> None:
    """Speak PioSOLVER's Universal Poker Interface on standard input and output."""
    if isinstance(sys.stdin, TextIOWrapper):
        sys.stdin.reconfigure(errors="surrogateescape")
    _command("upi")(sys.stdin, sys.stdout)
