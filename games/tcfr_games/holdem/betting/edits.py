"""Change a betting tree by hand: add, force or remove lines."""

import re
from collections.abc import Sequence
from fractions import Fraction
from functools import cached_property
from typing import NamedTuple

from tcfr.errors import GameError, PolicyError
from tcfr_games.holdem.betting.amounts import (
    Chips,
    action_places,
    amount_text,
    in_chips,
    kind_word,
    wager_word,
)
from tcfr_games.holdem.betting.lines import read_line, words_of, write_line
from tcfr_games.holdem.betting.patterns import matches
from tcfr_games.holdem.betting.pio_lines import SizePath, line_of_node_id, line_of_path
from tcfr_games.holdem.betting.rules import Betting
from tcfr_games.holdem.betting.tree import Added, BettingNode, BettingTree, betting_tree
from tcfr_games.holdem.betting.wagers import Rules, Size
from tcfr_games.holdem.cards.deck import card_named


class IfThere(str):
    """A line that tcfr has derived, and that the tree need not have."""


class Edits(NamedTuple):
    add_lines: Sequence[str] = ()
    force_lines: Sequence[str] = ()
    remove_lines: Sequence[str] = ()


def parse_edits(rules: Rules, chip: Fraction, *given: object) -> Edits:
    lists, extra = [], list[SizePath]()
    for key, lines in zip(Edits._fields, given, strict=True):
        lines = [lines] if isinstance(lines, str) else lines
        if not isinstance(lines, list | tuple) or not all(isinstance(line, str) for line in lines):
            raise GameError(f'{key} must be a list of lines such as ["x b50%"], not {lines!r:.80}.')
        extra += [line for line in lines if isinstance(line, SizePath) and key == "add_lines"]
        lines = [
            line_of_path(line, extra, rules, chip)
            if isinstance(line, SizePath)
            else line_of_node_id(key, line, rules, chip)
            for line in lines
        ]
        for line in lines:
            if "," in line:
                raise GameError(f"{key}: {line!r:.80} has a comma. Give each line its own quotes.")
            if not (words := words_of(line)) or words[-1] in ("/", "**"):
                raise GameError(f"{key}: {line!r:.80} must end with an action.")
            if any(card_named(word) is not None for word in words):
                raise GameError(
                    f"{key}: {line!r:.80} names a card, but the tree is the same on every card. "
                    "For one card, use a lock."
                )
        lists.append(lines)
    return Edits(*lists)


def edited_tree(rules: Rules, chip: Fraction, edits: Edits) -> tuple[BettingTree, Edits]:
    """The tree with its amounts, and the edits that apply. `rules` count in whole chips."""
    editor = _Editor(rules, chip)
    for key in ("add_lines", "force_lines"):
        for line in getattr(edits, key):
            editor.add(key, line)
    kept = Edits(*(editor.found(*pair) for pair in edits._asdict().items()))
    tree, dropped = editor.tree, set[int]()
    for words in map(words_of, kept.remove_lines):
        dropped |= {line.node for line in matches(tree, words, editor.chips)}
    for words in map(words_of, kept.force_lines):
        first = max((place + 1 for place, word in enumerate(words) if "*" in word), default=0)
        ends = [line.node for line in matches(tree, words, editor.chips)]
        count = sum(word != "/" for word in words[first:])
        forced = {node for end in ends for node in _actions_to(tree, end)[::-1][:count]}
        rivals = {child for node in forced for child in tree.children[tree.nodes[node].parent]}
        dropped |= rivals - forced
    return _without(tree, dropped) if dropped else tree, kept


def _actions_to(tree: BettingTree, node: int) -> list[int]:
    return [step for step in tree.path(node) if tree.nodes[step].action != "/"]


class _Editor:
    def __init__(self, rules: Rules, chip: Fraction) -> None:
        self._rules, self._chip = rules, chip
        self.chips = Chips(float(rules.pot * chip), float(chip), rules)
        self._added: Added = frozenset()

    @cached_property
    def _whole(self) -> BettingTree:
        rules = self._rules
        return betting_tree(rules, added=self._added) if self._added else betting_tree(rules)

    @cached_property
    def tree(self) -> BettingTree:
        return in_chips(self._whole, self._chip)

    def _grow(self, wagers: set[tuple[str, ...]]) -> None:
        self._added |= wagers
        for name in ("_whole", "tree"):
            vars(self).pop(name, None)

    def _spelt_out_wagers(self, words: Sequence[str]) -> set[tuple[str, ...]]:
        """Those of a legal line of amounts, found with no tree. Empty for any other line."""
        state, line, wagers = Betting(), list[str](), set[tuple[str, ...]]()
        for word in words:
            if state.kind >= 0 and re.fullmatch(r"[bra][\d.]+", word) and wager_word(word):
                try:
                    line.append(self._wager(line, word))
                except ValueError:
                    return set()
                wagers.add(tuple(line))
            elif word in state.actions(self._rules, ()):
                line.append(word)
            else:
                return set()
            state = state.after(line[-1], self._rules)
        return wagers

    def add(self, key: str, text: str) -> None:
        """Each wager of the line that is not yet there."""
        words, is_plain = words_of(text), "*" not in text and not isinstance(text, IfThere)
        if wagers := self._spelt_out_wagers(words):  # a script has hundreds of such lines
            self._grow(wagers)
            return
        for place, word in enumerate(words):
            if not (wager_word(word) or kind_word(word) == "a"):
                continue
            new = set()
            for node, _ in matches(self.tree, words[:place], self.chips):
                if self.tree.nodes[node].kind < 0 or action_places(
                    self.tree, node, word, self.chips
                ):
                    continue
                line = tuple(self._whole.nodes[step].action for step in self._whole.path(node))
                try:
                    new.add((*line, self._wager(line, word)))
                except ValueError as error:
                    if is_plain:
                        raise GameError(f"{key}: in {text!r:.80}, {word} {error}.") from None
            if new:
                self._grow(new)

    def _wager(self, line: Sequence[str], word: str) -> str:
        state, rules = Betting(), self._rules
        for action in line:
            state = state.after(action, rules)
        at, (letter, number, unit) = state.decision(rules), wager_word(word) or ("a", "0", "a")
        least = at.least(rules.min_bet)
        if at.other >= at.all_in:
            raise ValueError("comes after an all-in")
        if not at.other and (unit == "x" or letter == "r"):
            raise ValueError("is a raise, but there is no bet before it")
        if unit:
            size = Size("a") if unit == "a" else Size(unit, Fraction(number))
            if rules.total(at, size, 0) < least:
                raise ValueError(f"is under the least wager, {amount_text(least * self._chip)}")
            return state.wager(rules.total(at, size, least), rules)
        if (total := Fraction(number) / self._chip) % 1 or not least <= total <= at.all_in:
            low, high, step = (amount_text(n * self._chip) for n in (least, at.all_in, 1))
            raise ValueError(f"is not legal: a wager there is from {low} to {high}, by {step}")
        return state.wager(int(total), rules)

    def found(self, key: str, lines: Sequence[str]) -> list[str]:
        """Those that the tree has."""
        kept = []
        for text in lines:
            if matches(self.tree, words_of(text), self.chips):
                kept.append(str(text))
            elif not isinstance(text, IfThere):
                raise GameError(f"{key}: {self._why_not(text)}")
        return kept

    def _why_not(self, text: str) -> str:
        try:
            read_line(self.tree, text.partition("*")[0], (), True, self.chips)
        except PolicyError as error:
            return str(error).replace("no decision", "no line")
        return f"no line of the tree fits {text!r:.80}. Each new street needs its slash."


def _without(tree: BettingTree, dropped: set[int]) -> BettingTree:
    nodes, numbers = list[BettingNode](), {-1: -1}
    for index, node in enumerate(tree.nodes):
        if index in dropped or node.parent not in numbers:
            continue
        if node.kind >= 0 and dropped.issuperset(tree.children[index]):
            where = f"after {write_line(tree, index)!r}" if index else "at the start"
            raise GameError(f"remove_lines and force_lines leave no action {where}.")
        numbers[index] = len(nodes)
        nodes.append(node._replace(parent=numbers[node.parent]))
    return BettingTree(tuple(nodes))
