"""Drive a simulator from the host, a block of states at a time, checking each state."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from tcfr.errors import GameError, TcfrError, cause_of, whole_number
from tcfr.forking import check_not_forked
from tcfr.form.batched import Batched, Static
from tcfr.form.rows import map_leaves
from tcfr.game.hooks import NumbersInfosets, SamplesChance, offers
from tcfr.game.protocol import CHANCE, TERMINAL
from tcfr.game.simulator import METHODS, SIZES, Simulator
from tcfr.game.walk import MAX_PLAYERS

BLOCK = 512
_CHANCE_TOLERANCE = 1e-4  # float32


class Seen(NamedTuple):
    """What a simulator says of T states."""

    player: Any  # [T]
    legal: Any  # [T, A]
    probabilities: Any  # [T, C]
    payoffs: Any  # [T, N]
    keys: Any  # [T] uint64
    observations: Any  # [T, O]
    outcomes: Any  # [T] what chance does for the given uniform numbers

    @property
    def moves(self) -> Any:
        """`[T, max(A, C)]`: whether each action or outcome can follow."""
        acts, deals = self.legal & (self.player >= 0)[:, None], self.probabilities > 0
        moves = np.zeros((len(acts), max(acts.shape[1], deals.shape[1])), bool)
        moves[:, : acts.shape[1]] = acts
        moves[:, : deals.shape[1]] |= deals & (self.player == CHANCE)[:, None]
        return moves


class Fault(Exception):
    """A broken rule at one of the states in hand. Who knows its history adds that."""

    def __init__(self, lane: int, text: str) -> None:
        self.lane, self.text = lane, text

    def after(self, moves: Any) -> GameError:
        listed = list(map(str, moves))
        if len(listed) > 40:
            listed[20:-20] = ["..."]
        return GameError(f"Invalid simulator after the moves [{', '.join(listed)}]: {self.text}")


def refuse(broken: Any, text: str, shown: Any = None) -> None:
    for lane in np.flatnonzero(broken)[:1]:
        raise Fault(lane, text if shown is None else text.format(shown[lane].tolist()))


class Probe:
    def __init__(self, simulator: Any) -> None:
        check_not_forked()
        kind = type(simulator)
        missing = [
            name
            for name in (*SIZES, *METHODS)
            if not hasattr(simulator, name)
            or getattr(kind, name, None) is getattr(Simulator, name, ...)
        ]
        if missing:
            raise GameError(f"{kind.__name__} is not a simulator: it lacks {', '.join(missing)}.")
        whole_number("num_players", simulator.num_players, 1, MAX_PLAYERS)
        whole_number("num_actions", simulator.num_actions, 1, 2**24)
        whole_number("max_depth", simulator.max_depth, 0, 2**15 - 1)
        if offers(simulator, NumbersInfosets):
            whole_number("num_infosets", simulator.num_infosets, 0, 2**30)
        self.simulator, self.batched = simulator, Batched(Static(simulator))
        _check_shapes(simulator)
        self._first = jax.device_get(jax.jit(simulator.initial_state)())
        self._see, self._step = jax.jit(self._seen), jax.jit(self.batched.step)

    def _seen(self, states: Any, uniforms: Any) -> Seen:
        each = self.batched
        return Seen(
            each.players(states),
            each.legal(states).T,
            each.probabilities(states),
            each.payoffs(states),
            each.keys(states),
            each.observations(states),
            each.outcomes(states, uniforms),
        )

    def start(self, count: int) -> Any:
        return map_leaves(lambda leaf: np.repeat(leaf[None], count, 0), self._first)

    @staticmethod
    def rows(states: Any, chosen: Any) -> Any:
        return map_leaves(lambda leaf: leaf[chosen], states)

    def step(self, states: Any, actions: Any) -> Any:
        return _in_blocks(self._step, states, actions.astype(np.int32))

    def see(self, states: Any, uniforms: Any, wanted: Any = True) -> Seen:
        """Raises a `Fault` for a `wanted` state that breaks a rule on its own."""
        seen: Seen = _in_blocks(self._see, states, uniforms.astype(np.float32))
        words = seen.keys.astype(np.uint64)
        seen = seen._replace(keys=words[:, 0] << np.uint64(32) | words[:, 1])
        player, players = np.where(wanted, seen.player, TERMINAL), self.simulator.num_players
        refuse(
            (player < TERMINAL) | (player >= players),
            f"player() gave {{}}; it must give tcfr.CHANCE, tcfr.TERMINAL or 0 to {players - 1}.",
            player,
        )
        acts, deals = player >= 0, player == CHANCE
        refuse(acts & ~seen.legal.any(1), "player {} is to move, but has no legal action.", player)
        chances = seen.probabilities
        refuse(deals & ~(chances >= 0).all(1), "a chance probability is negative or not a number.")
        sums = np.where(deals[:, None], chances, 0).sum(1, dtype=np.float64)
        off = deals & (abs(sums - 1) > _CHANCE_TOLERANCE)
        refuse(off, "the chance probabilities sum to {:.6g}, not 1.", sums)
        unfit = wanted & (player == TERMINAL) & ~np.isfinite(seen.payoffs).all(1)
        refuse(unfit, "payoffs must be finite, but they are {}.", seen.payoffs)
        refuse(acts & ~np.isfinite(seen.observations).all(1), "the observation is not finite.")
        if offers(self.simulator, NumbersInfosets):
            count = self.simulator.num_infosets
            text = f"the key is {{}}, but with num_infosets it must be (0, n) for n under {count}."
            refuse(acts & (seen.keys >= count), text, words)
        return seen


def _in_blocks(function: Callable[..., Any], *arguments: Any) -> Any:
    """One shape for every call, and so one compiled program."""
    check_not_forked()
    count, parts = len(arguments[-1]), []
    for first in range(0, count, BLOCK):
        rows = np.minimum(np.arange(first, first + BLOCK), count - 1)
        parts.append(function(*Probe.rows(arguments, rows)))
    return map_leaves(lambda *blocks: np.concatenate(blocks)[:count], *jax.device_get(parts))


def _check_shapes(simulator: Any) -> None:
    def traced(name: str, *arguments: Any) -> Any:
        def call(*own: Any) -> Any:
            result = getattr(simulator, name)(*own)
            return result if name in ("initial_state", "step") else jax.numpy.asarray(result)

        try:
            return jax.eval_shape(call, *arguments)
        except TcfrError:
            raise
        except Exception as error:
            raise GameError(
                f"The simulator's {name} fails under jit: {cause_of(error)} Use "
                "jax.numpy, and jnp.where in the place of `if`."
            ) from error

    def outline(tree: Any) -> Any:
        return map_leaves(lambda leaf: f"{leaf.dtype.kind.replace('u', 'i')}{[*leaf.shape]}", tree)

    state = traced("initial_state")
    if not jax.tree.leaves(state):
        raise GameError("The simulator's state must be a pytree that holds an array.")
    after = traced("step", state, np.int32(0))
    if outline(after) != outline(state):
        raise GameError(
            "The simulator's step must keep the state's structure, shapes and kinds of number, "
            f"but it turns {outline(state)} into {outline(after)}."
        )
    wanted = {
        "player": ("iu", (), "an integer"),
        "legal_actions": ("b", (simulator.num_actions,), "num_actions booleans"),
        "chance_probabilities": ("fiu", None, "a vector of numbers"),
        "payoffs": ("fiu", (simulator.num_players,), "num_players numbers"),
        "observation": ("bfiu", None, "a vector"),
        "infoset_key": ("iu", (2,), "two uint32"),
    }
    if offers(simulator, SamplesChance):
        wanted["sample_chance"] = "iu", (), "an integer"
    for name, (kinds, shape, words) in wanted.items():
        result = traced(name, state, *[np.float32(0)] * (name == "sample_chance"))
        fits = result.shape == shape if shape is not None else result.ndim == 1 <= result.size
        if not fits or result.dtype.kind not in kinds:
            raise GameError(
                f"The simulator's {name} must give {words}, not {result.dtype}{[*result.shape]}."
            )
