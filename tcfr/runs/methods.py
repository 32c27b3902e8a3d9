"""Ways to train, found through the `tcfr.methods` entry points.

One job and one loop give each of them batches, sweeps, progress, checkpoints and signals.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from importlib.metadata import entry_points
from typing import Any, NamedTuple, Protocol

from tcfr.cfr.evaluation import Evaluation
from tcfr.cfr.hardware import Hardware
from tcfr.cfr.program_cost import Programs
from tcfr.cfr.stopwatch import Stopwatch
from tcfr.errors import ConfigError, suggest
from tcfr.runs.contents import Contents, Packed
from tcfr.runs.settings import RunSettings, SolverSettings


class Trainer(Protocol):
    """Trains one or more members side by side. Blocks of iterations may be cut anywhere."""

    iterations: list[int]
    clock: Stopwatch
    devices: tuple[Any, ...]
    evaluates_rarely: bool  # an evaluation costs as much as many iterations

    @property
    def state_bytes(self) -> int:
        """About how much a save would write."""

    def advance(self, counts: Sequence[int]) -> None:
        """Run each member for its count of iterations."""

    def evaluate(self, members: Sequence[int]) -> list[Evaluation]: ...

    def status(self) -> str:
        """A line for the progress display, or nothing. Every process must ask."""

    def programs(self) -> Programs:
        """What it has compiled. Of a trainer on absent devices, nothing else may be asked."""

    def result(self, member: int, *, own: bool) -> tuple[Contents, dict[str, Any]]:
        """What a member has learnt, and its solution's details.

        Args:
          own: share no memory with the other members.
        """


class Plan(Protocol):
    """How to run problems that are alike."""

    def chunks(self, problems: Sequence[Any]) -> Iterator[slice]:
        """Cut `problems` into runs that one trainer takes."""

    def start(self, problems: Sequence[Any], saved: Sequence[Contents | None]) -> Trainer: ...


class OneByOne(NamedTuple):
    """A `Plan` that gives each problem a trainer of its own, from the problem and what is saved."""

    trainer: Callable[[Any, Any], Trainer]

    def chunks(self, problems: Sequence[Any]) -> Iterator[slice]:
        return (slice(first, first + 1) for first in range(len(problems)))

    def start(self, problems: Sequence[Any], saved: Sequence[Contents | None]) -> Trainer:
        return self.trainer(problems[0], saved[0])

    def for_all(self, problems: Sequence[Any]) -> list[tuple[Plan, list[int]]]:
        return [(self, list(range(len(problems))))]


class Method(Protocol):
    settings: type[SolverSettings]  # the keys of its `[solver]` table

    def problem(self, game: Any, solver: Any, hardware: Hardware) -> Any:
        """Check that `game` can be solved so. Only this method reads what it returns."""

    def setting(self, problem: Any) -> dict[str, Any]:
        """All that decides the result, as plain data. A run resumes only under the same."""

    def plans(
        self, problems: Sequence[Any], hardware: Hardware, run: RunSettings
    ) -> Sequence[tuple[Plan, list[int]]]:
        """Group `problems`. Each plan comes with the places of its own."""

    def unpack(self, packed: Packed) -> Contents:
        """The inverse of `Contents.pack`."""


@cache
def method_named(name: str) -> Method:
    entries = entry_points(group="tcfr.methods")
    if name not in entries.names:
        raise ConfigError(f"Unknown method {name!r}. {suggest(name, sorted(entries.names))}")
    method: Method = entries[name].load()()
    return method


def solver_settings(
    table: Mapping[str, Any], prefix: str = "", also_known: Iterable[str] = ()
) -> SolverSettings:
    """A `[solver]` table, checked by the method that it chooses."""
    name = str(table.get("method", "cfr")).strip().lower()
    if name == "sampled":  # which is `cfr` with sampling
        name, table = "cfr", {"sampling": "external", **table}
    settings = method_named(name).settings
    for key in table.keys() - settings.model_fields.keys():
        methods = sorted(entry_points(group="tcfr.methods").names)
        if owners := [own for own in methods if key in method_named(own).settings.model_fields]:
            raise ConfigError(
                f"Unknown key {prefix}{key} for the method {name}. It needs method = "
                f"{' or '.join(map(repr, owners))}."
            )
        if also_known:
            known = [*settings.model_fields, *also_known]
            raise ConfigError(f"Unknown key {prefix}{key}. {suggest(key, known)}")
    return settings.checked({**table, "method": name}, prefix)
