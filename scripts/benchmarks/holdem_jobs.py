"""Whole hold'em jobs as a user waits for them, beside another solver.

`holdem --help` describes the peer. The parts are:

  pio       PioSOLVER's 3betpotFAST to 0.3%, as a saved process; then its peak memory in each use
  arrays    2,000 rivers with random full ranges to 0.1%, from arrays to arrays
  river     a river with a new tree as a whole process, beside `tcfr solve kuhn`
  compress  iterations to 0.1% with 16-bit tables, over those with float32
  floor     an iteration of that flop on one core, beside streaming its tables once
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
from holdem import SPOTS, Spot, ask_peer, cases
from measuring import hardware, print_row, use_cores

import tcfr
from tcfr.backends.cpu.calls import KernelBatch
from tcfr.runtime.hardware import usable_cores
from tcfr_games.holdem import solve_arrays
from tcfr_games.holdem.cards.deck import card_names

_LARGE = json.loads((Path(__file__).parents[2] / "tests/data/benchmark_spots.json").read_text())
PIO = _LARGE["spots"]["pio_3bet_fast"]["game"]
TCFR = str(Path(sys.executable).with_name("tcfr"))
RIVERS = 2000


def process(*command: str) -> tuple[float, float, str]:
    """Its seconds, its peak megabytes and its output."""
    started = time.perf_counter()
    with tempfile.TemporaryFile("w+") as output:
        with subprocess.Popen(command, stdout=output, stderr=subprocess.DEVNULL) as child:
            _, status, usage = os.wait4(child.pid, 0)
        output.seek(0)
        if status:
            raise SystemExit(f"{' '.join(command[:2])} failed.")
        return time.perf_counter() - started, usage.ru_maxrss * 1024 / 1e6, output.read()


def options(spot: Spot) -> list[str]:
    tables = {key: value for key, value in spot.items() if isinstance(value, dict)}
    keys = {key: value for key, value in spot.items() if key not in ("name", *tables)}
    keys |= {f"{street}.{k}": v for street, sizes in tables.items() for k, v in sizes.items()}
    return ["holdem", *(f"--set=game.{key}={value}" for key, value in keys.items()), "--json"]


def pio(peer: str | None) -> None:
    titles = "Seconds", "Iterations", "Estimate, MB", "Solving", "Resuming", "Runtime"
    print_row(["Tables", *titles], heading=True)
    for compress in (False, True):
        game = [*options(PIO), f"--set=solver.compress={str(compress).lower()}"]
        estimate = json.loads(process(TCFR, "info", *game)[2])["memory_bytes"] / 1e6
        with tempfile.TemporaryDirectory() as folder:
            small = options(SPOTS["river_srp_btn_bb"])
            runtime = process(TCFR, "solve", *small, "--iterations=1", f"--out={folder}/small")[1]
            solve = TCFR, "solve", *game, f"--out={folder}/run"
            seconds, peak, output = process(*solve, "--target=0.3%")
            done = json.loads(output)["iterations"]
            resuming = process(*solve, f"--iterations={done + 1}")[1]
        cells = [f"{seconds:.1f}", str(done), f"{estimate:,.0f}"]
        if peer:
            started = time.perf_counter()
            theirs = ask_peer(peer, [PIO], 10_000, 0.003, compress)
            taken = time.perf_counter() - started
            cells[0] += f" / {taken:.1f} = {seconds / taken:.2f}x"
            cells[1:] = f"{done} / {theirs['iterations']}", f"{cells[2]} / {theirs['memory']:,.0f}"
        peaks = (f"{each:,.0f}" for each in (peak, resuming, runtime))
        print_row(["16-bit" if compress else "float32", *cells, *peaks])


def arrays(peer: str | None) -> None:
    generator, sizes = np.random.default_rng(0), SPOTS["river_srp_btn_bb"]["river"]
    boards = generator.permuted(np.tile(np.arange(52), (RIVERS, 1)), axis=1)[:, :5]
    pots, stacks = generator.integers(500, 1500, RIVERS), generator.integers(3000, 10_000, RIVERS)
    ranges, in_solver = generator.uniform(0.001, 1, (RIVERS, 2, 1326)).round(3), [0.0]

    def timed(call: Callable[..., Any]) -> Callable[..., Any]:
        def with_clock(*arguments: Any, **named: Any) -> Any:
            started, found = time.perf_counter(), call(*arguments, **named)
            in_solver[0] += time.perf_counter() - started
            return found

        return with_clock

    calls = {name: timed(getattr(KernelBatch, name)) for name in ("advance", "evaluate")}
    with patch.multiple(KernelBatch, **calls):  # type: ignore[call-overload]
        started = time.perf_counter()
        found = solve_arrays(boards, pots, stacks, ranges, river=sizes, target="0.1%")
        seconds = time.perf_counter() - started
    cells = [f"{seconds:.1f}", f"{found.iterations.mean():.0f}"]
    if peer:
        spots = [
            {"board": card_names(board), "pot": pot, "stack": stack, "river": sizes}
            | {
                f"{seat}_range": "#" + ",".join(map(str, weights.tolist()))
                for seat, weights in zip(("oop", "ip"), both, strict=True)
            }
            for board, pot, stack, both in zip(boards, pots, stacks, ranges, strict=True)
        ]
        # Its own threads share boards, of which a river has one. So each core gets a process.
        cores, os.environ["RAYON_NUM_THREADS"] = usable_cores(), "1"
        with ThreadPoolExecutor(cores) as threads:
            ask = partial(ask_peer, peer, cap=10_000, target=0.001)
            answers = list(threads.map(ask, (spots[first::cores] for first in range(cores))))
        os.environ["RAYON_NUM_THREADS"] = str(cores)
        taken = max(each["build"] + each["iterate"] + each["evaluate"] for each in answers)
        cells[0] += f" / {taken:.1f} = {seconds / taken:.2f}x"
        cells[1] += f" / {sum(each['iterations'] for each in answers) / RIVERS:.0f}"
    print_row(["Seconds", "Iterations", "Outside the solver"], heading=True)
    print_row([*cells, f"{1 - in_solver[0] / seconds:.0%}"])


def river(peer: str | None) -> None:
    times = []
    for bets in (["33%", "50%", "75%", "100%", "150%", "a"][:count] for count in range(1, 7)):
        spot = SPOTS["river_srp_btn_bb"] | {"river": {"bet": ",".join(bets), "raise": "100%,a"}}
        commands = [*options(spot), "--target=0.1%"], ["kuhn"]
        times.append([process(TCFR, "solve", *command)[0] for command in commands])
    print_row(["A new river, s", "Kuhn, s"], heading=True)
    print_row([f"{statistics.median(column):.2f}" for column in zip(*times, strict=True)])


def compress(peer: str | None) -> None:
    spots = {name: first for name, (first, *others) in cases().items() if not others}
    for name in ("River, full ranges", "Turn, one suit"):
        spots[f"{name}, 100 pots deep"] = spots[name] | {"stack": 100 * spots[name]["pot"]}
    print_row(["Spot", "Iterations, 16-bit / float32"], heading=True)
    for name, spot in spots.items():
        small, plain = (
            tcfr.solve(spot, target="0.1%", compress=c).iterations for c in (True, False)
        )
        print_row([name, f"{small} / {plain} = {small / plain:.2f}x"])


def floor(peer: str | None) -> None:
    solution = tcfr.solve(PIO, iterations=30, evaluate_every=30, cores=1)
    count = tcfr.load_game(PIO).facts()["regrets"]
    each, tables, times = solution.seconds["iterate"] / 30, np.ones((2, count), np.float32), []
    for _ in range(5):
        started = time.perf_counter()
        tables[
            0
        ].max()  # the opponent reads the regrets; their owner rewrites them and the averages
        tables += 1
        times.append(time.perf_counter() - started)
    print_row(["Iteration, ms", "Floor, ms", "Ratio"], heading=True)
    print_row([f"{1e3 * each:.0f}", f"{1e3 * min(times):.0f}", f"{each / min(times):.1f}x"])


def main() -> None:
    parts = {part.__name__: part for part in (pio, arrays, river, compress, floor)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("part", nargs="?", choices=parts, help="by default all")
    parser.add_argument("--peer", metavar="COMMAND", help="without one, tcfr runs alone")
    parser.add_argument("--cores", type=int, default=1)
    arguments = parser.parse_args()
    use_cores(arguments.cores)
    os.environ["RAYON_NUM_THREADS"] = str(arguments.cores)
    process(
        TCFR, "solve", *options(SPOTS["river_srp_btn_bb"]), "--iterations=1"
    )  # builds the kernel
    for name in [arguments.part] if arguments.part else parts:
        parts[name](arguments.peer)
        print()
    print(f"tcfr / peer. {hardware()}, cores: {arguments.cores}")


if __name__ == "__main__":
    main()
