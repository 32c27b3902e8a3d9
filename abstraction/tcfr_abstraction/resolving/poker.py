"""What re-solving needs to know of a game: Leduc, or hold'em with any deck."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

import numpy as np

from tcfr.errors import ConfigError, GameError
from tcfr.form.compiled import LoadedGame
from tcfr.form.layout import Indices
from tcfr_games import leduc
from tcfr_games.holdem.betting import Betting
from tcfr_games.holdem.cards import NUM_CARDS, Cards, all_hands, card_bits, hands_without
from tcfr_games.holdem.evaluator import strengths
from tcfr_games.holdem.heads_up import HeadsUp
from tcfr_games.holdem.sizes import parse_street
from tcfr_games.holdem.wagers import Rules

STREET_NAMES = {1: "flop", 3: "flop", 4: "turn", 5: "river"}  # by the size of the board


@dataclass(frozen=True, eq=False)
class Pack:
    """The cards of a game.

    Attributes:
      hands: `[H, cards]`, all that can be held.
      board_sizes: on each street.
      strengths: from whole boards `[R, cards]`, `[R, H]`: over 0 for the hands that can be held.
    """

    deck: Cards
    hands: Indices
    board_sizes: tuple[int, ...]
    strengths: Callable[[Indices], Any]
    has_suits: bool = False  # as in hold'em, with the same ranks in each


def holdem_lanes(deck: Cards) -> Indices:
    """The row of `all_hands` for each of a pack's hands."""
    return np.flatnonzero(hands_without(set(range(NUM_CARDS)) - set(deck)))


@lru_cache(maxsize=8)
def holdem_pack(deck: Cards) -> Pack:
    hands = all_hands()[holdem_lanes(deck)]
    held = card_bits(hands)

    def ranked(boards: Indices) -> Any:
        bits = card_bits(boards)[:, None]
        return np.where(bits & held, 0, strengths(bits | held))

    return Pack(deck, hands, (0, 3, 4, 5), ranked, len(deck) == 4 * len({c // 4 for c in deck}))


@cache
def _leduc_pack() -> Pack:
    cards = np.arange(len(leduc.DECK))
    ranks = np.array([leduc.RANKS.index(name[0]) for name in leduc.DECK])

    def ranked(boards: Indices) -> Any:
        return (boards != cards) * (1 + ranks + len(leduc.RANKS) * (ranks[boards] == ranks))

    return Pack(tuple(cards.tolist()), cards[:, None], (0, 1), ranked)


def _leduc_rules() -> Rules:
    sizes = ({"bet": f"{chips}c", "raise": f"{chips}c"} for chips in leduc.WAGERS)
    streets = tuple(parse_street(own, "Leduc")._replace(most_wagers=2) for own in sizes)
    return Rules(
        streets, 2, (2 * sum(leduc.WAGERS) + 1,) * 2, 1
    )  # a chip to spare: nobody is all-in


def poker_of(game: LoadedGame) -> tuple[Pack, Rules, Betting]:
    """A game's cards, the wagers that it allows, and how it begins."""
    if type(getattr(game, "rules", None)) is leduc.Leduc:
        return _leduc_pack(), _leduc_rules(), Betting()
    holdem = getattr(getattr(game, "probe", None), "simulator", None)
    if not isinstance(holdem, HeadsUp):
        raise ConfigError(
            f"resolve is for leduc and whole hands of hold'em, such as royal_holdem and hunl, not "
            f"{game.name}. Solve a spot by its networks with tcfr_abstraction.solve_depth_limited."
        )
    if len(set(holdem.stacks)) > 1:
        raise GameError("Re-solving needs equal stacks. Give both the smaller one.")
    return holdem_pack(tuple(holdem.deck)), *holdem.betting
