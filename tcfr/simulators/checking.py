"""Drive a simulator from the host: check each state's rules, and learn the game's rough size."""

import zlib
from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple, TypeVar

import jax
import numpy as np
from jax import Array
from jax.extend.core import ClosedJaxpr
from numpy.typing import ArrayLike, NDArray

from tcfr.errors import GameError, TcfrError, cause_of, whole_number
from tcfr.fingerprint import hash_jaxprs, trace
from tcfr.form.compiled import digest
from tcfr.form.layout import Floats, Indices, Mask
from tcfr.game.hooks import SimulatorHooks
from tcfr.game.protocol import CHANCE, TERMINAL, Simulator, missing_members
from tcfr.game.walk import MAX_PLAYERS
from tcfr.runtime.batches import map_batches
from tcfr.runtime.forking import check_not_forked
from tcfr.runtime.xla import AnyArray, PyTree, map_leaves
from tcfr.simulators.batched import BatchedSimulator, Static, mix_bits

T = TypeVar("T")
BLOCK = 512  # states in each call of a simulator
_CHANCE_TOLERANCE = 1e-4  # float32
_QUANTILE_TOLERANCE = 1e-4


class StateInfo(NamedTuple):
    """What a simulator says of T states."""

    player: Indices  # [T]
    legal: Mask  # [T, A]
    probabilities: Floats  # [T, C]
    payoffs: Floats  # [T, N]
    keys: NDArray[np.uint64]  # [T]
    observations: Floats  # [T, O]
    outcomes: Indices  # [T] what chance does for the given uniform numbers

    @property
    def moves(self) -> Mask:
        """`[T, max(A, C)]`: whether each action or outcome can follow."""
        acts, deals = self.legal & (self.player >= 0)[:, None], self.probabilities > 0
        moves = np.zeros((len(acts), max(acts.shape[1], deals.shape[1])), bool)
        moves[:, : acts.shape[1]] = acts
        moves[:, : deals.shape[1]] |= deals & (self.player == CHANCE)[:, None]
        return moves


class Fault(Exception):
    """A broken rule at one `row` of a batch of states. The caller adds its history."""

    def __init__(self, row: int, text: str) -> None:
        self.row, self.text = row, text

    def after(self, moves: Iterable[object]) -> GameError:
        listed = list(map(str, moves))
        if len(listed) > 40:
            listed[20:-20] = ["..."]
        return GameError(f"Invalid simulator after the moves [{', '.join(listed)}]: {self.text}")


def refuse(broken: Mask, text: str, shown: NDArray[np.generic] | None = None) -> None:
    """Raise a `Fault` at the first `broken` row, whose entry of `shown` is put into `text`."""
    for row in np.flatnonzero(broken)[:1]:
        raise Fault(row, text if shown is None else text.format(shown[row].tolist()))


class Probe:
    """A checked simulator, which the host calls on batches of states that are NumPy arrays."""

    def __init__(self, simulator: Simulator[PyTree]) -> None:
        check_not_forked()
        if missing := missing_members(simulator, Simulator):
            name = type(simulator).__name__
            raise GameError(f"{name} is not a simulator: it lacks {', '.join(missing)}.")
        whole_number("num_players", simulator.num_players, 1, MAX_PLAYERS)
        whole_number("num_actions", simulator.num_actions, 1, 2**24)
        whole_number("max_depth", simulator.max_depth, 0, 2**15 - 1)
        if (num_infosets := SimulatorHooks(simulator).num_infosets) is not None:
            whole_number("num_infosets", num_infosets, 0, 2**30)
        programs = _trace_methods(simulator)
        observation = hash_jaxprs(programs.pop("observation"))
        self.rules_trace = hash_jaxprs(*programs.values())
        self.simulator = simulator
        self.batched = BatchedSimulator(Static(simulator, observation + self.rules_trace))
        # A new function, since JAX keeps the trace of one that it has seen.
        self._first = jax.device_get(jax.jit(partial(simulator.initial_state))())
        self._see, self._step = jax.jit(self._evaluate), jax.jit(self.batched.step)

    def _evaluate(self, states: PyTree, uniforms: Array) -> tuple[Array, ...]:
        """The fields of `StateInfo`, with each key as two words."""
        batched = self.batched
        return (
            batched.players(states),
            batched.legal(states).T,
            batched.probabilities(states),
            batched.payoffs(states),
            batched.keys(states),
            batched.observations(states),
            batched.outcomes(states, uniforms),
        )

    def start(self, count: int) -> PyTree:
        return map_leaves(lambda leaf: np.repeat(leaf[None], count, 0), self._first)

    @staticmethod
    def rows(states: T, chosen: ArrayLike | None) -> T:
        return map_leaves(lambda leaf: leaf[chosen], states)

    def step(self, states: T, actions: Indices) -> T:
        after: T = _in_blocks(self._step, states, actions.astype(np.int32))
        return after

    def see(self, states: PyTree, uniforms: AnyArray, wanted: Mask | bool = True) -> StateInfo:
        """Raises a `Fault` for a `wanted` state that breaks a rule on its own."""
        seen = StateInfo(*_in_blocks(self._see, states, uniforms.astype(np.float32)))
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
        if (count := self.batched.hooks.num_infosets) is not None:
            text = f"the key is {{}}, but with num_infosets it must be (0, n) for n under {count}."
            refuse(acts & (seen.keys >= count), text, words)
        return seen


def _in_blocks(function: Callable[..., PyTree], *arguments: PyTree) -> PyTree:
    """Call `function` on `BLOCK` rows at a time, so that one compiled program serves any count."""
    check_not_forked()
    return map_batches(lambda block: function(*block), map_leaves(np.asarray, arguments), BLOCK)


def _trace_methods(simulator: Simulator[PyTree]) -> dict[str, ClosedJaxpr]:
    """Each method's program, by name. One that gives the wrong shapes is refused."""
    programs = {}

    def result_shapes(name: str, *arguments: PyTree) -> PyTree:
        def call(*traced_arguments: PyTree) -> PyTree:
            result = getattr(simulator, name)(*traced_arguments)
            return result if name in ("initial_state", "step") else jax.numpy.asarray(result)

        try:
            programs[name], shapes = trace(call, *arguments)
            return shapes
        except TcfrError:
            raise
        except Exception as error:
            raise GameError(
                f"The simulator's {name} fails under jit: {cause_of(error)} Use "
                "jax.numpy, and jnp.where in the place of `if`."
            ) from error

    def outline(tree: PyTree) -> PyTree:
        return map_leaves(lambda leaf: f"{leaf.dtype.kind.replace('u', 'i')}{[*leaf.shape]}", tree)

    state = result_shapes("initial_state")
    if not jax.tree.leaves(state):
        raise GameError("The simulator's state must be a pytree that holds an array.")
    after = result_shapes("step", state, np.int32(0))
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
    if SimulatorHooks(simulator).sample_chance:
        wanted["sample_chance"] = "iu", (), "an integer"
    for name, (kinds, shape, words) in wanted.items():
        arguments = (state, np.float32(0)) if name == "sample_chance" else (state,)
        result = result_shapes(name, *arguments)
        fits = result.shape == shape if shape is not None else result.ndim == 1 <= result.size
        if not fits or result.dtype.kind not in kinds:
            raise GameError(
                f"The simulator's {name} must give {words}, not {result.dtype}{[*result.shape]}."
            )
    return programs


class PlayoutSummary(NamedTuple):
    nodes: float  # an unbiased estimate, after Knuth (1975)
    checksum: str  # of all that the playouts met
    constant_sum: bool  # as far as the playouts show
    largest_payoff: float


class _InfosetRecords:
    """Checks that states with the same key, or with the same observation, agree."""

    def __init__(self) -> None:
        self.by_key: dict[int, tuple[int, bytes, int]] = {}
        self.by_observation: dict[tuple[int, bytes], int] = {}

    def check(self, seen: StateInfo, recalled: NDArray[np.uint64]) -> None:
        for row in np.flatnonzero(seen.player >= 0).tolist():
            key, player = int(seen.keys[row]), int(seen.player[row])
            signature = player, np.packbits(seen.legal[row]).tobytes(), int(recalled[row, player])
            first = self.by_key.setdefault(key, signature)
            where = f"the infoset key {divmod(key, 2**32)} is also"
            if first[0] != player:
                raise Fault(row, f"{where} player {first[0]}'s. Put the player into the key.")
            if first[1] != signature[1]:
                raise Fault(row, f"{where} met with other legal actions.")
            if first[2] != signature[2]:
                raise Fault(
                    row,
                    f"imperfect recall: {where} met after other infosets or actions of player "
                    f"{player}. A key must include all that the player has seen and done.",
                )
            observed = player, seen.observations[row].tobytes()
            if self.by_observation.setdefault(observed, key) != key:
                raise Fault(
                    row,
                    "two infosets with different keys have this observation (a FactoredGame's "
                    "tensor). Either it lacks something that the player knows, or the key holds "
                    "something hidden.",
                )


def play_out(probe: Probe, playouts: int = BLOCK, seed: int = 0) -> PlayoutSummary:
    """Play uniformly among the possible moves. Raises a `GameError` at the first broken rule."""
    simulator, playing = probe.simulator, np.arange(playouts)
    states, records = probe.start(playouts), _InfosetRecords()
    recalled = np.zeros((playouts, simulator.num_players), np.uint64)
    # Not NumPy's generators: the checksum is stored, and their streams may change.
    streams = mix_bits(playing.astype(np.uint32) + mix_bits(np.array([seed % 2**32], np.uint32)))
    stands_for, nodes = np.ones(playouts), 1.0
    history: list[Indices] = []
    checksum, payoffs = 0, []
    while len(playing):
        uniforms = mix_bits(streams[playing] + np.uint32(len(history))) / 2**32
        try:
            seen = probe.see(states, uniforms)
            records.check(seen, recalled[playing])
            _check_sampling(seen, uniforms)
            going = seen.player != TERMINAL
            too_deep = going & (len(history) >= simulator.max_depth)
            refuse(too_deep, f"the game goes on past max_depth, which is {simulator.max_depth}.")
        except Fault as fault:
            raise fault.after(moves[playing[fault.row]] for moves in history) from None
        payoffs.append(seen.payoffs[~going])
        possible, acts = seen.moves, seen.player >= 0
        counts = possible.sum(1)
        moves = (possible.cumsum(1) <= (uniforms * counts)[:, None].astype(int)).sum(1)
        chances = seen.probabilities[seen.player == CHANCE]
        for part in (seen.keys[acts], possible, _round_bits(chances), _round_bits(payoffs[-1])):
            checksum = zlib.crc32(part.tobytes(), checksum)
        movers = playing[acts], seen.player[acts]
        recalled[movers] = (
            seen.keys[acts] * np.uint64(2**40 + 435) + moves[acts].astype(np.uint64) + 1
        )
        stands_for[playing] = np.minimum(stands_for[playing] * counts, 1e200)
        nodes += stands_for[playing].sum() / playouts
        history.append(np.zeros(playouts, int))
        history[-1][playing], playing = moves, playing[going]
        if len(playing):
            states = probe.step(probe.rows(states, going), moves[going])
    ends = np.concatenate(payoffs).astype(np.float64)
    largest = float(abs(ends).max())
    is_constant = bool(np.ptp(ends.sum(1)) <= 1e-6 * largest)
    return PlayoutSummary(nodes, digest([simulator.num_players, checksum]), is_constant, largest)


def _round_bits(numbers: Floats) -> NDArray[np.uint32]:
    """The bits of float32 numbers without the last eight, which may differ between devices."""
    return np.asarray(((numbers + 0.0).astype("<f4").view("<u4") + 77) >> 8)


def _check_sampling(seen: StateInfo, uniforms: Floats) -> None:
    deals = seen.player == CHANCE
    chances = np.where(deals[:, None], seen.probabilities, 0)
    place = np.arange(len(deals)), np.clip(seen.outcomes, 0, chances.shape[1] - 1)
    until, chance = chances.cumsum(1)[place], chances[place]
    fits = abs(uniforms - (until - chance / 2)) <= chance / 2 + _QUANTILE_TOLERANCE
    refuse(
        deals & ~(fits & (chance > 0) & (place[1] == seen.outcomes)),
        "sample_chance gave {}, which is not where the running sum of chance_probabilities "
        "passes the uniform number.",
        seen.outcomes,
    )
