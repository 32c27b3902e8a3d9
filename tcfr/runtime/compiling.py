"""Compile a program for the devices that its arguments are on, once."""

import os
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any

import jax
from jax import Device

from tcfr.errors import TooLargeError
from tcfr.runtime.memory import exhaustion_explained, is_out_of_memory
from tcfr.runtime.xla import CPU_COMPILER_OPTIONS, FAST_COMPILE_CPU_OPTIONS, PyTree, is_accelerated

# On a CPU a program takes hundreds of memory mappings, and Linux kills a process at 65,530.
KEPT_PROGRAMS = 48
# Unless subnormal numbers may be flushed, as they are on a CPU, jaxlib 0.10.2 to 0.11.0 make a
# float32 scatter a compare-and-swap loop, which is hundreds of times slower under contention.
GPU_COMPILER_OPTIONS: dict[str, Any] = {"xla_gpu_ftz": True}
REPEATABLE_GPU_COMPILER_OPTIONS: dict[str, Any] = {
    "xla_gpu_autotune_level": 0,  # tuning picks kernels by timing them, and they round differently
}


def compile_for(
    function: Callable[..., Any],
    *arguments: PyTree,
    fixed: tuple[Any, ...] = (),
    donate: Any = (),
    fast_compile: bool = False,
    repeatable: bool = False,
) -> Any:
    """`function` compiled for device arrays like these. Programs are kept for reuse.

    Args:
      fixed: arguments that come before those, and are part of the program.
      fast_compile: for a program of many small kernels, which is slow to compile for what it does.
        No loop over a few small arrays may then hold a `materialise`.
      repeatable: every compilation must give the same bits, so that a run resumes exactly.
    """
    leaves, structure = jax.tree.flatten(arguments)
    shapes = tuple((leaf.shape, leaf.dtype, leaf.sharding) for leaf in leaves)
    layout = is_accelerated(next(iter(leaves[0].sharding.device_set)).platform)
    return _compile(function, fixed, structure, shapes, donate, fast_compile, repeatable, layout)


@exhaustion_explained()
def called_on(
    device: Device, function: Callable[..., Any], *arguments: PyTree, fixed: tuple[Any, ...] = ()
) -> Any:
    """`function` compiled and run on `device`, from the host's arrays to the host's."""
    placed = jax.device_put(arguments, device)
    return jax.device_get(compile_for(function, *placed, fixed=fixed, repeatable=True)(*placed))


@lru_cache(maxsize=KEPT_PROGRAMS)
def _compile(
    function: Callable[..., Any],
    fixed: Any,
    structure: Any,
    shapes: Any,
    donate: Any,
    fast_compile: bool,
    repeatable: bool,
    accelerated: bool,
) -> Any:
    # A table may have any number of entries, since each of its axes has indices of its own.
    if (longest := max(max(shape, default=0) for shape, _, _ in shapes)) >= 2**31:
        raise TooLargeError(f"An array has {longest:,} rows, and tcfr's indices end at 2^31.")
    abstract: Any = jax.ShapeDtypeStruct
    leaves = [abstract(shape, dtype, sharding=sharding) for shape, dtype, sharding in shapes]
    device = next(iter(leaves[0].sharding.device_set))
    # A new function each time: JAX keeps a function's programs for as long as it lives.
    jitted = jax.jit(partial(function, *fixed), donate_argnums=donate)
    lowered = jitted.lower(*jax.tree.unflatten(structure, leaves))
    if device.platform == "cpu" and fast_compile and not accelerated:
        with suppress(jax.errors.JaxRuntimeError):
            return lowered.compile(dict(FAST_COMPILE_CPU_OPTIONS))
    options = compiler_options(device.platform, repeatable)
    try:
        return lowered.compile(options)
    except jax.errors.JaxRuntimeError as error:
        if not options or is_out_of_memory(error):
            raise
        # The options name XLA's internals, which a later JAX may have changed.
        warnings.warn(f"This JAX refuses tcfr's tuning, so it runs slower: {error}", stacklevel=1)
    return lowered.compile()


def compiler_options(platform: str, repeatable: bool = False) -> dict[str, Any]:
    """tcfr's own. On a GPU, those that the user has set in XLA_FLAGS stand."""
    if platform != "gpu":
        return dict(CPU_COMPILER_OPTIONS) if platform == "cpu" else {}
    options = GPU_COMPILER_OPTIONS | (REPEATABLE_GPU_COMPILER_OPTIONS if repeatable else {})
    return {
        key: value for key, value in options.items() if key not in os.environ.get("XLA_FLAGS", "")
    }
