import errno
import json
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import tcfr
from tcfr.runs import checkpoint, store
from tcfr.runs.folder import RunFolder
from tests.states import assert_states_equal


@pytest.fixture
def run(tmp_path):
    for iterations in (10, 20):
        tcfr.solve("kuhn", iterations=iterations, out=tmp_path / "run")
    return tmp_path / "run"


def python(code, **options):
    return subprocess.Popen([sys.executable, "-c", code], text=True, **options)


def wait_for(condition, process):
    deadline = time.monotonic() + 120
    while not condition():
        assert process.poll() is None
        assert time.monotonic() < deadline
        time.sleep(0.001)


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
@pytest.mark.slow
def test_a_signal_to_the_command_saves_the_run(number, status, tmp_path):
    command = [sys.executable, "-m", "tcfr", "solve", "kuhn", "--iterations", "2000000000"]
    command += ["--out", tmp_path, "--json", "--set", "run.checkpoint_seconds=0.2"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        wait_for(RunFolder(tmp_path).steps, process)
        process.send_signal(number)
        printed = json.loads(process.communicate(timeout=60)[0])
    saved = tcfr.load(tmp_path)
    assert process.returncode == status
    assert printed["stop_reason"] == "interrupted"
    assert saved.iterations == printed["iterations"]
    total = saved.iterations + 10
    resumed = tcfr.solve("kuhn", iterations=total, out=tmp_path)
    assert_states_equal(resumed.state, tcfr.solve("kuhn", iterations=total).state)


def signal_after_some_blocks(number):
    return f"""
import os, tcfr
from tcfr.backends.solver import Solver
advance = Solver.advance
def advance_then_signal(self, counts):
    advance(self, counts)
    if self.iterations[0] == 30:
        os.kill(os.getpid(), {int(number)})
Solver.advance = advance_then_signal
"""


def test_sigterm_to_python_saves_and_then_ends_the_process(tmp_path):
    code = signal_after_some_blocks(signal.SIGTERM) + f"tcfr.solve('kuhn', out={str(tmp_path)!r})"
    assert python(code).wait(120) == -signal.SIGTERM
    assert (tcfr.load(tmp_path).iterations, tcfr.load(tmp_path).stop_reason) == (30, "interrupted")


def test_ctrl_c_in_python_saves_and_raises_with_the_solution(tmp_path, monkeypatch):
    from tcfr.backends.solver import Solver

    monkeypatch.setattr(Solver, "advance", Solver.advance)
    exec(signal_after_some_blocks(signal.SIGINT), {})
    handler = signal.getsignal(signal.SIGINT)
    with pytest.raises(KeyboardInterrupt) as caught:
        tcfr.solve("kuhn", out=tmp_path)
    assert caught.value.solutions[0].iterations == tcfr.load(tmp_path).iterations == 30
    assert signal.getsignal(signal.SIGINT) is handler


def test_after_kill_9_during_a_save_the_previous_checkpoint_loads(run):
    def saving():
        return any(run.glob("checkpoints/*tmp*/state*/*"))

    code = (
        f"import tcfr; tcfr.solve('kuhn', iterations=10**6, out={str(run)!r}, checkpoint_every=5)"
    )
    with python(code) as process:
        while True:  # freeze it until it is caught with a checkpoint half written
            wait_for(saving, process)
            process.send_signal(signal.SIGSTOP)
            os.waitpid(process.pid, os.WUNTRACED)
            if saving():
                break
            process.send_signal(signal.SIGCONT)
        process.kill()
    saved = tcfr.load(run)
    assert_states_equal(saved.state, tcfr.solve("kuhn", iterations=saved.iterations).state)
    tcfr.solve("kuhn", iterations=saved.iterations + 5, out=run)
    assert not any(run.glob("checkpoints/*tmp*"))


def test_a_run_loads_without_the_games_code_or_its_devices(tmp_path):
    code = f"""
import jax, tcfr
jax.config.update("jax_num_cpu_devices", 4)
from tcfr_games.kuhn import Kuhn
class Mine(Kuhn): pass
with jax.default_device(jax.devices("cpu")[3]):
    tcfr.solve(Mine(), iterations=20, out={str(tmp_path)!r})
"""
    assert python(code).wait(120) == 0
    assert tcfr.load(tmp_path).policy.at(1, "K | bet")["call"] > 0.99


def test_damage_to_any_file_is_an_error_or_harmless_and_earlier_steps_load(run):
    whole, noticed = tcfr.load(run), 0
    for path in [path for path in (run / "checkpoints/20").rglob("*") if path.is_file()]:
        data = path.read_bytes()
        path.write_bytes(data[: len(data) // 2])
        try:
            assert_states_equal(tcfr.load(run).state, whole.state)
        except tcfr.RunError:
            noticed += 1
        assert tcfr.load(run, step=10).iterations == 10
        path.write_bytes(data)
    assert noticed >= 3


def files_of(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_truncated_checkpoint_is_not_resumed_until_it_is_moved_away(run, command):
    largest = max((run / "checkpoints/20").rglob("d/*"), key=lambda path: path.stat().st_size)
    largest.write_bytes(largest.read_bytes()[:50])
    before = files_of(run)
    status, output, errors = command("solve", "kuhn", "--iterations", 30, "--out", run, "--json")
    assert (status, output) == (2, "")
    assert re.search("checkpoints/20: .*cut short or damaged", errors)
    assert files_of(run) == before
    (run / "checkpoints/20").rename(run / "damaged")
    resumed = tcfr.solve("kuhn", iterations=30, out=run)
    assert_states_equal(resumed.state, tcfr.solve("kuhn", iterations=30).state)


@pytest.mark.parametrize("name", ["lr[0.1]", "a\\b", "**", "what?", "caf\udce9", "é #%20|:"])
def test_a_run_is_saved_and_resumed_under_a_folder_of_any_name(name, tmp_path):
    out = tmp_path / name / name
    for iterations in (10, 20):
        solution = tcfr.solve("kuhn", iterations=iterations, out=out, keep=1)
    assert_states_equal(tcfr.load(out).state, solution.state)
    assert [path.name for path in tmp_path.iterdir()] == [name]
    assert_states_equal(tcfr.load(out.rename(tmp_path / "plain")).state, solution.state)


def test_a_checkpoint_that_cannot_be_read_back_drops_no_earlier_one(run, monkeypatch):
    save = store._orbax().save

    def save_badly(path, *arguments, **options):
        save(path, *arguments, **options)
        (path / "state/manifest.ocdbt").unlink()

    monkeypatch.setattr(store._orbax(), "save", save_badly)
    with pytest.raises(tcfr.RunError, match="checkpoints/30"):
        tcfr.solve("kuhn", iterations=30, out=run, keep=1)
    assert tcfr.load(run, step=20).iterations == 20


def test_damaged_buffers_are_noticed_by_the_check_of_a_finished_job(monkeypatch):
    saved = RunFolder(Path(__file__).parents[1] / "released/format_1/deep").latest().solutions
    checkpoint.verify(saved)
    read = store.read_arrays

    def flipped(*arguments):
        return {name: a ^ 1 if "bulk" in name else a for name, a in read(*arguments).items()}

    monkeypatch.setattr(store, "read_arrays", flipped)
    with pytest.raises(tcfr.RunError, match="do not match their checksum"):
        checkpoint.verify(saved)


@pytest.mark.parametrize(
    ("label", "cause"), [("\udcff", "not valid Unicode"), ({1: 2}, "1 is not")]
)
def test_a_label_that_could_not_be_saved_is_refused_at_once(label, cause, tmp_path):
    (tmp_path / "c.toml").write_text("")
    games = {"batch.games": [{"name": "kuhn", "label": label}]}
    with pytest.raises(tcfr.ConfigError, match=cause):
        tcfr.run(tmp_path / "c.toml", out=tmp_path / "run", overrides=games)


def test_a_broken_installation_is_not_taken_for_a_damaged_checkpoint(run, monkeypatch):
    monkeypatch.setattr(store, "read_arrays", lambda *_: __import__("no_such_package"))
    with pytest.raises(tcfr.RunError, match=r"no_such_package.* installed packages are at fault"):
        tcfr.solve("kuhn", iterations=30, out=run)


def test_a_changed_figure_or_setting_is_noticed(run):
    (path,) = [own for own in files_of(run / "checkpoints/20") if b"game_hash" in own.read_bytes()]
    text = path.read_text()
    for old, new in [('"iterations": 20', '"iterations": 28'), ('"kuhn"', '"kuhm"')]:
        assert old in text
        path.write_text(text.replace(old, new, 1))
        with pytest.raises(tcfr.RunError, match=r"checkpoints/20: its figures .* checksum"):
            tcfr.load(run)


def test_a_finished_batch_with_damaged_arrays_is_refused_and_then_mended(tmp_path):
    def batch():
        return tcfr.solve_many(["kuhn", "kuhn(3)"], iterations=5, out=tmp_path)

    states = [solution.state for solution in batch()]
    largest = max((tmp_path / "checkpoints/1").rglob("d/*"), key=lambda path: path.stat().st_size)
    largest.write_bytes(largest.read_bytes()[:50])
    before = files_of(tmp_path)
    with pytest.raises(tcfr.RunError, match=r"checkpoints/1: .*Move it out"):
        batch()
    assert files_of(tmp_path) == before
    (tmp_path / "checkpoints/1").rename(tmp_path / "damaged")
    for solution, state in zip(batch(), states, strict=True):
        assert_states_equal(solution.state, state)


def test_a_refused_checkpoint_prints_nothing_and_other_stray_errors_still_show(run):
    for path in (run / "checkpoints/20").rglob("d/*"):
        path.write_bytes(path.read_bytes()[:50])
    code = f"""
import tcfr
for _ in range(20):
    try:
        tcfr.load({str(run)!r})
    except tcfr.RunError:
        print("refused")
class Stray:
    def __del__(self):
        raise RuntimeError("Event loop is closed")
Stray()
"""
    ended = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert ended.stdout.split() == ["refused"] * 20
    assert (ended.stderr.count("Traceback"), "Stray" in ended.stderr) == (1, True)


def test_a_newer_format_is_neither_loaded_nor_written_over(run, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(checkpoint, "FORMAT_VERSION", 99)
        tcfr.solve("kuhn", iterations=25, out=run)
    before = files_of(run)
    with pytest.raises(tcfr.RunError, match=r"format 99.*Upgrade"):
        tcfr.load(run)
    with pytest.raises(tcfr.RunError, match=r"format 99.*Upgrade"):
        tcfr.solve("kuhn", iterations=30, out=run, keep=1)
    assert files_of(run) == before


def test_a_full_disk_is_an_error_that_carries_the_result(run, monkeypatch):
    def full(*args, **kwargs):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(store._orbax(), "save", full)
    with pytest.raises(tcfr.RunError, match="No space left") as caught:
        tcfr.solve("kuhn", iterations=30, out=run, keep=1)
    assert RunFolder(run).steps() == [10, 20]
    assert_states_equal(caught.value.solutions[0].state, tcfr.solve("kuhn", iterations=30).state)


def test_writes_that_really_fail_leave_the_run_and_the_cache_sound(run, tmp_path):
    code = "import resource as r; r.setrlimit(r.RLIMIT_FSIZE, (200, 200)); import tcfr.__main__"
    own = os.environ | {"XDG_CACHE_HOME": str(tmp_path / "cache"), "PYTHONDONTWRITEBYTECODE": "1"}
    del own["JAX_COMPILATION_CACHE_DIR"]
    command = [sys.executable, "-c", code, "solve", "kuhn", "--iterations=30", "--json"]
    before = files_of(run)
    ended = subprocess.run([*command, "--out", run], env=own, capture_output=True, text=True)
    assert (ended.returncode, json.loads(ended.stdout)["iterations"]) == (2, 30)
    assert f"checkpoints/30: {os.strerror(errno.EFBIG)}. Earlier" in ended.stderr
    assert files_of(run) == before
    assert (tmp_path / "cache/tcfr/jax").is_dir()
    assert files_of(tmp_path / "cache") == {}


def test_a_second_run_is_refused_and_the_first_goes_on(run, command):
    options = f"iterations=10**9, out={str(run)!r}, checkpoint_seconds=0.1"
    with python(f"import tcfr; tcfr.solve('kuhn', {options})") as first:
        wait_for(lambda: RunFolder(run).steps()[-1] > 20, first)
        status, _, errors = command("solve", "kuhn", "--iterations", 10**9, "--out", run)
        seen = RunFolder(run).steps()[-1]
        wait_for(lambda: RunFolder(run).steps()[-1] > seen, first)
        first.terminate()
    assert status == 2
    assert "Another run is writing" in errors
    assert tcfr.load(run).iterations > seen


def test_a_folder_that_is_not_a_run_is_left_alone(tmp_path):
    (tmp_path / "results.csv").write_text("mine")
    with pytest.raises(tcfr.RunError, match=r"would overwrite its results.csv"):
        tcfr.solve("kuhn", out=tmp_path)
    with pytest.raises(tcfr.RunError, match="Cannot use"):
        tcfr.solve("kuhn", out=tmp_path / "results.csv")
    with pytest.raises(tcfr.RunError, match="holds no checkpoint"):
        tcfr.load(tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
