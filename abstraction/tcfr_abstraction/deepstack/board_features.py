"""What a board means for each hand: whom it beats, and its bucket there and after the next deal."""

from functools import cached_property
from itertools import combinations, permutations
from math import comb
from typing import Any

import numpy as np

from tcfr.form.layout import Floats, Indices, padded
from tcfr_abstraction.deepstack.leaves import Hands, NextDeals
from tcfr_abstraction.deepstack.settings import CardSet
from tcfr_games.holdem.cards.deck import NUM_CARDS, Cards, hand_index
from tcfr_games.holdem.spot.matchups import summed_signs

_RUNOUTS = 2000  # more than a flop has. Before the flop, so many are drawn.
_BUCKET_RUNOUTS = 200  # of each flop that is drawn
_BLOCK = 32  # boards that are ranked together, in cache
_VECTOR = 8
# A hand whose strength will vary by more than these shares of the most that it could is a draw.
_SPREADS = 0.3, 0.5


def deals(left: list[int], cards: int, most: int, generator: np.random.Generator) -> Indices:
    """`[deals, cards]`: every deal from the cards that are `left`, or else a sample of `most`."""
    if (count := comb(len(left), cards)) <= most:
        return np.array(list(combinations(left, cards)), int).reshape(count, cards)
    # From whole shuffles, so that all cards fall about equally often.
    each = len(left) // cards
    shuffles = generator.permuted(np.tile(left, (-(-most // each), 1)), axis=1)
    return shuffles[:, : each * cards].reshape(-1, cards)[:most]


def looks_at_every_deal(pack: CardSet, most: int) -> bool:
    """Whether an outlook of `most` deals draws no sample, which would tell suits apart."""
    cards, flop, whole = len(pack.deck), pack.board_sizes[1], pack.board_sizes[-1]
    return comb(cards, flop) <= most and comb(cards, whole) <= _RUNOUTS


def _holding(cards: Indices) -> Any:
    """`[rows, 52]`: one for each card of a row."""
    held = np.zeros((len(cards), NUM_CARDS), np.float32)
    np.put_along_axis(held, cards, 1, 1)
    return held


class BoardFeatures:
    """One board, for some of a pack's hands.

    Args:
      combos: those hands.
      buckets: how many there are.
    """

    def __init__(
        self, pack: CardSet, board: Cards, combos: Indices, buckets: int, most: int = _RUNOUTS
    ) -> None:
        self.pack, self.board, self.combos, self.count = pack, board, combos, buckets
        self.width = -(-len(combos) // _VECTOR) * _VECTOR
        self._left = [card for card in pack.deck if card not in board]
        self._to_come = pack.board_sizes[-1] - len(board)
        self._runouts = deals(self._left, self._to_come, most, np.random.default_rng(0))

    @cached_property
    def _ranks(self) -> Any:
        """`[runouts, H]`: twice the hands that each beats, plus those that it ties; 0 if dead."""
        shown = np.tile(np.array(self.board, int), (len(self._runouts), 1))
        boards, parts = np.c_[shown, self._runouts], []
        for start in range(0, len(boards), _BLOCK):
            every = self.pack.strengths(boards[start : start + _BLOCK])
            keys = every + (np.arange(len(every))[:, None] << 32)
            known, chosen = np.sort(keys[every > 0]), keys[:, self.combos]
            ranks = np.searchsorted(known, chosen) + np.searchsorted(known, chosen, "right")
            ranks -= 2 * self._alive_at_the_end * np.arange(len(every))[:, None]
            parts.append((ranks * (every[:, self.combos] > 0)).astype(np.int16))
        return np.concatenate(parts)

    @property
    def _alive_at_the_end(self) -> int:
        return comb(len(self._left) - self._to_come, self.pack.hands.shape[1])

    def _moments(self, chosen: Any) -> tuple[Floats, Floats]:
        """`[C, H]` each: the mean and variance of the final percentile over `chosen` run-outs."""
        final = self._ranks.astype(np.float32) / (2 * self._alive_at_the_end)
        count = np.maximum(chosen @ np.sign(final), 1)
        mean = chosen @ final / count
        return mean, np.maximum(chosen @ final**2 / count - mean**2, 0)

    def _buckets(self, mean: Floats, variance: Floats, is_final: bool) -> Any:
        """Levels of strength, finest at the top; before the last street, each in kinds of draw."""
        kinds = 1 if is_final else len(_SPREADS) + 1
        level = ((0.7 * mean + 0.3 * mean**8) * (self.count // kinds)).astype(int)
        spread = np.sqrt(variance / np.maximum(mean * (1 - mean), 1e-6))
        return padded(
            kinds * level + np.searchsorted(_SPREADS[: kinds - 1], spread), (len(mean), self.width)
        )

    @cached_property
    def _own_moments(self) -> tuple[Floats, Floats]:
        return self._moments(np.ones((1, len(self._runouts)), np.float32))

    @property
    def strength(self) -> Floats:
        """`[H]`: the mean final percentile."""
        return np.asarray(self._own_moments[0][0])

    def alive_after(self, dealt: Indices) -> Any:
        """`[C, H]`, padded."""
        taken = _holding(dealt)
        taken[:, list(self.board)] = 1
        alive = ~taken[:, self.pack.hands[self.combos]].any(2)
        return padded(alive, (len(dealt), self.width), 0, np.float32)

    @cached_property
    def hands(self) -> Hands:
        cards, alive = self.pack.hands[self.combos], self.alive_after(np.zeros((1, 0), int))[0]
        held, totals = _holding(cards), summed_signs(self._ranks, self._ranks).astype(np.float32)
        counts: Any = comb(max(len(self._left) - 2 * cards.shape[1], 0), self._to_come)
        if len(self._runouts) < comb(len(self._left), self._to_come):
            is_alive = np.sign(self._ranks).astype(np.float32)
            totals, counts = map(self._over_suits, (totals, is_alive.T @ is_alive))
        edges = totals * (held @ held.T == 0) / np.maximum(counts, 1)
        board: Any = np.array(self.board, np.int32)
        return Hands(
            board,
            padded(cards, (self.width, cards.shape[1])),
            alive,
            padded(held, (self.width, NUM_CARDS), 0, np.float32),
            padded(edges, (self.width, self.width), 0, np.float32),
        )

    def _over_suits(self, pairs: Any) -> Any:
        """With no board, a sample counts for each relabelling of the suits too."""
        cards = self.pack.hands
        if self.board or not self.pack.has_suits or len(self.combos) < len(cards):
            return pairs
        moved = (cards - cards % 4 + np.array(suits)[cards % 4] for suits in permutations(range(4)))
        known = hand_index(*cards.T)
        orders = (np.searchsorted(known, hand_index(*hands.T)) for hands in moved)
        return sum(pairs[order][:, order] for order in orders)

    @cached_property
    def here(self) -> NextDeals:
        """With nothing more to deal."""
        buckets = self._buckets(*self._own_moments, not self._to_come)
        none: Any = np.zeros((1, 0), np.int32)
        return NextDeals(none, self.alive_after(none), buckets, np.float32(1))  # type: ignore[arg-type]

    def outlook(self, most: int, generator: np.random.Generator) -> NextDeals:
        """Over every next deal, or a sample of `most`."""
        sizes, left = self.pack.board_sizes, len(self._left)
        cards = sizes[sizes.index(len(self.board)) + 1] - len(self.board)
        dealt = deals(self._left, cards, most, generator)
        if cards == 1:
            chosen = _holding(self._runouts).T[dealt[:, 0]]
            buckets = self._buckets(*self._moments(chosen), self._to_come == 1)
        else:
            boards = ((*self.board, *deal) for deal in dealt.tolist())
            later = (
                BoardFeatures(self.pack, b, self.combos, self.count, _BUCKET_RUNOUTS)
                for b in boards
            )
            buckets = np.concatenate([board_features.here.buckets for board_features in later])
        missing_both = comb(left - 2 * self.pack.hands.shape[1], cards) / comb(left, cards)
        chance: Any = np.float32(1 / len(dealt) / missing_both)
        return NextDeals(dealt.astype(np.int32), self.alive_after(dealt), buckets, chance)  # type: ignore[arg-type]
