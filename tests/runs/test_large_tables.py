"""Tables that are too large to hold twice are streamed to and from their checkpoint."""

import shutil
import subprocess
import sys

import pytest

import tcfr
from tests.states import assert_states_equal

TURN = {"name": "holdem", "board": "Jh9h6c2s", "pot": 50, "stack": 400}
TURN |= {"oop_range": "full", "ip_range": "full"}
TURN |= {street: {"bet": "60%", "raise": "a"} for street in ("turn", "river")}
MEASURED = """
import pathlib, tempfile, tcfr
from tcfr_games.holdem import result_at
def peak():
    return 1024 * int(pathlib.Path('/proc/self/status').read_text().split('VmHWM:')[1].split()[0])
spot = {spot!r}
first = tempfile.mkdtemp(dir=".")  # a run that is done already would not load the runtime
tcfr.solve(spot | dict(board="Jh9h6c2s3d"), iterations=1, out=first)
before = peak()
{statement}
print(peak() - before)
"""


def table_file(run):
    return next(run.glob("checkpoints/*/tables/0_regrets_0_1.npy"))


def test_they_resume_bit_for_bit_and_outlive_their_folder(tmp_path):
    run = tmp_path / "run[1]"
    tcfr.solve(TURN, iterations=2, out=run, keep=1)
    table_file(run).with_name("._0_regrets_0_1.npy").write_bytes(b"as macOS leaves it")
    tcfr.solve(TURN, iterations=4, out=run, keep=1)
    loaded = tcfr.load(run)
    shutil.rmtree(run)
    assert_states_equal(loaded.state, tcfr.solve(TURN, iterations=4).state)


def test_a_batch_of_them_resumes(tmp_path):
    spots = [TURN, TURN | {"pot": 60}]
    for iterations in (1, 3):
        tcfr.solve_many(spots, iterations=iterations, out=tmp_path)
    assert_states_equal(tcfr.load(tmp_path)[1].state, tcfr.solve(spots[1], iterations=3).state)


@pytest.mark.parametrize(
    "damage",
    [
        lambda file: file.unlink(),
        lambda file: file.with_suffix(".crc32").unlink(),
        lambda file: file.with_suffix(".crc32").write_bytes(b""),
        lambda file: shutil.copy(file.with_name("0_averages_0_1.npy"), file),
        lambda file: file.write_bytes(b""),
        lambda file: file.write_bytes(file.read_bytes()[:-4096]),
        lambda file: file.write_bytes(file.read_bytes()[:-1] + b"\x07"),
        lambda file: file.write_bytes(file.read_bytes().replace(b"<f4", b"<i4", 1)),
        lambda file: file.write_bytes(file.read_bytes().replace(b"False", b"True ", 1)),
    ],
)
def test_damage_to_one_is_named(damage, tmp_path):
    tcfr.solve(TURN, iterations=1, out=tmp_path)
    damage(table_file(tmp_path))
    for read in (
        lambda: tcfr.load(tmp_path).state,
        lambda: tcfr.solve(TURN, iterations=1, out=tmp_path),
        lambda: tcfr.solve(TURN, iterations=2, out=tmp_path),
    ):
        with pytest.raises(tcfr.RunError, match="Cannot read the checkpoint"):
            read()


def test_a_full_disk_keeps_the_checkpoint_before(tmp_path, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    tcfr.solve(TURN, iterations=1, out=tmp_path, keep=1)
    monkeypatch.setattr("numpy.lib.format.write_array_header_1_0", full)
    with pytest.raises(tcfr.RunError, match="No space left"):
        tcfr.solve(TURN, iterations=2, out=tmp_path, keep=1)
    assert [path.name for path in tmp_path.glob("checkpoints/[0-9]*")] == ["1"]
    assert tcfr.load(tmp_path).iterations == 1


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="other systems count memory otherwise")
def test_solving_and_resuming_keep_to_the_estimate_and_reading_takes_little(command, tmp_path):
    flop = TURN | {"board": "Jh9h6c", "oop_range": "22+,A2+,K9+,Q9+", "ip_range": "22+,A2+,K9+"}
    flop |= {"flop": {"bet": "60%"}}
    with pytest.raises(tcfr.TooLargeError, match=r"needs (\d+) MB") as refusal:
        tcfr.solve(flop, max_memory="1MB")
    estimate = 1e6 * float(str(refusal.value).partition("needs ")[2].split()[0])
    for statement in (
        "tcfr.solve(spot, iterations=1, out='run')",
        "tcfr.solve(spot, iterations=2, out='run')",
        "result_at(tcfr.load('run'), 'x x / 2d x x / 3d')",
    ):
        program = MEASURED.format(spot=flop, statement=statement)
        peak = int(subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path))
        low, high = (0.8, 1.1) if "solve" in statement else (-1, 0.1)
        assert low * estimate < peak < high * estimate, statement
