"""Monte Carlo CFR on one core: beside OpenSpiel's C++ solver, and among its own settings."""

import argparse
import json
import statistics
import time
from functools import cache
from typing import Any

from measuring import hardware, in_fresh_process, print_row, use_cores

import tcfr

TARGET = 0.05
GAMES = {"Leduc": "leduc_poker", "Liar's dice": "liars_dice"}
SEEDS = 3
MOST_NODES = 60e6
VARIANTS: dict[str, Any] = {"Default": None} | {
    name: name for name in ("cfr", "linear", "dcfr", "cfr+", "dcfr+")
}
OPTIONS: dict[str, dict[str, Any]] = {
    "None": {},
    "Baselines": {"baselines": True},
    "Regret pruning": {"pruning": "regret"},
    "Probabilistic pruning": {"pruning": "probabilistic"},
}
# Each game and scheme, with its target and the nodes of an iteration, roughly.
CASES = [
    ("leduc", "external", 0.03, 45e3),
    ("leduc", "outcome", 0.1, 75e3),
    ("leduc", "chance", 0.03, 35e3),
    ("liars_dice", "external", 0.03, 160e3),
    ("liars_dice", "outcome", 0.15, 60e3),
    ("goofspiel(cards=4)", "external", 0.01, 120e3),
]
loaded = cache(tcfr.load_game)


def beside_peer(name: str, seed: int) -> dict[str, Any]:
    import pyspiel

    ours = tcfr.solve(f"openspiel:{name}", sampling="external", target=TARGET, seed=seed)
    game = pyspiel.load_game(name)
    peer = pyspiel.ExternalSamplingMCCFRSolver(game, seed=seed)
    done, seconds, goal = 0, 0.0, 20_000
    while not done or pyspiel.exploitability(game, peer.average_policy()) > TARGET:
        started = time.perf_counter()
        for _ in range(goal - done):
            peer.run_iteration()
        seconds, done, goal = seconds + time.perf_counter() - started, goal, int(1.08 * goal)
    own = ours.seconds["iterate"] + ours.seconds["evaluate"]
    return {**ours.seconds, "own": own, "peer": seconds, "hardware": hardware()}


def peer_table() -> None:
    print_row(["Game", "tcfr, s", "OpenSpiel, s", "Ratio", "Build, s", "Jit, s"], heading=True)
    for title, name in GAMES.items():
        runs = [in_fresh_process("--one", name, f"--seed={seed}") for seed in range(SEEDS)]
        own, peer, build, jit = (
            statistics.median(run[key] for run in runs) for key in ("own", "peer", "build", "jit")
        )
        cells = f"{own:.2f}", f"{peer:.1f}", f"{peer / own:.1f}x", f"{build:.1f}", f"{jit:.1f}"
        print_row([title, *cells])
    print(f"\n{runs[0]['hardware']}, float32")


def nodes_table(settings: dict[str, dict[str, Any]]) -> None:
    """Millions of nodes to the target: the median over the seeds."""
    print_row(["Game", "Sampling", "Target", *settings], heading=True)
    for name, sampling, target, nodes in CASES:
        cells = []
        for options in settings.values():
            goal: dict[str, Any] = {
                "target": target,
                "iterations": int(MOST_NODES / nodes),
                "evaluate_every": 5,
            }
            try:
                runs = tcfr.sweep(
                    loaded(name), {"seed": range(SEEDS)} | options, sampling=sampling, **goal
                )
            except tcfr.ConfigError:  # the option is not for this scheme
                cells.append("")
                continue
            runs.sort(key=lambda run: (run.stop_reason != "target", run.details["nodes_touched"]))
            middle = runs[SEEDS // 2]
            unmet = ">" * (middle.stop_reason != "target")
            cells.append(f"{unmet}{middle.details['nodes_touched'] / 1e6:.3g}")
        print_row([name, sampling, f"{target:g}", *cells])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", nargs="?", choices=["peer", "variants", "options"], default="peer")
    parser.add_argument("--one", choices=GAMES.values(), help="measure one game, and print JSON")
    parser.add_argument("--seed", type=int, default=0, help="for --one")
    arguments = parser.parse_args()
    use_cores(1)
    if arguments.one:
        print(json.dumps(beside_peer(arguments.one, arguments.seed)))
    elif arguments.table == "peer":
        peer_table()
    elif arguments.table == "options":
        nodes_table(OPTIONS)
    else:
        nodes_table({title: {"variant": name} for title, name in VARIANTS.items()})


if __name__ == "__main__":
    main()
