"""Load and check every game of a job before any is solved."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

from tcfr.cfr.hardware import Hardware
from tcfr.cfr.resolution import confirmable
from tcfr.errors import ConfigError, TcfrError
from tcfr.form.compiled import LoadedGame
from tcfr.runs.methods import Method, Plan, method_named
from tcfr.runs.outline import Key
from tcfr.runs.settings import RunSettings
from tcfr.runs.sweeps import Trial, identity

T = TypeVar("T")

MAX_SOLVES = 2_000_000
READY_ROWS = 256  # later rows of a batch are shelved while they wait


class Entry(NamedTuple):
    """A game that is yet to be loaded."""

    where: str | None  # how an error names it; None outside a batch
    load: Callable[[], LoadedGame]


class Member(NamedTuple):
    """One setting on one game."""

    key: Key
    trial: Trial
    game: LoadedGame
    problem: Any  # the method's own
    target: float | None  # in payoff units

    @property
    def row(self) -> int | None:
        return self.key[0]

    @property
    def cap(self) -> int:
        return self.trial.solver.cap

    @property
    def method(self) -> Method:
        return method_named(self.trial.solver.method_name)

    @property
    def setting(self) -> dict[str, Any]:
        return self.method.setting(self.problem)


def checked_members(
    entries: Sequence[Entry], trials: Sequence[Trial], hardware: Hardware
) -> dict[Key, Member]:
    """The job's distinct members, in order."""
    if (count := len(entries) * len(trials)) > MAX_SOLVES:
        raise ConfigError(f"The job has {count:,} solves; the limit is {MAX_SOLVES:,}.")

    def members(row: int, entry: Entry) -> list[Member]:
        game, found = entry.load(), []
        for trial in trials:
            key = None if entry.where is None else row, identity(trial.swept)
            problem = method_named(trial.solver.method_name).problem(game, trial.solver, hardware)
            target = confirmable(game, trial.solver.target_for(game))
            found.append(Member(key, trial, game, problem, target))
        if row >= READY_ROWS:
            game.shelve()
        return found

    return {member.key: member for own in each_checked(entries, members) for member in own}


def planned(
    members: Sequence[Member], hardware: Hardware, run: RunSettings
) -> list[tuple[Plan, list[Member]]]:
    """Each plan, with the members that it runs."""
    plans = []
    for method in dict.fromkeys(member.method for member in members):
        own = [member for member in members if member.method is method]
        found = method.plans([member.problem for member in own], hardware, run)
        plans += [(plan, [own[index] for index in places]) for plan, places in found]
    return plans


def each_checked(entries: Sequence[Entry], check: Callable[[int, Entry], T]) -> list[T]:
    """What `check` gives for each row and entry. Raises one error that names every bad entry."""
    results = []
    faults: list[tuple[str, TcfrError]] = []
    for row, entry in enumerate(entries):
        try:
            results.append(check(row, entry))
        except TcfrError as error:
            if entry.where is None:
                raise
            faults.append((entry.where, error))
    if faults:
        kinds = {type(error) for _, error in faults}
        listed = [f"{where}: {error}" for where, error in faults]
        if len(faults) == len(entries) > 1 and len({str(error) for _, error in faults}) == 1:
            listed = [f"{faults[0][0]}, and every other: {faults[0][1]}"]
        summary = f"Nothing was solved: {len(faults):,} of the {len(entries):,} games cannot be."
        raise (kinds.pop() if len(kinds) == 1 else ConfigError)("\n".join([summary, *listed]))
    return results
