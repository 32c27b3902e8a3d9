import shutil

import jax
import numpy as np
import pytest

import tcfr
from tests.states import VARIANTS, assert_states_equal
from tests.trees import TreeGame, end, move


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def curve(solution):
    return [point._replace(seconds=0) for point in solution.history]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", VARIANTS)
def test_resumed_run_equals_uninterrupted(name, dtype, tmp_path):
    game, variant = tcfr.load_game("leduc"), VARIANTS[name](alternating=name != "linear")
    whole = tcfr.solve(game, variant, iterations=300, dtype=dtype)
    for iterations in (1, 137, 300):
        resumed = tcfr.solve(game, variant, iterations=iterations, dtype=dtype, out=tmp_path)
    for solution in (resumed, tcfr.load(tmp_path)):
        assert_states_equal(solution.state, whole.state)
        assert solution.exploitability == whole.exploitability
        assert solution.state.regrets[0][0].dtype == dtype
    assert not jax.config.jax_enable_x64


def test_a_run_resumed_from_a_mid_run_save_stops_where_it_would_have(tmp_path):
    whole = tcfr.solve("leduc", target=5e-3, out=tmp_path, checkpoint_every=33, keep=9)
    assert whole.stop_reason == "target"
    assert whole.exploitability <= 5e-3 < whole.history[-2].exploitability
    shutil.rmtree(tmp_path / "checkpoints" / str(whole.iterations))
    assert tcfr.load(tmp_path).stop_reason == "checkpoint"
    resumed = tcfr.solve("leduc", target=5e-3, out=tmp_path)
    assert_states_equal(resumed.state, whole.state)
    assert curve(resumed) == curve(whole)


def test_a_finished_run_is_left_as_it_is(tmp_path):
    tcfr.solve("kuhn", iterations=50, out=tmp_path)
    before = files(tmp_path)
    for iterations in (50, 20):
        assert tcfr.solve("kuhn", iterations=iterations, out=tmp_path).iterations == 50
    assert files(tmp_path) == before


@pytest.mark.parametrize(
    ("game", "settings", "message"),
    [
        ("coin_toss(heads=2)", {}, "another game"),
        ("kuhn", {}, "another game .*'coin_toss' there, and 'kuhn' here"),
        ("coin_toss", {"variant": "cfr+"}, "variant is 'dcfr' there"),
        ("coin_toss", {"variant": tcfr.DCFR(beta=-np.inf)}, "beta is 0.0 there"),
        ("coin_toss", {"variant": tcfr.DCFR(alternating=False)}, "alternating"),
        ("coin_toss", {"variant": "dcfr", "dtype": "float64"}, "dtype"),
    ],
)
def test_another_run_is_refused_and_nothing_changes(game, settings, message, tmp_path):
    tcfr.solve("coin_toss", "dcfr", iterations=5, out=tmp_path)
    before = files(tmp_path)
    with pytest.raises(tcfr.RunError, match=message):
        tcfr.solve(game, iterations=9, out=tmp_path, **settings)
    assert files(tmp_path) == before


def test_an_infinite_exponent_resumes(tmp_path):
    variant = tcfr.DCFR(alpha=np.inf, beta=-np.inf)
    for iterations in (5, 9):
        tcfr.solve("kuhn", variant, iterations=iterations, out=tmp_path)
    assert tcfr.load(tmp_path).setting["beta"] == -np.inf
    assert tcfr.load(tmp_path).to_json()["setting"]["alpha"] == "inf"


def test_the_last_few_checkpoints_are_kept_and_load_by_step(tmp_path):
    tcfr.solve("kuhn", iterations=50, out=tmp_path, checkpoint_every=10, keep=2)
    assert_states_equal(tcfr.load(tmp_path, step=40).state, tcfr.solve("kuhn", iterations=40).state)
    with pytest.raises(tcfr.RunError, match=r"no checkpoint at step 30. It has 40, 50"):
        tcfr.load(tmp_path, step=30)


def test_a_game_with_an_idle_player_and_odd_names_loads(tmp_path):
    game = TreeGame(move(0, "猜\n[b]", **{"=1+1": end(1, -1), "é": end(0, 0)}))
    solution = tcfr.solve(game, iterations=20, out=tmp_path)
    assert tcfr.load(tmp_path).policy.to_dict() == solution.policy.to_dict()
    assert_states_equal(tcfr.load(tmp_path).state, solution.state)
