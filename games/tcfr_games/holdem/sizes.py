"""Read bet sizes and shares as people write them."""

import re
from collections.abc import Mapping
from fractions import Fraction
from numbers import Real
from typing import Any

from tcfr.errors import GameError, suggest
from tcfr_games.holdem.cards import plain_text
from tcfr_games.holdem.wagers import PLAYERS, Size, Sizes, StreetSizes

_KEYS = ("bet", "raise", "oop_bet", "ip_bet", "oop_raise", "ip_raise", "donk", "reraise")
_SIZE = re.compile(r"(\d{1,15}(?:\.\d{0,20})?|\.\d{1,20})?([%xce])")
_MAX_GEOMETRIC_WAGERS = 100


def parse_street(given: Any, street: str) -> StreetSizes:
    given = {} if given is None else given
    if not isinstance(given, Mapping):
        raise GameError(
            f'{street} must be a table such as {{ bet = "50%,100%", raise = "3x" }}, not {given!r}.'
        )
    sizes = {}
    for name, value in given.items():
        key = str(name).lower()
        if key not in _KEYS:
            raise GameError(f"{street} has no key {name!r}. {suggest(key, _KEYS)}")
        sizes[key] = parse_sizes(value, f"{street}.{key}")
    bets, raises = (
        tuple(sizes.get(f"{player}_{kind}", sizes.get(kind, ())) for player in PLAYERS)
        for kind in ("bet", "raise")
    )
    return StreetSizes(bets, raises, sizes.get("donk", bets[0]), sizes.get("reraise"))


def parse_sizes(given: Any, what: str) -> Sizes:
    text = ",".join(map(str, given)) if isinstance(given, list | tuple) else str(given or "")
    text = re.sub(r"(?<=\d) (?=%)", "", plain_text(text, what).lower())
    text = re.sub(r"all[ _-]?in", "a", text)
    if chips := re.search(r"(?<![\w.])[1-9]\d{0,2}[.,]\d{3}c", text):
        raise GameError(
            f"{what}: {chips[0]!r} could be thousands or a decimal. Write chips with no separator."
        )
    if comma := re.search(r"(?<![\w.])\d+,\d+[%xce]", text):
        raise GameError(
            f"{what}: {comma[0]!r} may hold a decimal comma. Write {comma[0].replace(',', '.')}, "
            "or give each size its unit."
        )
    tokens = [token for token in re.findall(r"[^ ,;]+", text) if token != "none"]
    return tuple(dict.fromkeys(_parse_size(token, what) for token in tokens))


def _parse_size(token: str, what: str) -> Size:
    if token in ("a", "e"):
        return Size(token)
    match = _SIZE.fullmatch(token)
    if not match or not match[1]:
        raise GameError(
            f"{what}: {token[:40]!r} is not a size. Write 50% for a share of the pot, 3x for a "
            "multiple of the bet, 50c for chips, e for geometric, or a for all-in."
        )
    number, unit = Fraction(match[1]), match[2]
    if unit == "x" and not what.endswith(("raise", "sizes")):
        raise GameError(f"{what}: {token} is a multiple of a bet, so only a raise can have it.")
    if unit == "e" and number not in range(1, _MAX_GEOMETRIC_WAGERS + 1):
        raise GameError(f"{what}: {token} needs a whole number of wagers from 1 to 100.")
    if number == 0:
        raise GameError(f"{what}: {token} is no wager. For none, leave the list empty.")
    return Size(unit, number)


def parse_share(given: Any, what: str, most: int) -> Fraction:
    """A number such as 0.05, or a percentage such as `"5%"`, exactly."""
    text = str(given).replace(" ", "") if isinstance(given, Real | str) else ""
    if not re.fullmatch(r"[1-9]\d{0,2},\d{3}%?", text):  # which could be thousands
        text = text.replace(",", ".")
    number = r"(\d{1,15}(\.\d{0,30})?|\.\d{1,30})(e-?\d\d?)?%?"
    if re.fullmatch(number, text, re.ASCII):
        share = Fraction(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
        if share <= most:
            return share
        if not text.endswith("%") and share <= 100 * most:
            raise GameError(
                f"{what} must be a number from 0 to {most:,}, not {text}. For a percentage write "
                f"'{text}%'."
            )
    raise GameError(
        f"{what} must be a number from 0 to {most:,}, or a percentage such as '5%', not {given!r}."
    )
