"""Config keys and values, as a file, a command line or a table's cell gives them."""

import re
import tomllib
from collections.abc import Iterable, Mapping
from typing import Any

from tcfr.errors import ConfigError, float_as_written


def key_path(dotted: str) -> tuple[str, ...]:
    return tuple(part.strip().lower() for part in dotted.split("."))


def set_key(tables: dict[str, Any], dotted: str, value: object) -> None:
    """Set `a.b.c` in nested tables, copying those on the way so that others can share them."""
    *path, last = key_path(dotted)
    for key in path:
        inner = tables.get(key, {})
        if not isinstance(inner, dict):
            raise ConfigError(f"Cannot set {dotted}: {key} is not a table.")
        tables[key] = tables = dict(inner)
    tables[last] = value


def parse_assignments(
    assignments: Iterable[str], flags: Mapping[str, object] = {}
) -> dict[str, Any]:
    """Read `table.key=value` texts, as `--set` takes them. Of two for one key, the later counts.

    Args:
      flags: the values of a command's own options by their keys, with None where one is not given.
    """
    overrides = {key: value for key, value in flags.items() if value is not None}
    for assignment in assignments:
        dotted, equals, text = assignment.partition("=")
        if not equals or "." not in dotted:
            raise ConfigError(
                f"Cannot set {assignment!r}: write table.key=value, as in solver.iterations=500."
            )
        key, value = ".".join(key_path(dotted)), parse_value(text)
        if flags.get(key) not in (None, value, text):
            raise ConfigError(
                f"{key} is set twice: to {flags[key]} by its own option, and to {text} by --set. "
                "Give one of the two."
            )
        overrides.pop(key, None)  # they are applied in order
        overrides[key] = value
    return overrides


def parse_value(text: str) -> Any:
    """A TOML value, or else the text itself, so that strings need no quotes."""
    try:
        parsed = read_toml(f"value = {text}")
    except (ValueError, RecursionError):
        return text.strip()
    is_plain = isinstance(parsed["value"], str | int | float | list | dict)
    return parsed["value"] if is_plain and len(parsed) == 1 else text.strip()


def read_toml(text: str) -> dict[str, Any]:
    return lower_keys(tomllib.loads(text, parse_float=float_as_written))


def lower_keys(table: dict[str, Any]) -> dict[str, Any]:
    lowered: dict[str, Any] = {}
    for key, value in table.items():
        if not isinstance(key, str):
            raise ConfigError(f"A table's keys are text, and {key!r} is not.")
        if key.lower() in lowered:
            raise ConfigError(f"The key {key.lower()} is given twice, in different letter case.")
        lowered[key.lower()] = _lowered(value)
    return lowered


def _lowered(value: object) -> Any:
    if isinstance(value, str) and re.search(r"[\ud800-\udfff]", value):
        raise ConfigError(f"{value!a} is not valid Unicode, so it could not be saved.")
    if isinstance(value, list):
        return list(map(_lowered, value))
    return lower_keys(value) if isinstance(value, dict) else value
