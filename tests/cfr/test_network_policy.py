"""A user's network as a policy, against OpenSpiel's tensors and exploitability."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pyspiel
import pytest
from open_spiel.python import policy as spiel_policy

import tcfr
from tcfr.loading import open_game
from tcfr.mccfr import infoset_batches
from tests.games.test_factored import SMALL, Tries
from tests.subgame.test_public import Guessing

RIVER = {"name": "holdem", "board": "AsKhTdTc2s", "pot": 10, "stack": 10, "river": {"bet": "a"}}
RIVER |= {"oop_range": "QQ,KJs", "ip_range": "AJs,JJ"}
HANDS = {"name": "hunl", "deck": 12, "stack": 3, "blinds": [1, 2], "sizes": "any", "max_nodes": 1}


def matrix_for(observations, legal):
    return np.random.default_rng(0).normal(size=(observations.shape[1], legal.shape[1]))


def linear(matrix, observations, legal, xp=jnp):
    """It gives weight to actions that are not legal too."""
    return 1.01 + xp.sin(observations @ matrix)


def network(observations, legal, xp=jnp):
    return linear(matrix_for(observations, legal), observations, legal, xp)


def on_host(observations, legal):
    return network(np.asarray(observations), legal, np)


def shares_at(state, player):
    legal, tensor = (
        state.legal_actions(player),
        np.float32([state.information_state_tensor(player)]),
    )
    weights = on_host(tensor, np.ones((1, state.num_distinct_actions())))[0, legal]
    return dict(zip(legal, weights / weights.sum(), strict=True))


class InOpenSpiel(spiel_policy.Policy):
    def action_probabilities(self, state, player_id=None):
        return shares_at(state, state.current_player() if player_id is None else player_id)


def assert_same(found, expected):
    assert found.values + found.gains == pytest.approx(expected.values + expected.gains, abs=2e-6)


GOOFSPIEL = "goofspiel(num_cards={},imp_info={},points_order={})".format


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("kuhn", "kuhn_poker"),
        ("kuhn(3)", "kuhn_poker(players=3)"),
        ("leduc", "leduc_poker"),
        ("liars_dice(dice=2, sides=2)", "liars_dice(numdice=2,dice_sides=2)"),
        ("goofspiel(4)", GOOFSPIEL(4, True, "descending")),
        ("goofspiel(3, prizes=random)", GOOFSPIEL(3, True, "random")),
        ("goofspiel(3, prizes=random, bids=open)", GOOFSPIEL(3, False, "random")),
        ("openspiel:tiny_hanabi", "tiny_hanabi"),
        (f"openspiel:{GOOFSPIEL(3, True, 'random')}", GOOFSPIEL(3, True, "random")),
    ],
)
@pytest.mark.slow
def test_a_network_sees_openspiels_tensors_and_action_numbers(ours, theirs):
    game = pyspiel.load_game(theirs)
    expected = tcfr.evaluate(ours, InOpenSpiel(game, range(game.num_players())))
    assert_same(tcfr.evaluate(ours, tcfr.network_policy(on_host)), expected)


def test_kuhn_is_graded_as_by_openspiel_itself():
    from open_spiel.python.algorithms.exploitability import exploitability

    game = pyspiel.load_game("kuhn_poker")
    found = tcfr.evaluate("kuhn", tcfr.network_policy(network)).exploitability
    assert found == pytest.approx(exploitability(game, InOpenSpiel(game, [0, 1])), abs=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("large", "small"),
    [
        (partial(open_game, SMALL), partial(Tries, 2, 2, True)),
        (partial(open_game, "goofspiel(4)", max_nodes=10), "goofspiel(4)"),
        (partial(open_game, "goofspiel(3, random)", max_nodes=10), "goofspiel(3, random)"),
        (partial(open_game, "liars_dice(2, 2, 2)", max_nodes=600), "liars_dice(2, 2, 2)"),
        (partial(open_game, "leduc(4)"), lambda: open_game("leduc(4)").history_form()),
        (Guessing, lambda: open_game(Guessing()).history_form()),
    ],
    ids=["hex", "goofspiel", "random prizes", "dice", "leduc", "public"],
)
def test_every_form_of_a_game_gives_a_network_the_same_inputs(large, small, monkeypatch):
    policy = tcfr.network_policy([network, lambda seen, legal: network(1 - seen, legal)])
    expected = tcfr.evaluate(small() if callable(small) else small, policy)
    monkeypatch.setattr(infoset_batches, "BATCH_ROWS", 13)
    monkeypatch.setattr(infoset_batches, "_FEWEST_ROWS", 13)
    assert_same(tcfr.evaluate(large(), policy), expected)


def test_any_other_game_shows_its_simulators_observations():
    simulator, seen = tcfr.load_simulator("coin_toss"), set()

    def record(observations, legal):
        seen.update(map(tuple, observations.tolist()))
        return legal

    tcfr.evaluate("coin_toss", tcfr.network_policy(record))
    states = [node for node, mover in enumerate(simulator.mover) if mover >= 0]
    assert seen == {tuple(simulator.observation(state).tolist()) for state in states}


def lowest(observations, legal):
    return legal & (legal.cumsum(1) == 1)


@pytest.mark.slow
@pytest.mark.parametrize("game", [RIVER, HANDS], ids=["river", "whole hands"])
def test_hold_em_takes_a_network_too(game):
    game = open_game(game)
    assert_same(tcfr.evaluate(game, tcfr.network_policy(lowest)), tcfr.evaluate(game, "fold"))


def test_every_function_that_takes_a_policy_takes_a_network():
    policy = tcfr.network_policy(network)
    table = tcfr.to_policy("kuhn", tcfr.to_arrays("kuhn", policy))
    assert 0.02 < table.at(0, "K")["bet"] < 0.98
    for use in (
        lambda given: tcfr.tabulate("kuhn", given)["regret"],
        lambda given: tcfr.evaluate("kuhn", tcfr.best_response("kuhn", given, 0)).values,
        lambda given: tcfr.solve("kuhn", initial=given, iterations=2).gains,
        lambda given: tcfr.head_to_head("kuhn", given, "random", deals=100).mean,
    ):
        np.testing.assert_allclose(use(policy), use(table), atol=1e-5)


@pytest.mark.slow
def test_in_a_match_on_a_simulator_jax_and_the_host_play_the_tables_strategy():
    game, policies = open_game(SMALL, max_nodes=100), map(tcfr.network_policy, (network, on_host))
    table = tcfr.to_policy(game, tcfr.to_arrays(game, tcfr.network_policy(network)))
    means = [tcfr.head_to_head(game, p, "random", deals=2000).mean for p in (table, *policies)]
    assert means == pytest.approx([means[0]] * 3, abs=0.002)


@pytest.mark.parametrize("game", ["kuhn(3)", SMALL, "leduc(4)"])
@pytest.mark.slow
def test_exploitability_is_a_pure_function_of_the_parameters(game, monkeypatch):
    monkeypatch.setattr(infoset_batches, "BATCH_ROWS", 13)
    monkeypatch.setattr(infoset_batches, "_FEWEST_ROWS", 13)
    matrices = []
    policy = tcfr.network_policy(lambda *x: matrices.append(matrix_for(*x)) or on_host(*x))
    expected, matrix = tcfr.evaluate(game, policy), matrices[0]
    with jax.enable_x64():
        function = tcfr.network_exploitability(game, linear, dtype="float64")
        value, gradient = jax.jit(lambda f, x: jax.value_and_grad(f)(x))(function, matrix)
        assert value == pytest.approx(np.mean(expected.gains), abs=1e-9)
        step = np.random.default_rng(1).normal(size=matrix.shape) * 1e-7
        difference = (function(matrix + step) - function(matrix - step)) / 2
        assert np.vdot(gradient, step) == pytest.approx(float(difference), rel=1e-4)


def test_traced_weights_have_any_scale_or_else_give_nan():
    function = tcfr.network_exploitability(
        "kuhn", lambda x, seen, legal: x * legal * np.array([1, 3])
    )
    values, slopes = jax.vmap(jax.value_and_grad(function))(np.float32([1, 1e-25, 1e38, 0, -1]))
    expected = tcfr.evaluate("kuhn", lambda *_: [0.25, 0.75]).exploitability
    np.testing.assert_allclose(values, [expected] * 3 + [np.nan] * 2, rtol=1e-5)
    assert np.isfinite(slopes[:3]).all()
    with pytest.raises(tcfr.ConfigError, match="enable_x64"):
        tcfr.network_exploitability("kuhn", linear, dtype="float64")


@pytest.mark.parametrize("scale", [1e-60, 1e300])
def test_weights_beyond_float32_keep_their_proportions(scale):
    policy = tcfr.network_policy(lambda seen, legal: legal * np.array([1, 3]) * scale)
    np.testing.assert_allclose(tcfr.to_arrays("kuhn", policy)[0][0], [0.25, 0.75] * 6, rtol=1e-6)


@pytest.mark.parametrize(
    ("apply", "cause"),
    [
        (3, "apply must be a function"),
        ([network] * 3, "3 networks, but 2 players"),
        (lambda seen, legal: seen, r"a weight for each action, \[6, 2\], not float32\[6, 11\]"),
        (lambda seen, legal: seen @ np.ones((12, 2)), r"fails on observations \[6, 11\]"),
        (lambda seen, legal: legal - 2.0, "Take the softmax of the legal logits"),
        (lambda seen, legal: legal * np.nan, "must be finite"),
        (lambda seen, legal: seen[:, 2:4], "not all zero"),
    ],
)
def test_a_mistaken_network_is_refused_with_its_cause(apply, cause):
    with pytest.raises(tcfr.PolicyError, match=cause):
        tcfr.evaluate("kuhn", tcfr.network_policy(apply))


def test_a_function_of_a_state_is_pointed_to_network_policy_in_a_game_that_is_read_by_name():
    with pytest.raises(tcfr.PolicyError, match="network_policy"):
        tcfr.evaluate("kuhn", lambda state: jnp.ones(2))
