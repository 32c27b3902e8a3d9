"""Which variant reaches a target soonest: the check behind the defaults.

A cell has the seconds of iterating to the target, and the iterations. RTCFR+ and MMD are judged by
their last iterates.
"""

import argparse
import statistics
from typing import Any

from holdem import SPOTS, cases, rivers
from measuring import hardware, print_row, use_cores

import tcfr
from tcfr import RegretMinimizer
from tcfr.cfr.catalogue import VARIANTS, variant_named

GENERAL = {
    "Kuhn": "kuhn",
    "Leduc": "leduc",
    "Goofspiel-5, open": "goofspiel(5, bids=open)",
    "Goofspiel-5": "goofspiel(5)",
    "Liar's dice, 5 sides": "liars_dice(sides=5)",
    "Battleship 2x2": "openspiel:battleship(board_width=2,board_height=2,ship_sizes=[2],"
    "ship_values=[2],num_shots=3,allow_repeated_shots=False)",
}
GENERAL_TARGET, GENERAL_CAP = 1e-4, 10_000
HOLDEM_TARGET, HOLDEM_CAP = "0.1%", 1_500


def seconds_each(game: Any, variant: RegretMinimizer) -> float:
    def timed(count: int) -> float:
        solution = tcfr.solve(game, variant, iterations=count, evaluate_every=count)
        return solution.seconds["iterate"] / count

    count = max(2, int(0.1 / timed(10)))
    return min(timed(count) for _ in range(3))


def compare(games: list[Any], variants: list[RegretMinimizer], **goal: Any) -> list[str]:
    """A cell for each variant. One that hits the cap is given the cap's time, and marked."""
    game, cells = tcfr.load_game(games[0]), []
    for variant in variants:
        iterate = "last" if isinstance(variant, tcfr.RTCFRPlus | tcfr.MMD) else "average"
        solutions = tcfr.solve_many(games, variant, iterate=iterate, **goal)
        count = statistics.geometric_mean(each.iterations for each in solutions)
        mark = ">" * any(each.stop_reason != "target" for each in solutions)
        cells.append(f"{mark}{count * seconds_each(game, variant):.2g} ({count:,.0f})")
    return cells


def table(columns: dict[str, list[Any]], variants: list[RegretMinimizer], **goal: Any) -> None:
    cells = [compare(games, variants, **goal) for games in columns.values()]
    print_row(["Rule", *columns], heading=True)
    for variant, *row in zip(variants, *cells, strict=True):
        print_row([variant.name if variant == type(variant)() else "The default", *row])
    print()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["general", "holdem"])
    parser.add_argument("--cores", type=int, default=1)
    arguments = parser.parse_args()
    use_cores(arguments.cores)
    if arguments.only != "holdem":
        games = {name: [tcfr.load_game(game)] for name, game in GENERAL.items()}
        table(
            games,
            [kind() for kind in VARIANTS.values()],
            target=GENERAL_TARGET,
            iterations=GENERAL_CAP,
        )
    if arguments.only != "general":
        # None of these spots was among those that the default's exponents were chosen on.
        default = variant_named(**tcfr.load_game(rivers(1)[0]).default_variant)
        spots = {"16 rivers": rivers(40)[24:]}
        variants = map(variant_named, ("cfr+", "dcfr", "dcfr+", "pcfr+", "pdcfr+"))
        table(spots, [*variants, default], target=HOLDEM_TARGET, iterations=HOLDEM_CAP)
        leading = [tcfr.DCFR(), tcfr.DCFRPlus(), default]
        table(spots, leading, target="0.01%", iterations=10 * HOLDEM_CAP)
        turns = [SPOTS["turn_monotone"], SPOTS["turn_two_tone"]] * 2
        flops = {"Ah8h3d": SPOTS["flop_rainbow_3bet"], "Qc7c5c": cases()["Flop, wide ranges"][0]}
        spots = {
            "4 turns": [
                t | {"board": r["board"][:8]} for t, r in zip(turns, rivers(4), strict=True)
            ],
            "2 flops": [flop | {"board": board} for board, flop in flops.items()],
        }
        table(spots, leading, target=HOLDEM_TARGET, iterations=HOLDEM_CAP)
    print(f"{hardware()}, cores: {arguments.cores}, float32")


if __name__ == "__main__":
    main()
