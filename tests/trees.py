"""Games written out as trees, by hand or at random."""

import random
from typing import NamedTuple

import tcfr


class Node(NamedTuple):
    player: int
    label: object  # an infoset key, chance's probabilities, or payoffs
    children: dict


def end(*payoffs):
    return Node(tcfr.TERMINAL, payoffs, {})


def move(player, key, **children):
    return Node(player, key, children)


def chance(**outcomes):
    probabilities = [(name, p) for name, (p, _) in outcomes.items()]
    return Node(tcfr.CHANCE, probabilities, {name: node for name, (_, node) in outcomes.items()})


class TreeGame:
    def __init__(self, root, players=2):
        self.root, self.num_players = root, players

    def initial_state(self):
        return self.root

    def player(self, node):
        return node.player

    def actions(self, node):
        return list(node.children)

    def next_state(self, node, action):
        return node.children[action]

    def infoset(self, node):
        return node.label

    chance_outcomes = payoffs = infoset


def random_game(seed, players=2, constant_sum=True, depth=5):
    """Each move is seen by a random set of players, so infosets span depths and keys are shared."""
    generator = random.Random(seed)
    widths = {}

    def grow(seen, left):
        if left == 0 or (left < depth - 1 and generator.random() < 0.15):
            payoffs = [generator.uniform(-3, 3) for _ in range(players)]
            if constant_sum:
                payoffs[-1] = 1.5 - sum(payoffs[:-1])
            return end(*payoffs)
        player = generator.randrange(-1, players)
        key = seen[player]
        width = generator.randint(2, 3)
        if player != tcfr.CHANCE:
            width = widths.setdefault((player, key), generator.choice([1, 2, 2, 2, 3, 4]))
        watching = [generator.random() < 0.4 for _ in range(players)]
        children = {}
        for action in "abcd"[:width]:
            after = [
                f"{old}[{action}]" if other == player else old + action * watching[other]
                for other, old in enumerate(seen)
            ]
            children[action] = grow(after, left - 1)
        if player != tcfr.CHANCE:
            return Node(player, key, children)
        weights = [generator.random() for _ in children]
        odds = [(name, w / sum(weights)) for name, w in zip(children, weights, strict=True)]
        return Node(player, odds, children)

    return TreeGame(grow([""] * players, depth), players)


class Ladder(tcfr.Game):
    """Two players take turns to stop or go on. Only the last rung pays, and pays player 0."""

    num_players = 2

    def __init__(self, rungs):
        self.rungs = rungs

    def initial_state(self):
        return 0, False

    def player(self, state):
        return tcfr.TERMINAL if state[1] or state[0] == self.rungs else state[0] % 2

    def actions(self, state):
        return "stop", "go"

    def next_state(self, state, action):
        return state[0] + (action == "go"), action == "stop"

    def infoset(self, state):
        return str(state[0])

    def payoffs(self, state):
        # Whoever stops loses 2, so both go on to the end.
        won = 1 if not state[1] else 2 if state[0] % 2 else -2
        return won, -won
