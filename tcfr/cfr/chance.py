"""Take a pass through every stage and public outcome: chunks, buckets and suit isomorphism.

Reach goes down through the stages first. Then the stages are visited from the last to the first,
and each hands the values at its roots to the one before. A general game is one stage with one
outcome, so there this comes to one call of `visit`.
"""

from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeAlias, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax

from tcfr.cfr.traversal import (
    Decide,
    Play,
    RootValues,
    StageInputs,
    down,
    in_proportion,
    kept_in_cache,
    outcomes_of,
)
from tcfr.form.segments import ABSENT, Segments
from tcfr.form.stage import Buckets, Deal, GameArrays, Stage, Symmetry
from tcfr.runtime.xla import (
    PyTree,
    add_rows,
    counted_loop,
    exact_product,
    map_leaves,
    materialise,
    read_block,
    sum_of,
    take_hands,
    take_rows,
    transposed,
    write_block,
)


class StageTables(Protocol):
    """A named tuple of what one player keeps in one stage, `[K, S, H]` each."""

    @property
    def weights(self) -> PyTree:
        """What the player's strategy is made from."""


T = TypeVar("T")
TablesT = TypeVar("TablesT", bound=StageTables)

# Down, payoff and up at one outcome. It gives the values at the roots, and the outcome's new tables
# or None. Where hands share buckets, what it gives in their place is summed by bucket.
Visit: TypeAlias = Callable[[StageInputs, TablesT], tuple[RootValues, Any]]


def traverse(
    game: GameArrays,
    player: int,
    opening: Sequence[Play],
    weights: Sequence[Sequence[PyTree]],
    tables: Sequence[TablesT],
    visit: Visit[TablesT],
    kinds: int = 1,
    deciders: Sequence[Decide] | None = None,
) -> tuple[RootValues, list[TablesT]]:
    """Pass `player`'s counterfactual values up from the terminals to the root.

    Args:
      opening: every player's play in the first stage.
      weights: what the other players' strategies are made from, in later stages.
      tables: the player's, by stage.
      kinds: how many kinds of value `visit` passes up.
      deciders: how each player's strategy is made; by default in proportion to their weights.

    Returns:
      Each kind of value at the root, `[H]`, and the player's new tables.
    """
    tables, deciders = list(tables), deciders or [in_proportion] * game.num_players
    weights = (
        *weights[:player],
        tuple(by_stage.weights for by_stage in tables),
        *weights[player + 1 :],
    )

    # root_reach[s - 1] is each player's reach at the roots of stage s: [K before, R, H].
    root_reach: list[tuple[Array, ...]] = []
    for index, stage in enumerate(game.stages[1:]):
        assert stage.deal is not None
        if index == 0:
            root_reach.append(tuple(reach[None] for reach in _at_exits(opening, stage.deal)))
        else:
            before = [by_stage[index] for by_stage in weights]
            at = StageInputs(
                game.stages[index], outcomes_of(game.stages[index]), 0, deciders, before
            )
            root_reach.append(_exit_reach(at, root_reach[-1], stage.deal))

    exits = None
    continuation: RootValues | None = None  # [K, R, H]
    for index in range(len(game.stages) - 1, 0, -1):
        stage = game.stages[index]
        assert stage.deal is not None
        others = [None if p == player else by_stage[index] for p, by_stage in enumerate(weights)]
        at = StageInputs(
            stage, outcomes_of(stage), player, deciders, (), (), None, exits, continuation
        )
        continuation, tables[index] = _visit_outcomes(
            at, root_reach[index - 1], others, tables[index], visit, kinds
        )
        exits = (stage.deal.returns or stage.deal.exits)[player]

    first, continuation = game.stages[0], continuation and tuple(v[0] for v in continuation)
    at = StageInputs(
        first, outcomes_of(first), player, deciders, (), (), opening, exits, continuation
    )
    values, new = visit(at, tables[0])
    if first.buckets and new is not None:
        new = map_leaves(transposed, _pooled(first, first.buckets[player], new))
    tables[0] = new or tables[0]
    return tuple(value[0] for value in values), tables


def _visit_outcomes(
    every: StageInputs,
    root_reach: tuple[Array, ...],
    others: Sequence[PyTree],
    tables: TablesT,
    visit: Visit[TablesT],
    kinds: int,
) -> tuple[RootValues, TablesT]:
    """Visit each outcome of a stage, a chunk at a time. `every` has a leading axis of outcomes."""
    stage, player, deal = every.stage, every.player, every.stage.deal
    assert deal is not None
    shared = (others, tables) if stage.buckets else None  # these then have no axis of outcomes

    def visit_one(inputs: PyTree) -> tuple[RootValues, Any]:
        outcome, parent, symmetry, continuation, by_outcome = inputs
        others, tables = shared or by_outcome
        # The others' tables are not written to, so they can be read where they lie.
        outcome, parent, symmetry, continuation, tables = kept_in_cache(
            stage, (outcome, parent, symmetry, continuation, tables)
        )
        at = every._replace(
            outcome=outcome,
            weights=[tables.weights if table is None else table for table in others],
            root_reach=[take_rows(reach, parent) for reach in root_reach],
            continuation=continuation,
        )
        values, new = visit(at, tables)
        return tuple(_unfold(value, symmetry) for value in values), new

    def visit_chunk(start: Array, tables: Any) -> tuple[RootValues, Any]:
        symmetry = deal.symmetry[player] if deal.symmetry else None
        by_outcome = None if shared else (others, tables)
        inputs = every.outcome, deal.parent, symmetry, every.continuation, by_outcome
        return _over_chunk(visit_one, deal, start, inputs)

    def add_chunk(start: Array, carry: tuple[RootValues, Any]) -> tuple[RootValues, Any]:
        totals, stored = carry
        values, new = visit_chunk(start, stored)
        parents = read_block(deal.parent, start, deal.chunk)
        totals = map_leaves(lambda total, v: _to_parents(deal, total, parents, v), totals, values)
        if new is not None and stage.buckets:
            buckets = map_leaves(lambda a: read_block(a, start, deal.chunk), stage.buckets[player])
            stored = _pooled(stage, buckets, new, stored)
        elif new is not None:
            stored = map_leaves(lambda old, part: write_block(old, start, part), stored, new)
        return totals, stored

    stored: Any = tables
    if stage.buckets:
        zeros = jnp.zeros_like(jax.tree.leaves(tables.weights)[0].T)
        stored = map_leaves(lambda _: zeros, jax.eval_shape(visit_chunk, jnp.int32(0), None)[1])
    totals = (jnp.zeros_like(root_reach[player]),) * kinds
    totals, stored = _through_chunks(stage, add_chunk, (totals, stored))
    if deal.axis is not None:
        totals, sums = lax.psum((totals, shared and stored), deal.axis)  # type: ignore[no-untyped-call]
        stored = sums if shared else stored
    return totals, map_leaves(transposed, stored) if shared else stored


def symmetrised(at: StageInputs, payoffs: Array) -> Array:
    """`payoffs`, made exactly equal among hands that a symmetry of the suits makes alike.

    Each sums the same numbers in the same order, so rounding can never part them.
    """
    if at.outcome.isomorphic_hands is None:
        return payoffs
    isomorphic_hands, payoffs = at.outcome.isomorphic_hands[at.player], materialise(payoffs)
    return sum_of(take_hands(payoffs, hands) for hands in isomorphic_hands) / len(isomorphic_hands)


def _to_parents(deal: Deal, totals: Array, parents: Array, values: Array) -> Array:
    """Add each outcome's `values` to its parent's."""
    if deal.returns is None:
        return add_rows(totals, parents, values)
    if len(totals) == 1:
        return totals + values.sum(0)
    wanted = jnp.arange(len(totals))
    rows = jnp.argmax(parents == wanted[:, None], axis=1) + jnp.arange(deal.fan)[:, None]
    is_child = parents.at[rows].get(mode="fill", fill_value=ABSENT) == wanted
    return totals + Segments(materialise(jnp.where(is_child, rows, ABSENT)), None, None).sum(values)


def _pooled(stage: Stage, buckets: Buckets, by_combo: T, sums: T | None = None) -> T:
    """Add arrays `[..., S, H]` to `sums` `[B, S]`, each hand into its bucket."""

    def add(numbers: Array, total: Array | None = None) -> Array:
        rows = jnp.swapaxes(numbers * buckets.weights[..., None, :], -1, -2)
        start = jnp.zeros((buckets.count, rows.shape[-1]), rows.dtype) if total is None else total
        if not stage.gathers:
            return add_rows(start, buckets.bucket_ids, materialise(rows))
        members = jax.nn.one_hot(buckets.bucket_ids, buckets.count, dtype=jnp.int8, axis=-2)
        sums = exact_product(materialise(members).astype(rows.dtype), rows)
        return start + sums.reshape(-1, *start.shape).sum(0)

    return map_leaves(add, by_combo) if sums is None else map_leaves(add, by_combo, sums)


def _at_exits(plays: Sequence[Play], following: Deal) -> tuple[Array, ...]:
    exits = zip(plays, following.exits, strict=True)
    return tuple(take_rows(play.reach, rows) for play, rows in exits)


def _exit_reach(
    every: StageInputs, root_reach: tuple[Array, ...], following: Deal
) -> tuple[Array, ...]:
    """Each player's reach where `following` is dealt, at every outcome of a stage: `[K, R, H]`."""
    stage, weights, deal = every.stage, every.weights, every.stage.deal
    assert deal is not None

    def at_outcome(inputs: PyTree) -> tuple[Array, ...]:
        outcome, parent, by_outcome = kept_in_cache(stage, inputs)
        arriving = [take_rows(reach, parent) for reach in root_reach]
        at = every._replace(outcome=outcome, weights=by_outcome or weights, root_reach=arriving)
        return _at_exits(down(at), following)

    def add_chunk(start: Array, reach: tuple[Array, ...]) -> tuple[Array, ...]:
        inputs = every.outcome, deal.parent, None if stage.buckets else weights
        parts = _over_chunk(at_outcome, deal, start, inputs)
        return map_leaves(lambda whole, part: write_block(whole, start, part), reach, parts)

    empty = tuple(
        jnp.zeros((len(deal.parent), len(rows), *reach.shape[2:]), reach.dtype)
        for rows, reach in zip(following.exits, root_reach, strict=True)
    )
    return _through_chunks(stage, add_chunk, empty)


def _unfold(values: Array, symmetry: Symmetry | None) -> Array:
    """The sum of root `values` `[R, H]` over all the outcomes that this one stands for."""
    if symmetry is None:
        return values
    values = materialise(values)
    images = zip(symmetry.permutations, symmetry.present, strict=True)
    return sum_of(present * take_hands(values, hands) for hands, present in images)


def _through_chunks(stage: Stage, visit: Callable[[Array, T], T], carry: T) -> T:
    deal = stage.deal
    assert deal is not None
    # A CPU skips padding. An accelerator would wait for the host if the bound were data, so it
    # works on padding, whose values are zero.
    count = None if stage.gathers or deal.chunk > 1 else deal.count
    chunks = len(deal.parent) // deal.chunk if count is None else count
    return counted_loop(0, chunks, lambda index, carry: visit(index * deal.chunk, carry), carry)


def _over_chunk(function: Callable[[Any], T], deal: Deal, start: Array, inputs: PyTree) -> T:
    """Apply `function` to each outcome of the chunk at `start`. `inputs` are `[K, ...]`."""
    block = map_leaves(lambda leaf: read_block(leaf, start, deal.chunk), inputs)
    if deal.chunk > 1:
        return jax.vmap(function)(block)
    return map_leaves(lambda leaf: leaf[None], function(map_leaves(lambda leaf: leaf[0], block)))
