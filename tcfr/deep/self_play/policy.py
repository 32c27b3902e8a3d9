"""A self-play model as a policy, and as what a solution holds."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from numbers import Real
from typing import Any, Self, cast

import jax
import jax.numpy as jnp
import numpy as np

from tcfr.cfr.hardware import find_hardware, own_device, precision
from tcfr.cfr.policy import AnyPolicy, unwrapped
from tcfr.deep.networks import architecture
from tcfr.deep.self_play.arena import Arena, keys_for, match, pairings_of
from tcfr.deep.self_play.playing import Judge, for_player, move_values, preferences
from tcfr.deep.self_play.record import Record
from tcfr.deep.self_play.stepping import Position, Stepped
from tcfr.deep.stored import DeepState, check_network_given, restored
from tcfr.deep.training import first_stack
from tcfr.errors import ConfigError, PolicyError, whole_number
from tcfr.form.board import Board, BoardGame
from tcfr.form.compiled import LoadedGame
from tcfr.form.layout import Floats
from tcfr.form.rows import map_leaves
from tcfr.runs.contents import Packed
from tcfr.sampling.policy import saved_game

_TILE = 32


def usual_deals(board: Board) -> int:
    """Fewer where games are long, and their moves dear."""
    return 1024 if board.max_moves <= 64 else 32


@partial(jax.jit, static_argnums=0)
def chance_of_mover(board: Board, judge: Judge, state: Any) -> Any:
    over = for_player(board.player(state), board.score(state))
    return jnp.where(board.is_over(state), over, judge(board.features(state)))


@partial(jax.jit, static_argnums=0)
def after_each_move(board: Board, judge: Judge, state: Any) -> Any:
    states = map_leaves(lambda leaf: jnp.asarray(leaf)[None], state)
    return move_values(board, (judge,), states, jnp.zeros(1, jnp.int32), _TILE)[0]


class BoardPolicy(AnyPolicy):
    """A position is a state of the game, or the moves that lead to it, in a list or a text."""

    family, num_players = "board", 2

    def __init__(self, arrays: Mapping[str, Any], about: Mapping[str, Any], network: Any) -> None:
        self._arrays, self._about, self._network = arrays, about, network

    def with_network(self, network: Any) -> "BoardPolicy":
        """A saved run holds no code, so one with its own flax module must be given that again."""
        return BoardPolicy(self._arrays, self._about, network)

    def _checked(self, game: LoadedGame) -> BoardGame:
        return cast(BoardGame, game.check_is_game_of(self._about))

    @cached_property
    def _game(self) -> BoardGame:
        return self._checked(saved_game(self._about["game"], "It needs pgx."))

    @cached_property
    def rules(self) -> Stepped:
        return Stepped(self._game.board)

    @cached_property
    def _judge(self) -> Judge:
        check_network_given(self._about, self._network)
        inputs = self._game.facts()["features"]
        network = architecture(self._network, tuple(self._about["hidden"]), inputs, 1)
        template = jax.eval_shape(partial(first_stack, network, 0))
        return Judge(network, jax.device_put(restored(template, self._arrays).parameters))

    def value(self, position: Any = ()) -> float:
        """m: the chance that the player to move wins, with a draw as a half."""
        return float(
            chance_of_mover(self._game.board, self._judge, self.rules.find(position).state)
        )

    def move_values(self, position: Any = ()) -> dict[str, float]:
        """That player's chance after each legal move."""
        at = self.rules.find(position)
        if not at.legal:
            raise PolicyError("The game is over, so nobody is to move.")
        values = np.asarray(after_each_move(self._game.board, self._judge, at.state))
        return {name: float(values[action]) for name, action in at.legal.items()}

    def at_state(self, position: Any = (), *, temperature: float = 0) -> dict[str, float]:
        """The probability of each legal move. At temperature 0 the best moves share it all."""
        if not (isinstance(temperature, Real) and 0 <= float(temperature) < math.inf):
            raise PolicyError(f"temperature must be a number of at least 0, not {temperature!r}.")
        values = self.move_values(position)
        numbers: Any = np.array([*values.values()])
        logits = preferences(numbers, numbers >= 0, temperature)
        return dict(zip(values, jax.nn.softmax(logits).tolist(), strict=True))

    def at(self, player: int, infoset: str) -> dict[str, float]:
        """`at_state`, after the moves that `infoset` lists."""
        if (mover := self.rules.find(infoset).mover) != player:
            raise PolicyError(f"After {infoset!r} it is player {mover} who moves.")
        return self.at_state(infoset)

    def review(self, moves: str | Iterable[str | int]) -> Record:
        """The model's view of a game, or of its beginning."""
        positions: Sequence[Position] = list(self.rules.along(moves))
        chances = (abs(at.mover - self.value(at)) for at in positions)
        return Record(positions[-1].moves, tuple(chances), not positions[-1].legal)

    def play(self, opponent: Any = "random", *, player: int = 0, seed: int = 0) -> Record:
        """One game, with this policy as `player`. Networks play greedily."""
        player = whole_number("player", player, 0, 1, PolicyError)
        keys = keys_for(1, whole_number("seed", seed, -(2**63), 2**64 - 1, ConfigError))
        board, sides = self._game.board, self._judges([self, opponent])[:: -1 if player else 1]
        judges, pairings = pairings_of(board, sides, keys)
        with precision("float32"):
            games = Arena(board, (own_device(),), 1).play(judges, pairings)
        return self.review(np.asarray(games.moves)[0, : int(games.lengths[0])].tolist())

    def _judges(self, sides: Sequence[Any]) -> list[Judge | None]:
        judges: list[Judge | None] = []
        for side in (unwrapped(each) for each in sides):
            if isinstance(side, BoardPolicy):
                side._checked(self._game)
                judges.append(side._judge)
            elif isinstance(side, str) and side.strip().lower() in ("random", "uniform"):
                judges.append(None)
            else:
                raise PolicyError(
                    f"{self._game.name} is played by a self-play run or 'random', not {side!r:.80}."
                )
        return judges

    def winnings(self, game: LoadedGame, sides: list[Any], deals: int | None, seed: int) -> Floats:
        """For `tcfr.head_to_head`. A win counts 1 and a loss -1."""
        board, devices = self._checked(game).board, find_hardware().devices
        with precision("float32"):
            scores = match(board, self._judges(sides), deals or usual_deals(board), seed, devices)
        return np.asarray(2 * scores.mean(1) - 1)

    def __repr__(self) -> str:
        return f"<tcfr self-play policy for {self._about['game']['name']}>"


@dataclass(frozen=True)
class BoardContents:
    state: DeepState
    about: Mapping[str, Any]
    network: Any

    @classmethod
    def of(cls, done: int, arrays: Any, about: Mapping[str, Any], network: Any = None) -> Self:
        return cls(DeepState(done, arrays, {}), about, network)

    @cached_property
    def policy(self) -> BoardPolicy:
        return BoardPolicy(self.state.arrays, self.about, self.network)

    def read(self) -> Self:
        return self

    def pack(self) -> Packed:
        layout = {"iteration": self.state.iteration, "about": self.about}
        return Packed("self_play", layout, {k: np.asarray(a) for k, a in self.state.arrays.items()})

    @classmethod
    def unpack(cls, packed: Packed) -> Self:
        return cls.of(packed.layout["iteration"], packed.arrays, packed.layout["about"])
