"""Matches in which an agent plays. They run on the host, a hand at a time."""

import sys
from typing import Any, Protocol

import jax
import numpy as np
from rich.progress import track

from tcfr import CHANCE, TERMINAL
from tcfr.cfr.hardware import precision
from tcfr.form.batched import Batched
from tcfr.form.layout import Floats
from tcfr.form.rows import map_leaves
from tcfr.sampling.given import as_strategy
from tcfr.sampling.simulation import simulation_of
from tcfr_abstraction.hands.table import HandsGame, Position
from tcfr_games.holdem.betting import SHOWDOWN
from tcfr_games.holdem.cards import (
    NUM_CARDS,
    NUM_HANDS,
    Cards,
    card_bits,
    hand_bits,
    hand_index,
    hands_without,
)
from tcfr_games.holdem.evaluator import strengths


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

    def act(self, at: Position, uniform: float) -> tuple[str, Any]:
        """An action, and for each of the 1,326 hands a weight in proportion to its chance of it.

        All the weight may be on the hand that is held.
        """

    def see(self, before: Position, move: Any, after: Position) -> None: ...


def _drawn(weights: Floats, uniform: float) -> int:
    until = np.cumsum(weights, dtype=float)
    return int(np.searchsorted(until, uniform * until[-1], "right"))


class AgentPlayer:
    def __init__(self, agent: HostAgent) -> None:
        agent.prepare()
        self._agent = agent

    def sit(self, seat: int) -> None:
        self._seat = self._agent.seated(seat)

    def act(self, at: Position, uniform: float) -> tuple[str, Any]:
        strategy, hand = self._seat.strategy(), hand_index(*at.hand(at.betting.kind))
        action = list(strategy)[_drawn(np.array([own[hand] for own in strategy.values()]), uniform)]
        return action, strategy[action]

    def see(self, before: Position, move: Any, after: Position) -> None:
        for event in after.events[len(before.events) :]:
            self._seat = self._seat.after(event)


@jax.jit
def _probabilities(strategy: Any, simulator: Batched, states: Any) -> Any:
    return strategy(simulator, states)[:, 0]


class DevicePlayer:
    """Any other policy of the game. It is asked about the simulator's own state."""

    def __init__(self, table: HandsGame, given: Any) -> None:
        self._simulation, self._holdem = simulation_of(table.game), table.holdem
        with precision("float32"):
            self._strategy = jax.device_put(as_strategy(self._simulation, given))
        self._is_blind = isinstance(given, str)

    def sit(self, seat: int) -> None:
        self._hand = self._holdem.initial_state()

    def act(self, at: Position, uniform: float) -> tuple[str, Any]:
        states = map_leaves(lambda leaf: leaf[None], self._hand)
        weights = _probabilities(self._strategy, self._simulation.simulator, states)
        action = self._holdem.action_name(self._hand, _drawn(np.asarray(weights), uniform))
        held = np.arange(NUM_HANDS) == hand_index(*at.hand(at.betting.kind))
        return action, held | self._is_blind

    def see(self, before: Position, move: Any, after: Position) -> None:
        if isinstance(move, str):
            move = self._holdem.action_number(self._hand, move)
        self._hand = self._holdem.on_host(self._hand, move)[0]


def _played(
    game: HandsGame, players: list[Player], deck: list[int], uniforms: np.random.Generator
) -> tuple[Position, list[Any]]:
    at, ranges = game.initial_state(), [np.ones(NUM_HANDS)] * 2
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


def _expected(game: HandsGame, at: Position, ranges: list[Any], deck: list[int]) -> float:
    """What player 0 wins, as a mean over all the hands that would have been played so."""
    if at.betting.kind != SHOWDOWN:
        return game.payoffs(at)[0]
    board = at.cards[4:]
    alive = hands_without({*board, *set(range(NUM_CARDS)) - set(deck)})
    first, second = (np.flatnonzero(own * alive) for own in ranges)
    bits, ranks = hand_bits(), strengths(hand_bits() | card_bits(board))
    meets = (bits[first, None] & bits[second]) == 0
    signs = np.sign(ranks[first, None] - ranks[second]) * meets
    edge, whole = (ranges[0][first] @ own @ ranges[1][second] for own in (signs, meets))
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
