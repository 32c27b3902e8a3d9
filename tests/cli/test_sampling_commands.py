import json
from pathlib import Path

import pytest

SIMULATOR = Path(__file__).parents[1] / "simulators.py"


@pytest.mark.slow
def test_a_sampled_run_is_shown_matched_and_exploited(command):
    options = "--sampling=external", "--seed=3", "--set=run.checkpoint_every=1", "--out=run"
    status, out, _ = command("solve", "kuhn", "--iterations=3", *options, "--json")
    assert (status, json.loads(out)["setting"]["seed"]) == (0, 3)
    exact = json.loads(out)["exploitability"]
    assert "external (traversals 1,024" in command("show", "run")[1]
    assert json.loads(command("match", "run", "run@1", "--json")[1])["low"] > 0
    assert abs(json.loads(command("exploit", "run", "--json")[1])["mean"] - exact) < 1e-6
    bound = json.loads(command("exploit", "run", "--responder=sampled", "--json")[1])
    assert bound["low"] < exact < bound["high"] + 0.005
    assert "lower bound" in bound["label"]


def test_a_simulator_too_large_to_enumerate_has_its_tables_and_plot(command):
    game = SIMULATOR, "--max-nodes=1"
    assert "too large to enumerate" in command("info", *game)[1]
    options = "--sampling=external", "--iterations=20", "--out=run", "--traversals=1"
    status, out, _ = command("solve", *game, *options, "--set=run.evaluate_deals=500")
    assert status == 0
    assert "95% interval, 500 deals" in out
    assert "lower_bound.high" in Path("run/history.csv").read_text()
    assert command("plot", "run")[0] == command("show", "run")[0] == 0
    assert command("export", "run", "--all")[1].startswith("key,action,probability\n0x")
    status, _, errors = command("match", "run", "random")
    assert status == 2
    assert "--game" in errors  # a run's code is never run unasked


def test_grading_commands_name_their_mistakes(command):
    for arguments, message in {
        ("match", "random", "random"): "name the game with --game",
        ("match", "no/run", "random"): "does not exist",
        ("exploit", "random", "--game=kuhn", "--responder=local"): "has no local best response",
        ("exploit", "random", "--game=kuhn", "--first-street=turn"): "has no --first-street",
    }.items():
        status, _, errors = command(*arguments)
        assert status == 2
        assert message in errors
