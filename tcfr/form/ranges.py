"""A game of two private ranges as plain arrays, which is how the native kernel takes it. Host code.

A player's rows are their sequences, and then the stage's roots. T counts a stage's terminals.
An array of numbers may have a leading axis, for many games of one outline.
"""

from typing import Literal, NamedTuple

from tcfr.form.decisions import DecisionTree
from tcfr.form.layout import Floats, Indices


class Range(NamedTuple):
    cards: Indices  # [H, 2]; two hands can be dealt together unless they share one
    weights: Floats  # [H] what each hand's root value counts for
    met: Floats  # [H] each hand's weight, as the other player meets it


class Outcomes(NamedTuple):
    """The public deals that lead to a stage. Tuples are by player, and empty where not needed."""

    chance: float  # of each, given both hands
    parent: Indices  # [K] the outcome of the stage before
    copies: Floats  # [K] how many it stands for; if over 1, the stage before needs `classes`
    board: Indices  # [K] its row of `places`
    places: tuple[Indices, ...]  # [B, H] each hand's strength, from 0; -1 where it is dead
    classes: tuple[Indices, ...] = ()  # [K, H] the first hand that is isomorphic to each
    lock: Indices | tuple[()] = ()  # [K] its row of `locks`
    locks: tuple[Floats, ...] = ()  # [L, S, H] negative where the player is free


class RangeStage(NamedTuple):
    decisions: tuple[DecisionTree, ...]
    exits: Indices  # [R', 2] each player's last sequence before each root of the next stage
    terminals: Indices  # [T, 2] and before each terminal; root r is -1 - r
    # [T, 3]: what each player wins from any hand; then what either wins from a weaker hand, and
    # loses to a stronger one.
    amounts: Floats
    outcomes: Outcomes


class RangeForm(NamedTuple):
    ranges: tuple[Range, ...]
    stages: tuple[RangeStage, ...]
    is_zero_sum: bool
    gadget: Literal["resolve", "maxmargin"] | None = None
    fees: Floats | tuple[()] = ()  # [H] what player 1 pays to enter by the gadget
