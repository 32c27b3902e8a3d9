"""The checkout's scripts, beside a driver and an installer that only say what they are told."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
INSTALLER = """#!/usr/bin/env bash
[ "$1" = --version ] && exit
echo "$*" >>"$TCFR_VENV.log"
mkdir -p "$TCFR_VENV/bin"
for name in tcfr python; do printf '#!/bin/sh\\n' >"$TCFR_VENV/bin/$name"; done
chmod +x "$TCFR_VENV"/bin/*
"""


@pytest.fixture
def machine(tmp_path):
    """Runs a script with a given driver. Gives its result, and every installation so far."""
    (folder := tmp_path / "bin").mkdir()
    (log := tmp_path / "venv.log").touch()
    own = {key: value for key, value in os.environ.items() if not key.startswith("TCFR_")}
    own |= {"PATH": f"{folder}:{own['PATH']}", "TCFR_VENV": str(tmp_path / "venv")}

    def run(*arguments, driver=None, capability="9.0", root=ROOT, **variables):
        answer = f'case "$1" in *driver*) echo {driver} ;; *) echo {capability} ;; esac'
        programs = {"uv": INSTALLER, "nvidia-smi": f"#!/bin/sh\n{answer if driver else 'exit 9'}"}
        for name, text in programs.items():
            (folder / name).write_text(text)
            (folder / name).chmod(0o755)
        command = [root / "scripts" / arguments[0], *arguments[1:]]
        environment = own | {"PYTHON": sys.executable} | variables
        done = subprocess.run(
            command, env=environment, capture_output=True, text=True, cwd=tmp_path
        )
        return done, log.read_text().splitlines()

    return run


@pytest.mark.parametrize(
    ("driver", "capability", "extras"),
    [
        (None, None, []),
        ("470.82.01", "8.0", []),
        ("535.104.05", "9.0", ["cuda12"]),
        ("580.65.06", "9.0", ["cuda13"]),
        ("590.44", "12.0", ["cuda13"]),
        ("580.65.06", "7.0", ["cuda12"]),
    ],
)
def test_the_first_command_installs_the_build_for_the_driver(driver, capability, extras, machine):
    done, (installed,) = machine("tcfr", "games", driver=driver, capability=capability)
    assert done.returncode == 0
    assert [word[8:] for word in installed.split() if "--extra=" in word] == ["web", *extras]
    assert ("driver 525 or later" in done.stderr) == (driver == "470.82.01")


def test_a_gpu_build_is_added_once_and_outlasts_a_visit_to_a_login_node(machine):
    counts = [len(machine("tcfr", driver=own)[1]) for own in (None, None, "580.1", None, "580.1")]
    assert counts == [1, 1, 2, 2, 2]
    assert "holds JAX for cuda13" in machine("tcfr", TCFR_ACCELERATOR="cuda12")[0].stderr
    assert "must be cuda13, cuda12" in machine("tcfr", TCFR_ACCELERATOR="rocm")[0].stderr


def test_an_existing_environment_runs_the_checkout_and_is_left_untouched(machine, tmp_path):
    copy = tmp_path / "a checkout"
    for name in ("scripts", "tcfr", "games", "abstraction"):
        shutil.copytree(ROOT / name, copy / name)
    text = (ROOT / "pyproject.toml").read_text()
    (copy / "pyproject.toml").write_text(text.replace("\nkuhn =", "\nthree_cards ="))
    options = {"root": copy, "driver": "580.1", "TCFR_PYTHON": sys.executable}
    done, installed = machine("tcfr", "info", "three_cards", **options)
    assert (done.returncode, installed) == (0, []), done.stderr
    assert not (tmp_path / "venv").exists()


@pytest.mark.slow
def test_the_benchmark_of_a_device_rehearses_without_openspiel_or_pgx(machine, tmp_path):
    for name in ("pyspiel", "open_spiel", "pgx"):
        (tmp_path / f"{name}.py").write_text("raise ImportError")
    options = {"TCFR_PYTHON": sys.executable, "PYTHONPATH": str(tmp_path)}
    done, _ = machine("benchmark", "device", "--small", **options)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "not run" not in done.stdout
    for words in ("bandwidth", "agrees with the CPU", "resumes bit for bit", "| resolve | 1,000"):
        assert words in done.stdout
