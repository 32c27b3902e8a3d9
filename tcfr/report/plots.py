"""Convergence curves and heat maps. Matplotlib is imported on first use, and needs no display."""

import math
import os
import textwrap
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tcfr.cfr.variants import VARIANTS, in_short
from tcfr.errors import RunError, printable
from tcfr.report.tables import game_label, measure_for, measured, merit, setting_of, varying_keys
from tcfr.runs.folder import load
from tcfr.runs.solution import Solution
from tcfr.text_file import as_path, replacing_path

_PICTURE_FORMATS = ("png", "svg", "pdf")
_WRITTEN_CELLS = 150
_PANELS = 12
_NAMED = 10  # curves in a legend; the rest are grey


def new_figure(width: float, height: float) -> Any:
    """An empty figure of this size in inches."""
    from matplotlib.figure import Figure

    return Figure((width, height), dpi=150, layout="constrained")


def literal(text: str) -> str:
    """`text` so that Matplotlib reads no formula in it, and an SVG file can hold it."""
    return printable(text).replace("$", r"\$")


def check_picture_name(path: Path) -> None:
    if path.suffix.lower()[1:] not in _PICTURE_FORMATS:
        raise RunError(f"Cannot draw to {path}: a picture's name ends in .png, .svg or .pdf.")


def save_figure(figure: Any, path: Path) -> None:
    check_picture_name(path)
    with replacing_path(path) as partial:
        figure.savefig(partial, format=path.suffix.lower()[1:])


def draw_heat_map(axes: Any, solutions: Sequence[Solution]) -> None:
    from matplotlib import colormaps
    from matplotlib.colors import LogNorm
    from matplotlib.patches import Rectangle

    keys = varying_keys(solutions)
    if len(keys) != 2:
        varied = ", ".join(keys) or "none"
        raise RunError(f"A heat map needs a sweep over two keys, but this varies {varied}.")
    if len({solution.setting_index for solution in solutions}) < len(solutions):
        raise RunError("A heat map shows one sweep of each game. Draw these runs one at a time.")
    # Where runs stop at a target, what they end on says nothing; how soon they get there does.
    by_iterations = any(solution.stop_reason == "target" for solution in solutions)
    measure = "iterations to the target" if by_iterations else measure_for(solutions)
    results = np.array([
        (each.iterations if each.stop_reason == "target" else np.nan)
        if by_iterations
        else measured(each, each, measure)
        for each in solutions
    ])  # fmt: skip
    positive = results[results > 0] if (results > 0).any() else np.ones(1)
    norm = LogNorm(positive.min(), max(positive.max(), positive.min() * 1.01), clip=True)
    colours = {"cmap": colormaps["viridis_r"].with_extremes(bad="0.85"), "norm": norm}
    shown = np.maximum(results, positive.min())
    coordinates: list[Any] = [[(each.swept or {}).get(key) for each in solutions] for key in keys]
    ticks = [sorted(dict.fromkeys(map(in_short, values)), key=_order) for values in coordinates]

    best = solutions.index(min(solutions, key=merit))
    are_numbers = all(isinstance(value, int | float) for column in coordinates for value in column)
    if are_numbers and len(ticks[0]) * len(ticks[1]) > 2 * len(solutions):  # a random search
        across, up = coordinates
        drawn = axes.scatter(across, up, c=shown, s=60, plotnonfinite=True, **colours)
        for scale, values in ((axes.set_xscale, across), (axes.set_yscale, up)):
            # Draws from a log range crowd at its low end.
            scale("log" if min(values) > 0 and np.median(values) < max(values) / 4 else "linear")
        axes.scatter(across[best], up[best], s=200, facecolors="none", edgecolors="red")
    else:
        across, up = (
            [axis_ticks.index(in_short(v)) for v in values]
            for axis_ticks, values in zip(ticks, coordinates, strict=True)
        )
        cells = np.full((len(ticks[1]), len(ticks[0])), np.nan)
        cells[up, across] = shown
        drawn = axes.imshow(cells, origin="lower", aspect="auto", interpolation="none", **colours)
        corner = across[best] - 0.5, up[best] - 0.5
        axes.add_patch(Rectangle(corner, 1, 1, fill=False, edgecolor="red", linewidth=1.5))
        for axis, axis_ticks in zip((axes.xaxis, axes.yaxis), ticks, strict=True):
            every = math.ceil(len(axis_ticks) / 12)
            axis.set_ticks(
                range(0, len(axis_ticks), every), [tick or "-" for tick in axis_ticks[::every]]
            )
        for *place, result, level in zip(across, up, results, norm(shown), strict=True):
            if cells.size <= _WRITTEN_CELLS:
                text = (
                    "not met"
                    if np.isnan(result)
                    else f"{result:{'.0f' if by_iterations else '.2g'}}"
                )
                ink = "white" if not np.isnan(result) and level > 0.45 else "black"
                axes.text(*place, text, ha="center", va="center", size=7, color=ink)
    axes.set(xlabel=keys[0], ylabel=keys[1])
    key = "red: the best" + "; grey: not met" * bool(np.isnan(results).any())
    bar = axes.figure.colorbar(drawn, ax=axes, label=f"{measure} ({key})")
    if norm.vmax < 10 * norm.vmin:  # type: ignore[operator]
        bar.ax.yaxis.set_major_formatter("{x:.3g}")
        bar.ax.yaxis.set_minor_formatter("{x:.3g}")


def _order(tick: str) -> tuple[int, float]:
    """Numbers rise; names keep their order, after the numbers."""
    try:
        return 0, float(tick)
    except ValueError:
        return 1, 0


class _Curve(NamedTuple):
    run: str
    solution: Solution


def plot(
    runs: Any,
    out: str | os.PathLike[str] | None = None,
    *,
    x: str = "iterations",
    heat_map: bool = False,
) -> Any:
    """Draw exploitability on log axes, with a panel for each game. Returns the Matplotlib figure.

    Args:
      runs: a run folder or a solution, or a list of them.
      out: a PNG, SVG or PDF to write.
      x: `"iterations"` or `"seconds"`.
      heat_map: colour a sweep over two keys by its results instead.

    Example:
      >>> import tcfr
      >>> figure = tcfr.plot(tcfr.solve("kuhn", iterations=100), "kuhn.png")
      >>> figure.axes[0].get_ylabel()
      'exploitability'
    """
    path = None if out is None else as_path(out, RunError)
    if path:
        check_picture_name(path)
    if x not in ("iterations", "seconds"):
        raise RunError(f"x must be iterations or seconds, not {x!r}.")
    curves = _curves(runs)
    games: dict[str, list[_Curve]] = defaultdict(list)
    for curve in curves:
        games[curve.solution.game_hash].append(curve)
    panels = list(games.values())
    if not heat_map and len(panels) > 1 and all(len(panel) == 1 for panel in panels):
        panels = [curves]  # one curve for each game
    if len(panels) > _PANELS:
        raise RunError(f"There are {len(panels):,} games; choose up to {_PANELS}, with --row.")

    columns = len(panels) if len(panels) <= 3 else 2 if len(panels) == 4 else 3
    rows = math.ceil(len(panels) / columns)
    scale = 1.25 if len(panels) == 1 else 1
    figure = new_figure(4.8 * columns * scale + 1.2 * (not heat_map), 3.7 * rows * scale)
    grid = [figure.add_subplot(rows, columns, index + 1) for index in range(len(panels))]
    for axes, panel in zip(grid, panels, strict=True):
        if len({curve.solution.game_hash for curve in panel}) == 1:
            axes.set_title(
                literal(_title(panel[0].solution, [each[0].solution for each in panels]))
            )
    if heat_map:
        for axes, panel in zip(grid, panels, strict=True):
            draw_heat_map(axes, [curve.solution for curve in panel])
    else:
        _convergence(grid, panels, x)
    if path:
        save_figure(figure, path)
    return figure


def _curves(runs: Any) -> list[_Curve]:
    curves = []
    for run in runs if isinstance(runs, Iterable) and not isinstance(runs, str) else [runs]:
        if isinstance(run, list | tuple):
            curves += _curves(run)
            continue
        found = run if isinstance(run, Solution) else load(run)
        for solution in found if isinstance(found, list) else [found]:
            name = solution.config["run"]["out"] if solution is run else run
            curves.append(_Curve(str(name or ""), solution))
    if not curves:
        raise RunError("There is nothing to plot.")
    return curves


def _title(solution: Solution, others: Sequence[Solution]) -> str:
    """The game's name, and the keys that tell it from others of that name."""
    game, name = solution.config["game"], game_label(solution)
    alike = [other.config["game"] for other in others if game_label(other) == name]
    keys = [key for key in game if any(other.get(key) != game[key] for other in alike)]
    return _cut(", ".join([name, *(f"{key} {game[key]}" for key in keys)]))


def _cut(text: str) -> str:
    return text if len(text) <= 48 else f"{text[:47]}…"


def _labels(curves: Sequence[_Curve], one_game: bool) -> list[str]:
    """What tells the curves of a panel apart."""
    settings = [setting_of(curve.solution) for curve in curves]
    labels = []
    for setting in settings:
        # A variant's own defaults go unsaid, unless another of its curves departs from them.
        usual = VARIANTS[setting["variant"]]().setting() if setting["variant"] in VARIANTS else {}
        alike = [other for other in settings if other["variant"] == setting["variant"]]
        keys = [
            k
            for k in setting
            if any(o.get(k, setting[k]) != usual.get(k, setting[k]) for o in alike)
        ]
        for key in ("sampling", "pruning"):  # which a setting may lack altogether
            keys += [key] * (key in setting and key not in keys)
        labels.append(
            ", ".join([setting["variant"], *(f"{k} {in_short(setting[k])}" for k in keys)])
        )
    if not one_game:
        solutions = [curve.solution for curve in curves]
        titles = [_title(solution, solutions) for solution in solutions]
        same = len(set(labels)) == 1
        labels = [t if same else f"{t}: {label}" for t, label in zip(titles, labels, strict=True)]
    return labels


def _convergence(grid: Sequence[Any], panels: Sequence[Sequence[_Curve]], x: str) -> None:
    curves = [curve for panel in panels for curve in panel]
    one_game = all(len({curve.solution.game_hash for curve in panel}) == 1 for panel in panels)
    labels = _labels(curves, one_game)
    hashes = (curve.solution.game_hash for curve in curves)
    if len(set(zip(hashes, labels, strict=True))) < len(curves):
        labels = [
            f"{c.run}: {text}" if c.run else text for c, text in zip(curves, labels, strict=True)
        ]
    label_of = dict(zip(curves, labels, strict=True))

    places: dict[str, list[float]] = defaultdict(list)
    for panel in panels:
        for place, curve in enumerate(sorted(panel, key=lambda curve: merit(curve.solution))):
            places[label_of[curve]].append(place)
    best = sorted(places, key=lambda label: float(np.mean(places[label])))[:_NAMED]
    named = best if len(places) > _NAMED else list(dict.fromkeys(labels))

    handles = {}
    for axes, panel in zip(grid, panels, strict=True):
        measure = measure_for([curve.solution for curve in panel])
        is_linear = measure.startswith("loss")  # which may well be zero
        axes.set(xscale="log", yscale="linear" if is_linear else "log", xlabel=x, ylabel=measure)
        axes.grid(alpha=0.3)
        for curve in panel:
            points = [
                (point.iteration if x == "iterations" else point.seconds, height)
                for point in curve.solution.history
                if (height := measured(curve.solution, point, measure)) > 0 or is_linear
            ]
            label = label_of[curve] if label_of[curve] in named else "others"
            style = (
                {"color": f"C{named.index(label)}", "zorder": 3 - named.index(label) / 100}
                if label in named
                else {"color": "0.8", "linewidth": 0.6, "zorder": 1}
            )
            marker = "o" if len(points) == 1 else ""
            (handles[label],) = axes.plot(*np.reshape(points, (-1, 2)).T, marker=marker, **style)
            if sampled := [p for p in curve.solution.history if p.lower_bound or p.loss]:
                across = [p.iteration if x == "iterations" else p.seconds for p in sampled]
                means = [p.lower_bound or p.loss for p in sampled]
                ends = ([getattr(mean, end) for mean in means] for end in ("low", "high"))
                axes.fill_between(across, *ends, color=style["color"], alpha=0.15, linewidth=0)
        low, high = axes.get_xlim()
        axes.tick_params("x", which="minor", labelbottom=high < 10 * low, labelrotation=45)
        if not any(len(line.get_xdata()) for line in axes.lines):
            axes.set(xlim=(1, 10), ylim=(0.1, 1))
            axes.text(0.5, 0.5, "zero throughout", ha="center", transform=axes.transAxes)
    shown = [label for label in (*named, "others") if label in handles]
    texts = [literal(textwrap.fill(label, 36)) for label in shown]
    legend = [handles[label] for label in shown]
    grid[0].figure.legend(legend, texts, loc="outside right upper", frameon=False, fontsize=9)
