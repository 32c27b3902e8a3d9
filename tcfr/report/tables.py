"""Solutions as tables: a sweep's ranking, a run's reports, and exported strategies."""

import csv
import json
import math
import statistics
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, TextIO

from tcfr.cfr.variants import EXPONENTS, in_short
from tcfr.errors import PolicyError, RunError, printable
from tcfr.report.views import Query, view_for
from tcfr.runs.solution import HistoryPoint, Solution, headline
from tcfr.text_file import replacing

_BOUND = "lower bound on exploitability"
_MOST_COLUMNS = 32
_INFINITIES = {"inf": math.inf, "-inf": -math.inf}
FORMATS = ("csv", "json")


def setting_of(solution: Solution) -> dict[str, Any]:
    return {**solution.setting, **(solution.swept or {})}


def varying_keys(solutions: Sequence[Solution]) -> list[str]:
    """The keys that the sweep sets, and that tell some of `solutions` apart."""
    swept = [solution.swept or {} for solution in solutions]
    keys = {key: None for setting in swept for key in setting}
    order = ["variant", *EXPONENTS, *keys]
    varying = [
        key for key in keys if any(setting.get(key) != swept[0].get(key) for setting in swept)
    ]
    return sorted(varying or keys, key=order.index)


def by_game(solutions: Sequence[Solution]) -> list[list[Solution]]:
    games: dict[int | None, list[Solution]] = defaultdict(list)
    for solution in solutions:
        games[solution.row].append(solution)
    return list(games.values())


def merit(solution: Solution) -> tuple[bool, int, float]:
    """Least for the best solution of a game: soonest to its target, and then least NashConv."""
    met = solution.stop_reason == "target"
    return not met, solution.iterations * met, headline(solution)[1]


def ranks(solutions: Sequence[Solution]) -> dict[Solution, int]:
    """Each solution's place on its game, from 1."""
    places = {}
    for of_game in by_game(solutions):
        first: dict[Any, int] = {}
        for place, solution in enumerate(sorted(of_game, key=merit), 1):
            places[solution] = first.setdefault(merit(solution), place)
    return places


def ranking(solutions: Sequence[Solution]) -> list[Mapping[str, Any]]:
    """A line for each setting, best first. Over several games, figures are geometric means."""
    places, keys = ranks(solutions), varying_keys(solutions)
    measure = measure_for(solutions, may_use_pot=False)
    column = {"NashConv": "nash_conv", _BOUND: "lower_bound"}.get(measure, measure)
    by_setting: dict[int | None, list[Solution]] = defaultdict(list)
    for solution in solutions:
        by_setting[solution.setting_index].append(solution)

    lines = []
    for index, of_setting in by_setting.items():
        variants = " or ".join(
            dict.fromkeys(solution.setting["variant"] for solution in of_setting)
        )
        line: dict[str, Any] = {"setting_index": index, "variant": variants}
        line |= {key: setting_of(of_setting[0]).get(key) for key in keys if key != "variant"}
        if of_setting[0].row is not None:
            line["mean_rank"] = statistics.fmean(places[solution] for solution in of_setting)
        line |= {
            "targets_met": sum(solution.stop_reason == "target" for solution in of_setting),
            "iterations": round(_typical([solution.iterations for solution in of_setting])),
            column: _typical([measured(solution, solution, measure) for solution in of_setting]),
        }
        lines.append((statistics.fmean(places[solution] for solution in of_setting), line))
    first: dict[float, int] = {}
    ordered = enumerate(sorted(lines, key=lambda pair: pair[0]), 1)
    return [{"rank": first.setdefault(mean, place)} | line for place, (mean, line) in ordered]


def _typical(numbers: Sequence[float]) -> float:
    """The geometric mean of those that are not zero."""
    positive = [number for number in numbers if number > 0]
    return statistics.geometric_mean(positive) if positive[1:] else max(numbers)


def measure_for(solutions: Sequence[Solution], may_use_pot: bool = True) -> str:
    """The name of the figure that all of `solutions` can be compared by."""
    if any(solution.loss for solution in solutions):
        return "loss" if all(solution.loss for solution in solutions) else "loss or exploitability"
    if any(solution.gains is None for solution in solutions):
        return _BOUND
    if any(solution.exploitability is None for solution in solutions):
        return "NashConv"
    has_pots = all(solution.details.get("exploitability_pct_pot") for solution in solutions)
    return "exploitability, % of the pot" if has_pots and may_use_pot else "exploitability"


def measured(solution: Solution, point: Any, measure: str) -> float:
    """That figure for a solution, or for a point of its history."""
    if measure.startswith("loss"):
        return headline(point)[1]
    if measure == _BOUND:  # an exact figure is a bound too
        bound = point.lower_bound
        return float(bound.mean if bound else point.nash_conv / len(point.values))
    if "pot" in measure:
        share = solution.details["exploitability_pct_pot"]
        return float(point.nash_conv * share / solution.nash_conv)
    return float(point.nash_conv if measure == "NashConv" else point.exploitability)


def write_reports(folder: Path, solutions: Sequence[Solution]) -> None:
    """Rewrite the tables from `solutions`; they hold nothing that the checkpoints do not."""
    is_sweep = solutions[0].swept is not None
    places = ranks(solutions) if is_sweep else {}

    # Actions that are named by their chips differ from game to game: too many for a column each.
    names: dict[str, set[str]] = defaultdict(set)
    for solution in solutions:
        for key, figures in solution.details.items():
            names[key].update(figures if isinstance(figures, Mapping) else ())
    as_text = {key for key in names if len(names[key]) > _MOST_COLUMNS}

    def results() -> Iterator[dict[str, Any]]:
        for solution in solutions:
            rank = {"rank": places[solution]} if is_sweep else {}
            yield position(solution) | rank | _result(solution, as_text)

    def curves() -> Iterator[dict[str, Any]]:
        for solution in solutions:
            named = position(solution) | {"game": game_label(solution)} | _setting(solution)
            # Swept, these two would be taken for a point's own.
            named = {f"solver.{k}" if k in ("iterations", "target") else k: named[k] for k in named}
            yield from (named | _flat(_point(point)) for point in solution.history)

    _write_table(folder / "results.csv", results)
    _write_table(folder / "history.csv", curves)
    if is_sweep:
        _write_table(folder / "ranking.csv", lambda: map(_in_cells, ranking(solutions)))
    with replacing(folder / "results.jsonl") as file:
        file.writelines(json.dumps(solution.to_json()) + "\n" for solution in solutions)
    with replacing(folder / "run.json") as file:
        json.dump(_record(solutions), file, indent=2)


def _point(point: HistoryPoint) -> dict[str, Any]:
    figures = point._asdict()
    for key in ("lower_bound", "loss"):
        if found := figures.pop(key):
            figures[key] = {"mean": found.mean, "low": found.low, "high": found.high}
    return figures


def _write_table(path: Path, rows: Callable[[], Iterable[Mapping[str, Any]]]) -> None:
    """The rows are made twice, for their columns and then to be written, so none is kept."""
    with replacing(path) as file:
        write_csv(file, rows(), list({key: None for row in rows() for key in row}))


def _record(solutions: Sequence[Solution]) -> dict[str, Any]:
    """Where the job ran, and as much of its resolved config as all its solutions share."""
    last = solutions[-1]
    config: dict[str, Any] = {
        name: {
            key: value
            for key, value in table.items()
            if name == "run" or all(each.config[name].get(key) == value for each in solutions)
        }
        for name, table in last.config.items()
    }
    if last.swept is not None:
        config["sweep"] = list({each.setting_index: each.swept for each in solutions}.values())
    return {**last.environment, "config": config, "seconds": last.seconds}


def _result(solution: Solution, as_text: set[str]) -> dict[str, Any]:
    """A solution's game and figures, with one value to a column."""
    figures = solution.to_json()
    for key in ("seconds", "caveat", "setting"):
        figures.pop(key, None)
    figures |= {key: json.dumps(figures[key]) for key in as_text if key in figures}
    game = {
        key: json.dumps(value) if isinstance(value, list) else value
        for key, value in solution.config["game"].items()
    }
    setting = {f"solver.{k}" if k in figures else k: v for k, v in _setting(solution).items()}
    return _flat({"game": game} | setting | figures)


def _setting(solution: Solution) -> dict[str, Any]:
    return _in_cells(dict.fromkeys(("variant", *EXPONENTS)) | setting_of(solution))


def _in_cells(record: Mapping[str, Any]) -> dict[str, Any]:
    return {
        key: in_short(value) if isinstance(value, Mapping | list) else _INFINITIES.get(value, value)
        for key, value in record.items()
    }


def position(solution: Solution) -> dict[str, Any]:
    """Where a solution stands in its job."""
    places = {"row": solution.row, "setting_index": solution.setting_index}
    return {key: place for key, place in places.items() if place is not None}


def game_label(solution: Solution) -> str:
    game = solution.config["game"]
    return str(game.get("label", game["name"]))


def _flat(record: Mapping[Any, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in record.items():
        inner = dict(enumerate(value)) if isinstance(value, list | tuple) else value
        is_nested = isinstance(inner, Mapping)
        flat |= _flat(inner, f"{prefix}{key}.") if is_nested else {f"{prefix}{key}": value}
    return flat


def write_csv(file: TextIO, rows: Iterable[Mapping[str, Any]], columns: Sequence[str]) -> None:
    writer = csv.DictWriter(file, columns, lineterminator="\n")
    writer.writerow({key: _as_text(key) for key in columns})
    writer.writerows({key: _as_text(value) for key, value in row.items()} for row in rows)


def _as_text(value: object) -> Any:
    """Keep a spreadsheet from running a name as a formula, and a terminal from obeying it."""
    if not isinstance(value, str):
        return value
    return "'" * value.lstrip(" ").startswith(tuple("=+-@\t\r\n")) + printable(value)


def export(solutions: Sequence[Solution], query: Query, kind: str, file: TextIO) -> set[str]:
    """Stream the records to `file`. Returns notes on what was left out."""
    notes: set[str] = set()
    families: set[str] = set()

    def records() -> Iterator[dict[str, Any]]:
        for solution in solutions:
            families.add(family := solution.policy.family)
            if len(families) > 1:
                raise RunError("The batch mixes kinds of game, whose columns differ. Use --row.")
            view = view_for(family)
            place = position(solution)
            try:
                notes.update(filter(None, [view.left_out(solution, query)]))
                yield from (place | record for record in view.records(solution, query))
            except PolicyError as error:
                row = "" if solution.row is None else f"Row {solution.row}: "
                raise PolicyError(f"{row}{error}") from None

    rest = records()
    first = [record for record in [next(rest, None)] if record]  # a mistake shows before any output
    if kind == "json":
        file.write("[")
        for index, record in enumerate(chain(first, rest)):
            file.write(("," if index else "") + "\n" + json.dumps(record))
        file.write("\n]\n")
    elif first:
        write_csv(file, chain(first, rest), list(first[0]))
    return notes
