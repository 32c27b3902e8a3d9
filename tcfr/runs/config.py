"""Read a config file."""

import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tcfr.errors import ConfigError, suggest
from tcfr.form.compiled import CompiledGame
from tcfr.form.loading import load_game
from tcfr.game.registry import names_a_file
from tcfr.runs.settings import RunSettings, SolverSettings
from tcfr.text_file import read_text

_TABLES = ("game", "solver", "run")


@dataclass(frozen=True)
class Config:
    game: dict[str, Any]
    solver: SolverSettings
    run: RunSettings
    folder: Path  # what the paths of games are relative to

    def load_game(self, table: Mapping[str, Any] | None = None) -> CompiledGame:
        """The game of the `[game]` table, or of another `table` like it."""
        parameters = dict(self.game if table is None else table)
        name = parameters.pop("name", None)
        if not isinstance(name, str):
            raise ConfigError('[game] needs a name, as in name = "leduc". See `tcfr games`.')
        game = load_game(
            self.folder / Path(name).expanduser() if names_a_file(name) else name, **parameters
        )
        game.source = {**game.source, "name": name}
        return game


def read_config(path: Path, overrides: Mapping[str, Any]) -> Config:
    """The config at `path`, with `overrides` such as `{"solver.iterations": 10}`."""
    text = read_text(path, ConfigError)
    try:
        return make_config(_lower_keys(tomllib.loads(text)), overrides, path.parent)
    except (tomllib.TOMLDecodeError, ConfigError) as error:
        raise ConfigError(f"{path}: {error}") from None
    except RecursionError:
        raise ConfigError(f"{path}: the values are nested too deeply.") from None


def make_config(tables: dict[str, Any], overrides: Mapping[str, Any], folder: Path) -> Config:
    for dotted, value in overrides.items():
        set_key(tables, dotted, value)
    for name, table in tables.items():
        if not isinstance(table, dict):
            raise ConfigError(f"The key {name} must stand in a table: [game], [solver] or [run].")
        if name not in _TABLES:
            raise ConfigError(f"Unknown table [{name}]. {suggest(name, _TABLES)}")
    return Config(
        game=tables.get("game", {}),
        solver=SolverSettings.checked(tables.get("solver", {}), "solver."),
        run=RunSettings.checked(tables.get("run", {}), "run."),
        folder=folder,
    )


def set_key(tables: dict[str, Any], dotted: str, value: Any) -> None:
    """Set `a.b.c` in nested tables, copying those on the way so that others can share them."""
    *path, last = (part.strip().lower() for part in dotted.split("."))
    for key in path:
        inner = tables.get(key, {})
        if not isinstance(inner, dict):
            raise ConfigError(f"Cannot set {dotted}: {key} is not a table.")
        tables[key] = tables = dict(inner)
    tables[last] = value


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """Read `table.key=value` texts, as `--set` takes them."""
    overrides = {}
    for assignment in assignments:
        dotted, equals, text = assignment.partition("=")
        if not equals or "." not in dotted:
            raise ConfigError(
                f"Cannot set {assignment!r}: write table.key=value, as in solver.iterations=500."
            )
        overrides[dotted] = parse_value(text)
    return overrides


def parse_value(text: str) -> Any:
    """A TOML value, or else the text itself, so that strings need no quotes."""
    try:
        parsed = _lower_keys(tomllib.loads(f"value = {text}"))
    except (ValueError, RecursionError):
        return text.strip()
    is_plain = isinstance(parsed["value"], str | int | float | list | dict)
    return parsed["value"] if is_plain and len(parsed) == 1 else text.strip()


def _lower_keys(table: dict[str, Any]) -> dict[str, Any]:
    lowered: dict[str, Any] = {}
    for key, value in table.items():
        if key.lower() in lowered:
            raise ConfigError(f"The key {key.lower()} is given twice, in different letter case.")
        lowered[key.lower()] = _lower_keys(value) if isinstance(value, dict) else value
    return lowered
