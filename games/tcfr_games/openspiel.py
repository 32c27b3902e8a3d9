"""OpenSpiel's games as tcfr games, and tcfr's policies as OpenSpiel's."""

from typing import Any

from tcfr import CHANCE, TERMINAL, Game
from tcfr.errors import GameError, PolicyError, suggest

_ROLES = {-1: CHANCE, -4: TERMINAL}  # by OpenSpiel's player ids


class OpenSpielGame(Game[Any]):
    """Any finite OpenSpiel game with perfect recall, information states and explicit chance.

    Takes a game string or a `pyspiel.Game`. Infoset keys are OpenSpiel's information-state strings.
    """

    def __init__(self, game: Any, /) -> None:
        pyspiel = _pyspiel()
        original = _game(game)
        kind, kinds = original.get_type(), pyspiel.GameType
        if kind.chance_mode == kinds.ChanceMode.SAMPLED_STOCHASTIC:
            raise GameError(f"OpenSpiel's {game} samples its chance; tcfr needs it explicit.")
        if kind.dynamics == kinds.Dynamics.MEAN_FIELD:
            raise GameError(f"OpenSpiel's {game} is a mean-field game, which has no game tree.")
        if not kind.provides_information_state_string:
            raise GameError(f"OpenSpiel's {game} has no information-state strings.")
        self.simultaneous = kind.dynamics == kinds.Dynamics.SIMULTANEOUS
        self.game = pyspiel.convert_to_turn_based(original) if self.simultaneous else original
        self.num_players = self.game.num_players()
        # The last state whose actions were named, and their names.
        self._named: tuple[Any, dict[int, str]] = None, {}

    def initial_state(self) -> Any:
        return self.game.new_initial_state()

    def player(self, state: Any) -> int:
        # Some games go on naming a player once they are over.
        player: int = TERMINAL if state.is_terminal() else state.current_player()
        return _ROLES.get(player, player)

    def actions(self, state: Any) -> Any:
        return state.legal_actions()

    def action_name(self, state: Any, action: int) -> str:
        if state.is_chance_node():
            return str(state.action_to_string(action))
        if self._named[0] is not state:
            names = {legal: str(state.action_to_string(legal)) for legal in state.legal_actions()}
            if len(set(names.values())) < len(names):  # a few games give two actions one name
                names = {legal: f"{name} #{legal}" for legal, name in names.items()}
            self._named = state, names
        return self._named[1][action]

    def chance_outcomes(self, state: Any) -> Any:
        return state.chance_outcomes()

    def next_state(self, state: Any, action: int) -> Any:
        return state.child(action)

    def infoset(self, state: Any) -> str:
        key: str = state.information_state_string()
        return _without_turn_marker(key, state.current_player()) if self.simultaneous else key

    def payoffs(self, state: Any) -> Any:
        return state.returns()


def to_openspiel(policy: Any, game: Any) -> Any:
    """`policy` as an `open_spiel.python.policy.Policy`.

    Args:
      policy: or a solution, of a game loaded as `openspiel:...`.
      game: that game, as a string or a `pyspiel.Game`. A simultaneous-move game may be given as it
        is, or turn-based, as OpenSpiel's own best response needs it.
    """
    _pyspiel()
    from open_spiel.python.policy import Policy as Base

    policy = getattr(policy, "policy", policy)
    if not hasattr(policy, "infosets"):
        raise PolicyError(f"to_openspiel takes a Policy or a Solution, not {policy!r:.80}.")
    game = _game(game.removeprefix("openspiel:") if isinstance(game, str) else game)
    if game.num_players() != policy.num_players:
        raise PolicyError(f"The policy has {policy.num_players} players; {game} does not.")
    known = [set(policy.infosets(player)) for player in range(policy.num_players)]

    class Converted(Base):  # type: ignore[misc]
        def action_probabilities(
            self, state: Any, player_id: int | None = None
        ) -> dict[int, float]:
            player = state.current_player() if player_id is None else player_id
            actions = state.legal_actions(player)
            if not actions:
                return {}
            key = state.information_state_string(player)
            if key not in known[player]:
                key = _without_turn_marker(key, player)
            probabilities = policy.at(player, key).values()
            if len(probabilities) != len(actions):
                raise PolicyError(f"The policy is for another game: its actions differ at {key!r}.")
            return dict(zip(actions, probabilities, strict=True))

    return Converted(game, list(range(policy.num_players)))


def _without_turn_marker(key: str, player: int) -> str:
    """The simultaneous-move game's own key, from that of its turn-based form."""
    return key.removeprefix(f"Current player: {player}\n")


def _pyspiel() -> Any:
    try:
        import pyspiel
    except ImportError:
        raise GameError(
            "OpenSpiel is not installed. Install tcfr with its `openspiel` extra, or "
            "`pip install open-spiel`."
        ) from None
    return pyspiel


def _game(given: Any) -> Any:
    if not isinstance(given, str | _pyspiel().Game):
        raise GameError(f"An OpenSpiel game is a game string or a pyspiel.Game, not {given!r:.80}.")
    return _load(given.strip()) if isinstance(given, str) else given


def _load(text: str) -> Any:
    pyspiel = _pyspiel()
    name = text.partition("(")[0].strip()
    if name.startswith("python_"):
        import open_spiel.python.games  # noqa: F401  (registers them)
    if name not in (known := pyspiel.registered_names()):
        raise GameError(f"OpenSpiel has no game {name!r}. {suggest(name, known)}")
    try:
        return pyspiel.load_game(text)
    except Exception as error:
        raise GameError(f"OpenSpiel cannot load {text!r}: {error}") from None
