"""Leduc hold'em."""

from typing import NamedTuple

from tcfr import CHANCE, TERMINAL, Game
from tcfr.game.scene import Scene

RANKS = "JQK"
DECK = tuple(rank + suit for rank in RANKS for suit in "sh")
WAGERS = (2, 4)  # by round


class State(NamedTuple):
    cards: tuple[str, ...] = ()  # player 0's, player 1's, the board
    rounds: tuple[tuple[str, ...], ...] = ((),)
    paid: tuple[int, int] = (1, 1)


class Leduc(Game[State]):
    """Leduc hold'em: six cards, two rounds with wagers of 2 and 4, and one raise a round.

    An infoset reads `Qh | bet call / Ks check`.
    """

    num_players = 2

    def initial_state(self) -> State:
        return State()

    def player(self, state: State) -> int:
        moves = state.rounds[-1]
        if len(state.cards) < 2:
            return CHANCE
        if "fold" in moves:
            return TERMINAL
        if "call" in moves or moves == ("check", "check"):
            return CHANCE if len(state.rounds) == 1 else TERMINAL
        return len(moves) % 2

    def actions(self, state: State) -> tuple[str, ...]:
        moves = state.rounds[-1]
        if "raise" in moves:
            return ("fold", "call")
        return ("fold", "call", "raise") if "bet" in moves else ("check", "bet")

    def chance_outcomes(self, state: State) -> list[tuple[str, float]]:
        left = [card for card in DECK if card not in state.cards]
        return [(card, 1 / len(left)) for card in left]

    def next_state(self, state: State, action: str) -> State:
        cards, rounds, paid = state
        if action in DECK:
            return State((*cards, action), (*rounds, ()) if len(cards) == 2 else rounds, paid)
        if action != "fold":
            total = max(paid) + WAGERS[len(rounds) - 1] * (action in ("bet", "raise"))
            paid = (paid[0], total) if len(rounds[-1]) % 2 else (total, paid[1])
        return State(cards, (*rounds[:-1], (*rounds[-1], action)), paid)

    def infoset(self, state: State) -> str:
        public = list(state.rounds[0])
        if len(state.rounds) == 2:
            public += ["/", state.cards[2], *state.rounds[1]]
        card = state.cards[self.player(state)]
        return f"{card} | {' '.join(public)}" if public else card

    def scene(self, state: State) -> Scene:
        is_shown = self.player(state) == TERMINAL and "fold" not in state.rounds[-1]
        hands = [[card] for card in state.cards[:2]]
        return Scene(hands, state.cards[2:], state.paid, (0, 1) * is_shown)

    def payoffs(self, state: State) -> tuple[float, float]:
        if "fold" in state.rounds[-1]:
            sign = 1 if state.paid[0] > state.paid[1] else -1
        else:
            board = state.cards[2][0]
            first, second = ((card[0] == board, RANKS.index(card[0])) for card in state.cards[:2])
            sign = (first > second) - (first < second)
        return sign * min(state.paid), -sign * min(state.paid)
