"""A `CardTree` as a compiled game: its sizes, its memory and its arrays."""

from collections import Counter
from functools import cached_property, partial
from operator import attrgetter
from typing import Any

from numpy.typing import DTypeLike

from tcfr.form.compiled import CompiledGame, Shapes
from tcfr.form.decisions import gathered_sizes, is_shallow, shallow_sizes, tiled_sizes
from tcfr.form.layout import Floats, Indices, alike, segment_sizes
from tcfr.form.ranges import RangeForm
from tcfr.form.stage import GameArrays
from tcfr.runtime.xla import is_accelerated
from tcfr_games.holdem.spot.card_tree import CardTree
from tcfr_games.holdem.spot.lock_tables import lock_entries, lock_patterns
from tcfr_games.holdem.spot.matchups import HandRanks, hand_ranks
from tcfr_games.holdem.spot.range_form import range_form
from tcfr_games.holdem.spot.stages import (
    Ends,
    SpotLayout,
    SpotSizes,
    StageSizes,
    fold_stakes,
    held_cards,
)
from tcfr_games.plain_policies import PLAIN_POLICIES

# Above the distinct hand strengths on nearly any board, in all and among the hands with one card.
MOST_PLACES = SpotSizes(places=144, places_by_card=26)
_VECTOR = 8  # hands and terminals are padded to whole SIMD registers
DENSE_UP_TO_HANDS = 48  # on a CPU


def whole_vectors(count: int) -> int:
    return -(-count // _VECTOR) * _VECTOR


class CardGame(CompiledGame[SpotSizes]):
    """A stage for each street. Its tables have a column for each hand of a range."""

    num_players = 2
    has_hands = knows_reach = True
    named_policies = PLAIN_POLICIES
    showdown = "auto"
    names: CardTree
    _opposing: list[Floats]  # per player: the weight that each hand can meet

    @cached_property
    def _sizes(self) -> dict[bool, SpotSizes]:
        return {}

    @cached_property
    def structure(self) -> tuple[Any, ...]:
        return self.names.family, self.names.num_stages, self.showdown == "dense", self._is_shallow

    @cached_property
    def _is_shallow(self) -> bool:
        return all(
            is_shallow(tree) for street in self.names.tree.streets for tree in street.decisions
        )

    @cached_property
    def _river_ranks(self) -> HandRanks:
        return hand_ranks(self.names)

    def _hand_ranks(self) -> HandRanks:
        """Kept for a river, where they are small, and a large part of the cost of building."""
        return self._river_ranks if self.num_stages == 1 else hand_ranks(self.names)

    @cached_property
    def _place_counts(self) -> tuple[int, int]:
        found = self._hand_ranks()
        return found.num_places, found.num_places_by_card

    def sizes(self, platform: str) -> SpotSizes:
        gathers = is_accelerated(platform)
        if gathers not in self._sizes:
            self._sizes[gathers] = self._least_sizes(gathers)
        return self._sizes[gathers]

    def _least_sizes(self, gathers: bool) -> SpotSizes:
        spot = self.names
        combos = [whole_vectors(len(hands)) for hands in spot.hands]
        if max(combos) <= 1.05 * min(combos) + _VECTOR:  # one shape halves the time to compile
            combos = [max(combos)] * 2
        suits_linear = min(combos) > DENSE_UP_TO_HANDS
        is_linear = self.showdown == "linear" or (self.showdown != "dense" and suits_linear)
        sizes = SpotSizes(
            tuple(combos),
            is_linear and not gathers,  # it sums by scatters
            len(held_cards(spot)),
            *self._place_counts,
            tuple(
                self._stage_sizes(stage, gathers, max(combos)) for stage in range(spot.num_stages)
            ),
            max(sum(spot.deal_sizes), 2),
        )
        return sizes.with_usual_chunks() if gathers else sizes

    def in_larger_chunks(self, sizes: SpotSizes) -> SpotSizes:
        return sizes.with_larger_chunks()

    def last_outcomes(self, sizes: SpotSizes) -> int:
        return sizes.stages[-1].padded_outcomes

    def divided(self, sizes: SpotSizes, parts: int) -> SpotSizes:
        *earlier, last = sizes.stages
        share = -(-last.outcomes // parts)
        chunks = -(-share // last.chunk)
        chunk = -(-share // chunks)
        last = last._replace(chunk=chunk, outcomes=parts * chunks * chunk)
        return sizes._replace(stages=(*earlier, last))

    def _stage_sizes(self, stage: int, gathers: bool, combos: int) -> StageSizes:
        spot = self.names
        street, stored = spot.tree.streets[stage], spot.runouts[stage]
        patterns = set(lock_patterns(spot, stage, with_fixed=True))
        # Each of these orders divides the next, so that any group can be padded by repeating it.
        orders = {len(runout.group) for runout in stored} if stage + 1 < spot.num_stages else {1}
        isomorphic_hands = next(
            size for size in (1, 2, 6, 24) if all(size % order == 0 for order in orders)
        )
        width = combos * len(stored)
        if gathers:
            treeplexes = tuple(gathered_sizes(tree, width) for tree in street.decisions)
        else:
            sizes_of = shallow_sizes if self._is_shallow else partial(tiled_sizes, row_width=combos)
            treeplexes = alike(list(map(sizes_of, street.decisions)), attrgetter("sequences"), 1)

        def ends(nodes: Indices) -> Ends:
            if not gathers:
                return Ends(whole_vectors(len(nodes)))
            both = zip(treeplexes, spot.tree.sequences[nodes].T, strict=True)
            sums = (segment_sizes(t.rows_of(last), t.spare_row, width) for t, last in both)
            return Ends(len(nodes), tuple(sums))

        return StageSizes(
            outcomes=len(stored),
            chunk=1,
            fan=max(Counter(runout.parent for runout in stored).values()) if gathers else 1,
            # Only a `Symmetry` can weigh an outcome.
            images=max(max(len(each.images), 1 + (each.weight != 1)) for each in stored),
            isomorphic_hands=isomorphic_hands,
            locks=len(patterns) if any(patterns) else 0,
            treeplexes=treeplexes,
            folds=ends(fold_stakes(spot, stage, 0).nodes),
            showdowns=ends(street.showdowns),
            deals=ends(street.deals),
            bars_actions=any(lock.bars and len(lock.cards) == stage for lock in spot.locks),
        )

    def table_shapes(self, sizes: SpotSizes | None = None) -> Shapes:
        spot = self.names

        def shape(player: int, stage: int) -> tuple[int, ...]:
            if sizes:
                outcomes, combos = sizes.stages[stage].padded_outcomes, sizes.combos[player]
                rows = sizes.stages[stage].treeplexes[player].sequences
            else:
                outcomes, combos = len(spot.runouts[stage]), len(spot.hands[player])
                rows = spot.tree.streets[stage].decisions[player].num_sequences
            return (outcomes, rows, combos) if stage else (rows, combos)

        stages = range(spot.num_stages)
        return tuple(tuple(shape(player, stage) for stage in stages) for player in (0, 1))

    def data_bytes(self, sizes: SpotSizes, itemsize: int, settings: int = 1) -> int:
        return sizes.data_bytes(itemsize)

    def lay_out(self, sizes: SpotSizes, dtype: DTypeLike) -> GameArrays:
        return SpotLayout(self.names, self._hand_ranks(), sizes, dtype).arrays(
            self._opposing, self.has_reach
        )

    @property
    def range_form_lacked(self) -> str | None:
        is_dense = self.showdown == "dense"
        cause = "which is asked for, or else needed for a hand that blocks 99% of the other range"
        return f"it lacks the dense showdown, {cause}" if is_dense else None

    def range_form(self) -> RangeForm:
        return range_form(self.names, self._opposing)

    @cached_property
    def lock_entries(self) -> int:
        return lock_entries(self.names)

    def live_hands(self) -> list[list[Indices]]:
        stages = range(self.num_stages)
        return [[self.names.live_counts(player, stage) for stage in stages] for player in (0, 1)]
