"""Gradients through the pure functions, against central differences in float64."""

import runpy
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import tcfr
from tests.cfr.test_baselines import UnevenDice
from tests.cfr.test_own_rules import TURN
from tests.rules import Weights


@pytest.fixture(autouse=True)
def _in_float64():
    with jax.enable_x64():
        yield


def nash_conv_after(game, rule, count=8):
    state = tcfr.step(game, rule, tcfr.init_state(game, rule), count)
    return tcfr.strategy_values(game, tcfr.average_strategy(game, state)).gains.sum()


def assert_gradient_is_right(function, at):
    """Along one random direction. One program gives the values too."""
    generator, both = np.random.default_rng(0), jax.jit(jax.value_and_grad(function))
    along = jax.tree.map(lambda leaf: generator.normal(size=np.shape(leaf)), at)
    at = jax.tree.map(lambda leaf: np.asarray(leaf, float), at)
    high, low = (
        both(jax.tree.map(lambda a, b, h=h: a + h * b, at, along))[0] for h in (1e-6, -1e-6)
    )
    slope = sum(map(np.vdot, jax.tree.leaves(both(at)[1]), jax.tree.leaves(along)))
    assert abs(slope) > 1e-6
    assert float(slope) == pytest.approx(float(high - low) / 2e-6, rel=1e-5)


MAKERS = {
    "dcfr": lambda x: tcfr.DCFR(alpha=x[0], beta=x[1] - 1, gamma=x[2]),
    "schedules": lambda x: tcfr.PDCFRPlus(
        alpha=tcfr.LinearSchedule(x[0], x[1], 5), gamma=lambda done: x[2] + done
    ),
    "mmd": lambda x: tcfr.MMD(eta=x[0], temperature=x[1]),
    "own": lambda x: Weights(x[0]),
}


@pytest.mark.parametrize("name", MAKERS)
@pytest.mark.slow
def test_through_a_rules_numbers(name):
    game = tcfr.load_game(UnevenDice(sides=2)).arrays("float64")
    at = np.array([1.5, 0.7, 2.0])
    assert_gradient_is_right(
        lambda x: nash_conv_after(game, MAKERS[name](x).rule("float64", 8)), at
    )


@pytest.mark.slow
@pytest.mark.parametrize("layout", ["cpu", "gpu"])
def test_through_a_spot(layout, monkeypatch):
    monkeypatch.setenv("TCFR_LAYOUT", layout)
    game = tcfr.load_game(TURN).arrays("float64")
    assert_gradient_is_right(
        lambda eta: nash_conv_after(game, tcfr.MMD(eta=eta).rule("float64"), 3), 0.3
    )


@pytest.mark.parametrize("layout", ["cpu", "gpu"])
def test_through_the_payoffs_and_the_strategy(layout, monkeypatch):
    monkeypatch.setenv("TCFR_LAYOUT", layout)
    game, rule = tcfr.load_game(UnevenDice(sides=2)), tcfr.DCFR().rule("float64")
    assert_gradient_is_right(
        lambda payoffs: nash_conv_after(game.arrays("float64", payoffs=payoffs), rule), game.payoffs
    )
    strategy = jax.tree.map(
        lambda t: t + 0.1 * np.cos(np.arange(len(t))) ** 2,
        tcfr.to_arrays(game, "uniform", "float64"),
    )
    assert_gradient_is_right(
        lambda s: jnp.dot(*tcfr.strategy_values(game.arrays("float64"), s)), strategy
    )


def test_a_payoffs_gradient_is_the_chance_of_its_terminal_even_where_it_is_zero():
    game = tcfr.load_game("rock_paper_scissors")
    policy = {0: {"row": {"rock": 0.25, "paper": 0.75}}, 1: {"column": {"rock": 1}}}
    strategy = tcfr.to_arrays(game, policy, "float64")

    def value(payoffs):
        return tcfr.strategy_values(game.arrays("float64", payoffs=payoffs), strategy).values[0]

    slopes = dict(
        zip(game.histories(), jax.jit(jax.grad(value))(game.payoffs)[:, 0].tolist(), strict=True)
    )
    assert {key: s for key, s in slopes.items() if s} == {
        ("rock", "rock"): 0.25,
        ("paper", "rock"): 0.75,
    }


def test_vmap_over_a_rules_numbers_equals_a_sweep():
    game, gammas = tcfr.load_game("kuhn"), [0.0, 1.0, 3.0]
    mapped = jax.jit(
        jax.vmap(
            lambda g: nash_conv_after(game.arrays("float64"), tcfr.DCFR(gamma=g).rule("float64"))
        )
    )
    swept = tcfr.sweep(game, {"gamma": gammas}, variant="dcfr", iterations=8, dtype="float64")
    np.testing.assert_allclose(
        mapped(jnp.array(gammas)), [each.nash_conv for each in swept], rtol=1e-9
    )


def test_reverse_mode_over_a_thousand_iterations_of_leduc_is_allotted_under_a_gigabyte():
    game = tcfr.load_game("leduc").arrays("float64")
    slope = jax.grad(lambda g: nash_conv_after(game, tcfr.DCFR(gamma=g).rule("float64"), 1000))
    compiled = jax.jit(slope).lower(2.0).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < 2e8
    assert 0 < abs(compiled(2.0)) < 1


def test_a_solve_refuses_a_traced_number():
    with pytest.raises(tcfr.ConfigError, match="Use the pure functions"):
        jax.grad(lambda g: tcfr.solve("kuhn", tcfr.DCFR(gamma=g)).exploitability)(2.0)


@pytest.mark.slow
def test_the_example_lowers_its_loss_and_draws_its_figure(tmp_path):
    with jax.enable_x64(False):  # as the script runs
        example = runpy.run_path(str(Path(__file__).parents[2] / "experiments/learn_schedule.py"))
        rule, losses = example["learn"](["kuhn"], iterations=10, steps=20)
        example["draw"](rule, ["kuhn"], "goofspiel(3)", 10, tmp_path / "figure.png")
    assert losses[-1] < losses[0]
    assert (tmp_path / "figure.png").stat().st_size
