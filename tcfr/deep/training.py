"""Fit networks to their buffers."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array, lax

from tcfr.deep.model import Model
from tcfr.deep.networks import Architecture
from tcfr.deep.reservoir import Reservoirs, Samples, drawn_from
from tcfr.form.loops import seldom
from tcfr.form.rows import map_leaves, materialise
from tcfr.sampling import draws

_ADAM = optax.scale_by_adam()
_CLIP = optax.clip_by_global_norm(1.0)


DIVERGED = "The network's values are not finite. Lower learning_rate, in a new run folder."


class Stack(NamedTuple):
    """Networks, each with its optimiser's state, on a leading axis."""

    parameters: Any
    moments: Any


def new_stack(model: Model, count: int, seed: Array) -> Stack:
    def one(number: Array) -> Stack:
        parameters = model.networks.initial(jax.random.key(draws.folded(seed, number)))
        return Stack(parameters, _ADAM.init(parameters))

    return jax.vmap(one)(jnp.arange(count))


@partial(jax.jit, static_argnums=0)
def _first_stack(network: Architecture, seed: Array) -> Stack:
    parameters = network.initial(jax.random.key(seed))
    return Stack(parameters, _ADAM.init(parameters))


def first_stack(network: Architecture, seed: int) -> Stack:
    """A single network, with no leading axis."""
    stack: Stack = _first_stack(network, np.uint32(seed % 2**32))
    return stack


def descended(stack: Stack, gradients: Any, rate: Any) -> Stack:
    """A single network after one step of Adam."""
    updates, moments = _ADAM.update(_CLIP.update(gradients, optax.EmptyState())[0], stack.moments)
    return Stack(map_leaves(lambda own, by: own - rate * by, stack.parameters, updates), moments)


def unless_diverged(loss: Array, stack: Stack) -> Array:
    """`loss` was found before the last step. It becomes NaN if that step ruined the network."""
    are_finite = [jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(stack.parameters)]
    return jnp.where(jnp.stack(are_finite).all(), loss, jnp.nan)


def squared_error(outputs: Array, samples: Samples) -> Array:
    return jnp.where(samples.known, (outputs - samples.targets) ** 2, 0).sum(1)


def cross_entropy(outputs: Array, samples: Samples) -> Array:
    logarithms = jax.nn.log_softmax(jnp.where(samples.known, outputs, -1e30))
    return -jnp.where(samples.known, samples.targets * logarithms, 0).sum(1)


class Lesson(NamedTuple):
    loss: Callable[[Array, Samples], Array]
    first_buffer: Any  # network r learns from the r-th after this
    batch: int  # on this device
    steps: Any
    rate: Any
    seed: Any
    axis: str | None  # of the devices that share each batch
    # On an accelerator, the usual count of steps and the only other but zero. The program is then
    # fixed to them, and does not wait for the host after each step.
    lengths: tuple[int, int] | None = None


def fit(model: Model, stack: Stack, buffers: Reservoirs, lesson: Lesson) -> tuple[Stack, Array]:
    """The stack of a network for each round after its steps, and the mean loss on the way."""

    def loss(parameters: Any, samples: Samples) -> Array:
        each = lesson.loss(model.networks.apply(parameters, samples.inputs), samples)
        return (samples.weights * each).sum() / jnp.maximum(samples.weights.sum(), 1e-30)

    def step(own: Stack, buffer: Array, number: Array) -> tuple[Stack, Array]:
        rows = drawn_from(buffers, buffer, lesson.batch, draws.folded(lesson.seed, number))
        samples = materialise(model.packing.unpack(materialise(rows)))
        found = jax.value_and_grad(loss)(own.parameters, samples)
        value, gradients = lax.pmean(found, lesson.axis) if lesson.axis else found  # type: ignore[no-untyped-call]
        # Falling to zero, so that the last batches' noise does not stay in the network.
        rate = lesson.rate * jnp.minimum(2 - 2 * number / lesson.steps, 1)
        return descended(own, gradients, rate), value

    def train(own: Stack, buffer: Array) -> Any:
        def advance(number: Array, carry: Any) -> Any:
            after, value = step(carry[0], buffer, number)
            return after, carry[1] + value / lesson.steps

        def run(first: int, last: Any, carry: Any) -> Any:
            return lax.fori_loop(jnp.int32(first), jnp.int32(last), advance, carry)

        start = own, jnp.float32(0)
        if lesson.lengths is None:
            return run(0, lesson.steps, start)
        least, most = sorted(lesson.lengths)
        # Only a turn that met a fault has no steps, so it is cheaper to undo them than to ask.
        end = map_leaves(partial(jnp.where, lesson.steps > 0), run(0, least, start), start)
        return (
            end if least == most else seldom(lesson.steps > least, partial(run, least, most), end)
        )

    # One network at a time stays in a CPU's cache; an accelerator takes them together.
    both = stack, lesson.first_buffer + jnp.arange(model.rounds, dtype=jnp.int32)
    together = model.is_accelerated
    stack, losses = jax.vmap(train)(*both) if together else lax.map(lambda own: train(*own), both)
    return stack, unless_diverged(losses.mean(), stack)
