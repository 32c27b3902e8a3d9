"""The Deep CFR iteration (Brown, Lerer, Gross and Sandholm 2019), as one pure function."""

from functools import cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from tcfr.cfr.sharding import AXIS, on_each_device
from tcfr.deep.model import Model
from tcfr.deep.reservoir import Reservoirs
from tcfr.deep.training import Lesson, Stack, cross_entropy, fit, new_stack, squared_error
from tcfr.deep.traversal import come_up, go_down
from tcfr.form.rows import map_leaves, read_block, write_block
from tcfr.sampling import draws
from tcfr.sampling.descent import FINE, Turn
from tcfr.sampling.queue import Queue
from tcfr.sampling.scheme import Scheme
from tcfr.sampling.turns import take_turns

_SMOOTHING = 10  # the published average networks are a mean over about the last tenth of the run


class Design(NamedTuple):
    """All of a setting that is fixed in the compiled program."""

    model: Model
    scheme: Scheme  # for one device
    batch: int  # likewise


class Regimen(NamedTuple):
    """The numbers of a setting that are traced."""

    unit: Any  # of payoffs, in which the advantage networks answer
    rate: Any
    steps: Any
    average_steps: Any
    reinitialise_every: Any  # 0 for never
    reinitialise_steps: Any


class Learnt(NamedTuple):
    iteration: Any  # how many are done
    turn: Any  # how many players of the next one are
    key: Any  # [2]
    advantages: Stack  # by player, and then round
    averages: Stack
    smoothed: Any  # the average networks' parameters, less their noise: the policy
    losses: Any  # [N + 1] of each player's last lesson, and the average's


class Work(NamedTuple):
    learnt: Learnt
    buffers: Reservoirs
    queue: Queue


def first_learnt(model: Model, key: Array) -> Learnt:
    seed, zero = draws.seed_of(key, -1), jnp.int32(0)
    averages = new_stack(model, model.rounds, seed)
    advantages = new_stack(model, model.players * model.rounds, ~seed)
    losses = jnp.zeros(model.players + 1, jnp.float32)
    return Learnt(zero, zero, key, advantages, averages, averages.parameters, losses)


def advance(
    design: Design, axis: str | None, turn: Turn, regimen: Regimen, work: Work, count: Array
) -> tuple[Work, Array]:
    model, scheme, batch = design

    def take_turn(work: Work) -> tuple[Work, Array]:
        learnt, buffers, queue = work
        player, t = learnt.turn, learnt.iteration + 1
        shared = draws.seed_of(learnt.key, draws.folded(t.astype(jnp.uint32), player))
        seed = draws.folded(shared, lax.axis_index(axis) if axis else 0)
        may_prune = learnt.iteration >= turn.knobs.prune_after
        parameters = learnt.advantages.parameters
        queue, cursor, fault = go_down(
            model, scheme, turn, parameters, player, may_prune, seed, queue
        )
        fault = lax.pmax(fault, axis) if axis else fault  # type: ignore[no-untyped-call]
        is_fine, weight = fault == FINE, t.astype(jnp.float32)
        queue, buffers = come_up(
            model,
            scheme,
            turn,
            player,
            weight,
            regimen.unit,
            seed,
            queue,
            cursor.tiles * is_fine,
            buffers,
        )

        first, every = player * model.rounds, regimen.reinitialise_every
        restarts = is_fine & (every > 0) & (t % jnp.maximum(every, 1) == 0)
        own = lax.cond(
            restarts,
            lambda: new_stack(model, model.rounds, shared),
            lambda: map_leaves(lambda a: read_block(a, first, model.rounds), learnt.advantages),
        )
        steps = jnp.where(restarts, regimen.reinitialise_steps, regimen.steps) * is_fine
        lesson = Lesson(
            squared_error, first, batch, steps, regimen.rate, draws.folded(seed, -1), axis
        )
        own, loss = fit(model, own, buffers, lesson)
        advantages = map_leaves(lambda a, new: write_block(a, first, new), learnt.advantages, own)

        ended, next_turn = jnp.divmod(player + is_fine, model.players)
        first, steps = model.players * model.rounds, regimen.average_steps * ended
        lesson = lesson._replace(loss=cross_entropy, first_buffer=first, steps=steps)
        averages, average_loss = fit(model, learnt.averages, buffers, lesson)
        share = ended * jnp.minimum(_SMOOTHING / weight, 1)
        smoothed = map_leaves(
            lambda old, new: old + share * (new - old), learnt.smoothed, averages.parameters
        )
        losses = learnt.losses.at[player].set(loss)
        losses = jnp.where(ended, losses.at[-1].set(average_loss), losses)
        learnt = Learnt(
            t - 1 + ended, next_turn, learnt.key, advantages, averages, smoothed, losses
        )
        return Work(learnt, buffers, queue), fault

    return take_turns(take_turn, lambda own: own.learnt.iteration, work, count)


@cache
def program(design: Design, mesh: Any = None) -> Any:
    """Each device of a `mesh` has its own traversals and buffers, and they share gradients."""
    if mesh is None:
        return partial(advance, design, None)
    return on_each_device(partial(advance, design, AXIS), mesh)


@cache
def initialiser(model: Model) -> Any:
    return jax.jit(partial(first_learnt, model))
