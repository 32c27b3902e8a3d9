"""A best response's values after one deal, from every run-out that follows it. Host code."""

import math
from collections.abc import Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass, fields
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import numpy as np
from jax import Device

from tcfr.form.layout import Floats, covering, padded
from tcfr.form.range_layout.hands import places_by_card
from tcfr.form.range_layout.stages import RangeLayout
from tcfr.runtime.hardware import precision
from tcfr.runtime.xla import is_accelerated
from tcfr_games.holdem.cards.deck import Cards
from tcfr_games.holdem.cards.suits import IDENTITY, Runout, deals_after
from tcfr_games.holdem.spot.card_game import MOST_PLACES
from tcfr_games.holdem.spot.range_form import board_outcomes
from tcfr_games.holdem.whole.asking import PolicyReader
from tcfr_games.holdem.whole.names import WholeHands
from tcfr_games.holdem.whole.streets import StreetArrays, StreetPass, street_pass

if TYPE_CHECKING:
    from tcfr_games.holdem.whole.game import WholeGame

_CHUNK_ENTRIES = {
    False: 3e5,
    True: 3e7,
}  # of the last street's boards; by whether on an accelerator
_WORKING_ARRAYS = 14  # of the size of a chunk's tables


@dataclass(frozen=True, eq=False)
class _OneBoard(WholeHands):
    """For laying out the streets, which are the same on every board."""

    @cached_property
    def runouts(self) -> list[list[Runout]]:
        ends = np.cumsum([0, *self.deal_sizes])
        return [[Runout(self.undealt[:end], 0, {(): IDENTITY}, (IDENTITY,))] for end in ends]


class DealValues(NamedTuple):
    best: Floats  # [2, R, H] each player's counterfactual values, by a best response
    winnings: float  # player 0's, by the policy


class BoardValues:
    """Its methods may be called from several threads.

    Attributes:
      working_bytes: about what each of those threads holds.
      is_stopped: set it, and they give up at their next board.
    """

    is_stopped = False

    def __init__(
        self, game: "WholeGame", names: WholeHands, reader: PolicyReader, dtype: str, platform: str
    ) -> None:
        self._names, self._reader, self._dtype = names, reader, dtype
        one = _OneBoard(*(getattr(names, field.name) for field in fields(names)))
        template = game.on_tree(one)
        self._sizes = sizes = covering([template.sizes(platform), MOST_PLACES])
        ranked = template.ranked_form()
        self._ranges, self._layout = ranked.form.ranges, RangeLayout(ranked, sizes, dtype)
        self._hands, entries = len(names.hands[0]), sizes.stages[-1].rows * sizes.hands[0]
        left = len(names.undealt) - sum(names.deal_sizes[:-1])
        most = math.comb(left, names.deal_sizes[-1]) if names.num_stages > 2 else 1
        chunks = math.ceil(most / max(_CHUNK_ENTRIES[is_accelerated(platform)] // entries, 1))
        self._chunk = math.ceil(most / chunks)
        self.working_bytes = _WORKING_ARRAYS * self._chunk * entries * np.dtype(dtype).itemsize
        self._placed: dict[Device, list[StreetArrays]] = {}

    @cached_property
    def _streets(self) -> list[StreetArrays]:
        arrays = self._layout.arrays(np.zeros(2))
        exits = [stage.deal.exits for stage in arrays.stages if stage.deal]
        bare = (stage._replace(outcomes=None, deal=None) for stage in arrays.stages)
        both = zip(bare, [*exits, ()], strict=True)
        return [StreetArrays(*each, arrays.hand_weights[0]) for each in both]

    def _pass(self, stage: int, boards: Sequence[Cards], roots: Any, device: Device) -> StreetPass:
        is_last = stage + 1 == self._names.num_stages
        count = self._chunk if is_last else 1
        outcomes = board_outcomes(self._names, stage, boards)
        by_card = places_by_card(self._ranges, outcomes) if self._sizes.ranks_by_card(stage) else ()
        data = self._layout.boards(outcomes, by_card, count)
        with jax.default_device(device):
            weights = self._reader.read(stage, [*boards, *[boards[0]] * (count - len(boards))])
            with precision(self._dtype):
                if device not in self._placed:
                    self._placed[device] = jax.device_put(self._streets, device)
                street = self._placed[device][stage]
                found: StreetPass = jax.device_get(street_pass(street, roots, tuple(weights), data))
        return found

    def _unpadded(self, stage: int, payoffs: Sequence[Any]) -> list[Floats]:
        """As `DecisionTree.values` takes them."""
        trees, found = self._names.tree.streets[stage].decisions, []
        for tree, sizes, paid in zip(
            trees, self._sizes.stages[stage].treeplexes, payoffs, strict=True
        ):
            rows = np.r_[: tree.num_sequences, sizes.sequences + np.arange(tree.num_roots)[::-1]]
            found.append(paid[0, rows, : self._hands].astype(float))
        return found

    def opening(self, device: Device) -> tuple[list[Floats], float, Any]:
        """Before the first deal: each player's payoffs, player 0's winnings, and the reach."""
        ones = tuple(padded([[1] * self._hands], (1, h), 0, self._dtype) for h in self._sizes.hands)
        winnings, payoffs, exits = self._pass(0, [()], ones, device)
        return self._unpadded(0, payoffs), float(winnings[0]), tuple(each[0] for each in exits)

    def paid(self, stage: int, player: int, payoffs: Floats, later: Floats) -> Floats:
        """A street's `payoffs`, with the values at the next one's roots added."""
        tree, payoffs = self._names.tree, payoffs.copy()
        np.add.at(payoffs, tree.sequences[tree.streets[stage].deals, player], later)
        return payoffs

    def symmetrised(self, values: Floats, before: Runout) -> Floats:
        """Shares out what a deal has paid for all the deals that it stands for."""
        moved = (self._names.permuted_combos(0, suits) for suits in before.group)
        return np.asarray(sum(values[..., hands] for hands in moved) / len(before.group))

    def after(self, stage: int, deals: Sequence[Runout], roots: Any, device: Device) -> DealValues:
        """The sum over `deals`, which lead to `stage`, and over those that they stand for."""
        names, step = self._names, 1
        trees = names.tree.streets[stage].decisions
        best, winnings = np.zeros((2, trees[0].num_roots, self._hands)), 0.0
        if is_last := stage + 1 == names.num_stages:
            step = self._chunk
        for some in (deals[first : first + step] for first in range(0, len(deals), step)):
            if self.is_stopped:
                raise CancelledError
            won, values, exits = self._pass(stage, [deal.cards for deal in some], roots, device)
            copies = np.array([len(deal.images) * deal.weight for deal in some])
            winnings += float(copies @ won[: len(some)])
            if is_last:
                real = (each[: len(some), : best.shape[1], : self._hands] for each in values)
                best += [np.einsum("c,crh->rh", copies, each) for each in real]
                continue
            following = deals_after(some[0], 0, names.undealt, names.deal_sizes[stage])
            later = self.after(stage + 1, following, tuple(each[0] for each in exits), device)
            winnings += copies[0] * later.winnings
            shared = self.symmetrised(later.best, some[0])
            for player, payoffs in enumerate(self._unpadded(stage, values)):
                by_row = trees[player].values(self.paid(stage, player, payoffs, shared[player]))[0]
                best[player] += copies[0] * by_row[::-1][: best.shape[1]]
        return DealValues(best, winnings)
