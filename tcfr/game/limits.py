"""Refuse a game that is too large to enumerate, in most cases without enumerating it."""

import random
from dataclasses import dataclass
from typing import Any

from tcfr.errors import TooLargeError, whole_number
from tcfr.game.protocol import CHANCE, TERMINAL, Game

MAX_NODES = 5_000_000
MAX_DEPTH = 10_000

# By Markov's inequality a probe overestimates m-fold with probability at most 1/m. So a game
# within the limit fails the vote with probability under 1e-16, and the single test under 1e-10.
_PROBES = 64
_VOTES = 48
_VOTE_FACTOR = 4
_SINGLE_FACTOR = 10**12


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
    """Estimate the tree's size from random lines of play (Knuth 1975), and refuse a huge one."""
    generator = random.Random(0)
    hopeless = limits.max_nodes * _SINGLE_FACTOR
    votes = 0
    for _ in range(_PROBES):
        try:
            estimate = _probe(game, generator, limits.max_depth, hopeless)
        except Exception:
            return  # The walk meets the same fault, and can name its history.
        if estimate is None:
            return
        votes += estimate > limits.max_nodes * _VOTE_FACTOR
        if estimate > hopeless or votes >= _VOTES:
            raise limits.too_many_nodes()


def _probe(game: Game[Any], generator: random.Random, depth: int, enough: float) -> int | None:
    """An unbiased estimate of the number of nodes; None if the line is longer than `depth`."""
    state = game.initial_state()
    nodes = width = 1
    for _ in range(int(depth) + 1):
        player = game.player(state)
        if player == TERMINAL or nodes > enough:
            return nodes
        options = game.chance_outcomes(state) if player == CHANCE else game.actions(state)
        width *= len(options)
        nodes += width
        choice = generator.choice(options)
        state = game.next_state(state, choice[0] if player == CHANCE else choice)
    return None
