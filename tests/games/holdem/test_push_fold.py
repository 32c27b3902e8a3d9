"""Push or fold, and the equities that it rests on."""

from itertools import combinations

import numpy as np
import pytest
from phevaluator import evaluate_cards

import tcfr
from tcfr_games.holdem import parse_range, range_text
from tcfr_games.holdem.cards.deck import card_names
from tcfr_games.holdem.cards.ranges import class_named
from tcfr_games.holdem.preflop.equities import deck_classes, matchups_in
from tests.games.holdem.test_whole_hands import REFERENCE


def test_equities_are_those_of_every_board_ranked_by_another_evaluator():
    deck = tuple(range(32, 52))
    found, hand = matchups_in(deck, "standard"), (51, 47)  # AsKs
    for name in ("QQ", "AJo", "KTs"):
        others = [h for h in combinations(deck, 2) if class_named(card_names(h)) == name]
        signs = [
            np.sign(evaluate_cards(*other, *board) - evaluate_cards(*hand, *board))
            for other in others
            if not set(other) & set(hand)
            for board in combinations(sorted(set(deck) - {*hand, *other}), 5)
        ]
        place = deck_classes(deck).index("AKs"), deck_classes(deck).index(name)
        assert found.edges[place] == pytest.approx(np.mean(signs), abs=1e-12)
        assert found.deals[place] == 4 * len(signs) / 4368


@pytest.mark.slow
def test_a_batch_has_the_reference_values_and_reads_back(command):
    rows = REFERENCE["push_fold"]
    games = [{"name": "push_fold", "stack": row["stack"], "ante": row["ante"]} for row in rows]
    solutions = tcfr.solve_many([*games, "push_fold(1)"], out="run")
    for row, solution in zip(rows, solutions, strict=False):
        assert solution.values[0] == pytest.approx(row["small_blind_value"], abs=1e-6)
        assert solution.details["push_share"] == pytest.approx(row["push_share"], abs=2e-4)
    ten = tcfr.load("run")[1]
    assert ten.policy.at(1, "KhAd | push") == ten.policy.at(1, "AKo | push")
    pushed = sum(parse_range(range_text(ten, "push")).values()) / 1326
    assert pushed == pytest.approx(rows[1]["push_share"], abs=2e-4)
    shown = command("show", "run", "push", "--row", 1)[1]
    assert f"call {ten.details['call_share']:.1%}" in shown
    assert command("export", "run", "--row", 1)[1].count("\n") == 1 + 4 * 169


@pytest.mark.parametrize("given", ["0.5", "1, 0.25", "10, -1", "'deep'", "1e999"])
def test_a_stack_must_cover_the_blind_and_the_ante(given):
    with pytest.raises(tcfr.GameError, match=r"number of big blinds|1e999"):
        tcfr.load_game(f"push_fold({given})")
