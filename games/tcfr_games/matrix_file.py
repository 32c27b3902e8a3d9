"""Read a payoff matrix from a CSV file, with or without labels."""

import math
import re
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from tcfr import csv_file
from tcfr.csv_file import Row, counts_from, doubt, is_total, read_number
from tcfr.errors import GameError
from tcfr.text_file import read_text
from tcfr_games.gambit.tokens import distinct
from tcfr_games.matrix import Matrix

# Digits and no letters: a number, however badly written, and not a label.
_LOOKS_NUMERIC = re.compile(r"(?!#)(?=.*\d)(\W|\d|(?<=[\d.])e(?=[-+\d]))+|-?(nan|inf)", re.I)
_PAIR = re.compile(r"\(\s*(\S+?)\s*;\s*(\S+?)\s*\)|\(([^,]+),([^,]+)\)|([^,]+),(\s[^,]+|-[^,]+)")
_BARE_PAIR = re.compile(r"(?<!\w)\([-+\d.][^()\n]{0,40}[,;][^()\n]{1,40}\)")
_NUMBER = r"[-+$€£]*[\d.,]*\d[\d.,/ ']*(e[-+]?\d+)? ?%?"
_PAYOFF = re.compile(rf"{_NUMBER}(, ?{_NUMBER})?|\( ?{_NUMBER}[,;] ?{_NUMBER}\)", re.I)
# Whether the first row holds the columns' labels, and the first column the rows'.
_LABELS = {
    "none": (False, False),
    "rows": (False, True),
    "columns": (True, False),
    "both": (True, True),
}


def load(path: Path, /, labels: str | None = None) -> Matrix:
    """A payoff matrix: the row player's payoffs, or both players' as in (3, 0).

    `labels` says which sides have them, where that cannot be seen: none, rows, columns or both.
    """
    if labels is not None and str(labels).lower() not in _LABELS:
        raise GameError(f"labels must be none, rows, columns or both, not {labels!r}.")
    delimiter, rows = _table(path)
    has_header, is_labelled = _LABELS[labels.lower()] if labels else _labelled_sides(path, rows)
    body = rows[has_header:]
    if not body:
        raise GameError(f"{path} holds labels, but no payoffs.")
    width = len(body[0].cells) - is_labelled
    columns = rows[0].cells if has_header else None
    if columns and is_labelled and len(columns) != width:
        columns = columns[1:]  # the corner
    cells = [cell for row in body for cell in row.cells[is_labelled:]]
    has_points = csv_file.point_is_decimal(delimiter, cells)
    doubts = []
    if not has_points and all(re.fullmatch(r"-?\d+\.\d{3}", cell) for cell in cells):
        has_points, doubts = True, ["every point as a decimal one"]  # as by fmt="%.3f"
    entries = _entries(path, body, is_labelled, len(columns) if columns else width, has_points)
    is_pairs = len(entries[0][0]) == 2
    names = [row.cells[0] for row in body] if is_labelled else None

    doubts += [] if labels else _doubts_on_labels(rows, names, columns)
    if not is_pairs and all("," in cell for cell in cells):
        if delimiter == ",":
            raise GameError(
                f"{path}, line {body[0].line}: {cells[0]} could be a decimal or two players' "
                "payoffs. Write a decimal point, or a pair in brackets: (3, 0)."
            )
        doubts.append("decimal commas; write a pair as (3, 0)")
    for label in (*(names or ()), *(columns or ())):
        is_margin = label in ("All", "") and (names or ["?"])[-1] == label
        if is_total(label) or is_margin or re.fullmatch(r"Unnamed: \d+|index|level_0", label):
            doubts.append(f"{label!r} as one more strategy")
    for reading in dict.fromkeys(doubts):
        warnings.warn(f"{path} is read as {len(body)} x {width}, with {reading}.", stacklevel=1)
    return Matrix(
        [[entry[0] for entry in row] for row in entries],
        [[entry[1] for entry in row] for row in entries] if is_pairs else None,
        names and distinct(names),
        columns and distinct(columns),
    )


def _is_numeric(cell: str) -> bool:
    return bool(_LOOKS_NUMERIC.fullmatch(cell))


def _has_number(row: Row) -> bool:
    return any(map(_is_numeric, row.cells))


def _payoffs_in(rows: Iterable[Row]) -> int:
    return sum(bool(_PAYOFF.fullmatch(cell[:100])) for row in rows for cell in row.cells)


def _table(path: Path) -> tuple[str, list[Row]]:
    """The delimiter, and the rows without comments, titles, or empty cells at either side."""
    text = re.sub("[\u2010-\u2015\u2212]", "-", read_text(path, GameError))
    if '"' not in text:
        text = _BARE_PAIR.sub(r'"\g<0>"', text)
    delimiter, everything = csv_file.read_rows(text, path, GameError, _payoffs_in)
    numeric = [
        row
        for row in everything
        if not row.cells[0].startswith("#") and re.search(r"\d", row.cells[-1])
    ]
    if numeric and len(numeric[-1].cells) == 1 and " " in _BARE_PAIR.sub("", numeric[-1].cells[0]):
        delimiter, everything = " ", csv_file.rows_by(" ", text, path, GameError)
    for row in everything:
        while not row.cells[-1]:
            row.cells.pop()
    rows = [row for row in everything if not row.is_comment]
    # Where the other rows have no labels, one that begins with # has none either.
    plain = [row for row in rows if not row.cells[0].startswith("#")]
    if plain and all(_is_numeric(row.cells[0]) for row in plain):
        is_header = all(cell.startswith("#") for cell in rows[0].cells[1:] or [""])
        rows = rows[:is_header] + plain
    widths = Counter(len(row.cells) for row in rows if _has_number(row))
    if not widths:
        raise GameError(f"{path} holds no payoffs.")
    width = max(widths, key=lambda count: (widths[count], count))
    csv_file.warn_of_hidden_rows(
        path, everything, delimiter, lambda row: len(row) == width and _is_numeric(row[-1])
    )
    rows = rows[_titles(path, rows, width) :]
    margin = min(next(i for i, cell in enumerate(row.cells) if cell) for row in rows)
    return delimiter, [Row(row.line, row.cells[margin:]) for row in rows]


def _titles(path: Path, rows: list[Row], width: int) -> int:
    """How many rows stand above the table: they begin with text, and are not as wide as it."""

    def is_title(row: Row) -> bool:
        is_text = not _is_numeric(next(filter(None, row.cells)))
        return not _has_number(row) or (is_text and bool(row.cells[0]) and len(row.cells) != width)

    first = next(index for index, row in enumerate(rows) if not is_title(row))
    top, above = rows[first], rows[first - 1]
    # The last of them is the header if it has no number, and labels for two columns or for all.
    labels = sum(map(bool, above.cells)) if first and not _has_number(above) else 0
    if labels >= min(2, sum(map(_is_numeric, top.cells))) and len(above.cells) >= width - 1:
        return first - 1
    if first and (labels > 1 or _has_number(above)) and top.cells[0]:
        is_like_a_row = labels > 1 or not _is_numeric(top.cells[0])
        if is_like_a_row:
            doubt(path, above.line, "this is skipped as a title, since the rows below are wider.")
    return first


def _labelled_sides(path: Path, rows: list[Row]) -> tuple[bool, bool]:
    """A label is a cell that is not a number, or any cell in line with an empty corner."""
    (line, top, _), *below = rows
    are_named = [not _is_numeric(row.cells[0]) for row in below if _has_number(row)]
    if not top[0] and all(row.cells[0] for row in below):
        return True, True
    if any(map(_is_numeric, top)):
        if not _is_numeric(top[0]) and not all(are_named):
            raise GameError(
                f"{path}, line {line}: {top[0][:40]!r} is not a number. If it heads labels that "
                "are numbers, leave this cell empty."
            )
        return False, not _is_numeric(top[0])
    if below and len(below[0].cells) == len(top) + 1 and not all(are_named):
        raise GameError(
            f"{path}, line {line}: this is one cell shorter than the rows below. If it is a title, "
            "begin it with '# '; if it labels columns, begin with an empty cell."
        )
    return True, bool(are_named) and all(are_named)


def _doubts_on_labels(
    rows: list[Row], names: list[str] | None, columns: list[str] | None
) -> Iterator[str]:
    def counts(cells: list[str]) -> bool:
        return (len(cells) > 1 and counts_from(0, cells)) or (
            len(cells) > 2 and counts_from(1, cells)
        )

    advice = "; to be explicit, set the game's labels to none, rows, columns or both"
    if (names is None) != (columns is None):
        yield f"labels on the {'rows' if names else 'columns'} only{advice}"
    elif names and columns:
        are_counts = all(counts_from(0, side) or counts_from(1, side) for side in (names, columns))
        if all(map(_is_numeric, (*names, *columns))) and not are_counts:
            yield f"numbers as labels, though the empty corner may be a missing payoff{advice}"
    else:
        percentages = [[cell.endswith("%") for cell in row.cells] for row in rows]
        for side, (first, *rest) in (
            ("row", percentages),
            ("column", zip(*percentages, strict=False)),
        ):
            if rest and all(first) and not any(map(any, rest)):
                yield f"the percentages of its first {side} as payoffs{advice}"
        if rows[1:] and counts(rows[0].cells):
            yield f"its first row as payoffs, though it counts as pandas' header does{advice}"
        if rows[0].cells[1:] and counts([row.cells[0] for row in rows]):
            yield f"its first column as payoffs, though it counts as pandas' index does{advice}"


def _entries(
    path: Path, body: list[Row], is_labelled: bool, width: int, has_points: bool
) -> list[list[tuple[float, ...]]]:
    entries = []
    for row in body:
        cells = row.cells[is_labelled:]
        try:
            if not _has_number(row):
                raise GameError("there is no payoff. If this is a note, begin it with '# '.")
            if len(cells) != width or not width:
                raise GameError(f"there are {len(cells)} payoffs, not {width or 1}.")
            entries.append([_entry(cell, has_points) for cell in cells])
            if len({len(entry) for entry in (entries[0][0], *entries[-1])}) > 1:
                raise GameError("write every cell as one payoff, or every cell as a pair: (3, 0).")
        except GameError as error:
            raise GameError(f"{path}, line {row.line}: {error}") from None
    return entries


def _entry(cell: str, has_points: bool) -> tuple[float, ...]:
    pair = _PAIR.fullmatch(cell)
    parts = [part for part in pair.groups() if part] if pair else [cell]
    return tuple(_payoff(part.strip(), has_points) for part in parts)


def _payoff(text: str, has_points: bool) -> float:
    above, slash, below = (part.strip() for part in text.partition("/"))
    number, divisor = (read_number(part, GameError, has_points) for part in (above, below))
    if number is not None and (divisor or not slash):
        number /= divisor or 1
        if math.isfinite(number):
            return number
    raise GameError(f"{text[:40]!r} is not a finite number." if text else "a cell is empty.")
