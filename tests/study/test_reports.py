"""A report's rows are the results at its nodes, and add up to the node before them."""

import csv
from pathlib import Path

import numpy as np
import pytest

import tcfr
from tcfr_games.holdem import report, result_at
from tests.study.spots import FLOP, RIVER, TURN, mean_evs


@pytest.fixture(scope="module")
def flop():
    return tcfr.solve(FLOP, iterations=30)


def weighted(columns, name):
    return np.nansum(np.multiply(columns["share"], columns[name]))


@pytest.mark.parametrize(
    ("line", "by"),
    [
        ("b50 c", "runout"),
        ("x x / Qd x x", "runout"),
        ("x b50", "category"),
        ("x x / Qd x", "draw"),
    ],
)
def test_the_rows_add_up_to_their_node(flop, line, by):
    columns, node = report(flop, line, by), result_at(flop, line)
    assert sum(columns["reach"]) == pytest.approx(node.reach, rel=1e-9)
    assert sum(columns["share"]) == pytest.approx(1)
    for seat, own in zip(("oop", "ip"), node.ranges, strict=True):
        for name, figure in (("ev", own.mean(own.ev)), ("equity", own.mean(own.equity))):
            assert weighted(columns, f"{seat}_{name}") == pytest.approx(figure, rel=1e-6)
            assert columns.mean[f"{seat}_{name}"] == pytest.approx(figure, rel=1e-6)
    for size, share in zip(node.sizes, node.frequencies.values(), strict=True):
        assert weighted(columns, f"frequency.{size}") == pytest.approx(share)


def test_a_row_is_the_result_on_its_card(flop):
    columns, result = report(flop, "b50% c / * x"), result_at(flop, "b50 c / Jh x")
    row = {name: column[columns["card"].index("Jh")] for name, column in columns.items()}
    own = result.ranges[1]
    assert (row["reach"], row["ip_ev"]) == pytest.approx((result.reach, own.mean(own.ev)))
    assert row["ip_realisation"] == pytest.approx(row["ip_ev"] / row["ip_equity"] / 200)
    assert row["frequency.b50%"] == pytest.approx(result.frequencies["b100"])
    parts = (row[f"frequency.{size}"] * row[f"ev.{size}"] for size in result.sizes)
    assert sum(parts) == pytest.approx(row["ip_ev"])


def test_classes_have_their_closed_form():
    columns = report(tcfr.solve(RIVER, target="0.001%"))
    assert columns["category"] == ["overpair", "underpair"]
    assert columns["oop_ev"] + columns["ip_ev"] == pytest.approx([150, 0, -50, 100], abs=0.05)
    assert columns["oop_equity"] + columns["reach"] == pytest.approx([1, 0, 0.5, 0.5])


def test_a_batch_is_reported_at_any_line_by_size_and_weight(command):
    rows = [
        {"pot": 100, "weight": 1, "label": "=1+1"},
        {"pot": 60, "weight": 3, "board": "Qc9h6c2s"},
    ]
    solutions = tcfr.solve_many([TURN | row for row in rows], iterations=20, out="run")
    status, out, _ = command("report", "run", "x b75%", "--out", "a.csv", "--picture", "a.svg")
    written, results = (
        list(csv.DictReader(Path("a.csv").read_text().splitlines())),
        [result_at(s, "x b75%") for s in solutions],
    )
    assert (status, written[0]["label"], written[1]["board"]) == (0, "'=1+1", "Qc9h6c2s")
    assert [float(row["frequency.f"]) for row in written] == pytest.approx(
        [r.frequencies["f"] for r in results]
    )
    masses, evs = (
        [results[0].reach, 3 * results[1].reach],
        [mean_evs(s, "x b75%")[0] for s in solutions],
    )
    assert report("run", "x b75%").mean["oop_ev"] == pytest.approx(
        mean := np.average(evs, weights=masses)
    )
    assert f"{mean:.2f}" in out.partition("\nall")[2]
    rivers = report(solutions, "x x / Qc")
    assert (rivers["reach"][1], rivers["share"]) == (0, [1, 0])
    assert report(solutions, "x x /").mean["oop_ev"] == pytest.approx(
        report(solutions, "x x").mean["oop_ev"]
    )
    for wrong, cause in (
        (["b76"], "no decision"),
        (["x", "--by=runout"], "no card"),
        (["--by=x"], "by cannot"),
    ):
        assert cause in command("report", "run", *wrong)[2]


def test_a_configured_size_is_one_column_and_one_line_whatever_it_became():
    spot = RIVER | {"river": {"bet": "33%,75%", "raise": "3x"}, "all_in_threshold": "70%"}
    rows = [{"pot": 6}, {"pot": 20}, {"pot": 100}, {"pot": 100, "stack": 40}]
    solutions = tcfr.solve_many([spot | row for row in rows], iterations=5)
    assert [result_at(each, "b75%").line for each in solutions] == ["b4.5", "b15", "a100", "a40"]
    found = report(solutions)
    assert [name[10:] for name in found if "frequency" in name] == ["x", "b33%", "b75%", "a"]
    assert found["frequency.b33%"][1] == pytest.approx(result_at(solutions[1]).frequencies["b6.6"])
    assert result_at(solutions[0], "b33%").sizes == ("f", "c", "r3x")
    assert [reach > 0 for reach in report(solutions, "b33% r3x")["reach"]] == [1, 1, 1, 0]
    assert tcfr.load_game(spot, force_lines=["b75%"]).names.tree.actions(0) == ["a100"]
    merged = tcfr.solve(RIVER | {"river": {"bet": "50%,55%"}, "merge_sizes": "9%"}, iterations=1)
    assert result_at(merged, "b50%").line == "b55"


def test_a_report_is_narrowed_to_the_hands_before_a_bar(flop):
    found, result = report(flop, "AhQh, set | x x / *", "runout"), result_at(flop, "x x / Qd")
    own, row = result.ranges[0], found["card"].index("Qd")
    shares = np.nan_to_num(own.shares) * own.among("AhQh, set")
    assert found["oop_ev"][row] == pytest.approx(np.nan_to_num(own.ev) @ shares / shares.sum())
    assert found["reach"][row] == pytest.approx(result.reach * shares.sum())
