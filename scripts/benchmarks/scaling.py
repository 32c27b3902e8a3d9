"""How time and memory grow with settings, cores and the size of a batch.

Each figure comes from a fresh process, and leaves compiling out. Times are those of the best round.
"""

import argparse
import json
import tempfile
import time
from collections.abc import Callable
from typing import Any

from holdem import cases, rivers
from measuring import hardware, in_fresh_process, peak_megabytes, print_row, use_cores

import tcfr


def saved_batch(count: int) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        return tcfr.solve_many(rivers(count), target="0.1%", out=folder)[0]


def settings(count: int) -> Any:
    variants = [tcfr.DCFR(alpha=1 + index / count) for index in range(count)]
    return tcfr.sweep("leduc", variants, iterations=10_000)[0]


JOBS: dict[str, Callable[[], Any]] = {
    "1 setting": lambda: settings(1),
    "64 settings": lambda: settings(64),
    "256 rivers": lambda: tcfr.solve_many(rivers(256), target="0.1%")[0],
    "a flop": lambda: tcfr.solve(cases()["Flop, wide ranges"][0], iterations=100),
    "256 rivers, saved": lambda: saved_batch(256),
    "2,560 rivers, saved": lambda: saved_batch(2560),
}
# Each compares two jobs, on their numbers of cores.
COMPARISONS = {
    "Leduc: 64 settings / 1": (("64 settings", 1), ("1 setting", 1)),
    "256 rivers: 1 core / 2": (("256 rivers", 1), ("256 rivers", 2)),
    "A flop: 1 core / 2": (("a flop", 1), ("a flop", 2)),
    "Rivers, saved: 2,560 / 256": (("2,560 rivers, saved", 2), ("256 rivers, saved", 2)),
}


def measure(job: str) -> dict[str, Any]:
    device = hardware()  # starts JAX
    started = time.perf_counter()
    seconds = JOBS[job]().seconds
    whole = time.perf_counter() - started - seconds["jit"]
    solving = seconds["iterate"] + seconds["evaluate"]
    return {"solving": solving, "whole": whole, "peak": peak_megabytes(), "hardware": device}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--only", default="", help="the comparisons whose names hold this text")
    parser.add_argument("--one", choices=JOBS, help="measure one job, and print JSON")
    parser.add_argument("--cores", type=int, default=1, help="for --one")
    arguments = parser.parse_args()
    if arguments.one:
        use_cores(arguments.cores)
        print(json.dumps(measure(arguments.one)))
        return
    print_row(["", "Iterating and evaluating, s", "Whole call, s", "Peak, MB"], heading=True)
    device = "Nothing was measured"
    for name, pair in COMPARISONS.items():
        if arguments.only.lower() not in name.lower():
            continue
        rounds = [
            [in_fresh_process("--one", job, f"--cores={cores}") for job, cores in pair]
            for _ in range(arguments.rounds)
        ]
        cells = []
        for key in ("solving", "whole", "peak"):
            first, second = (min(each[side][key] for each in rounds) for side in (0, 1))
            cells.append(f"{first:.4g} / {second:.4g} = {first / second:.2f}x")
        print_row([name, *cells])
        device = rounds[0][0]["hardware"]
    print(f"\n{device}, float32")


if __name__ == "__main__":
    main()
