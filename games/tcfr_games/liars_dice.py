"""Liar's dice."""

from typing import TYPE_CHECKING, NamedTuple

from tcfr import CHANCE, TERMINAL, Game, PublicGame, Simulator
from tcfr.engine import GameState, whole_number
from tcfr_games.table_talk import DiceText

if TYPE_CHECKING:
    from tcfr.engine import Limits, LoadedGame


class DiceState(NamedTuple):
    rolls: tuple[int, ...] = ()
    bids: tuple[int, ...] = ()  # (quantity - 1) * sides + face - 1; the highest number is "liar"


class LiarsDice(DiceText, Game[DiceState]):
    """Liar's dice: bids rise until one is called a lie. The highest face is wild.

    Of the bidder and the caller, whoever was right wins 1 from the other. An infoset reads
    `2 5 | 1x3 2x2`: the player's dice, then the bids as quantity x face.
    """

    def __init__(self, players: int = 2, dice: int = 1, sides: int = 6) -> None:
        self.num_players = whole_number("players", players, 2, 10)
        self.dice = whole_number("dice", dice, 1, 100)
        self.sides = whole_number("sides", sides, 1, 100)
        self.total_dice = self.num_players * self.dice
        self.liar = len(self.names) - 1

    @property
    def num_nodes(self) -> int:
        rolls = sum(self.sides**count for count in range(self.total_dice))
        return int(rolls + self.sides**self.total_dice * (2 ** (self.liar + 1) - 1))

    def dice_of(self, state: DiceState) -> list[tuple[int, ...]]:
        starts = range(0, self.total_dice, self.dice)
        return [state.rolls[first : first + self.dice] for first in starts]

    def ending(self, state: DiceState) -> str:
        return self._verdict(state.rolls, state.bids)

    def large_form(self, limits: "Limits") -> "LoadedGame":
        from tcfr_games.large.liars_dice import large_dice  # imports JAX

        return large_dice(self, self.dice, self.sides, limits)

    def public_game(self) -> "PublicGame[GameState] | None":
        from tcfr_games.large.liars_dice import public_dice  # imports JAX

        return public_dice(self.dice, self.sides) if self.num_players == 2 else None

    def as_simulator(self) -> "Simulator[GameState]":
        from tcfr_games.large.liars_dice import DiceSimulator  # imports JAX

        return DiceSimulator(self.num_players, self.dice, self.sides)

    def initial_state(self) -> DiceState:
        return DiceState()

    def player(self, state: DiceState) -> int:
        if len(state.rolls) < self.total_dice:
            return CHANCE
        if state.bids and state.bids[-1] == self.liar:
            return TERMINAL
        return len(state.bids) % self.num_players

    def actions(self, state: DiceState) -> range:
        return range(state.bids[-1] + 1, self.liar + 1) if state.bids else range(self.liar)

    def action_name(self, state: DiceState, action: int) -> str:
        return str(action) if len(state.rolls) < self.total_dice else self.names[action]

    def chance_outcomes(self, state: DiceState) -> list[tuple[int, float]]:
        return [(face, 1 / self.sides) for face in range(1, self.sides + 1)]

    def next_state(self, state: DiceState, action: int) -> DiceState:
        if len(state.rolls) < self.total_dice:
            return DiceState((*state.rolls, action))
        return DiceState(state.rolls, (*state.bids, action))

    def infoset(self, state: DiceState) -> str:
        first = len(state.bids) % self.num_players * self.dice
        dice = " ".join(map(str, sorted(state.rolls[first : first + self.dice])))
        bids = " ".join([self.names[bid] for bid in state.bids])
        return f"{dice} | {bids}" if bids else dice

    def payoffs(self, state: DiceState) -> list[float]:
        quantity, face = divmod(state.bids[-2], self.sides)
        true = sum([roll in (face + 1, self.sides) for roll in state.rolls]) > quantity
        payoffs = [0.0] * self.num_players
        payoffs[(len(state.bids) - 2) % self.num_players] = 1 if true else -1
        payoffs[(len(state.bids) - 1) % self.num_players] = -1 if true else 1
        return payoffs
