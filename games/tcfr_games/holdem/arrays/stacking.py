"""Lay many spots out for JAX at once, and solve them there. Host code.

Cards are numbered by their place among the undealt ones, so every board has the same hands and
run-outs. One spot of each outline is laid out, and the others differ from it only in numbers.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from tcfr.backends.xla.bulk import BulkGoal, JaxBatch, SolvedArrays, solve_batch
from tcfr.backends.xla.shapes import bulk_shapes
from tcfr.cfr.problem import ExactProblem
from tcfr.form.layout import Floats, Indices, covering, padded
from tcfr.form.stage import GameArrays, Stage
from tcfr.runtime.hardware import Hardware
from tcfr.runtime.xla import map_leaves
from tcfr_games.holdem.arrays.forms import SpotArrays, deals_of, ranked_blocks
from tcfr_games.holdem.arrays.outlines import Outline
from tcfr_games.holdem.cards.deck import all_hands, card_bits
from tcfr_games.holdem.spot.card_game import MOST_PLACES
from tcfr_games.holdem.spot.card_layout import NUM_GROUPS
from tcfr_games.holdem.spot.game import HoldemGame
from tcfr_games.holdem.spot.matchups import places_in_groups
from tcfr_games.holdem.spot.operators import HoldemPayoff
from tcfr_games.holdem.spot.stages import SpotSizes, fold_amounts, showdown_amounts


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
    games = [HoldemGame(replace(first.names, tree=each.tree), first.showdown) for each in outlines]
    games = [game.with_reach() if first.has_reach else game for game in games]
    counts = [len(each.spots) for each in outlines]
    for shape, group in bulk_shapes(example, games, counts, hardware):
        assert isinstance(shape.sizes, SpotSizes)
        for chunk in _chunks({games[index]: outlines[index] for index in group}, shape.width):
            rows = np.concatenate([outline.spots for outline in chunk.values()])
            places = _places(spots, rows, first, 3 if shape.sizes.linear else 1)
            counted = int(places[:, :, 0].max()) + 1, int(places[:, :, 1:].max(initial=0)) + 1
            sizes = covering([shape.sizes, MOST_PLACES, SpotSizes((), False, 0, *counted)])
            laid_out = partial(_laid_out, spots, chunk, deals, places, sizes, shape.width)
            solve_batch(JaxBatch(laid_out, deals[rows], example, shape.devices), rows, goal, found)


def _chunks(outlines: dict[HoldemGame, Outline], width: int) -> Iterator[dict[HoldemGame, Outline]]:
    """Runs of `width` spots."""
    starts = np.cumsum([0, *(len(outline.spots) for outline in outlines.values())]).tolist()
    for first in range(0, starts[-1], width):
        yield {
            game: Outline(tree, spots[some], halves[some])
            for (game, (tree, spots, halves)), start in zip(outlines.items(), starts, strict=False)
            if len(spots[some := slice(max(first - start, 0), max(first + width - start, 0))])
        }


def _places(spots: SpotArrays, rows: Indices, example: HoldemGame, kinds: int) -> Indices:
    """`[n, K, kinds, H]`, as in `HandRanks`. Both players have these hands."""
    runouts = deals_of(spots.undealt.shape[1], example.num_stages - 1)
    shown = card_bits(spots.boards[rows])[:, None] | card_bits(spots.undealt[rows][:, runouts])
    cards = all_hands()[example.names.hands[0]].T
    groups = np.concatenate([np.full_like(cards[:1], NUM_GROUPS), cards])[:kinds]
    blocks = ranked_blocks(shown, spots.hands[rows])
    places = np.concatenate([places_in_groups(strength, groups) for _, strength in blocks])
    return np.asarray(np.maximum(places, 0)).reshape(*shown.shape, *groups.shape)


def _laid_out(
    spots: SpotArrays,
    chunk: dict[HoldemGame, Outline],
    deals: Floats,
    places: Indices,
    sizes: SpotSizes,
    width: int,
    dtype: str,
) -> GameArrays:
    """The last spot is repeated, up to `width`."""
    parts = [_outline(spots, *each, deals, sizes, dtype) for each in chunk.items()]
    games = map_leaves(lambda *leaves: np.concatenate(leaves), *parts)
    *earlier, last = games.stages
    shape = len(places), sizes.stages[-1].padded_outcomes, places.shape[2], sizes.combos[0]
    stored = padded(places, shape, 0, np.int16).reshape(last.outcomes.places[0].shape)
    last = last._replace(outcomes=last.outcomes._replace(places=(stored, stored)))
    chosen = np.minimum(np.arange(width), len(places) - 1)
    return map_leaves(lambda leaf: leaf[chosen], games._replace(stages=(*earlier, last)))


def _outline(
    spots: SpotArrays, game: HoldemGame, outline: Outline, deals: Floats, sizes: Any, dtype: str
) -> GameArrays:
    tree, members, halves = outline
    alike: GameArrays = map_leaves(
        lambda leaf: np.broadcast_to(leaf, (len(members), *leaf.shape)), game.lay_out(sizes, dtype)
    )

    def like(old: Any, numbers: Floats) -> Any:
        return padded(numbers, old.shape, 0, dtype)

    ranges, rakes = spots.ranges[members].swapaxes(0, 1), spots.rakes(halves)
    met = tuple(map(like, alike.hand_weights, ranges / deals[members, None]))

    def paying(ends: Any, amounts: list[Floats]) -> Any:
        pairs = zip(ends or (), amounts, strict=False)
        return ends and tuple(each._replace(amounts=like(each.amounts, new)) for each, new in pairs)

    def stage_of(index: int, stage: Stage) -> Stage:
        old: Any = stage.payoff
        chips, is_raked = (tree, index, halves, rakes), game.names.is_raked
        folds = paying(old.fold, [fold_amounts(*chips, player, is_raked) for player in (0, 1)])
        showdowns = paying(old.showdown, [showdown_amounts(*chips)] * 2)
        reach: Any = stage.reach
        if reach:
            parts = tuple(part._replace(ranges=met) for part in reach.operator.parts)
            offsets = like(reach.offsets, halves[:, [0, 0]])
            reach = reach._replace(operator=reach.operator._replace(parts=parts), offsets=offsets)
        return stage._replace(payoff=HoldemPayoff(folds, showdowns, met, old.sums), reach=reach)

    stages = tuple(map(stage_of, range(len(alike.stages)), alike.stages))
    return GameArrays(stages, tuple(map(like, alike.hand_weights, ranges)), alike.offsets)
