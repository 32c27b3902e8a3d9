"""Goofspiel, with hidden or open bids."""

from itertools import accumulate
from operator import mul
from typing import TYPE_CHECKING, NamedTuple

from tcfr import CHANCE, TERMINAL, Game, GameError
from tcfr.engine import whole_number
from tcfr_games.table_talk import GOOFSPIEL_RULES, goofspiel_ending

if TYPE_CHECKING:
    from tcfr.engine import Limits, LoadedGame
    from tcfr_games.large.goofspiel import GoofspielSimulator

_MOST_FACTORED = {"descending": 7, "random": 5}  # cards, by the order of the prizes


class GoofspielState(NamedTuple):
    prizes: tuple[int, ...] = ()
    bids: tuple[int, ...] = ()  # the two players' in turn


class Goofspiel(Game[GoofspielState]):
    """Goofspiel: both bid a card for each prize, at the same time.

    Prizes come `descending` or `random`, and a tied one is discarded. More points wins 1. The last
    round plays itself. With `hidden` bids a player learns only who won, and an infoset reads
    `prize 4 bid 2 lost, prize 3`. With `open` bids it reads `prize 4 bid 2 against 3, prize 3`.
    """

    num_players = 2
    how_to_play = GOOFSPIEL_RULES

    def __init__(self, cards: int = 4, prizes: str = "descending", bids: str = "hidden") -> None:
        self.cards = whole_number("cards", cards, 2, 100)
        if prizes not in ("descending", "random"):
            raise GameError(f"prizes must be 'descending' or 'random', not {prizes!r}.")
        if bids not in ("hidden", "open"):
            raise GameError(f"bids must be 'hidden' or 'open', not {bids!r}.")
        self.prizes, self.bids = prizes, bids

    @property
    def num_nodes(self) -> int:
        moves = 2 + (self.prizes == "random")  # in a round, each with a choice of the cards left
        choices = [left for left in range(self.cards, 1, -1) for _ in range(moves)]
        return sum(accumulate(choices, mul, initial=1))

    def as_simulator(self) -> "GoofspielSimulator":
        from tcfr_games.large.goofspiel import GoofspielSimulator  # imports JAX

        return GoofspielSimulator(self.cards, self.prizes == "random", self.bids == "open")

    def large_form(self, limits: "Limits") -> "LoadedGame":
        from tcfr.engine import simulated_game
        from tcfr_games.large.goofspiel_worlds import GoofspielForm

        if self.bids == "hidden" and self.cards <= _MOST_FACTORED[self.prizes]:
            return GoofspielForm(self.as_simulator(), self.num_nodes, limits)
        return simulated_game(self.as_simulator(), limits)

    def _left(self, used: tuple[int, ...]) -> list[int]:
        return [card for card in range(1, self.cards + 1) if card not in used]

    def initial_state(self) -> GoofspielState:
        return GoofspielState(() if self.prizes == "random" else tuple(range(self.cards, 1, -1)))

    def player(self, state: GoofspielState) -> int:
        if len(state.bids) == 2 * (self.cards - 1):
            return TERMINAL
        return CHANCE if len(state.bids) == 2 * len(state.prizes) else len(state.bids) % 2

    def actions(self, state: GoofspielState) -> list[int]:
        return self._left(state.bids[len(state.bids) % 2 :: 2])

    def chance_outcomes(self, state: GoofspielState) -> list[tuple[int, float]]:
        left = self._left(state.prizes)
        return [(prize, 1 / len(left)) for prize in left]

    def next_state(self, state: GoofspielState, action: int) -> GoofspielState:
        if self.player(state) == CHANCE:
            return GoofspielState((*state.prizes, action), state.bids)
        return GoofspielState(state.prizes, (*state.bids, action))

    def infoset(self, state: GoofspielState) -> str:
        done, player = divmod(len(state.bids), 2)
        rounds = []
        for index in range(done):
            own_bid, other = state.bids[2 * index + player], state.bids[2 * index + 1 - player]
            result = "won" if own_bid > other else "lost" if own_bid < other else "tied"
            result = f"against {other}" if self.bids == "open" else result
            rounds.append(f"prize {state.prizes[index]} bid {own_bid} {result}")
        return ", ".join([*rounds, f"prize {state.prizes[done]}"])

    def ending(self, state: GoofspielState) -> str:
        return goofspiel_ending(self.cards, state.prizes, state.bids[::2], state.bids[1::2])

    def payoffs(self, state: GoofspielState) -> tuple[float, float]:
        piles = state.prizes, state.bids[::2], state.bids[1::2]
        rounds = zip(*([*pile, *self._left(pile)] for pile in piles), strict=True)
        lead = sum(prize * ((first > second) - (first < second)) for prize, first, second in rounds)
        sign = (lead > 0) - (lead < 0)
        return sign, -sign
