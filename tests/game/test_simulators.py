import jax
import jax.numpy as jnp
import numpy as np
import pytest

import tcfr
from tests.simulators import KuhnSimulator
from tests.trees import random_game


@pytest.mark.parametrize("players", [1, 2, 3])
def test_an_enumerated_games_simulator_is_that_game(players):
    rules = random_game(players + 3, players, constant_sum=False)
    simulator = tcfr.load_simulator(rules)
    names = "player", "legal_actions", "chance_probabilities", "payoffs", "infoset_key"
    look = jax.jit(lambda state: [getattr(simulator, name)(state) for name in names])
    step, keys = jax.jit(simulator.step), {}

    def compare(node, state):
        player, legal, chances, payoffs, key = jax.device_get(look(state))
        player = int(player)
        assert player == rules.player(node)
        if player == tcfr.TERMINAL:
            assert payoffs == pytest.approx(rules.payoffs(node), abs=1e-5)
            return
        if player == tcfr.CHANCE:
            wanted = [probability for _, probability in rules.chance_outcomes(node)]
            assert chances == pytest.approx(wanted + [0] * (len(chances) - len(wanted)), abs=1e-6)
        else:
            assert np.flatnonzero(legal).tolist() == list(range(len(node.children)))
            assert keys.setdefault(tuple(key.tolist()), (player, node.label)) == (
                player,
                node.label,
            )
        for number, child in enumerate(node.children.values()):
            compare(child, step(state, number))

    compare(rules.root, simulator.initial_state())
    assert len(keys) == len(set(keys.values())) == simulator.num_infosets
    tcfr.check_simulator(simulator, playouts=300)


def broken(**changes):
    return type("Broken", (KuhnSimulator,), changes)()


def key_of(function):
    return lambda self, state: jnp.array(function(self, state)).astype(jnp.uint32)


FAULTS = {
    "imperfect recall": {
        "infoset_key": key_of(lambda s, x: s.observation(x) * jnp.array([x["line"] != 5, 1]))
    },
    "holds something hidden": {
        "infoset_key": key_of(lambda s, x: [x["cards"] @ jnp.array([3, 1]), x["line"]])
    },
    "Put the player into the key": {"infoset_key": key_of(lambda s, x: [0, 0])},
    "other legal actions": {"legal_actions": lambda s, x: jnp.array([True, x["cards"][1] > 0])},
    "no legal action": {"legal_actions": lambda s, x: jnp.zeros(2, bool)},
    r"moves \[\]: the chance probabilities sum to 3": {
        "chance_probabilities": lambda s, x: jnp.ones(3)
    },
    "past max_depth": {"max_depth": 4},
    "must be finite": {"payoffs": lambda s, x: jnp.array([jnp.nan, 0])},
    "num_players numbers": {"payoffs": lambda s, x: 1.0},
    "keep the state's structure": {"step": lambda s, x, a: x | {"line": x["line"] / 2}},
    "in the place of `if`": {"player": lambda s, x: 0 if x["line"] else 1},
    "sample_chance gave": {"sample_chance": lambda s, x, u: 0},
    "for n under 4": {"num_infosets": 4},
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_broken_simulator_is_refused_with_the_rule(message):
    with pytest.raises(tcfr.GameError, match=message):
        tcfr.check_simulator(broken(**FAULTS[message]), playouts=200)


def test_a_simulator_that_lacks_a_method_is_told_which():
    class Partial(tcfr.Simulator):
        num_players = num_actions = max_depth = 2

    with pytest.raises(tcfr.GameError, match="lacks initial_state, player"):
        tcfr.load_game(Partial())
