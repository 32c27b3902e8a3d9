"""Rules as users write them. Configs in the tests name this file too."""

from dataclasses import dataclass

import jax.numpy as jnp

import tcfr


@dataclass(frozen=True)
class RegretMatchingPlus(tcfr.RegretMinimizer):
    gamma: float = 1.0

    def init(self, infosets):
        return infosets.zeros()

    def strategy(self, state, infosets):
        return infosets.normalize(state)

    def update(self, state, feedback, infosets):
        return jnp.maximum(state + feedback.regrets, 0)


@dataclass(frozen=True)
class Weights(tcfr.RegretMinimizer):
    """Hedge again, with a state that is a dict, does not start at zero, and would give 0 / 0."""

    eta: float = 1.0

    def init(self, infosets):
        return {"weights": infosets.zeros() + 1, "unused": infosets.zeros()}

    def strategy(self, state, infosets):
        return state["weights"] / infosets.sum(state["weights"])

    def update(self, state, feedback, infosets):
        weights = state["weights"] * jnp.exp(self.eta * feedback.values)
        return state | {"weights": weights / infosets.max(weights)}


@dataclass(frozen=True)
class Recorder(tcfr.RegretMinimizer):
    """Plays uniformly, and keeps its last feedback."""

    def init(self, infosets):
        names = "iteration strategy values regrets own_reach others_reach"
        return dict.fromkeys(names.split(), infosets.zeros())

    def strategy(self, state, infosets):
        return infosets.normalize(0)

    def update(self, state, feedback, infosets):
        return {name: infosets.zeros() + getattr(feedback, name) for name in state}
