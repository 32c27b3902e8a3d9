"""What a hand on the host wins, with as little of its luck as can be."""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from tcfr import CHANCE, TERMINAL
from tcfr.form.layout import Floats
from tcfr.runtime.hardware import precision
from tcfr_abstraction.agents.players import AgentPlayer, DrawnAction, Player, Seated, move_of
from tcfr_abstraction.agents.table import HandsGame, HandState
from tcfr_games.holdem.betting.rules import SHOWDOWN
from tcfr_games.holdem.cards.deck import NUM_HANDS, card_bits, hand_bits, hands_from
from tcfr_games.holdem.cards.evaluator import strengths
from tcfr_games.holdem.simulator.aivat import (
    RangeDecision,
    WeightedHoldings,
    Worth,
    change_of_worth,
    expected_step,
    worth,
)
from tcfr_games.holdem.spot.matchups import met_by_each

_TURN = 2
_NEGLIGIBLE = 1e-9  # a line's chance, which float32 strategies cannot tell from zero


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
        if aivat and at.betting.stage == _TURN and (seats := _with_every_line(players)):
            return steps + _LineSum(game, deck, ranges, runouts).after(at, seats, ranges)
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


def _with_every_line(players: list[Player]) -> list[Seated]:
    """Both agents, if asking them about each line of a street costs little more than about one."""
    agents = [p for p in players if isinstance(p, AgentPlayer) and not p.agent.solves_each_decision]
    return [player.seated for player in agents] if len(agents) == len(players) else []


class _LineSum(NamedTuple):
    """AIVAT's terms on all the lines that follow some point, each by its chance from there."""

    game: HandsGame
    deck: list[int]
    start: list[Floats]  # the ranges at that point
    runouts: np.random.Generator

    def _matchups(self, at: HandState, ranges: list[Floats]) -> float:
        alive = hands_from(self.deck, at.cards[4:])
        return float(ranges[0] * alive @ met_by_each(ranges[1] * alive))

    def after(self, at: HandState, seats: Sequence[Seated], ranges: list[Floats]) -> float:
        game, mover = self.game, self.game.player(at)
        # The board was dealt beside the real hands, so a line's chance is given that board.
        chance = self._matchups(at, ranges) / self._matchups(at, self.start)
        if chance < _NEGLIGIBLE:
            return 0.0
        strategy: Mapping[Any, Any]
        if mover == CHANCE:
            strategy, total = {self.deck[len(at.cards)]: 1}, 0.0
        else:
            strategy = seats[mover].strategy()
            move = move_of(at, strategy, next(iter(strategy)))
            total = chance * _expected_step(game, at, ranges, move, self.runouts.integers(2**32))
        for action, shares in strategy.items():
            later = game.next_state(at, action)
            narrowed = [r * shares if p == mover else r for p, r in enumerate(ranges)]
            if self._has_decisions(later) and self._matchups(later, narrowed) > 0:
                (event,) = later.events[len(at.events) :]
                total += self.after(later, [seat.after(event) for seat in seats], narrowed)
        return total

    def _has_decisions(self, at: HandState) -> bool:
        is_all_in = at.betting.matched == self.game.real_rules.stack
        return self.game.player(at) != TERMINAL and not is_all_in


def _spent(at: HandState) -> Floats:
    return np.array([at.betting.before + total for total in at.betting.totals], float)


def _expected_step(
    game: HandsGame, at: HandState, ranges: list[Floats], move: DrawnAction, seed: Any
) -> float:
    """AIVAT's term for this decision, to player 0."""
    mover, spent = at.betting.kind, _spent(at)
    combos = np.flatnonzero(hands_from(game.holdem.deck))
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
    alive = hands_from(deck, board)
    first, second = (np.flatnonzero(weights * alive) for weights in ranges)
    bits, ranks = hand_bits(), strengths(hand_bits() | card_bits(board))
    meets = (bits[first, None] & bits[second]) == 0
    signs = np.sign(ranks[first, None] - ranks[second]) * meets
    edge, whole = (ranges[0][first] @ pairs @ ranges[1][second] for pairs in (signs, meets))
    return float(at.betting.matched * edge / whole)


def from_both_seats(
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
