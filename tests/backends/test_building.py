"""The kernel is built where it can be, is never needed, and trusts nothing that it is given."""

import json
import os
import platform
import shutil
import subprocess
import sys
import warnings
from pathlib import Path

import jax
import pytest

import tcfr
from tcfr.backends import building, choosing
from tcfr.backends.cpu import library
from tcfr.text_file import cache_folder
from tests.backends.spots import assert_says_why_once_and_uses_xla
from tests.rules import RegretMatchingPlus
from tests.study.spots import RIVER


@pytest.mark.parametrize(
    ("compiler", "cause"),
    [("no-such-compiler", "no C\\+\\+ compiler"), ("false", "could not build")],
)
def test_without_a_compiler_tcfr_says_so_once_and_solves(compiler, cause, monkeypatch):
    monkeypatch.setenv("CXX", compiler)
    choosing._warn_once.cache_clear()
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        tcfr.solve("kuhn", iterations=2)
        tcfr.solve(RIVER, iterations=2, kernel="jax")
    assert_says_why_once_and_uses_xla(cause)


@pytest.mark.parametrize(
    ("game", "options", "cause"),
    [
        ("kuhn", {}, "private hands"),
        (RIVER, {"dtype": "float64"}, "float32 only"),
        (RIVER, {"alternating": False}, "alternating"),
        (RIVER, {"variant": RegretMatchingPlus()}, "built-in variants"),
        (RIVER | {"showdown": "dense"}, {}, "dense showdown"),
    ],
)
def test_what_the_kernel_lacks_is_left_to_jax_or_refused_by_name(game, options, cause):
    assert tcfr.solve(game, iterations=1, **options).environment["kernel"] == "jax"
    with pytest.raises(tcfr.ConfigError, match=f'kernel is "native", but .*{cause}'):
        tcfr.solve(game, kernel="native", **options)


def test_the_command_says_which_kernel_ran(command):
    keys = [
        f"--set=game.{key}={value}" for key, value in RIVER.items() if key not in ("name", "river")
    ] + ["--sizes=simple"]
    status, output, _ = command("solve", "holdem", *keys, "--iterations=2", "--json")
    assert (status, json.loads(output)["kernel"]) == (0, "native")
    assert "native kernel" in command("solve", "holdem", *keys, "--iterations=2")[1]
    assert (
        "native"
        not in command("solve", "holdem", *keys, "--iterations=2", "--set=run.kernel=jax")[1]
    )


@pytest.mark.slow
def test_a_damaged_build_is_made_again_once(tmp_path, monkeypatch):
    """The compiler here hands over a copy of the sound build, to save making a second."""
    key = library.library().zeros.rpartition("_")[2]
    sound = cache_folder("kernel") / f"kernel-{key}.so"
    compiler = tmp_path / "c++"
    compiler.write_text(f'#!/bin/sh\nfor output; do :; done\ncp "{sound}" "$output"\n')
    compiler.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    shutil.copytree(cache_folder("kernel"), tmp_path / "tcfr/kernel")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    for build in cache_folder("kernel").glob("*.so"):
        build.write_bytes(build.read_bytes()[:50_000])
    program = f"import tcfr; tcfr.solve({RIVER}, iterations=2, kernel='native')"
    subprocess.run([sys.executable, "-c", program], check=True)
    subprocess.run([sys.executable, "-c", program], check=True, env=os.environ | {"PATH": ""})


def test_a_hand_that_meets_no_other_does_not_cost_the_kernel():
    spot = RIVER | {"oop_range": "AA,KK,AKs,76s", "ip_range": "AhKh"}
    ours = tcfr.solve(spot, target="0.01%", kernel="native")
    assert tcfr.evaluate(spot | {"showdown": "dense"}, ours).gains == pytest.approx(
        ours.gains, abs=1e-4
    )


def test_a_build_for_one_processor_is_never_loaded_on_another(monkeypatch):
    names = []

    def opened(recipe, name):
        names.append(name)
        raise OSError

    monkeypatch.setattr(building, "_open_library", opened)
    monkeypatch.setattr(library, "load_library", building.load_library.__wrapped__)
    for features in ([], ["AVX2"], ["AVX2", "FMA3"], ["AVX2", "FMA3", "AVX512_SKX"]):
        monkeypatch.setattr(library, "__cpu_features__", dict.fromkeys(features, True))
        library.library()
    assert [names.index(name) for name in names] == [0, 0, 2, 3]


@pytest.mark.slow
@pytest.mark.skipif(platform.machine() != "x86_64", reason="the compiler is not for x86")
def test_the_avx512_form_compiles_on_any_x86():
    flags = f"{library.FLAGS} {library.SIMD['avx512'].flags} -fsyntax-only".split()
    source = library.SOURCES / "kernel.cc"
    assert not subprocess.call(["c++", *flags, "-isystem", jax.ffi.include_dir(), source])


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="it preloads GCC's sanitizer")
def test_sound_and_damaged_games_pass_the_address_and_undefined_behaviour_sanitizers():
    preloaded = (
        subprocess.check_output(["g++", f"-print-file-name={name}"], text=True).strip()
        for name in ("libasan.so", "libstdc++.so")
    )
    environment = os.environ | {
        "CXX": "env -u LD_PRELOAD g++ -fsanitize=address,undefined -fno-sanitize-recover=all",
        "LD_PRELOAD": " ".join(preloaded),
        "ASAN_OPTIONS": "detect_leaks=0:allocator_may_return_null=1:alloc_dealloc_mismatch=0",
    }
    ran = subprocess.run(
        [sys.executable, "-m", "tests.backends.damage"],
        cwd=Path(__file__).parents[2],
        env=environment,
        capture_output=True,
        text=True,
    )
    assert ran.returncode == 0, ran.stderr[-3000:]
    assert 200 < int(ran.stdout) < 600  # some damage only makes another game


def compiler_with_no_room_in(folder, tmp_path):
    """It fails as the assembler does on a full disk."""
    (tmp_path / "cxx").write_text(
        f'#!/bin/sh\ncase "$*" in *"-o {folder}"*)\n'
        "  echo 'Fatal error: cannot write 8 bytes: No space left on device' >&2; exit 1\n"
        'esac\nexec c++ "$@"\n'
    )
    return f"sh {tmp_path / 'cxx'}"


def test_a_full_cache_disk_is_named_and_the_library_is_built_elsewhere(
    tmp_path, monkeypatch, caplog
):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    (source := tmp_path / "a.cc").write_text('extern "C" int answer() { return 7; }')
    command = f"{compiler_with_no_room_in(tmp_path / 'cache', tmp_path)} -shared -fPIC"
    recipe = building.Recipe("a", command, (building.Source(source),), (), (), "cpu")
    assert building._open_library(recipe, "a.so").answer() == 7
    assert "No space left on device" in caplog.text


def test_no_room_to_build_anywhere_is_not_blamed_on_the_compiler(tmp_path, monkeypatch):
    monkeypatch.setenv("CXX", compiler_with_no_room_in("/", tmp_path))
    choosing._warn_once.cache_clear()
    assert_says_why_once_and_uses_xla("^(?!.*Install).*No space left on device")
