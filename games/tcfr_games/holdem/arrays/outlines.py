"""One set of sizes with many pots and stacks, grouped by the outline of their betting trees."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from tcfr.form.layout import Floats, Indices
from tcfr_games.holdem.betting.rules import DEAL, Betting
from tcfr_games.holdem.betting.tree import BettingTree, betting_tree
from tcfr_games.holdem.betting.wagers import Decision, Rules


class Outline(NamedTuple):
    """Spots whose trees differ only in chips."""

    tree: BettingTree  # of any one of them
    spots: Indices  # [n]
    halves: Floats  # [n, nodes] half of the pot, less any wager that is not yet called

    def part(self, first: int, count: int) -> "Outline":
        chosen = slice(first, first + count)
        return Outline(self.tree, self.spots[chosen], self.halves[chosen])


def outlines(rules: Rules, pots: Indices, stacks: Indices, left: Indices) -> Iterator[Outline]:
    """Grows the tree of one spot, follows it with all that are `left`, and takes those that fit."""
    # Python's integers are exact with any fraction of the pot, but far slower.
    dtype = np.int64 if _fits_64_bits(rules, int(max(pots.max(), stacks.max()))) else object
    while len(left):
        pot, stack = pots[left].astype(dtype), stacks[left].astype(dtype)
        example = replace(rules, pot=int(pot[0]), stacks=(int(stack[0]),) * 2)
        tree = betting_tree(example)
        fits, matched = _followed(tree, example, replace(rules, pot=pot, stacks=(stack,) * 2))  # type: ignore[arg-type]
        yield Outline(tree, left[fits], pots[left[fits], None] / 2 + matched[fits])
        left = left[~fits]


def _fits_64_bits(rules: Rules, chips: int) -> bool:
    """Whether no product of chips and a size can overflow."""
    menus = (m for s in rules.streets for m in (*s.bets, *s.raises, s.donk, s.reraises or ()))
    terms = (max(size.number.as_integer_ratio()) for m in menus for size in m if size.number)
    return max(chips, rules.min_bet) < 2**32 and max(terms, default=0) < 2**24


def _followed(tree: BettingTree, example: Rules, rules: Rules) -> tuple[Any, Floats]:
    """Whether each spot has the outline of `tree`, and if so `BettingTree.matched`."""
    stack: Any = rules.stacks[0]
    fits, matched = np.ones(len(stack), bool), np.zeros((len(stack), len(tree.nodes)))
    waiting: dict[int, Any] = {0: Betting(before=0 * stack, totals=(0 * stack,) * 2)}
    for node, scalars in enumerate(tree.bettings(example)):
        chips, children = waiting.pop(node), tree.children[node]
        state = scalars._replace(before=chips.before, totals=chips.totals)
        matched[:, node] = state.before + np.minimum(*state.totals)
        if state.kind == DEAL:
            fits &= ((state.before == stack) & (stack > 0)) == scalars.is_all_in(example)
        waiting |= dict.fromkeys(children, state)
        if state.kind >= 0:
            at, moves = state.decision(rules, np), children[scalars.passive == "c" :]
            totals = _distinct_totals(rules, at)
            fits &= np.count_nonzero(totals, axis=0) == len(moves) - 1
            for child, total in zip(
                moves, [0, *totals[len(totals) + 1 - len(moves) :]], strict=True
            ):
                waiting[child] = state.moved(np.maximum(total, at.called(np)), rules, np)
    return fits, matched


def _distinct_totals(rules: Rules, at: Decision) -> Any:
    """`[sizes, n]`: each spot's wagers in rising order, after zeros."""
    totals = np.sort(np.array([0 * at.pot, *rules.offered(at, np)], np.int64), axis=0)
    return np.sort(totals[1:] * (totals[1:] > totals[:-1]), axis=0).astype(np.asarray(at.pot).dtype)
