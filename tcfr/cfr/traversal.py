"""One player's pass over a whole game: down, payoff and up, through every stage.

The iteration and the best response are both this pass; they differ in what they do on the way up.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax

from tcfr.cfr.rule import Tables
from tcfr.form.rows import (
    add_rows,
    exact_product,
    map_leaves,
    materialise,
    read_block,
    sum_of,
    take_lanes,
    take_rows,
    transposed,
    write_block,
)
from tcfr.form.segments import ABSENT, Segments, Targets, add_to
from tcfr.form.stage import Buckets, Deal, GameArrays, Stage, Symmetry
from tcfr.form.treeplex import Treeplex

T = TypeVar("T")

# A table for each player, and for each of their stages.
Profile: TypeAlias = tuple[tuple[Array, ...], ...]


class Plan(NamedTuple):
    """How one player plays one outcome of a stage."""

    strategy: Array  # [S, H]
    reach: Array  # [V, H]


class Turn(NamedTuple):
    """What the way up needs to know of the player, at one outcome of a stage."""

    treeplex: Treeplex
    plan: Plan
    tables: Tables | None  # [S, H] each; None where lanes share buckets
    forced: Array | None  # [S, H] locked probabilities; negative where the player is free
    twins: Array | None  # [G, H]
    payoffs: Array  # [V, H] the value of the terminals that directly follow each sequence
    exits: Targets | None  # [R] the rows that the next stage's roots follow

    def with_later(self, later: tuple[Array, ...] | None, kind: int = 0) -> Array:
        """`payoffs` together with one kind of value from the roots of the next stage."""
        if later is None or self.exits is None:
            return self.payoffs
        return add_to(self.payoffs, self.exits, later[kind])


# One or more kinds of value, each `[R, H]`, at the roots of a stage.
RootValues: TypeAlias = tuple[Array, ...]
# Takes a turn and the next stage's root values. Gives this stage's, and any tables to store. Where
# lanes share buckets, what it gives in their place is summed by bucket over all outcomes.
Ascend: TypeAlias = Callable[[Turn, RootValues | None], tuple[RootValues, Any]]


class _Outcome(NamedTuple):
    """The parts of a stage that differ between its outcomes."""

    data: Any
    lock: tuple[Array, ...] | None
    twins: tuple[Array, ...] | None
    buckets: tuple[Buckets, ...] | None


def _outcomes(stage: Stage) -> _Outcome:
    lock = tuple(locks.choice for locks in stage.locks) if stage.locks else None
    return _Outcome(stage.outcomes, lock, stage.twins, stage.buckets)


def _forced(stage: Stage, outcome: _Outcome, player: int) -> Array | None:
    if stage.locks is None or outcome.lock is None:
        return None
    return take_rows(stage.locks[player].strategies, outcome.lock[player])


def _strategy(stage: Stage, outcome: _Outcome, player: int, weights: Array) -> Array:
    strategy = stage.treeplexes[player].regret_matching(weights)
    if outcome.buckets:
        strategy = take_lanes(materialise(strategy), outcome.buckets[player].slots)
    forced = _forced(stage, outcome, player)
    return strategy if forced is None else jnp.where(forced >= 0, forced, strategy)


def _plan(stage: Stage, outcome: _Outcome, player: int, weights: Array, entry: Array) -> Plan:
    # float32 tables are evaluated in float64 an outcome at a time, with no copy of the whole.
    strategy = materialise(_strategy(stage, outcome, player, weights.astype(entry.dtype)))
    reach = stage.treeplexes[player].realisation_plan(strategy, entry)
    return Plan(strategy, _in_cache(stage, reach))


def normalised(stage: Stage, player: int, weights: Array) -> Array:
    """The strategy that is proportional to `weights` `[K, S, H]`, wherever it is not locked."""

    if stage.buckets:
        return stage.treeplexes[player].regret_matching(weights)

    def one(outcome: _Outcome, weights: Array) -> Array:
        return _strategy(stage, outcome, player, weights)

    return (jax.vmap(one) if stage.deal else one)(_outcomes(stage), weights)


def opening_plan(game: GameArrays, player: int, weights: Array) -> Plan:
    """The player's plan in the first stage, when playing in proportion to `weights`."""
    stage = game.stages[0]
    return plan_of(game, player, materialise(_strategy(stage, _outcomes(stage), player, weights)))


def plan_of(game: GameArrays, player: int, strategy: Array) -> Plan:
    """The player's plan for a `strategy` in the first stage."""
    treeplex = game.stages[0].treeplexes[player]
    entry = jnp.ones((treeplex.num_roots, *strategy.shape[1:]), strategy.dtype)
    reach = treeplex.realisation_plan(strategy, entry)
    return Plan(strategy, reach if game.stores_no_reach else materialise(reach))


def traverse(
    game: GameArrays,
    player: int,
    opening: Sequence[Plan],
    playing: Profile,
    tables: Sequence[Tables],
    ascend: Ascend,
    kinds: int = 1,
) -> tuple[tuple[Array, ...], list[Any]]:
    """Pass `player`'s counterfactual values up from the terminals to the root.

    Args:
      opening: every player's plan in the first stage.
      playing: the weights that the other players' strategies follow in later stages.
      tables: the player's own tables, by stage.
      kinds: how many kinds of value `ascend` passes up.

    Returns:
      Each kind of value at the root, `[H]`, and the player's new tables.
    """
    tables = list(tables)
    playing = (*playing[:player], tuple(own.basis for own in tables), *playing[player + 1 :])

    # entries[s - 1] is each player's reach at the roots of stage s: [K before, R, H].
    entries: list[tuple[Array, ...]] = []
    for index, stage in enumerate(game.stages[1:]):
        assert stage.deal is not None
        if index == 0:
            exits = zip(opening, stage.deal.exits, strict=True)
            entries.append(tuple(take_rows(plan.reach, rows)[None] for plan, rows in exits))
        else:
            weights = [own[index] for own in playing]
            entries.append(_exit_reach(game.stages[index], weights, entries[-1], stage.deal))

    following: Deal | None = None
    later: tuple[Array, ...] | None = None  # what follows each outcome's exits: [K, R, H]
    for index in range(len(game.stages) - 1, 0, -1):
        stage = game.stages[index]
        others = [None if other == player else own[index] for other, own in enumerate(playing)]
        visit = _Visit(stage, player, following, ascend, kinds)
        later, tables[index] = visit.all_outcomes(entries[index - 1], others, tables[index], later)
        following = stage.deal

    first = game.stages[0]
    visit = _Visit(first, player, following, ascend, kinds)
    values, new = visit.one_outcome(
        _outcomes(first), opening, tables[0], later and tuple(value[0] for value in later)
    )
    if first.buckets and new is not None:
        new = map_leaves(transposed, _pooled(first, first.buckets[player], new))
    tables[0] = new or tables[0]
    return tuple(value[0] for value in values), tables


class _Visit(NamedTuple):
    """The payoff and the way up, for one player in one stage."""

    stage: Stage
    player: int
    following: Deal | None
    ascend: Ascend
    kinds: int

    def one_outcome(
        self,
        outcome: _Outcome,
        plans: Sequence[Plan],
        tables: Tables,
        later: tuple[Array, ...] | None,
    ) -> tuple[tuple[Array, ...], Any]:
        stage, player, deal = self.stage, self.player, self.following
        turn = Turn(
            stage.treeplexes[player],
            plans[player],
            None if stage.buckets else tables,
            _forced(stage, outcome, player),
            outcome.twins[player] if outcome.twins else None,
            stage.payoff(player, tuple(plan.reach for plan in plans), outcome.data),
            None if deal is None else (deal.returns or deal.exits)[player],
        )
        return self.ascend(turn, later)

    def all_outcomes(
        self,
        entry: tuple[Array, ...],
        others: Sequence[Array | None],
        tables: Tables,
        later: tuple[Array, ...] | None,
    ) -> tuple[tuple[Array, ...], Any]:
        stage, player, deal = self.stage, self.player, self.stage.deal
        assert deal is not None
        shared = (others, tables) if stage.buckets else None  # these then have no axis of outcomes

        def one(inputs: Any) -> tuple[tuple[Array, ...], Any]:
            outcome, parent, symmetry, later, by_outcome = inputs
            others, own = shared or by_outcome
            # The others' tables are not written to, so they can be read where they lie.
            outcome, parent, symmetry, later, own = _in_cache(
                stage, (outcome, parent, symmetry, later, own)
            )
            weights = [own.basis if table is None else table for table in others]
            plans = _plans(stage, outcome, weights, entry, parent)
            values, new = self.one_outcome(outcome, plans, own, later)
            return tuple(_unfold(value, symmetry) for value in values), new

        def visit(start: Any, tables: Any) -> tuple[tuple[Array, ...], Any]:
            symmetry = deal.symmetry[player] if deal.symmetry else None
            by_outcome = None if shared else (others, tables)
            inputs = _outcomes(stage), deal.parent, symmetry, later, by_outcome
            return _over_chunk(one, deal, start, inputs)

        def chunk(start: Array, carry: Any) -> Any:
            totals, stored = carry
            values, new = visit(start, stored)
            parents = read_block(deal.parent, start, deal.chunk)
            totals = map_leaves(
                lambda total, v: _to_parents(deal, total, parents, v), totals, values
            )
            if new is not None and stage.buckets:
                own = map_leaves(lambda a: read_block(a, start, deal.chunk), stage.buckets[player])
                stored = _pooled(stage, own, new, stored)
            elif new is not None:
                if stage.gathers and deal.chunk < len(deal.parent):
                    # XLA will not update these in place, and would compute them twice.
                    new = new._replace(regrets=materialise(new.regrets))
                stored = map_leaves(lambda old, part: write_block(old, start, part), stored, new)
            return totals, stored

        stored: Any = tables
        if stage.buckets:
            zeros = jnp.zeros(tables.regrets.shape[::-1], tables.regrets.dtype)
            stored = map_leaves(lambda _: zeros, jax.eval_shape(visit, jnp.int32(0), None)[1])
        totals = (jnp.zeros_like(entry[player]),) * self.kinds
        totals, stored = _through_chunks(stage, chunk, (totals, stored))
        if deal.axis is not None:
            totals, sums = lax.psum((totals, shared and stored), deal.axis)  # type: ignore[no-untyped-call]
            stored = sums if shared else stored
        return totals, map_leaves(transposed, stored) if shared else stored


def _in_cache(stage: Stage, arrays: T) -> T:
    """A CPU stores an outcome's arrays, which stay in its cache. An accelerator would pay."""
    return arrays if stage.gathers else materialise(arrays)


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


def _pooled(stage: Stage, buckets: Buckets, by_lane: T, sums: T | None = None) -> T:
    """Add arrays `[..., S, H]` to `sums` `[B, S]`, each lane into its bucket."""

    def add(numbers: Array, total: Array | None = None) -> Array:
        rows = jnp.swapaxes(numbers * buckets.weights[..., None, :], -1, -2)
        start = jnp.zeros((buckets.count, rows.shape[-1]), rows.dtype) if total is None else total
        if not stage.gathers:
            return add_rows(start, buckets.slots, materialise(rows))
        members = jax.nn.one_hot(buckets.slots, buckets.count, dtype=jnp.int8, axis=-2)
        sums = exact_product(materialise(members).astype(rows.dtype), rows)
        return start + sums.reshape(-1, *start.shape).sum(0)

    return map_leaves(add, by_lane) if sums is None else map_leaves(add, by_lane, sums)


def _plans(
    stage: Stage,
    outcome: _Outcome,
    weights: Sequence[Array],
    entry: tuple[Array, ...],
    parent: Array,
) -> list[Plan]:
    return [
        _plan(stage, outcome, player, own, take_rows(entry[player], parent))
        for player, own in enumerate(weights)
    ]


def _exit_reach(
    stage: Stage, weights: Sequence[Array], entry: tuple[Array, ...], following: Deal
) -> tuple[Array, ...]:
    """Each player's reach where `following` is dealt, at every outcome of `stage`: `[K, R, H]`."""
    deal = stage.deal
    assert deal is not None

    def one(inputs: Any) -> tuple[Array, ...]:
        outcome, parent, own = _in_cache(stage, inputs)
        plans = zip(
            _plans(stage, outcome, own or weights, entry, parent), following.exits, strict=True
        )
        return tuple(take_rows(plan.reach, rows) for plan, rows in plans)

    def chunk(start: Array, reach: tuple[Array, ...]) -> tuple[Array, ...]:
        inputs = _outcomes(stage), deal.parent, None if stage.buckets else weights
        parts = _over_chunk(one, deal, start, inputs)
        return map_leaves(lambda whole, part: write_block(whole, start, part), reach, parts)

    empty = tuple(
        jnp.zeros((len(deal.parent), len(rows), *own.shape[2:]), own.dtype)
        for rows, own in zip(following.exits, entry, strict=True)
    )
    return _through_chunks(stage, chunk, empty)


def _unfold(values: Array, symmetry: Symmetry | None) -> Array:
    """The sum of root `values` `[R, H]` over all the outcomes that this one stands for."""
    if symmetry is None:
        return values
    values = materialise(values)
    images = zip(symmetry.permutations, symmetry.present, strict=True)
    return sum_of(present * take_lanes(values, lanes) for lanes, present in images)


def _through_chunks(stage: Stage, visit: Callable[[Array, T], T], carry: T) -> T:
    deal = stage.deal
    assert deal is not None
    if stage.gathers and deal.chunk == len(deal.parent):
        return visit(jnp.int32(0), carry)
    # A CPU skips padding. An accelerator would wait for the host if the bound were data, so it
    # works on padding, whose values are zero.
    is_fixed = stage.gathers or deal.chunk > 1
    chunks = jnp.int32(len(deal.parent) // deal.chunk) if is_fixed else deal.count
    result: T = lax.fori_loop(
        jnp.int32(0), chunks, lambda index, carry: visit(index * deal.chunk, carry), carry
    )
    return result


def _over_chunk(function: Callable[[Any], T], deal: Deal, start: Array, inputs: Any) -> T:
    """Apply `function` to each outcome of the chunk at `start`. `inputs` are `[K, ...]`."""
    block = map_leaves(lambda leaf: read_block(leaf, start, deal.chunk), inputs)
    if deal.chunk > 1:
        return jax.vmap(function)(block)
    return map_leaves(lambda leaf: leaf[None], function(map_leaves(lambda leaf: leaf[0], block)))
