"""Means over boards count card removal, and no mean is given over no hands."""

from itertools import product
from pathlib import Path

import numpy as np
import pytest

import tcfr
from tcfr_games.holdem import parse_range, report, result_at
from tests.study.spots import RIVER, mean_evs

SPOT = RIVER | {"oop_range": "AA,KK:0.5,AK,76s", "ip_range": "AQ,KQs,QQ:0.3"}
ROWS = [("AsAd5h3c2d", 1), ("Kd8s5h3c2d", 2), ("Jd9s4h3c2d", 0.5)]


def counted_matchups(board):
    ranges = (parse_range(SPOT[key]).items() for key in ("oop_range", "ip_range"))
    total = 0
    for (first, weight), (second, other) in product(*ranges):
        cards = first + second + board
        total += weight * other * (len({cards[i : i + 2] for i in range(0, 18, 2)}) == 9)
    return total


@pytest.mark.parametrize("in_file", [False, True])
def test_rows_that_differ_only_in_their_board_are_weighed_by_their_matchups(in_file, command):
    spot = SPOT
    if in_file:
        Path("range.txt").write_text(SPOT["oop_range"])
        spot = SPOT | {"oop_range": "range.txt"}
    games = [spot | {"board": board, "weight": w, "label": board[0]} for board, w in ROWS]
    solutions = tcfr.solve_many(games, iterations=20, out="run")
    masses = np.array([weight * counted_matchups(board) for board, weight in ROWS])
    mean = np.average([solution.values[0] for solution in solutions], weights=masses)
    columns = report("run")
    assert (columns["weight"], columns["share"]) == (
        [1, 2, 0.5],
        pytest.approx(masses / sum(masses)),
    )
    assert columns.mean["oop_ev"] == pytest.approx(mean, rel=1e-5)
    assert report("run", by="category").mean["oop_ev"] == pytest.approx(mean, rel=1e-5)
    assert f"{mean:.6g}" in command("show", "run")[1].partition("mean of 3")[2]
    masses *= [result_at(solution, "a").reach for solution in solutions]
    mean = np.average([mean_evs(solution, "a")[0] for solution in solutions], weights=masses)
    assert report("run", "a").mean["oop_ev"] == pytest.approx(mean)


def test_files_and_bare_policies_are_weighed_in_the_same_way(tmp_path):
    for board, _ in ROWS:
        keys = {"Range0": SPOT["oop_range"], "Range1": SPOT["ip_range"], "Board": board}
        keys |= {"Pot": 100, "EffectiveStacks": 100, "RiverConfig.BetSize": 50}
        lines = (f"#{key}#{item}\n" for key, item in keys.items())
        (tmp_path / f"{board}.txt").write_text("".join(lines))
    solutions = tcfr.solve_many([tmp_path / f"{board}.txt" for board, _ in ROWS], iterations=2)
    masses = np.array([counted_matchups(board) for board, _ in ROWS])
    for given in (solutions, [solution.policy for solution in solutions]):
        assert report(given)["share"] == pytest.approx(masses / masses.sum())


def test_rows_that_differ_otherwise_keep_their_given_weight_between_them():
    games = [SPOT | {"board": board} for board, _ in ROWS[:2]] + [SPOT | {"pot": 50}]
    first, second = (counted_matchups(board) for board, _ in ROWS[:2])
    shares = [2 / 3 * first / (first + second), 2 / 3 * second / (first + second), 1 / 3]
    assert report(tcfr.solve_many(games, iterations=2))["share"] == pytest.approx(shares)


def test_an_action_that_is_never_taken_has_no_mean_ev_but_each_hand_has_its_own():
    solution = tcfr.solve(RIVER, target="0.001%")
    columns, result = report(solution), result_at(solution)
    assert columns["category"] == ["overpair", "underpair"]
    assert 0 < columns["frequency.x"][0] < 1e-4
    assert columns["ev.x"] == pytest.approx([np.nan, 0], nan_ok=True, abs=0.01)
    assert result.action_ev[0, result.ranges[0].among("AA")] == pytest.approx(100)
