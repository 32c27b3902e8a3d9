"""Results by line and hand. Host code, in float64."""

import os
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from tcfr.errors import GameError, PolicyError
from tcfr.form.layout import Floats, Indices
from tcfr_games.holdem.betting.amounts import plain_amount, size_names, stakes_at
from tcfr_games.holdem.cards.categories import DRAWS, MADE_HANDS, categories, parse_selection
from tcfr_games.holdem.cards.deck import Cards, card_names, hand_names
from tcfr_games.holdem.display import grid
from tcfr_games.holdem.spot.locks import player_named
from tcfr_games.holdem.spot.spot import Spot
from tcfr_games.holdem.spot.valuation import Valuation, against, pairs_of, ratio

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from tcfr_games.holdem.subgames.rare_lines import NodeValues

# An average strategy keeps a trace of every action from its first iterations. An action that is
# printed as taken 0.0% of the time has no hands to take a mean over.
LEAST_FREQUENCY = 5e-4


@dataclass(frozen=True, eq=False)
class RangeResult:
    """One player's hands at a node. A figure is NaN where no opposing hand arrives.

    Attributes:
      hands: those of the starting range that hold no board card.
      weights: the range that arrives: starting weight times the chance of playing the line.
      shares: the probability of holding each hand here, with card removal.
      equity: P(win) + P(tie) / 2 against the range that arrives.
      ev: in chips. What is already in the pot is sunk, so folding is worth 0.
      realisation: `ev` over the hand's equity in the pot.
    """

    hands: tuple[str, ...]
    weights: Floats
    shares: Floats
    equity: Floats
    ev: Floats
    realisation: Floats
    numbers: Indices  # each hand's row of `all_hands`
    board: Cards

    def mean(self, by_hand: Floats) -> Any:
        """The average over the range of figures `[..., hands]`."""
        return np.nan_to_num(by_hand) @ self.shares

    @property
    def made_hands(self) -> tuple[str, ...]:
        """Each hand's class, such as `"top pair"`."""
        return tuple(MADE_HANDS[each] for each in categories(self.board).made[self.numbers])

    @property
    def draws(self) -> tuple[str, ...]:
        """Each hand's best draw, such as `"gutshot"`."""
        return tuple(DRAWS[each] for each in categories(self.board).draw[self.numbers])

    def among(self, hands: str) -> Any:
        """Whether each hand is one of `hands`: a range whose items may be classes."""
        try:
            return parse_selection(hands, "hands").on(self.board)[self.numbers]
        except GameError as error:
            raise PolicyError(str(error)) from None


@dataclass(frozen=True, eq=False)
class LineResult:
    """A node on one board.

    Attributes:
      pot: in chips, with any wager that is not yet called.
      stacks: what OOP and IP have behind.
      reach: the probability that a hand goes this way, with these cards.
      player: who acts: 0 for OOP, 1 for IP. At the end of a street or of the hand it is None, and
        there are no `actions`.
      sizes: the actions by their share of the pot, such as `"b33%"`.
      ranges: OOP's and IP's.
      strategy: `[actions, hands]`, for the hands of `ranges[player]`.
      action_ev: `[actions, hands]`, in chips.
      assumes_best_play: `[actions, hands]`: where a hand takes an action too rarely to have been
        trained after it, so that `action_ev` has it go on with a best response.
      resolved: whether this was solved again, since the run did not save it, or solved it less
        well than its target.
    """

    line: str
    board: str
    pot: float
    stacks: tuple[float, ...]
    reach: float
    player: int | None
    actions: tuple[str, ...]
    sizes: tuple[str, ...]
    ranges: tuple[RangeResult, ...]
    strategy: Floats
    action_ev: Floats
    assumes_best_play: NDArray[np.bool_]
    resolved: bool

    @property
    def frequencies(self) -> dict[str, float]:
        """How often each action is taken, over all the deals that arrive."""
        mean = self.ranges[self.player or 0].mean(self.strategy)
        return dict(zip(self.actions, mean.tolist(), strict=True))

    @property
    def ev_loss(self) -> Floats:
        """`[actions, hands]`: how many chips each action is worth less than the hand's best."""
        return np.asarray(self.action_ev.max(0, initial=-np.inf) - self.action_ev)

    def plot(
        self,
        out: str | os.PathLike[str] | None = None,
        metric: str = "strategy",
        player: int | str | None = None,
    ) -> "Figure":
        """Draw the grid of `strategy`, `range`, `ev` or `equity`. Returns the figure."""
        seat = (self.player or 0) if player is None else player_named(player, PolicyError)
        return grid.draw(grid.make_grid(self, seat, metric), out)


def node_result(
    valuation: Valuation, node: int, dealt: Cards, figures: "NodeValues", is_solved_again: bool
) -> LineResult:
    spot, reach, signs = valuation.spot, figures.arriving, valuation.signs(dealt)
    mover, spent = spot.tree.nodes[node].kind, stakes_at(spot.tree, node)
    pot, ranges = plain_amount(spot.pot + sum(spent)), []
    actions = tuple(spot.tree.actions(node)) if mover >= 0 else ()
    for player in (0, 1):
        live, arriving = spot.alive(player, dealt), reach[player]
        met = against(player, reach[1 - player], pairs_of(spot))
        sunk = np.where(met > 0, spot.pot / 2 + spent[player], np.nan)
        edge = against(player, reach[1 - player], signs) * (-1) ** player
        deals, equity = arriving * met, np.clip((1 + ratio(edge, met)) / 2, 0, 1)
        ev = figures.values[player] + sunk
        if player == max(mover, 0):
            strategy, best_play = figures.strategy[:, live], figures.assumes_best_play[:, live]
            action_ev = (figures.action_values + sunk)[:, live]
            if "f" in actions:  # exactly 0, whatever the rounding
                action_ev[0] = 0 * sunk[live]
        by_hand = arriving, ratio(deals, deals.sum()), equity, ev, ratio(ev, equity * pot)
        numbers = spot.hands[player][live]
        names = tuple(map(hand_names().__getitem__, numbers.tolist()))
        board = (*spot.board, *dealt)
        ranges.append(RangeResult(names, *(each[live] for each in by_hand), numbers, board))  # type: ignore[call-arg]
    every_deal = spot.ranges[0] @ pairs_of(spot) @ spot.ranges[1]
    return LineResult(
        line=spot.line(node, dealt),
        board=card_names(board),
        pot=pot,
        stacks=tuple(plain_amount(spot.stack - chips) for chips in spent),
        reach=float(deals.sum() / every_deal * spot.chance(len(dealt))),
        player=mover if actions else None,
        actions=actions,
        sizes=tuple(size_names(spot.tree, node, spot.measure)) if actions else (),
        ranges=tuple(ranges),
        strategy=strategy,
        action_ev=action_ev,
        assumes_best_play=best_play,
        resolved=is_solved_again or _has_decisions(spot, node, valuation.kept),
    )


def _has_decisions(spot: Spot, node: int, stage: int) -> bool:
    """From `stage` on, up to and including `node`."""
    steps = (spot.tree.nodes[step] for step in spot.tree.path(node))
    return any(step.kind >= 0 and step.stage >= stage for step in steps)
