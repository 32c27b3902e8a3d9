"""The memory that a solve needs."""

import ctypes
import math
from contextlib import suppress

import numpy as np

from tcfr.cfr.iteration import keeps_residuals
from tcfr.cfr.variants import Variant
from tcfr.errors import TooLargeError
from tcfr.form.compiled import CompiledGame
from tcfr.form.gathering import is_gathered
from tcfr.form.layout import Sizes


def table_cells(game: CompiledGame, sizes: Sizes | None) -> int:
    """How many regrets the solver keeps: padded to `sizes`, or else only the real ones."""
    return sum(math.prod(shape) for own in game.table_shapes(sizes) for shape in own)


def state_bytes(game: CompiledGame, sizes: Sizes, variant: Variant, dtype: str) -> int:
    """What the solver has learnt, which is what a checkpoint holds."""
    tables = 2 + variant.predictive + keeps_residuals(dtype, game.has_lanes)
    return tables * table_cells(game, sizes) * np.dtype(dtype).itemsize


def memory_needed(
    game: CompiledGame, sizes: Sizes, variant: Variant, dtype: str, settings: int = 1
) -> int:
    """About how many bytes a solve takes beyond JAX's own, with `settings` side by side."""
    itemsize, total = np.dtype(dtype).itemsize, state_bytes(game, sizes, variant, dtype)
    if game.num_stages > 1 and not variant.alternating:
        # The old regrets stay until both players have responded. A GPU keeps the first player's.
        total += table_cells(game, sizes) * itemsize // (1 + is_gathered(sizes))
    return settings * total + game.data_bytes(sizes, itemsize, settings)


def release_memory() -> None:
    """Hand freed memory back. glibc keeps hundreds of megabytes after a compile or a save."""
    with suppress(AttributeError, OSError, TypeError):  # another C library
        ctypes.CDLL(None).malloc_trim(0)


def check_memory(needed: int, available: int, advice: str, what: str = "The game needs") -> None:
    if needed > available:
        raise TooLargeError(
            f"{what} {show_bytes(needed)} of memory, but {show_bytes(available)} is available. "
            f"{advice}."
        )


def show_bytes(count: float) -> str:
    for unit in ("bytes", "kB", "MB", "GB"):
        if count < 999.5:
            return f"{count:.3g} {unit}"
        count /= 1000
    return f"{count:,.1f} TB"
