"""The method `sampled`: check a setting of Monte Carlo CFR, and plan its runs."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from tcfr.cfr.hardware import Hardware, precision
from tcfr.cfr.variants import DCFR, VARIANTS, Variant
from tcfr.errors import ConfigError
from tcfr.form.compiled import LoadedGame
from tcfr.runs.settings import SAMPLING_KEYS, RunSettings, SolverSettings
from tcfr.sampling.contents import SampledContents
from tcfr.sampling.driver import Learner, first_tables
from tcfr.sampling.room import Budget
from tcfr.sampling.scheme import Knobs, Scheme, tiled
from tcfr.sampling.simulation import check_can_be_sampled, check_target, simulation_of
from tcfr.sampling.trainer import SampledTrainer

# docs/performance.md has the comparisons.
_DEFAULT_VARIANT = DCFR(alpha=1.5, beta=0.5, gamma=1)
_TRAVERSALS = {"external": 1024, "outcome": 4096, "chance": 256}
_ACCELERATOR_FACTOR = 16  # times as many traversals fill its tiles
_DEFAULTS = {"chance_samples": 1, "ensemble": 1, "baselines": False, "exploration": 0.6}
_PRUNING: dict[str | None, dict[str, float]] = {
    None: {},
    "regret": {"prune_after": 5, "prune_probability": 0.8},
    "probabilistic": {"prune_after": 10, "prune_probability": 0.95, "prune_threshold": 10.0},
}
_MOST_WALKERS = 2**26


class Problem(NamedTuple):
    game: LoadedGame
    variant: Variant
    solver: SolverSettings
    chosen: dict[str, Any]  # the keys of sampling that apply, with defaults filled in

    def scheme(self) -> Scheme:
        fixed = {key: self.chosen[key] for key in Scheme._fields if key in self.chosen}
        return Scheme(tile=0, simultaneous=not self.variant.alternating, **fixed)


def _chosen(solver: SolverSettings, variant: Variant, hardware: Hardware) -> dict[str, Any]:
    if variant.predictive:
        plain = ", ".join(name for name, kind in VARIANTS.items() if not kind.predictive)
        raise ConfigError(
            f"{variant.name} cannot be sampled: it expects the last regret again, and a sampled "
            f"one is mostly noise. Choose from {plain}."
        )
    if solver.pruning and variant.is_floored:
        raise ConfigError(
            f"Pruning needs unfloored regrets, and {variant.name} floors them at zero. Choose "
            "cfr, linear or dcfr."
        )
    assert solver.sampling is not None
    traversals = _TRAVERSALS[solver.sampling]
    if hardware.is_accelerated:  # an ensemble's members share the tiles
        traversals *= max(_ACCELERATOR_FACTOR // (solver.ensemble or 1), 1)
    usual = _DEFAULTS | _PRUNING[solver.pruning] | {"traversals": traversals}
    chosen = {}
    for key in SAMPLING_KEYS:
        given = getattr(solver, key)
        if given is not None and given is not False and (lack := solver.lack_for(key)):
            raise ConfigError(f"{key} is set, but it {lack}.")
        if (
            not solver.lack_for(key)
            and (value := usual.get(key) if given is None else given) is not None
        ):
            chosen[key] = value
    return {"sampling": solver.sampling} | chosen


class Plan(NamedTuple):
    """For problems of one game and one program. Each device takes one at a time."""

    hardware: Hardware
    deals: int | None

    def chunks(self, problems: Sequence[Problem]) -> Iterator[slice]:
        width = len(self.hardware.devices)
        return (slice(first, first + width) for first in range(0, len(problems), width))

    def start(self, problems: Sequence[Problem], saved: Sequence[Any]) -> SampledTrainer:
        first, simulation = problems[0], simulation_of(problems[0].game)
        scheme = tiled(first.scheme(), simulation.simulator, self.hardware.platform)
        learners = [
            Learner(
                problem.variant,
                Knobs(*(problem.chosen.get(key, 0) for key in Knobs._fields)),
                problem.solver.cap,
                own.tables
                if own
                else first_tables(simulation, scheme, problem.solver.seed, first.solver.dtype),
            )
            for problem, own in zip(problems, saved, strict=True)
        ]
        with precision(first.solver.dtype):
            budget = Budget(simulation, scheme, self.hardware.memory, first.solver.capacity)
        return SampledTrainer(budget, learners, self.hardware.devices, self.deals)


class Sampled:
    settings = SolverSettings
    unpack = staticmethod(SampledContents.unpack)

    def problem(self, game: LoadedGame, solver: SolverSettings, hardware: Hardware) -> Problem:
        check_can_be_sampled(game)
        game.check_precision(solver.dtype)
        variant = solver.variant_from(_DEFAULT_VARIANT)
        chosen = _chosen(solver, variant, hardware)
        if chosen["ensemble"] > 1 and not game.has_exploitability:
            raise ConfigError(
                "An ensemble's average is sound only in a two-player constant-sum game: elsewhere "
                "its members may near different equilibria, whose mixture is none. Sweep the seed "
                "to get each run apart."
            )
        if chosen["traversals"] * chosen["ensemble"] * game.num_players > _MOST_WALKERS:
            raise ConfigError(f"traversals x ensemble x players must be at most {_MOST_WALKERS:,}.")
        check_target(game, solver.target)
        return Problem(game, variant, solver, chosen)

    def setting(self, problem: Problem) -> dict[str, Any]:
        chosen = {key: value for key, value in problem.chosen.items() if key != "capacity"}
        solver = problem.solver
        return problem.variant.setting() | chosen | {"seed": solver.seed, "dtype": solver.dtype}

    def plans(
        self, problems: Sequence[Problem], hardware: Hardware, run: RunSettings
    ) -> list[tuple[Plan, list[int]]]:
        alike: dict[Any, list[int]] = defaultdict(list)
        for place, problem in enumerate(problems):
            solver = problem.solver
            program = problem.scheme(), solver.dtype, solver.capacity
            alike[problem.game, program].append(place)
        plans = []
        for places in alike.values():
            crew = hardware.crew(len(places))
            # A budget counts each table twice, and the host holds one of the two.
            share = hardware.memory // (len(crew) if hardware.platform == "cpu" else 1)
            if hardware.host is not None:
                share = min(share, 2 * hardware.host // len(crew))
            plans.append((Plan(Hardware(crew, share), run.evaluate_deals), places))
        return plans
