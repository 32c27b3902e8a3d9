import numpy as np
import pyspiel
import pytest
from open_spiel.python.algorithms import expected_game_score, exploitability
from open_spiel.python.policy import TabularPolicy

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
@pytest.mark.slow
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


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("kuhn(3)", "kuhn_poker(players=3)"),
        ("leduc", "leduc_poker"),
        ("liars_dice(sides=3)", "liars_dice(dice_sides=3)"),
        ("goofspiel(4)", "goofspiel(imp_info=True,num_cards=4,points_order=descending)"),
        ("goofspiel(3, prizes=random)", "goofspiel(imp_info=True,num_cards=3)"),
        ("rock_paper_scissors", "matrix_rps"),
        ("openspiel:tiny_hanabi", "tiny_hanabi"),
    ],
)
@pytest.mark.slow
def test_a_policy_goes_to_openspiel_and_back(ours, theirs):
    generator, game = np.random.default_rng(0), pyspiel.load_game_as_turn_based(theirs)
    mixed = tcfr.best_response(ours, lambda p, key, a: generator.dirichlet([1] * len(a)), 0)
    table, expected = to_openspiel(mixed, game), tcfr.evaluate(ours, mixed).nash_conv
    assert isinstance(table, TabularPolicy)
    assert exploitability.nash_conv(game, table) == pytest.approx(expected, abs=1e-9)
    for policy in (table, to_openspiel(mixed, theirs)):
        assert tcfr.evaluate(ours, policy).nash_conv == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("name", ["kuhn", "openspiel:kuhn_poker"])
def test_a_policy_of_openspiels_cpp_solver_is_graded_as_there(name):
    game = pyspiel.load_game("kuhn_poker")
    solver = pyspiel.CFRSolver(game)
    for _ in range(5):
        solver.evaluate_and_update_policy()
    expected = pyspiel.nash_conv(game, solver.average_policy())
    assert tcfr.evaluate(name, solver.average_policy()).nash_conv == pytest.approx(expected)


def test_a_policy_is_not_converted_for_other_rules():
    leduc = tcfr.best_response("leduc", "uniform", 0)
    for game in ("kuhn_poker", "leduc_poker(suit_isomorphism=True)"):
        with pytest.raises(tcfr.PolicyError, match="for another game"):
            to_openspiel(leduc, game)
    with pytest.raises(tcfr.PolicyError, match="for another game"):
        tcfr.evaluate("leduc", TabularPolicy(pyspiel.load_game("kuhn_poker")))


def test_goofspiel_with_open_bids_has_openspiels_values_and_more_infosets():
    game = pyspiel.load_game_as_turn_based("goofspiel(num_cards=4,points_order=descending)")
    policy, ours = TabularPolicy(game), tcfr.load_game("goofspiel", bids="open")
    # OpenSpiel's players forget the order of the bids, which a best response has no use for.
    assert tcfr.evaluate(ours, policy).nash_conv == pytest.approx(
        exploitability.nash_conv(game, policy)
    )
    assert ours.facts()["infosets"] == [1 + 4**2 + (4 * 3) ** 2] * 2
