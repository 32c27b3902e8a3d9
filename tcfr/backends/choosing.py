"""Choose the back end for a problem. Nothing else knows which back ends there are."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache

from tcfr.backends.backend import Backend, ByPlayer, PlannedGroup
from tcfr.backends.cpu.backend import CpuBackend
from tcfr.backends.cpu.library import Library, library
from tcfr.backends.cpu.stage_values import values_of_tables
from tcfr.backends.cuda.backend import CudaBackend
from tcfr.backends.native import NativeBackend
from tcfr.backends.xla.backend import XlaBackend, XlaPlan
from tcfr.backends.xla.shapes import BatchShape
from tcfr.cfr.problem import ExactProblem
from tcfr.errors import ConfigError
from tcfr.form.compiled import HostTables
from tcfr.form.ranges import RangeForm
from tcfr.runtime.hardware import Hardware, own_cpu

_KERNELS: tuple[type[NativeBackend], ...] = CpuBackend, CudaBackend


def choose_backend(problem: ExactProblem, hardware: Hardware) -> type[Backend]:
    """A native kernel where one can solve, and else XLA; or an error, if one was asked for."""
    if hardware.kernel == "jax":
        return XlaBackend
    kernel = next((kernel for kernel in _KERNELS if kernel.runs_on(hardware)), None)
    reason = (
        kernel.unsupported_reason(problem) if kernel else "it runs on a CPU or an NVIDIA GPU only"
    )
    if kernel and reason is None:
        if (reason := kernel.load_failure(hardware)) is None:
            return kernel
        if hardware.kernel == "auto":
            _warn_once(reason)
    if hardware.kernel == "native":
        raise ConfigError(f'kernel is "native", but {reason}. Use "auto" or "jax".')
    return XlaBackend


@cache
def _warn_once(cause: str) -> None:
    warnings.warn(
        f"Hold'em runs several times slower without tcfr's native kernel, and {cause}. "
        'To do without it, set kernel = "jax".',
        stacklevel=1,
    )


def plan_problems(
    problems: Sequence[ExactProblem],
    hardware: Hardware,
    *,
    counts: Sequence[int] | None = None,
    shape: BatchShape | None = None,
) -> list[PlannedGroup]:
    """Group `problems`, each of which fits in memory alone, by back end and by plan.

    Args:
      counts: as for `Backend.bulk_plans`.
      shape: one that every game fits, for those that are left to XLA.
    """
    by_backend, groups = defaultdict(list), list[PlannedGroup]()
    for index, problem in enumerate(problems):
        by_backend[choose_backend(problem, hardware)].append(index)
    if shape and XlaBackend in by_backend:
        groups.append((XlaPlan(shape), by_backend.pop(XlaBackend)))
    for backend, indices in by_backend.items():
        chosen = [problems[index] for index in indices]
        if counts is None:
            plans = backend.plans(chosen, hardware)
        else:
            plans = backend.bulk_plans(chosen, [counts[index] for index in indices], hardware)
        groups += [(plan, [indices[place] for place in places]) for plan, places in plans]
    return sorted(groups, key=lambda group: group[1][0])


def host_stage_values(
    form: Callable[[], RangeForm], tables: HostTables, responds: bool
) -> ByPlayer | None:
    """`Backend.stage_values` of tables that no back end holds. None without the CPU kernel."""
    if (cpu := own_cpu()) is None or not isinstance(kernel := library(), Library):
        return None
    return values_of_tables(kernel, form(), tables, cpu, responds)
