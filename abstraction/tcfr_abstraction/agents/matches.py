"""The policy of an agent that plays on the host, and its matches, a hand at a time."""

import sys
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, Protocol

import jax
import numpy as np
from jax import Array
from rich.progress import track

from tcfr import CHANCE, TERMINAL
from tcfr.errors import PolicyError, whole_number
from tcfr.form.compiled import LoadedGame
from tcfr.form.layout import Floats
from tcfr.loading import GameLike
from tcfr.mccfr.play import Strategy
from tcfr.mccfr.policy import StatePolicy, as_strategy
from tcfr.mccfr.simulation import Simulation, simulation_of
from tcfr.runtime.hardware import precision
from tcfr.runtime.xla import PyTree, map_leaves
from tcfr.simulators.batched import Batched
from tcfr_abstraction.agents.table import HandsGame, HandState
from tcfr_games.holdem.betting.lines import Events, read_infoset
from tcfr_games.holdem.betting.rules import SHOWDOWN
from tcfr_games.holdem.cards.deck import (
    NUM_CARDS,
    NUM_HANDS,
    Cards,
    card_bits,
    hand_bits,
    hand_index,
    hands_without,
)
from tcfr_games.holdem.cards.evaluator import strengths

_REMEMBERED = 128  # points of play, so that a hand goes on from the very subgame that was solved
_SOLVED_DEALS, _QUICK_DEALS = 100, 5000


class Seated(Protocol):
    """An agent at one point of a hand, with every holding at once."""

    def strategy(self) -> dict[str, Floats]:
        """The probability of each action, for each of the 1,326 hands."""

    def after(self, event: str | Cards) -> "Seated": ...


class HostAgent(Protocol):
    table: HandsGame
    solves: bool  # so that a hand takes it a while

    def prepare(self) -> None: ...

    def seated(self, seat: int) -> Seated: ...


class Player(Protocol):
    def sit(self, seat: int) -> None: ...

    def act(self, at: HandState, uniform: float) -> tuple[str, Floats]:
        """An action, and for each of the 1,326 hands a weight in proportion to its chance of it.

        All the weight may be on the hand that is held.
        """

    def see(self, before: HandState, move: str | int, after: HandState) -> None: ...


def _drawn(weights: Floats, uniform: float) -> int:
    until = np.cumsum(weights, dtype=float)
    return int(np.searchsorted(until, uniform * until[-1], "right"))


class AgentPlayer:
    def __init__(self, agent: HostAgent) -> None:
        agent.prepare()
        self._agent = agent

    def sit(self, seat: int) -> None:
        self._seat = self._agent.seated(seat)

    def act(self, at: HandState, uniform: float) -> tuple[str, Floats]:
        strategy, hand = self._seat.strategy(), hand_index(*at.hand(at.betting.kind))
        action = list(strategy)[
            _drawn(np.array([shares[hand] for shares in strategy.values()]), uniform)
        ]
        return action, strategy[action]

    def see(self, before: HandState, move: str | int, after: HandState) -> None:
        for event in after.events[len(before.events) :]:
            self._seat = self._seat.after(event)


@jax.jit
def _probabilities(strategy: Strategy, simulator: Batched, states: PyTree) -> Array:
    return strategy(simulator, states)[:, 0]


class DevicePlayer:
    """Any other policy of the game. It is asked about the simulator's own state."""

    def __init__(self, table: HandsGame, given: object) -> None:
        self._simulation, self._holdem = simulation_of(table.game), table.holdem
        with precision("float32"):
            self._strategy = jax.device_put(as_strategy(self._simulation, given))
        self._is_blind = isinstance(given, str)

    def sit(self, seat: int) -> None:
        self._hand = self._holdem.initial_state()

    def act(self, at: HandState, uniform: float) -> tuple[str, Floats]:
        states = map_leaves(lambda leaf: leaf[None], self._hand)
        weights = _probabilities(self._strategy, self._simulation.simulator, states)
        action = self._holdem.action_name(self._hand, _drawn(np.asarray(weights), uniform))
        held = np.arange(NUM_HANDS) == hand_index(*at.hand(at.betting.kind))
        return action, held | self._is_blind

    def see(self, before: HandState, move: str | int, after: HandState) -> None:
        if isinstance(move, str):
            move = self._holdem.action_number(self._hand, move)
        self._hand = self._holdem.on_host(self._hand, move)[0]


def _played(
    game: HandsGame, players: list[Player], deck: list[int], uniforms: np.random.Generator
) -> tuple[HandState, list[Floats]]:
    at = game.initial_state()
    ranges: list[Floats] = [np.ones(NUM_HANDS)] * 2
    for seat, player in enumerate(players):
        player.sit(seat)
    while (mover := game.player(at)) != TERMINAL:
        move: Any = deck[len(at.cards)] if mover == CHANCE else None
        if mover != CHANCE:
            move, weights = players[mover].act(at, uniforms.random())
            ranges[mover] = ranges[mover] * weights
        before, at = at, game.next_state(at, move)
        for player in players:
            player.see(before, move, at)
    return at, ranges


def _expected(game: HandsGame, at: HandState, ranges: list[Floats], deck: list[int]) -> float:
    """What player 0 wins, as a mean over all the hands that would have been played so."""
    if at.betting.kind != SHOWDOWN:
        return game.payoffs(at)[0]
    board = at.cards[4:]
    alive = hands_without({*board, *set(range(NUM_CARDS)) - set(deck)})
    first, second = (np.flatnonzero(weights * alive) for weights in ranges)
    bits, ranks = hand_bits(), strengths(hand_bits() | card_bits(board))
    meets = (bits[first, None] & bits[second]) == 0
    signs = np.sign(ranks[first, None] - ranks[second]) * meets
    edge, whole = (ranges[0][first] @ pairs @ ranges[1][second] for pairs in (signs, meets))
    return float(at.betting.matched * edge / whole)


def winnings(game: HandsGame, players: list[Player], deals: int, seed: int) -> Floats:
    """`[deals]`: what the first of two `players` wins a hand, over a deal played from both seats.

    Both plays of a deal draw the same numbers, so where they play alike the luck cancels.
    """
    won = np.zeros(deals)
    is_shown = sys.stderr.isatty() and sys.stdout.isatty()
    for number in track(range(deals), "playing", transient=True, disable=not is_shown):
        for sign in (1, -1):
            generator = np.random.default_rng([seed % 2**64, number])
            deck = generator.permutation(game.holdem.deck).tolist()
            at, ranges = _played(game, players[::sign], deck, generator)
            won[number] += sign * _expected(game, at, ranges, deck) / 2
    return won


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
            "An agent plays on the host, so no responder can be run against it. Grade it by a "
            "match. A blueprint's lower bound holds only within its abstraction."
        )

    def _side(self, given: object) -> object:
        """The policy that one side of a match stands for."""
        return given

    def winnings(self, game: LoadedGame, sides: list[Any], deals: int | None, seed: int) -> Floats:
        """For `tcfr.head_to_head`."""
        sides = list(map(self._side, sides))
        seated = [side for side in sides if isinstance(side, SeatedPolicy)]
        for policy in seated:
            policy._simulation(game)
        table = self.agent.table
        usual = _SOLVED_DEALS if any(policy.agent.solves for policy in seated) else _QUICK_DEALS
        players: list[Player] = [
            AgentPlayer(side.agent) if isinstance(side, SeatedPolicy) else DevicePlayer(table, side)
            for side in sides
        ]
        return winnings(table, players, deals or usual, seed)
