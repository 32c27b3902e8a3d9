"""The average networks as a policy."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import jax
import numpy as np
from jax import Array

from tcfr.cfr.policy import Policy
from tcfr.deep.iteration import TrainState, initialiser
from tcfr.deep.networks import ByNetwork, Model, model_for
from tcfr.deep.stored import check_network_given, restored
from tcfr.form.compiled import LoadedGame
from tcfr.form.layout import Floats
from tcfr.mccfr.policy import StatePolicy
from tcfr.mccfr.simulation import Simulation
from tcfr.runs.artifacts import NamedTables
from tcfr.runtime.xla import PyTree
from tcfr.simulators.batched import Batched


@partial(jax.jit, static_argnums=0)
def answers(
    model: Model, simulator: Batched, advantages: PyTree, smoothed: PyTree, states: PyTree
) -> tuple[Array, Array]:
    """`[T, A]` each: the average strategy, and the advantages in the networks' unit."""
    strategy = ByNetwork(model, smoothed)(simulator, states)
    return strategy.T, model.advantages(advantages, simulator, states, simulator.players(states)).T


class NetworkPolicy(StatePolicy):
    _public = "with_network"

    def __init__(
        self,
        arrays: Mapping[str, Any],
        about: Mapping[str, Any],
        game: LoadedGame | None,
        network: Any,
    ) -> None:
        super().__init__(about, game)
        self._arrays, self._network = arrays, network
        self._built: tuple[Model, TrainState] | None = None

    def with_network(self, network: Any) -> "NetworkPolicy":
        """A saved run holds no code, so one with its own flax module must be given that again."""
        return NetworkPolicy(self._arrays, self._about, self._game, network)

    def _networks(self, simulation: Simulation) -> tuple[Model, TrainState]:
        about = self._about
        check_network_given(about, self._network)
        if self._built is None:
            model = model_for(
                simulation.simulator, self._network, about["hidden"], about["per_round"]
            )
            template = jax.eval_shape(initialiser(model), np.zeros(2, np.uint32))
            self._built = model, restored(template, self._arrays)
        return self._built

    def weights_at(self, simulation: Simulation, states: PyTree, key: int) -> tuple[Floats, Floats]:
        model, train_state = self._networks(simulation)
        both = train_state.advantages.parameters, train_state.smoothed
        strategy, advantages = jax.device_get(answers(model, simulation.simulator, *both, states))
        return strategy[0], advantages[0] * self._about["unit"]

    def strategy(self, simulation: Simulation) -> ByNetwork:
        model, train_state = self._networks(simulation)
        return ByNetwork(model, train_state.smoothed)

    def __repr__(self) -> str:
        return f"<tcfr network policy for {self.num_players} players>"


class NamedNetworkPolicy(Policy):
    """For an enumerated game: `at` needs neither the game nor the network, and `at_state` both."""

    _public = "at_state with_network"

    def __init__(self, named: NamedTables, networks: NetworkPolicy) -> None:
        super().__init__(named.names, named.state.averages)
        self._named, self._networks, self.at_state = named, networks, networks.at_state

    def with_network(self, network: Any) -> "NamedNetworkPolicy":
        return NamedNetworkPolicy(self._named, self._networks.with_network(network))
