"""A spot hand by hand, as the table plays it."""

from typing import Any, NamedTuple

import numpy as np

from tcfr import CHANCE, TERMINAL
from tcfr.game.protocol import Scene
from tcfr_games.holdem.betting.amounts import stakes_at
from tcfr_games.holdem.betting.lines import in_words, write_line
from tcfr_games.holdem.betting.rules import DEAL, FOLD, SHOWDOWN
from tcfr_games.holdem.cards.deck import Cards, all_hands, card_name, hand_names
from tcfr_games.holdem.cards.evaluator import hand_strength
from tcfr_games.holdem.spot.matchups import compatible
from tcfr_games.holdem.spot.spot import Spot
from tcfr_games.table_talk import HOLDEM_RULES, hand_in_words


class SpotState(NamedTuple):
    combos: tuple[int, ...] = ()  # each player's hand
    node: int = 0
    dealt: Cards = ()


class SpotGame:
    num_players = 2
    in_words = staticmethod(in_words)
    hand_in_words = staticmethod(hand_in_words)
    how_to_play = f"{HOLDEM_RULES} Both hands are dealt from the ranges of the spot."

    def __init__(self, spot: Spot) -> None:
        self._spot, self._tree = spot, spot.tree
        self._deals = compatible(spot) * np.outer(*spot.ranges)

    def _hands(self, position: SpotState) -> list[list[int]]:
        held = zip(self._spot.hands, position.combos, strict=False)
        return [all_hands()[hands[combo]].tolist() for hands, combo in held]

    def initial_state(self) -> SpotState:
        return SpotState()

    def player(self, position: SpotState) -> int:
        kind = self._tree.nodes[position.node].kind
        if len(position.combos) < 2 or kind == DEAL:
            return CHANCE
        return TERMINAL if kind in (FOLD, SHOWDOWN) else kind

    def actions(self, position: SpotState) -> list[str]:
        return self._tree.actions(position.node)

    def chance_outcomes(self, position: SpotState) -> list[tuple[int, float]]:
        if len(position.combos) < 2:
            weights = self._deals[position.combos] if position.combos else self._deals.sum(1)
            return list(enumerate((weights / weights.sum()).tolist()))
        gone = {*position.dealt, *(card for hand in self._hands(position) for card in hand)}
        left = [card for card in self._spot.undealt if card not in gone]
        return [(card, 1 / len(left)) for card in left]

    def next_state(self, position: SpotState, action: Any) -> SpotState:
        combos, node, dealt = position
        if len(combos) < 2:
            return SpotState((*combos, action))
        if self._tree.nodes[node].kind == DEAL:
            return SpotState(combos, node + 1, (*dealt, action))
        return SpotState(
            combos, self._tree.children[node][self.actions(position).index(action)], dealt
        )

    def infoset(self, position: SpotState) -> str:
        player = self.player(position)
        hand = hand_names()[self._spot.hands[player][position.combos[player]]]
        return f"{hand} | {self.line(position)}".rstrip(" |")

    def line(self, position: SpotState) -> str:
        return write_line(self._tree, position.node, position.dealt)

    def action_name(self, position: SpotState, action: Any) -> str:
        return str(action)

    def payoffs(self, position: SpotState) -> list[float]:
        """Counted from half of the starting pot, which the scene shows as each one's stake."""
        spot, node = self._spot, self._tree.nodes[position.node]
        if node.kind == FOLD:
            share = float(self._tree.mover[position.node])
        else:
            board = [*spot.board, *position.dealt]
            first, second = hand_strength([[*hand, *board] for hand in self._hands(position)])
            share = float(1 + np.sign(first - second)) / 2
        pot = spot.pot + 2 * node.matched - float(spot.rakes(np.array([position.node]))[0])
        return [part * pot - node.matched - spot.pot / 2 for part in (share, 1 - share)]

    def regrets(self, tables: Any, position: SpotState) -> Any:
        player, rows = self.player(position), self._tree.action_rows(position.node)
        return self._spot.table_after(tables, player, position.dealt, rows)[
            :, position.combos[player]
        ]

    def scene(self, position: SpotState) -> Scene:
        spot, spent = self._spot, stakes_at(self._tree, position.node)
        return Scene(
            [list(map(card_name, hand)) for hand in self._hands(position)],
            list(map(card_name, (*spot.board, *position.dealt))),
            [spot.pot / 2 + chips for chips in spent],
            (0, 1) if self._tree.nodes[position.node].kind == SHOWDOWN else (),
            [spot.stack - chips for chips in spent],
            ("out of position", "in position"),
        )
