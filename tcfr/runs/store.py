"""Named arrays and a JSON record in an Orbax directory, with its faults put in plain words."""

import errno
import logging
import os
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import jax
import numpy as np

from tcfr.cfr import hosts
from tcfr.errors import RunError, TcfrError

_DISK_FAULTS = errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EACCES, errno.EIO
# Orbax takes a path for a glob pattern, and `gs:/` in it for a URL. TensorStore wants UTF-8, and
# splits at a backslash.
_MISREAD = re.compile(r"[\[*?\\\ud800-\udfff]|.[^/]:(/|$)")
_NOISY = ("absl", "asyncio")


def _orbax() -> Any:
    """Imported on first use: it takes half a second, which a run without a folder can save."""
    from orbax.checkpoint import v1

    return v1


def save(path: Path, arrays: dict[str, Any], record: dict[str, Any]) -> None:
    """`path` appears whole or not at all."""
    context = _orbax().Context()
    context.memory.deepcopy_host_arrays = False  # the save ends before they can change
    advice = "Earlier checkpoints are unharmed, and running again goes on from the last."
    with _explained(f"Cannot write the checkpoint {path}", advice), context, _plain(path) as own:
        _orbax().save(own, arrays, custom_metadata=record)
    with reading(path):  # before the caller drops an earlier one
        describe_arrays(path)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Reads go inside this. Any error there, the reader's own too, is reported as damage."""
    context = _orbax().Context()
    context.pytree.loading.partial_load = True
    if not hosts.is_alone():  # or Orbax would wait for the job's other processes to read too
        context.multiprocessing.primary_host = jax.process_index()
        context.multiprocessing.active_processes = {jax.process_index()}
    advice = "It may be cut short or damaged. Move it out of the run to go on without it."
    with _explained(f"Cannot read the checkpoint {path}", advice), context:
        yield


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
    """Orbax and TensorStore raise errors of many types, and log them too."""
    loggers = [logger for logger in map(logging.getLogger, _NOISY) if not logger.disabled]
    for logger in loggers:
        logger.disabled = True
    hook = sys.unraisablehook
    quiet = hook if isinstance(hook, _Quieted) else _Quieted(hook)
    sys.unraisablehook = quiet
    try:
        yield
    except (TcfrError, MemoryError):
        raise
    except ImportError as error:
        raise RunError(f"{failure}: {error}. The installed packages are at fault.") from error
    except Exception as error:
        logging.getLogger("asyncio").addFilter(_is_no_echo)
        raise RunError(f"{failure}: {_cause(error)}. {advice}") from error
    else:  # after a failure it stays: the other arrays' transfers end later, on other threads
        if sys.unraisablehook is quiet:
            sys.unraisablehook = hook
    finally:
        for logger in loggers:
            logger.disabled = False


@dataclass(frozen=True)
class _Quieted:
    """An `unraisablehook`, less the noise of transfers that outlive Orbax's event loop."""

    hook: Callable[[Any], object]

    def __call__(self, event: Any, /) -> None:
        trace = event.exc_traceback
        source = trace.tb_frame.f_code.co_filename if trace else ""
        if str(event.exc_value) != "Event loop is closed" or not re.search(
            "uvloop|asyncio", source
        ):
            self.hook(event)


def _is_no_echo(record: logging.LogRecord) -> bool:
    """When one array fails, asyncio logs the others' failures whenever they are collected."""
    error = str(record.exc_info[1]) if record.exc_info else ""
    return "never retrieved" not in record.getMessage() or "tensorstore" not in error


def _cause(error: Exception) -> str:
    """The system's own words where there are any: TensorStore puts them after several paths."""
    text = re.split(r" \[\w[\w ]*=", str(error))[0].strip().rstrip(".")
    named = (words for words in map(os.strerror, _DISK_FAULTS) if words in str(error))
    return next(named, text[:400] or type(error).__name__)
