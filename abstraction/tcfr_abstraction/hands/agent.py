"""The agent: the blueprint on the early streets, and nested safe solving on the late ones."""

import copy
import time
from collections.abc import Callable
from functools import cache, lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from tcfr.cfr.policy import probabilities
from tcfr.errors import PolicyError
from tcfr.form.layout import (
    Floats,
)
from tcfr_abstraction.hands.abstraction import HandsAbstraction
from tcfr_abstraction.hands.resolver import Resolver
from tcfr_abstraction.hands.table import HandsGame
from tcfr_abstraction.settings import BlueprintSettings
from tcfr_abstraction.sizes import ALL_STREETS
from tcfr_abstraction.translation import Belief, Source, Translator
from tcfr_games.holdem.appraisal import Appraisal, Arrival
from tcfr_games.holdem.betting import Betting
from tcfr_games.holdem.cards import NUM_HANDS, Cards
from tcfr_games.holdem.subgames import subgame_of

_USUAL = {
    "refine_target": "1%",
    "refine_iterations": 2000,
    "alternatives": "estimates",
    "seconds": 9,
}
# Unfloored regrets keep a deep all-in from flaring up again: up to a quarter fewer iterations.
_VARIANT = {"variant": "dcfr", "alpha": 1.5, "beta": 0.5, "gamma": 4.0}
_EVERY_HAND = np.arange(NUM_HANDS)


class Agent:
    """Plays by a blueprint's `[infosets + 1, A]` weights, as the keys of `solver` say.

    Attributes:
      first_solved: the street from which it solves.
    """

    def __init__(
        self, blueprint: HandsAbstraction, weights: Any, solver: BlueprintSettings
    ) -> None:
        self.blueprint, self._weights = blueprint, weights
        self.translator = Translator(blueprint.tree, blueprint.rules, blueprint.start)
        unset = {key: value for key, value in _USUAL.items() if getattr(solver, key) is None}
        self.solver = solver = solver.model_copy(update=unset)
        self.first_solved = solver.first_solved()
        gadget = solver.nested_gadget()
        self.resolver = Resolver(
            blueprint.holdem.deck, blueprint.rules, gadget, solver.for_gadgets(**_VARIANT)
        )
        self.table, self.solves = (
            HandsGame(blueprint.game, blueprint.rules),
            self.first_solved < len(ALL_STREETS),
        )
        self._buckets_on = lru_cache(maxsize=8)(self._look_up)

    def prepare(self) -> None:
        """Do what would otherwise hold up the first decisions."""
        self._buckets_on(())
        for street in range(self.first_solved, len(ALL_STREETS)):
            self.resolver.prepare(street)

    def seated(self, seat: int) -> "Seat":
        return Seat(self, seat)

    def _look_up(self, board: Cards) -> Any:
        return self.blueprint.buckets.look_up(np.array([board], int), _EVERY_HAND)[0]

    def by_bucket(self, node: int) -> Floats:
        """`[A, B]`."""
        rows, actions = self.blueprint.rows, len(self.blueprint.tree.children[node])
        own = self._weights[1 + rows[node] : 1 + rows[node + 1], :actions]
        return probabilities(own.T).astype(np.float32)

    def source(self, board: Cards) -> Source:
        return lambda node: self.by_bucket(node)[:, self._buckets_on(board)]

    def entrance(self, at: "Seat") -> tuple[Arrival, Floats]:
        """By the blueprint, at the start of a street."""
        resolver, root, board = self.resolver, at.betting, at.board
        every = resolver.everything(board)
        own = _checked_range(at.reach * every)
        game = subgame_of(resolver.spot(board), (), resolver.tree(root, at.seat), own, every)
        assert game is not None
        spot, tables = game.names, []
        boards = [np.array([board + each.cards for each in stage]) for stage in spot.runouts]
        for seat, hands in enumerate(spot.hands):
            slots = [self.blueprint.buckets.look_up(cards, hands) for cards in boards]

            def source(node: int, slots: list[Any] = slots) -> Floats:
                stage = self.blueprint.tree.nodes[node].stage - root.stage
                return np.asarray(np.take(self.by_bucket(node), slots[stage], 1))

            belief = at.public_belief() if seat else _by_lane(at.belief, hands)
            tables.append(self.translator.lifted(spot, root, seat, belief, source, at.seat))
        start = Arrival(own, at.other_reach, every, np.zeros(NUM_HANDS))
        how = self.solver.alternatives != "estimates", self.solver.dtype, resolver.sizes(game)
        seen = Appraisal(game, tuple(tables), 0, *how, start)
        return seen.arrival(0, ()), seen.values(0, ())


def _by_lane(belief: Belief, hands: Any) -> Belief:
    return {node: own[hands] if np.ndim(own) else own for node, own in belief.items()}


def _checked_range(weights: Floats) -> Floats:
    if not weights.any():
        raise PolicyError("The agent never plays this line, with any hand.")
    return weights


class _Due(NamedTuple):
    """A subgame that is solved when the agent must next act."""

    entrance: Callable[[], tuple[Arrival, Floats]]
    root: Betting
    since: tuple[str, ...] = ()


class Seat:
    """The agent in one hand, with every holding at once. Its methods return the next `Seat`."""

    def __init__(self, agent: Agent, seat: int) -> None:
        self.agent, self.seat = agent, seat
        self.board: Cards = ()
        self.betting: Betting = agent.blueprint.start
        # While it plays the blueprint.
        self.belief: Belief = {0: 1.0}
        self.reach: Floats = agent.resolver.everything(())
        self.other_reach = self.reach
        # From then on: the last subgame that it solved, and where in that the hand is.
        self._solved: tuple[Appraisal, int] | None = None
        self._due: _Due | None = None

    @property
    def _is_solving(self) -> bool:
        return self.betting.stage >= self.agent.first_solved

    def _choices(self) -> dict[str, tuple[Any, Belief]]:
        agent, real = self.agent, self.agent.blueprint.real_rules
        totals = real.totals(self.betting.decision(real))
        return agent.translator.choices(self.belief, self.betting, totals, agent.source(self.board))

    def public_belief(self) -> Belief:
        total = self.reach.sum()
        return {node: float(np.sum(own * self.reach) / total) for node, own in self.belief.items()}

    def strategy(self) -> dict[str, Floats]:
        """The probability of each action that the agent has here, for each of the 1,326 hands."""
        if not self._is_solving:
            return {name: own + np.zeros(NUM_HANDS) for name, (own, _) in self._choices().items()}
        seen, node = self._solution()
        return dict(zip(seen.spot.tree.actions(node), seen.strategy(node, ()), strict=True))

    def _solution(self) -> tuple[Appraisal, int]:
        if self._due is not None:
            agent, (entrance, root, since) = self.agent, self._due
            agent.resolver.prepare(root.stage)
            deadline = time.monotonic() + float(agent.solver.seconds or 0)
            arrival, values = entrance()
            _checked_range(arrival.own)
            seen = agent.resolver.solve(self.board, root, self.seat, arrival, values, deadline)
            node = seen.spot.tree.child(0, since[0]) if since else 0
            self._solved, self._due = (seen, node or 0), None
        assert self._solved is not None
        return self._solved

    def after(self, event: str | Cards) -> "Seat":
        """Either player's legal action, or the cards of a deal."""
        return self._acted(event) if isinstance(event, str) else self._dealt(event)

    def _acted(self, action: str) -> "Seat":
        new, is_own = copy.copy(self), self.betting.kind == self.seat
        rules = self.agent.blueprint.rules
        new.betting = self.betting.after(action, rules)
        if not self._is_solving:
            (new._follow_own if is_own else new._follow_other)(self, action)
        elif self._due is not None and not is_own:
            is_on_tree = action in self.betting.actions(rules)
            new._due = (
                self._due._replace(since=(action,))
                if is_on_tree
                else _Due(self._due[0], new.betting)
            )
        else:
            seen, node = self._solution()
            child = seen.spot.tree.child(node, action)
            if child is None and is_own:
                raise PolicyError(f"The agent never plays {action} there.")
            new._solved, new._due = (seen, child or 0), None
            if child is None:
                new._due = _Due(partial(_entrance_at, seen, node, ()), new.betting)
        return new

    def _follow_own(self, before: "Seat", action: str) -> None:
        choices = before._choices()
        if action not in choices:
            raise PolicyError(f"The agent never plays {action} there, but {', '.join(choices)}.")
        share, self.belief = choices[action]
        self.reach = _checked_range(before.reach * share)

    def _follow_other(self, before: "Seat", action: str) -> None:
        translator, source = self.agent.translator, self.agent.source(self.board)
        self.belief = translator.heard(before.belief, before.betting, action)
        self.other_reach = before.other_reach * sum(
            weight
            * chance
            * (1 if child == node else source(node)[translator.tree.children[node].index(child)])
            for node, weight in before.public_belief().items()
            for child, chance in translator.mapped(node, before.betting, action)
        )

    def _dealt(self, cards: Cards) -> "Seat":
        new = copy.copy(self)
        new.betting = self.betting.after("/", self.agent.blueprint.rules)
        new.board = self.board + cards
        if not self._is_solving:
            new.belief = self.agent.translator.dealt(self.belief)
            if new._is_solving:
                new._due = _Due(cache(partial(self.agent.entrance, new)), new.betting)
        elif new.betting.kind >= 0:
            seen, node = self._solution()
            new._due = _Due(partial(_entrance_at, seen, node + 1, cards), new.betting)
        return new


def _entrance_at(seen: Appraisal, node: int, dealt: Cards) -> tuple[Arrival, Floats]:
    return seen.arrival(node, dealt), seen.values(node, dealt)
