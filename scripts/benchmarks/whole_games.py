"""Whole games in range form, each in a fresh process: the rows of docs/performance.md."""

import argparse
import json
import math
import os
import tempfile
import time
from collections.abc import Callable
from typing import Any

from measuring import hardware, in_fresh_process, peak_megabytes, print_row, use_cores

import tcfr
from tcfr.loading import open_game
from tcfr_games.leduc import Leduc

LIMIT = {"name": "heads_up_holdem", "betting": "limit", "raise_cap": [3, 4, 4, 4]}
LIMIT_FLOPS = 1755  # that differ by more than suits


def solved(game: Any, **options: Any) -> str:
    found = tcfr.solve(game, **options)
    assert found.gains is not None
    low, high = found.values[0] - found.gains[1], found.values[0] + found.gains[0]
    return (
        f"{found.iterations:,} iterations, exploitability {found.exploitability:.3g}, value "
        f"{found.values[0]:.6g} (from {low:.6g} to {high:.6g})"
    )


def push_fold() -> str:
    with tempfile.TemporaryDirectory() as os.environ["XDG_CACHE_HOME"]:
        started = time.perf_counter()
        tcfr.load_game("push_fold")
        built = time.perf_counter()
        found = tcfr.solve_many([f"push_fold({stack})" for stack in range(1, 26)], target=1e-5)
    worst = max(each.exploitability or 0 for each in found)
    solving = time.perf_counter() - built
    return f"equities {built - started:.0f} s, then 25 stacks in {solving:.1f} s, to {worst:.1g}"


def responses() -> str:
    found = {name: tcfr.evaluate("flop_holdem", name) for name in ("uniform", "call", "raise")}
    return str({name: each.best_response_values for name, each in found.items()})


def network() -> str:
    """A network may tell suits apart, so it is asked on all 22,100 flops."""
    policy = tcfr.solve("flop_holdem", method="deep", iterations=2, evaluate_deals=30).policy
    started, found = (
        time.perf_counter(),
        tcfr.evaluate("flop_holdem", policy, flops="all", dtype="float32"),
    )
    return f"exploitability {found.exploitability:.5g}, in {time.perf_counter() - started:.0f} s"


def leduc() -> str:
    games = tcfr.load_game("leduc(ranks=13)"), tcfr.load_game(Leduc(13))
    ours, theirs = (tcfr.solve(game, "dcfr", iterations=1000).seconds for game in games)
    ratio = theirs["iterate"] / ours["iterate"]
    return (
        f"built in {ours['build']:.2f} / {theirs['build']:.0f} s, an iteration in "
        f"{ours['iterate']:.3f} / {theirs['iterate']:.2f} ms: {ratio:.0f} times as fast"
    )


def limit_uniform() -> str:
    """Every line is reached, so one flop with few run-outs stands for the rest by its boards."""
    games: list[Any] = [open_game(LIMIT | more).range_game() for more in ({"flops": "AsAhAd"}, {})]
    some, every = (game.facts()["boards"][-1] for game in games)
    started = time.process_time()
    tcfr.evaluate(games[0], "uniform", flops="all", dtype="float32")
    days = (time.process_time() - started) / some * every / 86_400
    return f"{some:,} of the {every:,} rivers; all would take about {days:.2g} CPU-days"


def limit_call(flops: int = 40) -> str:
    started = time.process_time()
    found = tcfr.evaluate(LIMIT, "call", flops=flops, dtype="float32").lower_bound
    assert found is not None
    days = (time.process_time() - started) / flops * LIMIT_FLOPS / 86_400
    mbb = f"{500 * found.mean:,.0f} ± {math.ceil(500 * (found.high - found.mean))} mbb"
    return f"{mbb} from {flops} flops; all would take about {days:.2g} CPU-days"


PARTS: dict[str, Callable[[], str]] = {
    "push_fold": push_fold,
    "responses": responses,
    "flop_holdem": lambda: solved("flop_holdem", target=0.1),
    "network": network,
    "leduc": leduc,
    "dice": lambda: solved("liars_dice(dice=2, sides=5)", target=1e-3),
    "royal": lambda: solved("royal_holdem(stack=20)", target=0.002, compress=True),
    "limit_call": limit_call,
    "limit_uniform": limit_uniform,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS), help=", ".join(PARTS))
    parser.add_argument("--cores", type=int, default=2)
    parser.add_argument("--here", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    use_cores(arguments.cores)
    if arguments.here:
        print(json.dumps([PARTS[arguments.parts[0]](), f"{peak_megabytes():,.0f}"]))
        return
    print(hardware())
    print_row(["Part", "Result", "Peak, MB", "Whole process, s"], heading=True)
    for part in arguments.parts:
        started = time.perf_counter()
        cells = in_fresh_process(part, "--here", f"--cores={arguments.cores}")
        print_row([part, *cells, f"{time.perf_counter() - started:.0f}"])


if __name__ == "__main__":
    main()
