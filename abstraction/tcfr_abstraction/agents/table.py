"""Whole hands as a `Game`, to be played one move at a time on the host."""

from typing import Any, NamedTuple

import numpy as np

from tcfr import CHANCE, TERMINAL, Scene
from tcfr.form.compiled import LoadedGame
from tcfr_games.holdem.betting.lines import BOARD_SIZES, Events, action_named, in_words
from tcfr_games.holdem.betting.rules import DEAL, FOLD, SHOWDOWN, Betting
from tcfr_games.holdem.betting.wagers import Rules
from tcfr_games.holdem.cards.deck import Cards, card_name, card_names
from tcfr_games.holdem.cards.evaluator import hand_strength
from tcfr_games.holdem.simulator.heads_up import HeadsUp
from tcfr_games.table_talk import HOLDEM_RULES, hand_in_words


class HandState(NamedTuple):
    betting: Betting
    cards: Cards = ()  # two for each player, and then the board
    events: Events = ()

    def hand(self, player: int) -> Cards:
        return tuple(sorted(self.cards[2 * player : 2 * player + 2], reverse=True))


def folded_payoff(betting: Betting) -> int:
    """What player 0 wins where somebody has folded."""
    return betting.matched * (1 if betting.totals[0] > betting.totals[1] else -1)


def line_of(events: Events) -> str:
    return " ".join(
        event if isinstance(event, str) else f"/ {card_names(event)}" for event in events
    )


class HandsGame:
    """`actions` lists an agent's own sizes, and `action_named` takes any legal amount."""

    num_players = 2
    in_words = staticmethod(in_words)
    hand_in_words = staticmethod(hand_in_words)
    how_to_play = HOLDEM_RULES

    def __init__(self, game: LoadedGame, listed: Rules) -> None:
        self.game, self._listed = game, listed
        self.holdem: HeadsUp = game.probe.simulator  # type: ignore[attr-defined]
        self.real_rules, self.start = self.holdem.betting

    def initial_state(self) -> HandState:
        return HandState(self.start)

    def player(self, at: HandState) -> int:
        if len(at.cards) < 4 or at.betting.kind == DEAL:
            return CHANCE
        return TERMINAL if at.betting.kind in (FOLD, SHOWDOWN) else at.betting.kind

    def actions(self, at: HandState) -> list[str]:
        return at.betting.actions(self._listed if self.real_rules.any_amount else self.real_rules)

    def amounts(self, at: HandState) -> tuple[int, int] | None:
        totals = self.real_rules.totals(at.betting.decision(self.real_rules))
        return (totals[0], totals[-1]) if self.real_rules.any_amount and len(totals) > 1 else None

    def action_named(self, at: HandState, name: str) -> str | None:
        return action_named(at.betting, self.real_rules, name)

    def chance_outcomes(self, at: HandState) -> list[tuple[int, float]]:
        left = [card for card in self.holdem.deck if card not in at.cards]
        return [(card, 1 / len(left)) for card in left]

    def next_state(self, at: HandState, action: Any) -> HandState:
        betting, cards, events = at
        if isinstance(action, str):
            return HandState(betting.after(action, self.real_rules), cards, (*events, action))
        cards += (action,)
        if betting.kind != DEAL or len(cards) < 4 + BOARD_SIZES[betting.stage + 1]:
            return HandState(betting, cards, events)
        new = cards[4 + BOARD_SIZES[betting.stage] :]
        return HandState(betting.after("/", self.real_rules), cards, (*events, new))

    def line(self, at: HandState) -> str:
        return line_of(at.events)

    def infoset(self, at: HandState) -> str:
        return f"{card_names(at.hand(at.betting.kind))} | {self.line(at)}".rstrip(" |")

    def payoffs(self, at: HandState) -> list[int]:
        won = folded_payoff(at.betting)
        if at.betting.kind == SHOWDOWN:
            first, second = hand_strength([at.hand(player) + at.cards[4:] for player in (0, 1)])
            won = at.betting.matched * int(np.sign(first - second))
        return [won, -won]

    def scene(self, at: HandState) -> Scene:
        spent = [at.betting.before + total for total in at.betting.totals]
        return Scene(
            [list(map(card_name, at.hand(player))) for player in (0, 1)],
            list(map(card_name, at.cards[4:])),
            spent,
            (0, 1) * (at.betting.kind == SHOWDOWN),
            [self.real_rules.stack - chips for chips in spent],
            ("big blind", "button"),
        )
