"""Show, export and play a hold'em solution."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from rich.console import RenderableType
from rich.table import Column, Table
from rich.text import Text

from tcfr import CHANCE, TERMINAL
from tcfr.cfr.policy import AnyPolicy
from tcfr.errors import PolicyError, whole_number
from tcfr.form.compiled import LoadedGame
from tcfr.form.layout import Floats
from tcfr.game.protocol import Scene
from tcfr.report.views import Opponent, Query, regrets_of
from tcfr.runs.solution import Solution
from tcfr.runtime.xla import PyTree
from tcfr_games.holdem.betting.lines import in_words, write_line
from tcfr_games.holdem.betting.rules import DEAL, FOLD, SHOWDOWN
from tcfr_games.holdem.betting.wagers import PLAYERS
from tcfr_games.holdem.cards.deck import Cards, all_hands, card_name, hand_names
from tcfr_games.holdem.cards.evaluator import hand_strength
from tcfr_games.holdem.display import grid
from tcfr_games.holdem.display.results import LineResult, decision_result, result_at
from tcfr_games.holdem.spot.matchups import compatible
from tcfr_games.holdem.spot.spot import Spot

_result_at = lru_cache(maxsize=1)(result_at)  # showing and drawing ask for the same one


class SpotState(NamedTuple):
    combos: tuple[int, ...] = ()  # each player's hand
    node: int = 0
    dealt: Cards = ()


class SpotGame:
    num_players = 2
    in_words = staticmethod(in_words)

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
        spot, spent, before = self._spot, [0, 0], 0
        for index in self._tree.path(position.node):
            node, mover = self._tree.nodes[index], self._tree.mover[index]
            if node.action == "/":
                before = node.matched
            elif node.action != "f":
                spent[mover] = before + int(node.action[1:]) if node.action[1:] else max(spent)
        return Scene(
            [list(map(card_name, hand)) for hand in self._hands(position)],
            list(map(card_name, (*spot.board, *position.dealt))),
            [spot.pot / 2 + chips for chips in spent],
            (0, 1) if self._tree.nodes[position.node].kind == SHOWDOWN else (),
            [spot.stack - chips for chips in spent],
            ("out of position", "in position"),
        )


class HoldemView:
    def opponent(
        self, solution: Solution, policy: AnyPolicy, game: Callable[[], LoadedGame]
    ) -> Opponent:
        rules, tables = SpotGame(_spot(solution)), regrets_of(solution)

        def advice(state: PyTree) -> tuple[dict[str, float], dict[str, float]]:
            shares = policy.at(rules.player(state), rules.infoset(state))
            if tables is None:
                return shares, {}
            return shares, dict(zip(shares, rules.regrets(tables, state).tolist(), strict=True))

        return Opponent(rules, advice)

    def show(self, solution: Solution, query: Query) -> Sequence[RenderableType]:
        (hand, line), spot = _hand_and_line(query), _spot(solution)
        node, dealt = spot.find(line)
        player = _player(query, spot.tree.nodes[node].kind)
        name = hand and hand_names()[spot.hands[player][spot.combo(player, hand, dealt)]]
        result = _result_at(solution, line)
        player_range = result.ranges[player]
        if hand:
            return [_hands(result, player, [player_range.hands.index(name)])]
        order = np.argsort(-np.nan_to_num(player_range.equity), kind="stable").tolist()
        parts: list[RenderableType] = [_summary(result), ""]
        parts += [grid.as_text(grid.make_grid(result, player)), ""]
        if query.limit is None or len(order) <= query.limit:
            return [*parts, _hands(result, player, order)]
        # An even sample of the range that arrives, from its best hand to its worst.
        below = np.cumsum(player_range.weights[order])
        steps = np.unique(
            np.searchsorted(below, (np.arange(query.limit) + 0.5) / query.limit * below[-1])
        )
        more = f"{len(order) - len(steps):,} more hands: name one, as in 'AhKh | x', or pass --all."
        return [
            *parts,
            _hands(result, player, [order[step] for step in steps]),
            Text(more, "dim"),
        ]

    def records(self, solution: Solution, query: Query) -> Iterator[dict[str, Any]]:
        spot, tables = _spot(solution), solution.policy.weights
        hand, line = _hand_and_line(query)
        if hand:
            raise PolicyError(f"An export is of every hand. Give only the line: {line!r}.")
        deals = spot.num_stages if query.limit is None else 0
        for node, dealt in spot.decisions(*spot.find(line), deals):
            if spot.tree.nodes[node].kind == _player(query, spot.tree.nodes[node].kind):
                yield from _records(decision_result(spot, tables, node, dealt))

    def arrived(self, policy: Any, line: str) -> tuple[Floats, Cards]:
        spot: Spot = policy.names
        return spot.arrived(policy.weights, line)

    def left_out(self, solution: Solution, query: Query) -> str | None:
        spot = _spot(solution)
        dealt = spot.find(_hand_and_line(query)[1])[1]
        if query.limit is None or len(dealt) + 1 == spot.num_stages:
            return None
        return "Later streets are left out: name a line on one, or pass --all for every run-out."

    def draw(self, solution: Solution, query: Query, path: Path) -> None:
        result = _result_at(solution, _hand_and_line(query)[1])
        grid.draw(grid.make_grid(result, _player(query, result.player)), path)


def _spot(solution: Solution) -> Spot:
    spot = solution.policy.names
    assert isinstance(spot, Spot)
    return spot


def _hand_and_line(query: Query) -> tuple[str, str]:
    hand, _, line = (query.where or "").rpartition("|")
    return hand.strip(), line.strip()


def _player(query: Query, mover: int) -> int:
    return (
        mover if query.player is None else whole_number("player", query.player, 0, 1, PolicyError)
    )


def _shown(number: float, form: str) -> str:
    return "-" if math.isnan(number) else format(number, form)


def _table(first: str, *others: str) -> Table:
    return Table(
        first, *(Column(title, justify="right") for title in others), box=None, pad_edge=False
    )


def _summary(result: LineResult) -> Table:
    table = _table(f"pot {result.pot:,} chips", "combos", "equity", "EV (chips)")
    for player, weights in enumerate(result.ranges):
        table.add_row(
            PLAYERS[player].upper() + " to act" * (player == result.player),
            f"{weights.weights.sum():.4g}",
            _shown(weights.mean(weights.equity), ".2%"),
            _shown(weights.mean(weights.ev), ".2f"),
        )
    return table


def _hands(result: LineResult, player: int, combos: Sequence[int]) -> Table:
    player_range, actions = result.ranges[player], result.actions if player == result.player else ()
    table = _table("hand", "weight", "equity", "EV (chips)", *actions)
    for combo in combos:
        figures = _shown(player_range.equity[combo], ".2%"), _shown(player_range.ev[combo], ".2f")
        mix = (f"{share:.1%}" for share in result.strategy[: len(actions), combo if actions else 0])
        table.add_row(
            player_range.hands[combo], f"{player_range.weights[combo]:.3g}", *figures, *mix
        )
    return table


def _records(result: LineResult) -> Iterator[dict[str, Any]]:
    player_range = result.ranges[result.player]
    columns = (
        player_range.weights,
        player_range.equity,
        player_range.ev,
        result.strategy.T,
        result.action_ev.T,
    )
    lists = (np.where(np.isnan(column), None, column.astype(object)).tolist() for column in columns)  # type: ignore[call-overload]
    for hand, weight, equity, ev, mix, values in zip(player_range.hands, *lists, strict=True):
        for action, probability, value in zip(result.actions, mix, values, strict=True):
            yield {
                "line": result.line,
                "player": result.player,
                "hand": hand,
                "weight": weight,
                "equity": equity,
                "ev_chips": ev,
                "action": action,
                "probability": probability,
                "action_ev_chips": value,
            }
