"""Lay many spots out for JAX at once, and solve them there. Host code."""

from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np

from tcfr.backends.xla.bulk import BulkGoal, JaxBatch, SolvedArrays, solve_batch
from tcfr.backends.xla.shapes import bulk_shapes
from tcfr.cfr.problem import ExactProblem
from tcfr.form.layout import Floats, covering
from tcfr.form.range_game import RangeBatch
from tcfr.form.range_layout.sizes import RangeSizes
from tcfr.form.stage import GameArrays
from tcfr.runtime.hardware import Hardware
from tcfr.runtime.xla import map_leaves
from tcfr_games.holdem.arrays.forms import SpotArrays, _range_form
from tcfr_games.holdem.arrays.outlines import Outline
from tcfr_games.holdem.spot.card_game import MOST_PLACES
from tcfr_games.holdem.spot.game import HoldemGame


def solve_by_jax(
    spots: SpotArrays,
    outlines: Iterable[Outline],
    deals: Floats,
    example: ExactProblem,
    goal: BulkGoal,
    hardware: Hardware,
    found: SolvedArrays,
) -> None:
    """Into the outlines' rows of `found`, whose figures are not divided by the chance of `deals`.

    Args:
      example: its game is any of the spots with full ranges, and has the showdown to use.
    """
    outlines, first = list(outlines), example.game
    assert isinstance(first, HoldemGame)

    def batch_of(outline: Outline) -> RangeBatch:
        form, chances = _range_form(spots, outline), deals[outline.spots, None]
        ranges = tuple(each._replace(met=each.weights / chances) for each in form.ranges)
        offsets = outline.halves[:, [0, 0]]
        batch = RangeBatch(form._replace(ranges=ranges), offsets, first.showdown, MOST_PLACES)
        return batch.with_reach() if first.has_reach else batch

    games = [batch_of(Outline(tree, rows[:1], halves[:1])) for tree, rows, halves in outlines]
    counts = [len(each.spots) for each in outlines]
    for shape, group in bulk_shapes(example, games, counts, hardware):
        for chunk in _chunks([outlines[index] for index in group], shape.width):
            rows, batches = np.concatenate([each.spots for each in chunk]), [*map(batch_of, chunk)]
            sizes = covering([shape.sizes, *(each.sizes(hardware.platform) for each in batches)])
            assert isinstance(sizes, RangeSizes)
            laid_out = partial(_laid_out, batches, sizes, shape.width)
            solve_batch(JaxBatch(laid_out, deals[rows], example, shape.devices), rows, goal, found)


def _chunks(outlines: list[Outline], width: int) -> Iterator[list[Outline]]:
    """Runs of `width` spots."""
    starts = np.cumsum([0, *(len(outline.spots) for outline in outlines)]).tolist()
    for first in range(0, starts[-1], width):
        yield [
            Outline(tree, spots[some], halves[some])
            for (tree, spots, halves), start in zip(outlines, starts, strict=False)
            if len(spots[some := slice(max(first - start, 0), max(first + width - start, 0))])
        ]


def _laid_out(batches: list[RangeBatch], sizes: RangeSizes, width: int, dtype: str) -> GameArrays:
    """The last spot is repeated, up to `width`."""
    chosen = np.minimum(np.arange(width), sum(batch.count for batch in batches) - 1)
    parts = (batch.lay_out(sizes, dtype) for batch in batches)
    return map_leaves(lambda *leaves: np.concatenate(leaves)[chosen], *parts)
