"""The iterations to a target: from uniform play, from an earlier run, and from its policy alone.

The earlier run is of a game like this one, solved to the same target.
"""

import tomllib
from pathlib import Path
from typing import Any

from measuring import print_row

import tcfr
from tcfr_games.leduc import Leduc, LeducState

TURN = tomllib.loads((Path(__file__).parents[2] / "experiments/turn_spot.toml").read_text())["game"]
RIVER = TURN | {"board": "Jh9h6c2cKd", "turn": None, "stack": 3000}


class SidePayment(Leduc):
    def __init__(self, bonus: float) -> None:
        self.bonus = bonus

    def payoffs(self, state: LeducState) -> list[float]:
        won = super().payoffs(state)[0] + self.bonus * ("fold" in state.rounds[-1])
        return [won, -won]


def changes(spot: dict[str, Any]) -> dict[str, dict[str, Any]]:
    return {
        "offsuit aces at half weight": {"ip_range": spot["ip_range"].replace("A5o+", "A5o+:0.5")},
        "36 more hands": {"oop_range": spot["oop_range"] + ", A4o-A2o"},
        "a lock": {"locks": [{"line": "x", "hands": "TT,88", "strategy": "x"}]},
        "a pot 10% larger": {"pot": 1000},
    }


def compare(name: str, before: Any, after: Any, **goal: Any) -> None:
    earlier, game = tcfr.solve(before, **goal), tcfr.load_game(after)
    starts = None, earlier, earlier.policy
    counts = (
        tcfr.solve(game, initial=start, evaluate_every=5, **goal).iterations for start in starts
    )
    print_row([name, *(f"{count:,}" for count in counts)])


def main() -> None:
    print_row(["Change", "Cold", "From the run", "From its policy"], heading=True)
    for variant in ("dcfr", "pcfr+"):
        for bonus in (0.05, 0.3):
            name = f"Leduc by {variant}, player 0 gets {bonus} at a fold"
            compare(name, "leduc", SidePayment(bonus), variant=variant, target=1e-3)
    for street, spot in (("River", RIVER), ("Turn", TURN)):
        for name, change in changes(spot).items():
            compare(f"{street}, {name}", spot, spot | change, target="0.1%")


if __name__ == "__main__":
    main()
