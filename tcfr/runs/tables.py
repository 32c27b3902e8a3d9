"""The tables that a run leaves beside its checkpoints."""

import csv
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from tcfr.errors import RunError
from tcfr.runs.solution import Solution

REPORT_FILES = ("results.csv", "results.jsonl", "history.csv")


def write_reports(folder: Path, solutions: Sequence[Solution]) -> None:
    """Rewrite the tables from `solutions`; they hold nothing that the checkpoints do not."""
    results = [result_row(solution) for solution in solutions]
    with replacing(folder / "results.csv") as file:
        write_csv(file, results, list({key: None for row in results for key in row}))
    with replacing(folder / "results.jsonl") as file:
        file.writelines(json.dumps(solution.to_json()) + "\n" for solution in solutions)
    history = [
        _flat(row_number(solution) | point._asdict())
        for solution in solutions
        for point in solution.history
    ]
    with replacing(folder / "history.csv") as file:
        write_csv(file, history, list({key: None for row in history for key in row}))


def result_row(solution: Solution) -> dict[str, Any]:
    """A solution's game and figures, with one value to a column."""
    figures = solution.to_json()
    for key in ("row", "seconds", "caveat", "setting"):
        figures.pop(key, None)
    game = {
        key: json.dumps(value) if isinstance(value, list) else value
        for key, value in solution.config["game"].items()
    }
    return _flat(row_number(solution) | {"game": game} | dict(solution.setting) | figures)


def row_number(solution: Solution) -> dict[str, Any]:
    return {} if solution.row is None else {"row": solution.row}


def _flat(record: Mapping[Any, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in record.items():
        inner = dict(enumerate(value)) if isinstance(value, list | tuple) else value
        is_nested = isinstance(inner, Mapping)
        flat |= _flat(inner, f"{prefix}{key}.") if is_nested else {f"{prefix}{key}": value}
    return flat


def write_csv(file: TextIO, rows: Iterable[Mapping[str, Any]], columns: Sequence[str]) -> None:
    writer = csv.DictWriter(file, columns, lineterminator="\n")
    writer.writeheader()
    writer.writerows({key: _as_text(value) for key, value in row.items()} for row in rows)


def _as_text(value: Any) -> Any:
    """Keep a spreadsheet from running a name as a formula."""
    is_formula = isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{value}" if is_formula else value


@contextmanager
def replacing_path(path: Path) -> Iterator[Path]:
    """Where to write a file that takes the place of `path` once it is complete."""
    partial = path.parent / f".{path.name}.partial"
    try:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            yield partial
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise RunError(f"Cannot write {path}: {error.strerror}.") from None


@contextmanager
def replacing(path: Path) -> Iterator[TextIO]:
    with replacing_path(path) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        yield file
