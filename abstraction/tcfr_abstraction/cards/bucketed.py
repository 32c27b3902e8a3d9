"""A spot in which the hands of a bucket share their regrets."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from tcfr.form.compiled import Shapes
from tcfr.form.layout import Floats, Indices, padded
from tcfr.form.names import HostTables
from tcfr.form.rows import map_leaves
from tcfr.form.stage import Buckets, GameArrays
from tcfr_abstraction.cards.boards import boards_from
from tcfr_abstraction.cards.buckets import CardBuckets
from tcfr_games.holdem.footprint import SpotSizes
from tcfr_games.holdem.game import HoldemGame
from tcfr_games.holdem.spot import Spot
from tcfr_games.holdem.tree import HOW_TO_PRUNE


class SharedTable:
    """A table of buckets `[S, B]`, read as `[K, S, H]` one outcome at a time."""

    def __init__(self, table: Floats, slots: Indices) -> None:
        self._table, self._slots = table, slots

    def __getitem__(self, place: tuple[int, Any]) -> Any:
        return np.take(self._table[place[1]], self._slots[place[0]], -1)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Floats:
        return np.ascontiguousarray(self._table[:, self._slots].swapaxes(0, 1), dtype)


def read_by_lane(tables: HostTables, slots: Mapping[int, Sequence[Indices]]) -> Any:
    """`tables` as a spot reads them. `slots` are `[K, H]`, by stage and player."""

    def spread(player: int, stage: int, table: Floats) -> Any:
        if stage not in slots:
            return table
        shared = SharedTable(table, slots[stage][player])
        return shared if stage else shared[0, :]

    return tuple(
        tuple(spread(player, *each) for each in enumerate(own)) for player, own in enumerate(tables)
    )


class BucketedSpot(HoldemGame):
    """A street with buckets has tables of `[S, B]`. A best response still sees the real cards."""

    how_to_shrink = f"{HOW_TO_PRUNE}; or use buckets"

    def __init__(self, spot: Spot, showdown: str, counts: Mapping[int, int], seed: int) -> None:
        super().__init__(spot, showdown)
        self._counts, self._seed = counts, seed
        self.centres: Mapping[int, Floats] = {}  # a resumed run sets its own, before they are used

    @cached_property
    def slots(self) -> dict[int, list[Indices]]:
        """By stage and player, `[K, H]`."""
        if not self._counts:
            return {}
        spot, found = self.names, dict[int, Any]()
        boards = boards_from(tuple(sorted(spot.board + spot.undealt)), spot.board)
        buckets = CardBuckets(boards, self._counts, self._seed, self.centres)
        self.centres = buckets.centres
        for stage in (size - len(spot.board) for size in self._counts):
            cards = np.array([spot.board + runout.cards for runout in spot.runouts[stage]])
            found[stage] = [buckets.look_up(cards, hands).astype(np.int16) for hands in spot.hands]
        return found

    def _count(self, stage: int) -> int | None:
        return self._counts.get(len(self.names.board) + stage)

    def table_shapes(self, sizes: SpotSizes | None = None) -> Shapes:
        return tuple(
            tuple(
                (shape[-2], count) if (count := self._count(stage)) else shape
                for stage, shape in enumerate(own)
            )
            for own in super().table_shapes(sizes)
        )

    def lay_out(self, sizes: SpotSizes, dtype: DTypeLike) -> GameArrays:
        arrays, spot = super().lay_out(sizes, dtype), self.names
        stages, images = list(arrays.stages), np.ones(1)
        for stage, runouts in enumerate(spot.runouts):
            if stage:
                images = np.array([images[own.parent] * len(own.images) for own in runouts])
            buckets = []
            for player, slots in enumerate(self.slots.get(stage, ())):
                alive = np.array([spot.alive(player, own.cards) for own in runouts])
                weights = images[:, None] * alive * spot.ranges[player] / spot.ranges[player].sum()
                shape = sizes.stages[stage].padded_outcomes, sizes.lanes[player]
                both = padded(slots, shape), padded(weights, shape, 0, dtype)
                own = both if stage else (both[0][0], both[1][0])
                buckets.append(Buckets(*own, self._count(stage) or 0))
            stages[stage] = stages[stage]._replace(buckets=tuple(buckets) or None)
        return arrays._replace(stages=tuple(stages))

    def by_lane(self, tables: HostTables) -> HostTables:
        """Each hand with its bucket's entries."""
        spread: HostTables = map_leaves(np.asarray, read_by_lane(tables, self.slots))
        return spread

    def details(self, averages: HostTables) -> dict[str, Any]:
        return {}
