"""The policy of an agent that plays on the host, and its matches, a hand at a time."""

from abc import abstractmethod
from collections.abc import Mapping
from functools import lru_cache, partial
from itertools import product
from typing import Any, NamedTuple, Protocol

import jax
import numpy as np
from jax import Array

from tcfr import CHANCE, TERMINAL
from tcfr.errors import PolicyError, whole_number
from tcfr.form.compiled import LoadedGame
from tcfr.form.layout import Floats
from tcfr.loading import GameLike
from tcfr.mccfr.dealing import Match, identity_of
from tcfr.mccfr.play import Strategy
from tcfr.mccfr.policy import StatePolicy, as_strategy
from tcfr.mccfr.simulation import Simulation, simulation_of
from tcfr.runtime.hardware import precision
from tcfr.runtime.xla import PyTree, map_leaves
from tcfr.simulators.batched import Batched
from tcfr_abstraction.agents.table import HandsGame, HandState
from tcfr_abstraction.agents.tabulating import PlayedOut
from tcfr_games.holdem.betting.lines import Events, read_infoset
from tcfr_games.holdem.betting.rules import SHOWDOWN, total_of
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
from tcfr_games.holdem.simulator.aivat import (
    RangeDecision,
    WeightedHoldings,
    Worth,
    change_of_worth,
    expected_step,
    worth,
)
from tcfr_games.holdem.simulator.rules import CALL, FOLD
from tcfr_games.holdem.spot.card_tree import CardTree
from tcfr_games.holdem.whole.asking import PolicyReader

_REMEMBERED = 128  # points of play, so that a hand goes on from the very subgame that was solved
_SOLVED_DEALS, _QUICK_DEALS = 100, 5000
_SOLVING_COST = 2000  # of an entry that an agent solves for, in table entries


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


class AgentPlayer:
    def __init__(self, policy: "SeatedPolicy") -> None:
        self._agent: HostAgent = policy.agent
        self._agent.prepare()
        self.identity = policy.identity

    def sit(self, seat: int) -> None:
        self._seat = self._agent.seated(seat)

    def act(self, at: HandState, uniform: float) -> DrawnAction:
        strategy, hand = self._seat.strategy(), hand_index(*at.hand(at.betting.kind))
        action = list(strategy)[
            _drawn(np.array([shares[hand] for shares in strategy.values()]), uniform)
        ]
        others = {name: share for name, share in strategy.items() if name != "f"}
        totals = np.array([max(total_of(name), *at.betting.totals) for name in others])
        shares = np.reshape([*others.values()], (-1, NUM_HANDS))
        return DrawnAction(action, 1, strategy[action], strategy.get("f", 0), totals, shares)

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


def _winnings(
    game: HandsGame, players: list[Player], generator: np.random.Generator, aivat: bool
) -> float:
    """What player 0 wins in one hand, or an estimate that has the same mean."""
    at, deck = game.initial_state(), generator.permutation(game.holdem.deck).tolist()
    ranges: list[Floats] = [np.ones(NUM_HANDS)] * 2
    (runouts,), steps = generator.spawn(1), float(worth(*_spent(at)).bonus)
    for seat, player in enumerate(players):
        player.sit(seat)
    while (mover := game.player(at)) != TERMINAL:
        move: Any = deck[len(at.cards)] if mover == CHANCE else None
        if mover != CHANCE:
            chosen = players[mover].act(at, generator.random())
            ranges[mover] = ranges[mover] * chosen.known
            if aivat:
                steps += _expected_step(game, at, ranges, chosen, runouts.integers(2**32))
            move, ranges[mover] = chosen.action, ranges[mover] * chosen.chance
        before, at = at, game.next_state(at, move)
        for player in players:
            player.see(before, move, at)
    return steps if aivat else _expected(game, at, ranges, deck)


def _spent(at: HandState) -> Floats:
    return at.betting.before + np.array(at.betting.totals, float)


def _expected_step(
    game: HandsGame, at: HandState, ranges: list[Floats], move: DrawnAction, seed: Any
) -> float:
    """AIVAT's term for this decision, to player 0."""
    mover, spent = at.betting.kind, _spent(at)
    combos = np.flatnonzero(hands_without(set(range(NUM_CARDS)) - set(game.holdem.deck)))
    after = at.betting.before + move.totals
    change = change_of_worth(spent[mover], spent[1 - mover], after, move.shares, move.folds)
    own, other = (ranges[player] / ranges[player].max() for player in (mover, 1 - mover))
    own, other, stake, bonus = (
        np.broadcast_to(each, NUM_HANDS)[combos].astype(np.float32)
        for each in (own, other, *change)
    )
    holdings, board = _by_suit(hand_bits()[combos]), _by_suit(card_bits(at.cards[4:]))
    decision = RangeDecision(
        board,
        WeightedHoldings(holdings, own),
        WeightedHoldings(holdings, other),
        Worth(stake, bonus),
    )
    with precision("float32"):
        step = expected_step(game.holdem, decision, np.uint32(seed))
    return (1 - 2 * mover) * float(step)


def _by_suit(bits: Any) -> Any:
    """`card_bits` as rows of the simulator's cards."""
    return (np.asarray(bits)[..., None] >> 16 * np.arange(4) & 0xFFFF).astype(np.int32)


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


def _from_both_seats(
    game: HandsGame, players: list[Player], seed: int, aivat: bool, first: int, count: int
) -> Floats:
    """`[count]`: what the first of two `players` wins a hand, over a deal played from both seats.

    Both plays of a deal draw the same numbers, so where they play alike the luck cancels.
    """
    won = np.zeros(count)
    for index, sign in product(range(count), (1, -1)):
        generator = np.random.default_rng([seed % 2**64, first + index])
        won[index] += sign * _winnings(game, players[::sign], generator, aivat) / 2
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
            "match, or in a small game by tcfr.evaluate. A blueprint's lower bound holds only "
            "within its abstraction."
        )

    def reader(self, names: CardTree) -> PolicyReader:
        """For an exact best response."""
        return PolicyReader(PlayedOut(self.agent.seated, names), self._is_symmetric, _SOLVING_COST)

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
            AgentPlayer(side) if isinstance(side, SeatedPolicy) else DevicePlayer(table, side)
            for side in sides
        ]
        deals = deals or (_SOLVED_DEALS if solves else _QUICK_DEALS)
        play = partial(_from_both_seats, table, players, seed, aivat)
        return Match(deals, 1, play, lambda: [player.identity() for player in players], aivat)
