"""The protocol that a game implements to be enumerated."""

from collections.abc import Sequence
from typing import Any, Final, Protocol, TypeVar

CHANCE: Final = -1
TERMINAL: Final = -2

StateT = TypeVar("StateT")


class Game(Protocol[StateT]):
    """A finite extensive-form game with perfect recall, for any number of players.

    A state is any value, and must never be changed in place. An action is any value that can be
    compared with `==`, or else by its name. Subclassing is optional: it supplies
    `chance_outcomes` and `action_name`.
    """

    num_players: int

    def initial_state(self) -> StateT:
        """The state before anything has happened."""

    def player(self, state: StateT) -> int:
        """Who moves: a player counted from 0, `CHANCE` or `TERMINAL`."""

    def actions(self, state: StateT) -> Sequence[Any]:
        """The moving player's actions; the same at every state of an infoset."""

    def chance_outcomes(self, state: StateT) -> Sequence[tuple[Any, float]]:
        """Pairs of outcome and probability. A game without chance may leave this out."""
        return ()

    def next_state(self, state: StateT, action: Any) -> StateT:
        """A new state: the one after a player's action or a chance outcome."""

    def infoset(self, state: StateT) -> str:
        """Everything that the moving player knows. Each player has a namespace of their own."""

    def payoffs(self, state: StateT) -> Sequence[float]:
        """What each player receives at a terminal state."""

    def action_name(self, state: StateT, action: Any) -> str:
        """How an action or chance outcome is shown. Optional."""
        return str(action)


REQUIRED: Final = (
    "num_players", "initial_state", "player", "actions", "next_state", "infoset", "payoffs",
)  # fmt: skip
