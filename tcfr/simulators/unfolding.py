"""Enumerate a simulator that is small enough, and otherwise take it as it is."""

from functools import cached_property
from typing import Any

import jax
import numpy as np

from tcfr.errors import GameError, TooLargeError
from tcfr.fingerprint import Fingerprint, inherited_source, library_hash
from tcfr.form.compiled import CompiledGame, LoadedGame
from tcfr.form.enumerated import EnumeratedGame
from tcfr.game.protocol import (
    CHANCE,
    TERMINAL,
    HasRangeForm,
    NamesActions,
    NamesInfosets,
    offers,
    pass_on_table_hooks,
)
from tcfr.game.walk import Limits, walk
from tcfr.runtime.xla import AnyArray, map_leaves
from tcfr.simulators.batched import Batched
from tcfr.simulators.checking import BLOCK, Fault, PlayoutSummary, Probe, play_out, refuse

_AT_ONCE = 64 * BLOCK
_CERTAINTY = 1e4  # an estimate is this many times too high with at most the inverse probability
_POKER_CERTAINTY = 10  # its tree is nearly even, so its estimate is close


def key_name(key: int) -> str:
    return f"{key:016x}"


class Unfolded:
    """A state is a node's number. Nodes are numbered level by level."""

    def __init__(self, probe: Probe, limits: Limits) -> None:
        self.probe, self.simulator, self.batched = probe, probe.simulator, probe.batched
        self.num_players = self.simulator.num_players
        # Per player and name of an infoset: its key, and its actions' numbers.
        self.infosets: list[dict[str, tuple[int, list[int]]]] = [
            {} for _ in range(self.num_players)
        ]
        self._names: dict[int, str] = {}
        pass_on_table_hooks(self, self.simulator, lambda node: probe.rows(self._states, node))
        # Each block of states waits with its depth, and its nodes' parents, moves and chances.
        waiting = [(probe.start(1), 0, np.zeros(1, int), np.zeros(1, int), np.ones(1))]
        columns, done, nodes = [], 0, 1
        for states, depth, parents, *_ in waiting:  # grows as it is read
            try:
                seen = probe.see(states, np.zeros(len(parents)))
                too_deep = (seen.player != TERMINAL) & (depth >= self.simulator.max_depth)
                refuse(too_deep, f"the game goes on past max_depth, which is {depth}.")
            except Fault as fault:
                above, moves = (np.concatenate([each[i] for each in waiting]) for i in (2, 3))
                path = [done + fault.row]
                while path[-1]:
                    path.append(above[path[-1]])
                raise fault.after(moves[path[-2::-1]]) from None
            rows, moves = np.nonzero(seen.moves)
            counts = np.bincount(rows, minlength=len(parents))
            columns.append((seen.player, seen.keys, seen.payoffs, counts))
            if (nodes := nodes + len(rows)) > limits.max_nodes:
                raise limits.too_many_nodes()
            deals = seen.player[rows] == CHANCE
            chances = np.where(deals, seen.probabilities[rows, moves * deals], 0).astype(float)
            for first in range(0, len(rows), _AT_ONCE):
                block = slice(first, first + _AT_ONCE)
                after = probe.step(probe.rows(states, rows[block]), moves[block])
                waiting.append((after, depth + 1, done + rows[block], moves[block], chances[block]))
            done += len(parents)
        self._states: Any = map_leaves(
            lambda *parts: np.concatenate(parts), *(w[0] for w in waiting)
        )
        self._moves, self._chances = (np.concatenate([each[i] for each in waiting]) for i in (3, 4))
        self._player, self._keys, self._payoffs, counts = map(
            np.concatenate, zip(*columns, strict=True)
        )
        self._first = np.r_[1, 1 + np.cumsum(counts)]

    def _children(self, node: int) -> slice:
        return slice(self._first[node], self._first[node + 1])

    def states_with(self, keys: AnyArray) -> Any:
        """A state of each of these infosets."""
        decisions = np.flatnonzero(self._player >= 0)
        known, first = np.unique(self._keys[decisions], return_index=True)
        return self.probe.rows(self._states, decisions[first[np.searchsorted(known, keys)]])

    def initial_state(self) -> int:
        return 0

    def player(self, node: int) -> int:
        return int(self._player[node])

    def actions(self, node: int) -> list[int]:
        return list(self._moves[self._children(node)].tolist())

    def chance_outcomes(self, node: int) -> list[tuple[int, float]]:
        chances = self._chances[self._children(node)]
        return list(zip(self.actions(node), (chances / chances.sum()).tolist(), strict=True))

    def next_state(self, node: int, action: int) -> int:
        return int(self._first[node]) + self.actions(node).index(action)

    def payoffs(self, node: int) -> Any:
        return self._payoffs[node].tolist()

    def infoset(self, node: int) -> str:
        key = int(self._keys[node])
        if key not in self._names:
            name = key_name(key)
            if offers(self.simulator, NamesInfosets):
                name = str(self.simulator.infoset_name(self.probe.rows(self._states, node)))
            entry = key, self.actions(node)
            if self.infosets[self.player(node)].setdefault(name, entry) != entry:
                raise GameError(f"The simulator names two infosets of one player {name!r}.")
            self._names[key] = name
        elif self._names[key] not in self.infosets[self.player(node)]:
            raise GameError(f"Two players have the infoset key {divmod(key, 2**32)}.")
        return self._names[key]

    def action_name(self, node: int, action: int) -> str:
        if not offers(self.simulator, NamesActions):
            return str(action)
        return str(self.simulator.action_name(self.probe.rows(self._states, node), action))


class SimulatedGame(LoadedGame):
    def __init__(self, probe: Probe, found: PlayoutSummary, limits: Limits) -> None:
        self.probe, self._found, self._limits = probe, found, limits
        self.num_players = probe.simulator.num_players
        # The probe has traced it in whichever precision the caller has given JAX.
        libraries = library_hash(inherited_source(probe.simulator), str(jax.enable_x64.value))
        self.fingerprints = {"simulator": Fingerprint(probe.rules_trace, libraries)}
        self.constant_sum, self.largest_payoff = found.constant_sum, found.largest_payoff

    @property
    def batched(self) -> Batched:
        return self.probe.batched

    @property
    def content_hash(self) -> str:
        return self._found.checksum

    def facts(self) -> dict[str, Any]:
        simulator = self.probe.simulator
        return {
            "estimated_nodes": float(f"{self._found.nodes:.1g}"),
            "actions": int(simulator.num_actions),
            "depth": int(simulator.max_depth),
        }

    @cached_property
    def _range_game(self) -> LoadedGame:
        simulator = self.probe.simulator
        return simulator.in_range_form(self) if offers(simulator, HasRangeForm) else self

    def range_game(self) -> LoadedGame:
        return self.as_this_game(self._range_game)

    def exact_form(self) -> CompiledGame:
        return super().exact_form() if self.range_game() is self else self.range_game().exact_form()

    def refusal(self) -> TooLargeError:
        return TooLargeError(
            f"{self.name} is too large to enumerate: it has more than "
            f"{int(self._limits.max_nodes):,} nodes (max_nodes). Solve it with sampling = "
            "'external' (--sampling external), grade a policy with tcfr.sampled_best_response, or "
            "open it with tcfr.load_simulator."
        )


def simulated(simulator: Any, limits: Limits, ranges: LoadedGame | None = None) -> SimulatedGame:
    """Check a simulator that is known to be over `limits`. `ranges` is its `range_game`."""
    game = SimulatedGame(probe := Probe(simulator), play_out(probe), limits)
    game._range_game = ranges or game
    return game


def from_simulator(simulator: Any, limits: Limits) -> EnumeratedGame | SimulatedGame:
    """Check a simulator, and enumerate it if it is within `limits`."""
    probe = Probe(simulator)
    found = play_out(probe)
    certainty = _POKER_CERTAINTY if offers(simulator, HasRangeForm) else _CERTAINTY
    if found.nodes <= certainty * limits.max_nodes:
        try:
            rules = Unfolded(probe, limits)
            return EnumeratedGame(rules, walk(rules, limits))
        except TooLargeError:
            pass
    return SimulatedGame(probe, found, limits)
