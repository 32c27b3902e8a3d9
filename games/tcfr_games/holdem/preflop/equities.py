"""The exact equity of each starting hand against each other, over every board."""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import NamedTuple, TypeVar

import numpy as np

from tcfr.engine import Floats, Indices, cache_folder, read_cached, usable_cores, write_cached
from tcfr_games.holdem.cards.deck import RANKS, Cards, card_bits, hand_bits, hands_from
from tcfr_games.holdem.cards.evaluator import ALL_RANKS, strengths
from tcfr_games.holdem.cards.ranges import class_names, hand_classes

Tables = TypeVar("Tables", bound=NamedTuple)
_BOARDS_AT_ONCE, _HANDS_AT_ONCE = 32, 12  # so that the work stays in the cache


class Matchups(NamedTuple):
    """Each is `[C, C]`, by `deck_classes`."""

    deals: Floats  # how many pairs of hands share no card
    edges: Floats  # over those, P(win) - P(lose)
    ties: Floats  # and P(tie)


def deck_classes(deck: Cards) -> list[str]:
    return [class_names()[index] for index in np.unique(hand_classes()[hands_from(deck)])]


def all_boards(deck: Cards) -> Indices:
    """As `card_bits`."""
    sets, top = np.zeros(1, np.int64), np.array([-1])
    for _ in range(5):
        rows, top = np.nonzero(top[:, None] < np.arange(len(deck)))
        sets = sets[rows] | card_bits(np.array(deck)[:, None])[top]
    return sets


def _distinct_boards(deck: Cards) -> tuple[Indices, Indices]:
    """The boards that differ by more than suits, as `card_bits`; and how many each stands for."""
    sets = all_boards(deck)
    suits = np.sort([sets >> 16 * suit & ALL_RANKS for suit in range(4)], 0)
    return np.unique(
        sum(ranks << 16 * suit for suit, ranks in enumerate(suits)), return_counts=True
    )


def _wins(boards: Indices, hands: Indices, ranking: str) -> Indices:
    """`[H, H]`: on how many of `boards` each hand beats each other."""
    is_dead = boards[:, None] & hands != 0
    ranks = np.where(is_dead, 0, strengths(boards[:, None] | hands, ranking))
    # A board has few strengths, and adding up their rows is quicker than comparing each pair.
    levels, rows = np.unique(np.arange(len(boards))[:, None] << 32 | ranks, return_inverse=True)
    board, places = levels >> 32, rows.reshape(ranks.shape).astype(np.int16)
    losers = np.where(is_dead, len(levels), places).astype(np.int16)
    beaten = (np.arange(len(levels), dtype=np.int16)[:, None] > losers[board]).view(np.uint8)
    blocks = np.array_split(places, math.ceil(len(hands) / _HANDS_AT_ONCE), axis=1)
    return np.concatenate([beaten.take(block, 0).sum(0, np.uint8) for block in blocks])


def matchups_in(deck: Cards, ranking: str) -> Matchups:
    """The deck must be whole ranks. One board can stand for its relabellings in sums by class."""
    is_held = hand_bits() & ~card_bits(deck) == 0
    (boards, copies), hands = _distinct_boards(deck), hand_bits()[is_held]
    blocks = [
        (count, block)
        for count in np.unique(copies).tolist()
        for alike in [boards[copies == count]]
        for block in np.array_split(alike, math.ceil(len(alike) / _BOARDS_AT_ONCE))
    ]

    def total(share: list[tuple[int, Indices]]) -> Indices:
        wins = np.zeros((len(hands),) * 2, np.int32)
        for count, block in share:
            wins += np.multiply(_wins(block, hands, ranking), count, dtype=np.uint16)
        return wins

    with ThreadPoolExecutor(threads := usable_cores()) as pool:
        wins = sum(pool.map(total, (blocks[first::threads] for first in range(threads))))
    meets = hands[:, None] & hands == 0
    members = 1.0 * (hand_classes()[is_held] == np.unique(hand_classes()[is_held])[:, None])
    deals, won = (members @ pairs @ members.T for pairs in (meets, wins * meets))
    boards_left = math.comb(len(deck) - 4, 5)
    edges, decided = ((won + sign * won.T) / np.maximum(deals, 1) / boards_left for sign in (-1, 1))
    return Matchups(deals, edges, ((deals > 0) - decided).clip(0))


def cached_tables(
    kind: type[Tables], compute: Callable[[Cards, str], Tables], deck: Cards, ranking: str
) -> Tables:
    """Equities are slow to compute, and so are kept on disk."""
    ranks = "".join(RANKS[card // 4] for card in deck[::4])
    path = cache_folder("equities") / f"{kind.__name__.lower()}_{ranks}_{ranking}_1.npz"
    kept, count = read_cached(path), len(deck_classes(deck))
    if kept.keys() == set(kind._fields) and all({*a.shape} == {count} for a in kept.values()):
        return kind._make(kept[name] for name in kind._fields)
    tables = compute(deck, ranking)
    write_cached(path, tables._asdict())
    return tables


@cache
def preflop_matchups(deck: Cards, ranking: str) -> Matchups:
    return cached_tables(Matchups, matchups_in, deck, ranking)
