"""How large whole hands are, without growing their tree or listing their boards."""

import math
from collections import Counter
from typing import NamedTuple

from tcfr_games.holdem.betting.rules import DEAL, Betting
from tcfr_games.holdem.betting.wagers import Rules
from tcfr_games.holdem.cards.deck import Cards
from tcfr_games.holdem.cards.suits import Relabelling, count_runouts
from tcfr_games.holdem.whole.flops import FlopList, first_deals

_MOST_STEPS = 100_000


class TreeCounts(NamedTuple):
    sequences: list[int]  # per street, both players'
    lines: int
    is_whole: bool  # or else these are only as far as it was followed


def tree_counts(rules: Rules, start: Betting) -> TreeCounts:
    """Lines that leave the betting as it stood are followed together."""
    sequences, lines, steps = [0] * len(rules.streets), 0, 0
    level = Counter({start: 1})
    while level:
        deeper = Counter[Betting]()
        for state, paths in level.items():
            lines += paths * (state.kind < DEAL)
            if state.kind >= 0 and steps + len(rules.totals(state.decision(rules))) > _MOST_STEPS:
                return TreeCounts(sequences, lines, False)
            actions = state.actions(rules)
            sequences[state.stage] += paths * len(actions) * (state.kind >= 0)
            steps += len(actions)
            for action in actions:
                deeper[state.after(action, rules)._replace(oop_called=False)] += paths
        level = deeper
    return TreeCounts(sequences, lines, True)


def board_counts(
    deck: Cards, group: tuple[Relabelling, ...], sizes: tuple[int, ...], flops: FlopList
) -> list[int]:
    """The stored run-outs of each street."""
    if not flops:
        return [count_runouts(deck, group, sizes[:stage]) for stage in range(len(sizes) + 1)]
    found = [1] + [0] * len(sizes)
    for flop in first_deals(deck, group, sizes[0], flops):
        left = tuple(card for card in deck if card not in flop.cards)
        for stage in range(1, len(found)):
            found[stage] += count_runouts(left, flop.group, sizes[1:stage])
    return found


def live_hands(deck: Cards, hole_cards: int, sizes: tuple[int, ...]) -> list[int]:
    """On a board of each street."""
    stages = range(len(sizes) + 1)
    return [math.comb(len(deck) - sum(sizes[:stage]), hole_cards) for stage in stages]
