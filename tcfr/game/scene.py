"""What a poker game may say of a state, to be drawn as cards and chips."""

from collections.abc import Sequence
from typing import NamedTuple


class Scene(NamedTuple):
    """From a game's optional `scene(state)`. Such a game's actions are taken to be public.

    Attributes:
      hands: each player's cards, such as `"Ah"` or `"K"`. The table hides the others'.
      spent: the chips that each has put in the pot.
      shown: the players whose cards a showdown has turned over.
      stacks: the chips that each has left, where they are limited.
      seats: each player's position in words.
    """

    hands: Sequence[Sequence[str]]
    board: Sequence[str]
    spent: Sequence[float]
    shown: Sequence[int] = ()
    stacks: Sequence[float] | None = None
    seats: Sequence[str] | None = None
