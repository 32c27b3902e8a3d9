"""Results by line and hand. Host code, in float64, with every sum taken pair by pair."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tcfr.cfr.policy import AnyPolicy, HasPolicy, Policy, unwrapped
from tcfr.errors import PolicyError
from tcfr.form.compiled import HostTables
from tcfr.form.layout import Floats, Indices
from tcfr_games.holdem.betting.lines import write_line
from tcfr_games.holdem.cards.deck import Cards, card_names, hand_names
from tcfr_games.holdem.spot.matchups import compatible, expected_signs
from tcfr_games.holdem.spot.spot import Spot
from tcfr_games.holdem.spot.stages import fold_stakes, showdown_stakes


@dataclass(frozen=True, eq=False)
class RangeResult:
    """One player's hands at a decision. A figure is NaN where no opposing hand arrives.

    Attributes:
      hands: those of the starting range that hold no board card.
      weights: the range that arrives: starting weight times the chance of playing the line.
      shares: the probability of holding each hand here, with card removal.
      equity: P(win) + P(tie) / 2 against the range that arrives.
      ev: in chips. What is already in the pot is sunk, so folding is worth 0.
    """

    hands: tuple[str, ...]
    weights: Floats
    shares: Floats
    equity: Floats
    ev: Floats

    def mean(self, by_hand: Floats) -> Any:
        """The average over the range of figures `[..., hands]`."""
        return np.nan_to_num(by_hand) @ self.shares


@dataclass(frozen=True, eq=False)
class LineResult:
    """A decision on one board.

    Attributes:
      pot: in chips, with any wager that is not yet called.
      player: who acts: 0 for OOP, 1 for IP.
      ranges: OOP's and IP's.
      strategy: `[actions, hands]`, for the hands of `ranges[player]`.
      action_ev: `[actions, hands]`, in chips.
    """

    line: str
    board: str
    pot: int
    player: int
    actions: tuple[str, ...]
    ranges: tuple[RangeResult, ...]
    strategy: Floats
    action_ev: Floats

    @property
    def frequencies(self) -> dict[str, float]:
        """How often each action is taken, over all the deals that arrive."""
        mean = self.ranges[self.player].mean(self.strategy)
        return dict(zip(self.actions, mean.tolist(), strict=True))


def result_at(solution: HasPolicy | AnyPolicy, line: str = "") -> LineResult:
    """Strategy, EV, equity and ranges after a line of play.

    Args:
      solution: a `Solution` or a `Policy` of a hold'em spot.
      line: such as `"x b50 c / Qc"`; by default the first decision.

    Example:
      >>> import tcfr
      >>> from tcfr_games.holdem import result_at
      >>> spot = dict(name="holdem", board="Kd8s5h3c2d", pot=100, stack=100, ip_range="QQ")
      >>> spot |= dict(oop_range="AA,JJ", river={"oop_bet": "a"})
      >>> round(result_at(tcfr.solve(spot, target="0.01%"), "a100").frequencies["c"], 1)
      0.5
    """
    policy = unwrapped(solution)
    if not (isinstance(policy, Policy) and isinstance(spot := policy.names, Spot)):
        raise PolicyError(f"result_at takes one solution of a hold'em spot, not {solution!r:.80}.")
    return decision_result(spot, policy.weights, *spot.find(line))


def decision_result(spot: Spot, tables: HostTables, node: int, dealt: Cards) -> LineResult:
    tree, mover = spot.tree, spot.tree.nodes[node].kind
    alive = [spot.alive(player, dealt) for player in (0, 1)]
    arriving = spot.arriving(tables, node, dealt)
    subtree = _Subtree(spot, tables, node, dealt, arriving)
    signs = expected_signs(spot, dealt)
    # The second action of a player who faces a wager is the call.
    faces_wager = tree.actions(node)[0] == "f"
    put_in = [tree.nodes[node].matched] * 2
    put_in[1 - mover] = tree.nodes[tree.children[node][faces_wager]].matched
    ranges = []
    for player, live in enumerate(alive):
        met = subtree.against(player, arriving[1 - player], subtree.pairs)
        edge = subtree.against(player, arriving[1 - player], signs) * (-1) ** player
        by_action = _ratio(subtree.values[player], met)
        ev = (subtree.strategy if player == mover else 1) * by_action
        sunk = spot.pot / 2 + put_in[player]
        if player == mover:
            action_ev = (by_action + sunk)[:, live]
            action_ev[: int(faces_wager)] *= 0  # exactly, whatever the rounding
        deals = arriving[player] * met
        ranges.append(
            RangeResult(
                hands=tuple(hand_names()[hand] for hand in spot.hands[player][live]),
                weights=arriving[player][live],
                shares=_ratio(deals, deals.sum())[live],
                equity=np.clip((1 + _ratio(edge, met)[live]) / 2, 0, 1),
                ev=ev.sum(axis=0)[live] + sunk,
            )
        )
    return LineResult(
        line=write_line(tree, node, dealt),
        board=card_names((*spot.board, *dealt)),
        pot=spot.pot + sum(put_in),
        player=mover,
        actions=tuple(tree.actions(node)),
        ranges=tuple(ranges),
        strategy=subtree.strategy[:, alive[mover]],
        action_ev=action_ev,
    )


def _ratio(above: Floats, below: Any) -> Floats:
    return np.asarray(above / np.where(below > 0, below, np.nan))


class _Subtree:
    """Sums the terminals below a decision, over every run-out.

    Attributes:
      values: `[A, H]` per player: the counterfactual value that comes after each action.
    """

    def __init__(
        self, spot: Spot, tables: HostTables, node: int, dealt: Cards, arriving: list[Floats]
    ) -> None:
        self.spot, self.tables, self.node, self.arriving = spot, tables, node, arriving
        self.pairs = compatible(spot).astype(float)
        self.strategy = spot.strategy_at(tables, node, dealt)
        self.values = [np.zeros((len(self.strategy), len(hands))) for hands in spot.hands]
        self.action = np.full(len(spot.tree.nodes), -1)  # the one that each node lies below
        for index, child in enumerate(spot.tree.children[node]):
            self.action[spot.tree.subtree(child)] = index
        roots = spot.tree.streets[len(dealt)].decisions[0].num_roots
        self._visit(dealt, [np.ones((roots, len(hands))) for hands in spot.hands], 1.0)

    @staticmethod
    def against(player: int, reach: Floats, matrix: Floats) -> Floats:
        return reach @ (matrix if player else matrix.T)

    def _visit(self, dealt: Cards, roots: list[Floats], chance: float) -> None:
        """`roots` is each player's chance of playing from the decision to this street's roots."""
        spot, stage = self.spot, len(dealt)
        street = spot.tree.streets[stage]
        plans = [self._plan(player, dealt, roots[player]) for player in (0, 1)]
        signs = expected_signs(spot, dealt) if len(street.showdowns) else None
        for player in (0, 1):
            nodes, amounts = fold_stakes(spot, stage, player)
            self._add(player, plans, nodes, amounts * chance, self.pairs)
            if signs is not None:
                nodes, amounts = showdown_stakes(spot, stage)
                self._add(player, plans, nodes, amounts * chance * (-1) ** player, signs)
        if (self.action[street.deals] >= 0).any():
            exits = [plans[p][spot.tree.sequences[street.deals, p]] for p in (0, 1)]
            for card in spot.undealt:
                if card not in dealt:
                    self._visit((*dealt, card), exits, chance / (len(spot.undealt) - stage - 4))

    def _plan(self, player: int, dealt: Cards, roots: Floats) -> Floats:
        tree = self.spot.tree
        strategy = self.spot.strategy(self.tables, player, dealt)
        given = [*tree.path(self.node), *tree.children[self.node]]
        decisions = [
            i for i in given if tree.mover[i] == player and tree.nodes[i].stage == len(dealt)
        ]
        strategy[tree.sequences[decisions, player]] = 1
        plan = tree.streets[len(dealt)].decisions[player].realised(strategy, roots)
        return np.asarray(plan * self.spot.alive(player, dealt))

    def _add(
        self, player: int, plans: list[Floats], nodes: Indices, amounts: Floats, matrix: Floats
    ) -> None:
        tree, below = self.spot.tree, self.action[nodes] >= 0
        nodes, amounts, actions = nodes[below], amounts[below], self.action[nodes[below]]
        own_reach, other = (plans[p][tree.sequences[nodes, p]] for p in (player, 1 - player))
        other = other * self.arriving[1 - player]
        if tree.nodes[self.node].kind != player:
            other *= self.strategy[actions]
        grouping = (np.arange(len(self.strategy))[:, None] == actions) * amounts
        self.values[player] += grouping @ (own_reach * self.against(player, other, matrix))
