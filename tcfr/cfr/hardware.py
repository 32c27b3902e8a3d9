"""Devices, their memory, and programs compiled for them."""

import math
import warnings
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any

import jax
import numpy as np
import psutil

from tcfr.cfr.iteration import keeps_residuals
from tcfr.cfr.variants import Variant
from tcfr.errors import ConfigError, GameError, TooLargeError
from tcfr.form.compiled import CompiledGame
from tcfr.form.layout import Sizes
from tcfr.form.rows import CPU_COMPILER_OPTIONS

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def find_device(platform: str | None = None) -> Any:
    """The first device of `platform`, or JAX's default one."""
    if platform is None:
        default = jax.default_device.value
        if default is not None and not isinstance(default, str):
            return default
        platform = default
    try:
        return jax.local_devices(backend=platform)[0]
    except RuntimeError:
        raise ConfigError(
            f"There is no {platform} device: JAX finds only {jax.default_backend()}. Install tcfr "
            "with its `cuda` or `tpu` extra, or choose another device."
        ) from None


def precision(dtype: str) -> Any:
    """A context in which JAX works in `dtype`. No global flag is set."""
    return jax.enable_x64(dtype == "float64")


def check_precision(game: CompiledGame, dtype: str) -> None:
    """Refuse payoffs whose sums would overflow `dtype`, or that would vanish in it."""
    least, most = float(np.finfo(dtype).tiny) * 1e10, float(np.finfo(dtype).max) / 1e10
    if game.largest_payoff and not least < game.largest_payoff < most:
        other = " or use dtype float64" if dtype == "float32" else ""
        raise GameError(
            f"The largest payoff, {game.largest_payoff:.3g}, is out of the range that {dtype} "
            f"can solve in. Rescale the payoffs{other}."
        )


def compile_for(
    device: Any, function: Callable[..., Any], *arguments: Any, donate: Any = ()
) -> Any:
    """`function` compiled for arguments of these shapes. Programs are kept for reuse."""
    leaves, structure = jax.tree.flatten(arguments)
    shapes = tuple((leaf.shape, leaf.dtype) for leaf in leaves)
    return _compile(device, function, structure, shapes, donate)


@lru_cache(maxsize=128)
def _compile(
    device: Any, function: Callable[..., Any], structure: Any, shapes: Any, donate: Any
) -> Any:
    sharding = jax.sharding.make_single_device_sharding(device)  # type: ignore[no-untyped-call]
    abstract: Any = jax.ShapeDtypeStruct
    leaves = [abstract(shape, dtype, sharding=sharding) for shape, dtype in shapes]
    lowered = jax.jit(function, donate_argnums=donate).lower(*jax.tree.unflatten(structure, leaves))
    if device.platform == "cpu":
        try:
            return lowered.compile(dict(CPU_COMPILER_OPTIONS))
        except jax.errors.JaxRuntimeError as error:
            # The options name XLA's internals, which a later JAX may have changed.
            warnings.warn(
                f"This JAX refuses tcfr's tuning, so it runs slower: {error}", stacklevel=1
            )
    return lowered.compile()


def table_cells(game: CompiledGame, sizes: Sizes) -> int:
    """How many regrets the solver keeps."""
    return sum(math.prod(shape) for own in game.table_shapes(sizes) for shape in own)


def memory_needed(game: CompiledGame, sizes: Sizes, variant: Variant, dtype: str) -> int:
    """About how many bytes a solve takes, beyond JAX's own."""
    itemsize = np.dtype(dtype).itemsize
    first_stage, *later_stages = game.table_shapes(sizes)[0]
    tables = 2 + variant.predictive + keeps_residuals(dtype, len(first_stage) > 1)
    if later_stages and not variant.alternating:
        tables += 1  # the old regrets stay until every player has responded to them
    return tables * table_cells(game, sizes) * itemsize + game.data_bytes(sizes, itemsize)


def memory_available(device: Any, cap: int | None = None) -> int:
    """How many more bytes can be allocated on `device`, at most `cap`."""
    statistics = device.memory_stats() or {}
    if "bytes_limit" in statistics:
        limits = [statistics["bytes_limit"] - statistics["bytes_in_use"]]
    else:
        limits = [psutil.virtual_memory().available]
        for path in map(Path, _CONTAINER_LIMITS):
            if path.exists() and (text := path.read_text().strip()).isdigit():
                limits.append(int(text) - psutil.Process().memory_info().rss)
    return int(min(limits if cap is None else [*limits, cap]))


def check_memory(game: CompiledGame, needed: int, available: int) -> None:
    if needed > available:
        raise TooLargeError(
            f"The game needs {show_bytes(needed)} of memory, but {show_bytes(available)} is "
            f"available. {game.how_to_shrink}."
        )


def show_bytes(count: float) -> str:
    for unit in ("bytes", "kB", "MB", "GB"):
        if count < 999.5:
            return f"{count:.3g} {unit}"
        count /= 1000
    return f"{count:,.1f} TB"
