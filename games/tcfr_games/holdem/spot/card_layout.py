"""What a spot and whole hands share: a betting tree, public deals, and a table column for a hand.

`dealt` is the public cards since the first decision, with each deal's from the highest down.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from tcfr.errors import PolicyError
from tcfr.form.layout import Floats, Indices
from tcfr.form.stage import BARRED, FREE
from tcfr_games.holdem.betting.tree import BettingTree
from tcfr_games.holdem.cards.categories import HandSelection
from tcfr_games.holdem.cards.deck import (
    NUM_CARDS,
    Cards,
    all_hands,
    card_bits,
    card_names,
    hand_bits,
)
from tcfr_games.holdem.cards.suits import Relabelling, Runout, moved, moved_hands, runouts
from tcfr_games.holdem.spot.locks import FixedStrategy, Lock, holds_on

NUM_GROUPS = NUM_CARDS + 2  # a hand of one card is given a second, which is its owner's alone


@dataclass(frozen=True, eq=False)
class CardLayout(ABC):
    """Everything that decides a solve."""

    board: Cards
    undealt: Cards  # the deck, less the board
    pot: float
    stack: float
    rake: float
    rake_cap: float | None
    # [H] per player, rising: each hand's row of `all_hands`; or its card, if it has only one
    hands: tuple[Indices, ...]
    ranges: tuple[Floats, ...]  # [H] per player: each hand's weight
    tree: BettingTree
    locks: tuple[Lock, ...]
    group: tuple[Relabelling, ...]  # the symmetries that the tables are folded by

    @property
    @abstractmethod
    def hole_cards(self) -> int: ...

    @property
    @abstractmethod
    def deal_sizes(self) -> tuple[int, ...]:
        """The cards that lead to each stage after the first."""

    @property
    def num_stages(self) -> int:
        return 1 + len(self.deal_sizes)

    @property
    def runouts(self) -> list[list[Runout]]:
        return runouts(self.undealt, self.group, self.deal_sizes)

    def chance(self, stage: int) -> float:
        """Of each run-out, given both hands."""
        sizes = self.deal_sizes[:stage]
        orders = math.perm(len(self.undealt) - 2 * self.hole_cards, sum(sizes))
        return math.prod(map(math.factorial, sizes)) / orders

    def by_deal(self, dealt: Cards, stage: int) -> list[Cards]:
        ends = accumulate(self.deal_sizes[:stage], initial=0)
        return [dealt[start:end] for start, end in pairwise(ends)]

    @property
    def is_raked(self) -> bool:
        return self.rake != 0 and self.rake_cap != 0

    def rakes(self, nodes: Indices) -> Floats:
        """What is taken from the pot at terminal `nodes`, where an uncalled wager is no part."""
        taken = self.rake * (self.pot + 2.0 * self.tree.matched[nodes])
        return taken if self.rake_cap is None else np.minimum(taken, self.rake_cap)

    @property
    def chips(self) -> tuple[Floats, Floats]:
        """`[nodes]`: half of the pot that is played for, and its rake."""
        return self.pot / 2 + self.tree.matched, self.rakes(np.arange(len(self.tree.nodes)))

    def held(self, player: int) -> Indices:
        """`[H, 2]`: each hand's cards, which are under `NUM_GROUPS`."""
        hands = self.hands[player]
        if self.hole_cards == 1:
            return np.stack([hands, np.full_like(hands, NUM_CARDS + player)], 1)
        return np.asarray(all_hands()[hands])

    def bits(self, player: int) -> Any:
        """`[H]`: each hand's `card_bits`."""
        hands = self.hands[player]
        return card_bits(hands[:, None]) if self.hole_cards == 1 else hand_bits()[hands]

    @cached_property
    def hand_names(self) -> list[Any]:
        """`[H]` per player."""
        held = (self.held(player)[:, : self.hole_cards].tolist() for player in (0, 1))
        return [np.array(list(map(card_names, hands)), object) for hands in held]

    def permuted_combos(self, player: int, relabelling: Relabelling) -> Indices:
        """`[H]`: the hand that each hand becomes under one of the game's symmetries."""
        hands = self.hands[player]
        if self.hole_cards == 1:
            return np.asarray(np.searchsorted(hands, moved(hands, relabelling)))
        return np.searchsorted(hands, moved_hands(relabelling)[hands])

    def alive(self, player: int, dealt: Cards) -> Any:
        """`[H]`: whether each hand is still possible."""
        return self.bits(player) & card_bits(dealt) == 0

    def live_counts(self, player: int, stage: int) -> Indices:
        """`[K]`: how many hands each run-out leaves."""
        held = np.zeros((NUM_GROUPS, NUM_GROUPS), int)
        held[*self.held(player).T] = 1
        held += held.T
        dealt = np.array([runout.cards for runout in self.runouts[stage]], int)
        twice = held[dealt[:, :, None], dealt[:, None]].sum((1, 2)) // 2
        return np.asarray(len(self.hands[player]) - held.sum(1)[dealt].sum(1) + twice)

    @cached_property
    def outcomes(self) -> dict[Cards, int]:
        """The place of each stored run-out in its stage."""
        return {runout.cards: place for stage in self.runouts for place, runout in enumerate(stage)}

    @cached_property
    def _stored_at(self) -> dict[tuple[int, int, Cards], tuple[int, Relabelling]]:
        return {
            (stage, runout.parent, cards): (index, relabelling)
            for stage, stored in enumerate(self.runouts[1:])
            for index, runout in enumerate(stored)
            for cards, relabelling in runout.images.items()
        }

    def stored_outcome(self, dealt: Cards, stage: int) -> tuple[int, Relabelling]:
        """The run-out that stands for `dealt`, and what turns `dealt` into it."""
        outcome, suits = 0, self.group[0]
        for index, cards in enumerate(self.by_deal(dealt, stage)):
            image = sorted((card - card % 4 + suits[card % 4] for card in cards), reverse=True)
            if (stored_at := self._stored_at.get((index, outcome, tuple(image)))) is None:
                raise PolicyError(f"{card_names(cards)} is not among the flops that were solved.")
            outcome, further = stored_at
            suits = tuple(further[suit] for suit in suits)
        return outcome, suits

    @cached_property
    def locks_at(self) -> dict[int, list[Lock]]:
        """By node. The later lock prevails."""
        found: dict[int, list[Lock]] = {}
        for lock in self.locks:
            found.setdefault(lock.node, []).append(lock)
        return found

    def locked_nodes(self, player: int, stage: int) -> list[int]:
        nodes = ((node, self.tree.nodes[node]) for node in sorted(self.locks_at))
        return [node for node, at in nodes if (at.kind, at.stage) == (player, stage)]

    def locked_at(self, node: int, dealt: Cards) -> Floats:
        """`[A, H]`: a decision's locks after `dealt`, as `Locks.strategies` has them."""
        hands = self.hands[self.tree.nodes[node].kind]
        locked = np.full((len(self.tree.children[node]), len(hands)), FREE)
        for lock in self.locks_at.get(node, ()):
            if holds_on(lock.cards, dealt):
                chosen = HandSelection(lock.hands, lock.classes).on((*self.board, *dealt))[hands]
                new = np.c_[list(lock.strategy)]
                if lock.bars:  # these add up, as long as an action is left
                    new = np.minimum(new, locked)
                    chosen &= (new != BARRED).any(0)
                locked = np.where(chosen, new, locked)
        return locked

    @property
    def fixed(self) -> FixedStrategy | None:
        return None
