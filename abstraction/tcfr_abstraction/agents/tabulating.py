"""Have an agent play every line of a street, so that an exact best response can grade it."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from threading import Lock

import numpy as np

from tcfr.form.layout import Floats
from tcfr_abstraction.agents.players import Seated
from tcfr_games.holdem.betting.lines import BOARD_SIZES
from tcfr_games.holdem.betting.rules import DEAL
from tcfr_games.holdem.cards.deck import Cards
from tcfr_games.holdem.spot.card_tree import CardTree

_REMEMBERED = 64  # streets. Each thread of a best response returns to one flop and one turn.
_Exits = dict[int, tuple[Seated, Floats]]  # by a deal's node: the agent there, and its reach


class PlayedOut:
    """An agent's strategy on the tree of `names`. It is zero on lines that it never takes."""

    def __init__(self, seated: Callable[[int], Seated], names: CardTree) -> None:
        self._seated, self._names = seated, names
        self._street = lru_cache(maxsize=_REMEMBERED)(self._played)
        self._lock = Lock()  # an agent makes one decision at a time

    def __call__(self, stage: int, boards: Sequence[Cards]) -> list[Floats]:
        """`[boards, S, H]` per player."""
        is_last = stage + 1 == self._names.num_stages
        street, distinct = self._played if is_last else self._street, dict.fromkeys(boards)
        with self._lock:
            found = [
                {board: street(seat, stage, board)[0] for board in distinct} for seat in (0, 1)
            ]
        return [np.stack([tables[board] for board in boards]) for tables in found]

    def _played(self, seat: int, stage: int, board: Cards) -> tuple[Floats, _Exits]:
        tree, hands = self._names.tree, self._names.hands[seat]
        table = np.zeros((tree.streets[stage].decisions[seat].num_sequences, len(hands)))
        waiting, exits = self._entries(seat, stage, board), _Exits()
        while waiting:
            node, at, reach = waiting.pop()
            kind, actions = tree.nodes[node].kind, tree.actions(node)
            shares = np.ones((len(actions), 1))
            if kind == DEAL:
                exits[node] = at, reach
                continue
            if kind == seat:
                strategy = at.strategy()
                shares = table[tree.action_rows(node)]
                for action, share in strategy.items():
                    shares[actions.index(action)] = share[hands]
            for child, action, later in zip(
                tree.children[node], actions, shares * reach, strict=True
            ):
                if later.any() and self._is_asked_after(seat, child):
                    waiting.append((child, at.after(action), later))
        return table, exits

    def _is_asked_after(self, seat: int, node: int) -> bool:
        tree = self._names.tree
        return any(tree.nodes[later].kind == seat for later in tree.subtree(node))

    def _entries(self, seat: int, stage: int, board: Cards) -> list[tuple[int, Seated, Floats]]:
        alive = 1.0 * self._names.alive(seat, board)
        if not stage:
            return [(0, self._seated(seat), alive)]
        shown = BOARD_SIZES[stage - 1]
        _, exits = self._street(seat, stage - 1, board[:shown])
        return [
            (node + 1, at.after(board[shown:]), reach * alive)
            for node, (at, reach) in exits.items()
            if reach @ alive
        ]
