"""Whole hands as a compiled game. Nothing is built until it is wanted, so it may be any size."""

import math
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import psutil

from tcfr.backends.cpu.tables import in_runs
from tcfr.cfr.evaluation import Evaluation, ResponseOptions
from tcfr.cfr.policy import Policy
from tcfr.errors import ConfigError, GameError, TooLargeError
from tcfr.form.compiled import CompiledGame, HostTables, LoadedGame, digest
from tcfr.form.enumerated import EnumeratedGame
from tcfr.form.layout import Floats
from tcfr.game.protocol import Game
from tcfr.game.walk import Limits, walk
from tcfr.mccfr.play import Strategy
from tcfr.mccfr.simulation import simulation_of
from tcfr.runtime.memory import show_bytes
from tcfr.simulators.unfolding import simulated
from tcfr_games.holdem.betting.tree import MAX_NODES, betting_tree
from tcfr_games.holdem.betting.wagers import parse_sizes
from tcfr_games.holdem.cards.suits import IDENTITY
from tcfr_games.holdem.simulator.rules import Holdem
from tcfr_games.holdem.spot.card_game import CardGame
from tcfr_games.holdem.whole import counting
from tcfr_games.holdem.whole.asking import playing, reader_of, tables_by
from tcfr_games.holdem.whole.flops import deck_symmetries, parse_flops
from tcfr_games.holdem.whole.names import WholeHands
from tcfr_games.holdem.whole.response import BoardStream
from tcfr_games.holdem.whole.ring import RingPoker

_DEFAULT_VARIANT = {"name": "dcfr", "alpha": 1.5, "beta": 0.0, "gamma": 4.0}
_FEW_SIZES = "100%,a"
_USUAL_WIN = 20  # big blinds: larger wagers are too rare to decide the rounding
_SMALL_TABLES = 2e6  # entries, with every board apart, that are quicker than streaming
_ENUMERATED_NODES = 1e6  # the most histories that are walked, where a simulator would serve


class WholeGame(CardGame):
    """Heads-up poker by the rules of `simulator`.

    Args:
      sampled: the same game, if it has been loaded as a simulator.
      flops: as `parse_flops` takes them.
      rules: the same game history by history, if it has rules of its own.
    """

    constant_sum = True
    _stream: tuple[object, BoardStream] | None = None
    default_variant = _DEFAULT_VARIANT
    how_to_shrink = (
        "Use a smaller deck, shorter stacks, fewer sizes or a list of flops. Or solve it with "
        "sampling = 'external' (--sampling external), and grade a policy with tcfr.evaluate"
    )

    def __init__(
        self,
        simulator: Holdem,
        sampled: LoadedGame | None = None,
        flops: object = None,
        rules: Game[Any] | RingPoker | None = None,
        in_words: bool = False,
    ) -> None:
        self.simulator, self._sampled, self._in_words = simulator, sampled, in_words
        self.rules: Any = rules or RingPoker.heads_up(simulator)
        self.num_stages, self.offsets = simulator.num_rounds, np.zeros(2)
        self.largest_payoff, self.group = min(simulator.stacks), deck_symmetries(simulator.deck)
        if flops is not None and not any(simulator.deal_sizes[:1]):
            raise GameError("flops is set, but this game deals no flop.")
        self.flops = (
            () if flops is None else parse_flops(flops, simulator.deck, simulator.deal_sizes[0])
        )

    @cached_property
    def names(self) -> WholeHands:  # type: ignore[override]
        game, tree = self.simulator, betting_tree(*self.simulator.betting)
        # A listed flop may hold a player's card. Every end of a hand must be weighed by that alike.
        tree = tree.with_folds_dealt() if self.flops else tree
        others = game.deal_sizes, self.flops, self._in_words
        return WholeHands.of(game.deck, tree, self.group, game.hole_cards, *others)

    @cached_property
    def _opposing(self) -> list[Floats]:  # type: ignore[override]
        held, cards = self.simulator.hole_cards, len(self.simulator.deck)
        return [np.full(math.comb(cards, held), float(math.comb(cards - held, held)))] * 2

    @property
    def note(self) -> str | None:
        if not self.flops:
            return None
        total = math.comb(len(self.simulator.deck), self.simulator.deal_sizes[0])
        return f"A weighted list of {len(self.flops):,} stands for all {total:,} flops."

    @property
    def payoff_scale(self) -> float:
        return min(self.largest_payoff, _USUAL_WIN * self.simulator.big_blind)

    @cached_property
    def content_hash(self) -> str:
        game, (rules, start) = self.simulator, self.simulator.betting
        sizes = [[[unit, str(n)] for unit, n, _ in street.bets[0]] for street in rules.streets]
        cards = game.deck, game.hole_cards, game.deal_sizes, self.flops, self.group
        chips = game.stacks, start.totals, game.ante, game.most_wagers, game.first_players
        return digest([cards, chips, sizes, rules.any_amount, game.is_limit, self._in_words])

    @cached_property
    def _counts(self) -> tuple[counting.TreeCounts, list[int], list[int]]:
        game = self.simulator
        return (
            counting.tree_counts(*game.betting),
            counting.board_counts(game.deck, self.group, game.deal_sizes, self.flops),
            counting.live_hands(game.deck, game.hole_cards, game.deal_sizes),
        )

    def facts(self) -> dict[str, Any]:
        tree, boards, hands = self._counts
        if not tree.is_whole:
            return {"combos": [hands[0]] * 2, "boards": boards}
        regrets = hands[0] * sum(map(math.prod, zip(tree.sequences, boards, strict=True)))
        return {"combos": [hands[0]] * 2, "lines": tree.lines, "boards": boards, "regrets": regrets}

    def exact_form(self) -> CompiledGame:
        """A game that could never fit is refused before its boards are listed."""
        tree, boards, hands = self._counts
        advice = self.how_to_shrink
        if not tree.is_whole and self.simulator.sizes is None:
            few = replace(
                self.simulator, sizes=(parse_sizes(_FEW_SIZES, "sizes"),) * self.num_stages
            )
            tree = counting.tree_counts(*few.betting)._replace(is_whole=False)
            advice = (
                f"Any amount may be wagered, so list some, as in sizes = '{_FEW_SIZES}'. {advice}"
            )
        streets = zip(tree.sequences, boards, map(in_runs, hands), strict=True)
        needed, total = 8 * sum(map(math.prod, streets)), psutil.virtual_memory().total
        if needed / 2 > total:
            raise TooLargeError(
                f"{self.name} is too large to solve exactly: it needs "
                f"{'more than ' * (not tree.is_whole)}{show_bytes(needed)} of memory, or half of "
                f"that with compress, and this machine has {show_bytes(total)}. {advice}."
            )
        self._check_tree()
        return self

    @property
    def _can_grow_tree(self) -> bool:
        tree = self._counts[0]
        return tree.is_whole and sum(tree.sequences) <= MAX_NODES

    def _check_tree(self) -> None:
        if not self._can_grow_tree:
            raise TooLargeError(
                f"{self.name} is too large to solve exactly: its betting tree has more than "
                f"{MAX_NODES:,} nodes, before any card is dealt. {self.how_to_shrink}."
            )

    @cached_property
    def _histories(self) -> LoadedGame:
        tree, _, hands = self._counts
        game, deals = self.simulator, hands[0] * float(self._opposing[0][0])
        boards = counting.board_counts(
            game.deck[2 * game.hole_cards :], (IDENTITY,), game.deal_sizes, ()
        )
        nodes = deals * sum(map(math.prod, zip(tree.sequences, boards, strict=True)))
        if self._in_words or (tree.is_whole and nodes <= _ENUMERATED_NODES):
            return EnumeratedGame(self.rules, walk(self.rules, Limits()))
        return simulated(game, Limits(), self)

    def history_form(self) -> LoadedGame:
        if self.flops:
            raise GameError("flops is for the exact solver. Leave it out to sample or play hands.")
        return self._sampled or self.as_this_game(self._histories)

    def without_isomorphism(self) -> "WholeGame":
        if len(self.group) == 1:
            return self
        game = WholeGame(self.simulator, self._sampled, None, self.rules, self._in_words)
        game.group, game.flops = (IDENTITY,), self.flops
        self.as_this_game(game).exact_form()
        return game

    def tables_of(self, policy: object) -> HostTables | None:
        if (tables := super().tables_of(policy)) is not None:
            return tables
        reader = reader_of(self, self.names, policy)
        return None if reader.is_own_table else tables_by(reader, self.names)

    def strategy_of(self, policy: Policy) -> Strategy | None:
        return playing(simulation_of(self), self.names, policy)

    def is_quick_for(self, policy: object) -> bool:
        return self._can_grow_tree and self._stream_of(policy).is_quick

    def streamed(self, policy: object, options: ResponseOptions) -> Evaluation | None:
        is_small = self.facts().get("regrets", math.inf) * len(self.group) <= _SMALL_TABLES
        is_asked = options.flops is not None or options.out is not None
        if is_asked and self.num_stages == 1:
            raise ConfigError(f"{self.name} deals no flop, so it takes neither flops nor out.")
        if self.num_stages == 1 or (is_small and not is_asked):
            return None
        self._check_tree()
        stream, self._stream = self._stream_of(policy), None
        return stream.evaluation(options)

    def _stream_of(self, policy: object) -> BoardStream:
        """It is kept from being asked about until it is run."""
        if self._stream is None or self._stream[0] is not policy:
            self._stream = policy, BoardStream(self, policy)
        return self._stream[1]

    def on_tree(self, names: WholeHands) -> "WholeGame":
        """The same cards, with another tree or other run-outs."""
        game = WholeGame(self.simulator)
        game.names = names
        return game

    def relative_figures(self, exploitability: float | None) -> dict[str, Any]:
        big = self.simulator.big_blind
        return {
            "exploitability_mbb": None if exploitability is None else 1000 * exploitability / big
        }

    def details(self, averages: HostTables) -> dict[str, Any]:
        names = self.names
        shares = names.strategy_at(averages, 0, ()).mean(1).tolist()
        found = {"lines": names.tree.num_lines}
        first = {"first_action": dict(zip(names.actions(0), shares, strict=True))}
        return found | first | ({"flops": self.note} if self.note else {})
