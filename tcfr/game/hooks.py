"""What a game or a simulator may offer beyond its protocol. Each hook is optional."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol, TypeGuard, TypeVar

from tcfr.game.scene import Scene

if TYPE_CHECKING:
    from jax import Array

P = TypeVar("P")


def offers(given: object, protocol: type[P]) -> TypeGuard[P]:
    """Whether `given` has all that `protocol` declares.

    `isinstance` would miss what a wrapper passes on through `__getattr__`, from Python 3.12 on.
    """
    names = *vars(protocol), *inspect.get_annotations(protocol)
    return all(getattr(given, name, None) is not None for name in names if name[0] != "_")


class NamesActions(Protocol):
    def action_name(self, state: Any, action: Any) -> str:
        """How an action or a chance outcome is shown."""


def action_name(game: object, state: Any, action: Any) -> str:
    return str(game.action_name(state, action) if offers(game, NamesActions) else action)


class HasScene(Protocol):
    def scene(self, state: Any) -> Scene:
        """The state as cards and chips, for the browser's table."""


class HasWords(Protocol):
    def in_words(self, name: str) -> str:
        """An action's name as a button says it."""


class HasLines(Protocol):
    def line(self, state: Any) -> str:
        """The public history, as a log of hands has it."""


class TakesAmounts(Protocol):
    """A game in which a person may wager amounts that `actions` does not list."""

    def amounts(self, state: Any) -> tuple[int, int] | None:
        """The least and the most."""

    def action_named(self, state: Any, name: str) -> str | None:
        """The legal action that `name` means, if any."""


class HasTitles(Protocol):
    """For a Gambit file."""

    title: str
    player_names: Sequence[str]


# The rest are for simulators.


class NumbersInfosets(Protocol):
    """Keys are `(0, n)` with n under `num_infosets`, and index the tables directly."""

    num_infosets: int


class SamplesChance(Protocol):
    def sample_chance(self, state: Any, uniform: "Array") -> "Array":
        """Where the running sum of `chance_probabilities` passes `uniform`, found a faster way."""


class NamesInfosets(Protocol):
    def infoset_name(self, state: Any) -> str:
        """From a state of NumPy arrays."""


class ReadsInfosets(Protocol):
    def state_named(self, text: str) -> Any:
        """A state of the infoset that a user names so."""


class HasOpenings(Protocol):
    def openings(self) -> Sequence[str]:
        """The infosets that `tcfr show` lists when it is asked for none."""


class HasRounds(Protocol):
    """For Deep CFR to have networks for each round."""

    num_rounds: int

    def round(self, state: Any) -> "Array": ...


class HasStrategies(Protocol):
    strategies: Mapping[str, Callable[[Any], "Array"]]  # by name: a weight for each action


class SetsResponderIterations(Protocol):
    responder_iterations: int  # that a sampled best response learns for, in an evaluation


class HasLocalResponse(Protocol):
    def local_responder(self, opponent: Any) -> Any:
        """A `DeviceAgent` that exploits this strategy, or None."""

    def local_best_response(self, game: Any, policy: Any, **options: Any) -> Any:
        """The `Estimate` of what that gains."""
