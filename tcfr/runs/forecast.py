"""Compile a job for a GPU that is not here, and count what it would cost there."""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

from tcfr.cfr.hardware import Hardware, working_on
from tcfr.cfr.program_cost import Cost, Programs
from tcfr.cfr.targets import Target, absent_devices
from tcfr.errors import ConfigError
from tcfr.form.compiled import LoadedGame
from tcfr.runs.checks import Entry, checked_members, planned
from tcfr.runs.settings import RunSettings
from tcfr.runs.sweeps import Trial

JAX_SHARE = 0.75  # of a GPU's memory, which JAX takes unless it is told otherwise


class Forecast(NamedTuple):
    games: list[LoadedGame]
    cost: Cost  # of one iteration of every solve in the job, on one device
    regrets: int | None  # real ones, not padding; None where the method has no fixed table
    device_memory: int  # the most that XLA needs on one device
    memory_bytes: int | None  # tcfr's own estimate of that, where it makes one
    available: int
    cards: int  # that the largest program is shared among
    modules: list[str]  # the optimised HLO of each program that iterates


def forecast(
    entries: Sequence[Entry], trials: Sequence[Trial], run: RunSettings, target: Target
) -> Forecast:
    """Plan as a run would, on `run.cores` such cards, and compile the programs of each plan."""
    if run.device not in (None, "gpu"):
        raise ConfigError(f"run.device is {run.device}, so this job would not run on a GPU.")
    available = min(run.max_memory or target.memory, target.memory)
    available = available if run.max_memory else int(JAX_SHARE * available)
    hardware = Hardware(absent_devices(target, run.cores or 1), available)
    found: list[Programs] = []
    cards = []
    with working_on(hardware):
        members = list(checked_members(entries, trials, hardware).values())
        for plan, own in planned(members, hardware, run):
            for chunk in plan.chunks([member.problem for member in own]):
                problems = [member.problem for member in own[chunk]]
                trainer = plan.start(problems, [None] * len(problems))
                found.append(trainer.programs())
                cards.append(len(trainer.devices))
    regrets = [each.regrets for each in found if each.regrets is not None]
    estimates = [each.estimate for each in found if each.estimate is not None]
    return Forecast(
        list(dict.fromkeys(member.game for member in members)),
        reduce(Cost.plus, (each.cost for each in found)),
        sum(regrets) if regrets else None,
        max(each.memory for each in found),
        max(estimates, default=None),
        available,
        max(cards),
        list(dict.fromkeys(text for each in found for text in each.modules)),
    )
