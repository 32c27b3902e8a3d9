"""Ranges as Equilab, HRC, MonkerSolver and PioSOLVER write them, put in tcfr's own forms."""

import re
from numbers import Real
from typing import Any

import numpy as np

from tcfr.errors import GameError
from tcfr.form.layout import Floats
from tcfr_games.holdem.cards import NUM_HANDS, hand_names

_DECIMAL = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_MONKER_ENTRY = r"(\w{2,4}) ([01](?:\.\d+)?(?:[eE]-?\d+)?|\d\.\d+[eE]-\d+)(?:;\S*)?(?: |$)"
_EQUILAB_WEIGHT = re.compile(
    r"(\d{1,3}(?:\.\d+)?) ?: ?([2-9TJQKA][cdhs]?[2-9TJQKAX].*)", re.IGNORECASE
)
_MOST_CLASSES_IN_DIGITS = 36  # 22, 32, 33 and so on up to 99


def is_array(given: Any) -> bool:
    """Whether `given` is meant as a weight for each hand. A short list such as [22, 33] is not."""
    if isinstance(given, list | tuple) and given and all(isinstance(n, Real) for n in given):
        return not all(isinstance(number, int) and number >= 22 for number in given)
    return hasattr(given, "__array__") and np.ndim(given) > 0


def from_array(given: Any, what: str) -> Floats:
    """`[1326]`, from weights in PioSOLVER's order, which is the reverse of tcfr's."""
    weights = np.asarray(given)
    if weights.shape != (NUM_HANDS,) or weights.dtype.kind not in "biuf":
        found = " x ".join(f"{size:,}" for size in weights.shape)
        kind = "numbers" if weights.dtype.kind in "biuf" else "items"
        raise GameError(
            f"{what} has {found} {kind}. A list of weights has one for each of 1,326 hands."
        )
    weights = weights[::-1].astype(np.float64)
    for hand in np.flatnonzero(~((weights == 0) | ((weights >= 1e-150) & (weights <= 1)))):
        raise GameError(
            f"{what}: the weight of {hand_names()[hand]} is {weights[hand]:g}. It must be 0, or "
            "from 1e-150 to 1."
        )
    return weights


def pio_numbers(text: str) -> list[float] | None:
    """The numbers of a text that is a long list of them."""
    words = re.findall(r"[^ ,;\[\]]+", text)
    if len(words) <= _MOST_CLASSES_IN_DIGITS or not all(re.fullmatch(_DECIMAL, w) for w in words):
        return None
    return None if all(re.fullmatch("[2-9]{2}", w) for w in words) else list(map(float, words))


def refuse_omaha(start: str, what: str) -> None:
    if found := re.match(r"\s*((?:\(?[2-9TJQKA]\)?){4})\s+\d\.\d\S*;", start):
        raise GameError(f"{what} is an Omaha range: {found[1]} has four cards, and hold'em two.")


def from_monker(text: str) -> str:
    """`KK 1.0;900.0` is a class, its weight and an EV."""
    if not re.match(_MONKER_ENTRY, text):
        return text
    if rest := re.sub(_MONKER_ENTRY, "", text):
        raise GameError(
            f"{rest[:40]!r} does not fit MonkerSolver's form, which the range begins in: a hand, "
            "and then its weight and EV, as in 1.0;900.0. Otherwise write a weight as in AA:0.5."
        )
    return re.sub(_MONKER_ENTRY, r"\1:\2,", text)


def from_equilab(text: str) -> str:
    """In `100:QQ+,AKs,50:JJ`, a percentage weighs every item up to the next."""
    if named := re.findall(r"\{([^{}]*)\}", text):  # as its file of ranges has them
        if named[1:]:
            raise GameError(f"there are {len(named)} ranges in braces. Give one of them.")
        text = named[0]
    items = re.findall(r"[^ ,;]+", re.sub(r" ?([:-]) ?", r"\1", text))
    found = [_EQUILAB_WEIGHT.fullmatch(item) for item in items]
    # Two digits may be a hand or a percentage. Equilab's hands of two digits are pairs.
    weighs_first = [
        m[0] for m in found if m and not re.fullmatch(r"\d\d:(?!(\d)\1$)[\d.]+%?", m[0])
    ]
    if not weighs_first:
        return text
    if all(re.fullmatch(r"([2-9])\1:\d\d", item) for item in weighs_first):
        first, second = weighs_first[0].split(":")
        raise GameError(
            f"{weighs_first[0]!r} has a weight above 1. Write {first}:{second}% for the hand "
            f"{first}, or {second}:{first}% if the weight comes first, as in Equilab."
        )
    weighed, weight = [], ""
    for item, match in zip(items, found, strict=True):
        weight, hands = (f":{match[1]}%", match[2]) if match else (weight, item)
        if ":" in hands:
            raise GameError(
                f"{item[:40]!r} has its weight last, and other items have theirs first."
            )
        weighed.append(hands + weight)
    return ",".join(weighed)


def without_hrc_share(text: str) -> tuple[str, float | None]:
    """HRC may begin with the share of all hands that the range holds: `12.5%, 55+ Ax`."""
    text = re.sub(r"\bany two\b", "any", text, flags=re.IGNORECASE)
    found = re.fullmatch(r"(\d{1,3}\.\d\d?)%,? (\w.*)", text)
    return (found[2], float(found[1])) if found else (text, None)


def check_hrc_share(weights: Floats, stated: float | None) -> None:
    if stated is not None and abs(100 * weights.mean() - stated) > 1:
        raise GameError(
            f"it begins with {stated:g}%, but holds {weights.mean():.1%} of all hands. Write a "
            "weight after its hands, as in AA:50%."
        )
