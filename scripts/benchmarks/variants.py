"""Which variant reaches a target soonest: the check behind the defaults.

A sweep finds each variant's iterations to the target. Times per iteration come from lone runs,
since a sweep's settings share theirs. A cell has the seconds to the target, and the iterations.
"""

import argparse
import statistics
from typing import Any

from general import GAMES
from holdem import SPOTS, cases, rivers
from measuring import hardware, print_row, use_cores

import tcfr
from tcfr.cfr.variants import VARIANTS, Variant, variant_named

GENERAL = {
    "Kuhn": "kuhn",
    "Leduc": "leduc",
    "Limit poker, 10 cards": "openspiel:universal_poker(betting=limit,numPlayers=2,numRounds=2,"
    "blind=1 1,raiseSize=2 4,firstPlayer=1 1,maxRaises=3 3,numSuits=2,numRanks=5,numHoleCards=1,"
    "numBoardCards=0 1)",
    "Goofspiel-4, random": "goofspiel(4, prizes=random)",
    "Goofspiel-5": "goofspiel(5)",
    "Liar's dice": "liars_dice",
    "Liar's dice, 2 x 3 sides": "liars_dice(dice=2, sides=3)",
    "Battleship 3x2": f"openspiel:{GAMES['Battleship 3x2']}",
}
GENERAL_TARGET, GENERAL_CAP = 1e-4, 20_000
HOLDEM_TARGET, HOLDEM_CAP = "0.1%", 1_500


def seconds_each(game: Any, variant: Variant, count: int) -> float:
    runs = (tcfr.solve(game, variant, iterations=count, evaluate_every=count) for _ in range(3))
    return min(run.seconds["iterate"] for run in runs) / count


def compare(name: str, games: list[Any], variants: list[Variant], **goal: Any) -> list[float]:
    """Print a row. A variant that hits the cap is given the cap's time, and marked."""
    solutions = tcfr.sweep(games, variants, **goal)
    by_variant = [solutions[index :: len(variants)] for index in range(len(variants))]
    iterations = [statistics.geometric_mean(s.iterations for s in own) for own in by_variant]
    game = tcfr.load_game(games[0])
    count = max(2, int(0.5 / seconds_each(game, tcfr.DCFR(), 2)))
    cost = [seconds_each(game, variant, count) for variant in (tcfr.DCFR(), tcfr.PDCFRPlus())]
    times = [n * cost[variant.predictive] for n, variant in zip(iterations, variants, strict=True)]
    marks = (">" * any(s.stop_reason != "target" for s in own) for own in by_variant)
    cells = zip(marks, times, iterations, strict=True)
    print_row([name, *(f"{mark}{time:.3g} ({n:,.0f})" for mark, time, n in cells)])
    return times


def table(rows: dict[str, list[Any]], variants: list[Variant], **goal: Any) -> None:
    names = (own.name if own == type(own)() else "The default" for own in variants)
    print_row(["Game", *names], heading=True)
    times = [compare(name, games, variants, **goal) for name, games in rows.items()]
    print_row(["Total", *(f"{sum(own):.3g}" for own in zip(*times, strict=True))])
    ratios = [[time / min(row) for time in row] for row in times]
    means = map(statistics.geometric_mean, zip(*ratios, strict=True))
    print_row(["Typical ratio to the best", *(f"{mean:.2f}" for mean in means)])
    print()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["general", "holdem"])
    parser.add_argument("--cores", type=int, default=2)
    arguments = parser.parse_args()
    use_cores(arguments.cores)
    variants = [preset() for name, preset in VARIANTS.items() if name not in ("cfr", "linear")]
    if arguments.only != "holdem":
        games = {name: [tcfr.load_game(game)] for name, game in GENERAL.items()}
        table(games, variants, target=GENERAL_TARGET, iterations=GENERAL_CAP)
    if arguments.only != "general":
        # None of these spots was among those that the default's exponents were chosen on.
        default = variant_named(**tcfr.load_game(rivers(1)[0]).default_variant)
        spots = {"16 rivers": rivers(40)[24:]}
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
