"""Hold'em spots and a batch of rivers, beside another solver, on whatever device JAX has.

The peer is any command that reads one spot per line, with these fields between tabs: board, pot,
stack, OOP's range, IP's range, bet sizes and raise sizes for flop, turn and river in turn, the
iteration cap, a target exploitability in chips (0 for none; checked every 10 iterations), and 1 for
compressed tables or else 0. A range may be `#` and 1,326 weights in PioSOLVER's order, with commas.
For each it prints a line of JSON: `iterations`, the `memory_bytes` that it allocates, and the
seconds spent on `build`, `iterate` and `evaluate`.
"""

import argparse
import json
import os
import random
import shlex
import statistics
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from measuring import (
    cached_programs,
    forget_programs,
    hardware,
    in_fresh_process,
    peak_megabytes,
    print_row,
    use_cores,
)

import tcfr

_REFERENCE = json.loads((Path(__file__).parents[2] / "tests/data/holdem_spots.json").read_text())
SPOTS = {name: spot["game"] for name, spot in _REFERENCE["spots"].items()}
_DECK = [rank + suit for rank in "23456789TJQKA" for suit in "cdhs"]
TARGET = 0.001  # of the pot
ROUND_SECONDS = 2.0

Spot = dict[str, Any]


def rivers(count: int) -> list[Spot]:
    """One river tree on random boards, with random pots and stacks."""
    draw = random.Random(0)
    return [
        SPOTS["river_srp_btn_bb"]
        | {"board": "".join(draw.sample(_DECK, 5))}
        | {"pot": draw.randrange(500, 1500), "stack": draw.randrange(3000, 10_000)}
        for _ in range(count)
    ]


def cases() -> dict[str, list[Spot]]:
    sizes = {"bet": "75%", "raise": "a"}
    wide = SPOTS["turn_monotone"] | {"board": "Td9d6h", "turn": sizes, "river": sizes}
    return {
        "River, full ranges": [SPOTS["river_full_ranges"]],
        "256 rivers": rivers(256),
        "Turn, two suits": [SPOTS["turn_two_tone"]],
        "Turn, one suit": [SPOTS["turn_monotone"]],
        "Flop, narrow ranges": [SPOTS["flop_rainbow_3bet"]],
        "Flop, wide ranges": [wide | {"flop": {"bet": "50%", "raise": "a"}}],
    }


def ask_peer(
    command: str, spots: list[Spot], cap: int, target: float, compress: bool = False
) -> dict[str, float]:
    """The peer's figures summed over `spots`, and its peak memory."""
    with tempfile.TemporaryFile("w+") as questions:
        for spot in spots:
            fields = [spot[key] for key in ("board", "pot", "stack", "oop_range", "ip_range")]
            for street in ("flop", "turn", "river"):
                fields += [spot.get(street, {}).get(kind, "") for kind in ("bet", "raise")]
            print(*fields, cap, target * spot["pot"], int(compress), sep="\t", file=questions)
        questions.seek(0)
        with subprocess.Popen(
            shlex.split(command), stdin=questions, stdout=subprocess.PIPE
        ) as peer:
            assert peer.stdout is not None
            answers = [json.loads(line) for line in peer.stdout]
    if peer.returncode or len(answers) != len(spots):
        raise SystemExit(f"The peer answered {len(answers)} of {len(spots)} spots.")
    keys = "iterations", "build", "iterate", "evaluate"
    largest = max(answer["memory_bytes"] for answer in answers) / 1e6
    return {key: sum(answer[key] for answer in answers) for key in keys} | {"memory": largest}


def solve(spots: list[Spot], **goal: Any) -> dict[str, float]:
    solutions = tcfr.solve_many(spots, **goal) if spots[1:] else [tcfr.solve(spots[0], **goal)]
    return {"iterations": sum(each.iterations for each in solutions), **solutions[0].seconds}


def measure(spots: list[Spot], peer: str | None, rounds: int, kernel: str) -> dict[str, Any]:
    def work(figures: dict[str, float]) -> float:
        return figures["build"] + figures["iterate"] + figures["evaluate"]

    with cached_programs():
        cold = solve(spots, target="1000%", kernel=kernel)
        forget_programs()
        ours = solve(spots, target=f"{TARGET * 100}%", kernel=kernel)
    row = {"jit": cold["jit"], "peak": peak_megabytes(), "iterations": ours["iterations"]}
    row |= {"to_target": work(ours), "loading": ours["jit"]}
    if peer:
        theirs = ask_peer(peer, spots, 100_000, TARGET)
        row |= {"peer_iterations": theirs["iterations"], "peer_to_target": work(theirs)}
        row["peer_memory"] = theirs["memory"]

    # The two take turns, and each figure is the median round.
    count = max(30, int(ROUND_SECONDS * ours["iterations"] / len(spots) / ours["iterate"]))
    own_rounds, peer_rounds = [], []
    for _ in range(rounds):
        own_rounds.append(
            solve(spots, iterations=count, evaluate_every=count, kernel=kernel)["iterate"]
        )
        peer_rounds.append(ask_peer(peer, spots, count, 0)["iterate"] if peer else 0)
    return row | {
        "each": statistics.median(own_rounds) / count / len(spots),
        "peer_each": statistics.median(peer_rounds) / count / len(spots),
    }


def cells(row: dict[str, Any], spots: int) -> list[str]:
    def beside(key: str, scale: float, ratio: bool = True) -> str:
        ours, theirs = row[key], row.get(f"peer_{key}")
        text = f"{ours * scale:.3g}" + (f" / {theirs * scale:.3g}" if theirs else "")
        return f"{text} = {ours / theirs:.2f}x" if theirs and ratio else text

    memory = f"{row['peak']:.0f}" + (f" / {row['peer_memory']:.0f}" if row["peer_each"] else "")
    to_target = beside("iterations", 1 / spots, ratio=False), beside("to_target", 1)
    jit = f"{row['jit']:.1f}, {row['loading']:.1f}"
    return [beside("each", 1e3), *to_target, jit, memory]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--peer", metavar="COMMAND", help="without one, tcfr runs alone")
    parser.add_argument("--cores", type=int, default=1)
    parser.add_argument("--kernel", choices=("auto", "native", "jax"), default="auto")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", default="", help="the cases whose names hold this text")
    parser.add_argument("--one", choices=cases(), help="measure one case, and print JSON")
    arguments = parser.parse_args()
    use_cores(arguments.cores)
    os.environ["RAYON_NUM_THREADS"] = str(arguments.cores)
    if arguments.one:
        row = measure(cases()[arguments.one], arguments.peer, arguments.rounds, arguments.kernel)
        print(json.dumps(row | {"hardware": hardware()}))
        return
    titles = "Iteration, ms", "Iterations to 0.1%", "Seconds to 0.1%", "Jit and cached, s"
    print_row(["Spot", *titles, "Memory, MB"], heading=True)
    options = [f"--rounds={arguments.rounds}", f"--cores={arguments.cores}"]
    options += [f"--kernel={arguments.kernel}"]
    options += [f"--peer={arguments.peer}"] if arguments.peer else []
    row = {"hardware": "Nothing was measured"}
    for name, spots in cases().items():
        if arguments.only.lower() in name.lower():
            row = in_fresh_process("--one", name, *options)
            print_row([name, *cells(row, len(spots))])
    print(f"\ntcfr / peer. {row['hardware']}, cores: {arguments.cores}, float32")


if __name__ == "__main__":
    main()
