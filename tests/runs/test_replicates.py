"""Seeds are replicates, games keep their parameters, and a plot can be published."""

import csv

import numpy as np
import pytest
from matplotlib.figure import Figure

import tcfr
from tcfr_games.liars_dice import LiarsDice


def table(path):
    with path.open() as file:
        return list(csv.DictReader(file))


def test_a_ranking_and_a_plot_give_the_mean_and_the_band_over_seeds(tmp_path, command):
    grid = {"variant": ["cfr", "dcfr"], "seed": [0, 1, 2]}
    solutions = tcfr.sweep(
        "kuhn", grid, sampling="external", traversals=8, iterations=20, out="run"
    )
    figures = np.reshape([each.exploitability for each in solutions], (2, 3))
    lines = table(tmp_path / "run/ranking.csv")
    assert [line["variant"] for line in lines] == [
        grid["variant"][i] for i in figures.mean(1).argsort()
    ]
    for line in lines:
        own = figures[grid["variant"].index(line["variant"])]
        shown = [float(line[key]) for key in ("seeds", "exploitability", "low", "high")]
        assert shown == pytest.approx([3, own.mean(), own.min(), own.max()])
    (axes,) = tcfr.plot("run").axes
    assert [line.get_ydata()[-1] for line in axes.lines] == pytest.approx(figures.mean(1))
    corners = axes.collections[0].get_paths()[0].vertices
    assert set(corners[corners[:, 0] == 20, 1]) == {figures[0].min(), figures[0].max()}
    assert "means over seeds" in command("show", "run")[1]


def test_a_batch_records_parameters_and_no_two_panels_are_named_alike(tmp_path):
    games = [LiarsDice(sides=1), LiarsDice(sides=2), "liars_dice(2, 1, 3)"]
    tcfr.sweep(games, ["cfr", "cfr+"], iterations=2, out=tmp_path)
    assert [row["game.sides"] for row in table(tmp_path / "results.csv")[::2]] == ["1", "2", "3"]
    assert tcfr.load(tmp_path)[2].parameters == {"players": 2, "dice": 1, "sides": 2}
    assert tcfr.plot(tmp_path).axes[1].get_title() == "LiarsDice, sides 2"

    matrices = [[[1, 0], [0, corner]] for corner in (2, 3)]
    twins = [{"name": "matrix", "payoffs": m, "label": "x" * 60} for m in matrices]
    panels = tcfr.plot(tcfr.sweep(twins, ["cfr", "cfr+"], iterations=2)).axes
    assert [axes.get_title()[-7:] for axes in panels] == ["(row 0)", "(row 1)"]


def test_a_plot_takes_titles_labels_axes_and_either_iterate():
    solutions = tcfr.sweep("kuhn", ["cfr", "cfr+"], iterations=20)
    left, right = (figure := Figure()).subplots(1, 2)
    assert tcfr.plot(solutions, axes=left, titles="Kuhn", labels=["A", "B"]) is figure
    tcfr.plot(solutions, axes=right, iterate="last", labels={"cfr+": "CFR$^+$"})
    legends = [[text.get_text() for text in axes.get_legend().texts] for axes in (left, right)]
    assert (left.get_title(), legends) == ("Kuhn", [["A", "B"], ["cfr", "CFR$^+$"]])
    assert right.lines[1].get_ydata()[-1] == solutions[1].last_iterate.exploitability
    assert len(tcfr.plot(solutions, iterate="both").axes[0].lines) == 4
    with pytest.raises(tcfr.RunError, match="3 labels, for 2: cfr; cfr"):
        tcfr.plot(solutions, labels=["A", "B", "C"])


def test_a_sweep_is_ranked_by_the_iterate_that_it_names(tmp_path):
    for iterate in ("last", "average"):  # the second only opens the first again
        solutions = tcfr.sweep(
            "kuhn",
            [tcfr.CFRPlus(), tcfr.MMD(eta=1, temperature=0.1)],
            iterations=300,
            iterate=iterate,
            out=tmp_path,
        )
        lines = table(tmp_path / "ranking.csv")
        assert lines[0]["variant"] == ("mmd" if iterate == "last" else "cfr+")
    assert float(lines[0]["last_iterate"]) == solutions[0].last_iterate.exploitability
