"""All that the owner of a GPU should run: its answers, its speed, and every method once.

It prints as it goes, and starts nothing new after 7 minutes. Without an accelerator it rehearses at
a small size, with an accelerator's layout on the CPU; those times say nothing about a GPU.
"""

import argparse
import json
import os
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from holdem import SPOTS, Spot, cases, rivers
from measuring import hardware, print_row
from nim import Nim

import tcfr
from tcfr.backends.solver import Solver
from tcfr.backends.xla.backend import XlaPlan
from tcfr.backends.xla.shapes import BatchShape
from tcfr.cfr.problem import ExactProblem
from tcfr.form.compiled import table_cells
from tcfr.runtime.memory import release_memory
from tcfr.runtime.xla import STRIDE
from tcfr.simulators.board import BoardGame

_PUBLISHED = Path(__file__).parents[2] / "tests/data/benchmark_spots.json"
_TARGETS = {"pio_3bet_fast": "0.1%", "gtopen_rainbow": "0.3%"}
_FLOOR_BYTES = 16  # a regret and an average, each read and written once
_LAST_START = 7 * 60  # seconds
_AGREEMENT = 1e-5  # of a table's largest entry
_SMALL_RANGES = {"oop_range": "AA,76s", "ip_range": "QQ"}

Row = list[str]
Part = tuple[str, Callable[[], Row]]


class Disagreement(Exception):
    """The device has given a wrong answer."""


def bandwidth(small: bool) -> float:
    """Bytes read and written in a second, by an update in place of an array that fits no cache."""
    array = jnp.zeros(2**22 if small else 2**28, jnp.float32)
    update, rates = jax.jit(lambda own: own + 1, donate_argnums=0), []
    for _ in range(6):
        started = time.perf_counter()
        for _ in range(10):
            array = update(array)
        array.block_until_ready()
        rates.append(20 * array.nbytes / (time.perf_counter() - started))
    return statistics.median(rates)


def agreement(name: Any) -> Row:
    """One iteration in float32 from a random state, against the CPU's layout on the CPU."""
    game, draw = tcfr.load_game(name), np.random.default_rng(0)
    regrets, averages = (
        tuple(tuple(draw.uniform(0.5, 1, shape) for shape in own) for own in game.table_shapes())
        for _ in range(2)
    )
    residuals = None if game.has_hands else jax.tree.map(np.zeros_like, averages)
    start, found = tcfr.State(6, regrets, averages, None, residuals), []
    for layout, device in ("gpu", jax.devices()[0]), ("cpu", jax.devices("cpu")[0]):
        problem = ExactProblem(game, tcfr.DCFR(), "float32", 10)
        solver = Solver([problem], [start], XlaPlan(BatchShape(game.sizes(layout), (device,))))
        solver.advance([1])
        found.append(jax.tree.leaves(solver.snapshot(0)[1:3]))
    gap = max(abs(a - b).max() / abs(b).max() for a, b in zip(*found, strict=True))
    if not gap <= _AGREEMENT:
        raise Disagreement(f"the tables differ by {gap:.1e} of their largest entry")
    return [f"agrees with the CPU to {gap:.1e}"]


def resuming(spot: Spot) -> Row:
    with tempfile.TemporaryDirectory() as folder:
        tcfr.solve(spot, iterations=25, out=folder)
        both = tcfr.solve(spot, iterations=50, out=folder), tcfr.solve(spot, iterations=50)
        tables = zip(*(jax.tree.leaves(each.state) for each in both), strict=True)
        if not all(np.array_equal(*pair) for pair in tables):
            raise Disagreement("a resumed run differs from an uninterrupted one")
    return ["resumes bit for bit"]


def solved(games: list[Any], **goal: Any) -> list[tcfr.Solution]:
    return tcfr.solve_many(games, **goal) if games[1:] else [tcfr.solve(games[0], **goal)]


def speed(names: list[Any], rate: float, seconds: float, target: str | None = None) -> Row:
    """An iteration's time beside its floor; and, once compiled, the time to reach `target`."""
    games = [tcfr.load_game(name) for name in names]
    first = solved(games, iterations=STRIDE, evaluate_every=STRIDE)[0].seconds
    count = STRIDE * min(max(int(seconds / first["iterate"]), 1), 1000)
    each = solved(games, iterations=count, evaluate_every=count)[0].seconds["iterate"] / count
    regrets = sum(table_cells(game, None) for game in games)
    floor, reached = _FLOOR_BYTES * regrets / rate, ""
    if target:
        started, solutions = time.perf_counter(), solved(games, target=target)
        whole, spent = time.perf_counter() - started, solutions[0].seconds
        solving = spent["iterate"] + spent["evaluate"]
        reached = f"{target} in {solving:.3g} s; {whole:.3g} s with laying out and reading back"
        if games[1:]:
            reached += f"; {len(games) / solving:,.0f} and {len(games) / whole:,.0f} a second"
        else:
            reached += f"; {solutions[0].iterations} iterations, value {solutions[0].values[0]:.2f}"
    times = f"{first['jit']:.1f}", f"{1e3 * each:.3g}", f"{1e3 * floor:.2g}"
    return [f"{regrets:,}", *times, f"{each / floor:,.1f}", reached]


def method(game: Any, small: bool, **options: Any) -> Row:
    solution = tcfr.solve(game, evaluate_deals=30 if small else 1000, **options)
    if solution.exploitability is None:
        result = str(solution.lower_bound or solution.loss)
    elif solution.exploitability < (uniform := tcfr.evaluate(game, "uniform").exploitability or 0):
        result = f"exploitability {solution.exploitability:.3g}"
    else:
        raise Disagreement(
            f"{solution.exploitability:.3g} is no better than uniform's {uniform:.3g}"
        )
    spent = solution.seconds
    return [f"{solution.iterations:,}", f"{spent['jit']:.1f}", f"{spent['iterate']:.2f}", result]


def checks(small: bool) -> Iterator[Part]:
    turn = SPOTS["turn_two_tone"] | (_SMALL_RANGES if small else {})
    yield "Leduc", partial(agreement, "leduc")
    yield "Turn, two suits", partial(agreement, turn)
    yield "Turn, saved half-way", partial(resuming, turn)


def timings(small: bool, rate: float) -> Iterator[Part]:
    timed, known = partial(speed, rate=rate, seconds=0.05 if small else 1.0), cases()
    yield "Leduc", partial(timed, ["leduc"])
    if small:
        yield "4 rivers", partial(timed, [own | _SMALL_RANGES for own in rivers(4)], target="0.5%")
        return
    for name, spot in json.loads(_PUBLISHED.read_text())["spots"].items():
        yield name, partial(timed, [spot["game"]], target=_TARGETS[name])
    yield "Liar's dice", partial(timed, ["liars_dice"])
    yield "256 rivers", partial(timed, known["256 rivers"], target="0.5%")
    for name in ("Turn, two suits", "Flop, narrow ranges", "Flop, wide ranges"):
        yield name, partial(timed, known[name])


def methods(small: bool) -> Iterator[Part]:
    """At a device's own default sizes, unless they are `small`."""

    def run(game: Any, less: dict[str, Any], **options: Any) -> Callable[[], Row]:
        return partial(method, game, small, **options | (less if small else {}))

    few = {"traversals": 64}
    tiny = few | {"hidden": [16], "batch_size": 64, "buffer_size": 10_000, "steps": 16}
    hashed, lookahead = "kuhn" if small else "royal_holdem", {"resolve_iterations": 50}
    yield "sampled", run(hashed, few, sampling="external", iterations=10)
    yield "deep", run("kuhn" if small else "leduc", tiny, method="deep", iterations=20)
    yield "blueprint", run("leduc", {}, method="blueprint", iterations=100)
    yield "self_play", run(BoardGame(Nim()), {"episodes": 8}, method="self_play", iterations=20)
    examples = {"buckets": 6, "samples": 64, "steps": 100, "evaluate_every": 1000}
    yield "resolve", run("leduc", {}, method="resolve", **examples | lookahead)


def report(titles: Row, parts: Iterator[Part], deadline: float) -> list[str]:
    """Print a table, a row at a time. Returns the parts that failed, which stop no other."""
    print()
    print_row(titles, heading=True)
    failed = []
    for name, part in parts:
        try:
            cells = part() if time.monotonic() < deadline else ["not run: out of time"]
        except (Disagreement, tcfr.TcfrError, jax.errors.JaxRuntimeError) as error:
            is_too_large = isinstance(error, tcfr.TooLargeError)
            cause = str(error).partition("\n")[0]
            cells = [f"{'not run' if is_too_large else 'FAILED'}: {cause}"]
            failed += [name] * (not is_too_large)
        print_row([name, *cells])
        release_memory()
    return failed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true", help="rehearse, even on an accelerator")
    parser.add_argument("--full", action="store_true", help="the real sizes, even on a CPU")
    arguments, started = parser.parse_args(), time.monotonic()
    on_cpu = jax.default_backend() == "cpu"
    small = arguments.small or (on_cpu and not arguments.full)
    deadline = started + _LAST_START
    print(f"{hardware()}, float32" + ". No accelerator: this is a rehearsal." * on_cpu, flush=True)
    rate = bandwidth(small)
    print(f"Measured bandwidth: {rate / 1e9:,.0f} GB/s", flush=True)
    failed = report(["Check", "Result"], checks(small), deadline)
    os.environ["TCFR_LAYOUT"] = "gpu"
    titles = ["Work", "Regrets", "Compiling, s", "Iteration, ms", "Floor, ms", "Over it", "Target"]
    failed += report(titles, timings(small, rate), deadline)
    titles = ["Method", "Iterations", "Compiling, s", "Iterating, s", "Result"]
    failed += report(titles, methods(small), deadline)
    print(f"\nThe floor is {_FLOOR_BYTES} bytes a regret at the measured bandwidth.")
    print(f"In all: {time.monotonic() - started:.0f} s.")
    if failed:
        raise SystemExit(f"Failed: {', '.join(failed)}.")


if __name__ == "__main__":
    main()
