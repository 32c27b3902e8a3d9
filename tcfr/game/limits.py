"""Refuse a game that is too large to enumerate, in most cases without enumerating it."""

import random
from dataclasses import dataclass
from itertools import islice
from typing import Any

from tcfr.errors import TooLargeError, whole_number
from tcfr.game.protocol import CHANCE, TERMINAL, Game

MAX_NODES = 5_000_000
MAX_DEPTH = 10_000

_SAMPLE = 128  # states that an estimate follows at each depth
_WIDEST = 20_000  # moves counted at one state; leaving the rest out only lowers an estimate
_ESTIMATES = 200
_CERTAINTY = 1e9  # a game within the limit is refused with at most the inverse probability
_STAKE = 0.9


@dataclass(frozen=True)
class Limits:
    """The most nodes, and the most moves in one history, that will be enumerated."""

    max_nodes: int = MAX_NODES
    max_depth: int = MAX_DEPTH

    def __post_init__(self) -> None:
        whole_number("max_nodes", self.max_nodes, 1, 2**31 - 1)
        whole_number("max_depth", self.max_depth, 1, 2**31 - 1)

    def too_many_nodes(self) -> TooLargeError:
        return TooLargeError(
            f"The game is too large: it has more than {int(self.max_nodes):,} nodes. Choose "
            "smaller parameters, or raise max_nodes (--max-nodes) if there is memory for it."
        )

    def too_deep(self, history: str) -> TooLargeError:
        return TooLargeError(
            f"The game is too deep: it goes on for more than {int(self.max_depth):,} moves "
            f"{history}. If it does end, raise max_depth (--max-depth)."
        )


def refuse_if_clearly_too_large(game: Game[Any], limits: Limits) -> None:
    """Bet on unbiased estimates being over the limit, and refuse the game on winning enough.

    Within the limit the bet is at best fair, so Ville's inequality bounds the chance of that.
    """
    generator = random.Random(0)
    wealth = 1.0
    for _ in range(_ESTIMATES):
        try:
            estimate = _estimate(game, generator, limits)
        except Exception:
            return  # The walk meets the same fault, and can name its history.
        wealth *= 1 - _STAKE + _STAKE * estimate / limits.max_nodes
        if wealth > _CERTAINTY:
            raise limits.too_many_nodes()
        if wealth < 0.2:
            return


def _estimate(game: Game[Any], generator: random.Random, limits: Limits) -> float:
    """The number of nodes, from a random sample of each depth, after Knuth (1975)."""
    states = [game.initial_state()]
    nodes = stands_for = 1.0
    for _ in range(int(limits.max_depth)):
        moves: list[tuple[Any, Any]] = []
        for state in states:
            if (player := game.player(state)) != TERMINAL:
                given = game.chance_outcomes(state) if player == CHANCE else game.actions(state)
                options = list(islice(given, _WIDEST))
                moves += ((state, each[0] if player == CHANCE else each) for each in options)
        nodes += stands_for * len(moves)
        if not moves or nodes > 2 * _CERTAINTY * limits.max_nodes:
            break
        chosen = generator.sample(moves, min(len(moves), _SAMPLE))
        stands_for *= len(moves) / len(chosen)
        states = [game.next_state(state, action) for state, action in chosen]
        if any(new is old for new, (old, _) in zip(states, chosen, strict=True)):
            return 0  # changed in place, which the walk reports
    return nodes
