"""Give JAX a CPU device for each core, which only a process's owner may do."""

import math
import os
from contextlib import suppress
from pathlib import Path

import jax

_QUOTA = Path("/sys/fs/cgroup/cpu.max")


def usable_cores() -> int:
    """The cores that this process may run on, less what its container's quota leaves idle."""
    has_affinity = hasattr(os, "sched_getaffinity")
    cores = len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1
    with suppress(OSError, ValueError):
        quota, period = map(int, _QUOTA.read_text().split())
        cores = min(cores, math.ceil(quota / period))
    return cores


def use_cores(cap: int | None) -> None:
    """Call this before JAX starts. A device count that the user has given JAX stands."""
    if cap is not None:
        os.environ.setdefault("PJRT_NPROC", str(min(cap, usable_cores())))  # XLA's own threads
    is_chosen = "JAX_NUM_CPU_DEVICES" in os.environ
    if not is_chosen and "host_platform_device_count" not in os.environ.get("XLA_FLAGS", ""):
        with suppress(RuntimeError):  # JAX has started
            jax.config.update("jax_num_cpu_devices", min(cap or math.inf, usable_cores()))  # type: ignore[no-untyped-call]
