"""Read a payoff matrix from a CSV file, with or without labels."""

import math
import re
import warnings
from pathlib import Path

from tcfr.errors import GameError
from tcfr.text_file import Row, read_number, read_rows, read_text
from tcfr_games.gambit.tokens import distinct
from tcfr_games.matrix import Matrix

# Digits and no letters: a number, however badly written, and not a label.
_LOOKS_NUMERIC = re.compile(r"(?=.*\d)(\W|\d|(?<=[\d.])e(?=[-+\d]))+|-?(nan|inf)", re.I)
_PAIR = re.compile(r"\(\s*(\S+?)\s*;\s*(\S+?)\s*\)|\(([^,]+),([^,]+)\)|([^,]+),(\s[^,]+|-[^,]+)")


def load(path: Path, /) -> Matrix:
    """A payoff matrix: the row player's payoffs, or both players' as in (3, 0)."""
    delimiter, rows = _table(path)
    columns, is_labelled = _header(path, rows)
    body = rows[columns is not None :]
    if not body:
        raise GameError(f"{path} holds labels, but no payoffs.")
    width = len(body[0].cells) - is_labelled if columns is None else len(columns)
    entries = []
    for line, cells in body:
        try:
            if len(cells) - is_labelled != width or not width:
                raise GameError(f"there are {len(cells) - is_labelled} payoffs, not {width or 1}.")
            entries.append([_entry(cell, delimiter) for cell in cells[is_labelled:]])
            if len({len(entry) for entry in (entries[0][0], *entries[-1])}) > 1:
                raise GameError("write every cell as one payoff, or every cell as a pair: (3, 0).")
        except GameError as error:
            raise GameError(f"{path}, line {line}: {error}") from None
    is_pairs = len(entries[0][0]) == 2
    cells = [cell for row in body for cell in row.cells[is_labelled:]]
    if delimiter == "," and not is_pairs and all("," in cell for cell in cells):
        raise GameError(
            f"{path}, line {body[0].line}: {cells[0]} could be a decimal or two players' payoffs. "
            "Write a decimal point, or a pair in brackets: (3, 0)."
        )
    last_labels = {label.lower() for label in (body[-1].cells[0], *(columns or [])[-1:])}
    doubts = {
        "its totals as one more strategy": bool(last_labels & {"total", "totals", "sum"}),
        "labels on the rows only": is_labelled and columns is None,
        "labels on the columns only": columns is not None and not is_labelled,
        "decimal commas; write a pair as (3, 0)": not is_pairs and all("," in c for c in cells),
    }
    for doubt in filter(doubts.get, doubts):
        warnings.warn(f"{path} is read as {len(body)} x {width}, with {doubt}.", stacklevel=1)
    return Matrix(
        [[entry[0] for entry in row] for row in entries],
        [[entry[1] for entry in row] for row in entries] if is_pairs else None,
        distinct([row.cells[0] for row in body]) if is_labelled else None,
        None if columns is None else distinct(columns),
    )


def _is_numeric(cell: str) -> bool:
    return bool(_LOOKS_NUMERIC.fullmatch(cell))


def _is_labelled(row: Row) -> bool:
    first, *others = row.cells
    return bool(first) and not _is_numeric(first) and any(map(_is_numeric, others))


def _table(path: Path) -> tuple[str, list[Row]]:
    """The delimiter, and the rows without titles above or empty cells at either side."""
    text = re.sub("[\u2010-\u2015\u2212]", "-", read_text(path, GameError))
    if '"' not in text:
        text = re.sub(r"(?<!\w)\([-+\d.][^()\n]{0,40}[,;][^()\n]{1,40}\)", r'"\g<0>"', text)

    def numbers_in(delimiter: str) -> int:
        """The most numbers in a row that the delimiter parts."""
        rows = read_rows(text[:1_000_000], delimiter)
        return max(
            (sum(map(_is_numeric, cells)) for _, cells in rows if sum(map(bool, cells)) > 1),
            default=0,
        )

    delimiter = next((each for each in "\t;|, " if numbers_in(each)), ",")
    rows = list(read_rows(text, delimiter, path, GameError))
    for _, cells in rows:
        while not cells[-1]:
            cells.pop()
    # A title may hold a number. It is told from a row that was cut short by what follows it.
    while rows[1:] and len(rows[0].cells) < len(rows[-1].cells) and _is_labelled(rows[0]):
        if _is_labelled(rows[1]):
            break
        del rows[0]
    first = next((i for i, row in enumerate(rows) if any(map(_is_numeric, row.cells))), None)
    if first is None:
        raise GameError(f"{path} holds no payoffs.")
    margin = min(next(i for i, cell in enumerate(row.cells) if cell) for row in rows[first:])
    rows = [Row(line, cells[margin:]) for line, cells in rows]
    # Of the rows without numbers, only the last can be the header, and only if it is wide enough.
    above = sum(map(bool, rows[first - 1].cells)) if first else 0
    has_header = above >= min(2, sum(map(_is_numeric, rows[first].cells)))
    return delimiter, rows[first - has_header :]


def _header(path: Path, rows: list[Row]) -> tuple[list[str] | None, bool]:
    """The columns' labels, if the first row holds them; and whether each row begins with one."""
    (line, top), *below = rows
    are_named = [not _is_numeric(row.cells[0]) for row in below]
    if not top[0] and (not below or all(row.cells[0] for row in below)):
        return top[1:], True  # an empty corner: the labels may be numbers
    if not any(map(_is_numeric, top)):
        if below and len(below[0].cells) == len(top) + 1:
            if not all(are_named):
                raise GameError(
                    f"{path}, line {line}: this is one cell shorter than the rows below. If it is "
                    "a title, put it in one cell; if it labels columns, begin with an empty cell."
                )
            return top, True
        return (top[1:], True) if are_named and all(are_named) else (top, False)
    if not _is_numeric(top[0]) and not all(are_named):
        raise GameError(
            f"{path}, line {line}: {top[0][:40]!r} is not a number. If it heads labels that are "
            "numbers, leave this cell empty."
        )
    return None, not _is_numeric(top[0])


def _entry(cell: str, delimiter: str) -> tuple[float, ...]:
    pair = _PAIR.fullmatch(cell)
    parts = [part for part in pair.groups() if part] if pair else [cell]
    return tuple(_payoff(part.strip(), delimiter) for part in parts)


def _payoff(text: str, delimiter: str) -> float:
    above, slash, below = (part.strip() for part in text.partition("/"))
    number, divisor = (read_number(part, delimiter, GameError) for part in (above, below))
    if number is not None and (divisor or not slash):
        number /= divisor or 1
        if math.isfinite(number):
            return number
    raise GameError(f"{text[:40]!r} is not a finite number." if text else "a cell is empty.")
