"""Build the kernel for this processor when it is first needed, and make it known to JAX."""

import ctypes
import hashlib
import os
import platform
import shlex
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import jax
import jaxlib.version
from filelock import FileLock
from numpy._core._multiarray_umath import __cpu_features__  # type: ignore[import-not-found]

from tcfr.text_file import cache_folder

SOURCES = Path(__file__).parent
FLAGS = "-std=c++17 -O2 -ffp-contract=fast -shared -fPIC -fvisibility=hidden -pthread -w"


class Simd(NamedTuple):
    features: tuple[str, ...]  # that the processor needs, as NumPy names them
    flags: str


# From the widest. Flags name their instructions, so a build's name tells where it can run.
SIMD = {
    "avx512": Simd(("AVX512_SKX",), "-DLANES=16 -mavx512f -mavx512vl -mavx512bw -mavx512dq -mfma"),
    "avx2": Simd(("AVX2", "FMA3"), "-DLANES=8 -mavx2 -mfma"),
    "portable": Simd((), "-DLANES=4"),
}


class Library(NamedTuple):
    """The names by which JAX knows the kernel's calls."""

    zeros: str
    advance: str
    evaluate: str


def widest_simd() -> str:
    return next(n for n, simd in SIMD.items() if all(map(__cpu_features__.get, simd.features)))


def library() -> Library | str:
    """The kernel, or why there is none. `$CXX` names the compiler."""
    return _loaded(f"{os.environ.get('CXX') or 'c++'} {FLAGS} {SIMD[widest_simd()].flags}")


@cache
def _loaded(command: str) -> Library | str:
    key = hashlib.sha256(
        repr(
            (
                command,
                jaxlib.version.__version__,
                sys.platform,
                platform.machine(),
                platform.libc_ver(),
            )
        ).encode()
    )
    for source in sorted([*SOURCES.glob("*.h"), *SOURCES.glob("*.cc")]):
        key.update(source.read_bytes())
    name = key.hexdigest()[:16]
    try:
        shared = _opened(command, f"kernel-{name}.so")
    except subprocess.CalledProcessError as error:
        lines = [line for line in error.stderr.splitlines() if "error" in line]
        return f"{command.split()[0]} could not build it ({next(iter(lines), 'no message')[:200]})"
    except (OSError, ValueError) as error:
        if not shutil.which(command.split()[0]):
            return f"there is no C++ compiler ({command.split()[0]})"
        return f"it could not be built or loaded ({error})"
    targets = {f"tcfr_{call}_{name}": shared[f"tcfr_{call}"] for call in Library._fields}
    for target, function in targets.items():
        capsule = jax.ffi.pycapsule(function)  # type: ignore[no-untyped-call]
        jax.ffi.register_ffi_target(target, capsule, platform="cpu")
    return Library(*targets)


def _opened(command: str, name: str) -> ctypes.CDLL:
    path = cache_folder("kernel") / name
    try:
        if not _is_whole(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(path.with_suffix(".lock")):
                if not _is_whole(path):
                    _build(command, path)
                    path.with_suffix(".sha256").write_bytes(_digest(path))
        return ctypes.CDLL(str(path))
    except OSError:  # the cache cannot be written, or its copy cannot be loaded
        with TemporaryDirectory(prefix="tcfr-") as folder:
            _build(command, Path(folder, name))
            return ctypes.CDLL(str(Path(folder, name)))


def _digest(path: Path) -> bytes:
    return hashlib.sha256(path.read_bytes()).hexdigest().encode()


def _is_whole(path: Path) -> bool:
    """Loading a library that has been cut short kills the process."""
    try:
        return path.with_suffix(".sha256").read_bytes() == _digest(path)
    except FileNotFoundError:
        return False


def _build(command: str, path: Path) -> None:
    """`path` appears whole or not at all."""
    with TemporaryDirectory(dir=path.parent) as folder:
        built = Path(folder, path.name)
        arguments = "-isystem", jax.ffi.include_dir(), SOURCES / "kernel.cc", "-o", built
        subprocess.run(
            [*shlex.split(command), *map(str, arguments)],
            check=True,
            capture_output=True,
            text=True,
            errors="replace",
        )
        built.replace(path)
