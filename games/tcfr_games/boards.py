"""The board games of pgx."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from tcfr import GameError
from tcfr.engine import BoardGame, Diagram, PyTree, suggest
from tcfr_games.board_diagrams import RULES, diagram_of, move_in_words

if TYPE_CHECKING:
    import pgx

# The games with two players, no chance and nothing hidden, and their most moves.
_LONGEST = {
    "animal_shogi": 256,
    "chess": 512,
    "connect_four": 42,
    "gardner_chess": 256,
    "go_9x9": 162,
    "go_19x19": 722,
    "hex": 122,
    "othello": 128,
    "shogi": 512,
    "tic_tac_toe": 9,
}
# pgx shows eight past positions. These are the planes of the present one, and of rights and clocks.
_PLANES = {"chess": (*range(14), *range(112, 119)), "gardner_chess": (*range(14), 112, 113, 114)}
_CHESS_PLANES, _UNDERPROMOTIONS = 73, 9


@dataclass(frozen=True)
class PgxBoard:
    """`BoardRules` whose states are pgx's."""

    name: str
    env: "pgx.Env" = field(compare=False)

    @property
    def identity(self) -> str:
        return f"pgx:{self.name} {self.env.version}"

    @property
    def num_actions(self) -> int:
        return int(jax.eval_shape(self.initial_state).legal_action_mask.size)

    @property
    def max_moves(self) -> int:
        return _LONGEST[self.name]

    def initial_state(self) -> PyTree:
        return self.env.init(jax.random.key(0))

    def _first(self) -> Array:
        """pgx draws the first mover's number."""
        return jnp.asarray(self.initial_state().current_player)

    def step(self, state: PyTree, action: Array) -> PyTree:
        return self.env.step(state, action)

    def player(self, state: PyTree) -> Array:
        return jnp.asarray(state.current_player != self._first(), jnp.int32)

    def legal_actions(self, state: PyTree) -> Array:
        return jnp.asarray(state.legal_action_mask)

    def is_over(self, state: PyTree) -> Array:
        return jnp.asarray(state.terminated | state.truncated)

    def score(self, state: PyTree) -> Array:
        return (1 + jnp.asarray(state.rewards)[self._first()]) / 2

    def observation(self, state: PyTree) -> Array:
        return jnp.ravel(state.observation)

    def features(self, state: PyTree) -> Array:
        """The planes, and the sum of each, which an MLP would learn square by square."""
        planes = jnp.asarray(state.observation, jnp.float32)
        if self.name in _PLANES:
            planes = planes[..., np.array(_PLANES[self.name])]
        return jnp.concatenate([planes.ravel(), jnp.log1p(planes.sum((0, 1)))])

    def move_names(self, state: PyTree, actions: Sequence[int]) -> list[str]:
        if self.name == "chess":
            return [_chess_move(state, action) for action in actions]
        return list(map(str, actions))

    @property
    def how_to_play(self) -> str:
        return RULES[self.name]

    def in_words(self, name: str) -> str:
        return move_in_words(self.name, name, _squares(self))

    def diagram(self, state: PyTree, mover: int, legal: Mapping[str, int]) -> Diagram:
        return diagram_of(self.name, state, mover, legal)


@cache
def _squares(board: PgxBoard) -> tuple[int, ...]:
    return tuple(jax.eval_shape(board.initial_state).observation.shape[:2])


def _chess_move(state: PyTree, action: int) -> str:
    """As in UCI. pgx numbers squares file by file, from the mover's side."""
    from pgx._src.games.chess import FROM_PLANE

    start, plane = divmod(action, _CHESS_PLANES)
    end, seen = int(np.asarray(FROM_PLANE)[start, plane]), np.asarray(state.observation)
    is_black, is_pawn = seen[0, 0, 112] > 0, seen[7 - start % 8, start // 8, 0] > 0
    squares = (f"{'abcdefgh'[s // 8]}{8 - s % 8 if is_black else 1 + s % 8}" for s in (start, end))
    piece = "rbn"[plane // 3] if plane < _UNDERPROMOTIONS else "q"
    return "".join(squares) + (piece if is_pawn and end % 8 == 7 else "")


@cache
def _board(name: str) -> PgxBoard:
    try:
        import pgx
    except ImportError:
        raise GameError("Board games need pgx. Install tcfr with its `boards` extra.") from None
    return PgxBoard(name, pgx.make(name))


def pgx_game(name: str, /) -> BoardGame:
    """A board game of pgx, such as pgx:chess. For self-play."""
    key = "_".join(name.lower().replace("-", " ").split())
    if key not in _LONGEST:
        raise GameError(
            f"{name!r} is not one of pgx's games of two players and perfect information. "
            f"{suggest(key, _LONGEST)}"
        )
    return BoardGame(_board(key))


pgx_game.known_names = _LONGEST.keys  # type: ignore[attr-defined]
