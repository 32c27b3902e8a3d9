"""The agent: the blueprint on the early streets, and nested solving on the late ones."""

import copy
import time
from collections.abc import Callable, Sequence
from functools import cache, lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from tcfr.cfr.policy import probabilities
from tcfr.errors import PolicyError
from tcfr.form.layout import Floats
from tcfr_abstraction.agents.table import HandsGame
from tcfr_abstraction.blueprint.settings import ALL_STREETS, USUAL_PLAY, BlueprintSettings
from tcfr_abstraction.blueprint.translation import Belief, Source, Translator
from tcfr_abstraction.libratus.abstraction import HandsAbstraction
from tcfr_abstraction.libratus.solving import Occasion, SubgameSolver
from tcfr_games.holdem.betting.lines import BOARD_SIZES
from tcfr_games.holdem.betting.rules import Betting
from tcfr_games.holdem.cards.deck import NUM_HANDS, Cards
from tcfr_games.holdem.spot.card_tree import CardTree
from tcfr_games.holdem.subgames.opponent_values import OpponentValues, RootRanges
from tcfr_games.holdem.subgames.splitting import subgame_of

_USUAL = BlueprintSettings.checked(USUAL_PLAY).own_keys()
_EVERY_HAND = np.arange(NUM_HANDS)


class LibratusAgent:
    """Plays by a blueprint's `[infosets + 1, A]` weights, as the keys of `solver` say.

    Attributes:
      first_solved: the street from which it solves.
    """

    solves_each_decision = False

    def __init__(
        self, blueprint: HandsAbstraction, weights: Floats, solver: BlueprintSettings
    ) -> None:
        solver.check_margin(blueprint.rules.stack)
        self.blueprint, self._weights = blueprint, weights
        self.translator = Translator(blueprint.tree, blueprint.rules, blueprint.start)
        unset = {key: value for key, value in _USUAL.items() if getattr(solver, key) is None}
        self.solver = solver = solver.model_copy(update=unset)
        self.first_solved = solver.first_solved()
        self.resolver = SubgameSolver(blueprint.holdem.deck, blueprint.rules, solver)
        self.table, self.solves = (
            HandsGame(blueprint.game, blueprint.rules),
            self.first_solved < len(ALL_STREETS),
        )
        self._buckets_on = lru_cache(maxsize=8)(self._look_up)

    def prepare(self) -> None:
        """Do what would otherwise hold up the first decisions."""
        for size in BOARD_SIZES:
            self._buckets_on(self.blueprint.holdem.deck[:size])
        for street in range(self.first_solved, len(ALL_STREETS)):
            self.resolver.prepare(street)

    def seated(self, seat: int) -> "LibratusSeat":
        return LibratusSeat(self, seat)

    def _look_up(self, board: Cards) -> Any:
        return self.blueprint.buckets.look_up(np.array([board], int), _EVERY_HAND)[0]

    def by_bucket(self, node: int) -> Floats:
        """`[A, B]`."""
        rows, actions = self.blueprint.rows, len(self.blueprint.tree.children[node])
        weights = self._weights[1 + rows[node] : 1 + rows[node + 1], :actions]
        return probabilities(weights.T).astype(np.float32)

    def source(self, board: Cards) -> Source:
        return lambda node: self.by_bucket(node)[:, self._buckets_on(board)]

    def street_tables(self, names: CardTree, stage: int, boards: Sequence[Cards]) -> list[Floats]:
        """`[boards, S, H]` per player: the blueprint on a street of the real game's tree."""
        shown = np.array(boards, int)
        on_streets = [shown[: len(shown) if s else 1, :size] for s, size in enumerate(BOARD_SIZES)]
        ids = [
            self.blueprint.buckets.look_up(cards, names.hands[0])
            for cards in on_streets[: stage + 1]
        ]
        ids += [ids[0][:0]] * (len(BOARD_SIZES) - len(ids))
        parents = [np.arange(len(each)) * (s > 1) for s, each in enumerate(ids)]

        def source(node: int) -> Floats:
            return np.asarray(
                np.take(self.by_bucket(node), ids[self.blueprint.tree.nodes[node].stage], 1)
            )

        start, lifted = self.blueprint.start, self.translator.lifted
        tables = (lifted(names, start, seat, {0: 1.0}, source, parents=parents) for seat in (0, 1))
        return [each[stage] if stage else each[0][None] for each in tables]

    def subgame_root(self, at: "LibratusSeat") -> tuple[RootRanges, Floats]:
        """By the blueprint, at the start of a street."""
        resolver, root, board = self.resolver, at.betting, at.board
        every = resolver.everything(board)
        own_range = _checked_range(at.reach * every)
        game = subgame_of(resolver.spot(board), (), resolver.tree(root, at.seat), own_range, every)
        assert game is not None
        spot, tables = game.names, []
        boards = [np.array([board + each.cards for each in stage]) for stage in spot.runouts]
        for seat, hands in enumerate(spot.hands):
            bucket_ids = [self.blueprint.buckets.look_up(cards, hands) for cards in boards]

            def source(node: int, bucket_ids: list[Any] = bucket_ids) -> Floats:
                stage = self.blueprint.tree.nodes[node].stage - root.stage
                return np.asarray(np.take(self.by_bucket(node), bucket_ids[stage], 1))

            belief = at.public_belief() if seat else _by_combo(at.belief, hands)
            tables.append(self.translator.lifted(spot, root, seat, belief, source, at.seat))
        start = RootRanges(own_range, at.other_reach, every, np.zeros(NUM_HANDS))
        how = self.solver.alternatives != "estimates", self.solver.dtype, resolver.sizes(game)
        seen = OpponentValues(game, tuple(tables), 0, *how, start)
        return seen.root_ranges(0, ()), seen.values(0, ())


def _by_combo(belief: Belief, hands: Any) -> Belief:
    return {node: weight[hands] if np.ndim(weight) else weight for node, weight in belief.items()}


def _checked_range(weights: Floats) -> Floats:
    if not weights.any():
        raise PolicyError("The agent never plays this line, with any hand.")
    return weights


class _Due(NamedTuple):
    """A subgame that is solved when the agent must next act: once, for all seats that share it."""

    subgame_root: Callable[[], tuple[RootRanges, Floats]]
    solution: Callable[[], OpponentValues]
    since: tuple[str, ...] = ()


class LibratusSeat:
    """The agent in one hand, with every holding at once. Its methods return the next seat."""

    def __init__(self, agent: LibratusAgent, seat: int) -> None:
        self.agent, self.seat = agent, seat
        self.board: Cards = ()
        self.betting: Betting = agent.blueprint.start
        # While it plays the blueprint.
        self.belief: Belief = {0: 1.0}
        self.reach: Floats = agent.resolver.everything(())
        self.other_reach = self.reach
        # From then on: the last subgame that it solved, and where in that the hand is.
        self._solved: tuple[OpponentValues, int] | None = None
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
        return {
            node: float(np.sum(weight * self.reach) / total) for node, weight in self.belief.items()
        }

    def strategy(self) -> dict[str, Floats]:
        """The probability of each action that the agent has here, for each of the 1,326 hands."""
        if not self._is_solving:
            return {
                name: share + np.zeros(NUM_HANDS) for name, (share, _) in self._choices().items()
            }
        seen, node = self._solution()
        return dict(zip(seen.spot.tree.actions(node), seen.strategy(node, ()), strict=True))

    def _due_here(
        self, subgame_root: Callable[[], tuple[RootRanges, Floats]], occasion: Occasion
    ) -> _Due:
        agent, place = self.agent, (self.board, self.betting, self.seat)

        def solution() -> OpponentValues:
            agent.resolver.prepare(place[1].stage)
            deadline = time.monotonic() + float(agent.solver.seconds or 0)
            root_ranges, values = subgame_root()
            _checked_range(root_ranges.own_range)
            return agent.resolver.solve(*place, root_ranges, values, deadline, occasion)

        return _Due(subgame_root, cache(solution))

    def _solution(self) -> tuple[OpponentValues, int]:
        if self._due is not None:
            seen, since = self._due.solution(), self._due.since
            node = seen.spot.tree.child(0, since[0]) if since else 0
            self._solved, self._due = (seen, node or 0), None
        assert self._solved is not None
        return self._solved

    def after(self, event: str | Cards) -> "LibratusSeat":
        """Either player's legal action, or the cards of a deal."""
        return self._acted(event) if isinstance(event, str) else self._dealt(event)

    def _acted(self, action: str) -> "LibratusSeat":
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
                else new._due_here(self._due.subgame_root, "wager")
            )
        else:
            seen, node = self._solution()
            child = seen.spot.tree.child(node, action)
            if child is None and is_own:
                raise PolicyError(f"The agent never plays {action} there.")
            new._solved, new._due = (seen, child or 0), None
            if child is None:
                new._due = new._due_here(partial(_subgame_root_at, seen, node, ()), "wager")
        return new

    def _follow_own(self, before: "LibratusSeat", action: str) -> None:
        choices = before._choices()
        if action not in choices:
            raise PolicyError(f"The agent never plays {action} there, but {', '.join(choices)}.")
        share, self.belief = choices[action]
        self.reach = _checked_range(before.reach * share)

    def _follow_other(self, before: "LibratusSeat", action: str) -> None:
        translator, source = self.agent.translator, self.agent.source(self.board)
        self.belief = translator.heard(before.belief, before.betting, action)
        self.other_reach = before.other_reach * sum(
            weight
            * chance
            * (1 if child == node else source(node)[translator.tree.children[node].index(child)])
            for node, weight in before.public_belief().items()
            for child, chance in translator.mapped(node, before.betting, action)
        )

    def _dealt(self, cards: Cards) -> "LibratusSeat":
        new = copy.copy(self)
        new.betting = self.betting.after("/", self.agent.blueprint.rules)
        new.board = self.board + cards
        if not self._is_solving:
            new.belief = self.agent.translator.dealt(self.belief)
            if new._is_solving:
                root = cache(partial(self.agent.subgame_root, new))
                new._due = new._due_here(root, "entry")
        elif new.betting.kind >= 0:
            seen, node = self._solution()
            new._due = new._due_here(partial(_subgame_root_at, seen, node + 1, cards), "street")
        return new


def _subgame_root_at(seen: OpponentValues, node: int, dealt: Cards) -> tuple[RootRanges, Floats]:
    return seen.root_ranges(node, dealt), seen.values(node, dealt)
