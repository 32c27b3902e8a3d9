import pyspiel
import pytest
from open_spiel.python.algorithms import expected_game_score, exploitability

import tcfr
from tcfr_games import to_openspiel


@pytest.mark.parametrize(
    "name",
    [
        "kuhn_poker(players=3)",
        "tiny_hanabi",
        "first_sealed_auction(max_value=4)",
        "matrix_shapleys_game",
        "goofspiel(imp_info=True,num_cards=3)",
        "oshi_zumo(coins=3,size=1,horizon=3)",
    ],
)
def test_openspiel_grades_a_converted_policy_as_tcfr_does(name):
    solution = tcfr.solve(f"openspiel:{name}", iterations=7, dtype="float64")
    original, turn_based = pyspiel.load_game(name), pyspiel.load_game_as_turn_based(name)
    policy = to_openspiel(solution.policy, turn_based)
    assert exploitability.nash_conv(turn_based, policy) == pytest.approx(
        solution.nash_conv, abs=1e-9
    )
    policy = to_openspiel(solution.policy, name)
    if original.get_type().dynamics == pyspiel.GameType.Dynamics.SEQUENTIAL:
        policy = [policy] * original.num_players()
    values = expected_game_score.policy_value(original.new_initial_state(), policy)
    assert tuple(values) == pytest.approx(solution.values, abs=1e-9)


def test_a_converted_policy_becomes_a_tabular_one():
    game = pyspiel.load_game("kuhn_poker")
    table = to_openspiel(tcfr.solve_lp("openspiel:kuhn_poker").policy, game).to_tabular()
    assert exploitability.exploitability(game, table) < 1e-9


@pytest.mark.parametrize(
    ("name", "parameters", "written"),
    [
        ("kuhn_poker", {"players": 3}, "kuhn_poker(players=3)"),
        (
            "goofspiel(num_cards=2)",
            {"imp_info": True, "num_cards": 3, "points_order": "descending"},
            "goofspiel(imp_info=True,num_cards=3,points_order=descending)",
        ),
        (
            "universal_poker(betting=limit,raiseSize=1 1,maxRaises=1 1)",
            {"numranks": 2, "numSuits": 2},
            "universal_poker(betting=limit,raiseSize=1 1,maxRaises=1 1,numRanks=2,numSuits=2)",
        ),
    ],
)
def test_parameters_may_be_given_apart(name, parameters, written):
    apart, whole = tcfr.load_game(f"openspiel:{name}", **parameters), f"openspiel:{written}"
    assert apart.content_hash == tcfr.load_game(whole).content_hash


@pytest.mark.parametrize(
    ("name", "parameters", "message"),
    [
        ("universal_poker(numPlayers=4)", {}, "OpenSpiel crashes on.*It says: "),
        ("universal_poker", {"numPlayers": 4}, "OpenSpiel crashes on"),
        ("kuhn_poker", {"player": 3}, "Did you mean 'players'"),
        ("kuhn_poker(players=1)", {}, "OpenSpiel cannot load"),
    ],
)
def test_a_wrong_parameter_is_an_error_and_no_crash(name, parameters, message):
    with pytest.raises(tcfr.GameError, match=message):
        tcfr.load_game(f"openspiel:{name}", **parameters)


def test_a_repeated_game_has_information_states():
    # Defecting gains 1 + 1/2 in each round from an opponent who tosses a coin.
    game = "openspiel:repeated_game(stage_game=matrix_pd(),num_repetitions=3)"
    assert tcfr.evaluate(game, "uniform").gains == pytest.approx((4.5, 4.5))
