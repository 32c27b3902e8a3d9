"""Continual re-solving (Moravčík et al. 2017): a lookahead at each decision, and no blueprint."""

from collections.abc import Callable, Mapping
from functools import cache, cached_property, lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from tcfr.errors import PolicyError
from tcfr.form.layout import Floats
from tcfr_abstraction.resolving.layouts import openings, sizes_for_play
from tcfr_abstraction.resolving.looking import Look, Looker, by_street, solved_exactly
from tcfr_abstraction.resolving.setup import Setup
from tcfr_games.holdem.betting import Betting
from tcfr_games.holdem.cards import Cards

_REMEMBERED = 32  # points of play on the first street, which every hand shares


class Carried(NamedTuple):
    """All that one decision hands on to the next."""

    own: Floats  # [H] the agent's range, which sums to one
    values: Floats  # [H] the opponent's counterfactual values against it


def _carried(own: Floats, values: Floats) -> Carried:
    if not own.any():
        raise PolicyError("The agent never plays this line, with any hand.")
    return Carried(own / own.sum(), values / own.sum())


class _Place(NamedTuple):
    """Where play stands in the street's last lookahead."""

    look: Look
    node: int
    own: Floats  # [H] the agent's range there, in the scale of that lookahead's values


class Resolver:
    def __init__(self, setup: Setup, functions: Mapping[int, Any]) -> None:
        self.setup, (_, solver, pack, real, start, rules, rule) = setup, setup
        source = by_street(functions)
        if solver.leaves == "exact":
            source = solved_exactly(pack, rules, rule, solver.leaf_iterations)
        self.looker = Looker(
            pack,
            np.arange(len(pack.hands)),
            rules,
            source,
            rule,
            iterations=solver.resolve_iterations,
            buckets=solver.buckets,
            boards=solver.resolve_boards,
        )
        for street in range(len(rules.streets)):
            self.looker.sizes[street] = sizes_for_play(rules, openings(real, start, street))
        self.first_street = lru_cache(maxsize=_REMEMBERED)(Seat.acted)
        self._seats = [Seat(self, seat, (), start, None) for seat in (0, 1)]

    def seated(self, seat: int) -> "Seat":
        return self._seats[seat]

    def everything(self, board: Cards) -> Floats:
        alive = np.asarray(self.looker.survey(board).hands.alive, float)
        return np.asarray(alive / alive.sum())


class Seat:
    """The agent in one hand, with every holding at once. `after` returns the next `Seat`.

    Args:
      carried: works it out when it is first needed; None at the start of the game.
      last: None before the agent acts on a street, and once play leaves its lookahead.
    """

    def __init__(
        self,
        agent: Resolver,
        seat: int,
        board: Cards,
        betting: Betting,
        carried: Callable[[], Carried] | None,
        last: _Place | None = None,
    ) -> None:
        self._agent, self._seat, self._board, self.betting = agent, seat, board, betting
        self._carried, self._last = carried, last

    def carried(self) -> Carried:
        if self._carried:
            return self._carried()
        return Carried(self._agent.everything(()), self._look.best_values(0))

    @cached_property
    def _look(self) -> Look:
        ranges, values = np.stack([self._agent.everything(self._board)] * 2), None
        if self._carried:
            ranges[self._seat], values = self._carried()
        witnesses = (1 - self._seat,)
        return self._agent.looker.solve(self._board, self.betting, ranges, values, witnesses)

    def strategy(self) -> dict[str, Floats]:
        """The probability of each action that the agent has here, for each of the pack's hands."""
        look, hands = self._look, len(self._agent.setup.pack.hands)
        return dict(
            zip(look.tree.actions(look.root), look.strategy(look.root)[:, :hands], strict=True)
        )

    def after(self, event: str | Cards) -> "Seat":
        """Either player's legal action, or the cards of a deal."""
        if not isinstance(event, str):
            return self._dealt(event)
        return self.acted(event) if self._board else self._agent.first_street(self, event)

    def acted(self, action: str) -> "Seat":
        betting = self.betting.after(action, self._agent.setup.rules)
        following = partial(Seat, self._agent, self._seat, self._board, betting)
        if self.betting.kind != self._seat:
            # The opponent's values bound those of their every action, so nothing changes.
            node = self._last and self._last.look.tree.child(self._last.node, action)
            last = self._last._replace(node=node) if self._last and node else None
            return following(self._carried or self.carried, last)
        look, actions = self._look, self._look.tree.actions(self._look.root)
        if action not in actions:
            raise PolicyError(f"The agent never plays {action} there, but {', '.join(actions)}.")
        node = look.tree.children[look.root][actions.index(action)]
        own = self.carried().own * look.strategy(look.root)[actions.index(action)]
        # Where the street is over, the values wait for the deal.
        values = look.best_values(node) if betting.kind >= 0 else 0 * own
        return following(cache(partial(_carried, own, values)), _Place(look, node, own))

    def _dealt(self, cards: Cards) -> "Seat":
        board, betting = (*self._board, *cards), self.betting.after("/", self._agent.setup.rules)
        last, agent = self._last, self._agent

        def carried() -> Carried:
            assert last is not None
            own = last.own * np.sign(agent.everything(board))
            return _carried(own, last.look.values_after(1 - self._seat, last.node, cards))

        return Seat(self._agent, self._seat, board, betting, cache(carried))
