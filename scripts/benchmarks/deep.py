"""Deep CFR on two cores: Leduc beside OpenSpiel's JAX solver, and the ready configs."""

import argparse
import statistics
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

from measuring import hardware, peak_megabytes, print_row, use_cores

import tcfr

EXPERIMENTS = Path(__file__).parents[2] / "experiments"
ITERATIONS, TRAVERSALS = 100, 1500
KUHN = {"game.name": "kuhn", "solver.iterations": 100}  # and otherwise as Leduc
# Both solvers get these.
HIDDEN, BATCH, STEPS, AVERAGE_STEPS, RATE = (64, 64), 1024, 256, 64, 2e-3


def beside_peer(peer_iterations: int) -> None:
    import pyspiel
    from open_spiel.python.jax import deep_cfr

    started = time.perf_counter()
    ours = tcfr.solve(
        "openspiel:leduc_poker",
        method="deep",
        iterations=ITERATIONS,
        traversals=TRAVERSALS,
        hidden=HIDDEN,
        batch_size=BATCH,
        steps=STEPS,
        average_steps=AVERAGE_STEPS,
        learning_rate=RATE,
    )
    own = time.perf_counter() - started
    peer = deep_cfr.DeepCFRSolver(
        pyspiel.load_game("leduc_poker"),
        policy_network_layers=HIDDEN,
        advantage_network_layers=HIDDEN,
        num_iterations=peer_iterations,
        num_traversals=TRAVERSALS,
        learning_rate=RATE,
        batch_size_advantage=BATCH,
        batch_size_strategy=BATCH,
        policy_network_train_steps=AVERAGE_STEPS * peer_iterations,
        advantage_network_train_steps=STEPS,
        reinitialize_advantage_networks=False,
    )
    started = time.perf_counter()
    peer.solve()
    theirs = (time.perf_counter() - started) * ITERATIONS / peer_iterations
    print_row(["tcfr, s", "Exploitability", "OpenSpiel, s", "Ratio"], heading=True)
    print_row(
        [f"{own:.0f}", f"{ours.exploitability:.3f}", f"{theirs:,.0f}", f"{theirs / own:.0f}x"]
    )


def leduc(overrides: dict[str, Any]) -> None:
    print_row(["Seed", "Exploitability", "Whole run, s"], heading=True)
    found = []
    for seed in range(3):
        started = time.perf_counter()
        with tempfile.TemporaryDirectory() as out:
            run = tcfr.run(
                EXPERIMENTS / "deep_leduc.toml",
                out=out,
                overrides={"solver.seed": seed} | overrides,
            )
        found.append(run.exploitability or 0)
        print_row([str(seed), f"{found[-1]:.3f}", f"{time.perf_counter() - started:.0f}"])
    print(f"\nMedian {statistics.median(found):.3f}")


def flop(out: str, seed: int) -> None:
    keys = {"run.checkpoint_every": 30, "run.keep": 9, "solver.seed": seed}
    last = tcfr.run(EXPERIMENTS / "deep_flop.toml", out=out, overrides=keys)
    print_row(["Iterations", "Training, s", "Exploitability, mbb"], heading=True)
    for step in (30, 90, last.iterations):
        saved: Any = tcfr.load(out, step=step)
        chips = tcfr.evaluate("flop_holdem", saved, flops="all").exploitability or 0
        print_row([str(step), f"{saved.seconds['iterate']:.0f}", f"{10 * chips:.1f}"])


def royal(out: str, deals: int) -> None:
    from tcfr_games.holdem import local_best_response

    run = tcfr.run(EXPERIMENTS / "deep_royal.toml", out=out, overrides={"run.evaluate_every": 500})
    print(f"{run.seconds['iterate']:.0f} s of training; peak {peak_megabytes():,.0f} MB\n")
    print_row(["Chips a hand", "Plain", "By AIVAT"], heading=True)
    for name in ("random", "call", "raise"):
        match = partial(tcfr.head_to_head, "royal_holdem", run, name, deals=2000)
        print_row([f"Won from {name}", *(match(aivat=by).in_short() for by in (False, True))])
    for street in ("preflop", "turn"):
        respond = partial(local_best_response, "royal_holdem", run, first_street=street)
        lost = respond(deals=2000), respond(deals=deals, aivat=True)
        print_row([f"Local best response from {street}", *(each.in_short() for each in lost)])


def short_stacks(out: str, seed: int) -> None:
    keys = {"game.stack": 10, "solver.iterations": 100, "run.evaluate_every": 100}
    run = tcfr.run(EXPERIMENTS / "deep_royal.toml", out=out, overrides=keys | {"solver.seed": seed})
    chips = tcfr.evaluate("royal_holdem(stack=10)", run, flops="all").exploitability
    print_row(["Training, s", "Exploitability, chips"], heading=True)
    print_row([f"{run.seconds['iterate']:.0f}", f"{chips:.3f}"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=["peer", "kuhn", "leduc", "flop", "royal", "short"])
    parser.add_argument("--cores", type=int, default=2)
    parser.add_argument("--peer-iterations", type=int, default=2, help="its time is scaled to 100")
    parser.add_argument("--out", help="a new folder in which to keep a hold'em run")
    parser.add_argument("--seed", type=int, default=0, help="of flop and short")
    parser.add_argument("--deals", type=int, default=30_000, help="of the local best response")
    arguments = parser.parse_args()
    use_cores(arguments.cores)
    if arguments.table == "peer":
        beside_peer(arguments.peer_iterations)
    elif arguments.table in ("kuhn", "leduc"):
        leduc(KUHN if arguments.table == "kuhn" else {})
    else:
        with tempfile.TemporaryDirectory() as scratch:
            out = arguments.out or scratch
            if arguments.table == "royal":
                royal(out, arguments.deals)
            else:
                {"flop": flop, "short": short_stacks}[arguments.table](out, arguments.seed)
    print(f"\n{hardware()}")


if __name__ == "__main__":
    main()
