"""Tell when a run on disk is no longer the one that was read."""

import zlib
from contextlib import suppress
from typing import NamedTuple

from tcfr.runs.folder import RunFolder


class RunVersion(NamedTuple):
    """Steps alone do not tell runs apart: a run may be deleted and solved again, or thinned."""

    steps: tuple[str, ...]
    checkpoints: frozenset[tuple[int, ...]]  # each one's step, and its record's file, size and time

    @property
    def name(self) -> str:
        return f"{zlib.crc32(repr((self.steps, sorted(self.checkpoints))).encode()):08x}"

    def continues(self, earlier: "RunVersion") -> bool:
        """Whether it still has a checkpoint of `earlier`, and so is the same run."""
        return bool(self.checkpoints & earlier.checkpoints)


def run_version(folder: RunFolder) -> RunVersion:
    checkpoints, steps = set[tuple[int, ...]](), set(map(str, folder.steps()))
    for record in folder.path.glob("checkpoints/*/_CHECKPOINT_METADATA"):
        if (step := record.parent.name) in steps:
            with suppress(FileNotFoundError):  # a live run has just dropped it
                file = record.stat()
                checkpoints.add((int(step), file.st_ino, file.st_size, file.st_mtime_ns))
    return RunVersion(tuple(sorted(steps)), frozenset(checkpoints))
