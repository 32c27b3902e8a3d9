"""Kuhn poker written as a simulator, as a user would write one."""

import jax.numpy as jnp

import tcfr


class KuhnSimulator:
    """A state is the two cards, and the betting as the bits after a leading 1."""

    num_players, num_actions, max_depth = 2, 2, 5

    def initial_state(self):
        return {"cards": jnp.full(2, -1), "line": 1}

    def player(self, state):
        movers = jnp.array([0, 0, 1, 1, tcfr.TERMINAL, 0] + [tcfr.TERMINAL] * 6)
        return jnp.where(state["cards"][1] < 0, tcfr.CHANCE, movers[state["line"]])

    def legal_actions(self, state):
        return jnp.ones(2, bool)

    def chance_probabilities(self, state):
        left = jnp.arange(3) != state["cards"][0]
        return left / left.sum()

    def step(self, state, action):
        cards, deals = state["cards"], self.player(state) == tcfr.CHANCE
        return {
            "cards": jnp.where(deals, cards.at[(cards[0] >= 0).astype(int)].set(action), cards),
            "line": jnp.where(deals, 1, 2 * state["line"] + action),
        }

    def payoffs(self, state):
        line, sign = state["line"], jnp.sign(state["cards"][0] - state["cards"][1])
        won = jnp.select([line == 4, line == 6, line == 10], [sign, 1, -1], 2 * sign)
        return jnp.array([won, -won])

    def observation(self, state):
        return jnp.array([state["cards"][self.player(state)], state["line"]])

    def infoset_key(self, state):
        return self.observation(state).astype(jnp.uint32)

    def infoset_name(self, state):
        line = bin(state["line"])[3:]
        return f"{'JQK'[state['cards'][len(line) % 2]]} {line}".strip()
