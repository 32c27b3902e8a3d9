"""Lay sums out for an accelerator, as lists of rows to gather. Host code."""

import math
from typing import Any

import numpy as np

from tcfr.form.layout import Indices, SegmentSizes, Tier, padded
from tcfr.form.segments import ABSENT, Segments, Targets

_KERNEL_COST = 300_000  # of launching one, in gathered numbers
_ALWAYS_DIRECT = 4  # segments up to this long are never put in packets
_WIDEST_PACKET = 256


def segment_sizes(targets: Indices, results: int, lanes: int = 1) -> SegmentSizes:
    """The least sizes for `segments`, with rows of `lanes` numbers."""
    tiers: list[Tier] = []
    lengths = np.unique(targets, return_counts=True)[1]
    while True:
        longest, usual = int(lengths.max(initial=1)), 2 * int(lengths.sum()) // max(results, 1) + 1
        if longest <= _ALWAYS_DIRECT or (longest - usual) * results * lanes <= _KERNEL_COST:
            return *tiers, Tier(longest)
        width = min(max(math.isqrt(longest) + 1, _ALWAYS_DIRECT), _WIDEST_PACKET)
        lengths = -(-lengths[lengths > usual] // width)
        tiers.append(Tier(usual, width, int(lengths.sum())))


def segments(
    targets: Indices, results: int, sizes: SegmentSizes, sources: Indices | None = None
) -> Segments:
    """Row `sources[i]`, by default i, belongs to result `targets[i]`."""
    order, tier = np.argsort(targets, kind="stable"), sizes[0]
    targets, sources = targets[order], order if sources is None else sources[order]
    lengths = np.bincount(targets, minlength=results)
    rank = np.arange(len(targets)) - (np.cumsum(lengths) - lengths)[targets]
    members: Any = np.full((tier.direct, results), ABSENT, np.int32)
    is_long = lengths[targets] > len(members)
    members[rank[~is_long], targets[~is_long]] = sources[~is_long]
    if not tier.packets:
        return Segments(members, None, None)
    packets: Any = np.full((tier.width, tier.packets), ABSENT, np.int32)
    place = rank[is_long] % len(packets)
    packets[place, np.cumsum(place == 0) - 1] = sources[is_long]
    return Segments(members, packets, segments(targets[is_long][place == 0], results, sizes[1:]))


def segment_entries(sizes: SegmentSizes, results: int) -> int:
    """How many indices `segments` holds."""
    return sum(tier.direct * results + tier.width * tier.packets for tier in sizes)


def laid_out_targets(targets: Indices, length: int, spare: int, sizes: SegmentSizes) -> Targets:
    """`Targets` for `length` rows: segments if there are `sizes` for them.

    Args:
      spare: the last row of the array that is added to.
    """
    return segments(targets, spare + 1, sizes) if sizes else padded(targets, length, spare)
