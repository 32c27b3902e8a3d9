"""Build a spot from its parameters."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tcfr.errors import GameError
from tcfr.form.layout import Floats
from tcfr.runs.solution import jsonable
from tcfr_games.holdem.betting.amounts import Chips, plain_amount
from tcfr_games.holdem.betting.edits import Edits, edited_tree, parse_edits
from tcfr_games.holdem.betting.rules import Betting
from tcfr_games.holdem.betting.settings import smallest_amount, spot_rules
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
    Cards,
    card_names,
    hands_from,
    parse_cards,
    parse_deck,
)
from tcfr_games.holdem.cards.ranges import range_weights
from tcfr_games.holdem.cards.suits import IDENTITY, Relabelling, symmetries
from tcfr_games.holdem.spot.game import HoldemGame
from tcfr_games.holdem.spot.locks import LockReader, lock_tables, parse_locks
from tcfr_games.holdem.spot.spot import Spot, as_mask

_SHOWDOWNS = ("auto", "linear", "dense")
_SHARES = {"add_all_in": (100, 10), "rake": (1, 0.2)}  # the most that is allowed, and that is usual
# The keys that another spot, later in the same hand, can take over.
TREE_KEYS = (
    "flop", "turn", "river", "max_raises", "all_in_threshold", "add_all_in", "min_bet",
    "merge_sizes", *Edits._fields,
)  # fmt: skip


class _OneChip(int):
    """The default of `min_bet`, which is one of whatever the smallest amount is."""


_ONE_CHIP = _OneChip(1)


class Weights(NamedTuple):
    """A range that has already been read."""

    by_hand: Floats  # [1326]


def holdem(
    board: str | Sequence[str],
    pot: float,
    stack: float,
    oop_range: Any,
    ip_range: Any,
    *,
    flop: Mapping[str, Any] | None = None,
    turn: Mapping[str, Any] | None = None,
    river: Mapping[str, Any] | None = None,
    max_raises: int | None = None,
    all_in_threshold: float | str | None = None,
    add_all_in: float | str | None = None,
    min_bet: float = _ONE_CHIP,
    rake: float | str = 0,
    rake_cap: float | None = None,
    locks: Sequence[Mapping[str, Any]] = (),
    deck: int | str = NUM_CARDS,
    isomorphism: bool = True,
    showdown: str = "auto",
    chip: float | None = None,
    merge_sizes: float | str | None = None,
    add_lines: Sequence[str] = (),
    force_lines: Sequence[str] = (),
    remove_lines: Sequence[str] = (),
) -> HoldemGame:
    """A heads-up no-limit hold'em spot on the flop, turn or river, with no card abstraction."""
    usual = holdem.__kwdefaults__ or {}
    table = {key: given for key, given in locals().items() if given is not usual.get(key, usual)}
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

    possible, ranges = hands_from(undealt), []
    for player, given in zip(PLAYERS, (oop_range, ip_range), strict=True):
        what = f"{player}_range"
        weights = given.by_hand if isinstance(given, Weights) else range_weights(given, what)
        if not (weights * possible).any():
            blocked = "each of its hands holds a board card, or one that is not in the deck"
            cause = blocked if weights.any() else "it is empty"
            raise GameError(f"{what} leaves no possible deal: {cause}.")
        ranges.append(weights * possible)

    unit = smallest_amount(chip, pot, stack, min_bet)
    rules = spot_rules(table, len(cards), unit)
    if chip is None and unit == 1 and isinstance(pot, float):
        _warn_of_coarse_chips(rules)
    pot, stack = plain_amount(rules.pot * unit), plain_amount(rules.stack * unit)
    for key, given in (("add_all_in", add_all_in), ("rake", rake)):
        _warn_of_bare_percentage(key, given)
    tree, edits = edited_tree(
        rules, unit, parse_edits(rules, unit, add_lines, force_lines, remove_lines)
    )
    table = {key: given for key, given in table.items() if key not in ("usual", *Edits._fields)}
    table |= {key: lines for key, lines in edits._asdict().items() if lines}
    streets = [parse_street(table.get(name), name, unit) for name in STREETS]
    has_sizes = any(any(street.bets + street.raises) or street.donk for street in streets)
    if has_sizes and stack and tree.num_lines == 1 and not any(edits):
        street = STREETS[len(cards) - 3]
        warnings.warn(
            f"None of the sizes applies, so this spot is checked down: it starts on the {street}, "
            "and no street from there on has a size for a first bet.",
            stacklevel=1,
        )
    reader = LockReader(tree, undealt, Chips(pot, float(unit), rules), cards)
    held = parse_locks(dict(enumerate(lock_tables(locks), 1)), reader, ranges)

    group: tuple[Relabelling, ...] = (IDENTITY,)
    if isomorphism and len(cards) < 5:
        group = spot_symmetries([cards, undealt], ranges, held)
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
        chip=plain_amount(unit),
        parameters=jsonable({"pot": pot} | {key: table[key] for key in TREE_KEYS if key in table}),
    )
    is_plain = unit == 1 and not (any(edits) or rules.merge)
    game = HoldemGame(spot, showdown.lower(), rules if is_plain else None)
    game.table = table
    return game


def overridden(table: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """The parameters `table`, with `changes`.

    Those of a street replace only the sizes named. Edits are added, unless the list is empty.
    """
    found = {**table, **changes}
    for key in Edits._fields:
        if table.get(key) and (lines := changes.get(key)) and isinstance(lines, str | list | tuple):
            found[key] = [*table[key], *([lines] if isinstance(lines, str) else lines)]
    for street in STREETS:
        old, new = table.get(street), changes.get(street)
        if isinstance(old, Mapping) and isinstance(new, Mapping):
            named = {str(key).lower() for key in new}
            named |= {f"{player}_{key}" for key in named for player in PLAYERS}
            found[street] = {k: sizes for k, sizes in old.items() if k.lower() not in named} | {
                **new
            }
    return found


def spot_symmetries(
    card_sets: Sequence[Cards], ranges: Sequence[Floats], locks: Sequence[Any]
) -> tuple[Relabelling, ...]:
    """Those that also keep the `cards` and the `hands` that each of the locks names."""
    named = {(card,) for lock in locks for card in lock.cards if card is not None}
    listed = map(as_mask, {lock.hands for lock in locks})
    return symmetries([*card_sets, *named], [*ranges, *listed])


def _warn_of_coarse_chips(rules: Rules) -> None:
    """A pot such as 6.0 is probably in big blinds."""
    sizes = rules.sizes(Betting().decision(rules))
    exact = [rules.pot * number / 100 for unit, number in sizes if number and unit == "%"]
    if len({int(2 * amount + 1) // 2 for amount in exact}) < len(exact):
        warnings.warn(
            f"In a pot of {rules.pot}, some sizes round to the same whole chip. If the amounts are "
            "big blinds, set chip = 0.01.",
            stacklevel=1,
        )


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
