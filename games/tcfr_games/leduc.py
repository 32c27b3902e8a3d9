"""Leduc hold'em."""

from typing import NamedTuple

from tcfr import CHANCE, TERMINAL, Game
from tcfr.game.protocol import Scene

RANKS = "JQK"
DECK = tuple(rank + suit for rank in RANKS for suit in "sh")
WAGERS = (2, 4)  # by round


class LeducState(NamedTuple):
    cards: tuple[str, ...] = ()  # player 0's, player 1's, the board
    rounds: tuple[tuple[str, ...], ...] = ((),)
    paid: tuple[int, int] = (1, 1)


class Leduc(Game[LeducState]):
    """Leduc hold'em: six cards, two rounds with wagers of 2 and 4, and one raise a round.

    An infoset reads `Qh | bet call / Ks check`.
    """

    num_players = 2

    def initial_state(self) -> LeducState:
        return LeducState()

    def player(self, state: LeducState) -> int:
        moves = state.rounds[-1]
        if len(state.cards) < 2:
            return CHANCE
        if "fold" in moves:
            return TERMINAL
        if "call" in moves or moves == ("check", "check"):
            return CHANCE if len(state.rounds) == 1 else TERMINAL
        return len(moves) % 2

    def actions(self, state: LeducState) -> tuple[str, ...]:
        moves = state.rounds[-1]
        if "raise" in moves:
            return ("fold", "call")
        return ("fold", "call", "raise") if "bet" in moves else ("check", "bet")

    def chance_outcomes(self, state: LeducState) -> list[tuple[str, float]]:
        left = [card for card in DECK if card not in state.cards]
        return [(card, 1 / len(left)) for card in left]

    def next_state(self, state: LeducState, action: str) -> LeducState:
        cards, rounds, paid = state
        if action in DECK:
            return LeducState((*cards, action), (*rounds, ()) if len(cards) == 2 else rounds, paid)
        if action != "fold":
            total = max(paid) + WAGERS[len(rounds) - 1] * (action in ("bet", "raise"))
            paid = (paid[0], total) if len(rounds[-1]) % 2 else (total, paid[1])
        return LeducState(cards, (*rounds[:-1], (*rounds[-1], action)), paid)

    def infoset(self, state: LeducState) -> str:
        public = list(state.rounds[0])
        if len(state.rounds) == 2:
            public += ["/", state.cards[2], *state.rounds[1]]
        card = state.cards[self.player(state)]
        return f"{card} | {' '.join(public)}" if public else card

    def scene(self, state: LeducState) -> Scene:
        is_shown = self.player(state) == TERMINAL and "fold" not in state.rounds[-1]
        hands = [[card] for card in state.cards[:2]]
        return Scene(hands, state.cards[2:], state.paid, (0, 1) * is_shown)

    def payoffs(self, state: LeducState) -> tuple[float, float]:
        if "fold" in state.rounds[-1]:
            sign = 1 if state.paid[0] > state.paid[1] else -1
        else:
            board = state.cards[2][0]
            first, second = ((card[0] == board, RANKS.index(card[0])) for card in state.cards[:2])
            sign = (first > second) - (first < second)
        return sign * min(state.paid), -sign * min(state.paid)
