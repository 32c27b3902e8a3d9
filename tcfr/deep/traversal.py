"""External sampling by the advantage networks, into the buffers."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from tcfr.deep.model import Model, matched
from tcfr.deep.reservoir import Reservoirs, Samples, offer
from tcfr.form.loops import in_strides
from tcfr.form.rows import add_rows, map_leaves, materialise, read_block, set_rows
from tcfr.sampling import draws
from tcfr.sampling.descent import FINE, Node, Turn, descend
from tcfr.sampling.queue import Cursor, Queue, Tile, followed_in, stored_tile
from tcfr.sampling.scheme import Scheme, choose, roles

_HEAVIEST = 1e3  # a sample's importance weight; heavier ones would drown the rest of their batch


def go_down(
    model: Model,
    scheme: Scheme,
    turn: Turn,
    parameters: Any,
    player: Array,
    may_prune: Array,
    seed: Array,
    queue: Queue,
    is_due: Array | bool = True,
) -> tuple[Queue, Cursor, Array]:
    """A node's `cell` is its round."""
    simulator, knobs = turn.simulator, turn.knobs

    def decide(_: None, node: Node, tile: Tile) -> tuple[None, Node, Array, Array]:
        role, legal = roles(scheme, model.players, player, node.walker), simulator.legal(node.state)
        mover = jnp.where(tile.present, node.mover, -1)
        advantages = model.advantages(parameters, simulator, node.state, mover)
        legal, advantages = materialise((legal, advantages))
        strategy, own = materialise(matched(advantages, legal)), node.mover == role.traverser
        uniform = draws.spread(node.seed, role.number, scheme.traversals, draws.MOVE, node.moves)
        followed, chances = choose(
            scheme, knobs, strategy, legal, own, role, uniform, simulator.one.max_depth
        )
        if scheme.pruning:
            is_hopeless = (strategy == 0) & (advantages < -knobs.prune_threshold)
            applies = is_hopeless & own & ~role.averages & may_prune
            chance = jnp.where(applies, 1 - knobs.prune_probability, 1)
            uniform = draws.independent(draws.folded(node.seed, role.number), draws.PRUNE, 0)
            followed, chances = followed & (uniform < chance), chances * chance
        node = node._replace(
            cell=model.round(simulator, node.state),
            strategy=jnp.where(legal, strategy, -1).T,
            chances=chances.T,
            sums=jnp.zeros((len(mover), len(legal) + 1), jnp.float32),
        )
        return None, node, followed, jnp.int32(FINE)

    _, queue, cursor, fault = descend(
        scheme, simulator, player, seed[None], queue, decide, None, is_due
    )
    return queue, cursor, fault


def come_up(
    model: Model,
    scheme: Scheme,
    turn: Turn,
    player: Array,
    weight: Array,
    unit: Array,
    seed: Array,
    queue: Queue,
    tiles: Array,
    buffers: Reservoirs,
) -> tuple[Queue, Reservoirs]:
    """Pass values up. Advantages, in `unit`s, and strategies are offered with this `weight`."""
    size, nodes, actions = scheme.tile, queue.nodes, model.packing.actions

    def up(done: Array, carry: Any) -> Any:
        values, sums, buffers = carry
        start, present = stored_tile(queue, tiles - 1 - done, size)
        block: Node = map_leaves(
            lambda leaf: read_block(leaf, start, size), nodes._replace(value=values, sums=sums)
        )
        node = materialise(block)
        value = jnp.where(present, node.value, 0)
        values = add_rows(values, node.parent, jnp.where(present, node.share * value, 0))
        is_child = present & (node.parent != start + jnp.arange(size))
        entry = node.parent * (actions + 1) + node.action
        sums = set_rows(sums.reshape(-1), entry, value, is_child).reshape(sums.shape)

        role = roles(scheme, model.players, player, node.walker)
        own = node.mover == role.traverser
        learns = own & ~role.averages
        shows = role.averages & own if scheme.averages_apart(model.players) else ~own
        rarity = node.weight if node.rarity is None else node.weight * node.rarity
        rarity = jnp.minimum(rarity, _HEAVIEST)
        samples = Samples(
            model.inputs(turn.simulator, node.state, node.mover),
            jnp.where(
                learns[:, None], followed_in(queue, start, size, actions), node.strategy >= 0
            ),
            jnp.where(learns[:, None], (node.sums[:, :-1] - value[:, None]) / unit, node.strategy),
            weight * jnp.where(learns, 1.0, rarity),
        )
        buffer = jnp.where(learns, node.mover, model.players) * model.rounds + node.cell
        wanted = present & (node.mover >= 0) & (learns | shows)
        rows = model.packing.pack(materialise(samples))
        return values, sums, offer(buffers, rows, buffer, wanted, draws.folded(~seed, done))

    values, sums, buffers = in_strides(up, tiles, scheme.stride, (nodes.value, nodes.sums, buffers))
    return queue._replace(nodes=nodes._replace(value=values, sums=sums)), buffers
