"""The protocol that a game implements to be sampled on a device."""

from typing import TYPE_CHECKING, Any, Final, Protocol, TypeVar

if TYPE_CHECKING:
    from jax import Array

StateT = TypeVar("StateT")


class Simulator(Protocol[StateT]):
    """A game with perfect recall, as pure JAX functions of one state: any pytree of arrays.

    Many states are stepped side by side, so every method is also called on states that it does
    not apply to, such as `step` on a terminal one. What it returns there is ignored.

    It may also have any of the hooks in `tcfr.game.hooks`.

    Attributes:
      num_actions: the length of `legal_actions`.
      max_depth: no history has more moves than this, counting those of chance.
    """

    num_players: int
    num_actions: int
    max_depth: int

    def initial_state(self) -> StateT:
        """The state before anything has happened."""

    def player(self, state: StateT) -> "Array":
        """Who moves: a player counted from 0, `CHANCE` or `TERMINAL`."""

    def legal_actions(self, state: StateT) -> "Array":
        """`[num_actions]` booleans; the same at every state of an infoset."""

    def chance_probabilities(self, state: StateT) -> "Array":
        """The probability of each outcome. Any fixed length will do."""

    def step(self, state: StateT, action: "Array") -> StateT:
        """The state after an action or a chance outcome, given by its number."""

    def payoffs(self, state: StateT) -> "Array":
        """`[num_players]`: what each receives at a terminal state."""

    def observation(self, state: StateT) -> "Array":
        """What the moving player knows, as a vector of fixed length for a network."""

    def infoset_key(self, state: StateT) -> "Array":
        """Two uint32 that tell this infoset from every other, other players' included."""


SIZES: Final = ("num_players", "num_actions", "max_depth")
METHODS: Final = (
    "initial_state", "player", "legal_actions", "chance_probabilities", "step", "payoffs",
    "observation", "infoset_key",
)  # fmt: skip


def is_simulator(given: Any) -> bool:
    """Whether `given`, or its instances, are meant as one. It may yet lack a method."""
    own = ("step", "legal_actions", "chance_probabilities", "infoset_key")
    return not hasattr(given, "next_state") and sum(hasattr(given, name) for name in own) >= 2
