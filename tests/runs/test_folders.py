"""A run touches only what is its own, works under any path, and is on disk before the last goes."""

import errno
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorstore
from orbax.checkpoint import v1 as orbax

import tcfr
from tcfr.runs.folder import RunFolder
from tests.runs.test_faults import files_of
from tests.runs.test_large_tables import TURN
from tests.states import assert_states_equal


def write(path, text="mine"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def never_called(solution):
    pytest.fail("It began to solve.")


@pytest.mark.parametrize("name", ["results.csv", "history.csv", "run.json"])
@pytest.mark.parametrize("out", [".", "unmade/.."])
def test_a_folder_named_checkpoints_does_not_make_the_users_files_a_runs(name, out, command):
    Path("checkpoints").mkdir()
    write(Path(name), "stop_reason,nash_conv")
    status, _, errors = command("solve", "kuhn", "--out", out)
    assert (status, f"would overwrite its {name}" in errors) == (2, True)
    assert files_of(Path()) == {Path(name): b"stop_reason,nash_conv"}


@pytest.mark.parametrize("name", ["5/model.pt", "last.pt", "5.orbax-checkpoint-tmp/state", "orbax"])
def test_another_programs_checkpoints_are_refused_and_not_called_damaged(name, tmp_path):
    if name == "orbax":
        orbax.save(tmp_path / "checkpoints/5", {"weights": np.ones(3)})
    else:
        write(tmp_path / "checkpoints" / name)
    before = files_of(tmp_path)
    with pytest.raises(tcfr.RunError, match="is not a run folder"):
        tcfr.solve("kuhn", out=tmp_path)
    with pytest.raises(tcfr.RunError, match=r"another program's|holds no checkpoint"):
        tcfr.load(tmp_path)
    assert files_of(tmp_path) == before


def test_pruning_leaves_what_others_have_put_among_a_runs_checkpoints(tmp_path):
    tcfr.solve("kuhn", iterations=10, out=tmp_path)
    names = "3", "007", "4.orbax-checkpoint-tmp", "5.discarded_by_me"
    for name in names:
        write(tmp_path / "checkpoints" / name / "model.pt")
    tcfr.solve("kuhn", iterations=20, out=tmp_path, keep=1)
    assert {path.name for path in tmp_path.glob("checkpoints/[0-9]*")} == {*names, "20"}
    write(tmp_path / "checkpoints/50/model.pt")
    with pytest.raises(tcfr.RunError, match="another program's"):
        tcfr.solve("kuhn", iterations=60, out=tmp_path, keep=1)


@pytest.mark.parametrize("left", ["9.orbax-checkpoint-tmp", "9.tcfr-partial"])
def test_a_run_that_was_killed_before_its_first_checkpoint_starts_again(left, tmp_path):
    write(tmp_path / "checkpoints/.lock", "")
    write(tmp_path / "checkpoints" / left / "state/_METADATA")
    assert tcfr.solve("kuhn", iterations=9, out=tmp_path).iterations == 9
    (tmp_path / "run.json").unlink()
    assert tcfr.solve("kuhn", iterations=10, out=tmp_path).iterations == 10


def test_a_file_that_the_user_makes_during_a_solve_is_not_overwritten(tmp_path):
    mine = tmp_path / "results.csv"
    with pytest.raises(tcfr.RunError, match=r"would overwrite its results\.csv"):
        tcfr.solve("kuhn", iterations=2, out=tmp_path, callback=lambda _: write(mine))
    assert (mine.read_text(), tcfr.load(tmp_path).iterations) == ("mine", 2)


def test_a_file_that_has_taken_the_place_of_a_report_is_not_overwritten(tmp_path):
    tcfr.solve("kuhn", iterations=2, out=tmp_path)
    write(mine := tmp_path / "results.csv")
    with pytest.raises(tcfr.RunError, match=r"would overwrite its results\.csv"):
        tcfr.solve("kuhn", iterations=3, out=tmp_path)
    assert mine.read_text() == "mine"


def test_a_game_is_not_exported_over_its_own_file(command):
    assert command("export", "kuhn", "--out=game.efg")[0] == 0
    assert "would be overwritten" in command("export", "game.efg", "--out=./game.efg")[2]


@pytest.mark.parametrize(
    ("given", "meant"),
    [("../run", "run"), ("link/../run/", "far/run"), ("no/../run", "here/run"), ("~/a/../b", "b")],
)
def test_a_path_with_a_parent_in_it_leads_where_the_system_would_go(
    given, meant, command, tmp_path, monkeypatch
):
    for folder in ("here", "far/away"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "here/link").symlink_to(tmp_path / "far/away")
    monkeypatch.chdir(tmp_path / "here")
    monkeypatch.setenv("HOME", str(tmp_path))
    write(Path("kuhn.toml"), f"game.name = 'kuhn'\nsolver.iterations = 20\nrun.out = '{given}'")
    assert command("solve", "kuhn", "--iterations=10", "--out", given)[0] == 0
    assert command("run", "kuhn.toml")[0] == command("show", given)[0] == 0
    assert command("solve", "kuhn", "--iterations=1", "--initial", given)[0] == 0
    assert_states_equal(tcfr.load(tmp_path / meant).state, tcfr.solve("kuhn", iterations=20).state)
    assert tcfr.load(f"{given}/checkpoints/20/../10").iterations == 10


def test_an_output_that_cannot_be_written_is_refused_before_solving(tmp_path, monkeypatch):
    with pytest.raises(tcfr.RunError, match=r"Cannot use .* Nothing was solved"):
        tcfr.solve("kuhn", out=tmp_path / "run.__lock", callback=never_called)  # TensorStore's
    tcfr.solve("kuhn", iterations=1, out=tmp_path / "run")
    full = shutil.disk_usage(tmp_path)._replace(free=100_000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: full)
    with pytest.raises(tcfr.RunError, match=r"No space .* 100 kB free"):
        tcfr.solve(TURN, out=tmp_path / "large", callback=never_called)


@pytest.mark.parametrize(
    ("error", "cause"),
    [
        (PermissionError(errno.EACCES, os.strerror(errno.EACCES)), "Permission denied"),
        (FileNotFoundError(errno.ENOENT, "No usable temporary directory"), "No usable"),
        (ValueError(f"NOT_FOUND: [OS error 24: {os.strerror(errno.EMFILE)}]"), "Too many open"),
        (ValueError("INVALID_ARGUMENT: Invalid key"), "Invalid key"),
        (RuntimeError("can't start new thread"), "new thread"),
    ],
)
def test_only_damage_is_called_damage(error, cause, tmp_path, monkeypatch):
    def fail(*_, **__):
        raise error

    tcfr.solve("kuhn", iterations=1, out=tmp_path)
    monkeypatch.setattr(tensorstore, "open", fail)
    with pytest.raises(tcfr.RunError, match=f"{cause}.* keep it") as caught:
        tcfr.load(tmp_path)
    assert "damaged" not in str(caught.value)


def test_a_checkpoint_is_on_disk_before_the_one_before_it_goes(tmp_path, monkeypatch):
    tcfr.solve(TURN, iterations=1, out=tmp_path)
    checkpoints, fsync, synced, reports = tmp_path / "checkpoints", os.fsync, set(), set()

    def record(descriptor):
        fsync(descriptor)
        inode = os.fstat(descriptor).st_ino
        is_in_time = inode != checkpoints.stat().st_ino or (checkpoints / "2").exists()
        (synced if is_in_time and (checkpoints / "1").exists() else reports).add(inode)

    monkeypatch.setattr(os, "fsync", record)
    tcfr.solve(TURN, iterations=2, out=tmp_path, keep=1)
    needed = [checkpoints, checkpoints / "2", *(checkpoints / "2").rglob("*")]
    assert [path for path in needed if path.stat().st_ino not in synced] == []
    assert RunFolder(tmp_path).steps() == [2]
    assert {path.stat().st_ino for path in (tmp_path, *tmp_path.glob("*.*"))} <= reports


def test_letters_that_the_terminal_lacks_are_escaped(tmp_path):
    (tmp_path / "game.csv").write_text("deck,Zoë,Mage\nZoë,0,1\nMage,-1,0", "utf-8")
    tcfr.solve(tmp_path / "game.csv", iterations=2, out=tmp_path / "run")
    command = [sys.executable, "-m", "tcfr", "show", tmp_path / "run"]
    shown = subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert rb"Zo\xeb" in shown
