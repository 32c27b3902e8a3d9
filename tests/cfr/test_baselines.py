"""The newer built-in rules, against recursive versions of their papers and against OpenSpiel."""

import numpy as np
import pyspiel
import pytest
from open_spiel.python.algorithms.mmd_dilated import MMDDilatedEnt
from scipy.optimize import fsolve
from scipy.special import softmax

import tcfr
from tcfr_games.liars_dice import LiarsDice
from tests import recursive_rules


class UnevenDice(LiarsDice):
    """No two actions tie, so rounding decides nothing. The payoffs are all positive."""

    def payoffs(self, state):
        noise = np.sin(hash((state.rolls, state.bids)) % 1000)
        return [5 + super().payoffs(state)[0] + noise, 5 - super().payoffs(state)[0] - noise]


RULES = [
    tcfr.HSDCFR(horizon=8),
    tcfr.HSPCFRPlus(gamma=15, horizon=8),
    tcfr.APCFRPlus(max_asymmetry=1.5),
    tcfr.SAPCFRPlus(),
    tcfr.RTCFRPlus(mu=0.05, perturbation=0.01, period=4),
    tcfr.Hedge(eta=2),
    tcfr.OptimisticHedge(eta=2, alternating=False),
    tcfr.MMD(eta=0.5, temperature=0.2),
]


def assert_plays(policy, expected):
    for (player, key), row in expected.items():
        assert list(policy.at(player, key).values()) == pytest.approx(row, abs=1e-9), key


@pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule.name)
@pytest.mark.slow
def test_a_rule_gives_both_iterates_of_its_recursive_version(rule):
    game = UnevenDice(sides=2)
    average, last = recursive_rules.solve(game, rule, 11)
    solution = tcfr.solve(game, rule, iterations=11, dtype="float64")
    assert_plays(solution.policy, average)
    assert_plays(solution.last_iterate.policy, last)
    graded = tcfr.evaluate(game, solution.last_iterate)
    assert solution.last_iterate.gains == pytest.approx(graded.gains, abs=1e-12)
    tcfr.check_minimizer(rule)


def test_rtcfr_plus_gives_the_figures_of_its_authors_code():
    # github.com/menglinjian/NeurIPS-2025-RTCFR on LiteEFG 1.0.0, with gamma=0 and shrink_iter=7
    theirs = {2: 1.3986056244254428, 20: 0.11653938170033751, 500: 8.621709612022244e-06}
    rule = tcfr.RTCFRPlus(mu=0.05, perturbation=0, period=7)
    history = tcfr.solve(UnevenDice(sides=3), rule, iterations=500, dtype="float64").history
    ours = {p.iteration: p.last_iterate.nash_conv for p in history if p.iteration in theirs}
    assert ours == pytest.approx(theirs, abs=1e-10)


def test_the_accelerators_layout_runs_a_rule_alike(accelerator_layout):
    game, rule = UnevenDice(sides=2), RULES[-1]
    solution = tcfr.solve(game, rule, iterations=11, dtype="float64")
    assert_plays(solution.last_iterate.policy, recursive_rules.solve(game, rule, 11)[1])


PAYOFFS = np.array([[3.0, -1, 0], [-2, 4, 1], [0, 1, -2]])


def rows_of(policy):
    return [list(policy.at(*place).values()) for place in ((0, "row"), (1, "column"))]


def test_mmds_last_iterate_reaches_the_logit_equilibrium():
    def excess(both):
        x, y = np.split(both, 2)
        return np.r_[softmax(PAYOFFS @ y / 0.5) - x, softmax(-x @ PAYOFFS / 0.5) - y]

    solution = tcfr.solve(PAYOFFS, tcfr.MMD(eta=0.05, temperature=0.5), iterations=3000)
    expected = fsolve(excess, np.full(6, 1 / 3), xtol=1e-12)
    np.testing.assert_allclose(np.ravel(rows_of(solution.last_iterate.policy)), expected, atol=1e-6)


def test_mmd_takes_openspiels_steps_in_a_matrix_game():
    game = pyspiel.create_matrix_game(PAYOFFS, -PAYOFFS)
    theirs = MMDDilatedEnt(pyspiel.convert_to_turn_based(game), 0.5, stepsize=0.05)
    for _ in range(20):
        theirs.update_sequences()
    rule = tcfr.MMD(eta=0.05, temperature=0.5, alternating=False)
    ours = tcfr.solve(PAYOFFS, rule, iterations=20, dtype="float64").last_iterate
    expected = [plan[1:] for plan in theirs.current_sequences()]
    np.testing.assert_allclose(rows_of(ours.policy), expected, atol=1e-12)


def test_a_target_may_be_for_the_last_iterate():
    solution = tcfr.solve("kuhn", "rtcfr+", mu=0.1, target=1e-6, iterate="last", dtype="float64")
    assert solution.stop_reason == "target"
    assert solution.last_iterate.exploitability <= 1e-6 < solution.exploitability
    assert solution.history[-1].last_iterate.exploitability == solution.last_iterate.exploitability


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"variant": "hedge", "sampling": "external"}, "hedge needs the exact solver"),
        ({"iterate": "last", "sampling": "external"}, "no last iterate"),
        ({"initial": "uniform", "sampling": "external"}, "cannot begin from initial"),
        ({"variant": "dcfr", "eta": 1}, "It belongs to hedge"),
        ({"variant": "mmd", "temperatur": 1}, "Did you mean 'temperature'"),
        ({"variant": "mmd", "eta": -1}, "eta must be finite and not negative"),
    ],
)
def test_a_key_that_would_do_nothing_is_refused(options, message):
    with pytest.raises(tcfr.ConfigError, match=message):
        tcfr.solve("kuhn", **options)
