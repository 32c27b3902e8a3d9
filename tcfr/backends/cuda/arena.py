"""Place arrays in one buffer, each known by its offset and its length in bytes. Host code."""

import math

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from tcfr.form.layout import Indices

_ALIGNMENT = 32  # a sector of the device's caches


class DeviceBuffer:
    """A buffer that begins as zeros on the device."""

    def __init__(self) -> None:
        self.size = 0

    def reserve(self, length: int, count: int = 1) -> Indices:
        """`[count, 2]`: arrays of `length` bytes, one after another."""
        stride, first = -(-length // _ALIGNMENT) * _ALIGNMENT, self.size
        self.size += stride * count
        arrays = np.full((count, 2), (first, length))
        if count > 1:
            arrays[:, 0] += stride * np.arange(count)
        return arrays


class HostBuffer(DeviceBuffer):
    """A buffer of the host's arrays. One that is added twice is stored once."""

    def __init__(self) -> None:
        super().__init__()
        self._added: dict[object, tuple[object, NDArray[np.generic], DTypeLike, Indices]] = {}

    def add(
        self, given: ArrayLike, dtype: DTypeLike, rank: int = -1, games: range = range(0)
    ) -> Indices:
        """`[games or 1, 2]`. An array with more axes than `rank` has a part for each game."""
        array = np.asarray(given)
        has_games = 0 <= rank < array.ndim
        if (key := (id(given), dtype, has_games and games)) not in self._added:
            array = array[games.start : games.stop] if has_games else array[None]
            length = math.prod(array.shape[1:]) * np.dtype(dtype).itemsize
            self._added[key] = given, array, dtype, self.reserve(length, len(array))
        return self._added[key][-1]

    def write_to(self, buffer: NDArray[np.uint8]) -> None:
        for _, array, dtype, places in self._added.values():
            (first, length), count = places[0].tolist(), len(places)
            stride = -(-length // _ALIGNMENT) * _ALIGNMENT
            parts = buffer[first : first + count * stride].reshape(count, stride)[:, :length]
            parts.view(dtype).reshape(array.shape, copy=False)[...] = array
        self._added.clear()
