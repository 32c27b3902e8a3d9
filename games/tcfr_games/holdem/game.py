"""A spot as a compiled game: its sizes, memory and summary."""

import math
import pickle
import warnings
import zlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike

from tcfr.errors import GameError
from tcfr.form.compiled import CompiledGame, Shapes, digest
from tcfr.form.gathering import target_sizes
from tcfr.form.layout import (
    Floats,
    Indices,
    Sizes,
    alike,
    covering,
    is_accelerated,
    nested,
    rows_of,
    spare_row,
)
from tcfr.form.names import HostTables
from tcfr.form.stage import GameArrays
from tcfr_games.holdem import footprint
from tcfr_games.holdem.folding import unfolded
from tcfr_games.holdem.matchups import Standings, expected_signs, opposing_weights, standings
from tcfr_games.holdem.spot import Spot
from tcfr_games.holdem.stages import Layout, flat_stakes, held_cards, lock_patterns, num_outcomes
from tcfr_games.holdem.tree import HOW_TO_PRUNE, BettingTree
from tcfr_games.holdem.wagers import Rules

if TYPE_CHECKING:
    from tcfr_games.holdem.splitting import SpotSplit

# docs/performance.md has the comparison.
_DEFAULT_VARIANT = {"name": "dcfr", "alpha": 1.25, "beta": 0.25, "gamma": 4.0}
# Above the distinct hand strengths on nearly any board, in all and among the hands with one card.
MOST_PLACES: Sizes = {("places",): 144, ("places_by_card",): 26}
_VECTOR = 8  # lanes and terminals are padded to whole SIMD registers
_DENSE_UP_TO_HANDS = 48  # on a CPU
_SIZE_NAMES: dict[Any, Any] = {}  # one copy of each, for the thousands of games in a batch


def _whole_vectors(count: int) -> int:
    """Rows as long as a power of two fall into few of a cache's sets, and transpose slowly."""
    whole = -(-count // _VECTOR) * _VECTOR
    return whole + _VECTOR * (whole in (64, 128, 256, 512, 1024))


class HoldemGame(CompiledGame):
    """A stage for each street that is left, with a lane for each hand.

    Args:
      showdown: as the user's, or "fast" for "auto" with no care for hands that block a whole range.
      rules: those that the tree grew by, if it did.
    """

    num_players = 2
    has_lanes = True
    default_variant = _DEFAULT_VARIANT
    how_to_shrink = f"{HOW_TO_PRUNE}; narrow the ranges; or start on a later street"

    def __init__(self, spot: Spot, showdown: str, rules: Rules | None = None) -> None:
        self._spot: Spot | None = spot
        self.rules = rules
        self._sizes: dict[bool, Sizes] = {}
        self.pot, self.num_stages = spot.pot, spot.num_stages
        self.constant_sum = spot.rake == 0 or spot.rake_cap == 0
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
        assert self.pot is not None
        return self.largest_payoff if self._has_locks else min(self.largest_payoff, 3 * self.pot)

    @cached_property
    def _packed(self) -> bytes:
        """Only ever held in memory."""
        bare = replace(self.names, tree=BettingTree(self.names.tree.nodes))  # without their caches
        return zlib.compress(pickle.dumps(bare), 1)

    @cached_property
    def _opposing(self) -> list[Floats]:
        return opposing_weights(self.names)[0]

    def shelve(self) -> None:
        for kept in ("_packed", "structure", "content_hash"):  # planning and resuming ask for these
            getattr(self, kept)
        self._spot = None
        for dropped in ("_opposing", "_river_standings"):
            vars(self).pop(dropped, None)

    @cached_property
    def content_hash(self) -> str:
        spot = self.names
        numbers = spot.pot, spot.stack, spot.rake, spot.rake_cap
        rules = sorted(spot.board), spot.undealt, spot.tree.nodes, spot.locks, spot.group
        return digest([numbers, rules], *spot.hands, *spot.ranges)

    @cached_property
    def structure(self) -> tuple[Any, ...]:
        return self.names.family, self.names.num_stages, self.showdown == "dense", self._is_shallow

    @cached_property
    def _is_shallow(self) -> bool:
        return all(
            tree.is_shallow for street in self.names.tree.streets for tree in street.decisions
        )

    @cached_property
    def _river_standings(self) -> Standings:
        return standings(self.names)

    def _standings(self) -> Standings:
        """Kept for a river, where they are small, and a large part of the cost of building."""
        return self._river_standings if self.num_stages == 1 else standings(self.names)

    @cached_property
    def _place_counts(self) -> tuple[int, int]:
        found = self._standings()
        return found.num_places, found.num_places_by_card

    def sizes(self, platform: str) -> Sizes:
        gathers = is_accelerated(platform)
        if gathers not in self._sizes:
            found = self._least_sizes(gathers).items()
            self._sizes[gathers] = {_SIZE_NAMES.setdefault(key, key): size for key, size in found}
        return self._sizes[gathers]

    def _least_sizes(self, gathers: bool) -> Sizes:
        spot = self.names
        counts = [{("lanes",): _whole_vectors(len(hands))} for hands in spot.hands]
        lanes = [own["lanes",] for own in counts]
        if max(lanes) <= 1.05 * min(lanes) + _VECTOR:  # one shape halves the time to compile
            lanes = [max(lanes)] * 2
        suits_linear = min(lanes) > _DENSE_UP_TO_HANDS
        is_linear = self.showdown == "linear" or (self.showdown != "dense" and suits_linear)
        sizes: dict[tuple[str | int, ...], int] = {
            ("lanes", 0): lanes[0],
            ("lanes", 1): lanes[1],
            ("linear",): is_linear and not gathers,  # it sums by scatters
            ("cards",): len(held_cards(spot)),
            ("places",): self._place_counts[0],
            ("places_by_card",): self._place_counts[1],
        }
        for stage in range(spot.num_stages):
            sizes |= nested(self._stage_sizes(stage, gathers, max(lanes)), stage)
            if gathers:
                sizes[stage, "chunk"] = footprint.usual_chunk(sizes, stage)
        return sizes

    def standard_sizes(self, sizes: Sizes, platform: str) -> Sizes:
        """On a CPU's river, room for any board and ranges."""
        if self.num_stages > 1 or is_accelerated(platform):
            return sizes
        cards, lanes = len(self.names.undealt), max(sizes["lanes", 0], sizes["lanes", 1])
        is_narrow = lanes <= _DENSE_UP_TO_HANDS
        if self.showdown == "dense" and not is_narrow:  # its cost is the square of the lanes
            return sizes
        lanes = _DENSE_UP_TO_HANDS if is_narrow else _whole_vectors(math.comb(cards, 2))
        room = {("lanes", 0): lanes, ("lanes", 1): lanes, ("cards",): cards}
        return covering([sizes, MOST_PLACES, room, {("linear",): not is_narrow}])

    def in_larger_chunks(self, sizes: Sizes) -> Sizes:
        stages = range(self.num_stages)
        return {**sizes, **{(s, "chunk"): footprint.larger_chunk(sizes, s) for s in stages}}

    def last_outcomes(self, sizes: Sizes) -> int:
        return num_outcomes(sizes, self.num_stages - 1)

    def divided(self, sizes: Sizes, parts: int) -> Sizes:
        last = self.num_stages - 1
        share = -(-sizes[last, "outcomes"] // parts)
        chunks = -(-share // sizes[last, "chunk"])
        chunk = -(-share // chunks)
        return {**sizes, (last, "chunk"): chunk, (last, "outcomes"): parts * chunks * chunk}

    def _stage_sizes(self, stage: int, gathers: bool, lanes: int) -> Sizes:
        spot = self.names
        street, stored = spot.tree.streets[stage], spot.runouts[stage]
        patterns = set(lock_patterns(spot, stage))
        # Each of these orders divides the next, so that any group can be padded by repeating it.
        orders = {len(runout.group) for runout in stored} if stage + 1 < spot.num_stages else {1}
        twins = next(size for size in (1, 2, 6, 24) if all(size % order == 0 for order in orders))
        sizes: dict[tuple[str | int, ...], int] = {
            ("outcomes",): len(stored),
            ("chunk",): 1,
            ("images",): max(len(runout.images) for runout in stored),
            ("twins",): twins,
            ("locks",): len(patterns) if any(patterns) else 0,
            ("flat",): _whole_vectors(len(flat_stakes(spot, stage, 0).nodes)),
            ("signed",): _whole_vectors(len(street.showdowns)),
        }
        if gathers:
            ends = {"flat": flat_stakes(spot, stage, 0).nodes, "signed": street.showdowns}
            sizes |= {(kind,): len(nodes) for kind, nodes in ends.items()}
            sizes["fan",] = max(Counter(runout.parent for runout in stored).values())
            ends["deals"] = street.deals
            trees = [self._gathered_sizes(stage, p, ends, lanes * len(stored)) for p in (0, 1)]
        else:
            trees = [
                tree.shallow_sizes() if self._is_shallow else tree.tiled_sizes(lanes)
                for tree in street.decisions
            ]
            trees = list(alike(trees, ("sequences",), slack=1))
        for player, own in enumerate(trees):
            sizes |= nested(own, player)
        return sizes

    def _gathered_sizes(
        self, stage: int, player: int, ends: dict[str, Indices], lanes: int
    ) -> Sizes:
        """For a player's treeplex, and for the sums over each kind of node that `ends` a street."""
        tree = self.names.tree
        own = tree.streets[stage].decisions[player].gathered_sizes(lanes)
        sums = (
            target_sizes(rows_of(tree.sequences[nodes, player], own), spare_row(own), lanes, kind)
            for kind, nodes in ends.items()
        )
        return covering([own, *sums])

    def table_shapes(self, sizes: Sizes | None = None) -> Shapes:
        spot = self.names

        def shape(player: int, stage: int) -> tuple[int, ...]:
            if sizes:
                outcomes, lanes = num_outcomes(sizes, stage), sizes["lanes", player]
                rows = sizes[stage, player, "sequences"]
            else:
                outcomes, lanes = len(spot.runouts[stage]), len(spot.hands[player])
                rows = spot.tree.streets[stage].decisions[player].num_sequences
            return (outcomes, rows, lanes) if stage else (rows, lanes)

        stages = range(spot.num_stages)
        return tuple(tuple(shape(player, stage) for stage in stages) for player in (0, 1))

    def data_bytes(self, sizes: Sizes, itemsize: int, settings: int = 1) -> int:
        return footprint.data_bytes(sizes, self.num_stages, itemsize)

    def lay_out(self, sizes: Sizes, dtype: DTypeLike) -> GameArrays:
        return Layout(self.names, self._standings(), sizes, dtype).arrays(self._opposing)

    def without_isomorphism(self) -> "HoldemGame":
        if len(self.names.group) == 1:
            return self
        game = HoldemGame(unfolded(self.names), self.showdown, self.rules)
        game.source = self.source
        return game

    def split(self, street: Any, at: Sequence[str] | None) -> "SpotSplit":
        """For `tcfr.subgame`."""
        from tcfr_games.holdem.splitting import SpotSplit

        return SpotSplit(self, street, at)

    def facts(self) -> dict[str, Any]:
        spot = self.names
        return {
            "combos": [len(hands) for hands in spot.hands],
            "lines": spot.tree.num_lines,
            "boards": [len(stored) for stored in spot.runouts],
            "regrets": sum(int(np.prod(shape)) for own in self.table_shapes() for shape in own),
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
