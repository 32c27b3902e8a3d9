"""Suit isomorphism: which run-outs stand for which."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from itertools import combinations, permutations
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tcfr.form.layout import Indices
from tcfr_games.holdem.cards.deck import Cards, all_hands, card_names, hand_index, parse_deck

# A relabelling of the suits: suit s becomes entry s.
Relabelling: TypeAlias = tuple[int, ...]
IDENTITY: Relabelling = (0, 1, 2, 3)


def moved(cards: Any, relabelling: Relabelling) -> Any:
    return cards - cards % 4 + np.take(relabelling, cards % 4)


@cache
def moved_hands(relabelling: Relabelling) -> Indices:
    """`[1326]`: what each hand becomes."""
    return np.asarray(hand_index(*moved(all_hands(), relabelling).T))


def _image(cards: Iterable[int], relabelling: Relabelling) -> set[int]:
    return {card - card % 4 + relabelling[card % 4] for card in cards}


def symmetries(card_sets: Sequence[Cards], by_hand: Sequence[Any]) -> tuple[Relabelling, ...]:
    """The relabellings that change no set of cards and no `[1326]` array, the identity first."""
    return tuple(
        relabelling
        for relabelling in permutations(range(4))
        if all(_image(cards, relabelling) == set(cards) for cards in card_sets)
        and all(np.array_equal(array[moved_hands(relabelling)], array) for array in by_hand)
    )


class Runout(NamedTuple):
    """The cards dealt since the spot began, standing for every relabelling of them."""

    cards: Cards
    parent: int  # the run-out of the stage before
    images: dict[int, Relabelling]  # for each last card stood for, what turns it into this one's
    group: tuple[Relabelling, ...]  # the symmetries that are left


@lru_cache(maxsize=8)
def runouts(undealt: Cards, group: tuple[Relabelling, ...], deals: int) -> list[list[Runout]]:
    """The distinct run-outs of each stage, by parent and then by card."""
    stages = [[Runout((), 0, {}, group)]]
    for _ in range(deals):
        stage = []
        for parent, before in enumerate(stages[-1]):
            orbits: dict[int, dict[int, Relabelling]] = {}
            for card in undealt:
                if card not in before.cards:
                    suit, relabelling = min((each[card % 4], each) for each in before.group)
                    orbits.setdefault(card - card % 4 + suit, {})[card] = relabelling
            for card, images in orbits.items():
                left = tuple(each for each in before.group if each[card % 4] == card % 4)
                stage.append(Runout((*before.cards, card), parent, images, left))
        stages.append(stage)
    return stages


def distinct_flops(deck: Any = 52) -> dict[str, int]:
    """The flops that differ by more than a relabelling of suits, and how many each stands for.

    Args:
      deck: a number of cards from the aces down, ranks such as `"TJQKA"`, or the cards.

    Example:
      >>> from tcfr_games.holdem import distinct_flops
      >>> len(distinct_flops()), sum(distinct_flops().values())
      (1755, 22100)
    """
    cards = parse_deck(deck)
    flops = np.array(list(combinations(cards, 3)), int).reshape(-1, 3)
    places = 64 ** np.arange(3)
    keys = np.max(
        [np.sort(moved(flops, each)) @ places for each in symmetries([cards], [])], axis=0
    )
    counts = sorted(Counter(keys.tolist()).items(), reverse=True)
    return {card_names(key // places[::-1] % 64): count for key, count in counts}
