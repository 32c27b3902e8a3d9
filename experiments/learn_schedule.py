"""Learn DCFR's three exponents as schedules, by gradient descent through the solver.

    python experiments/learn_schedule.py figure.png

The figure compares the learnt schedules with DCFR, on a game that they were not trained on too.
"""

import sys

import jax
import jax.numpy as jnp
import numpy as np
import optax
from matplotlib.figure import Figure

import tcfr

TRAINING = ["kuhn", "liars_dice(sides=3)", "goofspiel(cards=4)"]
HELD_OUT = "leduc"
ITERATIONS, STEPS, KNOTS = 50, 300, 4
DCFR = {"alpha": 1.5, "beta": 0.0, "gamma": 2.0}


def rule_from(knots, iterations):
    """Each exponent is a broken line through its knots."""
    places = jnp.linspace(0, iterations, KNOTS)

    def schedule(values):
        return lambda done: jnp.interp(jnp.asarray(done, float), places, values)

    return tcfr.DCFR(**{name: schedule(values) for name, values in knots.items()})


def learn(names, iterations=ITERATIONS, steps=STEPS):
    """The best rule that was met, and the loss at each step: the mean log of NashConv."""
    games = [tcfr.load_game(name).arrays() for name in names]

    def loss(knots):
        rule, logs = rule_from(knots, iterations).rule(iterations=iterations), []
        for game in games:
            state = tcfr.step(game, rule, tcfr.init_state(game, rule), iterations)
            strategy = tcfr.average_strategy(game, state)
            logs.append(jnp.log(tcfr.strategy_values(game, strategy).gains.sum()))
        return jnp.mean(jnp.array(logs))

    # CFR is chaotic, so some gradients are huge.
    rate = optax.cosine_decay_schedule(0.05, steps)
    optimiser = optax.chain(optax.clip_by_global_norm(1.0), optax.adam(rate))

    @jax.jit
    def descend(knots, moments):
        value, gradient = jax.value_and_grad(loss)(knots)
        updates, moments = optimiser.update(gradient, moments)
        knots = optax.apply_updates(knots, updates)
        return knots | {"gamma": knots["gamma"].clip(0)}, moments, value

    knots = {name: jnp.full(KNOTS, value, float) for name, value in DCFR.items()}
    moments, met, losses = optimiser.init(knots), [], []
    for _ in range(steps):
        met.append(knots)
        knots, moments, value = descend(knots, moments)
        losses.append(float(value))
    return rule_from(met[np.argmin(losses)], iterations), losses


def draw(rule, training, held_out, iterations, path):
    figure = Figure((12, 3.6), dpi=130, layout="constrained")
    schedules, *panels = figure.subplots(1, 3)
    done = np.arange(iterations)
    for index, (name, usual) in enumerate(DCFR.items()):
        schedules.plot(done, getattr(rule, name)(done), f"C{index + 2}", label=name)
        schedules.axhline(usual, color=f"C{index + 2}", linestyle=":")
    schedules.set(title="Learnt exponents (dotted: DCFR's)", xlabel="iterations")
    schedules.legend(frameon=False, loc="center left")

    games = [*training, held_out]
    runs = tcfr.sweep(games, [tcfr.DCFR(), rule], iterations=iterations, evaluate_every=1)
    for name, usual, learnt in zip(games, runs[::2], runs[1::2], strict=True):
        print(f"{name}: DCFR {usual.exploitability:.3g}, learnt {learnt.exploitability:.3g}")
    titles = [f"Trained on: {games[-2]}", f"Held out: {held_out}"]
    tcfr.plot(runs[-4:], path, axes=panels, titles=titles, labels=["DCFR", "learnt"])


if __name__ == "__main__":
    out = sys.argv[1] if sys.argv[1:] else "learnt_schedule.png"
    draw(learn(TRAINING)[0], TRAINING, HELD_OUT, ITERATIONS, out)
