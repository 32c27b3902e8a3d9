"""Build a spot from its parameters."""

import warnings
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from tcfr.errors import GameError, check_not_thousands, whole_number
from tcfr.form.layout import Floats
from tcfr.runs.solution import jsonable
from tcfr_games.holdem.betting.amounts import Chips, plain_amount
from tcfr_games.holdem.betting.edits import Edits, edited_tree, parse_edits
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
    hands_without,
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
_FINEST_CHIP = 6  # decimal places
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

    possible, ranges = hands_without(set(range(NUM_CARDS)) - set(undealt)), []
    for player, given in zip(PLAYERS, (oop_range, ip_range), strict=True):
        what = f"{player}_range"
        weights = given.by_hand if isinstance(given, Weights) else range_weights(given, what)
        if not (weights * possible).any():
            blocked = "each of its hands holds a board card, or one that is not in the deck"
            cause = blocked if weights.any() else "it is empty"
            raise GameError(f"{what} leaves no possible deal: {cause}.")
        ranges.append(weights * possible)

    unit = _chip(chip, pot, stack, min_bet)
    by_street = zip((flop, turn, river), STREETS, strict=True)
    streets = tuple(parse_street(sizes, name, unit) for sizes, name in by_street)
    most = None if max_raises is None else 1 + whole_number("max_raises", max_raises, 0, 1000)
    rules = Rules(
        tuple(street._replace(most_wagers=most) for street in streets[len(cards) - 3 :]),
        _in_chips("pot", pot, unit, 1),
        (_in_chips("stack", stack, unit, 0),) * 2,
        1 if min_bet is _ONE_CHIP else _in_chips("min_bet", min_bet, unit, 1),
        None if all_in_threshold is None else parse_share(all_in_threshold, "all_in_threshold", 1),
        None if add_all_in is None else parse_share(add_all_in, "add_all_in", 100),
        merge=None if merge_sizes is None else parse_share(merge_sizes, "merge_sizes", 1),
    )
    pot, stack = plain_amount(rules.pot * unit), plain_amount(rules.stack * unit)
    for key, given in (("add_all_in", add_all_in), ("rake", rake)):
        _warn_of_bare_percentage(key, given)
    tree, edits = edited_tree(rules, unit, parse_edits(add_lines, force_lines, remove_lines))
    table = {key: given for key, given in table.items() if key not in ("usual", *Edits._fields)}
    table |= {key: lines for key, lines in edits._asdict().items() if lines}
    has_sizes = any(any(street.bets + street.raises) or street.donk for street in streets)
    if has_sizes and stack and tree.num_lines == 1 and not any(edits):
        street = STREETS[len(cards) - 3]
        warnings.warn(
            f"None of the sizes applies, so this spot is checked down: it starts on the {street}, "
            "and no street from there on has a size for a first bet.",
            stacklevel=1,
        )
    reader = LockReader(tree, undealt, Chips(pot, float(unit)))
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
    """The parameters `table`, with `changes`. Those of a street replace only the sizes named."""
    found = {**table, **changes}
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


def _exactly(amount: object) -> Fraction | None:
    """As it is written in decimals; None if it is no finite number."""
    is_number = isinstance(amount, int | float | np.integer | np.floating | Fraction)
    if not is_number or isinstance(amount, bool) or not abs(amount) < 1e30:  # type: ignore[arg-type]
        return None
    return Fraction(str(amount if isinstance(amount, np.float32) else plain_amount(amount)))


def _chip(given: object, *amounts: object) -> Fraction:
    """The smallest amount. By default it is 1 if all `amounts` are whole, and else a hundredth."""
    if given is None:
        exact = [each for each in map(_exactly, amounts) if each is not None]
        chips = [Fraction(1, 10**places) for places in (0, *range(2, _FINEST_CHIP + 1))]
        return next((c for c in chips if all(each % c == 0 for each in exact)), chips[1])
    if (chip := _exactly(given)) is None or chip <= 0 or chip * 10**_FINEST_CHIP % 1:
        raise GameError(f"chip must be a number over 0, such as 0.01, not {given!r:.40}.")
    return chip


def _in_chips(name: str, amount: object, chip: Fraction, least: int) -> int:
    check_not_thousands(name, amount, GameError)
    count = None if (exact := _exactly(amount)) is None else exact / chip
    if count is None or count % 1 or not least <= count <= MAX_CHIPS:
        low, high, step = (f"{plain_amount(n * chip):,}" for n in (least, MAX_CHIPS, 1))
        by = f" in steps of {step}" * (count is not None and count % 1 != 0)
        raise GameError(f"{name} must be a number from {low} to {high}{by}, not {amount!r:.40}.")
    return int(count)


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
