"""How `tcfr show` and `tcfr export` present a hold'em solution."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from rich.console import RenderableType
from rich.table import Column, Table
from rich.text import Text

from tcfr.errors import PolicyError, whole_number
from tcfr.runs.solution import Solution
from tcfr.runs.views import Opponent, Query
from tcfr_games.holdem import grid
from tcfr_games.holdem.cards import hand_names
from tcfr_games.holdem.playing import SpotGame
from tcfr_games.holdem.results import LineResult, decision_result, result_at
from tcfr_games.holdem.spot import Spot
from tcfr_games.holdem.wagers import PLAYERS

_result_at = lru_cache(maxsize=1)(result_at)  # showing and drawing ask for the same one


class HoldemView:
    def opponent(self, solution: Solution, policy: Any, game: Callable[[], Any]) -> Opponent:
        rules, tables = SpotGame(_spot(solution)), solution.state.regrets

        def advice(state: Any) -> tuple[dict[str, float], dict[str, float]]:
            shares = policy.at(rules.player(state), rules.infoset(state))
            return shares, dict(zip(shares, rules.regrets(tables, state).tolist(), strict=True))

        return Opponent(rules, advice)

    def show(self, solution: Solution, query: Query) -> Sequence[RenderableType]:
        (hand, line), spot = _hand_and_line(query), _spot(solution)
        node, dealt = spot.find(line)
        player = _player(query, spot.tree.nodes[node].kind)
        name = hand and hand_names()[spot.hands[player][spot.lane(player, hand, dealt)]]
        result = _result_at(solution, line)
        own = result.ranges[player]
        if hand:
            return [_hands(result, player, [own.hands.index(name)])]
        order = np.argsort(-np.nan_to_num(own.equity), kind="stable").tolist()
        parts: list[RenderableType] = [_summary(result), ""]
        parts += [grid.as_text(grid.make_grid(result, player)), ""]
        if query.limit is None or len(order) <= query.limit:
            return [*parts, _hands(result, player, order)]
        # An even sample of the range that arrives, from its best hand to its worst.
        below = np.cumsum(own.weights[order])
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
    for player, own in enumerate(result.ranges):
        table.add_row(
            PLAYERS[player].upper() + " to act" * (player == result.player),
            f"{own.weights.sum():.4g}",
            _shown(own.mean(own.equity), ".2%"),
            _shown(own.mean(own.ev), ".2f"),
        )
    return table


def _hands(result: LineResult, player: int, lanes: Sequence[int]) -> Table:
    own, actions = result.ranges[player], result.actions if player == result.player else ()
    table = _table("hand", "weight", "equity", "EV (chips)", *actions)
    for lane in lanes:
        figures = _shown(own.equity[lane], ".2%"), _shown(own.ev[lane], ".2f")
        mix = (f"{share:.1%}" for share in result.strategy[: len(actions), lane if actions else 0])
        table.add_row(own.hands[lane], f"{own.weights[lane]:.3g}", *figures, *mix)
    return table


def _records(result: LineResult) -> Iterator[dict[str, Any]]:
    own = result.ranges[result.player]
    columns = (own.weights, own.equity, own.ev, result.strategy.T, result.action_ev.T)
    lists = (np.where(np.isnan(column), None, column.astype(object)).tolist() for column in columns)  # type: ignore[call-overload]
    for hand, weight, equity, ev, mix, values in zip(own.hands, *lists, strict=True):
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
