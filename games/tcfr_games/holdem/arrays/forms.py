"""Put many spots into range form at once. Host code."""

import math
from functools import cache
from itertools import permutations
from typing import NamedTuple

import numpy as np

from tcfr.form.layout import Floats, Indices
from tcfr.form.range_game import RangeBatch
from tcfr.form.ranges import Outcomes, Range, RangeForm
from tcfr_games.holdem.arrays.outlines import Outline
from tcfr_games.holdem.arrays.ranking import hand_places
from tcfr_games.holdem.cards.deck import NUM_CARDS, all_hands, card_bits, hand_bits
from tcfr_games.holdem.spot.card_game import MOST_PLACES
from tcfr_games.holdem.spot.range_form import range_stage


class SpotArrays(NamedTuple):
    """N spots on one street. Both players may hold the same H hands, with any weights."""

    boards: Indices  # [N, cards]
    undealt: Indices  # [N, U] the deck, less the board; on a river it is not used
    hands: Indices  # [N, H] rows of `all_hands`
    ranges: Floats  # [N, 2, H] each sums to one
    rake: float = 0.0
    rake_cap: float = math.inf

    def rakes(self, halves: Floats) -> Floats:
        return np.asarray(np.minimum(2 * self.rake * halves, self.rake_cap))


def deal_chances(hands: Indices, ranges: Floats) -> Floats:
    """`[N]`: that two hands which are drawn apart share no card. See `SpotArrays`."""
    count, (first, second) = len(hands), ranges.swapaxes(0, 1)
    places = [cards.take(hands) + NUM_CARDS * np.arange(count)[:, None] for cards in all_hands().T]
    by_card = [
        sum(np.bincount(each.ravel(), weights.ravel(), count * NUM_CARDS) for each in places)
        for weights in (first, second)
    ]
    blocked = np.reshape(by_card[0] * by_card[1], (count, -1)).sum(1)
    return np.asarray(1 - blocked + np.einsum("nh,nh->n", first, second))


class SpotBatch(RangeBatch):
    """The spots of an outline. Each one's values are over its number in `divisors`.

    Args:
      divides_reach: whether to divide the ranges, as a rule that reads the reach needs. Otherwise
        the amounts are divided, and one array serves as both `weights` and `met`.
    """

    how_to_shrink = "Use fewer sizes, or start on a later street"

    def __init__(
        self,
        spots: SpotArrays,
        outline: Outline,
        divisors: Floats,
        showdown: str,
        divides_reach: bool,
    ) -> None:
        halves = self._halves = outline.halves
        form = _range_form(spots, outline, divisors[:, None], divides_reach)
        super().__init__(form, halves[:, [0, 0]], showdown, MOST_PLACES)

    @property
    def payoff_scales(self) -> Floats:
        """As `HoldemGame.payoff_scale`."""
        half_pots = self._halves[:, 0]
        return np.asarray(np.minimum(half_pots + self._halves.max(1), 6 * half_pots))


def _range_form(
    spots: SpotArrays, outline: Outline, divisors: Floats, divides_reach: bool
) -> RangeForm:
    tree, members, halves = outline
    boards, undealt, hands = (array[members] for array in spots[:3])
    rakes = spots.rakes(halves)
    if not divides_reach:
        halves, rakes = halves / divisors, rakes / divisors
    cards = all_hands().astype(np.int16).take(hands, axis=0)
    stages = (
        range_stage(tree, stage, halves, rakes, _outcomes(boards, undealt, hands, stage))
        for stage in range(len(tree.streets))
    )
    by_player = (spots.ranges[members, player] for player in (0, 1))
    both = (Range(cards, own, own / divisors if divides_reach else own) for own in by_player)
    return RangeForm(tuple(both), tuple(stages), not rakes.any())


@cache
def deals_of(cards: int, stage: int) -> Indices:
    """`[K, stage]`: every run-out, as places among the undealt cards."""
    return np.array(list(permutations(range(cards), stage)), int)


def _outcomes(boards: Indices, undealt: Indices, hands: Indices, stage: int) -> Outcomes:
    left = undealt.shape[1]
    deals = deals_of(left, stage)
    _, distinct, board = np.unique(card_bits(deals), return_index=True, return_inverse=True)
    shown = card_bits(boards)[:, None] | card_bits(undealt[:, deals[distinct]])
    if boards.shape[1] + stage == 5:
        places = hand_places(shown, hands)
    else:
        places = -(shown[..., None] & hand_bits()[hands][:, None] > 0).astype(np.int16)
    parents = np.arange(len(deals)) // (left + 1 - stage)
    chance = 1 / math.perm(left - 4, stage) if stage else 1.0
    return Outcomes(chance, parents, np.ones(len(deals)), board, (places, places))
