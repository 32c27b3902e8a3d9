"""Have JAX keep compiled programs between commands, which only a process's owner may do."""

import os
import re
from contextlib import suppress
from pathlib import Path

from tcfr.text_file import cache_folder

_FAILED = re.compile(
    r"Error (?:reading|writing) persistent compilation cache entry for '([\w.-]+)'"
)


def use_cache() -> None:
    """Through the environment, so that a user's own choices stand."""
    folder = cache_folder("jax")
    if folder.is_absolute() and _is_writable(folder):
        os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(folder))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")


def _is_writable(folder: Path) -> bool:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError:
        return False
    return os.access(folder, os.W_OK)


def drop_failed_entries(warning: str) -> None:
    """JAX never replaces an entry that a full disk cut short, and names only its function."""
    folder = os.environ.get("JAX_COMPILATION_CACHE_DIR")
    if folder and (failed := _FAILED.match(warning)):
        for entry in Path(folder).glob(f"{failed[1]}-*-cache"):
            with suppress(OSError):
                entry.unlink()
