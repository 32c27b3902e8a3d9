"""Apply overrides to a config's tables, so that nothing else in the config outranks them."""

from collections.abc import Mapping
from itertools import chain
from typing import Any

from tcfr.runs.assignments import key_path, set_key
from tcfr.runs.sweeps import axis_names, is_axis


def apply_overrides(tables: dict[str, Any], overrides: Mapping[str, object]) -> dict[str, object]:
    """Change `tables`. Returns the overrides of `[game]`, for a batch to apply to each row."""
    paths = {key_path(dotted): value for dotted, value in overrides.items()}
    sweep, solver = tables.get("sweep", {}), tables.get("solver", {})
    if isinstance(sweep, dict) and isinstance(solver, dict):
        _make_way(solver, sweep, paths)
    game_overrides = {}
    for (table, *keys), value in paths.items():
        if table == "game" and keys and isinstance(tables.setdefault("game", {}), dict):
            game_overrides[".".join(keys)] = value
        else:
            set_key(tables, ".".join([table, *keys]), value)
            game_overrides = {} if table == "game" else game_overrides
    if game_overrides:
        override_game(tables["game"], game_overrides)
    return game_overrides


def _make_way(
    solver: dict[str, Any], sweep: dict[str, Any], paths: dict[tuple[str, ...], object]
) -> None:
    """Remove the file's values of each overridden key. A swept key is fixed at its override."""
    given = sweep["with"] if isinstance(sweep.get("with"), dict) else {}
    extras = {name: keys for name, keys in given.items() if isinstance(keys, dict)}
    for path, value in list(paths.items()):
        table, key = path if len(path) == 2 else ("", "")
        if table != "solver" and not (table == "sweep" and is_axis(key, {**sweep, key: value})):
            continue
        for keys in (solver, *extras.values()):
            keys.pop(key, None)
        if key not in sweep or not is_axis(key, sweep):
            continue
        if ("sweep", key) not in paths:
            paths["sweep", key] = [paths.pop(path)]
        # What the file gives only to the values that are gone goes with them.
        kept = axis_names(key, paths["sweep", key])
        for name in set(chain(*axis_names(key, sweep[key]))) - set(chain(*kept)) if extras else ():
            given.pop(name, None)
        shadowed = ({k for name in names for k in extras.get(name, ())} for names in kept)
        for unused in set.intersection(*shadowed):
            solver.pop(unused, None)


def override_game(game: dict[str, Any], overrides: Mapping[str, object]) -> None:
    """In an inner table a key also replaces its narrower forms, as `river.bet` does `oop_bet`."""
    for dotted, value in overrides.items():
        set_key(game, dotted, value)
        outer, _, key = dotted.partition(".")
        for narrower in [name for name in game[outer] if name.endswith(f"_{key}")] if key else ():
            if not {outer, f"{outer}.{narrower}"} & overrides.keys():
                del game[outer][narrower]
