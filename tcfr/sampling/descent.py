"""The way down a batch of traversals: step the states, and choose what to follow."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from tcfr.form.batched import Batched, chosen, normalised, total
from tcfr.form.rows import map_leaves, materialise, set_rows, take_rows
from tcfr.game.protocol import CHANCE, TERMINAL
from tcfr.sampling import draws
from tcfr.sampling.index import find_or_add
from tcfr.sampling.queue import Cursor, Queue, Tile, has_room, next_tile, pushed
from tcfr.sampling.scheme import Knobs, Scheme, choose, kept, roles
from tcfr.sampling.tables import Tables, true_regrets

_MOVES_SHIFT = 16  # `Node.draws` counts deals below this bit, and players' moves above

# Why a turn was not made. Its tables are then as they were, but for new empty rows.
FINE, QUEUE_FULL, TABLE_FULL, TOO_DEEP, BAD_KEY = range(5)


class Node(NamedTuple):
    """One visit to a history. A field that the scheme does not need is None."""

    state: Any
    walker: Any
    seed: Any
    draws: Any
    mover: Any
    cell: Any  # the row of the regrets
    weight: Any  # the others' and chance's reach, over the chance of being sampled
    rarity: Any  # one over the chance of not having been pruned, where `weight` leaves it out
    strategy: Any  # [A] -1 where illegal
    chances: Any  # [A] of being followed
    baselines: Any  # [A]
    sums: Any  # [A + 1] over its infoset: the actions' values, and the weight in the average
    # The edge from the parent, whose value gains share * (value - offset).
    parent: Any
    action: Any
    share: Any
    offset: Any
    value: Any  # to the traverser


class Turn(NamedTuple):
    """What all of a turn's traversals are given."""

    simulator: Batched
    knobs: Knobs
    fixed: Any  # the strategy that a responder meets; otherwise None


def node_shapes(scheme: Scheme, simulator: Batched) -> Node:
    """One node of zeros."""
    state = jax.eval_shape(lambda own: own.initial_states(1), simulator)
    whole, word, real = (
        np.zeros((), kind) for kind in (np.int32, np.uint32, jnp.result_type(float))
    )
    row = np.zeros((simulator.one.num_actions,), real.dtype)
    return Node(
        map_leaves(lambda leaf: np.zeros(leaf.shape[1:], leaf.dtype), state),
        *(whole, word, whole, whole, whole, real),
        real if scheme.pruning == "probabilistic" else None,
        *(row, row, row if scheme.baselines else None),
        np.zeros((simulator.one.num_actions + 1,), real.dtype),
        *(whole, whole, real, real if scheme.baselines else None, real),
    )


def descend(
    scheme: Scheme, turn: Turn, tables: Tables, queue: Queue, holder: Array
) -> tuple[Tables, Queue, Array, Cursor, Array]:
    """Fill `queue` with this turn's traversals. The last result is `FINE`, or why it stopped."""
    walkers = scheme.walkers(turn.simulator.one.num_players)
    seeds = draws.seed_of(
        tables.key, draws.folded(tables.iteration.astype(jnp.uint32), tables.turn)
    )

    def visit(carry: Any) -> Any:
        index, queue, cursor, _, holder = carry
        tile = next_tile(queue, cursor, scheme.tile, walkers)
        node = _arrived(scheme, turn, tables, seeds, queue.nodes, tile)
        acts = tile.present & (node.mover >= 0)
        index, rows = find_or_add(index, turn.simulator.keys(node.state), acts)
        node, followed = _decided(scheme, turn, tables, node, materialise(rows))
        holder = set_rows(holder, node.cell, tile.place)
        deals = (node.mover == CHANCE) * scheme.chance_samples
        queue, cursor = pushed(queue, cursor, tile, node, followed & acts, deals)
        depth = (node.draws >> _MOVES_SHIFT) + node.draws % (1 << _MOVES_SHIFT)
        goes_on = tile.present & (node.mover != TERMINAL)
        faults = jnp.where(acts & (rows == 0), BAD_KEY if index.slots is None else TABLE_FULL, FINE)
        faults = jnp.where(goes_on & (depth >= turn.simulator.one.max_depth), TOO_DEEP, faults)
        fault = jnp.maximum(faults.max(), ~has_room(queue, cursor, scheme.tile) * QUEUE_FULL)
        return index, queue, cursor, fault.astype(jnp.int32), holder

    def goes_on(carry: Any) -> Array:
        return jnp.asarray((carry[2].head < carry[2].tail) & (carry[3] == FINE))

    zero = jnp.int32(0)
    start = (
        tables.lookup,
        queue,
        Cursor(zero, jnp.int32(walkers), zero, zero),
        jnp.int32(FINE),
        holder,
    )
    index, queue, cursor, fault, holder = lax.while_loop(goes_on, visit, start)
    return tables._replace(lookup=index), queue, holder, cursor, fault


def _arrived(
    scheme: Scheme, turn: Turn, tables: Tables, seeds: Array, nodes: Node, tile: Tile
) -> Node:
    """The tile's nodes, as far as their parents decide them."""
    simulator, samples = turn.simulator, scheme.chance_samples
    last = simulator.one.num_actions - 1
    action = jnp.minimum(tile.action, last)

    def on_edge(rows: Array) -> Array:
        return take_rows(rows.reshape(-1), tile.parent * (last + 1) + action)

    plain = nodes._replace(strategy=None, chances=None, baselines=None, sums=None)
    above: Node = map_leaves(lambda leaf: take_rows(leaf, tile.parent), plain)
    walker = jnp.where(tile.is_root, tile.place, above.walker)
    role = roles(scheme, simulator.one.num_players, tables.turn, walker)
    was_deal = above.mover == CHANCE

    deals = above.draws % (1 << _MOVES_SHIFT)
    uniform = draws.spread(above.seed, role.number, scheme.traversals, draws.DEAL, deals)
    seed = above.seed
    if samples > 1:  # one from each of K equal parts, and then each goes its own way
        uniform = jnp.minimum((uniform + tile.rank) / samples, 1 - 2.0**-24)
        seed = jnp.where(was_deal, draws.folded(seed, ~tile.rank), seed)
    state = materialise(above.state)
    move = materialise(jnp.where(was_deal, simulator.outcomes(state, uniform), action))
    first = simulator.initial_states(len(move))
    state = materialise(chosen(tile.is_root, first, simulator.step(state, move)))

    chance = jnp.where(was_deal, samples, on_edge(nodes.chances))
    share = jnp.where(was_deal, 1, on_edge(nodes.strategy)) / chance
    is_own = above.mover == role.traverser
    counted = jnp.where(was_deal | (is_own == role.averages), share, 1 / chance)
    rarity = None
    if above.rarity is not None:
        # One draw decides for the whole traversal, so two prunable edges are no rarer than one.
        is_prunable = is_own & ~role.averages
        rarity = jnp.maximum(above.rarity, jnp.where(is_prunable, 1 / chance, 1))
        rarity, counted = jnp.where(tile.is_root, 1, rarity), jnp.where(is_prunable, 1, counted)
    mover = materialise(simulator.players(state))
    payoff = jnp.take_along_axis(simulator.payoffs(state), role.traverser[:, None], 1, mode="clip")
    is_edge = tile.present & ~tile.is_root
    return Node(
        state=state,
        walker=walker,
        seed=jnp.where(tile.is_root, take_rows(seeds, role.member), seed),
        draws=is_edge * (above.draws + jnp.where(was_deal, 1, 1 << _MOVES_SHIFT)),
        mover=mover,
        cell=None,
        weight=jnp.where(is_edge, above.weight * counted, 1),
        rarity=rarity,
        strategy=None,
        chances=None,
        baselines=None,
        sums=None,
        parent=jnp.where(is_edge, tile.parent, tile.place),
        action=action,
        share=jnp.where(is_edge, share, 0),
        offset=jnp.where(is_edge & ~was_deal, on_edge(nodes.baselines), 0)
        if scheme.baselines
        else None,
        value=jnp.where(mover == TERMINAL, payoff[:, 0], 0),
    )


def _decided(
    scheme: Scheme, turn: Turn, tables: Tables, node: Node, rows: Array
) -> tuple[Node, Array]:
    """`node` with its strategy, and `[A, T]` the actions to follow."""
    simulator, knobs, players = turn.simulator, turn.knobs, turn.simulator.one.num_players
    role = roles(scheme, players, tables.turn, node.walker)
    cell, own = rows * scheme.ensemble + role.member, node.mover == role.traverser
    legal, regrets = materialise((simulator.legal(node.state), take_rows(tables.regrets, cell).T))
    if scheme.responds:  # where nothing has proved better, it plays as the fixed strategy does
        fixed = materialise(turn.fixed(simulator, node.state))
        strategy = normalised(jnp.where(own, regrets, 0), legal, fixed)
    else:
        strategy = normalised(regrets, legal)
    moves = node.draws >> _MOVES_SHIFT
    strategy, uniform = materialise(
        (strategy, draws.spread(node.seed, role.number, scheme.traversals, draws.MOVE, moves))
    )
    followed, chances = choose(scheme, knobs, strategy, legal, own, role, uniform)

    if scheme.pruning:
        least, most = take_rows(tables.extremes, role.member).T
        unit = jnp.maximum(most - least, 1e-30) / scheme.traversals
        chance = kept(
            scheme, knobs, -true_regrets(tables.scales, regrets) / unit, legal, node.weight
        )
        applies = own & ~role.averages & (tables.iteration >= knobs.prune_after)
        chance = jnp.where(applies, chance, 1)
        count = moves * (scheme.pruning == "regret")
        followed &= (
            draws.spread(node.seed, role.number, scheme.traversals, draws.PRUNE, count) < chance
        )
        chances *= chance

    baselines, value = None, node.value
    if scheme.baselines:
        sums, weights = take_rows(tables.baselines, cell * players + role.traverser).transpose(
            1, 2, 0
        )
        is_sampled = (node.mover >= 0) & (~own | (scheme.sampling == "outcome"))
        baselines = materialise(jnp.where(is_sampled & (weights > 0), sums / weights, 0))
        value, baselines = value + total(strategy * baselines), baselines.T
    shown = jnp.where(legal, strategy, -1).T
    node = node._replace(cell=cell, strategy=shown, chances=chances.T, baselines=baselines)
    return node._replace(
        value=value, sums=jnp.zeros((len(cell), len(legal) + 1), value.dtype)
    ), followed
