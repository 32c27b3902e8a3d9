"""Check that what a run folder holds is the job that was asked for, and take it up."""

import math
import reprlib
import warnings
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from tcfr.cfr.hardware import Hardware
from tcfr.errors import RunError
from tcfr.runs.checkpoint import Checkpoint
from tcfr.runs.checks import Member
from tcfr.runs.outline import Key, Outline, key_of
from tcfr.runs.solution import Solution, StopReason, jsonable


def as_begun(
    saved: Checkpoint, members: Mapping[Key, Member], hardware: Hardware
) -> dict[Key, Member]:
    """Those members that were begun on another kind of device, or with other memory free."""
    changed = {}
    for solution in saved.solutions:
        if (member := members.get(key_of(solution))) is None:
            continue
        solver = member.trial.solver
        while (begun := solver.as_begun(solution.setting, member.setting)) is not solver:
            solver, problem = begun, member.method.problem(member.game, begun, hardware)
            member = changed[member.key] = member._replace(problem=problem)
    return changed


def taken_up(
    saved: Checkpoint, outline: Outline, members: Mapping[Key, Member], folder: Path
) -> dict[Key, Solution]:
    """The saved solutions. Those that need no more iterations have that as their stop reason."""

    def refusal(held: str) -> RunError:
        return RunError(
            f"{folder} holds {held}. Nothing was changed: choose another folder, or delete this "
            "one to start again."
        )

    if saved.outline.kind != outline.kind:
        raise refusal(saved.outline.kind)
    if (saved.outline.batch_size or 0) > (outline.batch_size or 0):
        raise refusal(f"a batch of {saved.outline.batch_size} games, not {outline.batch_size}")
    solutions = {}
    for solution in saved.solutions:
        member = members.get(key_of(solution))
        if member is None:
            raise refusal(f"a setting that this sweep lacks ({solution.swept})")
        game, where = member.game, "" if member.row is None else f" in row {member.row}"
        if solution.game_hash != game.content_hash:
            difference = _difference(solution.config["game"], game.source)
            raise refusal(f"another game{where} ({difference or 'its rules differ'})")
        if difference := _difference(solution.setting, member.setting):
            raise refusal(f"another solver setting{where} ({difference})")
        solutions[key_of(solution)] = replace(solution, stop_reason=_stop_reason(solution, member))
    if outline.sweep and any(_is_past_goal(s, members[key]) for key, s in solutions.items()):
        warnings.warn(
            f"Some settings in {folder} have already run past this sweep's target or iterations, "
            "so its ranking does not compare like with like. For that, use a new folder.",
            stacklevel=1,
        )
    return solutions


def _is_past_goal(solution: Solution, member: Member) -> bool:
    least = min(
        (p.nash_conv for p in solution.history[:-1] if p.nash_conv is not None), default=math.inf
    )
    met_earlier = member.target is not None and least / len(solution.values) <= member.target
    return met_earlier or solution.iterations > member.cap


def _stop_reason(solution: Solution, member: Member) -> StopReason:
    at_cap = solution.iterations >= member.cap
    # A save made between two evaluations is not where an uninterrupted run would have stopped.
    on_schedule = bool(solution.history) and solution.history[-1].iteration == solution.iterations
    if solution.meets(member.target) and (on_schedule or at_cap):
        return "target"
    return "iterations" if at_cap else "interrupted"


def _difference(saved: Any, asked: Any) -> str:
    """The first key in which two tables differ, in words; empty if there is none."""
    saved, asked = jsonable(saved), jsonable(asked)
    for key in {**saved, **asked}:
        if saved.get(key) != asked.get(key):
            old, new = (reprlib.repr(t[key]) if key in t else "not set" for t in (saved, asked))
            return f"{key} is {old} there, and {new} here"
    return ""
