"""The errors that a user's mistake raises."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from typing import Any


class TcfrError(Exception):
    """A mistake in what tcfr was given. The message names the cause."""


class GameError(TcfrError, ValueError):
    """A game cannot be found, or breaks the rules of the `Game` protocol."""


class TooLargeError(GameError):
    """A game is past a size limit, or would not fit in memory."""


class ConfigError(TcfrError, ValueError):
    """A setting or a config file is wrong."""


class PolicyError(TcfrError, LookupError):
    """A policy was asked about something that it does not hold, or does not fit the game."""


class RunError(TcfrError):
    """A run folder cannot be read, resumed or written.

    Attributes:
      solutions: where a save has failed, what had been reached, in row order.
    """

    solutions: Sequence[Any] = ()


def suggest(word: str, known: Iterable[str], *, list_up_to: int = 12) -> str:
    """A sentence to follow "unknown `word`": the nearest of `known`, or else what there is."""
    options = list(known)
    folded = word.casefold()
    # Matching is quadratic in length, and a game may have a million names.
    nearest_in_length = sorted(options, key=lambda option: abs(len(option) - len(word)))[:20_000]
    by_folded = {option.casefold(): option for option in reversed(nearest_in_length)}
    near = [by_folded[match] for match in get_close_matches(folded, by_folded, n=3)]
    near = near or [option for option in options if folded and folded in option.casefold()][:3]
    if near:
        return f"Did you mean {' or '.join(map(repr, near))}?"
    if not options:
        return "There are none."
    more = ", ..." if len(options) > list_up_to else "."
    return f"Choose from {', '.join(map(repr, options[:list_up_to]))}{more}"


def whole_number(
    name: str, value: object, low: int, high: int, error: type[TcfrError] = GameError
) -> int:
    """`value` as an int, or an error that says what `name` must be."""
    try:
        number = int(value)  # type: ignore[call-overload]
        valid = number == value and not isinstance(value, bool) and low <= number <= high
    except (TypeError, ValueError, OverflowError):
        valid = False
    if not valid:
        raise error(f"{name} must be a whole number from {low:,} to {high:,}, not {value!r}.")
    return int(number)


def cause_of(error: Exception) -> str:
    """What a user's code raised, less the many lines that JAX adds."""
    first_line = str(error).partition("\n")[0]
    return f"{type(error).__name__}: {first_line}"
