"""The way down a batch of traversals: step the states, and choose what to follow."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from tcfr.game.protocol import CHANCE, TERMINAL
from tcfr.mccfr import draws
from tcfr.mccfr.queue import Cursor, NodeTile, Queue, has_room, next_tile, pushed
from tcfr.mccfr.scheme import SamplingParameters, SamplingScheme, roles
from tcfr.runtime.xla import PyTree, map_leaves, materialise, take_rows, while_in_strides
from tcfr.simulators.batched import Batched, chosen

T = TypeVar("T")
_MOVES_SHIFT = 16  # `TraversalNode.draws` counts deals below this bit, and players' moves above
# Why a turn was not made. Its tables are then as they were, but for new empty rows.
FINE, QUEUE_FULL, TABLE_FULL, TOO_DEEP, BAD_KEY, TOO_HEAVY = range(6)


class TraversalNode(NamedTuple):
    """One visit to a history. A field that the scheme does not need is None."""

    state: Any
    traversal: Any
    seed: Any
    draws: Any
    mover: Any
    cell: Any  # the row of the regrets
    weight: Any  # the others' and chance's reach, over the chance of being sampled
    importance_weight: (
        Any  # one over the chance of not having been pruned, where `weight` leaves it out
    )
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
    explored: Any = None  # the moves before it that were not drawn from their mover's strategy
    exponent: Any = None  # of `weight`; a node inherits it

    @property
    def deals(self) -> Any:
        return self.draws % (1 << _MOVES_SHIFT)

    @property
    def moves(self) -> Any:
        return self.draws >> _MOVES_SHIFT


class TraversalInputs(NamedTuple):
    """What all of a turn's traversals are given."""

    simulator: Batched
    traced: SamplingParameters
    fixed: Any  # the strategy that a responder meets; otherwise None


def node_shapes(scheme: SamplingScheme, simulator: Batched) -> TraversalNode:
    """One node of zeros."""
    state = jax.eval_shape(lambda batched: batched.initial_states(1), simulator)
    whole, word, real = (
        np.zeros((), kind) for kind in (np.int32, np.uint32, jnp.result_type(float))
    )
    row = np.zeros((simulator.one.num_actions,), real.dtype)
    return TraversalNode(
        map_leaves(lambda leaf: np.zeros(leaf.shape[1:], leaf.dtype), state),
        *(whole, word, whole, whole, whole, real),
        real if scheme.pruning == "probabilistic" else None,
        *(row, row, row if scheme.baselines else None),
        np.zeros((simulator.one.num_actions + 1,), real.dtype),
        *(whole, whole, real, real if scheme.baselines else None, real),
        *[whole if scheme.scales_weights else None] * 2,
    )


def descend(
    scheme: SamplingScheme,
    simulator: Batched,
    player: Array,
    seeds: Array,
    queue: Queue,
    decide: Callable[[T, TraversalNode, NodeTile], tuple[T, TraversalNode, Array, Array]],
    carried: T,
    is_due: Array | bool = True,
) -> tuple[T, Queue, Cursor, Array]:
    """Fill `queue` with one turn's traversals. The last result is `FINE`, or why it stopped.

    Args:
      seeds: `[E]`.
      decide: fills in the nodes' strategies, and also gives `[A, T]` what to follow, and a fault.
      is_due: if not, no traversal sets out.
    """
    batch_size = scheme.batch_size(simulator.one.num_players)

    def visit(carry: PyTree) -> PyTree:
        carried, queue, cursor, earlier = carry
        if scheme.is_accelerated:  # after a fault, the rest of the stride is idle
            cursor = cursor._replace(tail=jnp.where(earlier == FINE, cursor.tail, cursor.head))
        tile = next_tile(queue, cursor, scheme.tile, batch_size)
        node = _arrived(scheme, simulator, player, seeds, queue.nodes, tile)
        carried, node, followed, fault = decide(carried, node, tile)
        deals = (node.mover == CHANCE) * scheme.chance_samples
        queue, cursor = pushed(queue, cursor, tile, node, followed & (node.mover >= 0), deals)
        goes_on = tile.present & (node.mover != TERMINAL)
        is_deep = goes_on & (node.moves + node.deals >= simulator.one.max_depth)
        fault = jnp.where(is_deep, TOO_DEEP, fault).max()
        fault = jnp.maximum(fault, ~has_room(queue, cursor, scheme.tile) * QUEUE_FULL)
        if scheme.is_accelerated:
            fault = jnp.where(earlier == FINE, fault, earlier)
        return carried, queue, cursor, fault.astype(jnp.int32)

    def goes_on(carry: PyTree) -> Array:
        return jnp.asarray((carry[2].head < carry[2].tail) & (carry[3] == FINE))

    zero = jnp.int32(0)
    start = (
        carried,
        queue,
        Cursor(zero, jnp.int32(batch_size) * is_due, zero, zero),
        jnp.int32(FINE),
    )
    return while_in_strides(goes_on, visit, scheme.stride, start)


def _arrived(
    scheme: SamplingScheme,
    simulator: Batched,
    player: Array,
    seeds: Array,
    nodes: TraversalNode,
    tile: NodeTile,
) -> TraversalNode:
    """The tile's nodes, as far as their parents decide them."""
    samples = scheme.chance_samples
    last = simulator.one.num_actions - 1
    action = jnp.minimum(tile.action, last)

    def on_edge(rows: Array) -> Array:
        return take_rows(rows.reshape(-1), tile.parent * (last + 1) + action)

    plain = nodes._replace(strategy=None, chances=None, baselines=None, sums=None)
    above: TraversalNode = map_leaves(lambda leaf: take_rows(leaf, tile.parent), plain)
    traversal = jnp.where(tile.is_root, tile.place, above.traversal)
    role = roles(scheme, simulator.one.num_players, player, traversal)
    was_deal = above.mover == CHANCE

    uniform = draws.spread(above.seed, role.number, scheme.traversals, draws.DEAL, above.deals)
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
    importance_weight = None
    if above.importance_weight is not None:
        # One draw decides for the whole traversal, so two prunable edges are no rarer than one.
        is_prunable = is_own & ~role.averages
        importance_weight = jnp.maximum(
            above.importance_weight, jnp.where(is_prunable, 1 / chance, 1)
        )
        importance_weight, counted = (
            jnp.where(tile.is_root, 1, importance_weight),
            jnp.where(is_prunable, 1, counted),
        )
    mover = materialise(simulator.players(state))
    payoff = jnp.take_along_axis(simulator.payoffs(state), role.traverser[:, None], 1, mode="clip")
    is_edge = tile.present & ~tile.is_root
    explored = exponent = None
    if scheme.scales_weights:
        explored = is_edge * (above.explored + (~was_deal & (is_own != role.averages)))
        exponent = is_edge * above.exponent
    return TraversalNode(
        state=state,
        traversal=traversal,
        seed=jnp.where(tile.is_root, take_rows(seeds, role.member), seed),
        draws=is_edge * (above.draws + jnp.where(was_deal, 1, 1 << _MOVES_SHIFT)),
        mover=mover,
        cell=None,
        weight=jnp.where(is_edge, above.weight * counted, 1),
        importance_weight=importance_weight,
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
        explored=explored,
        exponent=exponent,
    )


def take_turns(
    take_turn: Callable[[Any], tuple[Any, Array]],
    iterations: Callable[[Any], Array],
    work: PyTree,
    count: Array,
) -> tuple[Any, Array]:
    """Run `count` iterations, or until a fault.

    Args:
      take_turn: gives the new work, and a fault or `FINE`. A turn that meets one is left undone.
      iterations: how many whole ones a work has had.
    """
    goal = iterations(work) + count

    def goes_on(carry: PyTree) -> Array:
        return jnp.asarray((iterations(carry[0]) < goal) & (carry[1] == FINE))

    return lax.while_loop(goes_on, lambda carry: take_turn(carry[0]), (work, jnp.int32(FINE)))
