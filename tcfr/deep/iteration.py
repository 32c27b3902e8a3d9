"""The Deep CFR iteration (Brown, Lerer, Gross and Sandholm 2019), as one pure function."""

from functools import cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.sharding import Mesh

from tcfr.deep.networks import Model, matched
from tcfr.deep.reservoir import Reservoirs, Samples, offer
from tcfr.deep.training import (
    FitConfig,
    NetworkState,
    cross_entropy,
    fit,
    new_networks,
    squared_error,
)
from tcfr.mccfr import draws
from tcfr.mccfr.descent import FINE, TraversalInputs, TraversalNode, descend, take_turns
from tcfr.mccfr.queue import Cursor, NodeTile, Queue, followed_in, stored_tile
from tcfr.mccfr.scheme import SamplingScheme, choose, roles
from tcfr.runtime.sharding import AXIS, on_each_device
from tcfr.runtime.xla import (
    PyTree,
    add_rows,
    in_strides,
    map_leaves,
    materialise,
    read_block,
    set_rows,
    write_block,
)

_HEAVIEST = 1e3  # a sample's importance weight; heavier ones would drown the rest of their batch
_SMOOTHING = 10  # the published average networks are a mean over about the last tenth of the run


def go_down(
    model: Model,
    scheme: SamplingScheme,
    turn: TraversalInputs,
    parameters: PyTree,
    player: Array,
    may_prune: Array,
    seed: Array,
    queue: Queue,
    is_due: Array | bool = True,
) -> tuple[Queue, Cursor, Array]:
    """A node's `cell` is its round."""
    simulator, traced = turn.simulator, turn.traced

    def decide(
        _: None, node: TraversalNode, tile: NodeTile
    ) -> tuple[None, TraversalNode, Array, Array]:
        role, legal = (
            roles(scheme, model.players, player, node.traversal),
            simulator.legal(node.state),
        )
        mover = jnp.where(tile.present, node.mover, -1)
        advantages = model.advantages(parameters, simulator, node.state, mover)
        legal, advantages = materialise((legal, advantages))
        strategy, is_traverser = (
            materialise(matched(advantages, legal)),
            node.mover == role.traverser,
        )
        uniform = draws.spread(node.seed, role.number, scheme.traversals, draws.MOVE, node.moves)
        followed, chances = choose(
            scheme, traced, strategy, legal, is_traverser, role, uniform, simulator.one.max_depth
        )
        if scheme.pruning:
            is_hopeless = (strategy == 0) & (advantages < -traced.prune_threshold)
            applies = is_hopeless & is_traverser & ~role.averages & may_prune
            chance = jnp.where(applies, 1 - traced.prune_probability, 1)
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
    scheme: SamplingScheme,
    turn: TraversalInputs,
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

    def up(done: Array, carry: PyTree) -> PyTree:
        values, sums, buffers = carry
        start, present = stored_tile(queue, tiles - 1 - done, size)
        block: TraversalNode = map_leaves(
            lambda leaf: read_block(leaf, start, size), nodes._replace(value=values, sums=sums)
        )
        node = materialise(block)
        value = jnp.where(present, node.value, 0)
        values = add_rows(values, node.parent, jnp.where(present, node.share * value, 0))
        is_child = present & (node.parent != start + jnp.arange(size))
        entry = node.parent * (actions + 1) + node.action
        sums = set_rows(sums.reshape(-1), entry, value, is_child).reshape(sums.shape)

        role = roles(scheme, model.players, player, node.traversal)
        is_traverser = node.mover == role.traverser
        learns = is_traverser & ~role.averages
        shows = (
            role.averages & is_traverser if scheme.averages_apart(model.players) else ~is_traverser
        )
        importance_weight = (
            node.weight if node.importance_weight is None else node.weight * node.importance_weight
        )
        importance_weight = jnp.minimum(importance_weight, _HEAVIEST)
        samples = Samples(
            model.inputs(turn.simulator, node.state, node.mover),
            jnp.where(
                learns[:, None], followed_in(queue, start, size, actions), node.strategy >= 0
            ),
            jnp.where(learns[:, None], (node.sums[:, :-1] - value[:, None]) / unit, node.strategy),
            weight * jnp.where(learns, 1.0, importance_weight),
        )
        buffer = jnp.where(learns, node.mover, model.players) * model.rounds + node.cell
        wanted = present & (node.mover >= 0) & (learns | shows)
        rows = model.packing.pack(materialise(samples))
        return values, sums, offer(buffers, rows, buffer, wanted, draws.folded(~seed, done))

    values, sums, buffers = in_strides(up, tiles, scheme.stride, (nodes.value, nodes.sums, buffers))
    return queue._replace(nodes=nodes._replace(value=values, sums=sums)), buffers


class StepCounts(NamedTuple):
    """A `DeepHyperparameters`'s counts of Adam steps, as constants."""

    steps: int
    average_steps: int
    reinitialise_steps: int | None


class DeepConfig(NamedTuple):
    """All of a setting that is fixed in the compiled program."""

    model: Model
    scheme: SamplingScheme  # for one device
    batch: int  # likewise
    lengths: StepCounts | None = None  # on an accelerator


class DeepHyperparameters(NamedTuple):
    """The numbers of a setting that are traced."""

    unit: Any  # of payoffs, in which the advantage networks answer
    rate: Any
    steps: Any
    average_steps: Any
    reinitialise_every: Any  # 0 for never
    reinitialise_steps: Any


class TrainState(NamedTuple):
    iteration: Any  # how many are done
    turn: Any  # how many players of the next one are
    key: Any  # [2]
    advantages: NetworkState  # by player, and then round
    averages: NetworkState
    smoothed: Any  # the average networks' parameters, less their noise: the policy
    losses: Any  # [N + 1] of each player's last fit, and the average's


class DeepLoopState(NamedTuple):
    train_state: TrainState
    buffers: Reservoirs
    queue: Queue


def first_train_state(model: Model, key: Array) -> TrainState:
    seed, zero = draws.seed_of(key, -1), jnp.int32(0)
    averages = new_networks(model, model.rounds, seed)
    advantages = new_networks(model, model.players * model.rounds, ~seed)
    losses = jnp.zeros(model.players + 1, jnp.float32)
    return TrainState(zero, zero, key, advantages, averages, averages.parameters, losses)


def advance(
    config: DeepConfig,
    axis: str | None,
    turn: TraversalInputs,
    hyperparameters: DeepHyperparameters,
    work: DeepLoopState,
    count: Array,
) -> tuple[DeepLoopState, Array]:
    def iterate(work: DeepLoopState) -> tuple[DeepLoopState, Array]:
        take_turn = partial(_take_turn, config, axis, turn, hyperparameters)
        start, players = (work, jnp.int32(FINE)), jnp.int32(config.model.players)
        work, fault = lax.fori_loop(jnp.int32(0), players, take_turn, start)
        return work._replace(
            train_state=_averaged(config, axis, hyperparameters, work, fault == FINE)
        ), fault

    return take_turns(iterate, lambda loop: loop.train_state.iteration, work, count)


def _seeds(train_state: TrainState, player: Any, axis: str | None) -> tuple[Array, Array]:
    """A turn's: one that the devices share, and this device's own."""
    number = draws.folded((train_state.iteration + 1).astype(jnp.uint32), player)
    shared = draws.seed_of(train_state.key, number)
    return shared, draws.folded(shared, lax.axis_index(axis) if axis else 0)


def _take_turn(
    config: DeepConfig,
    axis: str | None,
    turn: TraversalInputs,
    hyperparameters: DeepHyperparameters,
    player: Array,
    carry: tuple[DeepLoopState, Array],
) -> tuple[DeepLoopState, Array]:
    """Traverse for `player`, and train their advantage networks: unless it is another's turn."""
    (model, scheme, batch, lengths), ((train_state, buffers, queue), earlier) = config, carry
    t, is_due = train_state.iteration + 1, train_state.turn == player
    shared, seed = _seeds(train_state, player, axis)
    may_prune = train_state.iteration >= turn.traced.prune_after
    queue, cursor, fault = go_down(
        model,
        scheme,
        turn,
        train_state.advantages.parameters,
        player,
        may_prune,
        seed,
        queue,
        is_due,
    )
    fault = lax.pmax(fault, axis) if axis else fault  # type: ignore[no-untyped-call]
    is_fine, weight = is_due & (fault == FINE), t.astype(jnp.float32)
    tiles = cursor.tiles * is_fine
    queue, buffers = come_up(
        model, scheme, turn, player, weight, hyperparameters.unit, seed, queue, tiles, buffers
    )

    first, every = player * model.rounds, hyperparameters.reinitialise_every
    restarts = is_fine & (every > 0) & (t % jnp.maximum(every, 1) == 0)
    networks = map_leaves(lambda a: read_block(a, first, model.rounds), train_state.advantages)
    if lengths is None:
        networks = lax.cond(
            restarts, lambda: new_networks(model, model.rounds, shared), lambda: networks
        )
    elif lengths.reinitialise_steps:
        networks = map_leaves(
            partial(jnp.where, restarts), new_networks(model, model.rounds, shared), networks
        )
    steps = jnp.where(restarts, hyperparameters.reinitialise_steps, hyperparameters.steps) * is_fine
    fixed = (
        None if lengths is None else (lengths.steps, lengths.reinitialise_steps or lengths.steps)
    )
    fit_config = FitConfig(
        squared_error,
        first,
        batch,
        steps,
        hyperparameters.rate,
        draws.folded(seed, -1),
        axis,
        fixed,
    )
    networks, loss = fit(model, networks, buffers, fit_config)
    train_state = train_state._replace(
        turn=train_state.turn + is_fine,
        advantages=map_leaves(
            lambda a, new: write_block(a, first, new), train_state.advantages, networks
        ),
        losses=jnp.where(is_due, train_state.losses.at[player].set(loss), train_state.losses),
    )
    return DeepLoopState(train_state, buffers, queue), jnp.where(is_due, fault, earlier)


def _averaged(
    config: DeepConfig,
    axis: str | None,
    hyperparameters: DeepHyperparameters,
    work: DeepLoopState,
    has_ended: Array,
) -> TrainState:
    """Train the average networks and begin the next iteration, if every turn `has_ended`."""
    (model, _, batch, lengths), train_state = config, work.train_state
    seed = draws.folded(_seeds(train_state, model.players - 1, axis)[1], -1)
    first, steps = model.players * model.rounds, hyperparameters.average_steps * has_ended
    fixed = None if lengths is None else (lengths.average_steps, lengths.average_steps)
    fit_config = FitConfig(
        cross_entropy, first, batch, steps, hyperparameters.rate, seed, axis, fixed
    )
    averages, loss = fit(model, train_state.averages, work.buffers, fit_config)
    share = has_ended * jnp.minimum(_SMOOTHING / (train_state.iteration + 1).astype(jnp.float32), 1)
    return train_state._replace(
        iteration=train_state.iteration + has_ended,
        turn=train_state.turn * ~has_ended,
        averages=averages,
        smoothed=map_leaves(
            lambda old, new: old + share * (new - old), train_state.smoothed, averages.parameters
        ),
        losses=jnp.where(has_ended, train_state.losses.at[-1].set(loss), train_state.losses),
    )


@cache
def program(config: DeepConfig, mesh: Mesh | None = None) -> Any:
    """Each device of a `mesh` has its own traversals and buffers, and they share gradients."""
    if mesh is None:
        return partial(advance, config, None)
    return on_each_device(partial(advance, config, AXIS), mesh)


@cache
def initialiser(model: Model) -> Any:
    return jax.jit(partial(first_train_state, model))
