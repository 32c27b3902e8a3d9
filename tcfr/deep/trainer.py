"""Run Deep CFR from the host."""

import time
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np

from tcfr.cfr.evaluation import Evaluation
from tcfr.cfr.hardware import Hardware, precision
from tcfr.cfr.iteration import State
from tcfr.cfr.memory import bytes_of, check_memory, show_bytes
from tcfr.cfr.program_cost import Programs
from tcfr.cfr.sharding import fetched, first_part, one_of_each, put_each
from tcfr.deep.contents import DeepContents
from tcfr.deep.iteration import Design, Lengths, Regimen, Work, initialiser, program
from tcfr.deep.model import ByNetwork, Model, model_for
from tcfr.deep.policy import answers
from tcfr.deep.reservoir import Reservoirs, counts, redealt
from tcfr.deep.settings import DeepSettings
from tcfr.deep.stored import DeepState, by_path, filled_in
from tcfr.deep.training import DIVERGED
from tcfr.errors import ConfigError, RunError, TooLargeError
from tcfr.form.compiled import LoadedGame
from tcfr.form.rows import map_leaves
from tcfr.runs.contents import NamedTables
from tcfr.runs.solution import jsonable
from tcfr.sampling.descent import Turn
from tcfr.sampling.draws import key_of
from tcfr.sampling.grader import Grader
from tcfr.sampling.room import QueueSizes
from tcfr.sampling.scheme import Knobs, Scheme, stride_for
from tcfr.sampling.simulation import simulation_of
from tcfr.sampling.turn_taker import TurnTaker

_CPU_TILE, _ACCELERATOR_TILE = 2048, 2**16
_UNITS = 4  # in the largest payoff
_INFOSETS_AT_ONCE = 4096


class Problem(NamedTuple):
    game: LoadedGame
    solver: DeepSettings
    setting: dict[str, Any]


def _design_for(problem: Problem, model: Model, hardware: Hardware) -> Design:
    game, solver, setting = problem
    traversals = -(-setting["traversals"] // len(hardware.devices))
    tile = min(_ACCELERATOR_TILE if hardware.is_accelerated else _CPU_TILE, 16 * traversals)
    scheme = Scheme(
        "external",
        traversals,
        1 << max(tile - 1, 31).bit_length(),
        pruning=solver.pruning and "probabilistic",  # by one draw for a whole traversal
        stride=stride_for(simulation_of(game).simulator, hardware.platform),
    )
    lengths = Lengths(solver.steps, solver.average_steps, setting.get("reinitialise_steps"))
    batch = -(-solver.batch_size // len(hardware.devices))
    return Design(model, scheme, batch, lengths if hardware.is_accelerated else None)


class DeepTrainer(TurnTaker):
    """One member, data-parallel over the devices."""

    def __init__(
        self, problem: Problem, saved: DeepContents | None, hardware: Hardware, deals: int | None
    ) -> None:
        super().__init__("float32")
        self._problem, self.devices = problem, hardware.devices
        self._simulation = simulation = simulation_of(problem.game)
        solver, setting, share = problem.solver, problem.setting, len(hardware.devices)
        self.evaluates_rarely, self._hands_per_second = simulation.named is None, 0.0
        with self.clock.timed("build"):
            model = model_for(simulation.simulator, solver.network, solver.hidden, solver.per_round)
            self._design = _design_for(problem, model, hardware)
            scheme = self._design.scheme
            self._capacity = -(-solver.buffer_size // share)
            self._buffers = (model.players + 1) * model.rounds
            self._room, self._queue = self._memory_left(hardware), QueueSizes(simulation, scheme)
            self._places = self._queue.first(self._room)

            self._unit = simulation.spread / _UNITS or 1.0
            knobs = [0, *(setting.get(key, 0) for key in Knobs._fields[1:])]
            knobs[2] *= _UNITS
            self._turn = self._to_all(
                Turn(simulation.simulator, Knobs(*map(np.float32, knobs)), None)
            )
            counted = (setting.get(key, 0) for key in Regimen._fields[2:])
            reals = np.float32(self._unit), np.float32(solver.learning_rate)
            self._regimen = self._to_all(Regimen(*reals, *map(np.int32, counted)))
        with self.clock.timed("jit"):
            learnt = jax.device_get(initialiser(model)(key_of(solver.seed)))
        with self.clock.timed("build"):
            try:
                learnt = filled_in(learnt, saved.state.arrays) if saved else learnt
            except KeyError as error:
                raise RunError(
                    f"The network is not the saved run's: they differ at {error}."
                ) from None
            self.iterations = [int(learnt.iteration)]
            self._work: Any = Work(self._to_all(learnt), self._reservoirs(saved), None)  # type: ignore[arg-type]
        self._make_queue()
        self._grader = Grader(simulation, self, self._room, deals, scheme)

    @property
    def state_bytes(self) -> int:
        return bytes_of(self._work.buffers)

    def _to_all(self, tree: Any) -> Any:
        return put_each([tree], self.devices)

    def _first(self, array: Any) -> Any:
        return first_part(self.devices, array)

    def _memory_left(self, hardware: Hardware) -> int:
        """For each device, beside its buffers and networks."""
        model, on_cpu = self._design.model, hardware.platform == "cpu"
        rows, sharers = self._buffers * self._capacity, len(self.devices) if on_cpu else 1
        buffers = 4 * rows * model.packing.words
        networks = 32 * self._buffers * model.networks.parameters  # with Adam's moments, and copies
        needed, narrower = buffers + networks, "Choose a smaller network, with hidden or network"
        advice = "Lower buffer_size" if buffers > networks else narrower
        if min(buffers, networks) * sharers > hardware.memory:
            advice = f"{narrower}, and lower buffer_size"
        what = f"The buffers ({show_bytes(buffers)}) and networks ({show_bytes(networks)}) need"
        check_memory(needed * sharers, hardware.memory, advice, what)
        if rows * model.packing.words >= 2**31:
            raise TooLargeError(
                f"The buffers need {show_bytes(buffers)} on a device, which can take 8 GB. "
                "Lower buffer_size."
            )
        hardware.check_host(needed * len(self.devices), advice)
        return int(hardware.memory // sharers - needed)

    def _reservoirs(self, saved: DeepContents | None) -> Any:
        devices, words = len(self.devices), self._design.model.packing.words
        rows = np.zeros((devices, self._buffers, self._capacity, words), np.uint32)
        offered = np.zeros((devices, self._buffers, 2), np.int32)
        for buffer in range(self._buffers if saved else 0):
            assert saved is not None
            before = saved.state.arrays["offered"][:, buffer]
            parts = [saved.state.buffers[f"{buffer}_{device}"] for device in range(len(before))]
            if len(before) != devices:
                parts, before = redealt(parts, int(counts(before).sum()), devices, self._capacity)
            offered[:, buffer] = before
            for device, part in enumerate(parts):
                rows[device, buffer, : len(part)] = part
        both = zip(rows.reshape(devices, -1, words), offered, strict=True)
        return put_each([Reservoirs(*own) for own in both], self.devices)

    def _make_queue(self) -> None:
        with self.clock.timed("build"):
            self._work = self._work._replace(queue=None)
            self._work = self._work._replace(queue=self._to_all(self._queue.empty(self._places)))
        self._compile(partial(program, self._design))

    def _grow(self, faults: set[int]) -> None:
        self._places = self._queue.grown(self._places, self._room, "traversals")
        self._make_queue()

    def _arguments(self, counts: Any) -> tuple[Any, Any, Any, Any]:
        return self._turn, self._regimen, self._work, self._to_all(np.int32(counts[0]))

    def _outcome(self, faults: Any) -> tuple[Any, Any]:
        return self._first(self._work.learnt.iteration)[None], self._first(faults)[None]

    def advance(self, counts: Sequence[int]) -> None:
        started = time.perf_counter()
        super().advance(counts)
        hands = counts[0] * self._problem.setting["traversals"] * self._design.model.players
        self._hands_per_second = hands / (time.perf_counter() - started)
        if not np.isfinite(self._first(self._work.learnt.losses)).all():
            raise ConfigError(DIVERGED)

    def _offered(self) -> Any:
        """`[devices, buffers, 2]`."""
        return fetched(self._work.buffers.offered).reshape(len(self.devices), -1, 2)

    def _details(self) -> dict[str, Any]:
        losses = self._first(self._work.learnt.losses).astype(float)
        filled = np.minimum(counts(self._offered()), self._capacity)
        return {
            "advantage_loss": float(losses[:-1].mean()) * self._unit**2,
            "average_loss": float(losses[-1]),
            "buffer_fill": (filled.mean(0) / self._capacity).tolist(),
        }

    def status(self) -> str:
        advantage, average, fill = self._details().values()
        return (
            f"{self._hands_per_second:,.0f} hands/s, losses {advantage:.4g} and {average:.4g}, "
            f"buffers {np.mean(fill):.0%} full"
        )

    def _named(self) -> NamedTables:
        """What the networks say at every infoset of an enumerated game."""
        simulation, learnt = self._simulation, self._work.learnt
        both = map_leaves(self._first, (learnt.advantages.parameters, learnt.smoothed))
        rows, states = simulation.examples
        tables = np.zeros((2, rows.max(initial=0) + 1, simulation.num_actions), np.float32)
        size = min(len(rows), _INFOSETS_AT_ONCE)
        for first in range(0, len(rows), _INFOSETS_AT_ONCE):
            own = np.minimum(np.arange(first, first + size), len(rows) - 1)
            block = map_leaves(lambda leaf, own=own: leaf[own], states)
            with precision("float32"):
                tables[:, rows[own]] = answers(
                    self._design.model, simulation.simulator, *both, block
                )
        averages, regrets = map(simulation.by_sequence, (tables[0], tables[1] * self._unit))
        assert simulation.named is not None
        state = State(self.iterations[0], regrets, averages, None, None)
        return NamedTables(simulation.named.names, state)

    def evaluate(self, members: Sequence[int]) -> list[Evaluation]:
        if self._simulation.named:
            with self.clock.timed("evaluate"):
                averages = self._named().state.averages
            return [self._grader.exactly(averages)]
        smoothed = map_leaves(self._first, self._work.learnt.smoothed)
        return [self._grader.from_below(ByNetwork(self._design.model, smoothed))]

    def programs(self) -> Programs:
        model, smoothed = self._design.model, self._work.learnt.smoothed
        policy = ByNetwork(model, one_of_each(self.devices, smoothed))
        return self._programs(1, self._grader.compiled(policy))

    def _rows_by_device(self) -> list[Any]:
        rows = self._work.buffers.rows
        if not rows.is_fully_addressable:
            return list(fetched(rows))
        return [np.asarray(shard.data) for shard in rows.addressable_shards]  # views, on a CPU

    def result(self, member: int, *, own: bool) -> tuple[DeepContents, dict[str, Any]]:
        game, solver, setting = self._problem
        offered, words = self._offered(), self._design.model.packing.words
        arrays = by_path(map_leaves(lambda leaf: self._first(leaf).copy(), self._work.learnt))
        buffers = {
            f"{buffer}_{device}": rows[: counts(offered[device, buffer])]
            for device, whole in enumerate(self._rows_by_device())
            for buffer, rows in enumerate(whole.reshape(self._buffers, -1, words))
        }
        about = game.about() | {key: setting.get(key) for key in ("network", "per_round")}
        about |= {"hidden": solver.hidden, "unit": self._unit}
        state = DeepState(self.iterations[0], arrays | {"offered": offered.copy()}, buffers)
        named = self._named() if self._simulation.named else None
        return DeepContents(state, named, jsonable(about), game, solver.network), self._details()
