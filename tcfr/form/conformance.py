"""Check a simulator on random playouts, and learn its rough size from them."""

import zlib
from typing import Any, NamedTuple

import numpy as np

from tcfr.form.bits import mixed
from tcfr.form.compiled import digest
from tcfr.form.probing import BLOCK, Fault, Probe, Seen, refuse
from tcfr.game.protocol import CHANCE, TERMINAL

_QUANTILE_TOLERANCE = 1e-4


class Survey(NamedTuple):
    nodes: float  # an unbiased estimate, after Knuth (1975)
    fingerprint: str  # of all that the playouts met
    constant_sum: bool  # as far as they show
    largest_payoff: float


class _Memory:
    """What must be alike at two states with one key, or with one observation."""

    def __init__(self) -> None:
        self.by_key: dict[int, tuple[int, bytes, int]] = {}
        self.by_observation: dict[tuple[int, bytes], int] = {}

    def check(self, seen: Seen, recalled: Any) -> None:
        for lane in np.flatnonzero(seen.player >= 0).tolist():
            key, player = int(seen.keys[lane]), int(seen.player[lane])
            own = player, np.packbits(seen.legal[lane]).tobytes(), int(recalled[lane, player])
            first = self.by_key.setdefault(key, own)
            where = f"the infoset key {divmod(key, 2**32)} is also"
            if first[0] != player:
                raise Fault(lane, f"{where} player {first[0]}'s. Put the player into the key.")
            if first[1] != own[1]:
                raise Fault(lane, f"{where} met with other legal actions.")
            if first[2] != own[2]:
                raise Fault(
                    lane,
                    f"imperfect recall: {where} met after other infosets or actions of player "
                    f"{player}. A key must include all that the player has seen and done.",
                )
            observed = player, seen.observations[lane].tobytes()
            if self.by_observation.setdefault(observed, key) != key:
                raise Fault(
                    lane,
                    "two infosets with different keys have this observation. Either it lacks "
                    "something that the player knows, or the key holds something hidden.",
                )


def survey(probe: Probe, playouts: int = BLOCK, seed: int = 0) -> Survey:
    """Play uniformly among the possible moves. Raises a `GameError` at the first broken rule."""
    simulator, lanes = probe.simulator, np.arange(playouts)
    states, memory = probe.start(playouts), _Memory()
    recalled = np.zeros((playouts, simulator.num_players), np.uint64)
    # Not NumPy's generators: the fingerprint is stored, and their streams may change.
    streams = mixed(lanes.astype(np.uint32) + mixed(np.array([seed % 2**32], np.uint32)))
    stands_for, nodes = np.ones(playouts), 1.0
    history: list[Any] = []
    checksum, payoffs = 0, []
    while len(lanes):
        uniforms = mixed(streams[lanes] + np.uint32(len(history))) / 2**32
        try:
            seen = probe.see(states, uniforms)
            memory.check(seen, recalled[lanes])
            _check_sampling(seen, uniforms)
            going = seen.player != TERMINAL
            too_deep = going & (len(history) >= simulator.max_depth)
            refuse(too_deep, f"the game goes on past max_depth, which is {simulator.max_depth}.")
        except Fault as fault:
            raise fault.after(moves[lanes[fault.lane]] for moves in history) from None
        payoffs.append(seen.payoffs[~going])
        possible, acts = seen.moves, seen.player >= 0
        counts = possible.sum(1)
        moves = (possible.cumsum(1) <= (uniforms * counts)[:, None].astype(int)).sum(1)
        chances = seen.probabilities[seen.player == CHANCE]
        for part in (seen.keys[acts], possible, _rounded(chances), _rounded(payoffs[-1])):
            checksum = zlib.crc32(part.tobytes(), checksum)
        own = lanes[acts], seen.player[acts]
        recalled[own] = seen.keys[acts] * np.uint64(2**40 + 435) + moves[acts].astype(np.uint64) + 1
        stands_for[lanes] = np.minimum(stands_for[lanes] * counts, 1e200)
        nodes += stands_for[lanes].sum() / playouts
        history.append(np.zeros(playouts, int))
        history[-1][lanes], lanes = moves, lanes[going]
        if len(lanes):
            states = probe.step(probe.rows(states, going), moves[going])
    ends = np.concatenate(payoffs).astype(np.float64)
    largest = float(abs(ends).max())
    is_constant = bool(np.ptp(ends.sum(1)) <= 1e-6 * largest)
    return Survey(nodes, digest([simulator.num_players, checksum]), is_constant, largest)


def _rounded(numbers: Any) -> Any:
    """Without the last bits, which may differ from device to device."""
    return ((numbers + 0.0).astype("<f4").view("<u4") + 77) >> 8


def _check_sampling(seen: Seen, uniforms: Any) -> None:
    deals = seen.player == CHANCE
    chances = np.where(deals[:, None], seen.probabilities, 0)
    place = np.arange(len(deals)), np.clip(seen.outcomes, 0, chances.shape[1] - 1)
    until, own = chances.cumsum(1)[place], chances[place]
    fits = abs(uniforms - (until - own / 2)) <= own / 2 + _QUANTILE_TOLERANCE
    refuse(
        deals & ~(fits & (own > 0) & (place[1] == seen.outcomes)),
        "sample_chance gave {}, which is not where the running sum of chance_probabilities "
        "passes the uniform number.",
        seen.outcomes,
    )
