"""The newer rules as their papers give them, an infoset at a time: oracles for the array solver."""

from collections import defaultdict

import numpy as np

import tcfr
from tests.recursive_cfr import discount, matched


def feedback(game, strategy, player, bonus=None):
    """By infoset: each action's counterfactual value, the own reach and the others' reach."""
    values, own_reach, others_reach, parents = defaultdict(float), {}, defaultdict(float), {}

    def value(state, own, others, last):
        mover = game.player(state)
        if mover == tcfr.TERMINAL:
            return game.payoffs(state)[player]
        key = mover, game.infoset(state) if mover >= 0 else None
        moves = (
            game.chance_outcomes(state)
            if mover == tcfr.CHANCE
            else list(
                zip(game.actions(state), strategy(key, len(game.actions(state))), strict=True)
            )
        )
        if mover != player:
            return sum(
                p * value(game.next_state(state, a), own, others * p, last) for a, p in moves
            )
        own_reach[key], parents[key] = own, last
        children = [(game.next_state(state, a), own * p) for a, p in moves]
        after = np.array([value(*child, others, (key, i)) for i, child in enumerate(children)])
        values[key] += others * after
        others_reach[key] += others
        return after @ [p for _, p in moves]

    value(game.initial_state(), 1.0, 1.0, None)
    for key in values if bonus else ():
        extra = bonus(key, own_reach[key] * strategy(key, len(values[key])))
        values[key] = values[key] + extra
        while parents[key]:  # and so to every decision above
            share = strategy(key, len(values[key])) @ extra
            key, action = parents[key]
            extra = share * np.eye(len(values[key]))[action]
            values[key] = values[key] + extra
    return values, own_reach, others_reach


def softmax(logits):
    return matched(np.exp(logits - logits.max()))


def update(rule, t, kept, mix, values, others):
    """An infoset's next strategy. `kept` is changed in place."""
    r, old = values - mix @ values, kept["R"]
    match rule.name:
        case "hs-dcfr":
            n = min(t - 1, rule.horizon) / rule.horizon
            factors = (discount(t - 1, 1 + 3 * n), discount(t - 1, -1 - 2 * n)) if t > 1 else (1, 1)
            kept["R"] = old * np.where(old > 0, *factors) + r
            return matched(kept["R"])
        case "hs-pcfr+" | "sapcfr+":
            kept["R"] = np.maximum(old + r, 0)
            return matched(kept["R"] + r / (3 if rule.name == "sapcfr+" else 1))
        case "apcfr+":
            kept["R"] = np.maximum(old + r, 0)
            kept["A"] += np.sum((r - kept["r"]) ** 2)
            kept["B"] += np.sum((kept["R"] - old) ** 2)
            kept["r"], ratio = r, kept["A"] / kept["B"] if kept["B"] else 0
            return matched(kept["R"] + r / (1 + min(np.sqrt(ratio), rule.max_asymmetry)))
        case "rtcfr+":
            kept["R"] = np.maximum(old + values - matched(old + 0 * r) @ values, 0)
            least = rule.perturbation / 2 ** (t // rule.period)
            return (1 - least * len(r)) * matched(kept["R"]) + least
        case "hedge" | "optimistic-hedge":
            kept["R"] = old + values
            return softmax(rule.eta * (kept["R"] + values * (rule.name != "hedge")))
        case "mmd":
            q = values / others if others else 0 * values
            return matched((mix * np.exp(rule.eta * q)) ** (1 / (1 + rule.eta * rule.temperature)))


def solve(game, rule, iterations):
    """The average and the last strategy, keyed by (player, infoset)."""
    current, averages, references = {}, defaultdict(float), {}
    kept = defaultdict(lambda: defaultdict(float))
    for t in range(1, iterations + 1):
        before = dict(current)

        def strategy(key, count, before=before):
            return (current if rule.alternating else before).get(key, np.full(count, 1 / count))

        def bonus(key, plan, t=t):
            if t == 1 or t % rule.period == 0:
                references[key] = plan
            return rule.mu * (references[key] - plan)

        gamma = (
            rule.gamma - 5 * min((t - 1) / rule.horizon, 1) if "hs-" in rule.name else rule.gamma
        )
        for player in range(game.num_players):
            values, own, others = feedback(game, strategy, player, rule.name == "rtcfr+" and bonus)
            for key, row in values.items():
                mix = strategy(key, len(row))
                averages[key] = averages[key] * ((t - 1) / t) ** gamma + own[key] * mix
                current[key] = update(rule, t, kept[key], mix, row, others[key])
    return {key: matched(row) for key, row in averages.items()}, current
