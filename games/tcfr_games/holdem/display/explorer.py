"""What the explorer draws of a spot, and of a game that begins before the flop."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from tcfr.errors import PolicyError
from tcfr.form.stage import FREE
from tcfr.report.views import view_for
from tcfr.runs.solution import Solution
from tcfr.web.infosets import InfosetPages
from tcfr_games.holdem.betting.amounts import size_names
from tcfr_games.holdem.betting.lines import in_words
from tcfr_games.holdem.betting.rules import DEAL
from tcfr_games.holdem.cards.categories import DRAWS, MADE_HANDS, categories
from tcfr_games.holdem.cards.classes import hand_classes
from tcfr_games.holdem.cards.deck import (
    Cards,
    card_name,
    card_names,
    hand_index,
    hands_without,
    parse_cards,
)
from tcfr_games.holdem.display.grid import action_colours
from tcfr_games.holdem.display.strategies import HandsView, ShownDecision
from tcfr_games.holdem.spot.card_tree import CardTree
from tcfr_games.holdem.spot.matchups import met_by_each
from tcfr_games.holdem.spot.valuation import ratio
from tcfr_games.holdem.study.reading import reader_of
from tcfr_games.holdem.study.results import LEAST_FREQUENCY, LineResult


def _steps(
    names: CardTree, node: int, dealt: Cards, sizes: Callable[[int], Sequence[str]]
) -> list[dict[str, Any]]:
    """Each decision and deal on the way to a node, and the node itself if one acts there."""
    tree, path, steps = names.tree, [0, *names.tree.path(node)], list[dict[str, Any]]()
    for at, taken in zip(path, [*path[1:], None], strict=True):
        kind, stage = tree.nodes[at].kind, tree.nodes[at].stage
        step = {"line": names.line(at, dealt), "is_here": taken is None}
        if kind >= 0:
            both = zip(tree.children[at], sizes(at), strict=True)
            choices = [
                {"label": in_words(tree.nodes[child].action), "size": size[1:]}
                | {"line": names.line(child, dealt), "is_taken": child == taken}
                for child, size in both
            ]
            steps.append(step | {"title": names.seat(kind), "choices": choices})
        elif kind == DEAL and tree.nodes[at].action != "f":
            cards = names.by_deal(dealt, stage + 1)[stage] * (taken is not None)
            shown = len(names.board) + sum(names.deal_sizes[: stage + 1])
            title = {3: "flop", 4: "turn", 5: "river"}.get(shown, "board")
            steps.append(step | {"title": title, "cards": list(map(card_name, cards))})
    return steps


def _cards(names: CardTree, node: int, dealt: Cards) -> dict[str, Any]:
    """The board, the combos that it leaves of each class, and any deal that is due."""
    board, at = (*names.board, *dealt), names.tree.nodes[node]
    left = [card for card in names.undealt if card not in dealt]
    found: dict[str, Any] = {"board": list(map(card_name, board))}
    found["combos"] = np.bincount(hand_classes(), hands_without(set(range(52)) - set(left)))
    if at.kind == DEAL and at.action != "f":  # on a list of flops, a fold is paid after the deal
        found["deal"] = {"cards": list(map(card_name, left)), "count": names.deal_sizes[at.stage]}
        if not at.stage and (flops := getattr(names, "flops", ())):
            found["deal"]["flops"] = [card_names(flop) for flop, _ in flops]
    return found


def _hands(names: Sequence[str], numbers: Any, board: Cards) -> dict[str, Any]:
    found = {"hands": names, "cells": hand_classes()[numbers]}
    if len(board) < 3:
        return found
    classes = categories(board)
    members = {name: classes.holds(name)[numbers] for name in (*MADE_HANDS, *DRAWS)}
    return found | {"classes": {k: np.flatnonzero(m) for k, m in members.items() if m.any()}}


def _actions(labels: Sequence[str], names: Sequence[str]) -> list[dict[str, str]]:
    both = zip(labels, action_colours(names), strict=False)
    return [{"label": label, "colour": colour} for label, colour in both]


class SpotPages:
    def __init__(self, solution: Solution) -> None:
        self._reader = reader_of(solution, "The explorer")

    def node(self, query: Mapping[str, str]) -> dict[str, Any]:
        spot = self._reader.spot
        node, dealt = spot.find(query.get("line", ""), may_end=True)
        result = self._reader.result(node, dealt)
        both = zip(result.actions, result.sizes, strict=True)
        labels = [in_words(action) + f" ({size[1:]})" * bool(size[1:]) for action, size in both]
        return _cards(spot, node, dealt) | {
            "kind": "grid",
            "steps": _steps(spot, node, dealt, lambda at: size_names(spot.tree, at, spot.measure)),
            "seats": [spot.seat(0), spot.seat(1)],
            "actions": _actions(labels, result.actions),
            "ranges": [self._range(result, player) for player in (0, 1)],
            "has_reports": True,
            "least_frequency": LEAST_FREQUENCY,
            "assumes_best_play": result.assumes_best_play,
            "notes": list(self._notes(node, dealt)),
            "solves_turns": self._reader.valuation.kept + 1 < spot.num_stages,
            **{key: getattr(result, key) for key in ("line", "pot", "stacks", "reach", "player")},
            **{key: getattr(result, key) for key in ("strategy", "action_ev", "resolved")},
        }

    def _notes(self, node: int, dealt: Cards) -> Iterator[str]:
        """Why this is not the plain game's equilibrium."""
        spot = self._reader.spot
        if spot.is_raked:
            cap = "" if spot.rake_cap is None else f", up to {spot.rake_cap:g}"
            yield f"The rake is {100 * spot.rake:g}%{cap}."
        if node in spot.locks_at and (locked := (spot.locked_at(node, dealt) != FREE).any(0).sum()):
            yield f"This decision is locked, for {locked:,} combos."
        if self._reader.holds:
            yield "Some decisions are held to the strategy of another run."

    @staticmethod
    def _range(result: LineResult, player: int) -> dict[str, Any]:
        own = result.ranges[player]
        figures = {key: getattr(own, key) for key in ("weights", "shares", "equity", "ev")}
        return _hands(own.hands, own.numbers, own.board) | figures


class PreflopPages:
    """Strategies and ranges. Hands of one card have no grid, so theirs are listed as infosets."""

    def __init__(self, solution: Solution) -> None:
        self._policy, self._infosets = solution.policy, InfosetPages(solution)
        view = view_for(self._policy.family)
        assert isinstance(view, HandsView)
        self._view = view
        self._has_grid = self._decision("").has_grid

    def _decision(self, line: str) -> ShownDecision:
        return next(self._view.decisions(self._policy, line, False))

    def node(self, query: Mapping[str, str]) -> dict[str, Any]:
        if not self._has_grid:
            return self._infosets.node(query)
        names, line = self._policy.names, query.get("line", "")
        if not isinstance(names, CardTree):
            return self._push_fold(line)
        node, dealt = names.find(line, may_end=True)
        alive, mover = names.alive(0, dealt), names.tree.nodes[node].kind
        arriving = [each[alive] for each in names.arriving(self._policy.weights, node, dealt)]
        found = _cards(names, node, dealt) | {"line": names.line(node, dealt)}
        found["steps"] = _steps(names, node, dealt, lambda at: [""] * len(names.actions(at)))
        found["seats"] = [names.seat(0), names.seat(1)]
        if mover >= 0:
            actions = names.tree.actions(node)
            found |= {"player": mover, "actions": _actions(list(map(in_words, actions)), actions)}
            found["strategy"] = names.strategy_at(self._policy.weights, node, dealt)[:, alive]
        return _with_ranges(found, names.hand_names[0][alive].tolist(), arriving, dealt)

    def _push_fold(self, line: str) -> dict[str, Any]:
        first, second = self._decision(""), self._decision("push")
        if (shown := {"": first, "push": second}.get(line.strip().lower())) is None:
            raise PolicyError(f"There is no decision {line[:80]!r}: give none, or push.")
        steps = [
            {"title": each.seat, "line": each.line, "is_here": each is shown}
            | {
                "choices": [
                    {
                        "label": action,
                        "size": "",
                        "is_taken": each is not shown and action == "push",
                    }
                    | {"line": "push" if action == "push" else None}
                    for action in each.actions
                ]
            }
            for each in [first, second][: shown.player + 1]
        ]
        found: dict[str, Any] = {
            "line": shown.line,
            "steps": steps,
            "seats": [first.seat, second.seat],
        }
        found |= {"board": [], "combos": np.bincount(hand_classes()), "player": shown.player}
        found |= {"actions": _actions(shown.actions, shown.actions), "strategy": shown.strategy}
        arriving = [shown.weights, shown.opposing][:: 1 - 2 * shown.player]
        return _with_ranges(found, shown.hands.tolist(), arriving, ())


def _with_ranges(
    found: dict[str, Any], hands: list[str], arriving: Sequence[Any], board: Cards
) -> dict[str, Any]:
    numbers = np.array([hand_index(*parse_cards(hand, "A hand")) for hand in hands])
    ranges = []
    for player, weights in enumerate(arriving):
        deals = (
            weights
            * met_by_each(np.bincount(numbers, arriving[1 - player], 1326).astype(float))[numbers]
        )
        figures = {"weights": weights, "shares": ratio(deals, deals.sum())}
        ranges.append(_hands(hands, numbers, board) | figures)
    return {"kind": "grid", "player": None, "actions": [], "ranges": ranges} | found
