"""The regret minimiser: the one update rule that every variant is a preset of.

The iteration needs three things of it: `discounts` once an iteration, `RegretTables.weights` to
play by, and `update`. These are the seam for another rule. None of them knows the game's tree.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from tcfr.runtime.xla import denoised, materialise, traced_once


class Schedule(NamedTuple):
    """Exponents for a run of L iterations. The last ones hold from then on."""

    done: Array  # the iterations that come before
    exponents: Array  # [L, 3] alpha, beta and gamma


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Rule:
    """A variant's numbers. They are traced, so another setting needs no new program.

    For a game without hands, each may have a trailing axis of settings, which the tables then have.
    """

    alpha: Array  # positive regrets are scaled by t^alpha / (t^alpha + offset)
    beta: Array  # and the others likewise, with beta
    gamma: Array  # iteration t has weight t^gamma in the average
    offset: Array
    floor: Array  # the least that a regret may be: 0 or -inf
    # Whether all players respond to the same strategies. None means never, and saves a copy.
    simultaneous: Array | None
    schedule: Schedule | None  # takes the place of alpha, beta and gamma
    predictive: bool = field(metadata={"static": True})


class RegretTables(NamedTuple):
    """What one player has learnt in one stage. Each is `[K, S, H]`."""

    regrets: Array
    averages: Array | None = None  # the weighted sum of realisation plans
    predictions: Array | None = None  # regrets as they are expected to be; predictive rules only
    residuals: Array | None = None  # what rounding has left out of `averages`

    @property
    def weights(self) -> Array:
        """The table that the current strategy is proportional to."""
        return self.regrets if self.predictions is None else self.predictions


class Discounts(NamedTuple):
    """The rule's factors at one iteration."""

    positive: Array
    negative: Array
    next_positive: Array
    average_decay: Array  # the share that is taken off the average before this iteration
    floor: Array
    active: Array | None = None  # the settings that take part in this iteration; None for all


def discounts(rule: Rule, iteration: Array) -> Discounts:
    """The factors for iteration t = `iteration`, counted from 1."""
    t = iteration.astype(rule.alpha.dtype)
    alpha, beta, gamma = rule.alpha, rule.beta, rule.gamma
    if rule.schedule is not None:
        place = (iteration - 1 - rule.schedule.done)[None, None]
        alpha, beta, gamma = jnp.take_along_axis(rule.schedule.exponents, place, 0, mode="clip")[0]

    times = jnp.stack([t - 1, t - 1, t])
    exponents = jnp.stack([alpha, beta, alpha])
    finite = 1 / (1 + rule.offset * times**-exponents)
    factors = jnp.where(jnp.isinf(exponents), (exponents > 0).astype(t.dtype), finite)
    # 1 - ((t - 1) / t)^gamma, without the cancellation that would stall a long float32 run.
    average_decay = jnp.where(t > 1, -jnp.expm1(gamma * jnp.log1p(-1 / t)), 0)
    factors, average_decay = materialise((factors, average_decay))
    return Discounts(factors[0], factors[1], factors[2], average_decay, rule.floor)


class Feedback(NamedTuple):
    """Instantaneous regrets and reach probabilities from one iteration. Each is `[S, H]`."""

    regrets: Array  # the counterfactual regret of the current strategy
    scale: Array  # the size of the values that it is a difference of
    reach: Array  # the current realisation plan


@traced_once
def update(factors: Discounts, tables: RegretTables, feedback: Feedback) -> RegretTables:
    """Add one iteration to `tables`."""
    assert tables.averages is not None
    regret, scale, reach = feedback

    def unless_idle(new: Array, idle: Array | int) -> Array:
        return new if factors.active is None else jnp.where(factors.active, new, idle)

    discount = jnp.where(tables.regrets > 0, factors.positive, factors.negative)
    regrets = jnp.maximum(denoised(tables.regrets * discount + regret, scale), factors.floor)
    predictions = tables.predictions
    if predictions is not None:
        predicted = denoised(regrets * factors.next_positive + regret, scale)
        predictions = unless_idle(predicted, predictions)
    regrets = unless_idle(regrets, tables.regrets)

    change = reach - tables.averages * factors.average_decay
    if tables.residuals is None:
        return RegretTables(regrets, tables.averages + unless_idle(change, 0), predictions)
    # Kahan's summation: a plain float32 sum makes the average worse after about 10,000 iterations.
    change = materialise(unless_idle(change + tables.residuals, 0))
    averages = materialise(tables.averages + change)
    residuals = unless_idle(change - (averages - tables.averages), tables.residuals)
    return RegretTables(regrets, averages, predictions, residuals)
