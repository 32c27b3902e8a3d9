"""Build a spot from its parameters, or from an endgame file that Libratus's authors published."""

import re
import warnings
from collections.abc import Mapping, Sequence
from itertools import combinations
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tcfr.errors import GameError, suggest, whole_number
from tcfr.form.layout import Floats
from tcfr.game.registry import call_factory
from tcfr.text_file import read_text
from tcfr_games.holdem.betting.tree import betting_tree
from tcfr_games.holdem.betting.wagers import (
    MAX_CHIPS,
    PLAYERS,
    STREETS,
    Rules,
    parse_share,
    parse_street,
)
from tcfr_games.holdem.cards.deck import (
    NUM_CARDS,
    NUM_HANDS,
    card_names,
    hand_index,
    hands_without,
    parse_cards,
    parse_deck,
)
from tcfr_games.holdem.cards.ranges import range_weights
from tcfr_games.holdem.cards.suits import IDENTITY, Relabelling, symmetries
from tcfr_games.holdem.spot.game import HoldemGame
from tcfr_games.holdem.spot.locks import parse_locks
from tcfr_games.holdem.spot.spot import Spot, as_mask

_SHOWDOWNS = ("auto", "linear", "dense")
_SHARES = {"add_all_in": (100, 10), "rake": (1, 0.2)}  # the most that is allowed, and that is usual
_CHIPS = 20_000
_FIELDS = ("round", "board", "pot", "reach")
_SIZES = {"bet": "50%,100%,a", "raise": "100%,a"}  # as the authors of PDCFR+ solve them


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


def _warn_of_bare_percentage(key: str, given: object) -> None:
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


def _chips(cap: object) -> float:
    if isinstance(cap, bool) or not isinstance(cap, int | float | np.number) or not cap >= 0:
        raise GameError(f"rake_cap must be a number of chips, at least 0, not {cap!r}.")
    return float(min(cap, 3 * MAX_CHIPS))


def load(path: Path, /, **parameters: Any) -> Any:
    """A Libratus endgame. It takes the parameters of holdem, which override the file's."""
    fields = _fields(path)

    def read(name: str, parse: Any) -> Any:
        line, words = fields[name]
        try:
            return parse(words)
        except ValueError as error:
            raise GameError(f"{path}, line {line}: {error}") from None

    board = read("board", lambda words: parse_cards(words, "-board") and "".join(words))
    street = read("round", lambda words: whole_number("-round", _number(words), 2, 4))
    if len(parse_cards(board, "-board")) != street + 1:
        raise GameError(
            f"{path}: round {street} has {street + 1} board cards, but -board is {board}."
        )
    pot = read("pot", lambda words: whole_number("-pot", _number(words), 1, 2 * _CHIPS))
    if pot % 2 and "stack" not in parameters:
        raise GameError(f"{path}: the players cannot have put equal chips into a pot of {pot}.")
    oop, ip = read("reach", _ranges)
    spot = {
        "board": board,
        "pot": pot,
        "stack": _CHIPS - pot // 2,
        "oop_range": oop,
        "ip_range": ip,
    }
    for name in STREETS:
        given = parameters.get(name, {})
        parameters[name] = {**_SIZES, **given} if isinstance(given, Mapping) else given
    return call_factory(str(path), holdem, (), spot | parameters)


def _fields(path: Path) -> dict[str, tuple[int, list[str]]]:
    """Each field's line and words. A field goes on until the next one begins."""
    fields: dict[str, tuple[int, list[str]]] = {}
    words: list[str] | None = None
    for number, line in enumerate(read_text(path, GameError).split("\n"), 1):
        if start := re.match(r"\s*-([A-Za-z]+)", line):
            name, line = start[1].lower(), line[start.end() :]
            if name in fields or name not in _FIELDS:
                fault = (
                    "is given twice." if name in fields else f"is unknown. {suggest(name, _FIELDS)}"
                )
                raise GameError(f"{path}, line {number}: -{name} {fault}")
            words = []
            fields[name] = number, words
        if words is not None:
            words += line.partition("#")[0].split()
    if missing := [f"-{name}" for name in _FIELDS if name not in fields]:
        raise GameError(f"{path} is not a Libratus endgame: it lacks {', '.join(missing)}.")
    return fields


def _number(words: list[str]) -> float | str:
    text = " ".join(words)
    return float(text) if re.fullmatch(r"\d+(\.0)?", text) else text[:40]


def _ranges(words: list[str]) -> list[Weights]:
    if len(words) != 2 * NUM_HANDS:
        raise GameError(f"-reach has {len(words):,} numbers, not 2 x 1,326.")
    weights = np.array([float(word) for word in words])
    if wrong := [word for word, w in zip(words, weights, strict=True) if not 0 <= w < 1e100]:
        raise GameError(f"-reach holds {wrong[0]}, which is not a weight.")
    # The files order suits s, h, d, c: the reverse of ours.
    hands = hand_index(*np.transpose(list(combinations(np.arange(NUM_CARDS) ^ 3, 2))))
    return [Weights(reach[np.argsort(hands)]) for reach in weights.reshape(2, -1)]
