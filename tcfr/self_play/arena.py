"""Have games played on the devices, and matches among them."""

from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any

import jax
import numpy as np
from jax import Device
from jax.sharding import Mesh

from tcfr.form.layout import Floats
from tcfr.runtime.compiling import compile_for
from tcfr.runtime.sharding import mesh_of, placed_for_splitting, splitting_the_last
from tcfr.runtime.xla import AnyArray, map_leaves
from tcfr.self_play.playing import RANDOM, Games, Pairings, ValueModel, play
from tcfr.simulators.board import BoardRules

_CPU_TILES = 32, 256  # the least and the most moves that are made together
_MATCH_GAMES = {"cpu": 64}  # on each device at a time
_ACCELERATOR_MATCH_GAMES = 2048
_MATCH_OPENING = 4


def tile_for(games: int, platform: str) -> int:
    """For so many `games` on each device."""
    return int(np.clip(games, *_CPU_TILES)) if platform == "cpu" else 8 * games


@lru_cache(maxsize=32)
def program(board: BoardRules, tile: int, mesh: Mesh | None) -> Any:
    return splitting_the_last(partial(play, board, tile, False), mesh, 3)


def keys_for(count: int, seed: int) -> Any:
    return np.random.default_rng(seed % 2**64).integers(2**32, size=(count, 2), dtype=np.uint32)


class Arena:
    """Plays `count` games at a time, shared among this process's `devices`."""

    def __init__(self, board: BoardRules, devices: tuple[Device, ...], count: int) -> None:
        share = -(-count // len(devices))
        self.count, self._devices = share * len(devices), devices
        mesh = mesh_of(devices) if devices[1:] else None
        self._program = program(board, tile_for(share, devices[0].platform), mesh)

    def play(self, models: Sequence[ValueModel], pairings: Pairings) -> Games:
        """Up to `count` pairings, on the host. The models are greedy."""
        asked = len(pairings.keys)
        filled = map_leaves(lambda leaf: leaf[np.arange(self.count) % asked], pairings)
        arguments = placed_for_splitting(self._devices, tuple(models), np.float32(0), filled)
        games = jax.device_get(compile_for(self._program, *arguments)(*arguments))
        return Games(*map_leaves(lambda leaf: leaf[:asked], games))


def opening_of(board: BoardRules, sides: Sequence[ValueModel | None]) -> int:
    """Two networks would play one game over and over, so theirs begin with random moves."""
    is_varied = any(side is None for side in sides)
    return 0 if is_varied else min(_MATCH_OPENING, board.max_moves // 4)


def pairings_of(
    board: BoardRules, sides: Sequence[ValueModel | None], keys: AnyArray
) -> tuple[Any, Pairings]:
    """The models among `sides`, and a game for each key with `sides[0]` to move first."""
    models = [side for side in sides if side is not None]
    seats = [
        RANDOM if side is None else seat * (len(models) - 1) for seat, side in enumerate(sides)
    ]
    openings: Any = np.full(len(keys), opening_of(board, sides), np.int32)
    return models, Pairings(keys, np.tile(np.int32(seats), (len(keys), 1)), openings)  # type: ignore[arg-type]


def match(
    board: BoardRules,
    sides: Sequence[ValueModel | None],
    deals: int,
    seed: int,
    devices: tuple[Device, ...],
) -> Floats:
    """`[deals, 2]`: the first side's score as each player. A model is greedy; None is random."""
    models, once = pairings_of(board, sides, keys_for(deals, seed))
    both = map_leaves(lambda leaf: np.repeat(leaf, 2, 0), once)
    both.sides[1::2] = once.sides[:, ::-1]
    most = _MATCH_GAMES.get(devices[0].platform, _ACCELERATOR_MATCH_GAMES)
    arena, scores = Arena(board, devices, most * len(devices)), []
    for start in range(0, 2 * deals, arena.count):
        part = map_leaves(lambda leaf, start=start: leaf[start : start + arena.count], both)
        scores.append(np.asarray(arena.play(models, part).scores, float))
    return np.asarray(np.abs(np.concatenate(scores).reshape(-1, 2) - [0, 1]))
