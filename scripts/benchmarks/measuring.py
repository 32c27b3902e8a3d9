"""What the benchmarks share: a core limit, fresh processes, peak memory and the table."""

import json
import os
import platform
import resource
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any


def use_cores(count: int) -> None:
    """Keep this process and its children on `count` cores. Call it before JAX starts."""
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:count])
    else:
        print("Cores cannot be limited on this system: all are in use.", file=sys.stderr)
    import jax

    jax.config.update("jax_num_cpu_devices", count)  # type: ignore[no-untyped-call]


def in_fresh_process(*arguments: str) -> Any:
    """Run this script again with `arguments` and no compilation cache, and read its JSON."""
    environment = os.environ | {"JAX_ENABLE_COMPILATION_CACHE": "false"}
    command = [sys.executable, sys.argv[0], *arguments]
    return json.loads(subprocess.check_output(command, env=environment).splitlines()[-1])


@contextmanager
def cached_programs() -> Iterator[None]:
    """In a fresh process: keep compiled programs on disk, as the command line does."""
    import jax

    update: Any = jax.config.update
    with tempfile.TemporaryDirectory() as folder:
        update("jax_compilation_cache_dir", folder)
        update("jax_persistent_cache_min_compile_time_secs", 0)
        update("jax_enable_compilation_cache", True)
        yield


def forget_programs() -> None:
    """Drop those that are in memory, as the end of a process would."""
    import jax

    from tcfr.runtime.compiling import _compile

    _compile.cache_clear()
    jax.clear_caches()  # type: ignore[no-untyped-call]


def peak_megabytes() -> float:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / 1e6 if sys.platform == "darwin" else peak * 1024 / 1e6


def hardware() -> str:
    import jax

    name = jax.devices()[0].device_kind
    if name == "cpu" and (listing := Path("/proc/cpuinfo")).exists():
        models = (line for line in listing.read_text().splitlines() if "model name" in line)
        name = next(models, platform.machine()).rpartition(":")[2].strip()
    return f"{name}, jax {jax.__version__}"


def print_row(cells: Sequence[str], heading: bool = False) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)
    if heading:
        print("|" + "---|" * len(cells))
