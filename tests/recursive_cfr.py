"""Textbook CFR and best response by recursion over a `Game`: the oracle for the array solver."""

import math
from collections import defaultdict

import numpy as np

import tcfr


def matched(weights):
    positive = np.maximum(weights, 0)
    return (
        positive / positive.sum() if positive.sum() > 0 else np.full(len(weights), 1 / len(weights))
    )


def discount(t, exponent, offset=1.0):
    return float(exponent > 0) if math.isinf(exponent) else t**exponent / (t**exponent + offset)


def regrets_and_plan(game, strategy, player):
    """Counterfactual regrets, and own reach times strategy, at each of the player's infosets."""
    regrets, plan = defaultdict(float), {}

    def value(state, own, others):
        mover = game.player(state)
        if mover == tcfr.TERMINAL:
            return game.payoffs(state)[player]
        if mover == tcfr.CHANCE:
            moves = game.chance_outcomes(state)
        else:
            key = game.infoset(state)
            mix = strategy[mover, key]
            moves = list(zip(game.actions(state), mix, strict=True))
        if mover != player:
            return sum(p * value(game.next_state(state, a), own, others * p) for a, p in moves)
        values = np.array([value(game.next_state(state, a), own * p, others) for a, p in moves])
        regrets[mover, key] += others * (values - mix @ values)
        plan[mover, key] = own * mix
        return mix @ values

    return value(game.initial_state(), 1.0, 1.0), regrets, plan


def iterate(game, variant, t, regrets, averages, weights):
    """Iteration t, in place, on tables keyed by (player, infoset). Each variant is spelt out."""
    before = {key: matched(row) for key, row in weights.items()}
    for player in range(game.num_players):
        strategy = (
            {k: matched(row) for k, row in weights.items()} if variant.alternating else before
        )
        _, instant, plan = regrets_and_plan(game, strategy, player)
        for key, r in instant.items():
            old = regrets[key]
            match variant.name:
                case "cfr":
                    new = q = old + r
                case "cfr+":
                    new = q = np.maximum(old + r, 0)
                case "linear":
                    new = q = (old * (t - 1) + t * r) / t
                case "dcfr":
                    factors = discount(t - 1, variant.alpha), discount(t - 1, variant.beta)
                    new = q = old * np.where(old > 0, *factors) + r
                case "dcfr+":
                    new = q = np.maximum(old * discount(t - 1, variant.alpha, 1.5) + r, 0)
                case "pcfr+":
                    new = np.maximum(old + r, 0)
                    q = new + r
                case "pdcfr+":
                    new = np.maximum(old * discount(t - 1, variant.alpha) + r, 0)
                    q = new * discount(t, variant.alpha) + r
            regrets[key], weights[key] = new, q
            averages[key] = averages[key] * ((t - 1) / t) ** variant.gamma + plan[key]


def best_response_value(game, strategy, player):
    """Follows all the histories that the player cannot tell apart together."""

    def value(weighted_states):
        total, waiting, pending = 0.0, defaultdict(list), list(weighted_states)
        while pending:
            state, weight = pending.pop()
            mover = game.player(state)
            if mover == tcfr.TERMINAL:
                total += weight * game.payoffs(state)[player]
            elif mover == player:
                waiting[game.infoset(state)].append((state, weight))
            else:
                moves = (
                    game.chance_outcomes(state)
                    if mover == tcfr.CHANCE
                    else zip(game.actions(state), strategy[mover, game.infoset(state)], strict=True)
                )
                pending += [(game.next_state(state, a), weight * p) for a, p in moves]
        for states in waiting.values():
            total += max(
                value([(game.next_state(state, action), weight) for state, weight in states])
                for action in game.actions(states[0][0])
            )
        return total

    return value([(game.initial_state(), 1.0)])


def by_name(game, tables):
    """A loaded game's `[player][stage]` tables, keyed as above."""
    return {
        (player, key): np.array(game.names.weights(tables, player, key)[1])
        for player in range(game.num_players)
        for key in game.names.infosets(player)
    }
