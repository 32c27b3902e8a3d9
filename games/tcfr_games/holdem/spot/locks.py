"""Node locks: strategies that hands are held to."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tcfr.errors import GameError, PolicyError, suggest
from tcfr.form.layout import Floats
from tcfr_games.holdem.betting.lines import action_place, read_line
from tcfr_games.holdem.betting.tree import BettingTree
from tcfr_games.holdem.betting.wagers import PLAYERS, parse_share
from tcfr_games.holdem.cards.deck import Cards, hands_without
from tcfr_games.holdem.cards.ranges import range_weights

_KEYS = ("line", "hands", "strategy")
_SUM_TOLERANCE = 1e-3


class Lock(NamedTuple):
    node: int
    cards: tuple[int | None, ...]  # the run-out that it holds on; None is any card
    hands: tuple[int, ...]
    strategy: tuple[float, ...]

    def holds_on(self, dealt: Cards) -> bool:
        named = zip(self.cards, dealt, strict=False)
        return len(dealt) == len(self.cards) and all(
            wanted in (None, card) for wanted, card in named
        )


def parse_locks(
    given: object, tree: BettingTree, undealt: Cards, ranges: Sequence[Floats]
) -> tuple[Lock, ...]:
    """The locks. Those that name more cards, and then fewer hands, come last and so prevail."""
    tables = [given] if isinstance(given, Mapping) else given
    if not isinstance(tables, list | tuple) or not all(isinstance(t, Mapping) for t in tables):
        raise GameError(
            'locks must be a list of tables such as { line = "x b50", strategy = "c" }.'
        )
    locks = []
    for number, table in enumerate(tables, 1):
        try:
            locks.append(
                _lock({str(k).lower(): v for k, v in table.items()}, tree, undealt, ranges)
            )
        except (GameError, PolicyError) as error:
            raise GameError(f"Lock {number}: {error}") from None
    rivals: dict[Any, list[tuple[int, Lock]]] = defaultdict(list)
    for number, lock in enumerate(locks, 1):
        equals = rivals[lock.node, _precedence(lock)]
        for earlier, other in equals:
            if _conflict(lock, other):
                raise GameError(
                    f"Locks {earlier} and {number} hold a hand to different strategies, and "
                    "neither names more cards or fewer hands."
                )
        equals.append((number, lock))
    return tuple(sorted(locks, key=_precedence))


def _precedence(lock: Lock) -> tuple[int, int]:
    return -lock.cards.count(None), -len(lock.hands)


def _conflict(first: Lock, second: Lock) -> bool:
    if first.strategy == second.strategy or set(first.hands).isdisjoint(second.hands):
        return False
    return all(None in (a, b) or a == b for a, b in zip(first.cards, second.cards, strict=True))


def _lock(
    table: dict[str, Any], tree: BettingTree, undealt: Cards, ranges: Sequence[Floats]
) -> Lock:
    for key in table.keys() - set(_KEYS):
        raise GameError(f"There is no key {key!r}. {suggest(key, _KEYS)}")
    for key in ("line", "strategy"):
        if key not in table:
            raise GameError(f'{key} is missing. The first decision is line = "".')
    node, cards = read_line(tree, table["line"], undealt)
    player = tree.nodes[node].kind
    chosen = range_weights(table.get("hands", "full"), "hands")
    if ((chosen > 0) & (chosen < 1)).any():
        raise GameError("hands takes no weights. Give a mix as the strategy.")
    named = (card for card in cards if card is not None)
    hands = np.flatnonzero((chosen > 0) & (ranges[player] > 0) & hands_without(named))
    if not len(hands):
        raise GameError(
            f"{PLAYERS[player].upper()} acts there, and cannot hold {table.get('hands', 'a hand')}."
        )
    return Lock(node, cards, tuple(hands.tolist()), _strategy(table["strategy"], tree, node))


def _strategy(given: object, tree: BettingTree, node: int) -> tuple[float, ...]:
    mix = {given: 1} if isinstance(given, str) else given
    if not isinstance(mix, Mapping):
        raise GameError(f"strategy must be an action or {{ f = 0.3, c = 0.7 }}, not {given!r}.")
    actions = tree.actions(node)
    shares = [0.0] * len(actions)
    for name, share in mix.items():
        index = action_place(tree, node, str(name).strip())
        if index is None:
            raise GameError(f"The actions there are {', '.join(actions)}, not {name!r}.")
        shares[index] += float(parse_share(share, f"strategy.{name}", 1))
    if abs(sum(shares) - 1) > _SUM_TOLERANCE * 1.001:
        raise GameError(f"The strategy sums to {sum(shares):.6g}, not to 1.")
    return tuple(share / sum(shares) for share in shares)
