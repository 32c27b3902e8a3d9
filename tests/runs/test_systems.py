"""Windows's rules for files, nested control groups, and caches that are damaged or full."""

import errno
import math
import os
import shutil
from pathlib import Path

import numpy as np
import psutil
import pytest

import tcfr
from tcfr.runs.folder import RunFolder
from tcfr.runtime import hardware
from tcfr_games.holdem import result_at
from tcfr_games.holdem.preflop import equities
from tests.runs.test_folders import never_called, write
from tests.runs.test_large_tables import TURN
from tests.states import assert_states_equal
from tests.study.spots import assert_results_close


@pytest.fixture
def windows(monkeypatch):
    """No folder can be opened, and nothing moves or goes while a file within it is open."""

    def denied(path):
        return PermissionError(errno.EACCES, "Access is denied", str(path))

    def guarded(move):
        def call(path, *arguments, **options):
            for file in psutil.Process().open_files():
                if Path(file.path).is_relative_to(Path(path).resolve()):
                    raise denied(path)
            return move(path, *arguments, **options)

        return call

    def open_file(path, flags, *arguments, opened=os.open, **options):
        if Path(path).is_dir():
            raise denied(path)
        return opened(path, flags, *arguments, **options)

    for name in ("pread", "sched_getaffinity"):
        monkeypatch.delattr(os, name, raising=False)
    for name in ("rename", "replace"):
        monkeypatch.setattr(os, name, guarded(getattr(os, name)))
    monkeypatch.setattr(shutil, "_use_fd_functions", False)
    monkeypatch.setattr("tempfile._O_TMPFILE_WORKS", False)
    monkeypatch.setattr(os, "open", open_file)


def test_on_windows_large_tables_resume_and_are_pruned_once_nobody_reads_them(windows, tmp_path):
    first = tcfr.solve(TURN, iterations=1, out=tmp_path, keep=1)
    tcfr.solve(TURN, iterations=2, out=tmp_path, keep=1)
    assert RunFolder(tmp_path).steps() == [2]
    reader = tcfr.load(tmp_path)
    tcfr.solve(TURN, iterations=3, out=tmp_path, keep=1)
    assert RunFolder(tmp_path).steps() == [2, 3]
    assert_states_equal(reader.state, tcfr.solve(TURN, iterations=2).state)
    del reader, first
    tcfr.solve(TURN, iterations=4, out=tmp_path, keep=1)
    assert RunFolder(tmp_path).steps() == [4]


@pytest.mark.parametrize("rows", [0, 2])
def test_on_windows_a_run_is_thinned_unless_it_is_being_read(rows, windows, command):
    def solve(iterations):
        if rows:
            return tcfr.solve_many([TURN] * rows, iterations=iterations, out="run", keep=1)[0]
        return tcfr.solve(TURN, iterations=iterations, out="run", keep=1)

    solve(1)
    before = result_at(tcfr.solve(TURN, iterations=solve(2).iterations))
    with next(Path("run").rglob("*.npy")).open("rb"):
        status, _, errors = command("thin", "run")
    assert (status, "has it open" in errors) == (2, True)
    assert command("thin", "run")[0] == 0
    assert (len(RunFolder("run").steps()), list(Path("run").rglob("*regrets*"))) == (1, [])
    assert_results_close(result_at(solve(2)), before, 1e-6)


def test_a_path_that_needs_a_link_is_refused_where_none_can_be_made(tmp_path, monkeypatch):
    def unprivileged(*_, **__):
        raise OSError(errno.EINVAL, "A required privilege is not held")

    monkeypatch.setattr(Path, "symlink_to", unprivileged)
    with pytest.raises(tcfr.RunError, match=r"privilege .* Choose a folder with no \["):
        tcfr.solve("kuhn", out=tmp_path / "lr[1]", callback=never_called)


GB = 10**9
SLURM_2 = {"slurm/memory.max": 8 * GB, "slurm/job/memory.max": 3 * GB}
SLURM_2 |= {"slurm/job/step/memory.max": "max", "slurm/other/memory.max": 1}
SLURM_2 |= {"slurm/job/cpu.max": "250000 100000", "slurm/job/step/cpu.max": "max 100000"}
SLURM_1 = {"memory/memory.limit_in_bytes": 2**63 - 4096, "memory/slurm/job/step/tasks": ""}
SLURM_1 |= {"memory/slurm/job/memory.limit_in_bytes": 3 * GB}
SLURM_1 |= {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100}
SLURM_1 |= {"cpu/own/cpu.cfs_quota_us": 300, "cpu/own/cpu.cfs_period_us": 100}
SHARED = {"slurm/job/memory.stat": f"anon {GB}\nfile {2 * GB}\nanon_thp 0"}
DOCKER = {"memory/memory.limit_in_bytes": 4 * GB, "memory/job/memory.limit_in_bytes": GB}


def fake_groups(root, membership, files, monkeypatch):
    write(root / "proc/self/cgroup", f"{membership}\n")
    for name, text in files.items():
        write(root / "sys/fs/cgroup" / name, f"{text}\n")
    monkeypatch.setattr(hardware, "_ROOT", root)


@pytest.mark.parametrize(
    ("membership", "files", "memory", "cores"),
    [
        ("0::/slurm/job/step", SLURM_2, 3 * GB - 100, 3),
        ("0::/slurm/job/step", SLURM_2 | SHARED, 2 * GB, 3),
        ("4:memory:/slurm/job/step\n2:cpu,cpuacct:/own\n0::/", SLURM_1, 3 * GB - 100, 3),
        ("4:memory:/docker/a1/job", DOCKER, GB - 100, math.inf),
        ("0::/", {"memory.max": GB, "cpu.max": "50 100"}, GB - 100, 1),
        ("", {}, math.inf, math.inf),
    ],
)
def test_the_least_limit_of_all_groups_above_a_process_holds(
    membership, files, memory, cores, tmp_path, monkeypatch
):
    fake_groups(tmp_path, membership, files, monkeypatch)
    assert (hardware.memory_left(100), hardware.core_quota()) == (memory, cores)


def test_a_job_that_is_too_large_for_its_group_is_refused(tmp_path, monkeypatch):
    files = {"job/memory.max": 1000, "job/cpu.max": "1 2", "job/step/memory.max": "max"}
    fake_groups(tmp_path, "0::/job/step", files, monkeypatch)
    assert hardware.usable_cores() == 1
    with pytest.raises(tcfr.TooLargeError, match="0 bytes is available"):
        tcfr.solve(TURN)


@pytest.fixture
def matchups(tmp_path, monkeypatch):
    """Made-up ones, in the place of those that take a while."""
    made = equities.Matchups(*np.random.default_rng(0).random((3, 169, 169)))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(equities, "matchups_in", lambda deck, ranking: made)
    return made


def test_a_damaged_cache_of_equities_is_made_again(matchups, tmp_path):
    equities.preflop_matchups.__wrapped__(tuple(range(52)), "standard")
    (path,) = tmp_path.rglob("*.npz")
    whole = path.read_bytes()
    changes = (b"(169, ", b"(16 , "), (b"<f8", b"<f4"), (b"{'descr", b"('descr")
    damaged = [b"", whole[:5000], *(whole.replace(*change) for change in changes)]
    for at in (*range(0, 60, 2), 9000, *range(len(whole) - 140, len(whole), 2)):
        damaged.append(whole[:at] + bytes([whole[at] ^ 0x61]) + whole[at + 1 :])
    for data in damaged:
        path.write_bytes(data)
        np.testing.assert_array_equal(
            equities.preflop_matchups.__wrapped__(tuple(range(52)), "standard"), matchups
        )
    path.write_bytes(damaged[2])
    equities.preflop_matchups.__wrapped__(tuple(range(52)), "standard")
    np.testing.assert_array_equal(np.load(path)["edges"], matchups.edges)


def test_a_cache_that_cannot_be_written_is_named_and_costs_no_result(matchups, tmp_path, caplog):
    write(tmp_path / "tcfr")
    assert equities.preflop_matchups.__wrapped__(tuple(range(52)), "standard") is matchups
    assert os.strerror(errno.ENOTDIR) in caplog.text
