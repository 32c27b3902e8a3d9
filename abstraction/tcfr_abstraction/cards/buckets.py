"""A card abstraction, and its cache on disk."""

import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from tcfr.errors import ConfigError, GameError, suggest, whole_number
from tcfr.form.compiled import digest
from tcfr.form.layout import Floats, Indices
from tcfr.text_file import cache_folder
from tcfr_abstraction.cards.boards import Boards, boards_from
from tcfr_abstraction.cards.bucketing import bucket_tables
from tcfr_games.holdem.cards import NUM_CARDS, NUM_HANDS, hand_index, parse_cards, parse_deck
from tcfr_games.holdem.wagers import STREETS

BOARD_SIZES = dict(zip(STREETS, (3, 4, 5), strict=True))
_MOST_BUCKETS = 10_000
_TURN_BUCKETS = 64  # that a flop's histograms are over, where the turn has none of its own
_RECIPE = 1  # changes whenever the features do


def bucket_counts(given: Any, board_size: int) -> dict[int, int]:
    """By the number of board cards, from a number for every street or a table of some."""
    streets = [street for street, size in BOARD_SIZES.items() if size >= board_size]
    table = given if isinstance(given, Mapping) else dict.fromkeys(streets, given)
    for street in table:
        if str(street).lower() not in streets:
            raise ConfigError(f"buckets has no street {street!r}. {suggest(str(street), streets)}")
    return {
        BOARD_SIZES[street.lower()]: whole_number("buckets", n, 1, _MOST_BUCKETS, ConfigError)
        for street, n in table.items()
    }


class CardBuckets:
    """Each hand's bucket on each board. Before the flop only suits are merged.

    Attributes:
      counts: the buckets of each street that has any, by the number of board cards.
      centres: likewise. They decide the buckets, so a checkpoint holds them and not the tables.
    """

    def __init__(
        self, boards: Boards, counts: Mapping[int, int], seed: int, centres: Mapping[int, Floats]
    ) -> None:
        self.boards, self.counts = boards, dict(counts)
        needed = ({4: _TURN_BUCKETS} if 3 in counts else {}) | self.counts
        self.centres, self._tables = _cached(boards, needed, seed % 2**64, centres)
        if not boards.board:
            kinds, preflop = np.unique(boards.lanes.min(0), return_inverse=True)
            self.counts[0], self._tables[0] = len(kinds), preflop[None]

    def look_up(self, boards: Any, hands: Any) -> Indices:
        """`[N, M]`, for `[N, size]` boards and M rows of `all_hands` on each, or on all."""
        rows, relabellings = self.boards.locate(boards)
        lane = np.zeros(NUM_HANDS, int)
        lane[self.boards.hands] = np.arange(len(self.boards.hands))
        lanes = self.boards.lanes[relabellings[:, None], lane[hands]]
        size = boards.shape[1]
        return np.asarray(
            np.minimum(self._tables[size][rows[:, None], lanes], self.counts[size] - 1)
        )

    def of(self, hand: str, board: str = "") -> int:
        """The bucket of a hand such as `"AhKh"`, on a whole board such as `"QsJs2c"`."""
        own, cards = parse_cards(hand, "The hand"), parse_cards(board, "The board")
        left = set(self.boards.deck) - set(cards)
        if len(own) != 2 or not set(own) <= left:
            raise GameError(f"{hand!r} is not two cards of the deck that the board leaves.")
        if len(cards) not in self.counts or not {*self.boards.board} <= {*cards} <= {
            *self.boards.deck
        }:
            raise GameError(f"These buckets do not cover the board {board!r}.")
        return int(self.look_up(np.array([cards], int), hand_index(*own))[0, 0])


def card_buckets(
    buckets: int | Mapping[str, int], *, deck: int | str = NUM_CARDS, board: str = "", seed: int = 0
) -> CardBuckets:
    """Cluster the hands on every board that begins with `board`, or read that from the cache.

    Args:
      buckets: how many on each street, or a dict such as `{"turn": 50, "river": 20}`.
    """
    pack, cards = parse_deck(deck), parse_cards(board, "board")
    if len(pack) < 9 or len(cards) not in (0, 3, 4, 5) or not set(cards) <= set(pack):
        raise GameError("Give a deck of 9 cards or more, and a board of 0, 3, 4 or 5 of them.")
    seed = whole_number("seed", seed, -(2**63), 2**64 - 1, ConfigError)
    return CardBuckets(boards_from(pack, cards), bucket_counts(buckets, len(cards)), seed, {})


def _cached(
    boards: Boards, counts: Mapping[int, int], seed: int, centres: Mapping[int, Floats]
) -> tuple[dict[int, Floats], dict[int, Any]]:
    recipe = [_RECIPE, boards.deck, sorted(boards.board), sorted(counts.items()), seed]
    folder = cache_folder("buckets")
    # Another device may round its way to other centres, which then have a file of their own.
    names = [digest(recipe), digest(recipe, *(centres[size] for size in sorted(centres)))]
    for name in names:
        # Whatever is wrong with a file, its checksums among it, the answer is to make it again.
        with suppress(Exception), (folder / f"{name}.npz").open("rb") as file:
            stored = np.load(file)
            own = {size: stored[f"centres_{size}"] for size in counts}
            if all(np.array_equal(own[size], centres[size]) for size in centres):
                return own, {size: stored[f"buckets_{size}"] for size in counts}
    own, tables = bucket_tables(boards, counts, seed, centres)
    arrays: dict[str, Any] = {f"centres_{size}": array for size, array in own.items()}
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            path = Path(scratch, "new.npz")
            np.savez(path, **arrays, **{f"buckets_{size}": a for size, a in tables.items()})
            path.replace(folder / f"{names[1]}.npz")
    return own, tables
