"""The policy of an agent that plays on the host, and its matches, a hand at a time."""

from abc import abstractmethod
from collections.abc import Mapping
from functools import lru_cache, partial
from typing import Any

import numpy as np

from tcfr.errors import PolicyError, whole_number
from tcfr.form.compiled import LoadedGame
from tcfr.form.layout import Floats
from tcfr.loading import GameLike
from tcfr.mccfr.dealing import Match
from tcfr.mccfr.play import Strategy
from tcfr.mccfr.policy import StatePolicy
from tcfr.mccfr.simulation import Simulation
from tcfr.runtime.xla import PyTree
from tcfr_abstraction.agents.players import AgentPlayer, DevicePlayer, HostAgent, Seated
from tcfr_abstraction.agents.table import HandState
from tcfr_abstraction.agents.tabulating import PlayedOut
from tcfr_abstraction.agents.winnings import from_both_seats
from tcfr_games.holdem.betting.lines import Events, read_infoset
from tcfr_games.holdem.cards.deck import hand_index
from tcfr_games.holdem.spot.card_tree import CardTree
from tcfr_games.holdem.whole.asking import PolicyReader

_REMEMBERED = 128  # points of play, so that a hand goes on from the very subgame that was solved
_SOLVED_DEALS, _QUICK_DEALS = 100, 5000
_SOLVING_COST = 2000  # of an entry that an agent solves for, in table entries
_NO_LIMIT = 1e8  # seconds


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

    def at_position(self, at: HandState) -> dict[str, float]:
        mover = at.betting.kind
        strategy, hand = self._seat_at(mover, at.events).strategy(), hand_index(*at.hand(mover))
        if not any(shares[hand] for shares in strategy.values()):
            raise PolicyError("The agent never plays this line with this hand.")
        return {action: float(shares[hand]) for action, shares in strategy.items()}

    def _position(self, infoset: str) -> HandState:
        table = self.agent.table
        state, cards, events = read_infoset(
            infoset, table.real_rules, table.start, table.holdem.deck
        )
        return HandState(state, cards[:2] + cards, events)

    def mover(self, infoset: str) -> int:
        return self._position(infoset).betting.kind

    def at(self, player: int, infoset: str, *, game: GameLike | None = None) -> dict[str, float]:
        """For a line of any legal amounts. Where the agent solves, this takes its time."""
        self._simulation(game)
        at = self._position(infoset)
        if whole_number("player", player, 0, 1, PolicyError) != at.betting.kind:
            raise PolicyError(f"At {infoset!r} it is player {at.betting.kind} who acts.")
        return self.at_position(at)

    def weights_at(self, simulation: Simulation, states: PyTree, key: int) -> tuple[Floats, Floats]:
        holdem, state = self.agent.table.holdem, simulation.probe.rows(states, 0)
        weights = np.zeros(simulation.num_actions)
        for name, share in self.at_position(self._position(holdem.infoset_name(state))).items():
            weights[holdem.action_number(state, name)] = share
        return weights, np.zeros_like(weights)

    def strategy(self, simulation: Simulation) -> Strategy:
        raise PolicyError(
            "An agent plays on the host, so no responder can be run against it by play. Grade it "
            "by a match, or in a small game by tcfr.evaluate (tcfr exploit --responder exact)."
        )

    @abstractmethod
    def playing(self, **keys: Any) -> "SeatedPolicy": ...

    def reader(self, names: CardTree) -> PolicyReader:
        """For an exact best response. With no time limit, its play is the same every time."""
        unhurried = self.playing(seconds=_NO_LIMIT)
        read, identity = PlayedOut(unhurried.agent.seated, names), unhurried.identity
        return PolicyReader(read, self._is_symmetric, _SOLVING_COST, solves=True, identity=identity)

    @property
    def _is_symmetric(self) -> bool:
        """Whether it plays alike under every relabelling of the suits."""
        return True

    def _side(self, given: object) -> object:
        """The policy that one side of a match stands for."""
        return given

    @abstractmethod
    def identity(self) -> str:
        """A hash of all that decides its play."""

    def match(
        self, game: LoadedGame, sides: list[Any], deals: int | None, seed: int, aivat: bool | None
    ) -> Match:
        """For `tcfr.head_to_head`."""
        sides = list(map(self._side, sides))
        seated = [side for side in sides if isinstance(side, SeatedPolicy)]
        for policy in seated:
            policy._simulation(game)
        table, solves = self.agent.table, any(policy.agent.solves for policy in seated)
        aivat = solves if aivat is None else aivat
        players: list[Any] = [
            AgentPlayer(side.agent, side.identity)
            if isinstance(side, SeatedPolicy)
            else DevicePlayer(table, side)
            for side in sides
        ]
        deals = deals or (_SOLVED_DEALS if solves else _QUICK_DEALS)
        play = partial(from_both_seats, table, players, seed, aivat)
        return Match(deals, 1, play, lambda: [player.identity() for player in players], aivat)
