"""The method `self_play`."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np

from tcfr.cfr import hosts
from tcfr.cfr.compiling import compile_for
from tcfr.cfr.estimates import estimate
from tcfr.cfr.evaluation import Evaluation
from tcfr.cfr.hardware import Hardware
from tcfr.cfr.memory import check_memory
from tcfr.cfr.stopwatch import Stopwatch
from tcfr.deep.contents import by_path, restored
from tcfr.deep.networks import Architecture, architecture
from tcfr.deep.self_play.arena import Arena, keys_for, match
from tcfr.deep.self_play.learning import Knobs, learn
from tcfr.deep.self_play.playing import Judge, Pairings
from tcfr.deep.self_play.policy import BoardContents, usual_deals
from tcfr.deep.self_play.settings import SelfPlaySettings
from tcfr.deep.training import first_stack
from tcfr.errors import ConfigError
from tcfr.form.board import BoardGame
from tcfr.form.compiled import LoadedGame
from tcfr.runs.methods import OneByOne, Plan
from tcfr.runs.settings import RunSettings
from tcfr.runs.solution import jsonable

_DROPPED = "the share of the points that is dropped to random play"
_LEAST_GAMES = 4  # that repay another device


class Problem(NamedTuple):
    game: BoardGame
    solver: SelfPlaySettings
    network: Architecture


class SelfPlayTrainer(Stopwatch):
    """An iteration plays a batch of whole games and learns from them. Its luck is its number's."""

    evaluates_rarely = True

    def __init__(
        self, hardware: Hardware, deals: int | None, problem: Problem, saved: BoardContents | None
    ) -> None:
        super().__init__("float32")
        self._problem, self._deals = problem, deals
        game, solver, network = problem
        self.devices = hardware.crew(solver.episodes // _LEAST_GAMES)
        self.iterations = [saved.state.iteration if saved else 0]
        self._positions = saved.about["positions"] if saved else 0
        self._note, self._details = "", dict[str, Any]()
        self._arena = Arena(game.board, self.devices, solver.episodes, keeps_features=True)
        with self.timed("build"):
            stack = first_stack(network, solver.seed)
            stack = restored(stack, saved.state.arrays) if saved else stack
            numbers: Any = solver.strength, solver.learning_rate, solver.steps
            self._stack, self._knobs = jax.device_put((stack, Knobs(*numbers)), self.devices[0])

    @property
    def _judge(self) -> Judge:
        return Judge(self._problem.network, self._stack.parameters)

    def advance(self, counts: Sequence[int]) -> None:
        for _ in range(counts[0]):
            self._iterate()

    def _iterate(self) -> None:
        _, solver, network = self._problem
        keys = keys_for(solver.episodes + 1, solver.seed, self.iterations[0])
        openings = (keys[1:, 0] % (solver.opening + 1)).astype(np.int32)
        pairings = Pairings(keys[1:], np.zeros((solver.episodes, 2), np.int32), openings)  # type: ignore[arg-type]
        with self.timed("jit"):
            call = self._arena.prepared([self._judge], solver.temperature, pairings)
        with self.timed("iterate"):
            games = jax.block_until_ready(call())  # type: ignore[no-untyped-call]
        with self.timed("jit"):
            luck = jax.device_put((openings, keys[0]), self.devices[0])
            arguments = self._stack, self._knobs, games, *luck
            compiled = compile_for(
                learn, *arguments, fixed=(network, solver.update, solver.batch_size)
            )
        with self.timed("iterate"):
            self._stack, distance = compiled(*arguments)
            if not np.isfinite(distance):
                raise ConfigError("The network's values are not finite. Lower learning_rate.")
        lengths, scores = np.asarray(games.lengths), np.asarray(games.scores)
        self.iterations, self._positions = [self.iterations[0] + 1], self._positions + lengths.sum()
        self._note = (
            f"{self._positions:,} positions; games of {lengths.mean():.0f} moves, "
            f"{np.mean(scores == 0.5):.0%} drawn; {np.sqrt(distance):.3f} from the targets"
        )

    def evaluate(self, members: Sequence[int]) -> list[Evaluation]:
        board, seed = self._problem.game.board, self._problem.solver.seed
        with self.timed("evaluate"):
            deals = self._deals or usual_deals(board)
            scores = match(board, [self._judge, None], deals, seed, self.devices)
        self._details = {
            "positions": int(self._positions),
            "against_random": {
                result: float(np.mean(scores == score))
                for result, score in (("won", 1), ("drawn", 0.5), ("lost", 0))
            },
        }
        values = tuple((2 * scores.mean(0) - 1).tolist())
        return [
            Evaluation(
                values, None, None, loss=estimate(1 - scores.mean(1), 0.95, _DROPPED, (0, 1))
            )
        ]

    def status(self) -> str:
        return self._note

    def result(self, member: int, *, own: bool) -> tuple[BoardContents, dict[str, Any]]:
        game, solver, _ = self._problem
        about = jsonable(game.about())
        about |= solver.about_network() | {"positions": int(self._positions)}
        arrays = by_path(jax.device_get(self._stack))
        contents = BoardContents.of(self.iterations[0], arrays, about, solver.network)
        return contents, self._details


class SelfPlay:
    settings = SelfPlaySettings
    unpack = staticmethod(BoardContents.unpack)

    def problem(self, game: LoadedGame, solver: SelfPlaySettings, hardware: Hardware) -> Problem:
        if not isinstance(game, BoardGame):
            raise ConfigError(f"self_play is for board games such as pgx:chess, not {game.name}.")
        solver.refuse_keys_of_cfr()
        if not hosts.is_alone():
            raise ConfigError("self_play runs in one process. Leave out coordinator.")
        facts = game.facts()
        network = architecture(solver.network, solver.hidden, facts["features"], 1)
        needed = 4 * solver.episodes * facts["depth"] * (3 * facts["features"] + sum(solver.hidden))
        what, advice = "The network and an iteration's games need", "Lower episodes or hidden"
        check_memory(needed + 24 * network.parameters, hardware.memory, advice, what)
        return Problem(game, solver, network)

    def setting(self, problem: Problem) -> dict[str, Any]:
        return problem.solver.setting()

    def plans(
        self, problems: Sequence[Problem], hardware: Hardware, run: RunSettings
    ) -> list[tuple[Plan, list[int]]]:
        return OneByOne(partial(SelfPlayTrainer, hardware, run.evaluate_deals)).for_all(problems)
