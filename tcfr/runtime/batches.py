"""Give a compiled function any number of rows, in batches of one size."""

from collections.abc import Callable, Iterator

import jax
import numpy as np

from tcfr.runtime.xla import PyTree, map_leaves

BATCH_ROWS = 8192


def in_batches(rows: PyTree, size: int | None = None) -> Iterator[tuple[PyTree, int]]:
    """Each batch, and how many of its rows are real. The last batch repeats its last row.

    By default a batch has `BATCH_ROWS`, or all the rows if there are fewer.
    """
    count = len(jax.tree.leaves(rows)[0])
    for start in range(0, count, size := size or max(min(BATCH_ROWS, count), 1)):
        stop = start + size
        chosen = slice(start, stop) if stop <= count else np.arange(start, stop).clip(max=count - 1)
        yield map_leaves(lambda leaf, chosen=chosen: leaf[chosen], rows), min(size, count - start)


def map_batches(
    function: Callable[[PyTree], PyTree], rows: PyTree, size: int | None = None
) -> PyTree:
    """`function` of all the rows, as NumPy arrays. Its results have a row for each of them."""
    parts = jax.device_get([function(batch) for batch, _ in in_batches(rows, size)])
    count = len(jax.tree.leaves(rows)[0])
    return map_leaves(lambda *batches: np.concatenate(batches)[:count], *parts)
