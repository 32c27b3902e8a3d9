"""What a user's rule costs beside the built-in one, and the memory of a gradient. On one core."""

import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
from measuring import hardware, in_fresh_process, peak_megabytes, print_row, use_cores

import tcfr


@dataclass(frozen=True)
class RegretMatchingPlus(tcfr.RegretMinimizer):
    gamma: float = 1.0

    def init(self, infosets: Any) -> Any:
        return infosets.zeros()

    def strategy(self, state: Any, infosets: Any) -> Any:
        return infosets.normalize(state)

    def update(self, state: Any, feedback: Any, infosets: Any) -> Any:
        return (state + feedback.regrets).clip(0)


def compare(name: str, work: Callable[[Any], object]) -> None:
    """The least of five calls, taken in turns. The first compiles."""
    seconds: dict[Any, list[float]] = {RegretMatchingPlus: [], tcfr.CFRPlus: []}
    for _ in range(5):
        for rule, times in seconds.items():
            started = time.perf_counter()
            work(rule)
            times.append(time.perf_counter() - started)
    own, built_in = map(min, seconds.values())
    print_row([name, f"{own:.3g}", f"{built_in:.3g}", f"{own / built_in:.2f}"])


def gradient_peak() -> float:
    game = tcfr.load_game("leduc").arrays()

    def nash_conv(gamma: Any) -> Any:
        rule = tcfr.DCFR(gamma=gamma).rule()
        state = tcfr.step(game, rule, tcfr.init_state(game, rule), 1000)
        return tcfr.strategy_values(game, tcfr.average_strategy(game, state)).gains.sum()

    jax.jit(jax.grad(nash_conv))(2.0).block_until_ready()
    return peak_megabytes()


def main() -> None:
    use_cores(1)
    if sys.argv[1:] == ["gradient"]:
        print(gradient_peak())
        return
    dice, leduc = tcfr.load_game("liars_dice"), tcfr.load_game("leduc")
    grid = {"gamma": [index / 16 for index in range(64)]}
    print_row(["Work", "Own rule, s", "Built in, s", "Ratio"], heading=True)
    compare("Liar's dice, 1,000 iterations", lambda rule: tcfr.solve(dice, rule))
    compare("Leduc, 64 settings", lambda rule: tcfr.sweep(leduc, grid, variant=rule))
    peak = in_fresh_process("gradient")
    print(f"\nReverse mode over 1,000 iterations of Leduc: {peak:.0f} MB at the peak")
    print(hardware())


if __name__ == "__main__":
    main()
