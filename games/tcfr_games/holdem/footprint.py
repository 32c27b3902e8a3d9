"""The sizes that a spot is padded to, and the memory that it takes beside its tables."""

from typing import NamedTuple

from tcfr.form.layout import SegmentSizes, TreeplexSizes

_CPU_ARRAYS = 12  # of the size of one board's table
# Fitted to what XLA allots on an H100, in arrays as long as a board's sequences and terminals.
_ACCELERATOR_ARRAYS, _ACCELERATOR_ARRAYS_IN_CHUNKS = 2.9, 2.1
_WIDER_SHARE = 0.8  # of those arrays that have a number for each hand of the wider range
_USUAL_CHUNK_BYTES = 1e9
_MOST_ELEMENTS = 2**31 - 1  # in a working array, so that no kernel needs wider indices


class Ends(NamedTuple):
    """The nodes of one kind that end a street: folds, showdowns or deals."""

    nodes: int
    sums: tuple[SegmentSizes, ...] = ((), ())  # per player, on an accelerator


class StageSizes(NamedTuple):
    outcomes: int
    chunk: int  # outcomes that are worked on together
    fan: int  # the most outcomes with one parent
    images: int  # the most run-outs that one stands for
    twins: int
    locks: int
    treeplexes: tuple[TreeplexSizes, ...]
    folds: Ends
    showdowns: Ends
    deals: Ends

    @property
    def padded_outcomes(self) -> int:
        return -(-self.outcomes // self.chunk) * self.chunk

    @property
    def rows(self) -> int:
        return max(treeplex.spare_row for treeplex in self.treeplexes)


class SpotSizes(NamedTuple):
    lanes: tuple[int, ...] = ()  # per player
    linear: bool = False  # the showdown operator; otherwise it is dense
    cards: int = 0
    places: int = 0  # distinct hand strengths on a board
    places_by_card: int = 0
    stages: tuple[StageSizes, ...] = ()

    @property
    def gathers(self) -> bool:
        return self.stages[0].treeplexes[0].gathered is not None

    def with_usual_chunks(self) -> "SpotSizes":
        """As many boards as keep an accelerator busy, in little memory."""
        fitting = (_USUAL_CHUNK_BYTES // self._working_bytes(s, 4) for s in range(len(self.stages)))
        return self._replace(stages=tuple(map(self._evenly_chunked, self.stages, fitting)))

    def with_larger_chunks(self) -> "SpotSizes":
        """Up to twice the boards. All at once are fastest: nothing is then cut out or joined."""
        return self._replace(
            stages=tuple(self._evenly_chunked(s, 2 * s.chunk) for s in self.stages)
        )

    def _evenly_chunked(self, stage: StageSizes, most: float) -> StageSizes:
        widest = max(self.lanes) * max(*self.lanes, stage.rows, stage.showdowns.nodes)
        room = max(int(min(most, _MOST_ELEMENTS // widest)), 1)
        return stage._replace(chunk=-(-stage.outcomes // -(-stage.outcomes // room)))

    def _working_bytes(self, index: int, itemsize: int) -> int:
        """For one board."""
        stage, (first, second), most = self.stages[index], self.lanes, max(self.lanes)
        if not self.gathers:
            return itemsize * (
                _CPU_ARRAYS * stage.rows * most + (0 if self.linear else 2 * most**2)
            )
        rows = stage.rows + stage.folds.nodes + stage.showdowns.nodes
        is_whole = stage.chunk >= stage.outcomes
        arrays = _ACCELERATOR_ARRAYS if is_whole else _ACCELERATOR_ARRAYS_IN_CHUNKS
        # The first street also counts the matrix for folds. Only float32 is multiplied from bytes.
        matrices = (bool(stage.showdowns.nodes) + (index == 0)) * (1 if itemsize == 4 else 9)
        width = _WIDER_SHARE * most + (1 - _WIDER_SHARE) * min(first, second)
        return int(itemsize * arrays * rows * width) + matrices * first * second

    def data_bytes(self, itemsize: int) -> int:
        both = sum(self.lanes)
        total = 2 * 3 * self.stages[-1].padded_outcomes * both  # the places
        for index, stage in enumerate(self.stages):
            total += stage.chunk * self._working_bytes(index, itemsize)
            total += 2 * (stage.images + stage.twins) * stage.padded_outcomes * both
            rows = stage.locks * stage.treeplexes[0].sequences
            if index:  # reach and values at the roots
                rows += 2 * self.stages[index - 1].padded_outcomes * stage.treeplexes[0].roots
            total += itemsize * rows * both
        return total
