"""Check the parameters of whole hands of hold'em, and build their simulator."""

import re
from collections.abc import Sequence
from typing import Any

from tcfr.errors import GameError, whole_number
from tcfr_games.holdem.cards import NUM_CARDS, parse_deck
from tcfr_games.holdem.heads_up import HeadsUp
from tcfr_games.holdem.sizes import parse_sizes
from tcfr_games.holdem.wagers import Size, Sizes

_MAX_STACK = 10_000_000  # sums of chips stay exact in float32 and within int32
_MAX_STACK_ANY_AMOUNT = 100_000
_MAX_SIZES = 30
_MAX_RATIO = 50
_USUAL_SIZES = "50%,100%,a"


def heads_up_holdem(
    deck: int | str = NUM_CARDS,
    stack: int | Sequence[int] = 200,
    blinds: Sequence[int] = (1, 2),
    betting: str = "no-limit",
    sizes: str | Sequence[str] | None = None,
    raise_cap: int | Sequence[int] | None = None,
) -> HeadsUp:
    """Whole hands of limit or no-limit hold'em, with blinds. For sampling."""
    cards = parse_deck(deck)
    if len(cards) < 9:
        raise GameError(f"The deck has {len(cards)} cards; two hands and a board need 9.")
    small, big = (whole_number("Each blind", b, 1, _MAX_STACK - 1) for b in _pair(blinds, "blinds"))
    if small > big:
        raise GameError(f"blinds must give the small one first, not {blinds!r}.")
    given = _pair(stack, "stack") if isinstance(stack, list | tuple) else (stack, stack)
    stacks = tuple(whole_number("stack", own, big + 1, _MAX_STACK) for own in given)
    kind = re.sub(r"[ _-]", "", str(betting).lower())
    if kind not in ("limit", "nolimit"):
        raise GameError(f"betting must be 'limit' or 'no-limit', not {betting!r}.")

    by_street: tuple[Sizes, ...] | None = None
    if kind == "limit":
        if sizes is not None:
            raise GameError(
                "Limit betting has no sizes: a wager is one big blind, or two from the turn."
            )
        by_street = tuple(parse_sizes(f"{big * times}c", "sizes") for times in (1, 1, 2, 2))
        raise_cap = 4 if raise_cap is None else raise_cap
    elif str(sizes).strip().lower() != "any":
        by_street = (_checked(parse_sizes(_USUAL_SIZES if sizes is None else sizes, "sizes")),) * 4
    elif max(stacks) > _MAX_STACK_ANY_AMOUNT:
        raise GameError(f"With sizes = 'any', a stack can be at most {_MAX_STACK_ANY_AMOUNT:,}.")
    most = _most_wagers(by_street[0] if by_street else None, min(stacks), big)
    caps = raise_cap if isinstance(raise_cap, list | tuple) else [raise_cap] * 4
    if len(caps) != 4:
        raise GameError(f"raise_cap must be a number, or one for each street, not {raise_cap!r}.")
    mosts = tuple(
        most if cap is None else min(most, whole_number("raise_cap", cap, 0, 1000)) for cap in caps
    )
    return HeadsUp(cards, stacks, (small, big), by_street, mosts)


def _pair(given: Any, what: str) -> Sequence[Any]:
    if isinstance(given, str) and (parts := re.fullmatch(r" *(\d+) */ *(\d+) *", given)):
        given = [int(part) for part in parts.groups()]
    if not isinstance(given, list | tuple) or len(given) != 2:
        raise GameError(f"{what} must be a list of two numbers, not {given!r}.")
    return given


def _checked(sizes: Sizes) -> Sizes:
    if len(sizes) > _MAX_SIZES:
        raise GameError(f"sizes lists {len(sizes)}; give at most {_MAX_SIZES}, or 'any'.")
    for unit, number in sizes:
        if unit == "e":
            raise GameError("sizes: a simulator has no geometric size. Give a share of the pot.")
        if number is not None:
            ratio = number / {"%": 100, "x": 1, "c": _MAX_STACK}[unit]
            if ratio > _MAX_RATIO or (unit != "c" and ratio.numerator * ratio.denominator >= 2**29):
                raise GameError(
                    f"sizes: {float(number):.12g}{unit} is too large, or has too many digits."
                )
    return tuple(sorted(sizes, key=lambda size: size == Size("a")))


def _most_wagers(sizes: Sizes | None, stack: int, big: int) -> int:
    """A bound, from the least that each wager must add."""
    shares = [
        float(size.number) / 100 if size.unit == "%" and size.number else 0.0
        for size in sizes or [Size("c")]
        if size.unit != "a"
    ]
    spent, count = big, 1
    while spent < stack and shares and count < 8000:
        spent, count = spent + max(int(2 * spent * min(shares)), big), count + 1
    return count


def royal_holdem(
    deck: int | str = 20,
    stack: int | Sequence[int] = 100,
    blinds: Sequence[int] = (1, 2),
    sizes: str | Sequence[str] = _USUAL_SIZES,
    raise_cap: int | Sequence[int] | None = 2,
) -> HeadsUp:
    """Heads-up no-limit hold'em with tens to aces. For sampling."""
    return heads_up_holdem(deck, stack, blinds, "no-limit", sizes, raise_cap)


def hunl(
    deck: int | str = NUM_CARDS,
    stack: int | Sequence[int] = 20_000,
    blinds: Sequence[int] = (50, 100),
    sizes: str | Sequence[str] = _USUAL_SIZES,
    raise_cap: int | Sequence[int] | None = None,
) -> HeadsUp:
    """Heads-up no-limit Texas hold'em; sizes='any' allows every legal amount. For sampling."""
    return heads_up_holdem(deck, stack, blinds, "no-limit", sizes, raise_cap)
