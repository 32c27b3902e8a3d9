"""How far each pass of an update is from the time that moving its bytes takes.

A pass must read its inputs and write its results once, with a 4-byte index for each row or term.
Its floor is the time of a kernel that only streams as many bytes, from whichever cache they fit in.
A whole iteration must read every table and write it back, and read each player's regrets once more
for the other. Its floor is likewise that stream's.
"""

import argparse
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from holdem import SPOTS
from jax import lax
from measuring import hardware, print_row, use_cores

import tcfr
from tcfr.cfr.feedback import Feedback
from tcfr.cfr.rule import RegretTables, Step
from tcfr.runtime.compiling import compile_for
from tcfr.runtime.xla import map_leaves, materialise

GAMES: dict[str, Any] = {
    "Liar's dice": "liars_dice",
    "Turn, two suits": SPOTS["turn_two_tone"],
    "Flop, narrow ranges": SPOTS["flop_rainbow_3bet"],
}
STREAMED = 10**5, 10**6, 10**7, 10**9
ROUND_SECONDS = 0.1
WORD = 4


class Pass(NamedTuple):
    name: str
    function: Callable[..., Any]  # of `shared` and then `own`
    shared: Any
    own: tuple[Any, ...]  # one board's
    words: int  # that it must move


def best_seconds(repeat: Callable[[int], object]) -> float:
    def timed(count: int) -> float:
        started = time.perf_counter()
        repeat(count)
        return (time.perf_counter() - started) / count

    count = 1
    while timed(count) * count < ROUND_SECONDS:
        count *= 2
    return min(timed(count) for _ in range(5))


def seconds_of(program: Callable[..., Any], *inputs: Any) -> float:
    """Of one round of `program`, whose first argument counts its rounds."""
    count, *placed = jax.device_put((np.int32(0), *inputs), jax.devices()[0])
    compiled = compile_for(program, count, *placed)
    return best_seconds(lambda n: jax.block_until_ready(compiled(np.int32(n), *placed)))  # type: ignore[no-untyped-call]


def floor_seconds(size: int) -> float:
    """To read half of `size` bytes and write them back."""

    def stream(count: Any, numbers: Any) -> Any:
        return lax.fori_loop(0, count, lambda _, own: 1 - own, numbers)

    count = jax.device_put(np.int32(0), jax.devices()[0])
    held = [jax.device_put(np.ones(size // (2 * WORD), np.float32), jax.devices()[0])]
    compiled = compile_for(stream, count, *held, donate=1)
    return best_seconds(
        lambda n: held.append(compiled(np.int32(n), held.pop()).block_until_ready())
    )


def pass_seconds(each: Pass, boards: int) -> float:
    def once(shared: Any, own: Any) -> Any:
        if boards == 1:
            return each.function(shared, *own)
        return jax.vmap(lambda one: each.function(shared, *one))(own)

    def repeated(count: Any, *inputs: Any) -> Any:
        # Tied to the last result, or XLA would lift the pass out of the loop.
        def again(_: Any, carry: Any) -> Any:
            inputs = materialise(carry)[0]
            return inputs, once(*inputs)

        return lax.fori_loop(0, count, again, (inputs, map_leaves(jnp.zeros_like, shapes)))[1]

    own = map_leaves(lambda leaf: np.stack([leaf] * boards), each.own) if boards > 1 else each.own
    shapes = jax.eval_shape(once, each.shared, own)
    return seconds_of(repeated, each.shared, own)


def passes(arrays: Any) -> Iterator[Pass]:
    """Player 0's, at one outcome of the last stage."""
    stage, draw = arrays.stages[-1], np.random.default_rng(0)
    tree, payoff = stage.treeplexes[0], stage.payoff

    def rows(count: int, player: int = 0) -> Any:
        return draw.random((count, *arrays.hand_weights[player].shape), np.float32)

    table, roots = rows(tree.num_sequences), rows(tree.num_roots)
    reach = tuple(
        rows(own.num_sequences + own.num_roots + 1, p) for p, own in enumerate(stage.treeplexes)
    )
    cells, index = table.size, tree.num_sequences
    yield Pass("regret matching", type(tree).regret_matching, tree, (table,), 2 * cells + index)
    yield Pass("down", type(tree).realisation_plan, tree, (table, roots), 2 * cells + index)

    def values(operator: Any, reach: Any, outcome: Any) -> Any:
        return operator(0, reach, outcome)

    if stage.deal is None:
        terms = jax.tree.leaves((payoff.packets[0], payoff.blocks[0]))
        words = sum(leaf.size for leaf in terms) + sum(own.size for own in reach)
        yield Pass("payoffs", values, payoff, (reach, None), words)
    else:
        own = reach, map_leaves(lambda leaf: leaf[0], stage.outcomes)
        hands = sum(weights.size for weights in arrays.hand_weights)
        for name, kept, gone in (("folds", "fold", "showdown"), ("showdowns", "showdown", "fold")):
            words = (np.count_nonzero(getattr(payoff, kept)[0].amounts) + 3) * hands
            yield Pass(name, values, payoff._replace(**{gone: None}), own, int(words))
    yield Pass("up", type(tree).expected_values, tree, (table, reach[0]), 4 * cells + index)
    tables = RegretTables(table, table, None, table if stage.deal is None else None)
    step = map_leaves(jnp.asarray, tcfr.DCFR().rule()).at(jnp.int32(9))
    words = (2 * len(jax.tree.leaves(tables)) + 3) * cells
    feedback = Feedback(regrets=table, plan=table, magnitudes=table)
    yield Pass(
        "update",
        lambda fixed, *rest: Step.update(*fixed, *rest),
        (step, tree),
        (tables, feedback),
        words,
    )


def print_figures(game: str, name: str, size: int, seconds: float) -> None:
    floor = floor_seconds(size)
    figures = f"{size / 1e3:,.0f}", f"{floor * 1e6:,.1f}", f"{seconds * 1e6:,.1f}"
    print_row([game, name, *figures, f"{seconds / floor:.1f}x"])


def measure(name: str) -> None:
    game = tcfr.load_game(GAMES[name])
    arrays = game.arrays()
    boards = arrays.stages[-1].deal.chunk if arrays.stages[-1].deal else 1
    for each in passes(arrays):
        print_figures(name, each.name, WORD * each.words * boards, pass_seconds(each, boards))
        name = ""
    count = 10 if game.has_hands else 1000
    solution = tcfr.solve(game, "dcfr", iterations=count, evaluate_every=count, kernel="jax")
    state = solution.state
    size = sum(table.nbytes for table in jax.tree.leaves((state.regrets, state[1:], state[1:])))
    if not game.has_hands:  # its terms are read in every iteration too
        size += sum(leaf.nbytes for leaf in jax.tree.leaves(arrays.stages[0].payoff))
    print_figures("", "a whole iteration", size, solution.seconds["iterate"] / count)


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    use_cores(1)
    print_row(["Game", "Pass", "kB", "Floor, µs", "Measured, µs", "Ratio"], heading=True)
    for name in GAMES:
        measure(name)
    rates = (
        f"{size / floor_seconds(size) / 1e9:.0f} GB/s over {size / 1e6:g} MB" for size in STREAMED
    )
    print(f"\nA stream runs at {', '.join(rates)}. {hardware()}, one core")


if __name__ == "__main__":
    main()
