"""Grade a policy by playing it: against another, and against a responder."""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from tcfr.cfr.estimates import Estimate, estimate
from tcfr.cfr.hardware import Hardware, find_hardware, own_device, precision
from tcfr.cfr.memory import exhaustion_explained
from tcfr.cfr.policy import PlaysOnHost, Policy, unwrapped
from tcfr.cfr.variants import LinearCFR
from tcfr.errors import ConfigError, PolicyError, whole_number
from tcfr.form.loading import open_game
from tcfr.game.hooks import offers
from tcfr.sampling.driver import Learner, Sampler, first_tables
from tcfr.sampling.given import as_strategy
from tcfr.sampling.play import NO_SEAT, Agent, Plain, Table
from tcfr.sampling.room import Budget
from tcfr.sampling.scheme import Knobs, Scheme, tiled
from tcfr.sampling.simulation import Simulation, simulation_of
from tcfr.sampling.strategies import ByTable, Greedy, Uniform

_EXPLORATION = 0.6
_MATCH_DEALS = 100_000
_WINNINGS = "what the first policy wins in a game"
LOWER_BOUND = "a lower bound on what a best response gains"


class Dealing(NamedTuple):
    deals: int
    seed: int
    confidence: float


def dealing(deals: Any, seed: Any, confidence: Any) -> Dealing:
    if not (isinstance(confidence, Real) and 0 < float(confidence) < 1):
        raise ConfigError(f"confidence must be over 0 and under 1, not {confidence!r}.")
    return Dealing(
        whole_number("deals", deals, 30, 10**9, ConfigError),
        whole_number("seed", seed, -(2**63), 2**64 - 1, ConfigError),
        float(confidence),
    )


def seats_of(simulation: Simulation, player: int | None) -> Sequence[int]:
    players = simulation.game.num_players
    if player is None:
        return range(players)
    return [whole_number("player", player, 0, players - 1, PolicyError)]


@exhaustion_explained()
def head_to_head(
    game: Any,
    policy: Any,
    opponent: Any,
    *,
    deals: int | None = None,
    seed: int = 0,
    confidence: float = 0.95,
) -> Estimate:
    """What `policy` wins in a game. Each deal is played once with it in each seat.

    Args:
      policy, opponent: anything that `evaluate` takes; a solution of a game too large for that;
        `"random"`; the name of one of the simulator's own `strategies`; or a JAX function from a
        state of the game's simulator to a weight for each action.
      deals: by default 100,000, or fewer where an agent plays.
    """
    how = dealing(_MATCH_DEALS if deals is None else deals, seed, confidence)
    loaded = open_game(game)
    sides = [unwrapped(each) for each in (policy, opponent)]
    for on_host in (each for each in sides if offers(each, PlaysOnHost)):
        samples = on_host.winnings(loaded, sides, deals and how.deals, how.seed)
        return estimate(samples, how.confidence, _WINNINGS, loaded.payoff_limits)
    simulation = simulation_of(loaded)
    with precision("float32"):
        hero, others = (as_strategy(simulation, each) for each in (policy, opponent))
        table = Table(simulation.simulator, Plain(hero), others, own_device())
        won = [table.payoffs(s, how.deals, how.seed)[:, s] for s in seats_of(simulation, None)]
    samples = np.mean(won, axis=0) + simulation.offsets.mean()
    return estimate(samples, how.confidence, _WINNINGS)


def gains(table: Table, seats: Sequence[int], how: Dealing, responder: str) -> tuple[Estimate, Any]:
    """What the table's hero gains over the others' strategy, and that strategy's own values."""
    usual = table.payoffs(NO_SEAT, how.deals, how.seed)
    gained = [table.payoffs(seat, how.deals, how.seed)[:, seat] - usual[:, seat] for seat in seats]
    label = f"{LOWER_BOUND}, by {responder}"
    return estimate(np.mean(gained, axis=0), how.confidence, label), usual.mean(0)


class Lessons(NamedTuple):
    sampling: str
    iterations: int
    traversals: int
    seed: int


def pupil(
    simulation: Simulation, fixed: Any, lessons: Lessons, dtype: str, on: Hardware
) -> Sampler:
    """Each player is to learn a response, while the others play `fixed`."""
    device = on.devices[0]
    scheme = Scheme(lessons.sampling, lessons.traversals, 0, responds=True)
    scheme = tiled(scheme, simulation.simulator, device.platform)
    start = first_tables(simulation, scheme, lessons.seed, dtype)
    learner = Learner(LinearCFR(), Knobs(_EXPLORATION, 0, 0, 0), lessons.iterations, start)
    with precision(dtype):
        budget = Budget(simulation, scheme, on.memory, None)
    return Sampler(budget, [learner], (device,), fixed)


def responder_of(taught: Sampler, fixed: Any) -> Greedy:
    tables = taught.tables(0)
    return Greedy(ByTable(tables.lookup, tables.regrets), fixed)


@exhaustion_explained()
def sampled_best_response(
    game: Any,
    policy: Any,
    player: int | None = None,
    *,
    sampling: str = "external",
    iterations: int = 200,
    traversals: int = 1024,
    deals: int = 100_000,
    seed: int = 0,
    confidence: float = 0.95,
) -> Estimate:
    """A lower bound on what a best response to `policy` gains: a learnt one, on fresh deals.

    Args:
      policy: as for `head_to_head`.
      player: the one who responds. By default each does, and the mean bounds NashConv / players.
      sampling, iterations, traversals: how the responder learns. A long game needs `"outcome"`.
    """
    how, simulation = dealing(deals, seed, confidence), simulation_of(open_game(game))
    seats = seats_of(simulation, player)
    if sampling not in ("external", "outcome", "chance"):
        raise ConfigError(f"sampling must be external, outcome or chance, not {sampling!r}.")
    iterations = whole_number("iterations", iterations, 1, 2**31 - 1, ConfigError)
    traversals = whole_number("traversals", traversals, 1, 2**24, ConfigError)
    on = Hardware((own_device(),), find_hardware().memory)
    with precision("float32"):
        fixed = as_strategy(simulation, policy)
        lessons = Lessons(sampling, iterations, traversals, how.seed)
        taught = pupil(simulation, fixed, lessons, "float32", on)
        for done in range(0, iterations, 16):  # so that Ctrl-C is heard
            taught.advance([min(16, iterations - done)])
        greedy = responder_of(taught, fixed)
        hero: Agent = Plain(greedy)
        table = Table(simulation.simulator, hero, fixed, on.devices[0])
        found, _ = gains(table, seats, how, "a sampled best response")
    return replace(found, responder=_named(simulation, greedy) or greedy)


def _named(simulation: Simulation, greedy: Greedy) -> Policy | None:
    """The responder as a policy that `evaluate` takes, where there is such a thing."""
    game, otherwise = simulation.named, greedy.otherwise
    if game is None or not isinstance(otherwise, ByTable | Uniform):
        return None
    regrets = np.asarray(greedy.regrets.weights)
    best = (regrets > 0) & (regrets == regrets.max(1, keepdims=True))
    weights = np.where(
        best.any(1, keepdims=True), best, otherwise.weights if isinstance(otherwise, ByTable) else 0
    )
    return Policy(game.names, simulation.by_sequence(weights))
