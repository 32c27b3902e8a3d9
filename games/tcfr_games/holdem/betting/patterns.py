"""Lines with wildcards: `*` is any one action or card, and `**` any actions of one street."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tcfr.errors import PolicyError
from tcfr_games.holdem.betting.amounts import Chips, action_places
from tcfr_games.holdem.betting.lines import Line, read_line, words_of
from tcfr_games.holdem.betting.rules import DEAL
from tcfr_games.holdem.betting.tree import BettingTree
from tcfr_games.holdem.cards.deck import Cards, card_named


class PartMatch(NamedTuple):
    """A node that the first words of a pattern lead to."""

    line: Line
    taken: int  # how many words


def followed(tree: BettingTree, words: Sequence[str], chips: Chips) -> Iterator[PartMatch]:
    """Every way of reading the first of `words`, each once."""
    waiting, seen = [PartMatch(Line(0, ()), 0)], set()
    while waiting:
        if (progress := waiting.pop()) in seen:
            continue
        seen.add(progress)
        yield progress
        (node, cards), taken = progress
        if taken == len(words):
            continue
        word, kind, children = words[taken], tree.nodes[node].kind, tree.children[node]
        if word == "**":
            waiting.append(PartMatch(progress.line, taken + 1))
            waiting += [PartMatch(Line(child, cards), taken) for child in children if kind >= 0]
        elif kind == DEAL and (word == "/" or card_named(word) is not None):
            taken += word == "/"
            card = card_named(following := "".join(words[taken : taken + 1]))
            taken += card is not None or following == "*"
            waiting.append(PartMatch(Line(node + 1, (*cards, card)), taken))
        elif kind >= 0:
            places = range(len(children)) if word == "*" else action_places(tree, node, word, chips)
            waiting += [PartMatch(Line(children[place], cards), taken + 1) for place in places]


def matches(tree: BettingTree, words: Sequence[str], chips: Chips) -> list[Line]:
    ends = (line for line, taken in followed(tree, words, chips) if taken == len(words))
    return sorted(ends, key=lambda line: (line.node, [-1 if c is None else c for c in line.cards]))


def decisions_matching(
    tree: BettingTree, text: str, undealt: Cards, chips: Chips
) -> tuple[list[Line], bool]:
    """The decisions that a line or a pattern names, and whether it is one plain line."""
    words, fault = words_of(text), None
    try:
        return [read_line(tree, text, undealt, chips=chips)], True
    except PolicyError as error:
        fault = error
    named = [card for card in map(card_named, words) if card is not None]
    found = [line for line in matches(tree, words, chips) if tree.nodes[line.node].kind >= 0]
    if found and len(set(named) & set(undealt)) == len(named):
        return found, False
    if any("*" in word for word in words):
        raise PolicyError(
            f"No decision fits {text[:200]!r}. * is one action, or the card after a slash; ** is "
            "any actions of one street; and each new street needs its slash."
        )
    raise fault
