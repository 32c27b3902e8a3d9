"""Action abstraction for any game or simulator: keep some of its actions."""

import os
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import jax.numpy as jnp
import numpy as np

from tcfr.cfr.policy import AnyPolicy, HasPolicy, Policy, unwrapped
from tcfr.errors import ConfigError, GameError, PolicyError, TooLargeError, suggest, whole_number
from tcfr.form.compiled import CompiledGame, InfosetNames
from tcfr.form.enumerated import EnumeratedGame
from tcfr.game.protocol import action_name, is_simulator
from tcfr.game.registry import make_game
from tcfr.loading import GameLike, load_game
from tcfr.runtime.xla import PyTree

_CHECKED_NODES = 300_000  # a game of up to so many is searched for the names of `without`


class _Wrapper:
    def __init__(
        self, whole: Any, keep: Callable[..., Any] | None, without: Collection[Any]
    ) -> None:
        self._whole, self._keep, self._without = whole, keep, without

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._whole, name)


class RestrictedGame(_Wrapper):
    def actions(self, state: PyTree) -> list[Any]:
        name = partial(action_name, self._whole)
        return [
            action
            for action in self._whole.actions(state)
            if str(name(state, action)) not in self._without
            and (self._keep is None or self._keep(state, action))
        ]


class RestrictedSimulator(_Wrapper):
    def legal_actions(self, state: PyTree) -> Any:
        legal = jnp.asarray(self._whole.legal_actions(state), bool)
        legal &= ~np.isin(np.arange(len(legal)), list(self._without))
        return legal if self._keep is None else legal & jnp.asarray(self._keep(state), bool)


def restrict(game: Any, keep: Callable[..., Any] | None = None, *, without: Any = ()) -> Any:
    """A game or a simulator with some of its actions, and the same infosets.

    Args:
      game: a `Game`, a `Simulator`, or the name of one.
      keep: for a `Game`, `keep(state, action)` says whether an action stays. For a simulator,
        `keep(state)` gives a boolean for each action. It must say the same all over an infoset.
      without: the actions that go everywhere: names for a `Game`, numbers for a simulator.

    Example:
      >>> import tcfr
      >>> from tcfr_abstraction import restrict
      >>> tcfr.load_game(restrict("kuhn", without="bet")).facts()["sequences"]
      [3, 3]
    """
    if isinstance(game, str | os.PathLike):
        game = make_game(os.fspath(game), {})
    given, game = game, game.rules if isinstance(game, EnumeratedGame) else game
    if keep is not None and not callable(keep):
        raise ConfigError(f"keep must be a function, not {keep!r:.80}. For a list, use without.")
    is_list = isinstance(without, Iterable) and not isinstance(without, str)
    gone = list(without) if is_list else [] if without is None else [without]
    if is_simulator(game):
        last = game.num_actions - 1
        numbers = [whole_number("An action of without", n, 0, last, ConfigError) for n in gone]
        return RestrictedSimulator(game, keep, numbers)
    if not hasattr(game, "next_state"):
        raise GameError(
            "Only a Game or a Simulator can be restricted. For a hold'em spot, give method = "
            "'blueprint' the sizes to keep."
        )
    names = set(map(str, gone))
    with suppress(TooLargeError):
        whole: Any = load_game(given, max_nodes=_CHECKED_NODES).names if names else None
        for name in sorted(names):
            known = sorted({name for action in whole.actions for each in action for name in each})
            if name not in known:
                raise ConfigError(f"without: there is no action {name!r}. {suggest(name, known)}")
    return RestrictedGame(game, keep, names)


def lift(game: GameLike, policy: AnyPolicy | HasPolicy) -> Policy:
    """The policy of a restricted game as a policy of the whole game.

    It never takes an action that was left out, and after another player has, it is uniform.

    Args:
      game: the whole game.
      policy: a policy or a solution of what `restrict` made of it.

    Example:
      >>> import tcfr
      >>> from tcfr_abstraction import lift, restrict
      >>> lift("kuhn", tcfr.solve_lp(restrict("kuhn", without="bet"))).at(0, "K")
      {'check': 1.0, 'bet': 0.0}
    """
    whole, policy = load_game(game), unwrapped(policy)
    are_named = isinstance(policy, Policy) and isinstance(policy.names, InfosetNames)
    if not (are_named and isinstance(whole.names, InfosetNames)):
        raise PolicyError("lift takes an enumerated game, and a policy of a restriction of it.")
    if policy.num_players != whole.num_players:
        raise PolicyError(f"The policy is for {policy.num_players} players, and the game is not.")
    return Policy(
        whole.names, tuple((_lifted(whole, policy, p),) for p in range(whole.num_players))
    )


def _lifted(whole: CompiledGame, policy: Policy, player: int) -> Any:
    table = np.zeros(whole.table_shapes()[player][0])
    tables: Sequence[Any] = [(table,)] * whole.num_players
    for key in policy.infosets(player):
        actions, row = whole.names.weights(tuple(tables), player, key)
        shares = policy.at(player, key)
        for action in shares.keys() - set(actions):
            raise PolicyError(f"The game has no action {action!r} at the infoset {key!r}.")
        row[:] = [shares.get(action, 0) for action in actions]
    return table
