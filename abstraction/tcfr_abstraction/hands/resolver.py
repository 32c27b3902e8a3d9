"""Solve the agent's subgames, all of a street padded to one shape so that none needs compiling."""

from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from tcfr.cfr.batches import Shape
from tcfr.cfr.hardware import find_hardware
from tcfr.form.layout import (
    covering,
)
from tcfr.runs.settings import SolverSettings
from tcfr.subgame.batch import solve_all
from tcfr.subgame.gadgets import Gadget, gadget_game
from tcfr_abstraction.nesting import appraised
from tcfr_games.holdem.appraisal import Appraisal, Arrival
from tcfr_games.holdem.betting import Betting
from tcfr_games.holdem.cards import NUM_CARDS, NUM_HANDS, Cards, hands_without
from tcfr_games.holdem.footprint import SpotSizes
from tcfr_games.holdem.game import MOST_PLACES, HoldemGame
from tcfr_games.holdem.spot import Spot
from tcfr_games.holdem.subgames import SpotEntrance, seen_by, subgame_of
from tcfr_games.holdem.suits import IDENTITY
from tcfr_games.holdem.tree import BettingTree, betting_tree
from tcfr_games.holdem.wagers import Rules

_POTS = 48  # whose trees the shape is made to fit


@lru_cache(maxsize=8)
def _shapes(deck: Cards, rules: Rules) -> dict[int, SpotSizes]:
    """By the streets that are left. All resolvers of one abstraction share them."""
    return {}


class Resolver:
    def __init__(self, deck: Cards, rules: Rules, gadget: Gadget, solver: SolverSettings) -> None:
        self._deck, self._rules, self._gadget, self._solver = deck, rules, gadget, solver
        self._hardware, self._sizes = find_hardware(), _shapes(deck, rules)
        self._prepared: set[int] = set()

    def tree(self, root: Betting, hero: int) -> BettingTree:
        return seen_by(betting_tree(self._rules, root), hero)

    def spot(self, board: Cards) -> Spot:
        """What `subgame_of` needs to know of the game around a subgame."""
        undealt, stack = tuple(card for card in self._deck if card not in board), self._rules.stack
        return Spot(board, undealt, 0, stack, 0, None, (), (), BettingTree(()), (), (IDENTITY,))

    def everything(self, board: Cards) -> Any:
        """`[1326]`: one for each hand that can be held."""
        return 1.0 * hands_without({*board, *set(range(NUM_CARDS)) - set(self._deck)})

    def sizes(self, game: HoldemGame) -> SpotSizes:
        """The street's shape. It grows for the rare subgame that does not fit."""
        stages, platform = game.num_stages, self._hardware.platform
        self._sizes[stages] = covering([self._sizes.get(stages, MOST_PLACES), game.sizes(platform)])
        return game.divided(self._sizes[stages], len(self._devices(stages)))

    def _devices(self, stages: int) -> tuple[Any, ...]:
        return self._hardware.crew(len(self._deck) - 4 if stages > 1 else 1)

    def prepare(self, street: int) -> None:
        """Settle a street's shape, and compile its programs."""
        if street in self._prepared:
            return
        board, rules = self._deck[: street + 2], self._rules
        every = self.everything(board)
        if len(rules.streets) - street not in self._sizes:
            few = every * (np.cumsum(every) <= len(self._deck))
            for tree in self._likely_trees(street):
                if game := subgame_of(self.spot(board), (), tree, few, few):
                    self.sizes(game)
        arrival = Arrival(every, every, every, np.zeros(NUM_HANDS))
        self.solve(board, Betting(0, street, rules.min_bet), 0, arrival, np.zeros(NUM_HANDS), 0)
        self._prepared.add(street)

    def _likely_trees(self, street: int) -> list[BettingTree]:
        """One of each outline, over pots from the least to the greatest."""
        pots = np.geomspace(self._rules.min_bet, self._rules.stack - 1, _POTS).astype(int).tolist()
        roots = (Betting(0, street, pot, oop_called=led) for pot in pots for led in (False, True))
        trees = (self.tree(root, hero) for root in roots for hero in (0, 1))
        return list({tuple(node.kind for node in tree.nodes): tree for tree in trees}.values())

    def solve(
        self, board: Cards, root: Betting, hero: int, arrival: Arrival, values: Any, deadline: float
    ) -> Appraisal:
        entrance = SpotEntrance(
            self.spot(board), 0, (), hero, self.tree(root, hero), arrival, values
        )
        game = gadget_game(entrance, self._gadget)
        if game is None:  # the opponent has done what the blueprint never would
            entrance = replace(entrance, arrival=arrival._replace(reach=np.ones(NUM_HANDS)))
            game = gadget_game(entrance, self._gadget)
        assert game is not None
        inner: Any = getattr(game, "subgame", game)
        shape, solver = Shape(self.sizes(inner), self._devices(inner.num_stages)), self._solver
        (solved,) = solve_all([game], solver, self._hardware, shape=shape, deadline=deadline)
        seen = appraised(entrance, self._gadget, game, solved, solver.dtype)
        seen.keep_first_street()
        return seen
