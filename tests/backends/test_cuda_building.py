"""The CUDA kernel compiles for every card, is tried before it is trusted, and is never needed."""

import re
import shlex
import shutil
import subprocess

import jax
import numpy as np
import pytest

import tcfr
from tcfr.backends import choosing
from tcfr.backends.cuda import backend, layout, library, records, trial
from tcfr.runtime.absent_gpus import has_compiler
from tcfr.text_file import cache_folder
from tests.backends.spots import assert_says_why_once_and_uses_xla, case, cuda_solver
from tests.study.spots import RIVER

pytestmark = pytest.mark.usefixtures("accelerator_layout")


@pytest.fixture
def first_use(monkeypatch, tmp_path):
    """As a new process meets a card that it has built the kernel for, but never tried."""
    library.library(jax.devices()[0])
    ignored = shutil.ignore_patterns("passed-*", "tmp*")
    shutil.copytree(cache_folder("kernel"), tmp_path / "tcfr/kernel", ignore=ignored)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))

    def forget():
        backend._load_failure.cache_clear()
        choosing._warn_once.cache_clear()

    forget()
    yield forget
    forget()


@pytest.mark.parametrize(
    ("compiler", "cause"),
    [("no-such-compiler", "there is no .* compiler"), ("false", "could not build")],
)
def test_where_it_cannot_be_built_tcfr_says_why_once(compiler, cause, first_use, monkeypatch):
    monkeypatch.setenv("CXX", compiler)
    monkeypatch.setenv("CUDACXX", compiler)
    assert_says_why_once_and_uses_xla(cause)


@pytest.mark.slow
def test_a_kernel_that_computes_something_else_is_not_used(first_use, monkeypatch, tmp_path):
    sources = shutil.copytree(library.SOURCES.parent, tmp_path / "backends") / "cuda"
    text = (sources / "payoff.h").read_text()
    (sources / "payoff.h").write_text(changed := text.replace("+ twins.at[i]", ""))
    assert changed != text
    monkeypatch.setattr(library, "SOURCES", sources)
    monkeypatch.setattr(library, "_HEADERS", tuple(sources.glob("*.h")))
    assert_says_why_once_and_uses_xla("disagrees with the JAX program")
    assert not list(cache_folder("kernel").glob("passed-*"))


def test_a_kernel_that_fails_is_not_used(first_use, monkeypatch):
    monkeypatch.setattr("tcfr.backends.cuda.launches._PLAIN_THREADS", 4096)
    assert_says_why_once_and_uses_xla("it failed on this .*CUDA kernel failed")


def test_a_card_with_less_shared_memory_than_expected_is_not_used(first_use, monkeypatch):
    monkeypatch.setattr(library, "_SHARED_KIB", {0: 500})
    assert_says_why_once_and_uses_xla("it failed on this .*CUDA kernel failed")


def test_the_trial_runs_once_for_each_driver(first_use, monkeypatch):
    trials, disagreement = [], trial._disagreement
    monkeypatch.setattr(
        trial, "_disagreement", lambda *given: trials.append(0) or disagreement(*given)
    )
    for driver, count in (("580", 1), ("580", 1), ("590", 2)):
        first_use()
        monkeypatch.setattr(trial, "_driver_version", lambda driver=driver: driver)
        assert tcfr.solve(RIVER, iterations=2).environment["kernel"] == "cuda"
        assert len(trials) == count


def test_the_kernel_is_used_where_the_cache_cannot_be_searched(first_use, monkeypatch, tmp_path):
    """A name that is too long fails as a forbidden folder does, and for root too."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / ("x" * 300)))
    assert tcfr.solve(RIVER, iterations=2).environment["kernel"] == "cuda"


def test_the_command_says_that_the_cuda_kernel_ran(command, tmp_path):
    keys = [f"--set=game.{key}={RIVER[key]}" for key in RIVER if key not in ("name", "river")]
    assert "CUDA kernel" in command("solve", "holdem", *keys, "--sizes=simple", "--iterations=2")[1]


@pytest.mark.parametrize("array", ["tables", "matchups", "exit_reach", "exit_values"])
def test_the_emulator_refuses_an_access_out_of_bounds(array, monkeypatch):
    """So no other test has made one."""
    add_level = layout.Layout._add_level

    def with_a_short_array(self, depth):
        level = add_level(self, depth)
        self.stages["sides"][array][depth, ..., 1] //= 4
        return level

    monkeypatch.setattr(layout.Layout, "_add_level", with_a_short_array)
    arguments = case(2)
    with jax.default_device(jax.devices("cpu")[0]):
        with pytest.raises((jax.errors.JaxRuntimeError, ValueError), match="out of bounds"):
            cuda_solver(*arguments).advance([1])
        monkeypatch.undo()
        cuda_solver(*arguments).advance([1])


def test_python_and_cpp_lay_the_records_out_alike(tmp_path):
    checks = ['#include <cstddef>\n#include "records.h"\nusing namespace tcfr;']
    for name, dtype in {
        "Side": records.SIDE,
        "Stage": records.STAGE,
        "Launch": records.LAUNCH,
    }.items():
        checks.append(f"static_assert(sizeof({name}) == {dtype.itemsize});")
        checks += [
            f"static_assert(offsetof({name}, {key}) == {at});"
            for key, (_, at) in dtype.fields.items()
        ]
    for kind in ("Kernel", "Goal", "Kind", "Output", "Vector", "Operation", "Flag"):
        names = {each.name.title().replace("_", ""): each.value for each in getattr(records, kind)}
        checks += [f"static_assert({kind}::k{name} == {value});" for name, value in names.items()]
    (tmp_path / "checks.cc").write_text("\n".join(checks))
    command = ["c++", "-std=c++17", "-fsyntax-only", f"-I{library.SOURCES}", tmp_path / "checks.cc"]
    assert subprocess.run(command, capture_output=True, text=True).stderr == ""


@pytest.mark.slow
@pytest.mark.skipif(not has_compiler(), reason="scripts/test installs it, on Linux")
@pytest.mark.parametrize(
    "capability",
    [80, 86, 89, 90, 100, 120],
    ids=["A100", "Ampere", "Ada", "Hopper", "B200", "Blackwell"],
)
def test_nvcc_compiles_it_with_no_spills_and_no_atomics(capability, tmp_path):
    command = shlex.split(library.nvcc_command(capability))
    command += ["-Xptxas=-v", "--keep", "-cubin", library.SOURCES / "kernel.cu"]
    command.remove("-shared")
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    spills = re.findall(r"(\d+) bytes stack frame, (\d+) bytes spill stores", done.stderr)
    assert len(spills) == 8
    assert not np.array(spills, int).any(), done.stderr
    assembly = (tmp_path / "kernel.ptx").read_text()
    assert "ld.global" in assembly
    assert not re.findall(r"\s(?:atom|red)\.\S+", assembly)
