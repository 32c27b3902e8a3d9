"""Turn a `[sweep]` table into the settings to try: a grid, or a seeded random search."""

import json
import math
import random
import warnings
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from tcfr.cfr.variants import (
    EXPONENTS,
    VARIANTS,
    Variant,
    checked_variant,
    described,
    variant_named,
)
from tcfr.errors import ConfigError, suggest, whole_number
from tcfr.runs.methods import solver_settings
from tcfr.runs.settings import SAMPLING_KEYS, SolverSettings
from tcfr.runs.solution import jsonable

MAX_SETTINGS = 100_000
_NUMBERS: Any = int, float, np.integer, np.floating
_RANGE = "{ min = 1, max = 3 }"


class SweepSetting(NamedTuple):
    """One setting of a sweep."""

    solver: SolverSettings
    swept: dict[str, Any] | None  # the keys that the sweep sets, as plain data; None outside one


def _setting(base: SolverSettings, chosen: Mapping[str, Any], prefix: str = "") -> SweepSetting:
    given = {key: getattr(base, key) for key in base.model_fields_set}
    solver = solver_settings({**given, **chosen}, prefix)
    if "variant" in chosen and solver.variant_name in VARIANTS:
        # Among several variants, an exponent is for those that have it.
        absent = [key for key in EXPONENTS if not hasattr(VARIANTS[solver.variant_name], key)]
        solver = solver.model_copy(update=dict.fromkeys(absent))
    if chosen.keys() & {"sampling", "pruning"}:  # and likewise among several ways to sample
        unused = [key for key in SAMPLING_KEYS if solver.lack_for(key)]
        solver = solver.model_copy(update=dict.fromkeys(unused))
    swept = {key: described(getattr(solver, key)) for key in chosen}
    if isinstance(swept.get("variant"), Variant):
        swept |= solver.variant_from(solver.variant).setting()
    return SweepSetting(
        solver, jsonable({k: value for k, value in swept.items() if value is not None})
    )


def identity(swept: Mapping[str, Any] | None) -> str:
    """Equal for two settings of one sweep if they are the same."""
    return json.dumps(swept, sort_keys=True)


def table_settings(base: SolverSettings, table: Mapping[str, Any]) -> list[SweepSetting]:
    """The distinct settings of a `[sweep]` table. In a grid the last key changes fastest."""
    axes = dict(table)
    # A method may have a key of this name too. A list of its values is an axis like any other.
    is_axis = "samples" in type(base).model_fields and _is_list(axes.get("samples"))
    samples, extras = None if is_axis else axes.pop("samples", None), axes.pop("with", {})
    if not isinstance(extras, Mapping) or not all(isinstance(e, Mapping) for e in extras.values()):
        raise ConfigError("sweep.with must give tables by name, as in dcfr = { alpha = 2 }.")
    seed = base.seed
    if samples is not None and not isinstance(axes.get("seed", []), list | tuple | range):
        seed = whole_number("sweep.seed", axes.pop("seed"), -(2**63), 2**63, ConfigError)
    known = [*type(base).model_fields, "samples", "with"]
    for key in axes:
        if key not in known:
            hint = (
                "List games in [batch]." if key in ("game", "games") else suggest(str(key), known)
            )
            raise ConfigError(f"Unknown key sweep.{key}. {hint}")
    if not axes:
        raise ConfigError("The sweep varies nothing. Give it a list, as in alpha = [1, 1.5, 2].")
    by_name, used = {str(name).lower(): keys for name, keys in extras.items()}, set()

    def tried(chosen: dict[str, Any]) -> SweepSetting:
        """With the keys that go with those of its values that are names."""
        names = [str(named).lower() for named in chosen.values() if str(named).lower() in by_name]
        used.update(names)
        more = {key: value for name in names for key, value in by_name[name].items()}
        return _setting(base, chosen | more, "sweep.")

    found = (
        list(map(tried, _grid(axes))) if samples is None else _search(axes, samples, seed, tried)
    )
    for name in by_name.keys() - used:
        warnings.warn(f"sweep.with.{name} goes with no value that is swept.", stacklevel=1)
    _check_keys_apply(base, axes, found)
    return list({identity(each.swept): each for each in found}.values())


def variant_settings(base: SolverSettings, variants: Iterable[Any]) -> list[SweepSetting]:
    """A setting for each variant. What `base` sets takes the place of the variants' defaults."""
    shared, found = base.model_fields_set & {*EXPONENTS, "alternating"}, []
    for given in map(checked_variant, variants):
        variant = variant_named(given) if isinstance(given, str) else given
        table, usual = variant.table(), variant_named(variant.name).table()
        for key in shared & table.keys():
            if getattr(base, key) is not None and table[key] not in (
                usual[key],
                getattr(base, key),
            ):
                raise ConfigError(f"{key} is set twice: for the whole sweep, and in {variant}.")
        found.append(_setting(base, {"variant": variant}))
    if found:
        _check_keys_apply(base, (), found)
    return found


def _check_keys_apply(
    base: SolverSettings, swept: Container[str], found: Sequence[SweepSetting]
) -> None:
    for key in (*EXPONENTS, *SAMPLING_KEYS):
        wanted = key in swept or getattr(base, key) is not None
        if wanted and all(getattr(each.solver, key) is None for each in found):
            kind = "variants" if key in EXPONENTS else "settings"
            raise ConfigError(f"{key} is set, but none of the sweep's {kind} has it.")


def _is_list(axis: Any) -> bool:
    return isinstance(axis, list | tuple | range) or getattr(axis, "ndim", 0) > 0


def _is_range(axis: Any) -> bool:
    return isinstance(axis, Mapping) and not {"start", "end", "horizon"} & axis.keys()


def _listed(key: str, axis: Any) -> Sequence[Any]:
    if isinstance(axis, str | Mapping) or not isinstance(axis, Iterable):
        return [axis]
    values = axis.tolist() if hasattr(axis, "tolist") else list(axis)
    if values == []:
        raise ConfigError(f"sweep.{key} is an empty list.")
    return values if isinstance(values, list) else [values]


def _grid(axes: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    for key in filter(lambda key: _is_range(axes[key]), axes):
        raise ConfigError(
            f"sweep.{key} is a range to draw from, which needs sweep.samples. For a grid, list its "
            "values."
        )
    lists = [_listed(key, axis) for key, axis in axes.items()]
    if (count := math.prod(map(len, lists))) > MAX_SETTINGS:
        raise ConfigError(f"The grid has {count:,} settings; the limit is {MAX_SETTINGS:,}.")
    return (dict(zip(axes, values, strict=True)) for values in product(*lists))


def _search(
    axes: Mapping[str, Any],
    samples: object,
    seed: int,
    tried: Callable[[dict[str, Any]], SweepSetting],
) -> list[SweepSetting]:
    """`samples` different settings, or all that there are."""
    count = whole_number("sweep.samples", samples, 1, MAX_SETTINGS, ConfigError)
    options = {key: axis if _is_range(axis) else _listed(key, axis) for key, axis in axes.items()}
    # Each key has its own stream, so more samples or another key leave the earlier draws alone.
    streams = {key: random.Random(f"{seed} {key}") for key in axes}
    found: dict[str, SweepSetting] = {}
    known: dict[str, SweepSetting] = {}  # by what was drawn
    repeats = 0
    while len(found) < count and repeats < 20 * len(found) + 1000:
        shares, repeats = {key: stream.random() for key, stream in streams.items()}, repeats + 1
        # Six digits where that is new, so that the setting that is printed is the one that ran.
        for digits in (6, 17):
            chosen = {key: _draw(key, axis, shares[key], digits) for key, axis in options.items()}
            setting = known[repr(chosen)] = known.get(repr(chosen)) or tried(chosen)
            if identity(setting.swept) not in found:
                found[identity(setting.swept)], repeats = setting, 0
                break
    if len(found) < count:
        warnings.warn(
            f"sweep.samples is {count:,}, but there are only {len(found):,} different settings.",
            stacklevel=1,
        )
    return list(found.values())


def _draw(key: str, axis: Any, share: float, digits: int) -> Any:
    if not isinstance(axis, Mapping):
        return axis[int(share * len(axis))]
    for name in axis.keys() - {"min", "max", "log"}:
        raise ConfigError(f"Unknown key sweep.{key}.{name}. A range reads {_RANGE}.")
    low, high, log = axis.get("min"), axis.get("max"), axis.get("log", False)
    are_numbers = all(isinstance(end, _NUMBERS) and abs(end) < 1e100 for end in (low, high))
    if not (are_numbers and isinstance(log, bool) and low <= high):  # type: ignore[operator]
        raise ConfigError(f"sweep.{key} must be a range such as {_RANGE}, not {dict(axis)!r:.80}.")
    if log and axis["min"] <= 0:
        raise ConfigError(f"sweep.{key} is a log range, so its min must be over 0.")
    low, high = float(axis["min"]), float(axis["max"])
    value = low * (high / low) ** share if log else low + (high - low) * share
    return min(max(float(f"{value:.{digits}g}"), low), high)
