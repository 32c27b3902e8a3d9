"""Classes of hand, against the manual's definitions over an independent evaluator."""

from collections import Counter

import numpy as np
import pytest
from phevaluator import evaluate_cards

import tcfr
from tcfr_games.holdem.cards.categories import DRAWS, MADE_HANDS, categories, parse_selection
from tcfr_games.holdem.cards.deck import card_name, hand_names, parse_cards

RANKS = "23456789TJQKA"
# The worst rank that the evaluator gives each kind of hand.
WORST = {"straight flush": 10, "quads": 166, "full house": 322, "flush": 1599, "straight": 1609}
WORST |= {"three": 2467, "two": 3325, "one": 6185, "none": 7462}
STRAIGHTS = [set(("A" + RANKS)[low : low + 5]) for low in range(10)]
BOARDS = (
    "AsKsTs",
    "7h7d2c",
    "9h9d9c",
    "5c4d3h2s",
    "KhKd7c2d",
    "Jh9h6c2s",
    "Th9h8h7h6d",
    "QcQd8h8s3c",
)


def made(hand, board):
    kind = next(name for name, worst in WORST.items() if evaluate_cards(*hand, *board) <= worst)
    own, shown = [card[0] for card in hand], [card[0] for card in board]
    order = sorted(set(shown), key=RANKS.index, reverse=True)
    pairs = sorted((r for r, n in Counter(own + shown).items() if n == 2), key=RANKS.index)
    if kind in MADE_HANDS:
        return kind
    if kind == "three" and set(own) & set(shown):
        return "set" if own[0] == own[1] else "trips"
    if own[0] == own[1]:
        above = sum(RANKS.index(rank) > RANKS.index(own[0]) for rank in order)
        names = "overpair", "underpair", "middle pocket pair", "low pocket pair"
        return names[3 if above == len(order) else min(above, 3)]
    if set(own) == set(pairs[-2:]):
        return "two pair"
    places = [order.index(rank) for rank in own if rank in order]
    if places:
        return ("top pair", "second pair", "low pair")[min(*places, 2)]
    return "ace high" if "A" in own else "no made hand"


def draw(hand, board):
    def height(ranks):
        return max((n for n, run in enumerate(STRAIGHTS) if run <= ranks), default=-1)

    rank, shown = evaluate_cards(*hand, *board), {card[0] for card in board}
    both = shown | {card[0] for card in hand}
    outs = sum(height(both | {r}) > height(shown | {r}) for r in RANKS) * (rank > WORST["straight"])
    suits = Counter(card[1] for card in (*hand, *board))
    suited = max(suits[card[1]] for card in hand) * (rank > WORST["flush"])
    has = suited == 4 and outs, suited == 4, outs > 1, outs, suited == 3 and len(board) == 3, True
    return (
        "no draw"
        if len(board) == 5
        else next(n for n, holds in zip(DRAWS, has, strict=True) if holds)
    )


def test_every_hand_on_many_boards_has_the_class_that_the_manual_defines():
    generator, seen = np.random.default_rng(0), set()
    boards = [parse_cards(board, "") for board in BOARDS]
    boards += [tuple(generator.permutation(52)[: 3 + n % 3].tolist()) for n in range(18)]
    for board in boards:
        found, names = categories(board, "standard"), list(map(card_name, board))
        for name, *places in zip(hand_names(), found.made, found.draw, strict=True):
            if not {*(hand := (name[:2], name[2:]))} & {*names}:
                ours = MADE_HANDS[places[0]], DRAWS[places[1]]
                assert ours == (made(hand, names), draw(hand, names)), (name, names)
                seen |= {*ours}
    assert seen == {*MADE_HANDS, *DRAWS}


def test_a_selection_joins_hands_and_classes():
    chosen = parse_selection("Sets; 2c2d, top_pair with Flush-Draw", "hands").on(
        parse_cards("Jc9h6h", ""), "standard"
    )
    names = {name for name, is_chosen in zip(hand_names(), chosen, strict=True) if is_chosen}
    assert {"JhJd", "2d2c", "AhJh", "Jh8h"} <= names
    assert len(names) == 9 + 1 + 10
    with pytest.raises(tcfr.GameError, match="Did you mean 'top pair'"):
        parse_selection("top pare", "hands")
