import numpy as np
import pytest

import tcfr
from tcfr_games.goofspiel import Goofspiel
from tcfr_games.kuhn import Kuhn
from tcfr_games.leduc import Leduc
from tcfr_games.liars_dice import LiarsDice
from tcfr_games.openspiel import OpenSpielGame


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (Kuhn(), "kuhn_poker"),
        (Kuhn(4), "kuhn_poker(players=4)"),
        (Leduc(), "leduc_poker"),
        (LiarsDice(sides=3), "liars_dice(dice_sides=3)"),
        (LiarsDice(dice=2, sides=2), "liars_dice(numdice=2,dice_sides=2)"),
        (Goofspiel(2), "goofspiel(imp_info=True,num_cards=2,points_order=descending)"),
        (Goofspiel(5), "goofspiel(imp_info=True,num_cards=5,points_order=descending)"),
        (Goofspiel(3, "random"), "goofspiel(imp_info=True,num_cards=3,points_order=random)"),
    ],
)
def test_a_built_in_game_is_openspiels_node_for_node(ours, theirs):
    games = ours, OpenSpielGame(theirs)
    pending, paired = [[game.initial_state() for game in games]], set()
    while pending:
        sides = list(zip(games, pending.pop(), strict=True))
        (player,) = {game.player(state) for game, state in sides}
        if player == tcfr.TERMINAL:
            np.testing.assert_array_equal(*(game.payoffs(state) for game, state in sides))
            continue
        if player == tcfr.CHANCE:
            outcomes = [dict(game.chance_outcomes(state)) for game, state in sides]
            np.testing.assert_allclose(*(list(odds.values()) for odds in outcomes))
            options = outcomes
        else:
            paired.add(tuple((player, game.infoset(state)) for game, state in sides))
            options = [game.actions(state) for game, state in sides]
        for actions in zip(*options, strict=True):
            pending.append([g.next_state(s, a) for (g, s), a in zip(sides, actions, strict=True)])
    assert len(paired) == len({key for key, _ in paired}) == len({key for _, key in paired})


def test_a_third_player_at_liars_dice_neither_wins_nor_loses_a_challenge():
    game = LiarsDice(players=3, sides=3)
    state = game.initial_state()
    for step in (1, 3, 2, *map(game.names.index, ("1x2", "2x1"))):  # the 3 is wild
        state = game.next_state(state, step)
    assert (game.player(state), game.infoset(state)) == (2, "2 | 1x2 2x1")
    assert game.payoffs(game.next_state(state, game.liar)) == [0, 1, -1]


def test_kuhns_value_is_minus_one_eighteenth():
    solution = tcfr.solve("kuhn", "pdcfr+", dtype="float64")
    assert solution.values == pytest.approx((-1 / 18, 1 / 18), abs=1e-9)
    assert solution.policy.at(1, "Q | bet")["call"] == pytest.approx(1 / 3, abs=1e-6)


def test_the_coin_is_guessed_heads_a_quarter_of_the_time():
    assert tcfr.solve_lp("coin_toss").policy.at(1, "play")["heads"] == pytest.approx(0.25)
    assert tcfr.solve_lp("coin_toss(-1, 1)").policy.at(1, "play")["heads"] == pytest.approx(0.75)
    assert tcfr.solve("coin_toss").policy.at(1, "play")["heads"] == pytest.approx(0.25, abs=2e-3)


def test_the_matrix_games_have_their_known_equilibria():
    thirds = dict.fromkeys(("rock", "paper", "scissors"), 1 / 3)
    assert tcfr.solve_lp("rock_paper_scissors").policy.at(0, "row") == pytest.approx(thirds)
    assert tcfr.solve_lp("matching_pennies").policy.at(1, "column")["tails"] == pytest.approx(0.5)
    paper_wins = {0: {"row": {"paper": 1}}, 1: {"column": {"rock": 1}}}
    assert tcfr.evaluate("rock_paper_scissors", paper_wins).values == (1, -1)


def test_prisoners_defect():
    payoffs = np.array([[3, 0], [5, 1]])
    game = tcfr.load_game(payoffs, column_payoffs=payoffs.T, rows=["quiet", "defect"])
    solution = tcfr.solve(game, target=1e-4)
    assert solution.stop_reason == "target"
    assert solution.exploitability is None
    assert solution.policy.at(0, "row")["defect"] > 0.999
