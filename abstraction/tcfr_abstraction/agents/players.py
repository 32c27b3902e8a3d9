"""The sides of a match on the host: an agent, or any other policy of its game."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import jax
import numpy as np
from jax import Array

from tcfr.form.layout import Floats
from tcfr.mccfr.dealing import identity_of
from tcfr.mccfr.play import Strategy
from tcfr.mccfr.policy import as_strategy
from tcfr.mccfr.simulation import simulation_of
from tcfr.runtime.hardware import precision
from tcfr.runtime.xla import PyTree, map_leaves
from tcfr.simulators.batched import Batched
from tcfr_abstraction.agents.table import HandsGame, HandState
from tcfr_games.holdem.betting.rules import total_of
from tcfr_games.holdem.cards.deck import NUM_HANDS, Cards, hand_index
from tcfr_games.holdem.simulator.rules import CALL, FOLD


class Seated(Protocol):
    """An agent at one point of a hand, with every holding at once."""

    def strategy(self) -> dict[str, Floats]:
        """The probability of each action, for each of the 1,326 hands."""

    def after(self, event: str | Cards) -> "Seated": ...


class HostAgent(Protocol):
    table: HandsGame
    solves: bool  # so that a hand takes it a while
    solves_each_decision: bool  # and not once for a whole street

    def prepare(self) -> None: ...

    def seated(self, seat: int) -> Seated: ...


class DrawnAction(NamedTuple):
    """An action, and the strategy that it was drawn from. Arrays are `[1326]`, or one number."""

    action: str
    known: Any  # 1 for the hands that the rest is of, which may be only the one held
    chance: Any  # of that action
    folds: Any  # the chance of folding
    totals: Any  # [A] the mover's chips on this street after each other action
    shares: Any  # [A, ...] their chances


class Player(Protocol):
    def sit(self, seat: int) -> None: ...

    def act(self, at: HandState, uniform: float) -> DrawnAction: ...

    def see(self, before: HandState, move: str | int, after: HandState) -> None: ...


def _drawn(weights: Floats, uniform: float) -> int:
    until = np.cumsum(weights, dtype=float)
    return int(np.searchsorted(until, uniform * until[-1], "right"))


def move_of(at: HandState, strategy: dict[str, Floats], action: str) -> DrawnAction:
    others = {name: share for name, share in strategy.items() if name != "f"}
    totals = np.array([max(total_of(name), *at.betting.totals) for name in others])
    shares = np.reshape([*others.values()], (-1, NUM_HANDS))
    return DrawnAction(action, 1, strategy[action], strategy.get("f", 0), totals, shares)


class AgentPlayer:
    def __init__(self, agent: HostAgent, identity: Callable[[], str]) -> None:
        self.agent, self.identity = agent, identity
        agent.prepare()

    def sit(self, seat: int) -> None:
        self.seated = self.agent.seated(seat)

    def act(self, at: HandState, uniform: float) -> DrawnAction:
        strategy, hand = self.seated.strategy(), hand_index(*at.hand(at.betting.kind))
        drawn = _drawn(np.array([shares[hand] for shares in strategy.values()]), uniform)
        return move_of(at, strategy, list(strategy)[drawn])

    def see(self, before: HandState, move: str | int, after: HandState) -> None:
        for event in after.events[len(before.events) :]:
            self.seated = self.seated.after(event)


@jax.jit
def _probabilities(strategy: Strategy, simulator: Batched, states: PyTree) -> Array:
    return strategy(simulator, states)[:, 0]


class DevicePlayer:
    """Any other policy of the game. It is asked about the simulator's own state."""

    def __init__(self, table: HandsGame, given: object) -> None:
        self._simulation, self._holdem = simulation_of(table.game), table.holdem
        with precision("float32"):
            self._strategy = jax.device_put(as_strategy(self._simulation, given))
        self._given = given

    def identity(self) -> str:
        return identity_of(self._simulation, self._given, self._strategy)

    def sit(self, seat: int) -> None:
        self._hand = self._holdem.initial_state()

    def act(self, at: HandState, uniform: float) -> DrawnAction:
        states, holdem = map_leaves(lambda leaf: leaf[None], self._hand), self._holdem
        shares = np.asarray(_probabilities(self._strategy, self._simulation.simulator, states))
        action = holdem.action_name(self._hand, _drawn(shares, uniform))
        held = np.arange(NUM_HANDS) == hand_index(*at.hand(at.betting.kind))
        totals = np.maximum(np.r_[0, holdem.on_host(self._hand, -1)[3]], max(at.betting.totals))
        is_blind = isinstance(self._given, str)
        return DrawnAction(action, held | is_blind, 1, shares[FOLD], totals, shares[CALL:, None])

    def see(self, before: HandState, move: str | int, after: HandState) -> None:
        if isinstance(move, str):
            move = self._holdem.action_number(self._hand, move)
        self._hand = self._holdem.on_host(self._hand, move)[0]
