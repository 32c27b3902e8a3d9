"""Compile for a GPU that is not here, and count what the compiled program would do there."""

import math
import re
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import jax
from jax import Device
from jax.experimental import topologies

from tcfr.errors import ConfigError, suggest
from tcfr.runtime.xla import SELDOM

# JAX tries to start any plugin that it can import, and fails loudly where there is no GPU. So the
# compiler is installed beside the environment's packages, and is imported only on request.
COMPILER_FOLDER = Path(sys.prefix, "cuda-compiler")
_COMPUTATION = re.compile(r"(ENTRY )?%(\S+) \(.*\{$")
_INSTRUCTION = re.compile(r"\s+(?:ROOT )?%(\S+) = (.+?) ([a-z][\w-]*)\((.*?)\)(?:, (.*))?$")
_ARRAY = re.compile(r"\b(pred|[a-z]+\d+)\w*\[([\d,]*)\]")
_NO_KERNEL = frozenset(
    ("parameter", "constant", "tuple", "get-tuple-element", "bitcast", "opt-barrier", "after-all")
)
_READS_ALL = frozenset(("dot", "fusion", "reduce", "reduce-window", "scan", "scatter", "sort"))
_UPDATES = {"dynamic-update-slice": 1, "scatter": 2}  # the operand that is written in place


class Target(NamedTuple):
    """A card, by the figures that XLA's cost models use."""

    description: str
    capability: int
    cores: int
    memory: int  # bytes
    bandwidth: int  # bytes a second

    def as_proto(self) -> str:
        """XLA's `GpuTargetConfigProto`. The limits are those of NVIDIA's Hopper cards."""
        card = {
            "core_count": self.cores,
            "device_memory_size": self.memory,
            "memory_bandwidth": self.bandwidth,
            "clock_rate_ghz": 1.98,
            "l2_cache_size": 50 * 2**20,
            "fpus_per_core": 128,
            "threads_per_warp": 32,
            "threads_per_block_limit": 1024,
            "threads_per_core_limit": 2048,
            "shared_memory_per_block": 48 * 1024,
            "shared_memory_per_block_optin": 227 * 1024,
            "shared_memory_per_core": 228 * 1024,
            "registers_per_block_limit": 2**16,
            "registers_per_core_limit": 2**16,
            "block_dim_limit_x": 2**31 - 1,
            "block_dim_limit_y": 2**16 - 1,
            "block_dim_limit_z": 2**16 - 1,
            "cuda_compute_capability": (
                f"{{ major: {self.capability} feature_extension: ACCELERATED_FEATURES }}"
            ),
        }
        versions = "driver", "runtime", "compile_time_toolkit"
        fields = [f"{key}: {value}" for key, value in card.items()]
        fields += [f'{part}_version: "13.0.0"' for part in versions]
        return (
            f'platform_name: "CUDA" device_description_str: "{self.description}" '
            f"dnn_version_info {{ major: 9 minor: 10 }} gpu_device_info {{ {' '.join(fields)} }}"
        )


TARGETS = {
    "h100": Target("NVIDIA H100 80GB HBM3", 9, 132, 84_942_979_072, 3_352_320_000_000),
}


def target_named(name: str) -> Target:
    if name.strip().lower() not in TARGETS:
        raise ConfigError(f"Cannot compile for {name!r}. {suggest(name, sorted(TARGETS))}")
    return TARGETS[name.strip().lower()]


def compiler_requirements() -> list[str]:
    """What pip must install: JAX's CUDA plugin and nvcc, without CUDA's libraries."""
    plugin = [f"jax-cuda13-{part}=={version('jaxlib')}" for part in ("plugin", "pjrt")]
    parts = "nvvm", "cuda-crt", "cuda-runtime", "cuda-cccl"  # which must be of nvcc's own version
    return [*plugin, "nvidia-cuda-nvcc>=13.0.48,<13.1", *(f"nvidia-{part}<13.1" for part in parts)]


def has_compiler() -> bool:
    parts = f"jax_cuda13_pjrt-{version('jaxlib')}", "nvidia_cuda_crt-13.0.*"
    is_installed = all(any(COMPILER_FOLDER.glob(f"{part}.dist-info")) for part in parts)
    return is_installed or any(find_spec(f"jax_cuda{major}_plugin") for major in (12, 13))


def load_compiler() -> None:
    """Call this before JAX starts. It changes JAX's settings, so only a process's owner may."""
    if not has_compiler():
        wanted = " ".join(f"'{each}'" for each in compiler_requirements())
        raise ConfigError(
            "Compiling for a GPU needs JAX's CUDA plugin. Install it with: "
            f"{sys.executable} -m pip install --upgrade --target {COMPILER_FOLDER} {wanted}"
        )
    sys.path.append(str(COMPILER_FOLDER))
    jax.config.update("jax_platforms", "cpu")  # type: ignore[no-untyped-call]
    jax.config.update("jax_enable_compilation_cache", False)  # type: ignore[no-untyped-call]


@cache
def absent_devices(target: Target, count: int = 1) -> tuple[Any, ...]:
    """`count` such cards in one host. Programs compile for them, and cannot run."""
    found = topologies.get_topology_desc(
        "tcfr", "cuda", target_config=target.as_proto(), topology=f"1x1x{count}"
    )
    return tuple(found.devices)


def is_absent(device: Device) -> bool:
    return type(device.client).__name__ == "CompileOnlyPyClient"


class Cost(NamedTuple):
    kernels: float = 0
    bytes_moved: float = 0
    host_syncs: float = 0
    atomic_scatters: float = 0  # that combine floating-point numbers, in no fixed order

    def plus(self, other: "Cost", times: float = 1) -> "Cost":
        return Cost(*(count + times * more for count, more in zip(self, other, strict=True)))


class Programs(NamedTuple):
    """What a trainer has compiled."""

    cost: Cost  # of one iteration
    memory: int  # the bytes that XLA needs on each device
    modules: list[str]  # the optimised HLO of the programs that iterate
    regrets: int | None = None
    estimate: int | None = None  # of `memory`, as the trainer's plan made it


def peak_memory(resident: Any, others: Sequence[Any] = ()) -> int:
    """For compiled programs that run in turn, while the arguments of `resident` are held."""

    def working(compiled: Any) -> int:
        analysis = compiled.memory_analysis()
        return int(
            analysis.temp_size_in_bytes
            + analysis.output_size_in_bytes
            - analysis.alias_size_in_bytes
        )

    held = int(resident.memory_analysis().argument_size_in_bytes)
    return held + max(map(working, (resident, *others)))


class Instruction(NamedTuple):
    name: str
    arrays: list[tuple[str, int]]  # the type and element count of each result
    opcode: str
    operands: list[str]
    attributes: str

    @property
    def elements(self) -> int:
        return sum(count for _, count in self.arrays)

    @property
    def bytes(self) -> float:
        return sum(count * _width(kind) for kind, count in self.arrays)

    @property
    def trips(self) -> int | None:
        """Of a loop. The host must ask the device after each trip unless this is known."""
        known = re.search(r'"known_trip_count":\{"n":"(\d+)"', self.attributes)
        return int(known[1]) if known else None

    def callee(self, role: str) -> str:
        return self.attributes.partition(f"{role}=%")[2].partition(",")[0]


def _width(kind: str) -> float:
    return 1 if kind == "pred" else int(re.sub(r"\D", "", kind)) / 8


class Program:
    """The text of an optimised HLO module, parsed."""

    def __init__(self, text: str) -> None:
        self._computations: dict[str, dict[str, Instruction]] = {}
        instructions: dict[str, Instruction] = {}
        for line in text.splitlines():
            if head := _COMPUTATION.match(line):
                instructions = self._computations[head[2]] = {}
                if head[1]:
                    self._entry = head[2]
            elif found := _INSTRUCTION.match(line):
                name, shape, opcode, operands, attributes = found.groups("")
                arrays = [
                    (kind, math.prod(map(int, re.findall(r"\d+", axes))))
                    for kind, axes in _ARRAY.findall(shape)
                ]
                names = re.findall(r"%([\w.-]+)", operands)
                instructions[name] = Instruction(name, arrays, opcode, names, attributes)

    def cost(self) -> Cost:
        """Of one call. A loop whose length is data counts for one trip, or if seldom for none."""
        return self._total(self._entry)

    def loop_costs(self) -> list[Cost]:
        """Of one trip of each outermost loop whose length is data, in the order that they run."""
        entry = self._computations[self._entry].values()
        return [self._trip(each) for each in entry if each.opcode == "while" and not each.trips]

    def _trip(self, loop: Instruction) -> Cost:
        is_seldom = re.search(rf'{SELDOM}\)*/while"', loop.attributes)
        body = Cost() if is_seldom else self._total(loop.callee("body"))
        if loop.trips is not None:
            return body
        return body.plus(self._total(loop.callee("condition"))).plus(Cost(host_syncs=1))

    def _total(self, computation: str) -> Cost:
        total, scope = Cost(), self._computations[computation]
        for each in scope.values():
            if each.opcode == "while":
                total = total.plus(self._trip(each), 1 if each.trips is None else each.trips)
            elif each.opcode == "conditional":
                branches = re.findall(r"%([\w.-]+)", each.attributes.partition("metadata")[0])
                total = total.plus(max(map(self._total, branches))).plus(Cost(host_syncs=1))
            elif each.opcode == "call":
                total = total.plus(self._total(each.callee("to_apply")))
            elif each.opcode not in _NO_KERNEL and not each.opcode.endswith("-done"):
                atomics = sum(map(self._is_atomic, self._inside(each)))
                total = total.plus(Cost(1, self._traffic(each, scope), 0, atomics))
        return total

    def _inside(self, kernel: Instruction) -> Iterator[Instruction]:
        if kernel.opcode == "fusion":
            yield from self._computations[kernel.callee("calls")].values()
        else:
            yield kernel

    def _is_atomic(self, each: Instruction) -> bool:
        if each.opcode != "scatter" or "unique_indices=true" in each.attributes:
            return False
        *_, combined = self._computations[each.callee("to_apply")].values()
        return each.arrays[0][0].startswith(("f", "bf")) and combined.opcode != "parameter"

    def _traffic(self, kernel: Instruction, scope: dict[str, Instruction]) -> float:
        if kernel.opcode != "fusion":
            # A library's second result is its workspace.
            written = kernel.arrays[:1] if kernel.opcode == "custom-call" else kernel.arrays
            read = sum(scope[name].bytes for name in kernel.operands)
            return read + kernel._replace(arrays=written).bytes
        fused = self._computations[kernel.callee("calls")]
        *_, root = fused.values()
        moved, needed = 0.0, Counter[str]()
        for name in root.operands if root.opcode == "tuple" else [root.name]:
            result = fused[name]
            while result.opcode == "bitcast":
                result = fused[result.operands[0]]
            if result.opcode in _UPDATES:
                update = fused[result.operands[_UPDATES[result.opcode]]]
                moved += min(update.bytes, result.bytes) * (1 + (result.opcode == "scatter"))
                needed.update({operand: fused[operand].elements for operand in result.operands[1:]})
            else:
                moved += result.bytes
                needed[result.name] += result.elements
        for each in reversed(fused.values()):
            if count := min(needed[each.name], each.elements):
                if each.opcode == "parameter":
                    moved += each.bytes * count / each.elements
                for name in each.operands:
                    needed[name] += fused[name].elements if each.opcode in _READS_ALL else count
        return moved
