"""The sizes that a compiled program is fixed to, and padding to them. Host code.

Padding only ever follows the real sequences, so the first rows of any table are that table in the
canonical order that checkpoints use.
"""

import math
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

Indices: TypeAlias = NDArray[np.integer[Any]]
Floats: TypeAlias = NDArray[np.floating[Any]]

# Every number that is static in a compiled program, by name. Games padded to the same sizes share
# one program, and a game can be padded to any sizes that are no smaller than its own.
Sizes: TypeAlias = Mapping[tuple[str | int, ...], int]


def is_accelerated(platform: str) -> bool:
    """Whether `platform` gets the accelerators' layout. TCFR_LAYOUT=gpu rehearses it on a CPU."""
    return platform != "cpu" or os.environ.get("TCFR_LAYOUT") == "gpu"


def covering(all_sizes: Iterable[Sizes]) -> Sizes:
    """The smallest sizes that each of `all_sizes` can be padded to."""
    cover: dict[tuple[str | int, ...], int] = {}
    for sizes in all_sizes:
        for key, size in sizes.items():
            cover[key] = max(size, cover.get(key, 0))
    return cover


def alike(by_player: Sequence[Sizes], *counted: tuple[str], slack: int = 256) -> Sequence[Sizes]:
    """One set of sizes for all players, if that adds little to the product of those `counted`.

    XLA compiles a kernel once if the players' shapes are equal, and otherwise once for each.
    """
    cover = covering(by_player)
    own = sum(math.prod(sizes[key] for key in counted) for sizes in by_player)
    shared = len(by_player) * math.prod(cover[key] for key in counted)
    return [cover] * len(by_player) if shared <= 1.05 * own + slack else by_player


def nested(sizes: Sizes, *prefix: str | int) -> dict[tuple[str | int, ...], int]:
    """`sizes` with `prefix` put before each name."""
    return {(*prefix, *key): size for key, size in sizes.items()}


def within(sizes: Sizes, *prefix: str | int) -> Sizes:
    """The inverse of `nested`: those of `sizes` whose names start with `prefix`."""
    cut = len(prefix)
    return {key[cut:]: size for key, size in sizes.items() if key[:cut] == prefix}


def padded(
    values: ArrayLike, shape: int | tuple[int, ...], fill: float = 0, dtype: DTypeLike = np.int32
) -> Any:
    """`values` in the leading corner of an array of `shape`, with `fill` elsewhere."""
    values = np.asarray(values)
    result = np.full(shape, fill, dtype)
    result[tuple(map(slice, values.shape))] = values
    return result


def rows_of(sequences: ArrayLike, sizes: Sizes) -> Indices:
    """The rows of `sequences`, roots among them, in a treeplex of `sizes`."""
    sequences = np.asarray(sequences, np.int32)
    return np.where(sequences < 0, sizes["sequences",] - 1 - sequences, sequences)


def spare_row(sizes: Sizes) -> int:
    """The row that padding points at: no reach comes out of it, and its value is never read."""
    return sizes["sequences",] + sizes["roots",]
