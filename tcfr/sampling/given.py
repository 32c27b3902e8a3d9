"""Turn whatever a user gives as a policy into a strategy on the device."""

import inspect
from typing import Any

import jax
import numpy as np

from tcfr.cfr.policy import Policy, as_policy, unwrapped
from tcfr.errors import PolicyError, cause_of, suggest
from tcfr.form.batched import Static
from tcfr.form.probing import BLOCK
from tcfr.game.hooks import HasStrategies, offers
from tcfr.game.protocol import TERMINAL
from tcfr.sampling.policy import StatePolicy
from tcfr.sampling.simulation import Simulation
from tcfr.sampling.strategies import ByFunction, ByTable, Greedy, Uniform

_UNIFORM = ("uniform", "random")


def as_strategy(simulation: Simulation, given: Any) -> Any:
    """See `head_to_head` for the forms that `given` may take."""
    simulator, given = simulation.simulator.one, unwrapped(given)
    if isinstance(given, str):
        own, name = (
            simulator.strategies if offers(simulator, HasStrategies) else {},
            given.strip().lower(),
        )
        if name not in (*_UNIFORM, *own):
            raise PolicyError(f"There is no policy {given!r}. {suggest(name, [*_UNIFORM, *own])}")
        return Uniform() if name in _UNIFORM else ByFunction(Static(own[name]))
    if isinstance(given, StatePolicy):
        given.checked_against(simulation.game)
        return given.strategy(simulation)
    if isinstance(given, Greedy | ByTable):
        return given
    if callable(given) and len(inspect.signature(given).parameters) == 1:
        _check_function(simulation, given)
        return ByFunction(Static(given))
    if simulation.named is None:
        kind = "the policy of another game" if isinstance(given, Policy) else f"{given!r:.80}"
        raise PolicyError(
            f"{simulation.game.name} takes a solution or a policy of its own, a name such as "
            f"'random', or a function of a state; not {kind}."
        )
    weights = simulation.by_row(as_policy(simulation.named, given).weights)
    return ByTable(simulation.index(simulation.known_keys), weights / max(weights.max(), 1e-300))


def _check_function(simulation: Simulation, function: Any) -> None:
    first = simulation.simulator.one.initial_state
    try:
        shape = jax.eval_shape(lambda: jax.numpy.asarray(function(first()))).shape
    except Exception as error:
        raise PolicyError(f"The policy fails under jit: {cause_of(error)}") from error
    if shape != (simulation.num_actions,):
        raise PolicyError(
            f"The policy must give a weight for each of {simulation.num_actions} actions, not an "
            f"array of shape {list(shape)}."
        )
    probe, generator = simulation.probe, np.random.default_rng(0)
    states, weigh = (
        probe.start(BLOCK),
        jax.jit(jax.vmap(lambda own: jax.numpy.asarray(function(own)))),
    )
    going = np.ones(BLOCK, bool)
    while going.any():
        seen = probe.see(states, np.zeros(BLOCK), going)
        going &= seen.player != TERMINAL
        weights = np.where(seen.legal, weigh(states), 0)
        is_sound = np.isfinite(weights).all(1) & (weights >= 0).all(1) & weights.any(1)
        for lane in np.flatnonzero(going & (seen.player >= 0) & ~is_sound)[:1]:
            raise PolicyError(
                f"The policy gives the legal actions the weights {weights[lane][seen.legal[lane]]}."
                " They must be finite, not negative, and not all zero."
            )
        states = probe.step(states, np.argmax(seen.moves * generator.random(seen.moves.shape), 1))
