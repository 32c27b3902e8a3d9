"""Compile a program for the devices that its arguments are on, once."""

import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any

import jax

from tcfr.form.rows import CPU_COMPILER_OPTIONS, HASTY_CPU_COMPILER_OPTIONS

# On a CPU a program takes hundreds of memory mappings, and Linux kills a process at 65,530.
KEPT_PROGRAMS = 48


def compile_for(
    function: Callable[..., Any],
    *arguments: Any,
    fixed: tuple[Any, ...] = (),
    donate: Any = (),
    hasty: bool = False,
) -> Any:
    """`function` compiled for device arrays like these. Programs are kept for reuse.

    Args:
      fixed: arguments that come before those, and are part of the program.
      hasty: it has many small kernels, and is slow to compile for what it does. No loop over a
        few small arrays may then hold a `materialise`.
    """
    leaves, structure = jax.tree.flatten(arguments)
    shapes = tuple((leaf.shape, leaf.dtype, leaf.sharding) for leaf in leaves)
    return _compile(function, fixed, structure, shapes, donate, hasty)


def called_on(
    device: Any, function: Callable[..., Any], *arguments: Any, fixed: tuple[Any, ...] = ()
) -> Any:
    """`function` compiled and run on `device`, from the host's arrays to the host's."""
    placed = jax.device_put(arguments, device)
    return jax.device_get(compile_for(function, *placed, fixed=fixed)(*placed))


@lru_cache(maxsize=KEPT_PROGRAMS)
def _compile(
    function: Callable[..., Any], fixed: Any, structure: Any, shapes: Any, donate: Any, hasty: bool
) -> Any:
    abstract: Any = jax.ShapeDtypeStruct
    leaves = [abstract(shape, dtype, sharding=sharding) for shape, dtype, sharding in shapes]
    device = next(iter(leaves[0].sharding.device_set))
    # A new function each time: JAX keeps a function's programs for as long as it lives.
    lowered = jax.jit(partial(function, *fixed), donate_argnums=donate).lower(
        *jax.tree.unflatten(structure, leaves)
    )
    if device.platform == "cpu":
        if hasty:
            with suppress(jax.errors.JaxRuntimeError):
                return lowered.compile(dict(HASTY_CPU_COMPILER_OPTIONS))
        try:
            return lowered.compile(dict(CPU_COMPILER_OPTIONS))
        except jax.errors.JaxRuntimeError as error:
            # The options name XLA's internals, which a later JAX may have changed.
            warnings.warn(
                f"This JAX refuses tcfr's tuning, so it runs slower: {error}", stacklevel=1
            )
    return lowered.compile()
