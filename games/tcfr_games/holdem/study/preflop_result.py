"""A decision in a game that begins before the flop."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tcfr import ConfigError, PolicyError
from tcfr.engine import Floats, suggest
from tcfr_games.holdem.cards.deck import hand_index, parse_cards
from tcfr_games.holdem.cards.ranges import class_named, hand_classes
from tcfr_games.holdem.spot.valuation import ratio
from tcfr_games.holdem.study.grid import Grid

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_METRICS = "strategy", "range", "ev"


class ActionValues(NamedTuple):
    means: Floats  # [A, H]
    errors: Floats | None = None  # their standard errors, if they were sampled


@dataclass(frozen=True, eq=False)
class PreflopResult:
    """One decision on one board. Arrays are over `hands`, or `[actions, hands]`.

    Attributes:
      seat: the name of the `player` who acts.
      hands: those that the deck and the board leave.
      weights: the player's chance of playing the line.
      shares: the probability of holding each hand here, with card removal.
      unit: of the EVs.
      by_class: whether each class of hand plays as one.
    """

    line: str
    board: str
    player: int
    seat: str
    actions: Sequence[str]
    hands: Sequence[str]
    weights: Floats
    shares: Floats
    strategy: Floats
    unit: str
    by_class: bool
    _values: Callable[[], ActionValues | None]

    @cached_property
    def _known_values(self) -> ActionValues | None:
        return self._values()

    @property
    def has_ev(self) -> bool:
        return self._known_values is not None

    @property
    def action_ev(self) -> Floats:
        """What the player wins in the whole hand after each action, as in a solution's `values`."""
        if self._known_values is None:
            raise PolicyError("There are EVs only before the flop, in a solution of hold'em.")
        return self._known_values.means

    @property
    def ev_error(self) -> Floats | None:
        """The standard error of `action_ev`, where that is sampled."""
        return self._known_values.errors if self._known_values else None

    @property
    def ev(self) -> Floats:
        return np.asarray(np.where(self.strategy > 0, self.strategy * self.action_ev, 0).sum(0))

    @property
    def frequencies(self) -> dict[str, float]:
        return dict(zip(self.actions, (self.strategy @ self.shares).tolist(), strict=True))

    @property
    def has_grid(self) -> bool:
        return len(self.hands[0]) == 4

    def rows(self) -> dict[str, int]:
        """A hand for each row of a table, by its name or its class."""
        names = map(class_named, self.hands) if self.by_class else self.hands
        return {str(name): hand for hand, name in enumerate(names)}

    def grid(self, metric: str) -> Grid:
        if (metric := str(metric).lower()) not in _METRICS:
            raise ConfigError(f"metric cannot be {metric!r:.40} here. {suggest(metric, _METRICS)}")
        where = f"after {self.line}" if self.line else "at the start"
        subject = {"ev": "EV"}.get(metric, metric)
        title = f"{self.seat[0].upper()}{self.seat[1:]}'s {subject} {where}"
        if metric == "strategy":
            return Grid.of_hands(
                title, self.board, self.hands, self.strategy * self.weights, self.frequencies
            )
        grid = Grid.of_hands(title, self.board, self.hands, self.weights[None], {})
        if metric == "range":
            return grid
        can_fold = self.actions[0] in ("f", "fold")
        figures = self.action_ev[1:].max(0) - self.action_ev[0] if can_fold else self.ev
        classes = hand_classes()[[hand_index(*parse_cards(hand, "A hand")) for hand in self.hands]]
        means = ratio(np.bincount(classes, figures, 169), np.bincount(classes, minlength=169) * 1.0)
        if can_fold:
            grid = grid._replace(title=f"{title}: the best other action, less folding")
        return grid._replace(figures=means.reshape(13, 13), unit=f"EV, {self.unit}")

    def plot(self, out: str | os.PathLike[str] | None = None, metric: str = "strategy") -> "Figure":
        """Draw the grid of `strategy`, `range` or `ev`. Returns the figure."""
        if not self.has_grid:
            raise PolicyError("This game has no picture: only hands of two cards have a grid.")
        return self.grid(metric).draw(out)
