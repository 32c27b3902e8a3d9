"""Read a range as people paste it."""

import os
import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from tcfr.errors import GameError
from tcfr.form.layout import Floats, Indices
from tcfr.text_file import parameter_path, read_text
from tcfr_games.holdem import range_formats
from tcfr_games.holdem.cards import NUM_HANDS, RANKS, SUITS, hand_index, hand_names, plain_text

MAX_CHARACTERS = 200_000

_EVERYTHING = ("full", "random", "any", "100%")
_CLASS = re.compile(r"([2-9TJQKA])([2-9TJQKA])([SO]?)")
_COMBO = re.compile(r"([2-9TJQKA])([CDHS])([2-9TJQKA])([CDHS])")
_ANY_KICKER = re.compile(r"([3-9TJQKA])X([SO]?)(\+?)")
_PATH = re.compile(r"[^\n]*(\.[A-Za-z][A-Za-z0-9]{1,4}|(?<!\[)(?<!\[ )[/\\][^\]\n]*)")
_NUMBER = re.compile(r"(\d+(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d+)?")
_FORMS = "Write hands as in AKs, QQ+, A9s-A6s, AhKh or AA:0.5."


class _Pattern(NamedTuple):
    """Two ranks, and the pairs of suits that they may have."""

    high: int
    low: int
    suits: tuple[tuple[int, int], ...]


def parse_range(text: Any) -> dict[str, float]:
    """The weight of each combo of a range, such as `{"AsAh": 1.0, ...}`."""
    weights = range_weights(text, "The range")
    return {hand_names()[hand]: float(weights[hand]) for hand in np.flatnonzero(weights)}


def range_weights(given: Any, what: str) -> Floats:
    """`[1326]`, from a text, a file, a list of items, a mapping of them, or 1,326 weights."""
    if isinstance(given, os.PathLike) or (isinstance(given, str) and _PATH.fullmatch(given[-999:])):
        try:
            path = parameter_path(given, GameError)
            return _from_text(re.sub(r"#.*", "", read_text(path, GameError)), str(path))
        except GameError as error:
            raise GameError(f"{what}: {error}") from None
    if range_formats.is_array(given):
        return range_formats.from_array(given, what)
    if isinstance(given, Mapping):
        for item, weight in given.items():
            if isinstance(weight, bool) or not isinstance(weight, Real | str):
                raise GameError(f"{what}: the weight of {item} must be a number, not {weight!r}.")
        given = [
            f"{item}:{w}" for key, w in given.items() for item in re.findall(r"[^,;]+", str(key))
        ]
    if isinstance(given, list | tuple) and all(isinstance(item, str | int) for item in given):
        given = ", ".join(map(str, given))
    if isinstance(given, int):  # a table reads the range 22 as a number
        given = str(given)
    if not isinstance(given, str):
        raise GameError(f"{what} must be a text such as 'QQ+,AKs', not {type(given).__name__}.")
    return _from_text(given, what)


def _from_text(given: str, what: str) -> Floats:
    range_formats.refuse_omaha(given[:1000], what)
    if len(given) > MAX_CHARACTERS:
        raise GameError(f"{what} is longer than the limit of {MAX_CHARACTERS:,} characters.")
    text = plain_text(given, what)
    if (numbers := range_formats.pio_numbers(text)) is not None:
        return range_formats.from_array(numbers, what)
    try:
        text, stated = range_formats.without_hrc_share(text)
        weights = _weights(range_formats.from_equilab(range_formats.from_monker(text)))
        range_formats.check_hrc_share(weights, stated)
    except GameError as error:
        raise GameError(f"{what}: {error}") from None
    return weights


@lru_cache(maxsize=256)
def _weights(text: str) -> Floats:
    items = [(token, _hands(hands, token), weight) for token, hands, weight in _items(text)]
    items.sort(key=lambda item: len(item[1]))
    weights, sizes, setters = np.zeros(NUM_HANDS), *np.zeros((2, NUM_HANDS), int)
    for index, (token, hands, weight) in enumerate(items):
        clashing = hands[(sizes[hands] == len(hands)) & (weights[hands] != weight)]
        if len(clashing):
            raise GameError(
                f"{items[setters[clashing[0]]][0]!r} and {token!r} give "
                f"{hand_names()[clashing[0]]} different weights, and neither has fewer combos."
            )
        free = hands[sizes[hands] == 0]
        weights[free], sizes[free], setters[free] = weight, len(hands), index
    weights.flags.writeable = False
    return weights


def _items(text: str) -> Iterator[tuple[str, str, float]]:
    """Each item as it was written, the part of it that names hands, and its weight."""
    text = re.sub(r" ?([:-]) ?", r"\1", re.sub(r" (?=[%+])", "", text))
    if comma := re.search(r"(?<![^ ,;])[^ ,;:]*:0,\d+(?![^ ,;])", text):
        raise GameError(
            f"{comma[0][:40]!r} may hold a decimal comma. Write the weight with a point, or put a "
            "space after a comma that parts two items."
        )
    if loose := re.search(r"[^ ,;\]]{1,40} 100%", text):
        raise GameError(f"{loose[0]!r}: a weight follows a colon, and 100% alone is every hand.")
    opened, shared = "", 1.0
    for token in re.findall(r"\[[^\[\]]{0,40}\]|[^ ,;\[]+|\[", text):
        if bracket := re.fullmatch(r"\[ ?(/?) ?([\d.,]*)%? ?\]", token):
            closes, number = bracket[1], bracket[2].replace(",", ".")
            weight = shared if closes and not number else _weight(f"{number}%", token)
            if opened and not (closes and weight == shared):
                raise GameError(f"{opened} is followed by {token}, which does not close it.")
            if closes and not opened:
                raise GameError(f"{token} closes a bracket that is not open.")
            opened, shared = ("", 1.0) if closes else (token, weight)
            continue
        hands, colon, number = token.partition(":")
        if colon and opened:
            raise GameError(f"{token!r} has a weight of its own inside {opened}. Give it only one.")
        yield opened + token, hands, _weight(number, token) if colon else shared
    if opened:
        raise GameError(f"{opened} is never closed. End its hands with [/{opened[1:]}.")


def _weight(text: str, token: str) -> float:
    is_percent = text.endswith("%")
    number = _NUMBER.fullmatch(text.removesuffix("%"))
    if not number:
        raise GameError(f"{token[:40]!r} has no weight from 0 to 1, or from 0% to 100%.")
    weight = float(number[0]) / (100 if is_percent else 1)
    if weight > 1:
        fault = "above 100%" if is_percent else f"above 1. For a percentage write {text}%"
        raise GameError(f"{token[:40]!r} has a weight {fault}.")
    if weight < 1e-150 and number[1].strip("0."):
        raise GameError(f"{token[:40]!r} has a weight too small to multiply: the least is 1e-150.")
    return weight if not is_percent else float(f"{weight:.15g}")


def _hands(text: str, token: str) -> Indices:
    if text.lower() in _EVERYTHING:
        return np.arange(NUM_HANDS)
    hands = _expanded(text.upper().replace("10", "T"))
    if hands is None:
        ends = " A span keeps its suits, and its top card or its gap." if "-" in text else ""
        raise GameError(f"{token[:40]!r} names no hands.{ends} {_FORMS}")
    return hands


@lru_cache(maxsize=4096)
def _expanded(text: str) -> Indices | None:
    if match := _ANY_KICKER.fullmatch(text):
        tops = RANKS[RANKS.index(match[1]) :] if match[3] else match[1]
        spans = (f"{top}2{match[2]}-{top}{RANKS[RANKS.index(top) - 1]}{match[2]}" for top in tops)
        return np.concatenate([hands for hands in map(_expanded, spans) if hands is not None])
    start, dash, end = text.partition("-")
    first = _pattern(start if dash else start.removesuffix("+"))
    last = _pattern(end) if dash else first
    if first is None or last is None or first.suits != last.suits:
        return None
    gap, ace = first.high - first.low, len(RANKS) - 1
    if text.endswith("+"):
        last = (
            first._replace(high=ace, low=ace - gap)
            if gap < 2
            else first._replace(low=first.high - 1)
        )
    lows = range(min(first.low, last.low), max(first.low, last.low) + 1)
    if last.high - last.low == gap:
        ranks = [(low + gap, low) for low in lows]
    elif last.high == first.high and gap and last.high != last.low:
        ranks = [(first.high, low) for low in lows]
    else:
        return None
    cards = [(4 * high + s, 4 * low + t) for high, low in ranks for s, t in first.suits]
    return np.unique(hand_index(*np.transpose(cards)))


def _pattern(text: str) -> _Pattern | None:
    if match := _COMBO.fullmatch(text):
        cards = {(RANKS.index(match[i]), SUITS.index(match[i + 1].lower())) for i in (1, 3)}
        (low, low_suit), (high, high_suit) = min(cards), max(cards)
        return _Pattern(high, low, ((high_suit, low_suit),)) if len(cards) == 2 else None
    if match := _CLASS.fullmatch(text):
        low, high = sorted(map(RANKS.index, match.group(1, 2)))
        if low == high and match[3]:
            return None
        suited = {"S": [True], "O": [False], "": [False] if low == high else [True, False]}[
            match[3]
        ]
        suits = tuple((s, t) for s in range(4) for t in range(4) if (s == t) in suited)
        return _Pattern(high, low, suits)
    return None
