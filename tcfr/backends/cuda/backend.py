"""The CUDA kernel as a back end."""

from collections.abc import Sequence
from functools import cache
from itertools import product
from typing import Any

import numpy as np
from jax import Array, Device
from numpy.typing import NDArray

from tcfr.backends.backend import ByPlayer, Figures, Mask, StageValues
from tcfr.backends.cuda.calls import DeviceMemory, Result
from tcfr.backends.cuda.launches import Launch, Launches
from tcfr.backends.cuda.layout import Layout, memory_estimate
from tcfr.backends.cuda.library import CudaLibrary, library, shared_bytes
from tcfr.backends.cuda.placement import place_games
from tcfr.backends.cuda.records import Goal, Kernel, Kind, Output
from tcfr.backends.cuda.tables import TableAccess, TablePlace
from tcfr.backends.cuda.trial import trial_failure
from tcfr.backends.native import NativeBackend, NativePlan, format_of
from tcfr.cfr.problem import ExactProblem
from tcfr.cfr.state import State
from tcfr.form.compiled import table_cells
from tcfr.form.layout import Floats, Indices
from tcfr.form.range_game import RangeGame
from tcfr.form.ranges import RangeForm
from tcfr.runtime.gpu_counts import Cost, Programs, is_absent, peak_memory
from tcfr.runtime.hardware import Hardware, Stopwatch, precision
from tcfr.runtime.xla import STRIDE

# For each device. More games at once than this are no faster, and the first is saved later.
_CHUNK_BYTES, _CHUNK_GAMES, _BULK_CHUNK_GAMES = 8e9, 1024, 4096
# The regrets of one game that a device must have to repay the exchanges of sharing its boards.
_LEAST_SHARE = {"gpu": 20_000_000, "cpu": 20_000}


def _sharing_devices(problem: ExactProblem, hardware: Hardware) -> int:
    """How many devices share the boards of the problem's game. It does not depend on its batch."""
    game = problem.game
    assert isinstance(game, RangeGame)
    if not (game.has_boards and hardware.devices[1:]):
        return 1
    most = min(len(hardware.devices), game.form_shape().outcomes[1])
    is_large = table_cells(game) >= most * _LEAST_SHARE[hardware.platform]
    return (
        most if is_large or 2 * memory_estimate(game, format_of(problem)) > hardware.memory else 1
    )


class CudaBackend(NativeBackend):
    """Each step of a pass is one launch over all of a device's games."""

    name = "cuda"
    remedy = "Install tcfr's cuda13 extra, which has nvcc, and g++"
    reads_from_device = True

    def __init__(
        self,
        problems: Sequence[ExactProblem],
        forms: Sequence[RangeForm],
        hardware: Hardware,
        clock: Stopwatch,
    ) -> None:
        super().__init__(problems, forms, hardware, clock)
        self._games, self._hardware = [problem.game for problem in problems], hardware
        self._estimates = [self.memory(problem, hardware) for problem in problems]
        sharing = _sharing_devices(problems[0], hardware)
        counts = [game.count for game in self._games]
        self._placement = place_games(
            forms, counts, self._estimates, len(hardware.devices), sharing
        )
        self._shares_boards, self._depth = sharing > 1, len(forms[0].stages)
        self._has_gadgets = [bool(form.gadget) for form in forms]
        self._is_zero_sum = all(form.is_zero_sum for form in forms)
        self._played = Kind.PREDICTIONS if self.table_format.is_predictive else Kind.REGRETS
        self.devices = hardware.devices[: len(self._placement.members)]
        self._layouts = [Layout(own, self.table_format) for own in self._placement.take_pieces()]
        limit, kernel = self.shared_limit(self.devices[0]), library(self.devices[0])
        assert isinstance(kernel, CudaLibrary)
        self._launches = [Launches(layout, self.table_format, limit) for layout in self._layouts]
        self._memory = DeviceMemory(kernel, self._layouts, self.devices)
        self._tables = TableAccess(self._memory, self._launches)
        with clock.timed("jit"):
            self._memory.set_steps(np.zeros((1024, 8), np.float32))
            self._program = self._memory.compile(Result())
        if not is_absent(self.devices[0]):
            self._memory.run(
                [each.index_boards() for each in self._launches], Result()
            )

    @classmethod
    def shared_limit(cls, device: Device) -> int:
        """The bytes of shared memory that a block may use."""
        return shared_bytes(device)

    @classmethod
    def runs_on(cls, hardware: Hardware) -> bool:
        is_nvidia = (
            hardware.platform == "gpu" and "rocm" not in hardware.devices[0].client.platform_version
        )
        return is_nvidia or (hardware.platform == "cpu" and hardware.is_accelerated)

    @classmethod
    def load_failure(cls, hardware: Hardware) -> str | None:
        return _load_failure(hardware.devices)

    @classmethod
    def chunk_limits(cls, hardware: Hardware, in_bulk: bool) -> tuple[float, int]:
        """Half of a device is left for games of unequal sizes, which do not share out evenly."""
        devices, games = len(hardware.devices), _BULK_CHUNK_GAMES if in_bulk else _CHUNK_GAMES
        memory = hardware.memory / (devices if hardware.platform == "cpu" else 1)
        return devices * min(_CHUNK_BYTES, memory / 2), devices * games

    @classmethod
    def group_key(cls, problem: ExactProblem, hardware: Hardware) -> object:
        game = problem.game
        assert isinstance(game, RangeGame)
        stages = game.num_stages - bool(game.gadget)
        return format_of(problem), stages, _sharing_devices(problem, hardware)

    @classmethod
    def memory(cls, problem: ExactProblem, hardware: Hardware) -> int:
        assert isinstance(problem.game, RangeGame)
        return memory_estimate(problem.game, format_of(problem))

    @property
    def state_bytes(self) -> int:
        return sum(layout.table_bytes for layout in self._layouts)

    def _order(self, counts: Indices | Mask, first_steps: Indices | int = 0) -> None:
        both = np.stack(np.broadcast_arrays(first_steps, counts), 1)
        self._memory.set_orders([both[members] for members in self._placement.members])

    def _descents(self, launches: Launches, **fields: int) -> list[Launch]:
        return [each for player in (0, 1) for each in launches.descend(player=player, **fields)]

    def _update(
        self, launches: Launches, player: int, **fields: int
    ) -> tuple[list[Launch], list[Launch]]:
        """Up to the first stage's exits, and from there on."""
        fields |= {"player": player, "kind": self._played}
        rest = [launches.visit(0, Goal.UPDATE, **fields), *launches.descend(**fields)]
        return launches.ascend(Goal.UPDATE, **fields), rest

    def _iterations(self, launches: Launches, count: int) -> list[Launch]:
        if self._depth == 1:
            return [launches.visit(0, Goal.UPDATE, kind=self._played, passes=2 * count)]
        updates = (self._update(launches, player, rounds=count) for player in (0, 1))
        return [each for halves in updates for half in halves for each in half]

    def _run_shared(
        self,
        halves: Sequence[tuple[list[Launch], list[Launch]]],
        player: int,
        dtype: str,
        result: Result,
    ) -> Array:
        """Each device's pass, with the values at the first stage's exits summed over all of them."""
        region = self._layouts[0].exchanges[player]
        fetch, receive = (
            self._launches[0].transfer(k, region) for k in (Kernel.FETCH, Kernel.RECEIVE)
        )
        with precision(dtype):
            sums = self._memory.run(
                [[*up, fetch] for up, _ in halves], Result(int(region[1]), dtype)
            )
            return self._memory.run([[receive, *rest] for _, rest in halves], result, sums)

    def advance(self, counts: Indices, done: Indices) -> None:
        if self.steps.move_to(done):
            self._memory.set_steps(self.steps.rows)
        self._order(counts, self.steps.next_rows(done))
        count, launches = (
            int(counts.max()),
            [self._descents(each, kind=self._played) for each in self._launches],
        )
        if not self._shares_boards:
            both = zip(launches, self._launches, strict=True)
            launches = [first + self._iterations(each, count) for first, each in both]
        self._memory.run(launches, Result())
        for step, player in product(range(count * self._shares_boards), (0, 1)):
            halves = [self._update(each, player, round=step) for each in self._launches]
            self._run_shared(halves, player, "float32", Result())

    def _value_passes(
        self,
        passes: Sequence[tuple[int, Goal]],
        dtype: str,
        shape: tuple[int, ...],
        item: type[np.floating[Any]],
        **fields: int,
    ) -> Floats:
        """What `passes`, each a player and a goal, give for each member: `[members, *shape]`."""
        fields |= {"is_float64": dtype == "float64"}
        most = max(map(len, self._placement.members))
        result = Result(most * int(np.prod(shape)) * np.dtype(item).itemsize)
        launches, results = [self._descents(each, **fields) for each in self._launches], []
        if self._shares_boards:
            self._memory.run(launches, Result())
        for player, goal in passes:
            fields["player"] = player
            halves = [
                (e.ascend(goal, **fields), [e.visit(0, goal, **fields)]) for e in self._launches
            ]
            if self._shares_boards:
                results.append(self._run_shared(halves, player, dtype, result))
            for own, (up, rest) in zip(launches, halves, strict=True):
                own += up + rest
        results = results or [self._memory.run(launches, result)]
        found = []
        for device, members in enumerate(
            self._placement.members[: 1 if self._shares_boards else None]
        ):
            first, *others = (
                np.ndarray((len(members), *shape), item, self._memory.fetch(each, device))
                for each in results
            )
            found.append(sum(others, first))
        return np.concatenate(found) if found[1:] else found[0]

    def evaluate(self, wanted: Mask, last: bool, dtype: str) -> Figures:
        self._order(wanted)
        passes = [(0, Goal.RESPOND), (1, Goal.RESPOND), (0, Goal.FOLLOW), (1, Goal.FOLLOW)]
        kind = self._played if last else Kind.AVERAGES
        chosen = passes[: 4 - self._is_zero_sum]
        totals = self._value_passes(
            chosen, dtype, (2, 2), np.float64, kind=kind, output=Output.FIGURES
        )
        values, best = totals[..., 0], totals[..., 1]
        if self._is_zero_sum:
            values = values[:, :1] * [1, -1]
        return Figures(values, np.maximum(best - values, 0))

    def hand_values(self) -> Floats:
        self._order(np.ones_like(self.owners))
        hands = max(layout.levels[0].hands for layout in self._layouts)
        fields = {"kind": Kind.AVERAGES, "output": Output.HANDS, "rows": hands}
        return self._value_passes(
            [(0, Goal.FOLLOW), (1, Goal.FOLLOW)], "float32", (2, hands), np.float32, **fields
        )

    def stage_values(self, member: int, responds: bool) -> ByPlayer:
        self._order(np.arange(len(self.owners)) == member)
        passes = [(player, Goal.RESPOND if responds else Goal.FOLLOW) for player in (0, 1)]
        self._value_passes(
            passes, "float64", (0,), np.float64, kind=Kind.AVERAGES, output=Output.RECORDS
        )
        return [
            [
                StageValues(
                    *(self._record(member, player, depth, name) for name in ("root", "exit"))
                )
                for depth in range(self._depth - 1)
            ]
            for player in (0, 1)
        ]

    def _record(self, member: int, player: int, depth: int, name: str) -> Floats:
        parts = []
        for device, game, outcomes in self._placement.shares(member)[: None if depth else 1]:
            stage = self._layouts[device].stages[depth, game]
            side, launches = stage["sides"][player], [list[Launch]() for _ in self.devices]
            launches[device].append(
                self._launches[device].transfer(Kernel.FETCH, side[f"{name}_values"])
            )
            result = self._memory.run(launches, Result.of_any_size(side[f"{name}_values"][1]))
            shape = len(outcomes[depth]), stage[f"{name}s"], side["padded"]
            parts.append(
                np.ndarray(shape, float, self._memory.fetch(result, device))[..., : side["hands"]]
            )
        return np.concatenate(parts)

    def _places(self, member: int) -> list[TablePlace]:
        """By kind, player and stage."""
        owner, shares, places = self.owners[member], self._placement.shares(member), []
        has_gadget, shapes = self._has_gadgets[owner], self._games[owner].table_shapes()
        for (kind, dtype), player in product(enumerate(self.table_format.dtypes), (0, 1)):
            for index, shape in enumerate(shapes[player], -has_gadget):
                depth, first_row = max(index, 0), shapes[player][1][-2] if index < 0 else 0
                homes = [
                    (device, depth * len(self._placement.members[device]) + game, outcomes[depth])
                    for device, game, outcomes in shares
                ]
                places.append(TablePlace(shape, dtype, player, kind, first_row, homes))
        return places

    def read(self, member: int) -> State:
        tables = self._tables.read(self._places(member))
        stages = len(tables) // (2 * self.table_format.kinds)
        by_player = [
            tuple(tables[first : first + stages]) for first in range(0, len(tables), stages)
        ]
        regrets, averages, *predictions = zip(by_player[::2], by_player[1::2], strict=True)
        return State(0, regrets, averages, next(iter(predictions), None), None)

    def write(self, member: int, state: State) -> None:
        kinds = state[1 : 1 + self.table_format.kinds]
        tables: list[NDArray[Any] | None] = [
            t for kind in kinds for by_stage in kind for t in by_stage
        ]
        both = zip(self._places(member), tables, strict=True)
        self._tables.write([(place, table) for place, table in both if table is not None])

    def programs(self) -> Programs:
        """The counts are of the first device. The host waits once in a block of iterations."""
        launches = len(self._iterations(self._launches[0], 1))
        waits = 4 if self._shares_boards else 1 / STRIDE
        cost = Cost(launches + 6 * self._shares_boards, self._layouts[0].traffic, waits, 0)
        programs = [self._program]
        if self._shares_boards:
            programs.append(
                self._memory.compile(Result(int(self._layouts[0].exchanges[0][1]), "float32"))
            )
        counts = [game.count for game in self._games]
        return Programs(
            cost,
            peak_memory(programs[0], programs[1:]),
            [str(program.as_text()) for program in programs],
            sum(game.count * table_cells(game) for game in self._games),
            int(np.dot(counts, self._estimates)) // len(self.devices),
        )


class _SpillingBackend(CudaBackend):
    """Keeps few slots in shared memory, as the largest trees must."""

    @classmethod
    def shared_limit(cls, device: Device) -> int:
        return 8 << 10


@cache
def _load_failure(devices: tuple[Device, ...]) -> str | None:
    if len({device.device_kind for device in devices}) > 1:
        return "the cards are not all of one kind"
    if isinstance(kernel := library(devices[0]), str):
        return kernel
    if is_absent(devices[0]):
        return None
    hardware = Hardware(devices[:1], 1 << 30)
    plans = NativePlan(CudaBackend, hardware), NativePlan(_SpillingBackend, hardware)
    return trial_failure(devices[0], kernel.run, plans)
