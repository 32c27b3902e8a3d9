"""Write a betting tree and its deals out as a `TreeGame`. Host code."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from tcfr import CHANCE, TERMINAL
from tcfr.errors import TooLargeError
from tcfr.form.batched import Batched
from tcfr.form.layout import Indices, padded
from tcfr.form.simulated import SimulatedGame
from tcfr_abstraction.cards.buckets import CardBuckets
from tcfr_abstraction.hands.tree_game import DEALS_IN_A_RUN, FIRST_NODE, SIGN, TreeGame
from tcfr_games.holdem.betting import DEAL, FOLD, SHOWDOWN
from tcfr_games.holdem.cards import card_bits, hand_index
from tcfr_games.holdem.evaluator import strengths
from tcfr_games.holdem.lines import BOARD_SIZES
from tcfr_games.holdem.tree import BettingTree

_DEALS_AT_ONCE = 16 * DEALS_IN_A_RUN
_RESPONDER_ITERATIONS = 500


def blank_pool(count: int) -> Any:
    return np.zeros((-(-count // DEALS_IN_A_RUN) * DEALS_IN_A_RUN, SIGN + 1), np.int16)


def dealt_pool(buckets: CardBuckets, count: int, seed: int) -> Any:
    """`TreeGame.deals`: at least `count` random ones."""
    deck, generator = np.array(buckets.boards.deck, np.int8), np.random.default_rng(seed % 2**64)
    pool = blank_pool(count)
    for first in range(0, len(pool), _DEALS_AT_ONCE):
        own = pool[first : first + _DEALS_AT_ONCE]
        decks, rows = np.tile(deck, (len(own), 1)), np.arange(len(own))
        for place in range(9):
            other = generator.integers(place, len(deck), len(own))
            decks[rows, place], decks[rows, other] = decks[rows, other], decks[rows, place]
        held, board = decks[:, :4].reshape(-1, 2, 2).astype(int), decks[:, 4:9]
        hands = hand_index(held[..., 0], held[..., 1])
        for street, size in enumerate(BOARD_SIZES):
            own[:, street:SIGN:4] = buckets.look_up(board[:, :size], hands)
        ranks = strengths(card_bits(held) | card_bits(board)[:, None])
        own[:, SIGN] = np.sign(ranks[:, 0] - ranks[:, 1])
    return pool


def first_rows(tree: BettingTree, counts: Mapping[int, int]) -> Indices:
    """`[nodes + 1]`: a decision's infosets, one for each bucket, run up to the next node's."""
    each = [counts[BOARD_SIZES[node.stage]] * (node.kind >= 0) for node in tree.nodes]
    if sum(each) > 2**28:
        raise TooLargeError(
            f"The blueprint has {sum(each):,} infosets. Use fewer sizes or buckets."
        )
    return np.cumsum([0, *each])


class Tabulation:
    """Collects nodes, children first."""

    def __init__(self, tree: BettingTree) -> None:
        self._tree = tree
        self._rows: list[Any] = [None] * FIRST_NODE

    def add(
        self, mover: int, children: Sequence[int], column: int = 0, row: int = 0, *stakes: float
    ) -> int:
        depth = 1 + max((self._rows[child][-1] for child in children), default=0)
        self._rows.append((mover, children, column, row, stakes or (0, 0), depth))
        return len(self._rows) - 1

    def decision(self, node: int, children: Sequence[int], row: int, is_frozen: bool) -> int:
        own = self._tree.nodes[node]
        return self.add(CHANCE if is_frozen else own.kind, children, 4 * own.kind + own.stage, row)

    def subtree(self, root: int, rows: Any, is_frozen: bool = False) -> dict[int, int]:
        """The number of each node from `root` down. A deal is passed over."""
        tree, numbers = self._tree, dict[int, int]()
        for index in reversed(tree.subtree(root)):
            node, children = tree.nodes[index], [numbers[own] for own in tree.children[index]]
            if node.kind == DEAL:
                numbers[index] = children[0]
            elif node.kind >= 0:
                numbers[index] = self.decision(index, children, rows[index], is_frozen)
            else:
                folded = (node.kind == FOLD) * (2 * tree.mover[index] - 1)
                stakes = folded * node.matched, (node.kind == SHOWDOWN) * node.matched
                numbers[index] = self.add(TERMINAL, [], 0, 0, *stakes)
        return numbers

    def game(self, root: int, infosets: int, deals: Any, frozen: Any = None) -> TreeGame:
        """`frozen` has probabilities `[rows, A]`."""
        self._rows[:FIRST_NODE] = [(CHANCE, [child], 0, 0, (0, 0), 0) for child in (1, root)]
        mover, children, column, row, stakes, _ = zip(*self._rows, strict=True)
        width = max(map(len, children))
        if frozen is not None:
            until = np.cumsum(frozen, 1)
            frozen = (until / np.maximum(until[:, -1:], 1e-30)).astype(np.float32)
        return TreeGame(
            np.array(mover, np.int32),
            np.stack([padded(own, width) for own in children]),
            np.array(column, np.int32),
            np.array(row, np.int32),
            np.array(stakes, np.float32),
            deals,
            frozen,
            infosets,
            FIRST_NODE + self._rows[root][-1],
            _RESPONDER_ITERATIONS,
        )


class TabulatedGame(SimulatedGame):
    """A `TreeGame` as the sampler takes it. It is made when it is first needed."""

    num_players, constant_sum = 2, True

    def __init__(self, make: Callable[[], TreeGame], stack: int, name: str) -> None:
        self._make, self.largest_payoff, self._name = make, stack, name
        self.centres: Any = {}

    @cached_property
    def batched(self) -> Batched:
        return Batched(self._make())

    @property
    def content_hash(self) -> str:
        return self._name
