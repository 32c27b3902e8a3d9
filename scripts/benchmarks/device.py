"""All that the owner of a GPU should run: its answers, its speed, and every method once.

Name parts to run only those. The first two are the CUDA kernel's agreement and time. It prints as
it goes, and starts nothing new after 7 minutes. Without an accelerator it rehearses at a small
size, with the kernel in its emulator; those times say nothing about a GPU.
"""

import argparse
import json
import os
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import tomli_w
from holdem import SPOTS, Spot, cases, rivers
from measuring import hardware, print_row
from nim import Nim

import tcfr
from tcfr.backends.choosing import plan_problems
from tcfr.backends.solver import Solver
from tcfr.backends.xla.backend import XlaPlan
from tcfr.backends.xla.shapes import BatchShape
from tcfr.cfr.problem import ExactProblem
from tcfr.form.compiled import CompiledGame, table_cells
from tcfr.runtime.hardware import find_hardware
from tcfr.runtime.memory import release_memory
from tcfr.runtime.xla import STRIDE
from tcfr.simulators.board import BoardGame
from tcfr_games.holdem import solve_arrays

_DATA = json.loads((Path(__file__).parents[2] / "tests/data/benchmark_spots.json").read_text())
_PUBLISHED = {name: spot["game"] for name, spot in _DATA["spots"].items()}
_FLOOR_BYTES = 16  # a regret and an average, each read and written once
_LAST_START = 7 * 60  # seconds
_AGREEMENT = 1e-5  # of a table's largest entry
_SMALL_RANGES = {"oop_range": "AA,76s", "ip_range": "QQ"}

Row = list[str]
Part = tuple[str, Callable[[], Row]]


class Disagreement(Exception):
    """The device has given a wrong answer."""


@cache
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


def agreement(name: Any, kernel: str = "auto", compress: bool = False) -> Row:
    """One iteration in float32 from a random state, against the JAX program on the CPU."""
    game, draw = tcfr.load_game(name), np.random.default_rng(0)
    regrets, averages = (
        tuple(tuple(draw.integers(64, 128, shape) / 128 for shape in own) for own in shapes)
        for shapes in [game.table_shapes()] * 2
    )
    residuals = None if game.has_hands else jax.tree.map(np.zeros_like, averages)
    start, problem = tcfr.State(6, regrets, averages, None, residuals), problem_of(game, compress)
    ((plan, _),) = plan_problems([problem], find_hardware(most=1, kernel=kernel))
    solvers = [
        Solver([problem], [start], each)
        for each in (plan, XlaPlan(BatchShape(game.sizes("cpu"), (jax.devices("cpu")[0],))))
    ]
    for solver in solvers:
        solver.advance([1])
    ours, theirs = (jax.tree.leaves(each.snapshot(0, copy=True)[1:3]) for each in solvers)
    # A kernel keeps nothing for a hand that holds a card of the board, and its average is then 0.
    is_live = [table != 0 for table in ours[len(ours) // 2 :]] * 2
    gaps = (
        abs(np.float32(a) - b)[live].max() / np.float32(abs(b).max())
        for a, b, live in zip(ours, theirs, is_live, strict=True)
    )
    if not (gap := np.max(list(gaps))) <= (2**-7 if compress else _AGREEMENT):
        raise Disagreement(f"the tables differ by {gap:.1e} of their largest entry")
    return [f"{solvers[0].backend.name} agrees with the CPU to {gap:.1e}"]


def problem_of(game: CompiledGame, compress: bool) -> ExactProblem:
    return ExactProblem(game, tcfr.DCFR(), "float32", 10, compress=compress)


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


def speed(names: list[Any], small: bool, target: str | float | None = None, **options: Any) -> Row:
    """An iteration's time beside its floor; and, once compiled, the time to reach `target`."""
    games = [tcfr.load_game(name) for name in names]
    goal = {"target": target} if target else {"iterations": STRIDE * (1 if small else 10)}
    first = solved(games, iterations=1, **options)[0].seconds
    spent = (solutions := solved(games, **goal, **options))[0].seconds
    count, regrets = max(each.iterations for each in solutions), sum(map(table_cells, games))
    done = sum(
        each.iterations * table_cells(game) for each, game in zip(solutions, games, strict=True)
    )
    each, floor = spent["iterate"] * regrets / done, _FLOOR_BYTES * regrets / bandwidth(small)
    reached, solving = "", spent["iterate"] + spent["evaluate"]
    if target:
        reached = f"{target} in {solving:.3g} s, {count} iterations"
        reached += (
            f", {len(games) / solving:,.0f} a second"
            if games[1:]
            else f", value {solutions[0].values[0]:.2f}"
        )
    floor /= 1 + options.get("compress", False)
    times = f"{first['build'] + first['jit']:.2f}", f"{1e3 * each:.3g}", f"{1e3 * floor:.2g}"
    return [solutions[0].environment["kernel"], f"{regrets:,}", *times, reached]


def arrays(sizes: dict[str, str], count: int, target: str) -> Row:
    """Rivers with random boards, chips and full ranges, from arrays to arrays."""
    draw = np.random.default_rng(0)
    boards = draw.permuted(np.tile(np.arange(52), (count, 1)), axis=1)[:, :5]
    chips, rates = (draw.integers(500, 1500, count), draw.integers(3000, 10_000, count)), []
    ranges = draw.uniform(0.001, 1, (count, 2, 1326))
    for _ in range(2):
        started = time.perf_counter()
        found = solve_arrays(boards, *chips, ranges, river=sizes, target=target)
        rates.append(f"{count / (time.perf_counter() - started):,.0f}")
    return [f"{count:,}", f"{found.iterations.mean():.0f}", *rates]


def process(*command: str) -> Row:
    """A whole process, twice; and the last line that it prints."""
    seconds = []
    for _ in range(2):
        with tempfile.TemporaryDirectory() as folder:
            started, words = (
                time.perf_counter(),
                [word.replace("{out}", folder) for word in command],
            )
            done = subprocess.run(words, capture_output=True, text=True)
            seconds.append(f"{time.perf_counter() - started:.2f}")
        if done.returncode:
            raise Disagreement(f"status {done.returncode}: {done.stderr.strip()[-200:]}")
    return [*seconds, done.stdout.strip().rpartition("\n")[2][:120]]


def tcfr_process(config: dict[str, Any]) -> Row:
    with tempfile.NamedTemporaryFile(suffix=".toml") as file:
        Path(file.name).write_text(tomli_w.dumps(config))
        return process(sys.executable, "-m", "tcfr", "run", file.name, "--out={out}/run")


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
    # With one card of each suit on the board, no hands are isomorphic, so any state will do.
    turn = SPOTS["turn_two_tone"] | {"board": "Td9c6hQs"} | (_SMALL_RANGES if small else {})
    yield "Turn", partial(agreement, turn)
    yield "Turn, 16-bit tables", partial(agreement, turn, compress=True)
    yield "Turn, saved half-way", partial(resuming, turn)


def headline(small: bool) -> Iterator[Part]:
    if small:
        yield "4 rivers", partial(speed, [own | _SMALL_RANGES for own in rivers(4)], small, "0.5%")
    else:
        yield "gtopen_rainbow", partial(speed, [_PUBLISHED["gtopen_rainbow"]], small, "0.3%")


def bulk(small: bool) -> Iterator[Part]:
    count, target = (2, "5%") if small else (20_000, "0.5%")
    yield "One bet, and all-in", partial(arrays, {"bet": "75%", "raise": "a"}, count, target)
    for name in ("river_srp_btn_bb", "river_full_ranges"):
        yield f"As {name}", partial(arrays, SPOTS[name]["river"], count, target)


def whole_hands(small: bool) -> Iterator[Part]:
    game = "leduc(ranks=4)" if small else "flop_holdem"
    yield game, partial(speed, [game], small, 0.1)  # chips, which is 1 mbb in flop hold'em


def processes(small: bool, peer: str | None) -> Iterator[Part]:
    spot = SPOTS["turn_two_tone"] | _SMALL_RANGES if small else _PUBLISHED["gtopen_rainbow"]
    config = {"game": spot, "solver": {"target": "0.3%"}, "run": {"save": "no_rivers"}}
    yield "tcfr, saving no rivers", partial(tcfr_process, config)
    if peer:
        yield "The peer", partial(process, *shlex.split(peer))


def other_spots(small: bool) -> Iterator[Part]:
    if small:
        yield "Turn", partial(speed, [SPOTS["turn_two_tone"] | _SMALL_RANGES], small)
        return
    large = partial(speed, [_PUBLISHED["gtopen_rainbow"]], small, "0.3%")
    yield "gtopen_rainbow, 16-bit tables", partial(large, compress=True)
    yield "pio_3bet_fast", partial(speed, [_PUBLISHED["pio_3bet_fast"]], small, "0.1%")
    for name, spots in cases().items():
        yield name, partial(speed, spots, small, "0.1%")


def by_xla(small: bool) -> Iterator[Part]:
    device, turn = jax.default_backend(), SPOTS["turn_two_tone"] | (_SMALL_RANGES if small else {})
    yield "Leduc, one step", lambda: ["", "", "", "", "", *agreement("leduc")]
    yield (
        "Turn, one step",
        lambda: ["", "", "", "", "", *agreement(turn | {"board": "Td9c6hQs"}, "jax")],
    )
    for name in ("leduc", "liars_dice")[: 2 - small]:
        for where in dict.fromkeys((device, "cpu")):
            yield f"{name} on the {where}", partial(speed, [name], small, device=where)
    if not small:
        yield (
            "gtopen_rainbow",
            partial(speed, [_PUBLISHED["gtopen_rainbow"]], small, "0.3%", kernel="jax"),
        )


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
    timed = [
        "Work",
        "Kernel",
        "Regrets",
        "Laying out and compiling, s",
        "Iteration, ms",
        "Floor, ms",
        "Target",
    ]
    tables: dict[str, tuple[Row, Callable[[bool], Iterator[Part]]]] = {
        "agreement": (["Check", "Result"], checks),
        "flop": (timed, headline),
        "rivers": (["Sizes", "Rivers", "Iterations", "A second, at first", "Later"], bulk),
        "whole_hands": (timed, whole_hands),
        "process": (
            ["Whole process", "First, s", "Second, s", "Prints"],
            lambda small: processes(small, arguments.peer),
        ),
        "spots": (timed, other_spots),
        "xla": (timed, by_xla),
        "methods": (["Method", "Iterations", "Compiling, s", "Iterating, s", "Result"], methods),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(tables))
    parser.add_argument("--small", action="store_true", help="rehearse, even on an accelerator")
    parser.add_argument("--full", action="store_true", help="the real sizes, even on a CPU")
    parser.add_argument(
        "--peer", help="a command that solves gtopen_rainbow to 0.3%%, for `process`"
    )
    arguments, started = parser.parse_args(), time.monotonic()
    for name in set(arguments.parts) - tables.keys():
        parser.error(f"there is no part {name}. Choose from {', '.join(tables)}.")
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # `process` shares the card
    on_cpu = jax.default_backend() == "cpu"
    small, failed = arguments.small or (on_cpu and not arguments.full), []
    if on_cpu:
        os.environ["TCFR_LAYOUT"] = "gpu"
    print(f"{hardware()}, float32" + ". No accelerator: this is a rehearsal." * on_cpu, flush=True)
    for name in arguments.parts or tables:
        titles, parts = tables[name]
        failed += report(titles, parts(small), started + _LAST_START)
    print(f"\nThe floor is {_FLOOR_BYTES} bytes a regret at the measured bandwidth,")
    print(f"which is {bandwidth(small) / 1e9:,.0f} GB/s.")
    print(f"In all: {time.monotonic() - started:.0f} s.")
    if failed:
        raise SystemExit(f"Failed: {', '.join(failed)}.")


if __name__ == "__main__":
    main()
