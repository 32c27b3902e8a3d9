"""tcfr as one library among others in a user's process."""

import logging
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tcfr
from tcfr.runs import store

POOL = """
import multiprocessing, sys, tcfr

def work(task):
    try:
        if task == "load":
            return tcfr.load("run").iterations
        if task == "evaluate":
            return round(tcfr.evaluate("kuhn", "uniform").nash_conv, 4)
        return tcfr.solve("kuhn", iterations=7)
    except tcfr.RunError as error:
        return error

if __name__ == "__main__":
    for method in sys.argv[1:]:
        if method == "parent":
            tcfr.solve("kuhn", iterations=3, out="run")
            continue
        with multiprocessing.get_context(method).Pool(1) as pool:
            tasks = ["solve", "evaluate", "load"]
            for result in pool.map_async(work, tasks).get(120):
                print(method, result)
"""


def test_threads_each_save_whole_checkpoints(tmp_path):
    def solve(number):
        options = {"iterations": 300, "checkpoint_every": 25, "keep": 20}
        return tcfr.solve("kuhn", tcfr.DCFR(gamma=number), out=tmp_path / str(number), **options)

    with ThreadPoolExecutor(4) as pool:
        solutions = list(pool.map(solve, range(4)))
        steps = [(number, step) for number in range(4) for step in range(25, 301, 25)]
        loaded = list(pool.map(lambda own: tcfr.load(tmp_path / str(own[0]), own[1]), steps))
    assert [each.iterations for each in loaded] == [step for _, step in steps]
    for number, solution in enumerate(solutions):
        alone = tcfr.solve("kuhn", tcfr.DCFR(gamma=number), iterations=300)
        for each in (solution, loaded[12 * number + 11]):
            np.testing.assert_array_equal(each.state.regrets[0][0], alone.state.regrets[0][0])


def test_a_checkpoint_that_lacks_an_array_is_not_kept(tmp_path, monkeypatch):
    tcfr.solve("kuhn", iterations=5, out=tmp_path, keep=1)
    save = store._orbax().save
    with monkeypatch.context() as patch:
        patch.setattr(
            store._orbax(),
            "save",
            lambda path, arrays, **more: save(path, dict([*arrays.items()][1:]), **more),
        )
        with pytest.raises(tcfr.RunError, match="without some of its arrays"):
            tcfr.solve("kuhn", iterations=9, out=tmp_path, keep=1)
    assert tcfr.load(tmp_path).iterations == 5
    assert tcfr.solve("kuhn", iterations=9, out=tmp_path).iterations == 9


def test_saving_leaves_hooks_and_loggers_alone_even_when_it_fails(tmp_path, monkeypatch):
    def settings():
        loggers = map(logging.getLogger, ("absl", "asyncio"))
        return sys.unraisablehook, [(own.disabled, own.level, [*own.filters]) for own in loggers]

    def fail(*arguments, **more):
        seen.append(settings())
        raise OSError("no room")

    monkeypatch.setattr(store._orbax(), "save", fail)
    seen = [settings()]
    with pytest.raises(tcfr.RunError, match="no room"):
        tcfr.solve("kuhn", iterations=2, out=tmp_path)
    assert seen == [settings()] * 2


def test_spawned_workers_solve_and_forked_ones_say_why_they_cannot(tmp_path):
    (tmp_path / "pool.py").write_text(POOL)
    command = [sys.executable, "pool.py", "fork", "parent", "fork", "spawn"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
    lines = done.stdout.splitlines()
    assert len(lines) == 9, done.stderr
    for solved, value in (lines[:2], lines[6:8]):  # a fork is sound until JAX has started
        assert "Solution(game='kuhn', iterations=7" in solved
        assert value.endswith(" 0.9167")
    assert all('get_context("spawn")' in line for line in lines[3:6])
    assert lines[8] == "spawn 3"


@pytest.mark.parametrize(
    ("game", "options"),
    [
        ("kuhn", {"sampling": "external", "traversals": 8}),
        ("kuhn", {"method": "blueprint"}),
        ("holdem('Qs9h7d5c4s', 10, 10, 'AA', 'KK', river={'bet': 'a'})", {}),
    ],
)
def test_games_solutions_and_errors_cross_between_processes(game, options):
    game = pickle.loads(pickle.dumps(tcfr.load_game(game)))
    solution = tcfr.solve(game, iterations=2, **options)
    copy = pickle.loads(pickle.dumps(tcfr.Interrupted([solution], 2))).solutions[0]
    assert copy.policy.to_dict() == solution.policy.to_dict()
