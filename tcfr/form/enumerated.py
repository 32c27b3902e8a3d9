"""Compile a game by visiting every history."""

from typing import Any

import numpy as np

from tcfr.form.compiled import InfosetNames
from tcfr.form.decisions import DecisionTree
from tcfr.form.layout import Indices
from tcfr.form.sequence_form import SequenceForm
from tcfr.game.protocol import Game
from tcfr.game.walk import GameTree


class EnumeratedGame(SequenceForm):
    """A game whose every history was visited."""

    def __init__(self, rules: Game[Any], tree: GameTree) -> None:
        self.rules = rules
        self.num_players = len(tree.decisions)
        self.visits, self.payoffs = tree.visits, tree.payoffs
        self.trees = []
        self.renumbered: list[Indices] = []  # per player: the canonical number of each sequence met
        keys, actions, columns = [], [], []
        for player, met in enumerate(tree.decisions):
            counts = [len(names) for names in met.actions]
            decisions, order, renumber = DecisionTree.in_canonical_order(
                counts, met.parent, met.depth
            )
            self.trees.append(decisions)
            self.renumbered.append(renumber)
            keys.append([met.keys[index] for index in order])
            actions.append([met.actions[index] for index in order])
            columns.append(renumber[tree.sequences[:, player]])
        self.names = InfosetNames(keys, actions)
        self._counts = {"nodes": tree.nodes, "terminals": len(tree.chance), "depth": tree.depth}

        possible = tree.payoffs[tree.chance > 0]
        # Payoffs all on one side of zero are moved to touch it: 1e6 + x would drown x in float32.
        self.offsets = np.clip(0, possible.min(axis=0), possible.max(axis=0))
        self.largest_payoff = float(np.abs(possible).max())
        # Each terminal has its own margin, so that one huge payoff hides nothing at the others.
        sums, spread = possible.sum(axis=1), np.abs(possible - self.offsets).max(axis=1)
        self._spreads = (
            float(spread.max()),
            float(np.median(spread[spread > 0]) if spread.any() else 0),
        )
        rounding = 1e-9 * spread + 1e-14 * np.abs(possible).max(axis=1)
        rounding += min(1e-14 * self.largest_payoff, 1e-9 * spread[spread > 0].min(initial=np.inf))
        self.payoff_sum = float(sums[np.argmin(rounding)])  # if it is constant
        self.constant_sum = bool((sums - rounding).max() <= (sums + rounding).min())

        if self.has_exploitability:  # docs/solving.md has the comparison
            self.default_variant = {"name": "pcfr+"}

        weights = (tree.payoffs - self.offsets) * tree.chance[:, None]
        self.set_terminals(np.stack(columns, axis=1), weights)

    @property
    def payoff_scale(self) -> float:
        return self._spreads[0]

    @property
    def typical_payoff(self) -> float:
        return self._spreads[1]

    def facts(self) -> dict[str, Any]:
        return self._counts | super().facts()
