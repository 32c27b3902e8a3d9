"""The abstraction of whole hands: a betting tree, and buckets on every street."""

from functools import cached_property
from typing import Any

import numpy as np

from tcfr.cfr.hardware import is_forecast
from tcfr.errors import GameError
from tcfr.form.layout import Indices
from tcfr.form.simulated import SimulatedGame
from tcfr_abstraction.abstractions import Abstraction
from tcfr_abstraction.cards.boards import boards_from
from tcfr_abstraction.cards.buckets import CardBuckets, bucket_counts
from tcfr_abstraction.hands.tabulation import (
    TabulatedGame,
    Tabulation,
    blank_pool,
    dealt_pool,
    first_rows,
)
from tcfr_abstraction.hands.tree_game import TreeGame
from tcfr_abstraction.settings import SOLVING_KEYS, BlueprintSettings
from tcfr_abstraction.sizes import SIZE_KEYS, usual_rules
from tcfr_games.holdem.heads_up import HeadsUp
from tcfr_games.holdem.tree import Added, betting_tree

_BUCKETS = 50
_DEALS = 2**22
_KEYS = *SIZE_KEYS, "buckets", "deals", "refinement", "gadget", "seconds", *SOLVING_KEYS


class HandsAbstraction(Abstraction):
    abstract: TabulatedGame
    is_lifted = False

    def __init__(
        self, game: SimulatedGame, solver: BlueprintSettings, added: Added = frozenset()
    ) -> None:
        solver.refuse_all_but(_KEYS, "whole hands of hold'em")
        super().__init__(game, solver)
        self.holdem: HeadsUp = game.probe.simulator
        if len(set(self.holdem.stacks)) > 1:
            raise GameError("A blueprint needs equal stacks. Give both the smaller one.")
        solver.first_solved()
        self.real_rules, self.start = self.holdem.betting
        self.rules = solver.abstract_rules(
            self.real_rules, self.start, usual_rules(self.real_rules)
        )
        self.tree = betting_tree(self.rules, self.start, added)
        self._counts = bucket_counts(_BUCKETS, 0) | bucket_counts(solver.buckets or {}, 0)
        self._boards = boards_from(self.holdem.deck, ())
        preflop = len(np.unique(self._boards.lanes.min(0)))
        self.rows: Indices = first_rows(self.tree, self._counts | {0: preflop})
        self.abstract = TabulatedGame(self._tabulated, self.rules.stack, game.content_hash)
        self.details = {"lines": self.tree.num_lines}

    @cached_property
    def buckets(self) -> CardBuckets:
        found = CardBuckets(self._boards, self._counts, self.solver.seed, self.abstract.centres)
        self.abstract.centres = found.centres
        return found

    @property
    def about(self) -> dict[str, Any]:
        about = super().about
        about["solver"]["seed"] = self.solver.seed
        return about

    def pool(self) -> Any:
        if is_forecast():  # only its shape is compiled, and finding the buckets takes minutes
            return blank_pool(self.solver.deals or _DEALS)
        return dealt_pool(self.buckets, self.solver.deals or _DEALS, self.solver.seed)

    def _tabulated(self) -> TreeGame:
        nodes = Tabulation(self.tree)
        return nodes.game(nodes.subtree(0, self.rows)[0], int(self.rows[-1]), self.pool())
