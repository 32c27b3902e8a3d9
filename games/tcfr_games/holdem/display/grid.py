"""The 13 by 13 grid of starting hands, for a terminal and as a picture."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from rich.text import Text

from tcfr.form.layout import Floats
from tcfr.report.figures import new_figure, save_figure
from tcfr_games.holdem.betting.wagers import PLAYERS
from tcfr_games.holdem.cards.classes import class_names, hand_classes
from tcfr_games.holdem.cards.deck import hand_names, hands_without, parse_cards
from tcfr_games.holdem.display.results import LineResult

_BAR = 5  # characters
_PASSIVE = {"f": "#5b8fd0", "x": "#5fb77a", "c": "#5fb77a"}
_PASSIVE |= {"fold": _PASSIVE["f"], "call": _PASSIVE["c"]}
_SMALLEST_WAGER, _LARGEST_WAGER = np.array([250, 190, 120]), np.array([205, 70, 70])
_RANGE = "#e8b84a"


class Grid(NamedTuple):
    """Aces first; suited hands above the diagonal."""

    title: str
    actions: dict[str, float]  # and how often each is taken; empty for a player who is not to act
    arrives: Floats  # [13, 13] the mean weight of the combos that the board leaves
    mix: Floats  # [13, 13, A]


def make_grid(result: LineResult, player: int) -> Grid:
    shown, acts = result.ranges[player], player == result.player
    where = f"after {result.line}" if result.line else "at the start"
    title = f"{result.board}, {PLAYERS[player].upper()}'s {'strategy' if acts else 'range'} {where}"
    played = shown.weights * (result.strategy if acts else np.ones((1, 1)))
    return grid_of(title, result.board, shown.hands, played, result.frequencies if acts else {})


def grid_of(
    title: str, board: str, hands: Sequence[str], played: Floats, frequencies: dict[str, float]
) -> Grid:
    """`played` is `[A, H]`: each hand's weight, times its chance of each action."""
    classes, totals = (
        dict(zip(hand_names(), hand_classes(), strict=True)),
        np.zeros((169, len(played))),
    )
    np.add.at(totals, [classes[hand] for hand in hands], played.T)
    combos = np.bincount(hand_classes(), hands_without(parse_cards(board, "The board")))
    weight = totals.sum(axis=-1)
    mix = totals / np.where(weight > 0, weight, 1)[:, None]
    arrives = weight / np.maximum(combos, 1)
    return Grid(title, frequencies, arrives.reshape(13, 13), mix.reshape(13, 13, -1))


def _label(row: int, column: int) -> str:
    return class_names()[13 * row + column]


def _colours(actions: Sequence[str]) -> list[str]:
    wagers = [action for action in actions if action not in _PASSIVE]
    steps = np.linspace(1, 0, len(wagers))[::-1, None]
    shades = (_SMALLEST_WAGER + steps * (_LARGEST_WAGER - _SMALLEST_WAGER)).astype(int)
    passive = [_PASSIVE[action] for action in actions if action in _PASSIVE]
    return passive + ["#{:02x}{:02x}{:02x}".format(*shade) for shade in shades] or [_RANGE]


def as_text(grid: Grid) -> Text:
    """Each class over a bar of its mix, as long as it is likely. Letters read without colour."""
    actions, colours = list(grid.actions), _colours(list(grid.actions))
    numbers = iter("123456789" + "+" * len(actions))
    marks = [action[0] if action[0] in "fxcap" else next(numbers) for action in actions]
    text = Text(f"{grid.title}\n")
    for action, mark, colour in zip(actions, marks, colours, strict=False):
        often = f" {grid.actions[action]:.1%}".replace("nan%", "-")
        text.append(mark, f"black on {colour}").append(f" = {action}{often}   ")
    for row in range(13):
        text.append("\n")
        for column in range(13):
            style = "bold" if grid.arrives[row, column] > 0 else "dim"
            text.append(_label(row, column).ljust(_BAR + 1), style)
        text.append("\n")
        for arrives, mix in zip(grid.arrives[row], grid.mix[row], strict=True):
            if arrives > 0 and actions:
                length = max(round(_BAR * arrives / grid.arrives.max()), 1)
                for action in np.searchsorted(mix.cumsum(), (np.arange(length) + 0.5) / length):
                    text.append(marks[action], f"black on {colours[action]}")
                text.append(" " * (_BAR + 1 - length))
            else:
                text.append((f"{arrives:.0%}" if arrives > 0 else ".").ljust(_BAR + 1))
    return text


def draw(grid: Grid, path: Path) -> None:
    """A cell is split by action from left to right, and filled as high as the class arrives."""
    figure = new_figure(8, 8.6)
    axes = figure.add_subplot(xlim=(0, 13), ylim=(13, 0), aspect=1, facecolor="#eeeeee")
    rows, columns = np.indices((13, 13)).reshape(2, -1)
    heights = grid.arrives.ravel() / (grid.arrives.max() or 1)
    mix = grid.mix.reshape(13 * 13, -1)
    lefts = columns[:, None] + mix.cumsum(axis=1) - mix
    labels = [f"{action}  {share:.1%}" for action, share in grid.actions.items()] or ["range"]
    for index, (label, colour) in enumerate(zip(labels, _colours(list(grid.actions)), strict=True)):
        axes.bar(
            lefts[:, index],
            -heights,
            mix[:, index],
            rows + 1,
            align="edge",
            color=colour,
            label=label,
        )
    for row, column, height in zip(rows, columns, heights, strict=True):
        colour = "black" if height > 0 else "#aaaaaa"
        axes.text(column + 0.08, row + 0.1, _label(row, column), va="top", size=10, color=colour)
    axes.hlines(range(14), 0, 13, "white", linewidth=1)
    axes.vlines(range(14), 0, 13, "white", linewidth=1)
    axes.set(xticks=[], yticks=[], title=grid.title)
    figure.legend(loc="outside lower center", ncols=min(len(labels), 5), frameon=False)
    save_figure(figure, path)
