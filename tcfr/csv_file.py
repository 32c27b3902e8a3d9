"""Read the rows and numbers of a CSV file, by the rules in `docs/files.md`."""

import csv
import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from tcfr.errors import TcfrError, float_as_written

DELIMITERS = "\t;,|"  # in order of precedence
_TOTAL = re.compile(
    r"(?<![\w-])((sub-?)?total[es]?|sum(s|me|a)?|gesamt\w*|somme|mean|average|avg|\u03a3)(?![\w-])",
    re.IGNORECASE,
)
_COMMENT_MARK = re.compile(r"\s*#+(\s|$)")
_DECIMAL = re.compile(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d+)?")


class Row(NamedTuple):
    line: int
    cells: list[str]
    is_comment: bool = False


def split_rows(text: str, delimiter: str) -> Iterator[Row]:
    """The rows that are not blank. A quote that is left open raises `csv.Error`, with its line."""
    lines, start = [f"{line}\n" for line in text.split("\n")] + [""], 0
    while start < len(lines):
        is_marked = bool(_COMMENT_MARK.match(lines[start]))
        ahead = map(lines.__getitem__, range(start, start + 1 if is_marked else len(lines)))
        reader = csv.reader(ahead, delimiter=delimiter, skipinitialspace=True)
        try:
            cells = [cell.strip() for cell in next(reader)]
            if reader.line_num > 1:
                spanned = lines[start : start + reader.line_num]
                next(csv.reader(spanned, delimiter=delimiter, skipinitialspace=True, strict=True))
        except csv.Error:
            raise csv.Error(f"line {start + 1}: a quote is left open. Close it.") from None
        if any(cells):
            is_alone = cells[0].startswith("#") and not any(cells[1:])
            is_label = lines[start].lstrip().startswith('"') and not _COMMENT_MARK.match(cells[0])
            yield Row(start + 1, cells, is_marked or (is_alone and not is_label))
        start += reader.line_num


def read_rows(
    text: str, path: Path, error: type[TcfrError], score: Callable[[Iterator[Row]], float]
) -> tuple[str, list[Row]]:
    """The delimiter under which `score` of the first rows is highest, and all the rows."""

    def first_rows(delimiter: str) -> Iterator[Row]:
        rows = (row for row in split_rows(text[:1_000_000], delimiter) if not row.is_comment)
        try:
            yield from islice(rows, 100)
        except csv.Error:
            return

    delimiter = max(DELIMITERS, key=lambda each: score(first_rows(each)))
    return delimiter, rows_by(delimiter, text, path, error)


def rows_by(delimiter: str, text: str, path: Path, error: type[TcfrError]) -> list[Row]:
    try:
        return list(split_rows(text, delimiter))
    except csv.Error as cause:
        raise error(f"{path}, {cause}") from None


def doubt(path: Path, line: int, message: str) -> None:
    """Say which of two readings was taken."""
    warnings.warn(f"{path}, line {line}: {message}", stacklevel=1)


def warn_of_hidden_rows(
    path: Path, rows: Iterable[Row], delimiter: str, fits: Callable[[list[str]], bool]
) -> None:
    """Warn where a comment, or a line of a quoted cell, `fits` the table as a row would."""
    for line, cells, is_comment in rows:
        is_prose = _COMMENT_MARK.match(cells[0]) and (delimiter == " " or not any(cells[1:]))
        if is_comment and not is_prose and fits(cells):
            doubt(path, line, "this is skipped as a comment. If it is a row, quote its first cell.")
        inner = chain.from_iterable(cell.split("\n") for cell in cells if "\n" in cell)
        if any(delimiter in text and fits(text.split(delimiter)) for text in inner):
            doubt(path, line, "a quote that opens here takes in the next lines, as one cell.")


def uncommented(row: Row) -> Row:
    return Row(row.line, [row.cells[0].lstrip("# "), *row.cells[1:]])


def is_total(label: str) -> bool:
    return bool(_TOTAL.search(label[:100]))


def counts_from(first: int, cells: Sequence[str]) -> bool:
    return all(cell in (f"{number}", f"{number}.0") for number, cell in enumerate(cells, first))


def point_is_decimal(delimiter: str, cells: Iterable[str]) -> bool:
    """Whether a table's 5.000 is five: it can have no decimal commas, or shows decimal points."""
    marks = {
        mark[1]
        for cell in cells
        if (mark := re.fullmatch(r"[+-]?\d*([.,])\d+([eE][+-]?\d+)?%?", cell))
        and not re.fullmatch(r"[+-]?[1-9]\d{0,2}[.,]\d{3}%?", cell)
    }
    return marks == {"."} or (delimiter in ", " and not marks)


def read_number(cell: str, error: type[Exception], has_points: bool = True) -> int | float | None:
    """A number or a percentage, with a decimal point or comma; None if `cell` is something else."""
    if cell.endswith("%") and cell.count("%") == 1:
        share = read_number(cell[:-1].strip(), error, has_points)
        return None if share is None else float(f"{share / 100:.15g}")
    text = re.sub(r"(?<=\d)[\s'\u2019](?=\d{3}\b)", "", cell).replace("\u2212", "-")
    if re.fullmatch(rf"[+-]?[1-9]\d{{0,2}}[,{'' if has_points else '.'}]\d{{3}}", text):
        raise error(
            f"{cell} could be thousands or a decimal. Write thousands with no separator, or a "
            "decimal with other than three places."
        )
    for group, point in (",.", ".,"):
        if re.fullmatch(rf"[+-]?\d{{1,3}}([{group}]\d{{3}})+([{group}]\d{{3}}|[{point}]\d+)", text):
            text = text.replace(group, "")
    if re.fullmatch(r"[+-]?\d{1,18}", text):
        return int(text)
    return float_as_written(text.replace(",", ".")) if _DECIMAL.fullmatch(text) else None
