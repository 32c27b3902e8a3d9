"""Build, solve and cache a subgame while a user waits: a dropped street, or a rare line."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Generic, TypeVar

import numpy as np

from tcfr.engine import (
    CompiledGame,
    Floats,
    SolvedSubgame,
    SolverSettings,
    find_hardware,
    solve_all,
    tell_of_wait,
)
from tcfr_games.holdem.cards.deck import Cards
from tcfr_games.holdem.spot.game import HoldemGame
from tcfr_games.holdem.spot.locks import locks_below
from tcfr_games.holdem.spot.spot import Spot
from tcfr_games.holdem.subgames.splitting import subgame_for_hero, subgame_of

T = TypeVar("T")
LEAST_TARGET = 2e-5  # of the pot
_MOST_ITERATIONS = 3000
_LEAST_WEIGHT = 1e-9  # of a range's greatest, so that a hand that never arrives plays well too
_KEPT_BYTES = 1e9

_SOLVING = threading.RLock()  # the explorer asks from several threads


class SubgameCache(Generic[T]):
    """Keeps the subgames that were used last, up to a gigabyte by their `size`."""

    def __init__(self, size: Callable[[T], int]) -> None:
        self._size, self._bytes, self._entries = size, 0, OrderedDict[Hashable, T]()

    def get(self, key: Hashable, solve: Callable[[], T]) -> T:
        with _SOLVING:
            if key not in self._entries:
                solution = solve()
                while self._bytes > _KEPT_BYTES:
                    self._bytes -= self._size(self._entries.popitem(last=False)[1])
                self._entries[key], self._bytes = solution, self._bytes + self._size(solution)
            self._entries.move_to_end(key)
            return self._entries[key]


def floor_weights(spot: Spot, player: int, dealt: Cards, weights: Floats) -> Floats:
    """`[H]`: `weights`, in which every hand that the board leaves has a little."""
    floored = np.maximum(weights, _LEAST_WEIGHT * weights.max())
    return np.asarray(floored * spot.alive(player, dealt))


def subgame_at(
    spot: Spot, node: int, dealt: Cards, hero: int, hero_range: Floats, other_range: Floats
) -> HoldemGame | None:
    """`subgame_of` a node on a stored run-out, with its locks and symmetries."""
    locks = tuple(locks_below(spot.locks, spot.tree, node, dealt))
    group = spot.runouts[len(dealt)][spot.outcomes[dealt]].group
    tree = subgame_for_hero(spot.tree, hero, node)
    return subgame_of(spot, dealt, tree, hero, hero_range, other_range, locks, group)


def solve_subgames(
    games: Sequence[CompiledGame], target: float, task: str
) -> Iterator[SolvedSubgame]:
    """Solve to a `target`, and show the progress of `task` to whoever is waiting."""

    def report(iterations: int) -> None:
        tell_of_wait(f"{task}: {iterations:,} iterations")

    report(0)
    solver = SolverSettings(target=target, iterations=_MOST_ITERATIONS)
    return solve_all(games, solver, find_hardware(), report=report)
