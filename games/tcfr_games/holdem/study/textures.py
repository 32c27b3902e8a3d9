"""Ways to sort flops into groups. Each gives a flop's group as an index into its names."""

from collections.abc import Callable, Sequence
from itertools import product
from typing import NamedTuple

from tcfr_games.holdem.cards.deck import RANKS, Cards
from tcfr_games.holdem.cards.evaluator import STANDARD

_SUITS, _PAIRING = ("rainbow", "two-tone", "monotone"), ("unpaired", "paired", "trips")


class Texture(NamedTuple):
    names: Sequence[str]
    group_of: Callable[[Cards, str], int]  # from a flop and its ranking


def _suits(flop: Cards, ranking: str) -> int:
    return 3 - len({card % 4 for card in flop})


def _pairing(flop: Cards, ranking: str) -> int:
    return 3 - len({card // 4 for card in flop})


def _connectedness(flop: Cards, ranking: str) -> int:
    """How many of the flop's ranks fit into one straight."""
    ranks = {card // 4 for card in flop}
    ranks |= {-1 if ranking == STANDARD else 3} if len(RANKS) - 1 in ranks else set()
    return 3 - max(sum(low <= rank < low + 5 for rank in ranks) for low in ranks)


TEXTURES = {
    "texture": Texture(
        list(map(" ".join, product(_PAIRING, _SUITS))),
        lambda *flop: 3 * _pairing(*flop) + _suits(*flop),
    ),
    "suits": Texture(_SUITS, _suits),
    "pairing": Texture(_PAIRING, _pairing),
    "connectedness": Texture(
        ("straight possible", "straight draw", "disconnected"), _connectedness
    ),
    "high_card": Texture(
        [f"{rank} high" for rank in RANKS[::-1]], lambda flop, _: 12 - max(flop) // 4
    ),
}
