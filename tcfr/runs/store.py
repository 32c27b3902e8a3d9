"""Named arrays and a JSON record in an Orbax directory, with its faults put in plain words."""

import errno
import os
import re
import shutil
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import jax
import numpy as np

from tcfr.cfr import hosts
from tcfr.errors import RunError, TcfrError
from tcfr.forking import check_not_forked

_DISK_FAULTS = errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EACCES, errno.EIO
# Orbax takes a path for a glob pattern, and `gs:/` in it for a URL. TensorStore wants UTF-8, and
# splits at a backslash.
_MISREAD = re.compile(r"[\[*?\\\ud800-\udfff]|.[^/]:(/|$)")
_ORBAX_LOCK = threading.RLock()


@contextmanager
def _orbax_alone() -> Iterator[Any]:
    """A new Orbax context to enter, while no other thread uses Orbax.

    Orbax numbers its operations with one counter for the whole process, so two at once take each
    other's signals, and one may commit before its arrays are written.
    """
    check_not_forked()
    with _ORBAX_LOCK:
        yield _orbax().Context()


def _orbax() -> Any:
    """Imported on first use: it takes half a second, which a run without a folder can save."""
    from orbax.checkpoint import v1

    return v1


def save(path: Path, arrays: dict[str, Any], record: dict[str, Any]) -> None:
    """`path` appears whole or not at all."""
    advice = "Earlier checkpoints are unharmed, and running again goes on from the last."
    with _explained(f"Cannot write the checkpoint {path}", advice):
        with _orbax_alone() as context, _plain(path) as own:
            context.memory.deepcopy_host_arrays = False  # the save ends before they can change
            with context:
                _orbax().save(own, arrays, custom_metadata=record)
        try:
            with _reading_alone():  # before the caller drops an earlier one
                stored = {name: tuple(own.shape) for name, own in describe_arrays(path).items()}
            if stored != {name: array.shape for name, array in arrays.items()}:
                raise ValueError("it came out without some of its arrays")
        except Exception:
            shutil.rmtree(path, ignore_errors=True)
            raise


@contextmanager
def _reading_alone() -> Iterator[None]:
    with _orbax_alone() as context:
        context.pytree.loading.partial_load = True
        if not hosts.is_alone():  # or Orbax would wait for the job's other processes to read too
            context.multiprocessing.primary_host = jax.process_index()
            context.multiprocessing.active_processes = {jax.process_index()}
        with context:
            yield


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Reads go inside this. Any error there, the reader's own too, is reported as damage."""
    advice = "It may be cut short or damaged. Move it out of the run to go on without it."
    try:
        with _explained(f"Cannot read the checkpoint {path}", advice), _reading_alone():
            yield
    except RunError:
        if path.exists():
            raise
        raise RunError(
            f"The checkpoint {path} is no longer there: the run was moved, deleted or run further "
            "since it was loaded. Load it again from where it is now."
        ) from None


def read_record(path: Path) -> Any:
    with _plain(path) as own:
        return _orbax().metadata(own).custom_metadata


def describe_arrays(path: Path) -> Mapping[str, Any]:
    """Something with each array's `shape` and `dtype`."""
    with _plain(path) as own:
        described: Mapping[str, Any] | None = _orbax().metadata(own).metadata
    if described is None:
        raise ValueError("its list of arrays cannot be read")
    return described


def read_arrays(path: Path, described: Mapping[str, Any]) -> dict[str, Any]:
    # NumPy targets keep float64, and do not ask for the devices that the arrays were saved from.
    targets = {name: np.empty(leaf.shape, leaf.dtype) for name, leaf in described.items()}
    with _plain(path) as own:
        return dict(_orbax().load(own, targets))


def needs_link(path: Path) -> bool:
    return bool(_MISREAD.search(path.absolute().as_posix()))


@contextmanager
def _plain(path: Path) -> Iterator[Path]:
    """`path`, or if Orbax would misread the names of its folders, a way there through a link."""
    path = path.absolute()
    if not needs_link(path):
        yield path
        return
    with TemporaryDirectory(prefix="tcfr-") as folder:
        (link := Path(folder, "link")).symlink_to(path.parent, target_is_directory=True)
        yield link / path.name


@contextmanager
def _explained(failure: str, advice: str) -> Iterator[None]:
    """Orbax and TensorStore raise errors of many types."""
    try:
        yield
    except (TcfrError, MemoryError):
        raise
    except ImportError as error:
        raise RunError(f"{failure}: {error}. The installed packages are at fault.") from error
    except Exception as error:
        raise RunError(f"{failure}: {_cause(error)}. {advice}") from error


def _cause(error: Exception) -> str:
    """The system's own words where there are any: TensorStore puts them after several paths."""
    text = re.split(r" \[\w[\w ]*=", str(error))[0].strip().rstrip(".")
    named = (words for words in map(os.strerror, _DISK_FAULTS) if words in str(error))
    return next(named, text[:400] or type(error).__name__)
