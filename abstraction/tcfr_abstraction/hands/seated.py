"""The policy of an agent that plays whole hands of hold'em on the host."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from tcfr.errors import PolicyError, whole_number
from tcfr.form.compiled import LoadedGame
from tcfr.sampling.policy import StatePolicy
from tcfr.sampling.simulation import Simulation
from tcfr_abstraction.hands.matches import (
    AgentPlayer,
    DevicePlayer,
    HostAgent,
    Player,
    Seated,
    winnings,
)
from tcfr_abstraction.hands.table import Position
from tcfr_games.holdem.cards import hand_index
from tcfr_games.holdem.lines import Events, read_infoset

_REMEMBERED = 128  # points of play, so that a hand goes on from the very subgame that was solved
_SOLVED_DEALS, _QUICK_DEALS = 100, 5000


class SeatedPolicy(StatePolicy):
    family = "agent"
    agent: Any  # a `HostAgent`, made when it is first needed

    def __init__(self, about: Mapping[str, Any], game: LoadedGame | None) -> None:
        super().__init__(about, game)
        self._seat_at = lru_cache(maxsize=_REMEMBERED)(self._next_seat)

    def _next_seat(self, seat: int, events: Events) -> Seated:
        if not events:
            agent: HostAgent = self.agent
            return agent.seated(seat)
        return self._seat_at(seat, events[:-1]).after(events[-1])

    def at_position(self, at: Position) -> dict[str, float]:
        mover = at.betting.kind
        strategy, hand = self._seat_at(mover, at.events).strategy(), hand_index(*at.hand(mover))
        if not any(own[hand] for own in strategy.values()):
            raise PolicyError("The agent never plays this line with this hand.")
        return {action: float(own[hand]) for action, own in strategy.items()}

    def _position(self, infoset: str) -> Position:
        table = self.agent.table
        state, cards, events = read_infoset(
            infoset, table.real_rules, table.start, table.holdem.deck
        )
        return Position(state, cards[:2] + cards, events)

    def mover(self, infoset: str) -> int:
        return self._position(infoset).betting.kind

    def at(self, player: int, infoset: str, *, game: Any = None) -> dict[str, float]:
        """For a line of any legal amounts. Where the agent solves, this takes its time."""
        self._simulation(game)
        at = self._position(infoset)
        if whole_number("player", player, 0, 1, PolicyError) != at.betting.kind:
            raise PolicyError(f"At {infoset!r} it is player {at.betting.kind} who acts.")
        return self.at_position(at)

    def weights_at(self, simulation: Simulation, states: Any, key: int) -> tuple[Any, Any]:
        holdem, state = self.agent.table.holdem, simulation.probe.rows(states, 0)
        weights = np.zeros(simulation.num_actions)
        for name, share in self.at_position(self._position(holdem.infoset_name(state))).items():
            weights[holdem.action_number(state, name)] = share
        return weights, np.zeros_like(weights)

    def strategy(self, simulation: Simulation) -> Any:
        raise PolicyError(
            "An agent plays on the host, so no responder can be run against it. Grade it by a "
            "match. A blueprint's lower bound holds only within its abstraction."
        )

    def _side(self, given: Any) -> Any:
        """The policy that one side of a match stands for."""
        return given

    def winnings(self, game: LoadedGame, sides: list[Any], deals: int | None, seed: int) -> Any:
        """For `tcfr.head_to_head`."""
        sides = list(map(self._side, sides))
        seated = [own for own in sides if isinstance(own, SeatedPolicy)]
        for policy in seated:
            policy._simulation(game)
        table = self.agent.table
        usual = _SOLVED_DEALS if any(own.agent.solves for own in seated) else _QUICK_DEALS
        players: list[Player] = [
            AgentPlayer(own.agent) if isinstance(own, SeatedPolicy) else DevicePlayer(table, own)
            for own in sides
        ]
        return winnings(table, players, deals or usual, seed)
