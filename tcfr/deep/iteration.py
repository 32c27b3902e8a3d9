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


class Lengths(NamedTuple):
    """A `Regimen`'s counts of Adam steps, as constants."""

    steps: int
    average_steps: int
    reinitialise_steps: int | None


class Design(NamedTuple):
    """All of a setting that is fixed in the compiled program."""

    model: Model
    scheme: Scheme  # for one device
    batch: int  # likewise
    lengths: Lengths | None = None  # on an accelerator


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
    def iterate(work: Work) -> tuple[Work, Array]:
        take_turn = partial(_take_turn, design, axis, turn, regimen)
        start, players = (work, jnp.int32(FINE)), jnp.int32(design.model.players)
        work, fault = lax.fori_loop(jnp.int32(0), players, take_turn, start)
        return work._replace(learnt=_averaged(design, axis, regimen, work, fault == FINE)), fault

    return take_turns(iterate, lambda own: own.learnt.iteration, work, count)


def _seeds(learnt: Learnt, player: Any, axis: str | None) -> tuple[Array, Array]:
    """A turn's: one that the devices share, and this device's own."""
    number = draws.folded((learnt.iteration + 1).astype(jnp.uint32), player)
    shared = draws.seed_of(learnt.key, number)
    return shared, draws.folded(shared, lax.axis_index(axis) if axis else 0)


def _take_turn(
    design: Design,
    axis: str | None,
    turn: Turn,
    regimen: Regimen,
    player: Array,
    carry: tuple[Work, Array],
) -> tuple[Work, Array]:
    """Traverse for `player`, and train their advantage networks: unless it is another's turn."""
    (model, scheme, batch, lengths), ((learnt, buffers, queue), earlier) = design, carry
    t, is_due = learnt.iteration + 1, learnt.turn == player
    shared, seed = _seeds(learnt, player, axis)
    may_prune = learnt.iteration >= turn.knobs.prune_after
    queue, cursor, fault = go_down(
        model, scheme, turn, learnt.advantages.parameters, player, may_prune, seed, queue, is_due
    )
    fault = lax.pmax(fault, axis) if axis else fault  # type: ignore[no-untyped-call]
    is_fine, weight = is_due & (fault == FINE), t.astype(jnp.float32)
    tiles = cursor.tiles * is_fine
    queue, buffers = come_up(
        model, scheme, turn, player, weight, regimen.unit, seed, queue, tiles, buffers
    )

    first, every = player * model.rounds, regimen.reinitialise_every
    restarts = is_fine & (every > 0) & (t % jnp.maximum(every, 1) == 0)
    own = map_leaves(lambda a: read_block(a, first, model.rounds), learnt.advantages)
    if lengths is None:
        own = lax.cond(restarts, lambda: new_stack(model, model.rounds, shared), lambda: own)
    elif lengths.reinitialise_steps:
        own = map_leaves(partial(jnp.where, restarts), new_stack(model, model.rounds, shared), own)
    steps = jnp.where(restarts, regimen.reinitialise_steps, regimen.steps) * is_fine
    fixed = (
        None if lengths is None else (lengths.steps, lengths.reinitialise_steps or lengths.steps)
    )
    lesson = Lesson(
        squared_error, first, batch, steps, regimen.rate, draws.folded(seed, -1), axis, fixed
    )
    own, loss = fit(model, own, buffers, lesson)
    learnt = learnt._replace(
        turn=learnt.turn + is_fine,
        advantages=map_leaves(lambda a, new: write_block(a, first, new), learnt.advantages, own),
        losses=jnp.where(is_due, learnt.losses.at[player].set(loss), learnt.losses),
    )
    return Work(learnt, buffers, queue), jnp.where(is_due, fault, earlier)


def _averaged(
    design: Design, axis: str | None, regimen: Regimen, work: Work, has_ended: Array
) -> Learnt:
    """Train the average networks and begin the next iteration, if every turn `has_ended`."""
    (model, _, batch, lengths), learnt = design, work.learnt
    seed = draws.folded(_seeds(learnt, model.players - 1, axis)[1], -1)
    first, steps = model.players * model.rounds, regimen.average_steps * has_ended
    fixed = None if lengths is None else (lengths.average_steps, lengths.average_steps)
    lesson = Lesson(cross_entropy, first, batch, steps, regimen.rate, seed, axis, fixed)
    averages, loss = fit(model, learnt.averages, work.buffers, lesson)
    share = has_ended * jnp.minimum(_SMOOTHING / (learnt.iteration + 1).astype(jnp.float32), 1)
    return learnt._replace(
        iteration=learnt.iteration + has_ended,
        turn=learnt.turn * ~has_ended,
        averages=averages,
        smoothed=map_leaves(
            lambda old, new: old + share * (new - old), learnt.smoothed, averages.parameters
        ),
        losses=jnp.where(has_ended, learnt.losses.at[-1].set(loss), learnt.losses),
    )


@cache
def program(design: Design, mesh: Any = None) -> Any:
    """Each device of a `mesh` has its own traversals and buffers, and they share gradients."""
    if mesh is None:
        return partial(advance, design, None)
    return on_each_device(partial(advance, design, AXIS), mesh)


@cache
def initialiser(model: Model) -> Any:
    return jax.jit(partial(first_learnt, model))
