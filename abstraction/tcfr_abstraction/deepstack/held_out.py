"""Which boards a value network is graded on, and never trained on."""

import zlib

import numpy as np

from tcfr.form.layout import Indices
from tcfr_abstraction.deepstack.settings import CardSet

_HELD_OUT = 16  # one kind of board in so many, and one drawn board in so many
_SURVEYED = 1024  # boards, which show the kinds that even the smallest deck has


def is_held_out(numbers: Indices) -> Indices:
    """By the number of each of a street's drawn boards."""
    return np.asarray(numbers % _HELD_OUT == 0)


class BoardSplit:
    """Divides the boards of one size in two. Boards that differ only in suits go together."""

    def __init__(self, pack: CardSet, size: int) -> None:
        self._pack, self._size = pack, size
        generator = np.random.default_rng(size)
        kinds = sorted({self._kind(self._draw_any(generator)) for _ in range(_SURVEYED)})
        self._first_trained = kinds[-(-len(kinds) // _HELD_OUT)]

    def _draw_any(self, generator: np.random.Generator) -> Indices:
        return generator.permutation(self._pack.deck)[: self._size]

    def _kind(self, board: Indices) -> int:
        """A hash of the set of ranks in each suit, in no order."""
        by_suit = [0] * self._pack.suits
        for card in board.tolist():
            rank, suit = divmod(card, self._pack.suits)
            by_suit[suit] |= 1 << rank
        return zlib.crc32(repr(sorted(by_suit)).encode())

    def draw(self, generator: np.random.Generator, held_out: bool) -> Indices:
        """A board that is uniform among those of one side."""
        while True:
            board = self._draw_any(generator)
            if (self._kind(board) < self._first_trained) == held_out:
                return board
