"""Check the parameters of a spot, and build it."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tcfr.errors import GameError, whole_number
from tcfr.form.layout import Floats
from tcfr_games.holdem.cards import NUM_CARDS, card_names, hands_without, parse_cards, parse_deck
from tcfr_games.holdem.game import HoldemGame
from tcfr_games.holdem.locks import parse_locks
from tcfr_games.holdem.ranges import range_weights
from tcfr_games.holdem.sizes import parse_share, parse_street
from tcfr_games.holdem.spot import Spot, as_mask
from tcfr_games.holdem.suits import IDENTITY, Relabelling, symmetries
from tcfr_games.holdem.tree import betting_tree
from tcfr_games.holdem.wagers import MAX_CHIPS, PLAYERS, STREETS, Rules

_SHOWDOWNS = ("auto", "linear", "dense")
_SHARES = {"add_all_in": (100, 10), "rake": (1, 0.2)}  # the most that is allowed, and that is usual


class Weights(NamedTuple):
    """A range that has already been read."""

    by_hand: Floats  # [1326]


def holdem(
    board: str | Sequence[str],
    pot: int,
    stack: int,
    oop_range: Any,
    ip_range: Any,
    *,
    flop: Mapping[str, Any] | None = None,
    turn: Mapping[str, Any] | None = None,
    river: Mapping[str, Any] | None = None,
    max_raises: int | None = None,
    all_in_threshold: float | str | None = None,
    add_all_in: float | str | None = None,
    min_bet: int = 1,
    rake: float | str = 0,
    rake_cap: float | None = None,
    locks: Sequence[Mapping[str, Any]] = (),
    deck: int | str = NUM_CARDS,
    isomorphism: bool = True,
    showdown: str = "auto",
) -> HoldemGame:
    """A heads-up no-limit hold'em spot on the flop, turn or river, with no card abstraction."""
    cards, pack = parse_cards(board, "board"), parse_deck(deck)
    if not 3 <= len(cards) <= 5:
        raise GameError(f"board must have 3, 4 or 5 cards, but {board!r} has {len(cards)}.")
    if missing := set(cards) - set(pack):
        raise GameError(f"board: the deck has no {card_names(sorted(missing))}.")
    if len(pack) < 9:
        raise GameError(f"The deck has {len(pack)} cards; two hands and a board need 9.")
    if not isinstance(isomorphism, bool):
        raise GameError(f"isomorphism must be true or false, not {isomorphism!r}.")
    if str(showdown).lower() not in _SHOWDOWNS:
        raise GameError(f"showdown must be auto, linear or dense, not {showdown!r}.")
    undealt = tuple(card for card in pack if card not in cards)

    possible, ranges = hands_without(set(range(NUM_CARDS)) - set(undealt)), []
    for player, given in zip(PLAYERS, (oop_range, ip_range), strict=True):
        what = f"{player}_range"
        weights = given.by_hand if isinstance(given, Weights) else range_weights(given, what)
        if not (weights * possible).any():
            blocked = "each of its hands holds a board card, or one that is not in the deck"
            cause = blocked if weights.any() else "it is empty"
            raise GameError(f"{what} leaves no possible deal: {cause}.")
        ranges.append(weights * possible)

    streets = tuple(map(parse_street, (flop, turn, river), STREETS))
    pot, stack = whole_number("pot", pot, 1, MAX_CHIPS), whole_number("stack", stack, 0, MAX_CHIPS)
    most = None if max_raises is None else 1 + whole_number("max_raises", max_raises, 0, 1000)
    rules = Rules(
        tuple(street._replace(most_wagers=most) for street in streets[len(cards) - 3 :]),
        pot,
        (stack, stack),
        whole_number("min_bet", min_bet, 1, MAX_CHIPS),
        None if all_in_threshold is None else parse_share(all_in_threshold, "all_in_threshold", 1),
        None if add_all_in is None else parse_share(add_all_in, "add_all_in", 100),
    )
    for key, given in (("add_all_in", add_all_in), ("rake", rake)):
        _warn_of_bare_percentage(key, given)
    tree = betting_tree(rules)
    has_sizes = any(any(street.bets + street.raises) or street.donk for street in streets)
    if has_sizes and stack and tree.num_lines == 1:
        street = STREETS[len(cards) - 3]
        warnings.warn(
            f"None of the sizes applies, so this spot is checked down: it starts on the {street}, "
            "and no street from there on has a size for a first bet.",
            stacklevel=1,
        )
    held = parse_locks(locks, tree, undealt, ranges)

    group: tuple[Relabelling, ...] = (IDENTITY,)
    if isomorphism and len(cards) < 5:
        named = [(card,) for lock in held for card in lock.cards if card is not None]
        by_hand = [*ranges, *(as_mask(lock.hands) for lock in held)]
        group = symmetries([cards, undealt, *named], by_hand)
    spot = Spot(
        board=cards,
        undealt=undealt,
        pot=pot,
        stack=stack,
        rake=float(parse_share(rake, "rake", 1)),
        rake_cap=None if rake_cap is None else _chips(rake_cap),
        hands=tuple(map(np.flatnonzero, ranges)),
        ranges=tuple(weights[weights > 0] for weights in ranges),
        tree=tree,
        locks=held,
        group=group,
    )
    return HoldemGame(spot, showdown.lower(), rules)


def _warn_of_bare_percentage(key: str, given: Any) -> None:
    """Other solvers take these as percentages with no sign."""
    if given is None or str(given).strip().endswith("%"):
        return
    most, usual = _SHARES[key]
    if (share := float(parse_share(given, key, most))) > usual:
        warnings.warn(
            f"{key} = {share:g} is {share:g} times the pot, or {share:,.0%} of it. For a "
            f'percentage write "{share:g}%".',
            stacklevel=1,
        )


def _chips(cap: Any) -> float:
    if isinstance(cap, bool) or not isinstance(cap, int | float | np.number) or not cap >= 0:
        raise GameError(f"rake_cap must be a number of chips, at least 0, not {cap!r}.")
    return float(min(cap, 3 * MAX_CHIPS))
