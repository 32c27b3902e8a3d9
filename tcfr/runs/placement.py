"""When no device is named, keep a job that is too small for a GPU on the CPU."""

from collections.abc import Sequence
from typing import NamedTuple

import jax

from tcfr.form.compiled import CompiledGame, LoadedGame
from tcfr.runs.settings import RunSettings
from tcfr.runs.sweeps import SweepSetting
from tcfr.runs.tasks import GameSource
from tcfr.runtime import hosts
from tcfr.runtime.hardware import Hardware, find_hardware, own_cpu, working_on

# Of a general game's `data_bytes`. Below it a CPU finishes an iteration before a GPU has launched
# its kernels. Leduc has 0.23 MB, and liar's dice 4.9 MB.
_LEAST_GPU_BYTES = 1e6
_TOO_SMALL = "the game is too small to gain from the GPU"


class JobHardware(NamedTuple):
    sources: Sequence[GameSource]  # which do not load a game again
    hardware: Hardware
    reason: str | None = None  # why that is not the default hardware


def place_job(
    sources: Sequence[GameSource],
    settings: Sequence[SweepSetting],
    run: RunSettings,
    default: Hardware,
) -> JobHardware:
    """Only one exact solve of a general game is moved, and only in a job of one process."""
    (source, *_), ((solver, swept), *_) = sources, settings
    is_lone = source.where is None and swept is None and hosts.is_alone()
    is_named = run.device is not None or jax.default_device.value is not None
    may_move = default.platform == "gpu" and is_lone and not is_named
    if not may_move or solver.method_name != "cfr" or own_cpu() is None:
        return JobHardware(sources, default)
    with working_on(default):
        game = source.load()
    loaded = [source._replace(load=lambda: game)]
    if not _is_small(game):
        return JobHardware(loaded, default)
    cpu = find_hardware("cpu", run.cores, run.max_memory, run.kernel)
    return JobHardware(loaded, cpu, _TOO_SMALL)


def _is_small(game: LoadedGame) -> bool:
    if not isinstance(game, CompiledGame) or game.has_hands:
        return False
    return game.data_bytes(game.sizes("cpu"), 4) < _LEAST_GPU_BYTES
