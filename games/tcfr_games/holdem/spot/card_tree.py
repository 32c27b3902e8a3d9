"""The tables of a `CardLayout`, read and written by line and hand."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate, combinations
from typing import Any, ClassVar

import numpy as np

from tcfr.cfr.policy import probabilities
from tcfr.errors import GameError, PolicyError
from tcfr.form.compiled import Ask, BlindPolicy, HostTables
from tcfr.form.layout import Floats
from tcfr_games.holdem.betting.tree import BettingNode, BettingTree
from tcfr_games.holdem.cards.deck import NUM_HANDS, Cards, card_names, hand_index, parse_cards
from tcfr_games.holdem.spot.card_layout import CardLayout
from tcfr_games.holdem.spot.locks import with_locks

ALL_ROWS = slice(None)


@dataclass(frozen=True, eq=False)
class CardTree(CardLayout):
    """The `Names` of its game, which are stored with it."""

    family: ClassVar[str]
    example: ClassVar[str]  # of an infoset's name

    @abstractmethod
    def find(self, line: str, may_end: bool = False) -> tuple[int, Cards]:
        """The decision that a line leads to, or any node if it `may_end`; and the cards dealt."""

    @abstractmethod
    def line(self, node: int, dealt: Cards) -> str: ...

    @abstractmethod
    def seat(self, player: int) -> str: ...

    def actions(self, node: int) -> list[str]:
        return self.tree.actions(node)

    def table_after(
        self, tables: HostTables, player: int, dealt: Cards, rows: Any = ALL_ROWS, stage: int = 0
    ) -> Floats:
        """`[S, H]`: the player's table on any run-out, read from the one that stands for it.

        Args:
          stage: needed unless each deal is one card.
        """
        if not (stage := stage or len(dealt)):
            return np.asarray(tables[player][0][rows])
        outcome, suits = self.stored_outcome(dealt, stage)
        stored = tables[player][stage][outcome, rows]
        return np.take(stored, self.permuted_combos(player, suits), axis=1)

    def strategy_at(self, tables: HostTables, node: int, dealt: Cards) -> Floats:
        """`[A, H]`: the mover's strategy at a decision."""
        at, rows = self.tree.nodes[node], self.tree.action_rows(node)
        strategy = probabilities(self.table_after(tables, at.kind, dealt, rows, at.stage))
        return with_locks(strategy, self.locked_at(node, dealt)) if self.locks else strategy

    def strategy(self, tables: HostTables, player: int, dealt: Cards, stage: int = 0) -> Floats:
        """`[S, H]`: the player's strategy on a whole street."""
        decisions = self.tree.streets[stage or len(dealt)].decisions[player]
        strategy = decisions.normalised(self.table_after(tables, player, dealt, stage=stage))
        for node in self.locked_nodes(player, len(dealt)):
            rows = self.tree.action_rows(node)
            strategy[rows] = with_locks(strategy[rows], self.locked_at(node, dealt))
        return strategy

    def arriving(self, tables: HostTables, node: int, dealt: Cards) -> list[Floats]:
        """`[H]` per player: the starting weight, times the chance of playing to `node`."""
        tree, ends = self.tree, [0, *accumulate(self.deal_sizes)]
        found = [weights * self.alive(p, dealt) for p, weights in enumerate(self.ranges)]
        for step in tree.path(node):
            if (at := tree.nodes[before := tree.nodes[step].parent]).kind >= 0:
                played = self.strategy_at(tables, before, dealt[: ends[at.stage]])
                found[at.kind] *= played[tree.children[before].index(step)]
        return found

    def arrived(
        self, tables: HostTables, line: str, player: int | None = None
    ) -> tuple[Floats, Cards]:
        """`[1326]`: a player's range after a line, by default the last mover's; and the board."""
        if self.hole_cards != 2:
            raise PolicyError("Range text is for hands of two cards.")
        node, dealt = self.find(line, may_end=True)
        movers = (
            self.tree.nodes[self.tree.nodes[step].parent].kind for step in self.tree.path(node)
        )
        player = [mover for mover in movers if mover >= 0][-1] if player is None else player
        weights = np.zeros(NUM_HANDS)
        weights[self.hands[player]] = self.arriving(tables, node, dealt)[player]
        return weights, (*self.board, *dealt)

    def _boards(self, dealt: Cards, stage: int, last: int) -> Iterator[Cards]:
        """Every run-out that leads from `dealt` in `stage` to the `last`."""
        if stage == last:
            yield dealt
            return
        for cards in self.deals(dealt, stage):
            yield from self._boards((*dealt, *cards), stage + 1, last)

    def deals(self, dealt: Cards, stage: int) -> Iterable[Cards]:
        """Those that can end `stage`."""
        left = [card for card in self.undealt if card not in dealt]
        return (cards[::-1] for cards in combinations(left, self.deal_sizes[stage]))

    def decisions(self, node: int, dealt: Cards, deals: int) -> Iterator[tuple[int, Cards]]:
        """The decisions from `node` on, on every run-out of at most `deals` more deals."""
        nodes, below = self.tree.nodes, self.tree.subtree(node)
        first = nodes[node].stage
        for stage in range(first, min(first + deals + 1, self.num_stages)):
            in_stage = [i for i in below if nodes[i].stage == stage and nodes[i].kind >= 0]
            for cards in self._boards(dealt, first, stage):
                yield from ((index, cards) for index in in_stage)

    def keys_at(self, node: int, dealt: Cards) -> list[str]:
        """The key of each hand that is alive at a decision."""
        player, line = self.tree.nodes[node].kind, self.line(node, dealt)
        names = self.hand_names[player][self.alive(player, dealt)]
        return list(names + (line and f" | {line}"))

    def _own_decisions(self, player: int) -> Iterator[tuple[int, Cards]]:
        every = self.decisions(0, (), self.num_stages)
        return (each for each in every if self.tree.nodes[each[0]].kind == player)

    def infosets(self, player: int) -> Iterator[str]:
        return (key for each in self._own_decisions(player) for key in self.keys_at(*each))

    def _decisions_in(self, player: int, stage: int) -> list[int]:
        nodes = enumerate(self.tree.nodes)
        return [index for index, node in nodes if (node.kind, node.stage) == (player, stage)]

    def asked(self, player: int, stage: int, boards: Sequence[Cards], ask: Ask) -> Floats:
        """`[boards, S, H]`: what `ask` says at each of the player's infosets on a street."""
        sequences = self.tree.streets[stage].decisions[player].num_sequences
        table = np.zeros((len(boards), sequences, len(self.hands[player])))
        for node in self._decisions_in(player, stage):
            actions, rows = tuple(self.actions(node)), self.tree.action_rows(node)
            for part, dealt in zip(table, boards, strict=True):
                answers = [ask(key, actions) for key in self.keys_at(node, dealt)]
                part[rows, self.alive(player, dealt)] = np.transpose(answers)
        return table

    def tabulated(self, player: int, ask: Ask) -> tuple[Floats, ...]:
        assert len(self.group) == 1
        first, *later = (
            self.asked(player, stage, [runout.cards for runout in stored], ask)
            for stage, stored in enumerate(self.runouts)
        )
        return first[0], *later

    def blind_street(self, player: int, stage: int, policy: BlindPolicy) -> Floats:
        """`[S, 1]`."""
        shares = np.zeros((self.tree.streets[stage].decisions[player].num_sequences, 1))
        for node in self._decisions_in(player, stage):
            shares[self.tree.action_rows(node), 0] = policy(self.actions(node))
        return shares

    def blind(self, player: int, policy: BlindPolicy) -> tuple[Floats, ...]:
        hands, stages = len(self.hands[player]), range(self.num_stages)
        first, *later = (
            np.broadcast_to(shares, (len(stored), len(shares), hands))
            for stage, stored in zip(stages, self.runouts, strict=True)
            for shares in [self.blind_street(player, stage, policy)]
        )
        return first[0], *later

    def rows(self, player: int, columns: Sequence[HostTables]) -> list[Any]:
        parts = []
        for node, dealt in self._own_decisions(player):
            actions, keys = np.array(self.actions(node), object), self.keys_at(node, dealt)
            where = dealt, self.tree.action_rows(node), self.tree.nodes[node].stage
            alive = self.alive(player, dealt)
            numbers = (self.table_after(c, player, *where).T[alive].ravel() for c in columns)
            names = np.repeat(np.array(keys, object), len(actions)), np.tile(actions, len(keys))
            parts.append([*names, *numbers])
        none = [np.zeros(0, object)] * 2 + [np.zeros(0)] * len(columns)
        return [np.concatenate(column) for column in zip(none, *parts, strict=True)]

    def carried_over(
        self, other: "CardTree", tables: HostTables, as_policy: bool = True
    ) -> HostTables:
        """By line and hand. What `other` lacks has no weight, so a new hand plays uniformly."""
        cards = [
            (set(each.undealt), set(each.board), each.hole_cards, each.deal_sizes)
            for each in (self, other)
        ]
        if cards[0] != cards[1]:
            board = f" for the board {card_names(other.board)}" * bool(other.board)
            raise PolicyError(
                f"initial is a policy{board}, and this game has another board or deck."
            )
        pairs = self.tree.sequences_in(other.tree)
        read = other.strategy if as_policy else other.table_after

        def table(player: int, stage: int) -> Floats:
            mine, theirs = pairs[stage][player]
            _, combos, others = np.intersect1d(self.hands[player], other.hands[player], True, True)
            stored, sequences = self.runouts[stage], self.tree.streets[stage].decisions[player]
            shape = len(stored), sequences.num_sequences, len(self.hands[player])
            found = np.zeros(shape, np.float32)
            for part, runout in zip(found, stored, strict=True):
                with suppress(PolicyError):  # a flop that it did not solve
                    numbers = read(tables, player, runout.cards, stage=stage)
                    part[np.ix_(mine, combos)] = numbers[np.ix_(theirs, others)]
                # Isomorphic hands must play exactly alike, and `other` may tell them apart.
                part[:] = np.max(
                    [part[:, self.permuted_combos(player, g)] for g in runout.group], 0
                )
            return found if stage else found[0]

        return tuple(tuple(table(p, stage) for stage in range(self.num_stages)) for p in (0, 1))

    def weights(self, tables: HostTables, player: int, key: str) -> tuple[Sequence[str], Floats]:
        hand, _, line = key.partition("|")
        node, dealt = self.find(line.strip())
        if self.tree.nodes[node].kind != player:
            seat = f" ({self.seat(1 - player)})" * bool(self.board)
            raise PolicyError(f"At {key!r} it is player {1 - player}{seat} who acts.")
        combo = self.combo(player, hand, dealt)
        return self.actions(node), self.strategy_at(tables, node, dealt)[:, combo]

    def combo(self, player: int, hand: str, dealt: Cards) -> int:
        try:
            cards = parse_cards(hand, "The hand")
        except GameError:
            cards = ()
        if len(cards) != self.hole_cards:
            wanted = "two cards" if self.hole_cards == 2 else "a card"
            raise PolicyError(
                f"{hand.strip()!r} is not {wanted}. An infoset reads {self.example!r}."
            )
        if shared := set(cards) & {*self.board, *dealt}:
            raise PolicyError(f"{card_names(cards)} holds {card_names(shared)} of the board.")
        number = hand_index(*cards) if self.hole_cards == 2 else cards[0]
        if not len(combos := np.flatnonzero(self.hands[player] == number)):
            raise PolicyError(f"{card_names(cards)} is not in {self.seat(player)}'s range.")
        return int(combos[0])

    def key(self) -> Any:
        shape = [(node.parent, node.action) for node in self.tree.nodes]
        return self.undealt, self.group, [hands.tolist() for hands in self.hands], shape

    def stored_nodes(self) -> list[tuple[Any, ...]]:
        """As format 1 and a spot's hash have them, in an order that never changes."""
        return [(n.parent, n.action, n.kind, n.stage, n.matched) for n in self.tree.nodes]

    @abstractmethod
    def to_json(self) -> dict[str, Any]: ...


def stored_tree(nodes: Sequence[Sequence[Any]]) -> BettingTree:
    """The inverse of `CardTree.stored_nodes`."""
    return BettingTree(
        tuple(
            BettingNode(parent=parent, action=action, kind=kind, stage=stage, matched=matched)
            for parent, action, kind, stage, matched in nodes
        )
    )
