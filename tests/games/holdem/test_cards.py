from itertools import combinations

import numpy as np
import pytest
from phevaluator import evaluate_cards

import tcfr
from tcfr_games.holdem import distinct_flops, hand_strength
from tcfr_games.holdem.cards.deck import card_names, parse_cards

DECKS = {
    "full": range(52),
    "two suits": [card for card in range(52) if card % 4 < 2],
    "royal": range(32, 52),
    "wheel": [*range(20), *range(48, 52)],
    "three ranks": range(20, 32),
}


@pytest.mark.parametrize("size", [5, 6, 7])
def test_the_evaluator_orders_hands_as_phevaluator_does(size):
    generator = np.random.default_rng(size)
    decks = (np.tile(list(deck), (20_000, 1)) for deck in DECKS.values())
    hands = np.concatenate([generator.permuted(deck, axis=1)[:, :size] for deck in decks])
    theirs = [-evaluate_cards(*hand) for hand in hands.tolist()]
    ranks = (np.unique(scores, return_inverse=True)[1] for scores in (hand_strength(hands), theirs))
    np.testing.assert_array_equal(*ranks)


def test_five_cards_make_7462_distinct_hands():
    hands = np.array(list(combinations(range(52), 5)), np.int8)
    assert len(np.unique(hand_strength(hands))) == 7462


def test_hands_are_ranked_by_name_and_impossible_ones_refused():
    assert hand_strength("Ah 2d 3c 4s 5h") < hand_strength(["2d", "3c", "4s", "5h", "6h"])
    for cards in ("AhKh", "AhAhKdQdJd", [1, 1, 2, 3, 4], [0, 1, 2, 3, 52], 7):
        with pytest.raises(tcfr.GameError):
            hand_strength(cards)


@pytest.mark.parametrize(
    "board",
    [
        "Td9d6h",
        "Td 9d 6h",
        "Td,9d,6h",
        "[Td 9d 6h]",
        "10d 9d 6h",
        "TD9D6H",
        "t♦ 9♦️ 6♥",
        ["Td", "9d", "6h"],
    ],
)
def test_boards_are_read_as_people_paste_them(board):
    assert card_names(parse_cards(board, "board")) == "Td9d6h"


def test_there_are_1755_distinct_flops_which_stand_for_all():
    flops = distinct_flops()
    assert (len(flops), sum(flops.values())) == (1755, 22100)
    assert [flops[flop] for flop in ("AsAhAd", "AsKsQs", "AsKhQd", "AsAhKs", "AsAhKd")] == [
        4,
        4,
        24,
        12,
        12,
    ]
    assert sum(distinct_flops(20).values()) == 1140
