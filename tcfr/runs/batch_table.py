"""Read a batch's table: a row for each game, whose columns override keys of `[game]`."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from tcfr import csv_file
from tcfr.csv_file import Row, doubt, read_number
from tcfr.errors import ConfigError, suggest
from tcfr.game.registry import parameter_types
from tcfr.runs.assignments import parse_value, set_key
from tcfr.text_file import read_text

MAX_ROWS = 1_000_000
NOTES = {"label": "str", "weight": "float"}  # columns that describe a row, and are not the game's
_ALWAYS = {"name": "str", "max_nodes": "int", "max_depth": "int"} | NOTES
_TITLE_ROWS = 20  # the most that may stand above a header
_BOARD_LINE = re.compile(r"((10|[2-9TJQKA])[cdhs\u2660-\u2667] ?){3,5}(:|$)", re.IGNORECASE)
_COMMA_IN_AMOUNT = re.compile(r"(?<![\w.])(\d+),(?!\d{3}c)(\d+)(?= ?%|[xce]\b)", re.IGNORECASE)


class BatchTable:
    def __init__(self, path: Path, game: Mapping[str, Any]) -> None:
        self.path, self.game = path, game
        declared = parameter_types(str(game.get("name", "")))
        self.types = dict.fromkeys(game, "") | _ALWAYS | (declared or {})
        text = read_text(path, ConfigError)
        self.delimiter, rows = csv_file.read_rows(text, path, ConfigError, self._most_keys)
        listed = [row for row in rows if not row.is_comment]
        if not listed:
            raise ConfigError(f"{path} holds no table.")
        # The header is the row that names the most keys; what stands above it is a title.
        header = max(listed[: _TITLE_ROWS + 1], key=self._known_keys)
        if not self._known_keys(header) and rows[0].is_comment:  # as numpy.savetxt writes it
            header = max([header, csv_file.uncommented(rows[0])], key=self._known_keys)
        boards = [row for row in listed[: _TITLE_ROWS + 1] if _BOARD_LINE.match(row.cells[0])]
        if boards and "board" in self.types and not self._known_keys(header):
            self._read_board_list(text, boards[0].line)
        else:
            self._read_header(header, is_strict=declared is not None)
            self._read_body([row for row in rows if row.line > header.line])
            for row in (row for row in listed if row.line < header.line):
                if any(re.fullmatch(r"[\d.,]+", cell) for cell in row.cells):
                    doubt(path, row.line, "this stands above the header, so it is skipped.")
        if not 0 < len(self.rows) <= MAX_ROWS:
            raise ConfigError(
                f"{path} has {len(self.rows):,} rows; a batch needs 1 to {MAX_ROWS:,}."
            )

    def _read_board_list(self, text: str, first_line: int) -> None:
        """PioSOLVER's list of flops has no header, and a line such as `Ks7h2d:3.5` for each."""
        self.delimiter, self.keys, self.has_points = ":", ["board", "weight"], True
        rows = csv_file.rows_by(":", text, self.path, ConfigError)
        listed = (row for row in rows if row.line >= first_line and not row.is_comment)
        self.rows = [Row(row.line, [*row.cells, ""]) for row in listed]

    def _read_header(self, header: Row, is_strict: bool) -> None:
        self.keys, where = list(map(_key, header.cells)), f"{self.path}, line {header.line}"
        for index, key in enumerate(self.keys):
            if key and key in self.keys[:index]:
                raise ConfigError(f"{where}: the column {key} is there twice.")
            if key and is_strict and "name" not in self.keys and not self._is_known(key):
                raise ConfigError(
                    f"{where}: the column {header.cells[index][:40]!r} is not a key of "
                    f"{self.game['name']}. {suggest(key, self.types)}"
                )
        while self.keys and not self.keys[-1]:
            self.keys.pop()

    def _read_body(self, rows: list[Row]) -> None:
        self.rows = [row for row in rows if not row.is_comment]
        cells = (cell for row in self.rows for cell in row.cells)
        self.has_points = csv_file.point_is_decimal(self.delimiter, cells)
        width = len(self.keys)
        csv_file.warn_of_hidden_rows(
            self.path, rows, self.delimiter, lambda row: len(row) >= width and not any(row[width:])
        )
        for row in self.rows:
            is_last = row is self.rows[-1]
            for label in (c for c in row.cells if csv_file.is_total(c) or (is_last and c == "All")):
                doubt(self.path, row.line, f"the {label} row is taken as one more game.")

    def _is_known(self, key: str) -> bool:
        return key.partition(".")[0] in self.types

    def _known_keys(self, row: Row) -> int:
        return sum(self._is_known(_key(cell)) for cell in row.cells)

    def _most_keys(self, rows: Iterable[Row]) -> float:
        """With no known key, a delimiter that parts the rows beats one that does not."""
        return max((self._known_keys(row) - 0.5 * (len(row.cells) < 2) for row in rows), default=-1)

    def game_of(self, row: Row) -> dict[str, Any]:
        """The row's `[game]` table. An empty cell leaves its key as the config has it."""
        game, width = dict(self.game), len(self.keys)
        if len(row.cells) < width or any(row.cells[width:]):
            hint = f"Put a cell that holds {self.delimiter!r} in double quotes."
            raise ConfigError(
                f"The row has {len(row.cells)} cells, but the header {width}. "
                + (hint if len(row.cells) > width else "If it is a note, begin it with '# '.")
            )
        for column, (key, cell) in enumerate(zip(self.keys, row.cells, strict=False)):
            if cell and key:
                set_key(game, key, self._value(key, cell, row.line))
            elif cell and (column or not cell.isdigit()):  # which is pandas' index
                raise ConfigError(f"The cell {cell[:40]!r} is in a column that has no name.")
        return game

    def _value(self, key: str, cell: str, line: int) -> Any:
        kinds = re.findall(r"\w+", self.types.get(key, ""))
        if kinds == ["str"]:
            return cell
        is_text = cell.endswith("%") and ("str" in kinds or "float" not in kinds)
        is_number = {"int", "float"} & {*kinds} and not is_text
        if is_number and (number := read_number(cell, ConfigError, self.has_points)) is not None:
            return number
        if self.delimiter != ",":
            cell = _COMMA_IN_AMOUNT.sub(lambda found: self._with_point(found, line), cell)
        return parse_value(cell.lower() if cell.lower() in ("true", "false") else cell)

    def _with_point(self, found: re.Match[str], line: int) -> str:
        """An amount such as `37,5%`. `33,75%` could be a list whose first sign is left out."""
        whole, fraction = found.groups()
        if len(fraction) > 1 and float(whole) < float(fraction):
            doubt(self.path, line, f"{found[0]} is read as one number, {whole}.{fraction}.")
        return f"{whole}.{fraction}"


def _key(cell: str) -> str:
    key = re.sub(r"[\s-]+", "_", cell.lower()).removeprefix("game.")
    return "" if key == "unnamed:_0" else key
