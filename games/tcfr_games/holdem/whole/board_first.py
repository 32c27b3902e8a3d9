"""Heads-up poker in which board cards are dealt before the first round of betting."""

from functools import cached_property
from typing import Any

from tcfr.cfr.evaluation import ResponseOptions
from tcfr.errors import ConfigError
from tcfr.form.compiled import CompiledGame, HostTables, LoadedGame, digest
from tcfr.form.enumerated import EnumeratedGame
from tcfr.game.walk import Limits, walk
from tcfr_games.holdem.betting.rules import DEAL
from tcfr_games.holdem.betting.tree import BettingNode, BettingTree, betting_tree
from tcfr_games.holdem.cards.suits import IDENTITY
from tcfr_games.holdem.simulator.rules import Holdem
from tcfr_games.holdem.whole import counting
from tcfr_games.holdem.whole.game import WholeGame
from tcfr_games.holdem.whole.names import WholeHands
from tcfr_games.holdem.whole.ring import RingPoker


class BoardFirstGame(WholeGame):
    """Its first stage is that deal alone. `simulator` gives the betting, and lacks the deal."""

    how_to_shrink = "Use a smaller deck, shorter stacks or fewer sizes"

    def __init__(self, simulator: Holdem, rules: RingPoker) -> None:
        super().__init__(simulator, rules=rules)
        self.num_stages += 1

    @cached_property
    def names(self) -> WholeHands:  # type: ignore[override]
        first, *later = (
            node._replace(parent=node.parent + 1, stage=node.stage + 1)
            for node in betting_tree(*self.simulator.betting).nodes
        )
        deal = BettingNode(-1, "", DEAL, 0, first.matched)
        tree = BettingTree((deal, first._replace(action="/"), *later))
        return WholeHands.of(
            self.rules.deck, tree, self.group, self.rules.hole_cards, self.rules.board_cards
        )

    @cached_property
    def content_hash(self) -> str:
        return digest([super().content_hash, self.rules.board_cards])

    @cached_property
    def _counts(self) -> tuple[counting.TreeCounts, list[int], list[int]]:
        tree, rules = counting.tree_counts(*self.simulator.betting), self.rules
        return (
            tree._replace(sequences=[0, *tree.sequences]),
            counting.board_counts(rules.deck, self.group, rules.board_cards, ()),
            counting.live_hands(rules.deck, rules.hole_cards, rules.board_cards),
        )

    @cached_property
    def _histories(self) -> LoadedGame:
        if self.rules.num_nodes > Limits().max_nodes:
            raise ConfigError(
                f"{self.name} has too many deals to list, so only the exact solver takes it."
            )
        return EnumeratedGame(self.rules, walk(self.rules, Limits()))

    def without_isomorphism(self) -> WholeGame:
        game = self.as_this_game(BoardFirstGame(self.simulator, self.rules))
        game.group = (IDENTITY,)
        game.exact_form()
        return game if self.group[1:] else self

    def tables_of(self, policy: object) -> HostTables | None:
        return CompiledGame.tables_of(self, policy)

    def is_quick_for(self, policy: object) -> bool:
        return True

    def streamed(self, policy: object, options: ResponseOptions) -> None:
        if options.flops is not None or options.out is not None:
            raise ConfigError(
                f"{self.name} begins with a board, so it takes neither flops nor out."
            )

    def details(self, averages: HostTables) -> dict[str, Any]:
        return {"lines": self.names.tree.num_lines}
