"""What a run records of where it ran."""

import platform
from collections.abc import Sequence
from functools import cache
from importlib.metadata import version
from typing import Any

_PACKAGES = ("tcfr", "jax", "jaxlib", "numpy", "orbax-checkpoint")


@cache
def versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in _PACKAGES}


@cache
def environment(devices: Sequence[Any]) -> dict[str, Any]:
    return {
        "device": devices[0].platform,
        "device_kind": devices[0].device_kind,
        "devices": len(devices),
        "processes": len({device.process_index for device in devices}),
        "system": platform.platform(),
        "versions": versions(),
    }
