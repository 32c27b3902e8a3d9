"""Read Gambit's strategic form, with a list of payoffs or of outcomes."""

import math
from array import array
from pathlib import Path

import numpy as np

from tcfr_games.gambit.tokens import Tokens, distinct
from tcfr_games.matrix import StrategicGame


def load(path: Path, /) -> StrategicGame:
    """A Gambit strategic-form file. Each player's one infoset has that player's name."""
    tokens = Tokens(path, "NFG", 1)
    title, players = tokens.prologue()

    def strategies() -> list[str] | int:
        if tokens.ahead != "{":
            return tokens.whole("a number of strategies, or their names in braces", 1)
        return tokens.braced(lambda: tokens.quoted("a strategy's name"), "the strategies")

    listed = tokens.braced(strategies, "each player's strategies")
    counts = [own if isinstance(own, int) else len(own) for own in listed]
    if len(counts) != len(players) or not all(counts):
        raise tokens.error(
            f"each of the {len(players)} players needs strategies, but got {counts}."
        )
    tokens.optional_text()

    def outcome() -> tuple[float, ...]:
        tokens.word(["{"], "an outcome in braces")
        tokens.optional_text()
        return tokens.payoffs(len(players))

    payoffs = array("d")
    if by_outcome := tokens.ahead == "{":
        outcomes = [(0.0,) * len(players), *tokens.braced(outcome, "the outcomes")]
        while tokens.ahead:
            payoffs.extend(outcomes[tokens.whole("an outcome", 0, len(outcomes) - 1)])
    while tokens.ahead:
        payoffs.append(tokens.number("a payoff"))
    if len(payoffs) != (needed := math.prod(counts) * len(players)):
        each, kind = (len(players), "outcomes") if by_outcome else (1, "payoffs")
        raise tokens.error(
            f"the table lists {len(payoffs) // each:,} {kind}, but strategies of {counts} need "
            f"{needed // each:,}."
        )
    labels = [distinct([""] * own if isinstance(own, int) else own) for own in listed]
    # The first player's strategy changes fastest.
    table = np.reshape(payoffs, (-1, len(players)))
    strides = np.cumprod([1, *counts[:-1]]).tolist()
    game = StrategicGame(table, strides, distinct(players), labels)
    game.title, game.player_names = title, players
    return game
