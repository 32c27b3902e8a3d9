"""The limits of Linux's control groups, by which containers and SLURM bound a job.

A process is bound by its group and by every group above it, in version 1 or version 2.
"""

import math
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_ROOT = Path("/")


def _text(path: Path) -> str:
    with suppress(OSError):
        return path.read_text("utf-8", "surrogateescape").strip()
    return ""


def _groups(controller: str) -> Iterator[Path]:
    """The folders of the groups that bind this process."""
    memberships = re.findall(r"^\d+:([^:]*):(.*)$", _text(_ROOT / "proc/self/cgroup"), re.M)
    for version_1 in ("", controller):  # version 2 names no controller
        mount = _ROOT / "sys/fs/cgroup" / version_1
        yield mount
        for controllers, group in memberships:
            parts = group.strip("/").split("/")
            if version_1 in controllers.split(",") and ".." not in parts:
                # A container's mount begins at its own group, part of the way down the path.
                while parts and not os.path.lexists(mount.joinpath(*parts)):
                    del parts[0]
                yield from (mount.joinpath(*parts[: end + 1]) for end in range(len(parts)))


def memory_left(resident: int) -> float:
    """The bytes that can be taken before a group's limit; infinite if there is none.

    Args:
      resident: what this process holds. A group may hold more, for its other processes.
    """
    left = math.inf
    for group in _groups("memory"):
        limit = _text(group / "memory.max") or _text(group / "memory.limit_in_bytes")
        if limit.isdigit():
            # Not the group's whole usage, most of which may be cached files that can be dropped.
            held = re.findall(r"^(?:anon|total_rss) (\d+)$", _text(group / "memory.stat"), re.M)
            left = min(left, int(limit) - max([resident, *map(int, held)]))
    return max(left, 0)


def core_quota() -> float:
    """The cores' worth of time that may be used, rounded up; infinite if there is no quota."""
    cores = math.inf
    for group in _groups("cpu"):
        version_1 = (_text(group / f"cpu.cfs_{name}_us") for name in ("quota", "period"))
        quota, _, period = (_text(group / "cpu.max") or " ".join(version_1)).partition(" ")
        if quota.isdigit() and period.isdigit():
            cores = min(cores, math.ceil(int(quota) / int(period)))
    return cores
