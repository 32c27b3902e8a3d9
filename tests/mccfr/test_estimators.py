"""One sampled iteration from a random state, against textbook recursion."""

from collections import defaultdict
from functools import cache

import jax
import numpy as np
import pytest

import tcfr
from tcfr.mccfr.capacity import MemoryBudget
from tcfr.mccfr.driver import Sampler, SamplerStart, first_tables
from tcfr.mccfr.scheme import SamplingParameters, SamplingScheme
from tcfr.mccfr.simulation import simulation_of
from tcfr.runtime.hardware import precision
from tests.recursive_cfr import matched, regrets_and_plan
from tests.states import assert_states_equal
from tests.trees import TreeGame, chance, end, move, random_game

SEEDS = 40
WIDE = TreeGame(  # more actions than a word has bits
    move(0, "", **{f"a{i}": move(1, str(i % 2), x=end(i, -i), y=end(9, -9)) for i in range(35)})
)


@cache
def loaded(name):
    games = {"two": random_game(4, 2, False, 4), "three": random_game(5, 3, False, 4), "wide": WIDE}
    return tcfr.load_game(games[name])


def sampler(game, scheme, tables, variant, probability=0.75):
    with precision("float64"):
        budget = MemoryBudget(simulation_of(game), scheme, 10**8, None)
    learner = SamplerStart(variant, SamplingParameters(0.6, 0, 0.0, probability), 10**6, tables)
    return Sampler(budget, [learner], (jax.devices()[0],))


def random_tables(game, scheme, seed):
    tables = first_tables(simulation_of(game), scheme, seed, "float64")
    generator = np.random.default_rng(0)
    # Some regrets are negative, so that some actions are never played.
    regrets = generator.uniform(0.3, 1, tables.regrets.shape)
    regrets *= np.where(generator.random(regrets.shape) < 0.2, -1, 1)
    baselines = tables.baselines
    if baselines is not None:
        baselines = generator.uniform(1, 2, baselines.shape)
    extremes = tables.extremes + np.array([-3, 3])
    return tables._replace(regrets=regrets, baselines=baselines, extremes=extremes)


def by_name(game, table):
    own = simulation_of(game).by_sequence(table)
    return {
        (player, key): game.names.weights(own, player, key)[1]
        for player in range(game.num_players)
        for key in game.names.infosets(player)
    }


def chance_of_each_infoset(rules):
    totals = defaultdict(float)

    def visit(state, reach):
        player = rules.player(state)
        if player == tcfr.CHANCE:
            for outcome, probability in rules.chance_outcomes(state):
                visit(rules.next_state(state, outcome), reach * probability)
        elif player >= 0:
            totals[player, rules.infoset(state)] += reach
            for action in rules.actions(state):
                visit(rules.next_state(state, action), reach)

    visit(rules.initial_state(), 1.0)
    return totals


def updates(game, scheme):
    """For many seeds: the sampled regrets, and what is added to the average."""
    found = []
    for seed in range(SEEDS):
        before = random_tables(game, scheme, seed)
        own = sampler(game, scheme, before, tcfr.CFR())
        own.advance([1])
        after = own.snapshot(0)
        found.append((by_name(game, after.regrets - before.regrets), by_name(game, after.averages)))
    return zip(*found, strict=True)


def assert_unbiased(samples, exact):
    drawn = np.array([np.concatenate([each[key] for key in exact]) for each in samples])
    wanted = np.concatenate(list(exact.values()))
    error = drawn.std(0, ddof=1) / len(drawn) ** 0.5
    assert (abs(drawn.mean(0) - wanted) <= 4.5 * error + 1e-12).all()
    assert np.linalg.norm(error) < 0.025 * np.linalg.norm(wanted)  # or the test would be blind


def test_the_games_have_uneven_chance_and_a_move_for_every_player():
    for game in (loaded("two"), loaded("three")):
        assert np.ptp(game.visits.probabilities) > 0.3
        assert min(game.facts()["infosets"]) >= 2


@pytest.mark.parametrize(
    ("name", "sampling", "options"),
    [
        *(("two", sampling, {}) for sampling in ("external", "outcome", "chance")),
        ("three", "outcome", {}),
        ("three", "external", {"baselines": True, "chance_samples": 3}),
        ("two", "outcome", {"baselines": True}),
        ("two", "external", {"pruning": "regret", "baselines": True}),
        ("three", "chance", {"pruning": "regret"}),
        ("two", "external", {"pruning": "probabilistic"}),
        ("two", "external", {"simultaneous": False}),
        ("wide", "external", {}),
    ],
    ids=str,
)
@pytest.mark.slow("three-outcome-{}", "three-chance-{'pruning': 'regret'}")
def test_mean_sampled_updates_equal_the_exact_ones(name, sampling, options):
    game = loaded(name)
    traversals = 100 if name == "wide" else 4000 if sampling == "outcome" else 1000
    scheme = SamplingScheme(sampling, traversals, 256, **{"simultaneous": True} | options)
    start = by_name(game, random_tables(game, scheme, 0).regrets)
    strategy = {key: matched(row) for key, row in start.items()}
    regrets, averages = updates(game, scheme)
    chances = chance_of_each_infoset(game.rules)
    exact, plans = {}, {}
    for player in range(game.num_players):
        _, own, plan = regrets_and_plan(game.rules, strategy, player)
        # In turn, only the first player's regrets and the second's average meet these strategies.
        exact |= own if scheme.simultaneous or player == 0 else {}
        plans |= plan if scheme.simultaneous or player == 1 else {}
    if scheme.pruning != "probabilistic":
        assert_unbiased(regrets, exact)
    # An infoset's average is scaled by a number that no strategy changes.
    assert_unbiased(averages, {key: chances[key] * own for key, own in plans.items()})


def test_probabilistic_pruning_updates_a_hopeless_action_at_the_stated_rate():
    game = tcfr.load_game(TreeGame(move(0, "", a=end(1, -1), b=move(1, "", x=end(-3, 3)))))
    scheme = SamplingScheme("external", 4000, 64, pruning="probabilistic")
    tables = random_tables(game, scheme, 0)
    tables.regrets[1] = 1, -1
    own = sampler(game, scheme, tables, tcfr.CFR())
    own.advance([1])
    assert own.snapshot(0).regrets[1] == pytest.approx([1, -1 - 4 * 0.25], abs=0.1)


def test_learnt_baselines_lower_the_variance():
    deal = {
        name: (share, move(0, name, **{a: move(1, a + name, x=end(u, -u), y=end(5 - u, u - 5))
                                       for a, u in (("l", 4 + i), ("r", -3 * i))}))
        for i, (name, share) in enumerate((("p", 0.3), ("q", 0.7)))
    }  # fmt: skip
    game = tcfr.load_game(TreeGame(chance(**deal)))

    def variance(baselines):
        scheme = SamplingScheme("outcome", 16, 32, baselines=baselines)
        warm = sampler(
            game, scheme, first_tables(simulation_of(game), scheme, 0, "float64"), tcfr.CFR()
        )
        warm.advance([3])
        found, start = [], random_tables(game, scheme, 0).regrets
        for seed in range(SEEDS):
            tables = warm.snapshot(0)._replace(regrets=start, key=np.array([[9, seed]], np.uint32))
            own = sampler(game, scheme, tables, tcfr.CFR())
            own.advance([1])
            found.append(own.snapshot(0).regrets - start)
        return np.var(found, axis=0).sum()

    assert variance(True) < 0.5 * variance(False)


@pytest.mark.parametrize(
    "variant",
    [
        tcfr.CFRPlus(),
        tcfr.LinearCFR(),
        tcfr.DCFR(),
        tcfr.DCFRPlus(),
        tcfr.DCFR(beta=-np.inf),
        tcfr.DCFR(alpha=tcfr.LinearSchedule(0.5, 3, 40)),
    ],
    ids=lambda variant: variant.name,
)
@pytest.mark.slow
def test_with_nothing_to_sample_every_variant_is_the_exact_solver(variant):
    """Sixty iterations take DCFR's scales through a renewal."""
    game = tcfr.load_game(np.random.default_rng(1).normal(size=(3, 4)))
    variant = type(variant)(**vars(variant) | {"alternating": False})
    options = {"iterations": 60, "dtype": "float64"}
    exact = tcfr.solve(game, variant, **options).state
    sampled = tcfr.solve(game, variant, sampling="chance", traversals=1, **options).state
    assert_states_equal(sampled.regrets, exact.regrets, 1e-7)
    # The second player's one infoset holds three histories.
    assert_states_equal(sampled.averages, (exact.averages[0], (3 * exact.averages[1][0],)), 1e-6)
