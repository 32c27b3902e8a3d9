"""What a release has saved opens, whole, in every later one. Never change a saved run."""

import json
import shutil
from importlib.metadata import entry_points

import pytest

import tcfr
from tcfr.runs.checkpoint import FORMAT_VERSION
from tests.released.kinds import HERE, KINDS, figures, listed

SAVED = sorted(HERE.glob("format_*/*"))


def name_of(run):
    return f"{run.parent.name}-{run.name}"


def test_every_format_is_kept_and_every_kind_and_method_is_in_one():
    assert {run.parent.name for run in SAVED} == {f"format_{n + 1}" for n in range(FORMAT_VERSION)}
    assert {run.name for run in SAVED} == set(KINDS)
    methods = {listed(tcfr.load(run))[0].artifact.read().pack().method for run in SAVED}
    assert methods == entry_points(group="tcfr.methods").names


@pytest.mark.parametrize("run", SAVED, ids=name_of)
def test_a_released_run_gives_the_same_figures_arrays_and_play(run):
    expected, ask = json.loads((run / "expected.json").read_text()), KINDS[run.name][1]
    for solution, then in zip(listed(tcfr.load(run)), expected, strict=True):
        assert ask(solution.policy) == pytest.approx(then.pop("answer"), abs=1e-4)
        if run.name == "small_save":  # every other checksum is of a river, which it does not store
            del then["state"][1::2]
        now = figures(solution)
        assert {key: now[key] for key in then} == then


@pytest.mark.parametrize(
    "run", [own for own in SAVED if own.name not in ("agent_improved", "small_save")], ids=name_of
)
@pytest.mark.slow
def test_a_released_run_is_trained_further(run, tmp_path):
    more = 100 if "resolve" in run.name else 1  # its few steps are spread over 1,000 iterations
    resumed = listed(KINDS[run.name][0](shutil.copytree(run, tmp_path / "run"), more))
    for before, after in zip(listed(tcfr.load(run)), resumed, strict=True):
        assert after.iterations == before.iterations + more
        assert figures(after)["state"] != figures(before)["state"]
        assert after.history[: len(before.history)] == before.history
