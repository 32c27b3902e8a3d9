"""Write and read one checkpoint: one or more solutions in an Orbax directory.

The format is described in `docs/runs.md`. Nothing in it is pickled or tied to a device.
"""

import json
import logging
import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from tcfr.cfr import hosts
from tcfr.cfr.iteration import State
from tcfr.errors import RunError, TcfrError
from tcfr.runs.environment import versions
from tcfr.runs.outline import Outline
from tcfr.runs.solution import Contents, HistoryPoint, Solution, jsonable
from tcfr.runs.views import view_for

FORMAT_VERSION = 1
_NOISY = ("absl", "asyncio")

_PLAIN_FIELDS = (
    "iterations",
    "stop_reason",
    "exploitability",
    "config",
    "game_hash",
    "details",
    "row",
    "swept",
    "environment",
)


class Checkpoint(NamedTuple):
    solutions: list[Solution]
    outline: Outline


def _orbax() -> Any:
    """Imported on first use: it takes half a second, which a run without a folder can save."""
    from orbax.checkpoint import v1

    return v1


def write(path: Path, checkpoint: Checkpoint) -> Checkpoint:
    """Save to `path`, which appears whole or not at all. Returns what `read` would."""
    arrays: dict[str, Any] = {}
    records = []
    for index, solution in enumerate(checkpoint.solutions):
        names, state = solution.contents.read()
        own = {"names": np.frombuffer(json.dumps(names.to_json()).encode(), np.uint8)}
        kinds = [kind for kind in State._fields[1:] if getattr(state, kind) is not None]
        for kind in kinds:
            for player, stages in enumerate(getattr(state, kind)):
                own |= {f"{kind}_{player}_{stage}": table for stage, table in enumerate(stages)}
        # Orbax refuses empty arrays, as of a player who never moves; their shapes are enough.
        arrays |= {f"{index}_{name}": array for name, array in own.items() if array.size}
        records.append(
            {key: getattr(solution, key) for key in (*_PLAIN_FIELDS, "values", "gains", "setting")}
            | {"history": solution.history, "family": names.family, "kinds": kinds}
            | {"shapes": [[table.shape for table in stages] for stages in state.regrets]}
            | {"crc32": _checksum(own)}
        )
    metadata = jsonable(
        {
            "format": "tcfr",
            "format_version": FORMAT_VERSION,
            "versions": versions(),
            **checkpoint.outline._asdict(),
            "seconds": checkpoint.solutions[0].seconds,
            "solutions": records,
        }
    )
    context = _orbax().Context()
    context.memory.deepcopy_host_arrays = False  # the save ends before they can change
    advice = "Earlier checkpoints are unharmed."
    with _explained(f"Cannot write the checkpoint {path}", advice), context:
        _orbax().save(path.absolute(), arrays, custom_metadata=metadata)
    return _from_metadata(path, metadata)


def read(path: Path) -> Checkpoint:
    """The solutions at `path`. Their arrays are read when they are first wanted."""
    with _reading(path):
        return _from_metadata(path, _orbax().metadata(path.absolute()).custom_metadata)


def in_memory(solution: Solution) -> Solution:
    """`solution`, no longer depending on its checkpoint."""
    return replace(solution, contents=solution.contents.read())


def _from_metadata(path: Path, metadata: Any) -> Checkpoint:
    if not isinstance(metadata, dict) or metadata.get("format") != "tcfr":
        raise ValueError("it has no tcfr metadata")
    if metadata["format_version"] > FORMAT_VERSION:
        raise RunError(
            f"{path} is in checkpoint format {metadata['format_version']}, and this tcfr reads "
            f"formats up to {FORMAT_VERSION}. Upgrade tcfr."
        )
    records, outline = metadata["solutions"], Outline(metadata["batch_size"], metadata["sweep"])
    stored = _StoredArrays(path.absolute(), tuple(record["crc32"] for record in records))
    solutions = [
        Solution(
            **{key: record[key] for key in _PLAIN_FIELDS},
            values=tuple(record["values"]),
            gains=tuple(record["gains"]),
            setting={
                k: float(v) if v in ("inf", "-inf") else v for k, v in record["setting"].items()
            },
            history=tuple(
                HistoryPoint._make([*row[:-1], tuple(row[-1])]) for row in record["history"]
            ),
            seconds=metadata["seconds"],
            contents=_StoredContents(stored, index, record, outline.is_single),
        )
        for index, record in enumerate(records)
    ]
    return Checkpoint(solutions, outline)


class _StoredArrays(NamedTuple):
    path: Path
    checksums: tuple[int, ...]  # tell the cache when another run has taken the path


@lru_cache(maxsize=1)
def _load_shared(stored: _StoredArrays) -> dict[str, Any]:
    return _load(stored)


def _load(stored: _StoredArrays) -> dict[str, Any]:
    # NumPy targets keep float64, and do not ask for the devices that the arrays were saved from.
    described = _orbax().metadata(stored.path).metadata
    targets = jax.tree.map(lambda leaf: np.empty(leaf.shape, leaf.dtype), described)
    return dict(_orbax().load(stored.path, targets))


@dataclass(frozen=True, eq=False)
class _StoredContents:
    stored: _StoredArrays
    index: int
    record: dict[str, Any]
    is_single: bool

    def read(self) -> Contents:
        return _contents(self) if self.is_single else _recent_contents(self)


def _contents(source: _StoredContents) -> Contents:
    record, prefix = source.record, f"{source.index}_"
    with _reading(source.stored.path):
        arrays = (_load_shared if len(source.stored.checksums) > 1 else _load)(source.stored)
        own = {key.removeprefix(prefix): a for key, a in arrays.items() if key.startswith(prefix)}
        if _checksum(own) != record["crc32"]:
            raise ValueError("its arrays do not match their checksum")

        def table(name: str, shape: Sequence[int]) -> Any:
            return own[name] if all(shape) else np.zeros(shape, record["setting"]["dtype"])

        tables = {
            kind: tuple(
                tuple(
                    table(f"{kind}_{player}_{stage}", shape) for stage, shape in enumerate(shapes)
                )
                for player, shapes in enumerate(record["shapes"])
            )
            for kind in record["kinds"]
        }
        names = view_for(record["family"]).read_names(json.loads(own["names"].tobytes()))
    return Contents(names, State(record["iterations"], *map(tables.get, State._fields[1:])))


_recent_contents = lru_cache(maxsize=1)(_contents)


def _checksum(arrays: dict[str, Any]) -> int:
    total = 0
    for name in sorted(arrays):
        array = arrays[name]
        # Outcome by outcome, so that a large table with padded lanes is not copied whole.
        for part in array if array.ndim > 2 else [array]:
            total = zlib.crc32(part.tobytes(), total)
    return total


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    context = _orbax().Context()
    if not hosts.is_alone():  # or Orbax would wait for the job's other processes to read too
        context.multiprocessing.primary_host = jax.process_index()
        context.multiprocessing.active_processes = {jax.process_index()}
    advice = "If it is damaged, move it out of the run folder to go back to an earlier one."
    with _explained(f"Cannot read the checkpoint {path}", advice), context:
        yield


@contextmanager
def _explained(failure: str, advice: str) -> Iterator[None]:
    """Orbax and TensorStore raise errors of many types, and log them too."""
    loggers = [logger for logger in map(logging.getLogger, _NOISY) if not logger.disabled]
    for logger in loggers:
        logger.disabled = True
    try:
        yield
    except (TcfrError, MemoryError):
        raise
    except Exception as error:
        cause = re.split(r" \[\w[\w ]*=", str(error))[0].strip()[:400] or type(error).__name__
        raise RunError(f"{failure}: {cause.rstrip('.')}. {advice}") from error
    finally:
        for logger in loggers:
            logger.disabled = False
