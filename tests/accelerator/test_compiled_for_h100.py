"""What XLA's own GPU compiler makes of each kind of program.

Each is a process of its own, since the plugin must load before JAX starts.
"""

import json
import os
import random
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tcfr.runtime.gpu_counts import has_compiler

pytestmark = pytest.mark.skipif(not has_compiler(), reason="scripts/test installs it, on Linux")

ROOT = Path(__file__).parents[2]
SPOTS = {
    name: spot["game"]
    for file in ("holdem_spots.json", "benchmark_spots.json")
    for name, spot in json.loads((ROOT / "tests/data" / file).read_text())["spots"].items()
}
H100_SHARE = 0.75 * 80 * 2**30


def python(*arguments, flags="", status=0):
    environment = os.environ | {"XLA_FLAGS": flags}
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == status, done.stderr
    assert "Warning" not in done.stderr
    return done


def info(*arguments, **options):
    return python("-m", "tcfr", "info", *arguments, "--compile-for", "h100", **options)


def counts(*arguments, **options):
    return json.loads(info(*arguments, "--json", **options).stdout)


def as_toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {as_toml(own)}" for key, own in value.items()) + "}"
    return f"[{', '.join(map(as_toml, value))}]" if isinstance(value, list) else json.dumps(value)


def config(folder, **tables):
    path = folder / "config.toml"
    path.write_text("".join(f"{name} = {as_toml(table)}\n" for name, table in tables.items()))
    return path


def assert_exact_solver_is_sound(found):
    assert found["atomic_scatters"] == 0
    assert 0 < found["host_syncs"] <= 1 / 16
    assert 1 <= found["memory_bytes"] / found["device_memory"] <= 1.25


@pytest.mark.parametrize(("game", "most"), [("leduc", 35), ("liars_dice", 60)])
def test_a_general_game_takes_few_kernels(game, most, tmp_path):
    found = counts(game, "--hlo", tmp_path / "program.txt")
    assert_exact_solver_is_sound(found)
    assert 10 < found["kernels"] <= most
    text = (tmp_path / "program.txt").read_text()
    assert text.startswith("HloModule")
    assert " scatter(" not in text


@pytest.mark.parametrize("name", ["turn_two_tone", "flop_rainbow_3bet"])
@pytest.mark.slow
def test_turns_and_flops_move_few_bytes_and_nothing_in_them_is_atomic(name, tmp_path):
    dump = f"--xla_dump_to={tmp_path / 'dump'}"
    found = counts(config(tmp_path, game=SPOTS[name]), flags=dump)
    assert_exact_solver_is_sound(found)
    assert 16 < found["bytes_moved"] / found["regrets"] <= 110
    # The assembly itself, which has the best response too.
    assembly = "".join(path.read_text() for path in tmp_path.glob("dump/*.ptx"))
    assert "ld.global" in assembly
    assert not re.findall(r"\b(?:atom|red)\.\S+", assembly)


def test_a_batch_of_rivers_moves_few_bytes(tmp_path):
    draw, deck = random.Random(0), [rank + suit for rank in "23456789TJQKA" for suit in "cdhs"]
    rows = [
        {"board": "".join(draw.sample(deck, 5))}
        | {"pot": draw.randrange(500, 1500), "stack": draw.randrange(3000, 10_000)}
        for _ in range(256)
    ]
    found = counts(config(tmp_path, game=SPOTS["river_srp_btn_bb"], batch={"games": rows}))
    assert_exact_solver_is_sound(found)
    assert found["games"] == 256
    assert 16 < found["bytes_moved"] / found["regrets"] <= 160


def test_a_sweep_is_one_program():
    found = counts(ROOT / "experiments/dcfr_grid.toml")
    assert_exact_solver_is_sound(found)
    assert found["kernels"] <= 45


@pytest.mark.slow
def test_the_estimate_of_memory_holds_for_a_narrow_range_against_a_wide_one(tmp_path):
    spot = {"name": "holdem", "board": "Kh7d2c", "pot": 100, "stack": 400, "ip_range": "full"}
    spot |= {"oop_range": "AA,KK"} | {street: {"bet": "50%"} for street in ("turn", "river")}
    found = counts(config(tmp_path, game=spot))
    assert 1 <= found["memory_bytes"] / found["device_memory"] <= 1.25


@pytest.mark.slow
def test_cards_share_the_boards_of_a_spot(tmp_path):
    path = config(tmp_path, game=SPOTS["pio_3bet_fast"], run={"cores": 4})
    found = counts(path, "--hlo", tmp_path / "program.txt")
    assert found["atomic_scatters"] == 0
    assert found["device_memory"] < 8 * found["regrets"]  # what the tables take on one card
    assert 0.95 < found["memory_bytes"] / found["device_memory"] < 1.25
    assert "all-reduce" in (tmp_path / "program.txt").read_text()


@pytest.mark.slow
def test_a_table_of_over_2_to_the_31_entries_is_indexed_by_axes_that_are_shorter(tmp_path):
    sizes = {"bet": "25%,50%,75%,125%", "raise": "2.5x,a"}
    spot = SPOTS["gtopen_rainbow"] | {"oop_range": "full", "ip_range": "full", "river": sizes}
    counts(config(tmp_path, game=spot), "--hlo", tmp_path / "program.txt")
    text = (tmp_path / "program.txt").read_text()
    tables = re.findall(r"f32\[(\d+),(\d+),(\d+)\]", text.partition("\n")[0])
    assert max(int(a) * int(b) * int(c) for a, b, c in tables) > 2**31
    shapes = re.findall(r"\b[a-z]+\d+\[([\d,]+)\]", text)
    assert max(int(axis) for shape in set(shapes) for axis in shape.split(",")) < 2**31


@pytest.mark.slow
def test_sampling_waits_a_few_times_a_turn_and_adds_without_a_swapping_loop(tmp_path):
    found = counts(ROOT / "experiments/sampled_royal.toml", flags=f"--xla_dump_to={tmp_path}")
    assert found["host_syncs"] <= 2 * 5
    assembly = "".join(path.read_text() for path in tmp_path.glob("*.ptx"))
    atomics = set(re.findall(r"\b(?:atom|red)\.\S+", assembly))
    assert any(own.endswith("add.f32") for own in atomics)
    assert not any(".cas." in own for own in atomics)


@pytest.mark.slow
def test_deep_cfr_waits_for_no_step_of_adam():
    found = counts("leduc", "--set=solver.method=deep", "--set=solver.steps=1000")
    assert found["host_syncs"] <= 5
    assert found["kernels"] > 2 * 1000


@pytest.mark.parametrize("name", ["hunl_blueprint", "resolve_leduc_gpu", "self_play_connect_four"])
@pytest.mark.slow
def test_each_other_method_compiles_and_fits(name):
    """`scripts/benchmark counts` compiles every experiment for a GPU."""
    found = counts(ROOT / f"experiments/{name}.toml")
    assert 1e6 < found["device_memory"] < H100_SHARE
    assert found["kernels"] > 20 * found["host_syncs"]


@pytest.mark.slow
def test_a_job_that_does_not_fit_is_refused_with_both_figures():
    options = "--set=solver.method=self_play", "--set=run.max_memory=4GB"
    done = info(ROOT / "experiments/self_play_chess_gpu.toml", *options, status=2)
    assert re.search(r"need.* \d.* GB.* but 4 GB is available", done.stderr)


NAMED_OPTIONS = """
import jax, sys
from tcfr.runtime import compiling, gpu_counts
gpu_counts.load_compiler()
device, = gpu_counts.absent_devices(gpu_counts.TARGETS["h100"])
place = jax.sharding.make_single_device_sharding(device)
array = jax.ShapeDtypeStruct((64, 4096), "float32", sharding=place)
options = compiling.compiler_options("gpu", repeatable=True)
lowered = jax.jit(lambda own: own @ own.T).lower(array)
lowered.compile(options)
print(options.pop("xla_disable_hlo_passes"))
lowered.compile(options)
"""


def test_xla_still_has_each_option_and_pass_that_tcfr_names_for_a_gpu(tmp_path):
    flags = f"--xla_dump_to={tmp_path} --xla_dump_hlo_pass_re=.*"
    passes = python("-c", NAMED_OPTIONS, flags=flags).stdout.strip().split(",")
    dumped = " ".join(path.name for path in tmp_path.iterdir())
    assert [name for name in passes if f"_{name}." not in dumped] == []
