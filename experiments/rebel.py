"""ReBeL (Brown, Bakhtin, Lerer and Gong 2020) on liar's dice with one die each.

    python experiments/rebel.py --sides 4

A network learns the value of each die at a public belief state: the last bid, and both players'
beliefs. A subgame looks two moves ahead, and asks the network for the values of its leaves. Its
solved values train the network, and the leaves of a random iteration are the next subgames.

The rules and the measure are those of the authors' code. The highest face is wild. The agent plays
a random iteration of each subgame, so its policy is a mixture. Many draws from it are averaged, and
the exploitability is the mean of the two exact best responses' gains against that average.
"""

import argparse
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from jax import Array

import tcfr
from tcfr.subgame import public_graph, solve_public

DEPTH = 2
AT_ONCE = 256  # subgames in one call, while grading


class Settings(NamedTuple):
    sides: int = 4
    rounds: int = 400  # each plays some subgames, and then trains
    subgames: int = 64  # in each round, at each public state
    iterations: int = 256  # of a subgame in training
    steps: int = 400  # of Adam in each round
    batch: int = 256
    memory: int = 20  # the rounds whose examples are kept
    width: int = 64
    rate: float = 3e-3
    exploration: float = 0.25
    policies: int = 1024  # that are drawn for grading
    play_iterations: int = 1024
    seed: int = 0


class ValueNetwork(nnx.Module):
    def __init__(self, states: int, sides: int, width: int, rngs: nnx.Rngs) -> None:
        self.by_state = nnx.Embed(states, width, rngs=rngs)
        self.by_beliefs = nnx.Linear(2 * sides, width, rngs=rngs)
        self.hidden = nnx.Linear(width, width, rngs=rngs)
        self.last = nnx.Linear(width, 2 * sides, rngs=rngs)

    def __call__(self, states: Array, beliefs: Array) -> Array:
        """From `[...]` and `[..., 2, sides]` to each die's expected payoff, `[..., 2, sides]`."""
        inputs = 4 * jnp.sqrt(beliefs).reshape(*states.shape, -1) - 2
        layer = nnx.relu(self.by_state(states) + self.by_beliefs(inputs))
        return self.last(nnx.relu(self.hidden(layer))).reshape(beliefs.shape)


def normalise(ranges: Array) -> Array:
    """Beliefs. A player who never gets to a leaf is believed to hold any die."""
    ranges = ranges + 1e-12
    return ranges / ranges.sum(-1, keepdims=True)


class Rebel:
    def __init__(self, settings: Settings) -> None:
        self.settings, self.game = settings, f"liars_dice(sides={settings.sides})"
        self.graph = graph = public_graph(self.game)
        # Subgames are two moves deep, so player 0 begins each: at the start, or after any bid but
        # the lowest. The bids rise, so each of these states leads only to later ones.
        self.starts = [0] + [graph.index(f"1x1 {bid}") for bid in graph.actions[1:-1]]

    def solve(self, network: ValueNetwork, state: int, beliefs: Array, **options: Any) -> Any:
        def leaf_values(leaves: Any, ranges: Array) -> Array:
            return network(leaves.state, normalise(ranges)) * leaves.matchups(ranges)

        options |= {"depth": DEPTH, "leaf_values": leaf_values, "variant": "linear"}
        return solve_public(self.graph, state, beliefs, **options)

    def play(self, network: ValueNetwork, key: Array) -> tuple[Array, ...]:
        """Examples: states, beliefs and values. Each state's subgames follow from earlier ones'."""
        count, iterations = self.settings.subgames, self.settings.iterations
        beliefs, examples, leaves = jnp.tile(self.graph.prior, (count // 4 or 1, 1, 1)), [], []
        for state in self.starts:
            key, to_choose, to_solve = jax.random.split(key, 3)
            if leaves:
                states, ranges = map(jnp.concatenate, zip(*leaves, strict=True))
                # Either player may explore, and so get to a leaf that their strategy avoids.
                reach = ranges.sum(-1)
                chances = reach.prod(1) + self.settings.exploration * reach.sum(1) + 1e-3
                chances *= states == state
                beliefs = normalise(jax.random.choice(to_choose, ranges, (count,), p=chances))
            solved = self.solve(network, state, beliefs, iterations=iterations, key=to_solve)
            ranges = solved.leaf_ranges.reshape(-1, *beliefs.shape[1:])
            leaves.append((solved.leaf_states.ravel(), ranges))
            examples.append((jnp.full(len(beliefs), state), beliefs, solved.values))
        return tuple(map(jnp.concatenate, zip(*examples[1:], strict=True)))  # the start is no leaf

    def train(self) -> ValueNetwork:
        """Playing and learning, all in one compiled loop."""
        settings, key = self.settings, jax.random.key(self.settings.seed)
        rates = optax.cosine_decay_schedule(settings.rate, settings.rounds * settings.steps)
        optimiser = optax.adam(rates)

        def loss(network: ValueNetwork, states: Array, beliefs: Array, values: Array) -> Array:
            return optax.huber_loss(network(states, beliefs), values, delta=0.1).mean()

        def one_round(carry: Any, number: Array) -> tuple[Any, None]:
            network, moments, memory = carry
            to_play, to_draw = jax.random.split(jax.random.fold_in(key, number))
            new, slot = self.play(network, to_play), number % settings.memory
            memory = jax.tree.map(lambda kept, part: kept.at[slot].set(part), memory, new)

            def step(carry: Any, draws: Array) -> tuple[Any, None]:
                network, moments = carry
                batch = (kept.reshape(-1, *kept.shape[2:])[draws] for kept in memory)
                changes, moments = optimiser.update(jax.grad(loss)(network, *batch), moments)
                return (optax.apply_updates(network, changes), moments), None

            known = jnp.minimum(number + 1, settings.memory) * len(new[0])
            draws = jax.random.randint(to_draw, (settings.steps, settings.batch), 0, known)
            return (*jax.lax.scan(step, (network, moments), draws)[0], memory), None

        @jax.jit
        def run(network: ValueNetwork) -> ValueNetwork:
            shapes = jax.eval_shape(self.play, network, key)
            memory = tuple(jnp.zeros((settings.memory, *part.shape), part.dtype) for part in shapes)
            start = network, optimiser.init(network), memory
            return jax.lax.scan(one_round, start, jnp.arange(settings.rounds))[0][0]

        first = ValueNetwork(len(self.graph.states), settings.sides, settings.width, nnx.Rngs(key))
        return jax.block_until_ready(run(first))

    def replay(self, network: ValueNetwork) -> Iterator[tuple[Any, ...]]:
        """Draws many of the agent's policies, and gives their solved subgames in batches."""
        settings, key = self.settings, jax.random.key(self.settings.seed + 1)
        first = np.full(settings.policies, ""), np.tile(self.graph.prior, (settings.policies, 1, 1))
        waiting = defaultdict(list, {0: [first]})
        for state in self.starts:
            all_lines, all_ranges = map(np.concatenate, zip(*waiting.pop(state), strict=True))
            # What a policy does after a line that both its players avoid cannot matter.
            rows = np.flatnonzero(all_ranges.any((1, 2)))
            for start in range(0, len(rows), AT_ONCE):
                batch, (key, part) = rows[start : start + AT_ONCE], jax.random.split(key)
                lines, ranges = all_lines[batch], all_ranges[batch]
                beliefs = normalise(all_ranges[np.resize(batch, AT_ONCE)])  # one size, one program
                options = {"iterations": settings.play_iterations, "key": part}
                solved = jax.device_get(self.solve(network, state, beliefs, **options))
                yield lines, ranges, solved
                for leaf, moves in enumerate(solved.leaf_lines):
                    reached = solved.leaf_ranges[: len(batch), leaf] * ranges.sum(-1, keepdims=True)
                    waiting[solved.leaf_states[0, leaf]].append((lines + f" {moves}", reached))

    def policy(self, network: ValueNetwork) -> Callable[[int, str, Sequence[str]], Any]:
        """The mean of those policies, each weighted by its own chance of the line."""
        played: dict[str, Any] = defaultdict(float)  # by line: [actions, dice]
        for lines, ranges, solved in self.replay(network):
            for decision, moves in enumerate(solved.lines):
                strategies = solved.sampled_strategy[:, decision, solved.legal[0, decision]]
                weighted = ranges[:, solved.players[0, decision], None] * strategies[: len(lines)]
                for line in np.unique(lines):
                    played[f"{line} {moves}".strip()] += weighted[lines == line].sum(0, dtype=float)

        def play(player: int, infoset: str, actions: Sequence[str]) -> Any:
            die, _, line = infoset.partition(" | ")
            weights = played[line] + np.full((len(actions), self.settings.sides), 1e-30)
            weights = weights[:, self.graph.private_states[player].index(die)]
            return weights / weights.sum()

        return play


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    for name, default in Settings._field_defaults.items():
        parser.add_argument(f"--{name.replace('_', '-')}", type=type(default), default=default)
    rebel, started = Rebel(Settings(**vars(parser.parse_args()))), time.perf_counter()
    network = rebel.train()
    print(f"Trained in {time.perf_counter() - started:.0f} s")
    exploitability = tcfr.evaluate(rebel.game, rebel.policy(network)).exploitability
    print(f"Exploitability {exploitability:.4f}, after {time.perf_counter() - started:.0f} s")


if __name__ == "__main__":
    main()
