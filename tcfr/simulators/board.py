"""A two-player game of perfect information, for self-play."""

from collections.abc import Mapping, Sequence
from typing import Protocol

import jax
from jax import Array

from tcfr.errors import GameError
from tcfr.form.compiled import LoadedGame, digest
from tcfr.game.protocol import Diagram
from tcfr.json_data import JsonObject
from tcfr.runtime.xla import PyTree


class BoardRules(Protocol):
    """Hashable rules, as pure JAX functions of one state. The first to move is player 0."""

    def __hash__(self) -> int: ...

    @property
    def identity(self) -> str: ...

    @property
    def num_actions(self) -> int: ...

    @property
    def max_moves(self) -> int:
        """A game that lasts this long is a draw."""

    def initial_state(self) -> PyTree: ...

    def step(self, state: PyTree, action: Array) -> PyTree: ...

    def player(self, state: PyTree) -> Array: ...

    def legal_actions(self, state: PyTree) -> Array: ...

    def is_over(self, state: PyTree) -> Array: ...

    def score(self, state: PyTree) -> Array:
        """Player 0's score in a game that has just ended: 1, 1/2 or 0."""

    def observation(self, state: PyTree) -> Array:
        """The vector that a user's own network is given."""

    def features(self, state: PyTree) -> Array:
        """A vector, as the player to move sees the position."""

    def move_names(self, state: PyTree, actions: Sequence[int]) -> list[str]:
        """This and the rest run on the host. The rest are the hooks of the browser's table."""

    @property
    def how_to_play(self) -> str: ...

    def in_words(self, name: str) -> str: ...

    def diagram(self, state: PyTree, mover: int, legal: Mapping[str, int]) -> Diagram | None: ...


class BoardGame(LoadedGame):
    num_players, constant_sum, largest_payoff = 2, True, 1.0
    payoff_limits = -1, 1

    def __init__(self, board: BoardRules) -> None:
        self.board = board

    @property
    def content_hash(self) -> str:
        return digest(self.board.identity)

    def facts(self) -> JsonObject:
        board = self.board
        (features,) = jax.eval_shape(lambda: board.features(board.initial_state())).shape
        return {"actions": board.num_actions, "depth": board.max_moves, "features": features}

    def refusal(self) -> GameError:
        return GameError(
            f"{self.name} is a board game, which has no infosets to solve for. Train it with "
            "method = 'self_play' (--set solver.method=self_play), and grade it by a match."
        )
