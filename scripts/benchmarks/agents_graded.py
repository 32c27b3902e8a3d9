"""Both agents, the blueprint and the exact solve, by an exact best response in one small game."""

import argparse
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from measuring import hardware, print_row, use_cores

import tcfr

GAME = {"name": "royal_holdem", "deck": 12, "stack": 10, "sizes": "100%,a"}
_BLUEPRINT: dict[str, Any] = {"method": "blueprint", "iterations": 1000, "deals": 500_000}
_BLUEPRINT |= {"evaluate_every": 1000, "evaluate_deals": 100}
_WAYS: dict[str, Any] = {"default": {}, "estimates": {"alternatives": "estimates"}}
_WAYS["margin"] = _WAYS["estimates"] | {"margin": "2%"}
_WAYS["unsafe"] = _WAYS["margin"] | {"entry": "unsafe"}
_RESOLVING: dict[str, Any] = {"method": "resolve", "buckets": 24, "resolve_boards": 220}
_RESOLVING |= {"samples": {"river": 16_000, "turn": 6000, "flop": 4000}, "data_hands": 40}
_RESOLVING |= {"data_boards": 9, "data_iterations": 50, "steps": 8000}


def graded(name: str, make: Callable[[], Any]) -> None:
    started, policy = time.perf_counter(), make()
    made, found = time.perf_counter(), tcfr.evaluate(GAME, policy, flops="all")
    seconds = f"{made - started:.0f}", f"{time.perf_counter() - made:.0f}"
    print_row([name, f"{found.exploitability:.4f}", *seconds])


def libratus(on_flop: int, ways: list[str], seed: int) -> None:
    runs, buckets = [], {"flop": on_flop, "turn": 4, "river": 4}

    def blueprint() -> Any:
        runs.append(tcfr.solve(GAME, buckets=buckets, seed=seed, **_BLUEPRINT))
        return runs[0].policy.blueprint

    graded(f"The blueprint, {on_flop} flop buckets", blueprint)
    for way in ways:
        graded(f"Its Libratus agent, {way}", partial(runs[0].policy.playing, **_WAYS[way]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["exact", "libratus", "deepstack"])
    parser.add_argument("--buckets", type=int, default=50, help="of the blueprint's flop")
    parser.add_argument("--ways", nargs="+", choices=_WAYS, default=list(_WAYS))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--cores", type=int, default=2)
    options = parser.parse_args()
    use_cores(options.cores)
    print(hardware())
    print_row(["Policy", "Exploitability, chips", "Making, s", "Grading, s"], heading=True)
    if "exact" in options.parts:
        graded("The exact solve", lambda: tcfr.solve(GAME, iterations=300))
    if "libratus" in options.parts:
        libratus(options.buckets, options.ways, options.seed)
    if "deepstack" in options.parts:
        graded(
            "The DeepStack agent", lambda: tcfr.solve(GAME, seed=options.seed, **_RESOLVING).policy
        )


if __name__ == "__main__":
    main()
