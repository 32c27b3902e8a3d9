"""Named arrays and a JSON record in an Orbax directory, with its faults put in plain words.

Orbax writes it, and TensorStore reads it. When one of Orbax's own reads fails, the others outlive
its event loop and print tracebacks.
"""

import errno
import json
import os
import re
import shutil
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from tcfr.errors import RunError, TcfrError
from tcfr.runtime.forking import check_not_forked

_DISK_FAULTS = errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EACCES, errno.EIO
# Orbax takes a path for a glob pattern, and `gs:/` in it for a URL. TensorStore wants UTF-8, and
# splits at a backslash.
_MISREAD = re.compile(r"[\[*?\\\ud800-\udfff]|.[^/]:(/|$)")
# Orbax numbers its saves with one counter for the whole process. Two at once take each other's
# signals, and one may commit before its arrays are written.
_SAVING = threading.Lock()


def _orbax() -> Any:
    """Imported on first use: it takes half a second, which only a save needs."""
    from orbax.checkpoint import v1

    return v1


def save(path: Path, arrays: dict[str, Any], record: dict[str, Any]) -> None:
    """`path` appears whole or not at all."""
    advice = "Earlier checkpoints are unharmed, and running again goes on from the last."
    with _explained(f"Cannot write the checkpoint {path}", advice):
        check_not_forked()
        with _SAVING, _plain(path) as plain:
            context = _orbax().Context()
            context.memory.deepcopy_host_arrays = False  # the save ends before they can change
            with context:
                _orbax().save(plain, arrays, custom_metadata=record)
        try:  # before the caller drops an earlier one
            if array_shapes(path) != {name: array.shape for name, array in arrays.items()}:
                raise ValueError("it came out without some of its arrays")
        except Exception:
            shutil.rmtree(path, ignore_errors=True)
            raise


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Reads go inside this. Any error there, the reader's own too, is reported as damage."""
    advice = "It may be cut short or damaged. Move it out of the run to go on without it."
    check_not_forked()
    try:
        with _explained(f"Cannot read the checkpoint {path}", advice):
            yield
    except RunError:
        if path.exists():
            raise
        raise RunError(
            f"The checkpoint {path} is no longer there: the run was moved, deleted or run further "
            "since it was loaded. Load it again from where it is now."
        ) from None


def read_record(path: Path) -> Any:
    return json.loads((path / "_CHECKPOINT_METADATA").read_bytes())["custom_metadata"]


def array_names(path: Path) -> list[str]:
    listed = json.loads((path / "state/_METADATA").read_bytes())["tree_metadata"]
    return [entry["key_metadata"][0]["key"] for entry in listed.values()]


def array_shapes(path: Path) -> dict[str, tuple[int, ...]]:
    with _opened(path, array_names(path)) as arrays:
        return {name: array.shape for name, array in arrays.items()}


def read_arrays(path: Path, names: Sequence[str]) -> dict[str, Any]:
    with _opened(path, names) as arrays:
        reads = {name: array.read() for name, array in arrays.items()}
        return {name: read.result() for name, read in reads.items()}


@contextmanager
def _opened(path: Path, names: Sequence[str]) -> Iterator[dict[str, Any]]:
    import tensorstore

    with _plain(path) as plain:
        base = {"driver": "ocdbt", "base": {"driver": "file", "path": f"{plain}/state/"}}
        context = tensorstore.Context()
        specs = ({"driver": "zarr3", "kvstore": base | {"path": f"{name}/"}} for name in names)
        opening = [tensorstore.open(spec, read=True, context=context) for spec in specs]
        yield {name: array.result() for name, array in zip(names, opening, strict=True)}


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
