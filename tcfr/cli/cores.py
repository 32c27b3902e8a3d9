"""Choose JAX's devices for a whole command, which only a process's owner may do."""

import math
import os
from contextlib import suppress
from importlib.metadata import entry_points
from importlib.util import find_spec

import jax

from tcfr.runs.settings import RunSettings
from tcfr.runtime.hardware import devices_of, usable_cores


def _may_accelerate(platform: str | None) -> bool:
    if chosen := platform or os.environ.get("JAX_PLATFORMS"):
        return chosen != "cpu"
    return bool(entry_points(group="jax_plugins") or find_spec("libtpu"))


def use_cores(cap: int | None, platform: str | None = None) -> None:
    """Give JAX a CPU device for each core. Call this before JAX starts.

    A device count that the user has given JAX stands.
    """
    if platform == "cpu":  # or JAX would open every GPU too, and take memory on each
        jax.config.update("jax_platforms", "cpu")  # type: ignore[no-untyped-call]
    # XLA's own threads. They also compile for a GPU, where `cap` counts cards.
    if cap is not None and not _may_accelerate(platform):
        os.environ.setdefault("PJRT_NPROC", str(min(cap, usable_cores())))
    is_chosen = "JAX_NUM_CPU_DEVICES" in os.environ
    if not is_chosen and "host_platform_device_count" not in os.environ.get("XLA_FLAGS", ""):
        with suppress(RuntimeError):  # JAX has started
            jax.config.update("jax_num_cpu_devices", min(cap or math.inf, usable_cores()))  # type: ignore[no-untyped-call]


def use_device(name: str | None) -> None:
    """For a command that plays a policy. The choice holds in every thread."""
    platform = RunSettings.checked({"device": name}, "--").device
    use_cores(None, platform)
    device = devices_of(platform)[0]
    if device.platform != jax.default_backend():
        jax.config.update("jax_default_device", platform)  # type: ignore[no-untyped-call]
