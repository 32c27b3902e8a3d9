"""Whole processes, as a user starts them: with an empty cache, and then the median of more runs."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from holdem import SPOTS, rivers
from measuring import hardware, print_row

TURN = Path(__file__).parents[2] / "experiments/turn_spot.toml"
RUNS = 5


def river(number: int) -> list[str]:
    """One tree, with another board each time, and the two ranges changing places."""
    spot, seats = SPOTS["river_srp_btn_bb"], ("oop_range", "ip_range")
    keys = {"board": rivers(number + 1)[-1]["board"], "pot": spot["pot"], "stack": spot["stack"]}
    keys |= {seat: spot[seats[(place + number) % 2]] for place, seat in enumerate(seats)}
    keys |= {f"river.{kind}": sizes for kind, sizes in spot["river"].items()}
    return ["solve", "holdem", "--target=0.1%", *(f"--set=game.{k}={v}" for k, v in keys.items())]


COMMANDS: dict[str, Callable[[int], list[str]]] = {
    "`tcfr --help`": lambda _: ["--help"],
    "`tcfr solve leduc --iterations 1000`": lambda _: ["solve", "leduc", "--iterations=1000"],
    "A river to 0.1%, saved: one tree, new boards and ranges": lambda n: [*river(n), f"--out={n}"],
    "`tcfr run experiments/turn_spot.toml`": lambda n: ["run", str(TURN), f"--out={n}"],
}


def seconds(arguments: list[str], folder: str) -> float:
    own = {key: value for key, value in os.environ.items() if "COMPILATION_CACHE" not in key}
    command, started = (
        [str(Path(sys.executable).with_name("tcfr")), *arguments],
        time.perf_counter(),
    )
    subprocess.run(
        command, env=own | {"XDG_CACHE_HOME": folder}, cwd=folder, capture_output=True, check=True
    )
    return time.perf_counter() - started


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    print_row(["Command", "First run, s", "Later runs, s", "The slowest, s"], heading=True)
    for name, arguments in COMMANDS.items():
        with tempfile.TemporaryDirectory() as folder:
            first, *later = (seconds(arguments(number), folder) for number in range(1 + RUNS))
        print_row([name, *(f"{own:.2f}" for own in (first, statistics.median(later), max(later)))])
    print(f"\n{hardware()}, every core")


if __name__ == "__main__":
    main()
