"""The policy of a game that is too large to name every infoset."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from tcfr.cfr.policy import AnyPolicy, Searches, TakesNetwork, probabilities, unwrapped
from tcfr.errors import ConfigError, PolicyError, whole_number
from tcfr.form.compiled import LoadedGame
from tcfr.form.loading import open_game
from tcfr.form.rows import map_leaves
from tcfr.form.unfolded import key_name
from tcfr.game.hooks import HasOpenings, ReadsInfosets, offers
from tcfr.game.registry import names_a_file
from tcfr.runs.config import load_table
from tcfr.runs.solution import Solution
from tcfr.sampling.index import direct_index, hash_index
from tcfr.sampling.simulation import Simulation, simulation_of
from tcfr.sampling.strategies import ByTable
from tcfr.sampling.tables import Tables, true_regrets


def saved_game(table: Mapping[str, Any], how: str) -> LoadedGame:
    """The game of a run. Opening a run never runs the code of a file that it names."""
    name = str(table["name"])
    if names_a_file(name) and name.lower().endswith(".py"):
        raise PolicyError(f"This run's game is the code in {name}. {how}")
    try:
        return load_table(table)
    except ValueError as error:
        raise PolicyError(f"This run's game cannot be made again. {how} ({error})") from None


class StatePolicy(AnyPolicy):
    """A policy that answers for a simulator's states."""

    family = "simulated"

    def __init__(self, about: Mapping[str, Any], game: LoadedGame | None) -> None:
        self._game, self._about = game, about
        self._source, self.game_hash = about["game"], about["game_hash"]
        self.num_players: int = about["players"]

    def _simulation(self, game: Any = None) -> Simulation:
        if game is not None:
            self._game = self.checked_against(open_game(game))
        elif self._game is None:
            self._game = self.checked_against(saved_game(self._source, "Pass it as game=."))
        return simulation_of(self._game)

    def checked_against(self, game: LoadedGame) -> LoadedGame:
        return game.check_is_game_of(self._about)

    def at_state(self, state: Any, *, game: Any = None) -> dict[str, float]:
        """The probability of each legal action at a state of the simulator.

        Args:
          game: the simulator, where the run cannot make it again from its name.
        """
        return self.advice(state, game)[0]

    def advice(self, state: Any, game: Any = None) -> tuple[dict[str, float], dict[str, float]]:
        """By action: the probabilities, and the advantages or regrets."""
        simulation = self._simulation(game)
        probe, state = simulation.probe, map_leaves(np.asarray, state)
        states = map_leaves(lambda leaf: leaf[None], state)
        if map_leaves(np.shape, states) != map_leaves(np.shape, probe.start(1)):
            raise PolicyError("That is not a state of this game's simulator: its shapes differ.")
        seen = probe.see(states, np.zeros(1))
        if seen.player[0] < 0:
            raise PolicyError("No player is to move at this state.")
        legal = np.flatnonzero(seen.legal[0]).tolist()
        weights, regrets = self.weights_at(simulation, states, int(seen.keys[0]))
        names = simulation.action_names(state, legal)
        both = probabilities(weights[legal]), regrets[legal]
        shares, advantages = (dict(zip(names, own.tolist(), strict=True)) for own in both)
        return shares, advantages

    @abstractmethod
    def weights_at(self, simulation: Simulation, states: Any, key: int) -> tuple[Any, Any]:
        """`[A]` each, for a batch of one state: weights of the strategy, and advantages."""

    @abstractmethod
    def strategy(self, simulation: Simulation) -> Any:
        """The same on a device."""

    def has_learnt(self, infoset: str) -> bool:
        return True

    def rows(self) -> Iterator[tuple[str, Any]]:
        raise PolicyError("A network has no list of infosets. Name one.")

    def _state_named(self, infoset: str, game: Any = None) -> tuple[int, Any]:
        simulator = self._simulation(game).simulator.one
        if not isinstance(infoset, str):
            raise PolicyError(f"An infoset is named by a str, not {infoset!r}.")
        if not offers(simulator, ReadsInfosets):
            raise PolicyError("This simulator has no state_named. Ask by state, with at_state.")
        state = simulator.state_named(infoset)
        return int(self._simulation().simulator.one.player(state)), state

    def mover(self, infoset: str) -> int:
        return self._state_named(infoset)[0]

    def at(self, player: int, infoset: str, *, game: Any = None) -> dict[str, float]:
        """`at_state`, for a simulator that reads names. In hold'em: `"AhKh | r6 c / QsJsTs x"`."""
        player = whole_number("player", player, 0, self.num_players - 1, PolicyError)
        mover, state = self._state_named(infoset, game)
        if mover != player:
            raise PolicyError(f"At {infoset!r} it is player {mover} who acts.")
        return self.at_state(state)

    def openings(self) -> list[str]:
        """The names of the first decisions, where the simulator lists them."""
        try:
            simulator = self._simulation().simulator.one
        except PolicyError:
            return []
        return list(simulator.openings()) if offers(simulator, HasOpenings) else []


class KeyedPolicy(StatePolicy):
    """What is played at each infoset that was met, by its key. Elsewhere it is uniform.

    Attributes:
      keys: `[I, 2]`; None where a key is `(0, n)` for the n-th infoset.
      weights: `[I + 1, A]`, in proportion to the probabilities. The first row is no infoset's.
    """

    def __init__(self, tables: Tables, about: Mapping[str, Any], game: LoadedGame | None) -> None:
        super().__init__(about, game)
        self.keys, self.weights, self._tables = tables.lookup.keys, tables.averages, tables

    @cached_property
    def _words(self) -> Any:
        return np.ascontiguousarray(self.keys).view(np.uint64).ravel()

    def _row(self, key: Any) -> int:
        if self.keys is None:
            return int(key[1]) + 1
        found = np.flatnonzero(self._words == np.asarray(key, np.uint32).view(np.uint64))
        return int(found[0]) + 1 if len(found) else 0

    def has_learnt(self, infoset: str) -> bool:
        key = self._simulation().simulator.one.infoset_key(self._state_named(infoset)[1])
        return bool(self.weights[self._row(key)].any())

    def weights_at(self, simulation: Simulation, states: Any, key: int) -> tuple[Any, Any]:
        row, members = self._row(divmod(key, 2**32)), len(self._tables.key)
        stored = self._tables.regrets[row * members : (row + 1) * members]
        return self.weights[row], true_regrets(self._tables.scales, stored).mean(0)

    def rows(self) -> Iterator[tuple[str, Any]]:
        """The key and the weights of each infoset that has any."""
        for row in np.flatnonzero(self.weights.any(1)):
            high, low = (0, row - 1) if self.keys is None else self.keys[row - 1]
            yield key_name(int(high) << 32 | int(low)), self.weights[row]

    def strategy(self, simulation: Simulation) -> ByTable:
        rows = len(self.weights)
        index = direct_index(rows - 1) if self.keys is None else hash_index(self.keys, rows)
        return ByTable(index, self.weights)

    def __repr__(self) -> str:
        return f"<tcfr policy for {self.num_players} players, {len(self.weights) - 1:,} infosets>"


def check_one_thinks(solutions: Iterable[Any], seconds: float | None) -> None:
    policies = (unwrapped(each) for each in solutions)
    if seconds is not None and not any(offers(policy, Searches) for policy in policies):
        raise ConfigError(
            "--seconds is for a blueprint agent. No other policy takes time to think."
        )


def policy_of(solution: Solution, network: str | None, seconds: float | None = None) -> AnyPolicy:
    """A solution's policy, with the flax module or the time to think that a command was told of."""
    policy = solution.policy
    if seconds is not None and offers(policy, Searches):
        return policy.playing(seconds=seconds)
    wanted = network is not None and solution.setting.get("network")
    return policy.with_network(network) if wanted and offers(policy, TakesNetwork) else policy
