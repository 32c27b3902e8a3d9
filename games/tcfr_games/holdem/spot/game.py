"""A spot as a compiled game: its sizes, memory and summary."""

import math
import pickle
import warnings
import zlib
from collections import Counter
from dataclasses import replace
from functools import cached_property, partial
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from tcfr.errors import GameError
from tcfr.form.compiled import CompiledGame, HostTables, Shapes, digest, solvable_range
from tcfr.form.decisions import gathered_sizes, is_shallow, shallow_sizes, tiled_sizes
from tcfr.form.layout import Floats, Indices, alike, covering, segment_sizes
from tcfr.form.ranges import RangeForm
from tcfr.form.stage import GameArrays
from tcfr.runtime.xla import is_accelerated
from tcfr_games.holdem.betting.tree import HOW_TO_PRUNE, BettingTree
from tcfr_games.holdem.betting.wagers import Rules
from tcfr_games.holdem.spot.isomorphism import unfolded
from tcfr_games.holdem.spot.matchups import HandRanks, expected_signs, hand_ranks, opposing_weights
from tcfr_games.holdem.spot.range_form import range_form
from tcfr_games.holdem.spot.spot import Spot
from tcfr_games.holdem.spot.stages import (
    Ends,
    SpotLayout,
    SpotSizes,
    StageSizes,
    fold_stakes,
    held_cards,
    lock_patterns,
)

# docs/rules.md has the comparison.
_DEFAULT_VARIANT = {"name": "dcfr", "alpha": 1.25, "beta": 0.25, "gamma": 4.0}
# Above the distinct hand strengths on nearly any board, in all and among the hands with one card.
MOST_PLACES = SpotSizes(places=144, places_by_card=26)
_VECTOR = 8  # hands and terminals are padded to whole SIMD registers
_DENSE_UP_TO_HANDS = 48  # on a CPU


def _whole_vectors(count: int) -> int:
    return -(-count // _VECTOR) * _VECTOR


class HoldemGame(CompiledGame[SpotSizes]):
    """A stage for each street that is left. Its tables have a column for each hand of a range.

    Args:
      showdown: as the user's, or "fast" for "auto" with no care for hands that block a whole range.
      rules: those that the tree grew by, if it did.
    """

    num_players = 2
    has_hands = knows_reach = True
    percent_base: float  # the pot
    default_variant = _DEFAULT_VARIANT
    how_to_shrink = f"{HOW_TO_PRUNE}; narrow the ranges; or start on a later street"

    def __init__(self, spot: Spot, showdown: str, rules: Rules | None = None) -> None:
        self._spot: Spot | None = spot
        self.rules = rules
        self._sizes: dict[bool, SpotSizes] = {}
        self.percent_base, self.num_stages = spot.pot, spot.num_stages
        self.constant_sum = not spot.is_raked
        self.offsets = np.full(2, spot.pot / 2)
        self._opposing, may_subtract = opposing_weights(spot)
        if not self._opposing[0].any():
            raise GameError(
                "The ranges leave no possible deal: every hand of oop_range shares a card with "
                "every hand of ip_range."
            )
        if showdown == "linear" and not may_subtract:
            warnings.warn(
                "These ranges block nearly all of each other, so the linear showdown loses digits "
                'and the figures may be wrong. Use showdown = "auto".',
                stacklevel=1,
            )
        # Values are divided by the chance that two hands drawn apart can be dealt together.
        first, second = (weights.sum() for weights in spot.ranges)
        self.largest_payoff = spot.pot + spot.stack
        self._has_locks = bool(spot.locks)
        self.deal_chance = float(spot.ranges[0] / first @ self._opposing[0] / second)
        self.showdown = "dense" if showdown == "auto" and not may_subtract else showdown

    @property
    def names(self) -> Spot:  # type: ignore[override]
        if self._spot is None:
            self._spot = pickle.loads(zlib.decompress(self._packed))
        return self._spot

    @property
    def payoff_scale(self) -> float:
        """Near an equilibrium, a wager is the rarer the more pots it is, unless it is locked."""
        return (
            self.largest_payoff
            if self._has_locks
            else min(self.largest_payoff, 3 * self.percent_base)
        )

    def check_precision(self, dtype: str) -> None:
        most = solvable_range(dtype)[1]
        if self.largest_payoff < most <= self.largest_payoff / max(self.deal_chance, 1e-320):
            other = " or use dtype float64" if dtype == "float32" else ""
            raise GameError(
                f"The ranges block each other in all but {self.deal_chance:.3g} of their weight, "
                f"which is too little for {dtype}. Raise the smallest weights{other}."
            )
        super().check_precision(dtype)

    def relative_figures(self, exploitability: float | None) -> dict[str, Any]:
        share = None if exploitability is None else 100 * exploitability / self.percent_base
        return {"exploitability_pct_pot": share}

    @cached_property
    def _packed(self) -> bytes:
        """Only ever held in memory."""
        bare = replace(self.names, tree=BettingTree(self.names.tree.nodes))  # without their caches
        return zlib.compress(pickle.dumps(bare), 1)

    @cached_property
    def _opposing(self) -> list[Floats]:
        return opposing_weights(self.names)[0]

    def release_caches(self) -> None:
        for kept in ("_packed", "structure", "content_hash"):  # planning and resuming ask for these
            getattr(self, kept)
        self._spot = None
        for dropped in ("_opposing", "_river_ranks"):
            vars(self).pop(dropped, None)
        if "_with_reach" in vars(self):
            self._with_reach.release_caches()

    @cached_property
    def content_hash(self) -> str:
        spot = self.names
        numbers = spot.pot, spot.stack, spot.rake, spot.rake_cap
        rules = (
            sorted(spot.board),
            spot.undealt,
            spot.stored_nodes(),
            spot.stored_locks(),
            spot.group,
        )
        return digest([numbers, rules], *spot.hands, *spot.ranges)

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
        combos = [_whole_vectors(len(hands)) for hands in spot.hands]
        if max(combos) <= 1.05 * min(combos) + _VECTOR:  # one shape halves the time to compile
            combos = [max(combos)] * 2
        suits_linear = min(combos) > _DENSE_UP_TO_HANDS
        is_linear = self.showdown == "linear" or (self.showdown != "dense" and suits_linear)
        sizes = SpotSizes(
            tuple(combos),
            is_linear and not gathers,  # it sums by scatters
            len(held_cards(spot)),
            *self._place_counts,
            tuple(
                self._stage_sizes(stage, gathers, max(combos)) for stage in range(spot.num_stages)
            ),
        )
        return sizes.with_usual_chunks() if gathers else sizes

    def standard_sizes(self, sizes: SpotSizes, platform: str) -> SpotSizes:
        """On a CPU's river, room for any board and ranges."""
        if self.num_stages > 1 or is_accelerated(platform):
            return sizes
        cards, combos = len(self.names.undealt), max(sizes.combos)
        is_narrow = combos <= _DENSE_UP_TO_HANDS
        if self.showdown == "dense" and not is_narrow:  # its cost is the square of the hands
            return sizes
        combos = _DENSE_UP_TO_HANDS if is_narrow else _whole_vectors(math.comb(cards, 2))
        return covering([sizes, MOST_PLACES, SpotSizes((combos, combos), not is_narrow, cards)])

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
        patterns = set(lock_patterns(spot, stage))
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
                return Ends(_whole_vectors(len(nodes)))
            both = zip(treeplexes, spot.tree.sequences[nodes].T, strict=True)
            sums = (segment_sizes(t.rows_of(last), t.spare_row, width) for t, last in both)
            return Ends(len(nodes), tuple(sums))

        return StageSizes(
            outcomes=len(stored),
            chunk=1,
            fan=max(Counter(runout.parent for runout in stored).values()) if gathers else 1,
            images=max(len(runout.images) for runout in stored),
            isomorphic_hands=isomorphic_hands,
            locks=len(patterns) if any(patterns) else 0,
            treeplexes=treeplexes,
            folds=ends(fold_stakes(spot, stage, 0).nodes),
            showdowns=ends(street.showdowns),
            deals=ends(street.deals),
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

    def live_hands(self) -> list[list[Indices]]:
        stages = range(self.num_stages)
        return [[self.names.live_counts(player, stage) for stage in stages] for player in (0, 1)]

    def without_isomorphism(self) -> "HoldemGame":
        if len(self.names.group) == 1:
            return self
        game = HoldemGame(unfolded(self.names), self.showdown, self.rules)
        game.source = self.source
        return game

    def facts(self) -> dict[str, Any]:
        spot = self.names
        return {
            "combos": [len(hands) for hands in spot.hands],
            "lines": spot.tree.num_lines,
            "boards": [len(stored) for stored in spot.runouts],
            "regrets": sum(
                int(np.prod(shape)) for shapes in self.table_shapes() for shape in shapes
            ),
        }

    @cached_property
    def _equity(self) -> float:
        first, second = self.names.ranges
        edge = first @ expected_signs(self.names, ()) @ second / (first @ self._opposing[0])
        return float(1 + edge) / 2

    def details(self, averages: HostTables) -> dict[str, Any]:
        spot, facts = self.names, self.facts()
        dealt = spot.ranges[0] * self._opposing[0]
        frequencies = spot.strategy_at(averages, 0, ()) @ (dealt / dealt.sum())
        by_name = dict(zip(spot.tree.actions(0), frequencies.tolist(), strict=True))
        by_size: dict[str, float] = {}
        for action, share in by_name.items():
            size = action[0] if action[0] != "b" else f"{int(action[1:]) / spot.pot:.0%}"
            by_size[size] = by_size.get(size, 0) + share
        return {
            "combos": facts["combos"],
            "lines": facts["lines"],
            "equity": [self._equity, 1 - self._equity],
            "first_action": by_name,
            "first_action_by_size": by_size,
        }
