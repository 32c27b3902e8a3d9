"""A gadget for a subgame whose roots are hands: one more stage, put before the subgame's own.

Player 1 is the opponent, whose first sequence enters the subgame.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import DTypeLike

from tcfr.form.compiled import CompiledGame, HostTables, Shapes, SizesT, digest
from tcfr.form.decisions import DecisionTree, gathered_sizes, lay_out_treeplex, shallow_sizes
from tcfr.form.layout import Floats, Indices, padded, segment_sizes, segments
from tcfr.form.ranges import RangeForm
from tcfr.form.stage import Deal, GameArrays, Stage
from tcfr.form.treeplex import Treeplex, positive_part, shares_of
from tcfr.runtime.xla import map_leaves

_NO_DECISION = DecisionTree.in_canonical_order([], [], [])[0]
_ENTER_OR_NOT = DecisionTree.in_canonical_order([2], [-1], [0])[0]


class EntryFee(NamedTuple):
    """A `PayoffOperator`: whoever enters pays the hero what the alternative was worth."""

    fees: Array  # [H] counterfactual, as the subgame's values are
    weights: Array  # [H] the opponent's `hand_weights`

    def __call__(self, player: int, reach: tuple[Array, ...], outcome: None) -> Array:
        values = jnp.zeros_like(reach[player])
        if player == 1:
            return values.at[0].set(-self.fees)
        return values.at[-2].set(jnp.sum(self.weights * reach[1][0] * self.fees))


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class HandChoice(Treeplex):
    """Maxmargin's root: one infoset, whose actions are the hands of its one sequence.

    Choosing among n hands uniformly gives each a reach of 1.
    """

    weights: Array  # [H] `hand_weights`; zero where a hand cannot be chosen

    @property
    def _count(self) -> Array:
        return jnp.sum(self.weights > 0).astype(self.weights.dtype)

    def _rows(self, sequence: Array, root: Array) -> Array:
        return jnp.stack([sequence, jnp.full_like(sequence, root), jnp.zeros_like(sequence)])

    def regret_matching(self, regrets: Array) -> Array:
        positive = positive_part(regrets)
        return self.unpadded(shares_of(positive, self.totals(positive), 1 / self._count))

    def unpadded(self, numbers: Array) -> Array:
        return jnp.where(self.weights > 0, numbers, 0)

    def maxima(self, numbers: Array) -> Array:
        return jnp.max(jnp.where(self.weights > 0, numbers, -jnp.inf))

    def at_root(self, played: Array) -> Array:
        return jnp.sum(self.weights * played)

    def totals(self, numbers: Array) -> Array:
        return jnp.sum(self.unpadded(numbers))

    def realisation_plan(self, strategy: Array, root_reach: Array) -> Array:
        return self._rows(self._count * strategy[0], root_reach[0, 0])

    def expected_values(self, strategy: Array, payoffs: Array) -> tuple[Array, Array]:
        chosen = self._count * self.weights * payoffs[0]
        mean = jnp.sum(strategy[0] * chosen)
        return self._rows(chosen, mean), jnp.full_like(strategy, mean)

    def best_values(self, payoffs: Array, locked: Array | None = None) -> Array:
        chosen = self._count * self.weights * payoffs[0]
        return self._rows(chosen, jnp.max(jnp.where(self.weights > 0, chosen, -jnp.inf)))


class HandGadget(CompiledGame[SizesT]):
    """Player 1 enters `subgame`, for a fee in each hand.

    Args:
      subgame: it has no buckets.
      fees: `[H]`, the alternatives as counterfactual values of `subgame`.
      chooses: player 1 picks a hand and must enter (Maxmargin), or else is dealt one and may
        decline (Resolve). For Maxmargin all hands should be equally likely in `subgame`.
    """

    num_players, constant_sum, has_hands = 2, True, True

    def __init__(self, subgame: CompiledGame[SizesT], fees: Floats, chooses: bool) -> None:
        self.subgame, self._fees, self._chooses = subgame, fees, chooses
        self.names, self.percent_base = subgame.names, subgame.percent_base
        self.offsets = np.zeros(2)
        self.num_stages, self.largest_payoff = subgame.num_stages + 1, 2 * subgame.largest_payoff
        self.how_to_shrink = subgame.how_to_shrink

    @property
    def payoff_scale(self) -> float:
        return self.subgame.payoff_scale

    @property
    def content_hash(self) -> str:
        return digest([self.subgame.content_hash, self._chooses], self._fees)

    @property
    def structure(self) -> tuple[Any, ...]:
        return *self.subgame.structure, "gadget", self._chooses

    @property
    def has_boards(self) -> bool:
        return self.subgame.has_boards

    @property
    def range_form_lacked(self) -> str | None:
        return self.subgame.range_form_lacked

    def range_form(self) -> RangeForm:
        form = self.subgame.range_form()
        return form._replace(gadget="maxmargin" if self._chooses else "resolve", fees=self._fees)

    def live_hands(self) -> list[list[Indices]]:
        return [[first, first, *later] for first, *later in self.subgame.live_hands()]

    def facts(self) -> dict[str, Any]:
        return self.subgame.facts()

    def sizes(self, platform: str) -> SizesT:
        return self.subgame.sizes(platform)

    def in_larger_chunks(self, sizes: SizesT) -> SizesT:
        return self.subgame.in_larger_chunks(sizes)

    def last_outcomes(self, sizes: SizesT) -> int:
        return self.subgame.last_outcomes(sizes)

    def divided(self, sizes: SizesT, parts: int) -> SizesT:
        return self.subgame.divided(sizes, parts)

    def data_bytes(self, sizes: SizesT, itemsize: int, settings: int = 1) -> int:
        return self.subgame.data_bytes(sizes, itemsize, settings)

    def table_shapes(self, sizes: SizesT | None = None) -> Shapes:
        rows = 1, 1 if self._chooses else 2
        return tuple(
            ((rows[player], first[-1]), (1, *first), *later)
            for player, (first, *later) in enumerate(self.subgame.table_shapes(sizes))
        )

    def lay_out(self, sizes: SizesT, dtype: DTypeLike) -> GameArrays:
        inner = self.subgame.lay_out(sizes, dtype)
        weights = inner.hand_weights[1]
        hero, opponent = (
            lay_out_treeplex(
                tree, (gathered_sizes if inner.gathers else shallow_sizes)(tree), dtype
            )
            for tree in (_NO_DECISION, _ENTER_OR_NOT)
        )
        if self._chooses:
            opponent = HandChoice(hero.infoset, hero.uniform, 1, 1, weights)
        choice = Stage(
            (hero, opponent), EntryFee(padded(self._fees, len(weights), 0, dtype), weights)
        )
        zero, one = (padded([row], 1) for row in (0, 1))
        first, *later = inner.stages
        returns = tuple(
            segments(row, treeplex.num_sequences + 2, segment_sizes(row, 1))
            for row, treeplex in ((one, hero), (zero, opponent))
        )
        entered = first._replace(
            outcomes=map_leaves(lambda leaf: leaf[None], first.outcomes),
            isomorphic_hands=map_leaves(lambda leaf: leaf[None], first.isomorphic_hands),
            locks=first.locks
            and tuple(each._replace(choice=each.choice[None]) for each in first.locks),
            deal=Deal(
                (one, zero),
                zero,
                one.reshape(()),
                None,
                1,
                None,
                returns if inner.gathers else None,
            ),
        )
        return inner._replace(stages=(choice, entered, *later), offsets=0 * inner.offsets)


def in_subgame(game: CompiledGame, tables: HostTables) -> tuple[CompiledGame, HostTables]:
    """A game and its tables, less the gadget's stage if it has one."""
    if not isinstance(game, HandGadget):
        return game, tables
    return game.subgame, tuple((first[0], *later) for _, first, *later in tables)
