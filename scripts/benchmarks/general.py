"""CFR+ per iteration, beside OpenSpiel's C++ solver, on whatever device JAX has.

Each game runs in a fresh process. The two solvers take turns, and each figure is the median round.
"""

import argparse
import json
import statistics
import time
from typing import Any

from measuring import hardware, in_fresh_process, peak_megabytes, print_row, use_cores

import tcfr

GAMES = {
    "Leduc": "leduc_poker",
    "Goofspiel-5": "turn_based_simultaneous_game(game=goofspiel(imp_info=True,num_cards=5,"
    "points_order=descending))",
    "Liar's dice": "liars_dice",
    "Battleship 3x2": "battleship(board_width=3,board_height=2,ship_sizes=[2],ship_values=[2],"
    "num_shots=3,allow_repeated_shots=False)",
}
DEEP = "1,000 decisions deep"
ROUND_SECONDS = 1.0


class Ladder(tcfr.Game[tuple[int, bool]]):
    """Two players take turns to stop or go on, 1,000 times each."""

    num_players = 2

    def initial_state(self) -> tuple[int, bool]:
        return 0, False

    def player(self, state: tuple[int, bool]) -> int:
        return tcfr.TERMINAL if state[1] or state[0] == 2000 else state[0] % 2

    def actions(self, state: tuple[int, bool]) -> tuple[str, str]:
        return "stop", "go"

    def next_state(self, state: tuple[int, bool], action: str) -> tuple[int, bool]:
        return state[0] + 1, action == "stop"

    def infoset(self, state: tuple[int, bool]) -> str:
        return str(state[0])

    def payoffs(self, state: tuple[int, bool]) -> tuple[int, int]:
        return state[0] % 7 - 3, 3 - state[0] % 7


def measure(name: str, rounds: int) -> dict[str, Any]:
    game = tcfr.load_game(Ladder() if name == DEEP else f"openspiel:{GAMES[name]}")

    def solve(iterations: int) -> tcfr.Solution:
        return tcfr.solve(game, "cfr+", iterations=iterations, evaluate_every=iterations)

    first = solve(200)
    figures = {**first.seconds, "nodes": game.facts()["nodes"], "peak": peak_megabytes()}
    count = max(100, int(200 * ROUND_SECONDS / first.seconds["iterate"]))
    if name == DEEP:
        return figures | {"ours": solve(count).seconds["iterate"] / count}

    import pyspiel

    peer = pyspiel.CFRPlusSolver(pyspiel.load_game(GAMES[name]))
    ours, theirs = [], []
    for _ in range(rounds):
        ours.append(solve(count).seconds["iterate"] / count)
        started, done = time.perf_counter(), 0
        while time.perf_counter() - started < ROUND_SECONDS:
            peer.evaluate_and_update_policy()
            done += 1
        theirs.append((time.perf_counter() - started) / done)
    return figures | {"ours": statistics.median(ours), "theirs": statistics.median(theirs)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cores", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--one", choices=[*GAMES, DEEP], help="measure one game, and print JSON")
    arguments = parser.parse_args()
    use_cores(arguments.cores)
    if arguments.one:
        print(json.dumps(measure(arguments.one, arguments.rounds) | {"hardware": hardware()}))
        return
    titles = "Game", "Nodes", "tcfr, ms", "OpenSpiel, ms", "Ratio", "Build, s", "Jit, s", "Peak, MB"
    print_row(titles, heading=True)
    for name in (*GAMES, DEEP):
        row = in_fresh_process(
            "--one", name, f"--rounds={arguments.rounds}", f"--cores={arguments.cores}"
        )
        peer = ["", ""]
        if "theirs" in row:
            peer = [f"{row['theirs'] * 1e3:,.1f}", f"{row['theirs'] / row['ours']:.0f}x"]
        costs = f"{row['build']:.1f}", f"{row['jit']:.1f}", f"{row['peak']:.0f}"
        print_row([name, f"{row['nodes']:,}", f"{row['ours'] * 1e3:.3g}", *peer, *costs])
    print(f"\n{row['hardware']}, cores: {arguments.cores}, float32")


if __name__ == "__main__":
    main()
