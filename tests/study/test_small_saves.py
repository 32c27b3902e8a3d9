"""A finished solve is saved without its later streets, which are solved again on demand."""

import json
from pathlib import Path

import numpy as np
import pytest

import tcfr
from tcfr.runs.folder import RunFolder
from tcfr_games.holdem import report, result_at
from tests.states import assert_states_equal
from tests.study.spots import FLOP, RIVER, TURN, assert_results_close

LOCKS = [
    {"line": "x x / * x", "hands": "straight", "strategy": "x"},
    {"player": "ip", "never": "r"},
]


@pytest.mark.parametrize(
    ("spot", "save", "line"),
    [
        (TURN, "no_rivers", "x x"),
        (TURN | {"locks": LOCKS, "rake": "4%"}, "no_turns", "x x"),
        (FLOP | {"stack": 150}, "no_rivers", "x x / Qd x x"),
        (FLOP, "no_turns", "x x"),
    ],
    ids=["turn", "locked", "rivers", "turns"],
)
@pytest.mark.slow("locked", "rivers", "turns")
def test_what_is_solved_again_is_marked_near_in_value_and_safe(spot, save, line, tmp_path):
    full, target = tcfr.solve(spot, target=0.2, out=tmp_path, save=save), 0.2
    small = tcfr.load(tmp_path)
    assert (small.saved, small.values, small.to_json()["saved"]) == (save, full.values, save)
    assert not result_at(small, line).resolved
    assert_results_close(result_at(small, line), result_at(full, line), 1e-9)
    again, saved = report(small, line), report(full, line)
    assert all(again["resolved"])
    assert again.mean["oop_ev"] == pytest.approx(saved.mean["oop_ev"], abs=2 * target)
    assert tcfr.evaluate(spot, small).nash_conv < 1.1 * full.nash_conv


def test_the_kernel_and_numpy_keep_the_same_values_for_the_opponent(tmp_path, monkeypatch):
    spot = FLOP | {"locks": LOCKS}
    tcfr.solve(spot, iterations=5, out=tmp_path / "numpy", save="no_rivers")
    monkeypatch.setattr("tcfr_games.holdem.spot.summary._QUICK_ENTRIES", 0)
    tcfr.solve(spot, iterations=5, out=tmp_path / "kernel", save="no_rivers")
    ours, theirs = (tcfr.load(tmp_path / name).policy.summary for name in ("numpy", "kernel"))
    assert len([name for name in ours if name.startswith("best")]) == 4
    for name, array in ours.items():
        np.testing.assert_allclose(theirs[name], array, atol=1e-4)


@pytest.mark.slow
def test_jax_solves_a_dropped_street_where_there_is_no_kernel(tmp_path, monkeypatch):
    spot = FLOP | {"board": "AsKsTsJs", "locks": LOCKS}
    full = tcfr.solve(spot, target=0.2, out=tmp_path, save="no_rivers")
    monkeypatch.setattr("tcfr.backends.choosing._KERNELS", ())
    again, saved = (report(each, "x x").mean["oop_ev"] for each in (tcfr.load(tmp_path), full))
    assert again == pytest.approx(saved, abs=0.4)


def test_an_unfinished_run_is_saved_whole_and_a_finished_one_leaves_one_small_checkpoint(tmp_path):
    options = {"iterations": 20, "out": tmp_path, "save": "no_rivers", "checkpoint_every": 5}
    tcfr.solve(TURN, callback=lambda so_far: so_far.iterations >= 10, **options)
    assert tcfr.load(tmp_path).saved == "all"
    resumed = tcfr.solve(TURN, **options)
    assert_states_equal(resumed.state, tcfr.solve(TURN, iterations=20).state)
    assert RunFolder(tmp_path).steps() == [20]
    assert tcfr.solve(TURN, iterations=20, out=tmp_path).saved == "no_rivers"
    with pytest.raises(tcfr.RunError, match="cannot be run further"):
        tcfr.solve(TURN, iterations=30, out=tmp_path)
    with pytest.raises(tcfr.PolicyError, match="no last iterate"):
        _ = tcfr.load(tmp_path).last_iterate.policy


def test_a_finished_batch_is_thinned_only_when_asked(tmp_path):
    spots, sizes = [FLOP | {"deck": 28}, TURN, RIVER], []
    for save in ("all", "all", "no_rivers", "no_turns", "no_rivers"):
        tcfr.solve_many(spots, iterations=60, out=tmp_path, save=save)
        sizes.append(RunFolder(tmp_path / "checkpoints").size())
    assert sizes[0] == sizes[1] > sizes[2] > sizes[3] == sizes[4]
    assert [each.saved for each in tcfr.load(tmp_path)] == ["no_turns", "no_rivers", "all"]


@pytest.mark.parametrize("renames", [1, 2])
def test_a_kill_while_a_run_is_thinned_leaves_a_whole_checkpoint(renames, tmp_path, monkeypatch):
    full, rename, done = tcfr.solve(TURN, iterations=3, out=tmp_path), Path.rename, []

    def dying(path, target):
        if path != target and path.parent.name == "checkpoints" and "orbax" not in path.name:
            done.append(path)
            if len(done) == renames:
                raise SystemExit
        return rename(path, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "rename", dying)
        with pytest.raises(SystemExit):
            tcfr.solve(TURN, iterations=3, out=tmp_path, save="no_rivers")
    assert_results_close(result_at(tcfr.load(tmp_path)), result_at(full), 1e-9)
    assert tcfr.solve(TURN, iterations=3, out=tmp_path, save="no_rivers").saved == "no_rivers"


def test_another_game_has_no_small_save(tmp_path):
    with pytest.raises(tcfr.ConfigError, match="hold'em spot"):
        tcfr.solve("kuhn", out=tmp_path, save="no_rivers")


@pytest.mark.slow
def test_a_flops_small_save_is_under_three_percent_and_info_gives_both_sizes(command):
    keys = TURN | {"board": "Jh9h6c", "flop": {"bet": "50%"}, "turn": {"bet": "50%"}}
    sets = [f"--set=game.{k}={v}" for k, v in keys.items() if isinstance(v, str | int)]
    sets += [
        "--set=game.river={bet='50%',raise='a'}",
        *(f"--set=game.{s}.bet=50%" for s in ("flop", "turn")),
    ]
    sizes = []
    for save in ("all", "no_rivers"):
        arguments = "holdem", *sets, f"--set=run.save={save}", "--json"
        assert command("solve", *arguments, "--iterations=10", "--out=run")[0] == 0
        sizes.append(json.loads(command("info", "run", "--json")[1])["disk_bytes"])
        expected = json.loads(command("info", *arguments)[1])["disk_bytes"]
        assert 0.5 * expected < sizes[-1] < 1.1 * expected
    assert sizes[1] < 0.03 * sizes[0]
    assert "solved again" in command("show", "run", "x x / 2d x x / 3d")[1]
