"""The short deck's rankings, against pokerkit's."""

from itertools import combinations

import numpy as np
import pytest
from pokerkit import ShortDeckHoldemHand

import tcfr
from tcfr_games.holdem import hand_strength, result_at
from tcfr_games.holdem.cards.deck import card_names, parse_cards

SPOT = {"name": "holdem", "board": "KhKd9h7h6c", "pot": 10, "stack": 10, "sizes": "none"}
SPOT |= {"oop_range": "AhJh", "ip_range": "99"}


def test_seven_cards_rank_as_in_pokerkit():
    generator = np.random.default_rng(0)
    decks = [
        range(16, 52),
        [card for card in range(16, 52) if card % 4 < 2],
        [*range(16, 32), 48, 49],
    ]
    hands = np.array([generator.permutation(deck)[:7] for deck in decks * 400])
    names = ([card_names(five) for five in combinations(hand, 5)] for hand in hands.tolist())
    theirs = [max(map(ShortDeckHoldemHand, fives)).entry.index for fives in names]
    ours = hand_strength(hands, "short_deck")
    assert (
        np.unique(ours, return_inverse=True)[1] == np.unique(theirs, return_inverse=True)[1]
    ).all()


def test_only_one_ranking_puts_trips_over_a_straight():
    hands = [parse_cards(cards, "") for cards in ("As6d7c8h9s", "TsTdTc6h7s")]
    assert (
        np.diff(hand_strength(hands, "short_deck"))
        < 0
        < np.diff(hand_strength(hands, "short_deck_trips"))
    )


def test_a_flush_beats_a_full_house_once_the_ranking_is_given(tmp_path):
    with pytest.raises(tcfr.GameError, match="needs its ranking"):
        tcfr.load_game(SPOT | {"deck": 36})
    assert tcfr.solve(SPOT | {"deck": 36, "ranking": "standard"}, iterations=1).values[0] == 0
    tcfr.solve(
        SPOT | {"ranking": "short_deck", "oop_range": "AhJh,As8s"}, iterations=1, out=tmp_path
    )
    oop = result_at(tcfr.load(tmp_path)).ranges[0]
    assert sorted(zip(oop.made_hands, oop.equity, strict=True)) == [("flush", 1), ("straight", 0)]
