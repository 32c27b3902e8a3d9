"""Read a batch's table: a row for each game, whose columns override keys of `[game]`."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tcfr.errors import ConfigError, suggest
from tcfr.game.registry import parameter_types
from tcfr.runs.values import parse_value, set_key
from tcfr.text_file import Row, Sheet, read_number, read_sheet

MAX_ROWS = 1_000_000
NOTES = {"label": "str", "weight": "float"}  # columns that describe a row, and are not the game's
_ALWAYS = {"name": "str", "max_nodes": "int", "max_depth": "int"} | NOTES


class BatchTable:
    def __init__(self, path: Path, game: Mapping[str, Any]) -> None:
        self.path, self.game = path, game
        declared = parameter_types(str(game.get("name", "")))
        self.types = dict.fromkeys(game, "") | _ALWAYS | (declared or {})
        # The header is the row that names the most keys; what stands above it is a title.
        self.sheet: Sheet = read_sheet(path, ConfigError, self._known_keys)
        (line, header), *rows = self.sheet.rows
        self.keys = [_key(cell) for cell in header]
        for index, key in enumerate(self.keys):
            if key and key in self.keys[:index]:
                raise ConfigError(f"{path}, line {line}: the column {key} is there twice.")
            if key and declared is not None and "name" not in self.keys and not self._is_known(key):
                raise ConfigError(
                    f"{path}, line {line}: the column {header[index][:40]!r} is not a key of "
                    f"{game['name']}. {suggest(key, self.types)}"
                )
        self.rows = rows
        if not 0 < len(rows) <= MAX_ROWS:
            raise ConfigError(f"{path} has {len(rows):,} rows; a batch needs 1 to {MAX_ROWS:,}.")

    def _is_known(self, key: str) -> bool:
        return key.partition(".")[0] in self.types

    def _known_keys(self, cells: list[str]) -> int:
        return sum(self._is_known(_key(cell)) for cell in cells)

    def game_of(self, row: Row) -> dict[str, Any]:
        """The row's `[game]` table. An empty cell leaves its key as the config has it."""
        game = dict(self.game)
        named = len(self.keys) - next(i for i, key in enumerate(reversed(self.keys)) if key)
        if len(row.cells) < named or any(row.cells[named:]):
            raise ConfigError(
                f"The row has {len(row.cells)} cells, but the header {named}. Put a cell that "
                f"holds {self.sheet.delimiter!r} in double quotes."
            )
        for key, cell in zip(self.keys, row.cells, strict=False):
            if cell and not key:
                raise ConfigError(f"The cell {cell[:40]!r} is in a column that has no name.")
            if cell:
                set_key(game, key, self._value(key, cell))
        return game

    def _value(self, key: str, cell: str) -> Any:
        kind = self.types.get(key, "")
        if kind == "str":
            return cell
        if re.search(r"\b(int|float)\b", kind):
            number = read_number(cell, self.sheet.delimiter, ConfigError)
            if number is not None:
                return number
        return parse_value(cell.lower() if cell.lower() in ("true", "false") else cell)


def _key(cell: str) -> str:
    return re.sub(r"[\s-]+", "_", cell.lower()).removeprefix("game.")
