"""The 13 by 13 grid of starting hands, for a terminal and as a picture."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
from rich.text import Text

from tcfr.engine import Floats, new_figure, save_figure
from tcfr_games.holdem.cards.deck import hand_names, hands_without, parse_cards
from tcfr_games.holdem.cards.ranges import class_names, hand_classes

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_BAR = 5  # characters
# Hues after Okabe and Ito. Neighbours differ in lightness too, for colour-blind readers.
_PASSIVE = {"f": "#6aa5f0", "x": "#8fe0c4", "c": "#8fe0c4"}
_PASSIVE |= {"fold": _PASSIVE["f"], "call": _PASSIVE["c"]}
_WAGERS = np.array(
    [[250, 215, 80], [245, 150, 50], [226, 88, 70], [214, 120, 200], [150, 125, 240]]
)
_RANGE = "#e8b84a"


class Grid(NamedTuple):
    """Aces first; suited hands above the diagonal."""

    title: str
    actions: dict[str, float]  # and how often each is taken; empty for a player who is not to act
    arrives: Floats  # [13, 13] the mean weight of the combos that the board leaves
    mix: Floats  # [13, 13, A]
    figures: Floats | None = None  # [13, 13] shown in the place of the mix
    unit: str = ""  # of those

    @classmethod
    def of_hands(
        cls, title: str, board: str, hands: Sequence[str], played: Floats, actions: dict[str, float]
    ) -> Self:
        """`played` is `[A, H]`: each hand's weight, times its chance of each action."""
        classes = dict(zip(hand_names(), hand_classes(), strict=True))
        totals = np.zeros((169, len(played)))
        np.add.at(totals, [classes[hand] for hand in hands], played.T)
        combos = np.bincount(hand_classes(), hands_without(parse_cards(board, "The board")))
        weight = totals.sum(axis=-1)
        mix = totals / np.where(weight > 0, weight, 1)[:, None]
        arrives = weight / np.maximum(combos, 1)
        return cls(title, actions, arrives.reshape(13, 13), mix.reshape(13, 13, -1))

    def in_text(self) -> Text:
        """Under each class is a bar of its actions' letters, as long as the class is likely."""
        actions, colours = list(self.actions), action_colours(list(self.actions))
        numbers = iter("123456789" + "+" * len(actions))
        marks = [action[0] if action[0] in "fxcap" else next(numbers) for action in actions]
        text = Text(f"{self.title}\n")
        for action, mark, colour in zip(actions, marks, colours, strict=False):
            frequency = f" {self.actions[action]:.1%}".replace("nan%", "-")
            text.append(mark, f"black on {colour}").append(f" = {action}{frequency}   ")
        for row in range(13):
            text.append("\n")
            for column in range(13):
                style = "bold" if self.arrives[row, column] > 0 else "dim"
                text.append(_class_name(row, column).ljust(_BAR + 1), style)
            text.append("\n")
            for column in range(13):
                arrives, mix = self.arrives[row, column], self.mix[row, column]
                if arrives > 0 and self.figures is not None:
                    text.append(_short_figure(self.figures[row, column]).ljust(_BAR + 1))
                elif arrives > 0 and actions:
                    length = max(round(_BAR * arrives / self.arrives.max()), 1)
                    for action in np.searchsorted(mix.cumsum(), (np.arange(length) + 0.5) / length):
                        text.append(marks[action], f"black on {colours[action]}")
                    text.append(" " * (_BAR + 1 - length))
                else:
                    text.append((f"{arrives:.0%}" if arrives > 0 else ".").ljust(_BAR + 1))
        return text

    def draw(self, out: object) -> "Figure":
        """A cell is filled as high as its class arrives, and split by action from left to right."""
        figure = new_figure(8, 8.6)
        axes = figure.add_subplot(xlim=(0, 13), ylim=(13, 0), aspect=1, facecolor="#eeeeee")
        rows, columns = np.indices((13, 13)).reshape(2, -1)
        heights = self.arrives.ravel() / (self.arrives.max() or 1)
        if self.figures is None:
            mix = self.mix.reshape(13 * 13, -1)
            lefts = columns[:, None] + mix.cumsum(axis=1) - mix
            labels = [f"{action}  {share:.1%}" for action, share in self.actions.items()]
            labels = labels or ["range"]
            for index, colour in enumerate(action_colours(list(self.actions))):
                bars = lefts[:, index], -heights, mix[:, index], rows + 1
                axes.bar(*bars, align="edge", color=colour, label=labels[index])
            figure.legend(loc="outside lower center", ncols=min(len(labels), 4), frameon=False)
        else:
            _draw_figures(axes, self.figures.ravel(), self.unit, heights)
        for row, column, height in zip(rows, columns, heights, strict=True):
            name, colour = _class_name(row, column), "black" if height > 0 else "#aaaaaa"
            axes.text(column + 0.08, row + 0.1, name, va="top", size=10, color=colour)
        axes.hlines(range(14), 0, 13, "white", linewidth=1)
        axes.vlines(range(14), 0, 13, "white", linewidth=1)
        axes.set(xticks=[], yticks=[])
        axes.set_title(self.title, wrap=True)
        if out is not None:
            save_figure(figure, out)
        return figure


def _draw_figures(axes: "Axes", figures: Floats, unit: str, heights: Floats) -> None:
    from matplotlib.cm import ScalarMappable
    from matplotlib.colors import LinearSegmentedColormap

    rows, columns = np.indices((13, 13)).reshape(2, -1)
    cmap = LinearSegmentedColormap.from_list("", ["#56b4e9", "#fff6d0", "#e67800"])
    scale = ScalarMappable(cmap=cmap)
    colours = scale.to_rgba(np.ma.masked_invalid(figures))
    axes.bar(columns, -heights, 1, rows + 1, align="edge", color=colours)
    for place in np.flatnonzero(heights > 0):
        corner = columns[place] + 0.94, rows[place] + 0.92
        axes.text(*corner, _short_figure(figures[place]), ha="right", va="bottom", size=9)
    axes.figure.colorbar(scale, ax=axes, location="bottom", shrink=0.6, pad=0.02, label=unit)


def reach_text(reach: float) -> str:
    """A rare line keeps two digits, so that it is not taken for one that is never reached."""
    return f"{100 * reach:.2g}%" if 0 < reach < 1e-3 else f"{reach:.2%}"


def _class_name(row: int, column: int) -> str:
    return class_names()[13 * row + column]


def _short_figure(number: float) -> str:
    """In at most five characters."""
    if abs(number) >= 9999.5:
        return f"{number / 1000:.0f}k"
    decimals = int(abs(number) < 99.95) + int(abs(number) < 9.995)
    return "-" if np.isnan(number) else f"{number:.{decimals}f}"


def action_colours(actions: Sequence[str]) -> list[str]:
    wagers = [action for action in actions if action not in _PASSIVE]
    first = float(len(wagers) < 3)  # one or two wagers are orange and red
    steps = np.linspace(first, min(first + len(wagers), len(_WAGERS)) - 1, len(wagers))
    shades = np.transpose([np.interp(steps, range(len(_WAGERS)), c) for c in _WAGERS.T]).astype(int)
    passive = [_PASSIVE[action] for action in actions if action in _PASSIVE]
    return passive + ["#{:02x}{:02x}{:02x}".format(*shade) for shade in shades] or [_RANGE]
