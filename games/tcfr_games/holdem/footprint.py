"""The memory that a spot takes beside its tables, and the boards that are worked on at once."""

from tcfr.form.gathering import is_gathered
from tcfr.form.layout import Sizes
from tcfr_games.holdem.stages import num_outcomes

_CPU_ARRAYS = 12  # of the size of one board's table
# Fitted to what XLA allots on an H100, in arrays as long as a board's sequences and terminals.
_ACCELERATOR_ARRAYS, _ACCELERATOR_ARRAYS_IN_CHUNKS = 2.9, 2.1
_WIDER_SHARE = 0.8  # of those arrays that have a number for each hand of the wider range
_USUAL_CHUNK_BYTES = 1e9
_MOST_ELEMENTS = 2**31 - 1  # in a working array, so that no kernel needs wider indices


def _lanes(sizes: Sizes) -> int:
    return max(sizes["lanes", 0], sizes["lanes", 1])


def _rows(sizes: Sizes, stage: int) -> int:
    return max(sizes[stage, p, "sequences"] + sizes[stage, p, "roots"] for p in (0, 1))


def _working_bytes(sizes: Sizes, stage: int, itemsize: int) -> int:
    """For one board."""
    lanes, rows = _lanes(sizes), _rows(sizes, stage)
    if not is_gathered(sizes):
        return itemsize * (_CPU_ARRAYS * rows * lanes + (0 if sizes["linear",] else 2 * lanes**2))
    rows += sizes[stage, "flat"] + sizes[stage, "signed"]
    is_whole = sizes[stage, "chunk"] >= sizes[stage, "outcomes"]
    arrays = _ACCELERATOR_ARRAYS if is_whole else _ACCELERATOR_ARRAYS_IN_CHUNKS
    first, second = sizes["lanes", 0], sizes["lanes", 1]
    # The first street also counts the matrix for folds. Only float32 is multiplied from bytes.
    matrices = (bool(sizes[stage, "signed"]) + (stage == 0)) * (1 if itemsize == 4 else 9)
    width = _WIDER_SHARE * lanes + (1 - _WIDER_SHARE) * min(first, second)
    return int(itemsize * arrays * rows * width) + matrices * first * second


def _even_chunk(sizes: Sizes, stage: int, most: float) -> int:
    widest = _lanes(sizes) * max(_lanes(sizes), _rows(sizes, stage), sizes[stage, "signed"])
    outcomes, room = sizes[stage, "outcomes"], max(int(min(most, _MOST_ELEMENTS // widest)), 1)
    return -(-outcomes // -(-outcomes // room))


def usual_chunk(sizes: Sizes, stage: int) -> int:
    """As many boards as keep an accelerator busy, in little memory."""
    return _even_chunk(sizes, stage, _USUAL_CHUNK_BYTES // _working_bytes(sizes, stage, 4))


def larger_chunk(sizes: Sizes, stage: int) -> int:
    """Up to twice the boards. All at once are fastest: nothing is then cut out or joined."""
    return _even_chunk(sizes, stage, 2 * sizes[stage, "chunk"])


def data_bytes(sizes: Sizes, stages: int, itemsize: int) -> int:
    lanes = sizes["lanes", 0] + sizes["lanes", 1]
    total = 2 * 3 * num_outcomes(sizes, stages - 1) * lanes  # the places
    for stage in range(stages):
        total += sizes[stage, "chunk"] * _working_bytes(sizes, stage, itemsize)
        permutations = sizes[stage, "images"] + sizes[stage, "twins"]
        total += 2 * permutations * num_outcomes(sizes, stage) * lanes
        rows = sizes[stage, "locks"] * sizes[stage, 0, "sequences"]
        if stage:  # reach and values at the roots
            rows += 2 * num_outcomes(sizes, stage - 1) * sizes[stage, 0, "roots"]
        total += itemsize * rows * lanes
    return total
