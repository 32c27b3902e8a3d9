"""A simulator as a `Game`, to be played one move at a time on the host."""

from typing import Any, NamedTuple

import numpy as np

from tcfr.form.probing import Seen
from tcfr.form.unfolded import key_name
from tcfr.game.hooks import HasScene, HasWords, NamesInfosets, offers
from tcfr.sampling.simulation import Simulation


class Position(NamedTuple):
    state: Any
    seen: Seen  # of this one state


class Stepped:
    def __init__(self, simulation: Simulation) -> None:
        self._probe, self._simulator = simulation.probe, simulation.probe.simulator
        self.num_players = simulation.game.num_players
        self._names = simulation.action_names
        if offers(drawn := self._simulator, HasScene):
            self.scene = lambda position: drawn.scene(position.state)
        if offers(self._simulator, HasWords):
            self.in_words = self._simulator.in_words

    def _position(self, states: Any) -> Position:
        seen = self._probe.see(states, np.zeros(1))
        return Position(self._probe.rows(states, 0), self._probe.rows(seen, 0))

    def initial_state(self) -> Position:
        return self._position(self._probe.start(1))

    def player(self, position: Position) -> int:
        return int(position.seen.player)

    def actions(self, position: Position) -> list[int]:
        return list(np.flatnonzero(position.seen.legal).tolist())

    def chance_outcomes(self, position: Position) -> list[tuple[int, float]]:
        return [(n, p) for n, p in enumerate(position.seen.probabilities.tolist()) if p > 0]

    def next_state(self, position: Position, action: int) -> Position:
        states = self._probe.rows(position.state, np.newaxis)
        return self._position(self._probe.step(states, np.array([action])))

    def infoset(self, position: Position) -> str:
        if offers(self._simulator, NamesInfosets):
            return str(self._simulator.infoset_name(position.state))
        return key_name(int(position.seen.keys))

    def payoffs(self, position: Position) -> list[float]:
        return list(position.seen.payoffs.tolist())

    def action_name(self, position: Position, action: int) -> str:
        return self._names(position.state, [action])[0]
