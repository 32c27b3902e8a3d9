"""A run folder: its checkpoints, which of them are kept, and who may write to it."""

import os
import shutil
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast

from filelock import FileLock, Timeout

from tcfr.errors import RunError, whole_number
from tcfr.runs import checkpoint
from tcfr.runs.checkpoint import Checkpoint, JobLayout, Key, key_of
from tcfr.runs.solution import Loaded, Solution
from tcfr.runtime import hosts
from tcfr.text_file import as_path

REPORT_FILES = ("results.csv", "results.jsonl", "history.csv", "ranking.csv", "run.json")
_DISCARDED = ".discarded"
_REPLACEMENT = ".replacement"  # stands for its step, until it has taken that name
_UNFINISHED = ".orbax-checkpoint-tmp"


def _replacing(path: Path) -> Path:
    return path.with_suffix(_REPLACEMENT)


class RunFolder:
    """Checkpoints are numbered: by iteration for one game, and as written for many."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = as_path(path, RunError)
        self._holder: dict[Key, int] = {}  # each solution's latest checkpoint

    def _step_path(self, step: int) -> Path:
        path = self.path / "checkpoints" / str(step)
        return path if path.exists() or not _replacing(path).exists() else _replacing(path)

    def steps(self) -> list[int]:
        names = (each.name.removesuffix(_REPLACEMENT) for each in self.path.glob("checkpoints/*"))
        return sorted({int(name) for name in names if name.isascii() and name.isdigit()})

    def latest(self) -> Checkpoint | None:
        """The newest solution of each row and setting, in order; None if nothing is saved."""
        steps = self.steps()
        if not steps:
            return None
        newest = checkpoint.read(self._step_path(steps[-1]))
        if newest.job_layout.is_single:
            return newest
        found = {}
        for step in steps:
            part = newest if step == steps[-1] else checkpoint.read(self._step_path(step))
            for solution in part.solutions:
                found[key_of(solution)], self._holder[key_of(solution)] = solution, step
        solutions = newest.job_layout.in_order(found, newest.solutions[0].seconds)
        return Checkpoint(solutions, newest.job_layout)

    def at_step(self, step: int) -> Checkpoint:
        steps = self.steps()
        if step not in steps:
            kept = ", ".join(map(str, steps))
            raise RunError(f"{self.path} has no checkpoint at step {step}. It has {kept}.")
        return checkpoint.read(self._step_path(step))

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Be the only writer. The claim ends with the process, however that ends."""
        taken = [name for name in REPORT_FILES if os.path.lexists(self.path / name)]
        if taken and not (self.path / "checkpoints").is_dir():
            raise RunError(
                f"{self.path} is not a run folder, and a run would overwrite its {taken[0]}. "
                "Choose another folder."
            )
        lock = FileLock(self.path / "checkpoints" / ".lock", timeout=0)
        try:
            (self.path / "checkpoints").mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except Timeout:
            raise RunError(
                f"Another run is writing to {self.path}. Choose another folder."
            ) from None
        except OSError as error:
            raise RunError(f"Cannot use {self.path} as a run folder: {error.strerror}.") from None
        try:
            yield
        finally:
            lock.release()

    def save(
        self, solutions: Sequence[Solution], job_layout: JobLayout, keep: int
    ) -> list[Solution]:
        """Write a new checkpoint, and only then drop old ones. Returns the solutions as stored.

        Orbax needs every process of a job to call it, though only the leader writes.
        """
        steps = self.steps()
        step = solutions[0].iterations if job_layout.is_single else max(steps, default=0) + 1
        path, is_thinned = self._step_path(step), solutions[0].saved != "all"
        if step in steps and not is_thinned:
            return self.at_step(step).solutions
        try:
            if step in steps:
                stored = self._replace(step, Checkpoint([*solutions], job_layout))
            else:
                stored = checkpoint.write(path, Checkpoint([*solutions], job_layout))
        finally:
            self._clear_leftovers()
        if job_layout.is_single:
            outdated = sorted({*steps, step})[: -1 if is_thinned else -keep]
        else:
            self._holder |= {key_of(solution): step for solution in solutions}
            outdated = sorted(set(steps) - set(self._holder.values()))
        for old in outdated if hosts.is_leader() else ():
            # Renamed first, so that a half-deleted checkpoint is never taken for a whole one.
            self._step_path(old).rename(self._step_path(old).with_suffix(_DISCARDED))
        self._clear_leftovers()
        return stored.solutions

    def _replace(self, step: int, new: Checkpoint) -> Checkpoint:
        """At every moment the old checkpoint or the new one is whole."""
        path = self._step_path(step).with_suffix("")
        if hosts.is_leader():  # an earlier attempt may have been cut short
            self._step_path(step).rename(path)
            shutil.rmtree(_replacing(path), ignore_errors=True)
        hosts.greatest(0)
        checkpoint.write(_replacing(path), new)
        if hosts.is_leader():
            path.rename(path.with_suffix(_DISCARDED))
            _replacing(path).rename(path)
        hosts.greatest(0)
        return checkpoint.read(path)

    def size(self) -> int:
        """In bytes."""
        return sum(file.stat().st_size for file in self.path.rglob("*") if file.is_file())

    def _clear_leftovers(self) -> None:
        for suffix in (_DISCARDED, _UNFINISHED) if hosts.is_leader() else ():
            for leftover in self.path.glob(f"checkpoints/[0-9]*{suffix}*"):
                shutil.rmtree(leftover, ignore_errors=True)


def load(path: str | os.PathLike[str], step: int | None = None) -> Loaded:
    """Open a run folder: a `Solution`, or for a batch or a sweep a list of them, in order.

    It needs neither the game's code nor the devices that the run used.

    Args:
      path: the folder, or one of its checkpoints, such as `run/checkpoints/100`.
      step: the iteration of an earlier checkpoint that is still kept; by default the latest.

    Example:
      >>> import tcfr
      >>> _ = tcfr.solve("kuhn", iterations=100, out="runs/kuhn")
      >>> round(tcfr.load("runs/kuhn").policy.at(1, "K | bet")["call"], 3)
      1.0
    """
    if step is not None:
        step = whole_number("step", step, 0, 2**31 - 1, RunError)
    folder, step = _run_around(as_path(path, RunError), step)
    while True:
        steps = folder.steps()
        if not steps:
            fault = "holds no checkpoint" if folder.path.exists() else "does not exist"
            raise RunError(f"{folder.path} {fault}. Give the folder that a run wrote to.")
        try:
            return cast(Loaded, _open(folder, step))
        except RunError:
            if folder.steps() == steps:  # otherwise a live run dropped what was being read
                raise


def _run_around(path: Path, step: int | None) -> tuple[RunFolder, int | None]:
    """`path` may also be a run's `checkpoints`, or one of them."""
    whole = Path(os.path.abspath(path))  # noqa: PTH100  (resolving would lose a link's name)
    if (path / "checkpoints").is_dir():
        return RunFolder(path), step
    if whole.name == "checkpoints" and path.is_dir():
        return RunFolder(whole.parent), step
    if whole.parent.name == "checkpoints" and whole.name.isascii() and whole.name.isdigit():
        if step not in (None, int(whole.name)):
            raise RunError(f"{path} is the checkpoint of step {whole.name}, not of step {step}.")
        return RunFolder(whole.parents[1]), int(whole.name)
    if (path / "_CHECKPOINT_METADATA").exists():
        raise RunError(f"{path} is one checkpoint. Put it in a run folder, as checkpoints/NUMBER.")
    return RunFolder(path), step


def _open(folder: RunFolder, step: int | None) -> Solution | list[Solution]:
    found = folder.latest() if step is None else folder.at_step(step)
    assert found is not None
    if found.job_layout.is_single:
        return checkpoint.opened(found.solutions[0])
    if step is not None:
        raise RunError(
            f"{folder.path} is {found.job_layout.kind}, which keeps only the latest steps, and "
            "each checkpoint holds a part of it. Load that folder, with no step."
        )
    if len(found.solutions) < found.job_layout.size:
        warnings.warn(
            f"{folder.path} holds {len(found.solutions)} of its {found.job_layout.size} solutions; "
            "each one's `row` and `setting_index` say which it is. Run it again to finish it.",
            stacklevel=3,
        )
    return found.solutions


def chosen(run: Path, loaded: Any, row: int | None, setting: int | None) -> list[Solution]:
    """What `load` gave as a list, or only the solutions of `row` and `setting`."""
    solutions: list[Solution] = loaded if isinstance(loaded, list) else [loaded]
    for wanted, field, name, kind in (
        (row, "row", "row", "batch"),
        (setting, "setting_index", "setting", "sweep"),
    ):
        if wanted is None:
            continue
        held = [getattr(solution, field) for solution in solutions]
        if held[0] is None:
            raise RunError(f"{run} is not a {kind}, so it has no {name}s.")
        if wanted not in held:
            raise RunError(
                f"{run} has no {name} {wanted}. Its {name}s run from {min(held)} to {max(held)}."
            )
        solutions = [each for each in solutions if getattr(each, field) == wanted]
    return solutions
