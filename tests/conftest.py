import gc
import os
import signal
import sys
import tempfile
import warnings
from functools import cache, lru_cache

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

os.environ.setdefault("JAX_NUM_CPU_DEVICES", "1")  # tests of more devices start their own process

# Compiling is most of the tests' time. XLA's older emitters halve it, and LLVM's first level
# without unrolling takes off another third. The reference values are checked `fully_optimised`.
_OPTIONS = "xla_cpu_disable_new_fusion_emitters", "xla_cpu_disable_loop_unrolling"
_FLAGS = f"--xla_backend_extra_options={','.join(_OPTIONS)}"
os.environ.setdefault("XLA_FLAGS", f"{_FLAGS} --xla_backend_optimization_level=1")
gc.set_threshold(50_000, 10, 10)  # tracing makes objects by the million

# Tests and the commands that they start share one compilation cache, and leave the user's alone.
if "PYTEST_XDIST_WORKER" not in os.environ:
    _scratch = tempfile.TemporaryDirectory(prefix="tcfr-tests-")
    os.environ["XDG_CACHE_HOME"] = _scratch.name
    os.environ["JAX_COMPILATION_CACHE_DIR"] = f"{_scratch.name}/tcfr/jax"
    os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="run the tests marked slow too")


def pytest_collection_modifyitems(config, items):
    for item in [] if config.getoption("--slow") else items:
        mark = item.get_closest_marker("slow")
        if mark and (not mark.args or item.callspec.id in mark.args):
            item.add_marker(pytest.mark.skip(reason="slow: pass --slow"))


@cache
def _programs_at(level, compiler):
    """A cache of their own: they round differently, so no test may meet two kinds."""
    from tcfr.runtime.compiling import KEPT_PROGRAMS

    return lru_cache(maxsize=KEPT_PROGRAMS)(compiler)


def _optimise(level, monkeypatch):
    """In this test, and in the processes that it starts."""
    import jax

    from tcfr.runtime import compiling

    jax.numpy.zeros(1)  # this process reads its flags now, and never again
    flags = f"{os.environ['XLA_FLAGS']} --xla_backend_optimization_level={level}"
    monkeypatch.setenv("XLA_FLAGS", flags)
    for options in (compiling.CPU_COMPILER_OPTIONS, compiling.HASTY_CPU_COMPILER_OPTIONS):
        monkeypatch.setitem(options, "xla_backend_optimization_level", level)
    monkeypatch.setattr(compiling, "_compile", _programs_at(level, compiling._compile.__wrapped__))


@pytest.fixture
def unoptimised(monkeypatch):
    """For a test that compiles much and runs little."""
    _optimise(0, monkeypatch)


@pytest.fixture
def fully_optimised(monkeypatch):
    _optimise(3, monkeypatch)


@pytest.fixture
def accelerator_layout(monkeypatch):
    """A GPU's layouts, loops and default sizes, on the CPU."""
    monkeypatch.setenv("TCFR_LAYOUT", "gpu")


@pytest.fixture
def command(capsys, monkeypatch, tmp_path):
    """Runs `tcfr` in this process, in an empty folder, and gives its status, output and errors."""
    from tcfr.cli.main import main

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "unraisablehook", sys.unraisablehook)
    monkeypatch.setattr(warnings, "showwarning", warnings.showwarning)
    handler = signal.getsignal(signal.SIGTERM)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["tcfr", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            main()
        return stopped.value.code, *capsys.readouterr()

    yield run
    signal.signal(signal.SIGTERM, handler)
