"""The optional parts of a game or a simulator, each with its default."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, TypeAlias, TypeVar

from tcfr.game.protocol import Action, Diagram, GameState, Integers, PublicGame, Scene, Simulator

if TYPE_CHECKING:
    from jax import Array
    from numpy.typing import ArrayLike

T = TypeVar("T")
# From the names of the actions to their probabilities, whatever the player holds.
BlindPolicy: TypeAlias = Callable[[Sequence[str]], Sequence[float]]


class Hooks:
    """A game's own hook where it has one, and otherwise the default that is declared here.

    Users' games need not subclass anything, so they are read through this: `Hooks(game).scene`.
    A hook whose types belong to a higher layer is declared on a subclass in that layer.
    """

    def __init__(self, game: object) -> None:
        self._game = game

    if not TYPE_CHECKING:

        def __getattribute__(self, name: str) -> object:
            is_hook = not name.startswith("_") and hasattr(type(self), name)
            supplied = getattr(self._game, name, None) if is_hook else None
            return object.__getattribute__(self, name) if supplied is None else supplied

    def action_name(self, state: GameState, action: Action) -> str:
        """How an action or a chance outcome is shown."""
        return str(action)

    policies: Mapping[str, BlindPolicy] = {}  # by name, as opponents in a match
    # By name: from a state to a vector that a network may see instead of the usual one.
    observations: Mapping[str, Callable[[GameState], "ArrayLike"]] = {}
    # The number of nodes in the tree. If it is over `max_nodes`, and the game's class has a method
    # `large_form(limits)`, the `LoadedGame` that this returns is used instead.
    num_nodes: int = 0
    # For error messages: where a state stands in the game's file.
    origin: Callable[[GameState], str] | None = None
    # For a Gambit file. A game gives both or neither.
    title: str = ""
    player_names: Sequence[str] | None = None

    def public_game(self) -> "PublicGame[GameState] | None":
        """The same game as a `PublicGame`, if it is one. `solve_public` takes that."""
        return None

    # For `network_policy`. From a player, an infoset and its actions, to what a network sees there,
    # and the actions' numbers, which rise and are under `num_actions`.
    encode_infoset: Callable[[int, str, Sequence[str]], tuple["ArrayLike", list[int]]] | None = None
    num_actions: int = 0

    def as_simulator(self) -> "Simulator[GameState] | None":
        """The same game with the same names, if `network_policy` should see that one's states."""
        return None

    # The rest are for the browser's table.

    @property
    def how_to_play(self) -> str:
        """The rules in words: by default a Gambit file's title, or a user's class's docstring."""
        if self.player_names is not None and self.title:
            return self.title
        kind = type(self._game)
        is_users = not kind.__module__.startswith("tcfr") or "user" in kind.__module__
        text = vars(kind).get("__doc__") if is_users else None
        # A dataclass or named tuple without a docstring is given its signature as one.
        return "" if not text or text.startswith(f"{kind.__name__}(") else inspect.cleandoc(text)

    scene: Callable[[GameState], Scene] | None = None
    # Each player's dice, in a game of public bids such as `2x5`. A die has `sides` faces.
    dice_of: Callable[[GameState], Sequence[Sequence[int]]] | None = None
    sides: int | None = None
    # At a showdown, a hand's name from a player's cards and the board.
    hand_in_words: Callable[[Sequence[str]], str] | None = None
    # The public history, as a log of hands has it.
    line: Callable[[GameState], str] | None = None

    def diagram(self, state: GameState) -> Diagram | None:
        """The position on a board. A game that has one must have no hidden information."""
        return None

    def ending(self, state: GameState) -> str | None:
        """Why a game that is over ended as it did."""
        return None

    def public_ending(self, state: GameState, held: Sequence[int]) -> str | None:
        """`ending`, in a `PublicGame`, given each player's private state."""
        return None

    def in_words(self, name: str) -> str:
        """An action's name as a button says it."""
        return name

    def amounts(self, state: GameState) -> tuple[int, int] | None:
        """The least and the most that a person may wager, if `actions` lists only some amounts."""
        return None

    def action_named(self, state: GameState, name: str) -> str | None:
        """The legal action that the name of such a wager stands for, if any."""
        return None


class SimulatorHooks(Hooks):
    # Keys are `(0, n)` with n under this, and index the tables directly.
    num_infosets: int | None = None
    # Where the running sum of `chance_probabilities` passes a uniform number, found a faster way.
    sample_chance: Callable[[GameState, "Array"], "Array"] | None = None
    # What `network_policy` sees, if that is not the `observation`.
    tensor_at: Callable[[GameState], "Array"] | None = None
    # From a state of NumPy arrays.
    infoset_name: Callable[[GameState], str] | None = None
    # A state of the infoset with this name. `state_of` also takes the player, in a game whose
    # players have infosets of the same name.
    state_named: Callable[[str], GameState] | None = None
    state_of: Callable[[str, int], GameState] | None = None
    # For Deep CFR to have networks for each round.
    num_rounds: int | None = None
    round: Callable[[GameState], "Array"] | None = None
    # For Single Deep CFR in a game that is too large to list: the states at which players have
    # acted, on a leading axis of any fixed length, and their actions. An action of -1 marks
    # padding. Only the current mover's decisions need be right.
    earlier_decisions: Callable[[GameState], tuple[GameState, "Array"]] | None = None
    # By name: from a state to a weight for each action.
    strategies: Mapping[str, Callable[[GameState], "Array"]] = {}
    traversal_nodes: float = 0  # met by one external-sampling traversal, under uniform play
    responder_iterations: int | None = None  # how long a sampled best response is trained

    def openings(self) -> Sequence[str]:
        """The infosets that `tcfr show` lists when it is asked for none."""
        return ()


class WorldHooks(Hooks):
    """Those of a `FactoredGame`. An event is a player's own action, an observation, or both."""

    # From N worlds to `[N, outcomes]`.
    chance_probabilities: Callable[[Integers], "ArrayLike"] | None = None
    # For a rule that depends on a player's own earlier actions, such as that none is played twice.
    # From N memories and actions, to the memories after them, or -1 where the action is not
    # allowed. A memory is an integer, and begins at 0.
    next_memory: Callable[[Integers, Integers], "ArrayLike"] | None = None
    # From an action, or None, and an observation, to their words in an infoset's name.
    event_name: Callable[[int | None, int], str] | None = None
    # What a network sees, as a JAX function of the player and of their events: `[max_depth]`
    # actions, with -1 for none, and as many observations.
    tensor: Callable[["Array", "Array", "Array"], "Array"] | None = None
    default_variant: Mapping[str, object] = {"name": "pcfr+"}  # if it is constant-sum
    too_large_to_factor = False  # whether it is known that it can only be sampled


class HookForwarder:
    """The base of a game that wraps another, whose hooks the browser's table should see.

    Args:
      unwrap: from a state of this game to the state of `inner`.
    """

    def __init__(self, inner: object, unwrap: Callable[[GameState], GameState]) -> None:
        def forward(hook: Callable[[GameState], T] | None) -> Callable[[GameState], T] | None:
            return None if hook is None else lambda state: hook(unwrap(state))

        hooks = Hooks(inner)
        self.how_to_play, self.sides = hooks.how_to_play, hooks.sides
        self.in_words, self.hand_in_words = hooks.in_words, hooks.hand_in_words
        self.scene, self.dice_of = forward(hooks.scene), forward(hooks.dice_of)
        self.diagram, self.ending = forward(hooks.diagram), forward(hooks.ending)
