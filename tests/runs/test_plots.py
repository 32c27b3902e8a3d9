import numpy as np
import pytest

import tcfr


@pytest.fixture(scope="module")
def grid(tmp_path_factory):
    folder = tmp_path_factory.mktemp("grid")
    tcfr.sweep("kuhn", {"alpha": [3, 1, 2], "gamma": [1, 2, 3, 4]}, iterations=50, out=folder)
    return folder


@pytest.mark.parametrize(("x", "field"), [("iterations", "iteration"), ("seconds", "seconds")])
def test_each_curve_is_a_history_on_log_axes(grid, x, field):
    figure = tcfr.plot(grid, x=x)
    (axes,) = figure.axes
    assert (axes.get_xscale(), axes.get_yscale(), axes.get_xlabel()) == ("log", "log", x)
    for line, solution in zip(axes.lines, solutions := tcfr.load(grid), strict=True):
        points = [(getattr(point, field), point.exploitability) for point in solution.history]
        np.testing.assert_array_equal(line.get_xydata(), points)
    best = min(solutions, key=lambda solution: solution.exploitability).setting
    labels = [text.get_text() for text in figure.legends[0].texts]
    assert labels[0] == f"dcfr, alpha {best['alpha']:g}, gamma {best['gamma']:g}"
    assert labels[10:] == ["others"]


def legend_of(runs):
    return [text.get_text() for text in tcfr.plot(runs).legends[0].texts]


def test_a_legend_names_the_order_of_updates_in_words():
    solutions = tcfr.sweep("kuhn", {"alternating": [True, False]}, variant="cfr", iterations=3)
    assert legend_of(solutions) == ["cfr, alternating", "cfr, simultaneous"]


def test_a_legend_names_runs_only_if_there_are_several(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tcfr.solve_many(["kuhn", "kuhn"], variant="cfr", iterations=3, out="twice")
    assert legend_of("twice") == ["cfr (1)", "cfr (2)"]
    for name in "ab":
        tcfr.solve("kuhn", "cfr", iterations=3, out=name)
    assert legend_of(["a", "b"]) == ["a: cfr", "b: cfr"]


def test_a_heat_map_has_each_result_in_its_cell(grid):
    axes = tcfr.plot(grid, heat_map=True).axes[0]
    assert (axes.get_xlabel(), axes.get_ylabel()) == ("alpha", "gamma")
    cells = axes.images[0].get_array()
    for solution in tcfr.load(grid):
        row, column = (int(solution.setting[key]) - 1 for key in ("gamma", "alpha"))
        assert cells[row, column] == solution.exploitability


def test_a_random_search_is_drawn_as_points_coloured_by_iterations_to_the_target():
    table = {"alpha": {"min": 1, "max": 3}, "gamma": {"min": 0, "max": 5}, "samples": 12}
    solutions = tcfr.sweep("kuhn", table, target=0.002, iterations=70)
    colours = tcfr.plot(solutions, heat_map=True).axes[0].collections[0].get_array()
    assert colours.tolist() == [s.iterations if s.meets(0.002) else None for s in solutions]


@pytest.mark.parametrize(
    ("kind", "start"), [("png", b"\x89PNG"), ("SVG", b"<?xml"), ("pdf", b"%PDF")]
)
def test_odd_games_are_drawn_in_every_format(kind, start, tmp_path):
    games = [{"name": "kuhn", "label": r"$\no{$"}, "matching_pennies"]
    solutions = tcfr.sweep(games, ["cfr", "dcfr"], iterations=3)
    figure = tcfr.plot(solutions, tmp_path / f"a.{kind}")
    assert (tmp_path / f"a.{kind}").read_bytes().startswith(start)
    assert figure.axes[1].texts[0].get_text() == "zero throughout"


def test_what_cannot_be_drawn_is_refused(grid):
    with pytest.raises(tcfr.RunError, match="two keys, but this varies gamma"):
        tcfr.plot(tcfr.load(grid)[:4], heat_map=True)
    for arguments in ({"out": "a.bmp"}, {"x": "time"}):
        with pytest.raises(tcfr.RunError):
            tcfr.plot(grid, **arguments)
