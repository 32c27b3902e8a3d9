"""Compare the settings of a sweep. Those that differ only in their seed are replicates."""

import json
import statistics
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

from tcfr.cfr.catalogue import EXPONENTS
from tcfr.report.notation import notation_of, shared_notation
from tcfr.runs.solution import Solution, headline, judged

T = TypeVar("T")
_BOUND = "lower bound on exploitability"


def whole_setting(solution: Solution) -> dict[str, Any]:
    return {**solution.setting, **(solution.swept or {})}


def grouped(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    groups: dict[Hashable, list[T]] = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def but_for_seed(setting: Mapping[str, Any] | None) -> str:
    """Equal for replicates."""
    return json.dumps({**(setting or {}), "seed": None}, sort_keys=True, default=str)


def varying_keys(solutions: Sequence[Solution]) -> list[str]:
    """The keys that the sweep sets, and that tell some of `solutions` apart; never the seed."""
    swept = [solution.swept or {} for solution in solutions]
    keys = {key: None for setting in swept for key in setting if key != "seed"}
    order = ["variant", *EXPONENTS, *keys]
    varying = [
        key for key in keys if any(setting.get(key) != swept[0].get(key) for setting in swept)
    ]
    return sorted(varying or keys, key=order.index)


def merit(replicates: Sequence[Solution]) -> tuple[float, float, float]:
    """Least for the best setting on a game: soonest to its target, and then least NashConv."""
    met = [each.iterations for each in replicates if each.stop_reason == "target"]
    figures = [headline(judged(each, each.iterate))[1] for each in replicates]
    return 1 - len(met) / len(replicates), statistics.fmean(met or [0]), statistics.fmean(figures)


def ranks(solutions: Sequence[Solution]) -> dict[Solution, int]:
    """The place of each solution's setting on its game, from 1."""
    places: dict[Solution, int] = {}
    for of_game in grouped(solutions, lambda each: each.row):
        first: dict[Any, int] = {}
        settings = grouped(of_game, lambda each: but_for_seed(each.swept))
        for place, replicates in enumerate(sorted(settings, key=merit), 1):
            places |= dict.fromkeys(replicates, first.setdefault(merit(replicates), place))
    return places


def ranking(solutions: Sequence[Solution]) -> list[Mapping[str, Any]]:
    """A line for each setting, best first.

    A figure is the mean over seeds, and then the geometric mean over games.
    """
    places, keys = ranks(solutions), varying_keys(solutions)
    measure = measure_for(solutions, may_use_percent=False)
    column = {"NashConv": "nash_conv", _BOUND: "lower_bound"}.get(measure, measure)
    settings = grouped(solutions, lambda each: but_for_seed(each.swept))
    has_seeds = len(settings) < len({solution.setting_index for solution in solutions})
    has_last = any(solution.last_iterate for solution in solutions)

    lines = []
    for of_setting in settings:
        first, games = of_setting[0], grouped(of_setting, lambda each: each.row)
        variants = " or ".join(dict.fromkeys(each.setting["variant"] for each in of_setting))
        line: dict[str, Any] = {"setting_index": first.setting_index, "variant": variants}
        line |= {key: whole_setting(first).get(key) for key in keys if key != "variant"}
        mean_rank = statistics.fmean(places[replicates[0]] for replicates in games)
        line |= {"seeds": max(map(len, games))} if has_seeds else {}
        line |= {} if first.row is None else {"mean_rank": mean_rank}
        figures = [[measured(each, each, measure) for each in game] for game in games]
        line |= {
            "targets_met": sum(solution.stop_reason == "target" for solution in of_setting),
            "iterations": round(_typical([[each.iterations for each in game] for game in games])),
            column: _typical(figures),
        }
        if has_seeds:
            line |= {"low": _typical(figures, min), "high": _typical(figures, max)}
        if has_last:
            last = [
                [measured(s, s.last_iterate, measure) for s in game if s.last_iterate]
                for game in games
            ]
            line["last_iterate"] = _typical(last) if all(last) else None
        lines.append((mean_rank, line))
    tied: dict[float, int] = {}
    ordered = enumerate(sorted(lines, key=lambda pair: pair[0]), 1)
    return [{"rank": tied.setdefault(mean, place)} | line for place, (mean, line) in ordered]


def _typical(
    by_game: Sequence[Sequence[float]],
    over_seeds: Callable[[Sequence[float]], float] = statistics.fmean,
) -> float:
    """The geometric mean over the games where it is not zero."""
    numbers = list(map(over_seeds, by_game))
    positive = [number for number in numbers if number > 0]
    return statistics.geometric_mean(positive) if positive[1:] else max(numbers)


def measure_for(solutions: Sequence[Solution], may_use_percent: bool = True) -> str:
    """The name of the figure that all of `solutions` can be compared by."""
    if any(solution.loss for solution in solutions):
        return "loss" if all(solution.loss for solution in solutions) else "loss or exploitability"
    if any(solution.gains is None for solution in solutions):
        return _BOUND
    if any(solution.exploitability is None for solution in solutions):
        return "NashConv"
    notation = shared_notation(solutions)
    in_percent = may_use_percent and all(map(notation.percent, solutions))
    return notation.percent_measure if in_percent else "exploitability"


def measured(solution: Solution, point: Any, measure: str) -> float:
    """That figure for a solution, a point of its history, or the last iterate of either."""
    if measure.startswith("loss"):
        return headline(point)[1]
    if measure == _BOUND:  # an exact figure is a bound too
        bound = point.lower_bound
        return float(bound.mean if bound else point.nash_conv / len(point.values))
    if measure == (notation := notation_of(solution)).percent_measure:
        share = notation.percent(solution)
        return float(point.nash_conv * share / solution.nash_conv)
    return float(point.nash_conv if measure == "NashConv" else point.exploitability)
