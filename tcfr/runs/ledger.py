"""A file that keeps the finished part of a long measurement, so that it can resume."""

import time
import zipfile
from collections.abc import Mapping
from typing import Any

import numpy as np

from tcfr.errors import ConfigError, RunError
from tcfr.text_file import as_path, replacing_path

_SAVE_SECONDS = 30


class Ledger:
    """Named arrays, under a `fingerprint` of all that decides them.

    Args:
      holds: what is measured, for a message.
    """

    def __init__(self, path: object, fingerprint: str, holds: str) -> None:
        self._path, self._fingerprint, self._holds = as_path(path, ConfigError), fingerprint, holds
        self._saved_at = time.monotonic()

    def resumed(self, **start: Any) -> Mapping[str, Any]:
        """The saved arrays of those names, or `start` where there is no file yet."""
        if not self._path.exists():
            self.save(**start)  # so that a path which cannot be written is known at once
            return start
        try:
            with np.load(self._path) as saved:
                arrays = {name: saved[name] for name in start}
                if saved["fingerprint"] == self._fingerprint:
                    return arrays
            cause = "it is of another game, policy or sample"
        except (OSError, ValueError, KeyError, EOFError, TypeError, zipfile.BadZipFile):
            cause = f"it holds no {self._holds}"
        raise RunError(f"Cannot resume from {self._path}: {cause}. Choose another file.")

    @property
    def is_due(self) -> bool:
        return time.monotonic() > self._saved_at + _SAVE_SECONDS

    def save(self, **arrays: Any) -> None:
        with replacing_path(self._path) as partial, partial.open("wb") as file:
            np.savez(file, fingerprint=self._fingerprint, **arrays)
        self._saved_at = time.monotonic()
