"""A spot's cards, ranges and tree, and the names of its infosets."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import permutations
from typing import Any, ClassVar, Self

import numpy as np

from tcfr.cfr.policy import probabilities
from tcfr.errors import GameError, PolicyError
from tcfr.form.compiled import Ask, HostTables
from tcfr.form.layout import Floats, Indices
from tcfr_games.holdem.betting.lines import read_line, write_line
from tcfr_games.holdem.betting.tree import BettingNode, BettingTree
from tcfr_games.holdem.betting.wagers import PLAYERS
from tcfr_games.holdem.cards.deck import (
    NUM_CARDS,
    NUM_HANDS,
    Cards,
    all_hands,
    card_names,
    hand_index,
    hand_names,
    hands_without,
    parse_cards,
)
from tcfr_games.holdem.cards.suits import Relabelling, Runout, moved, moved_hands, runouts
from tcfr_games.holdem.spot.locks import Lock

_ALL = slice(None)


@dataclass(frozen=True, eq=False)
class Spot:
    """Everything that decides a solve. It is the `Names` of a hold'em game, and stored with it."""

    family: ClassVar[str] = "holdem"

    board: Cards
    undealt: Cards  # the deck, less the board
    pot: int
    stack: int
    rake: float
    rake_cap: float | None
    hands: tuple[Indices, ...]  # [H] per player: each hand's row of `all_hands`, rising
    ranges: tuple[Floats, ...]  # [H] per player: each hand's weight
    tree: BettingTree
    locks: tuple[Lock, ...]
    group: tuple[Relabelling, ...]  # the symmetries that the tables are folded by

    @property
    def num_stages(self) -> int:
        return 6 - len(self.board)

    @property
    def runouts(self) -> list[list[Runout]]:
        return runouts(self.undealt, self.group, self.num_stages - 1)

    @property
    def is_raked(self) -> bool:
        return self.rake != 0 and self.rake_cap != 0

    def rakes(self, nodes: Indices) -> Floats:
        """What is taken from the pot at terminal `nodes`, where an uncalled wager is no part."""
        taken = self.rake * (self.pot + 2.0 * self.tree.matched[nodes])
        return taken if self.rake_cap is None else np.minimum(taken, self.rake_cap)

    @property
    def chips(self) -> tuple[Floats, Floats]:
        """`[nodes]`: half of the pot that is played for, and its rake."""
        return self.pot / 2 + self.tree.matched, self.rakes(np.arange(len(self.tree.nodes)))

    def permuted_combos(self, player: int, relabelling: Relabelling) -> Indices:
        """`[H]`: the hand that each hand becomes under one of the spot's symmetries."""
        hands = self.hands[player]
        return np.searchsorted(hands, moved_hands(relabelling)[hands])

    def by_hand(self, player: int, by_combo: Floats) -> Floats:
        """`[..., H]` as `[..., 1326]`, with zeros for the hands that are not in the range."""
        numbers = np.zeros((*by_combo.shape[:-1], NUM_HANDS))
        numbers[..., self.hands[player]] = by_combo
        return numbers

    def alive(self, player: int, dealt: Cards) -> Any:
        """`[H]`: whether each hand is still possible."""
        return hands_without(dealt)[self.hands[player]]

    def live_counts(self, player: int, stage: int) -> Indices:
        """`[K]`: how many hands each run-out leaves."""
        held = np.zeros((NUM_CARDS, NUM_CARDS), int)
        held[*all_hands()[self.hands[player]].T] = 1
        held += held.T
        dealt = np.array([runout.cards for runout in self.runouts[stage]], int)
        twice = held[dealt[:, :, None], dealt[:, None]].sum((1, 2)) // 2
        return np.asarray(len(self.hands[player]) - held.sum(1)[dealt].sum(1) + twice)

    def locked(self, player: int, dealt: Cards) -> Floats:
        """`[S, H]`: the locked probabilities after `dealt`, and -1 where the player is free."""
        decisions, hands = self.tree.streets[len(dealt)].decisions[player], self.hands[player]
        locked = np.full((decisions.num_sequences, len(hands)), -1.0)
        for lock in self.locks:
            if self.tree.nodes[lock.node].kind == player and lock.holds_on(dealt):
                combos = np.searchsorted(hands, lock.hands)
                locked[self.tree.action_rows(lock.node), combos] = np.c_[list(lock.strategy)]
        return locked

    @cached_property
    def outcomes(self) -> dict[Cards, int]:
        """The place of each stored run-out in its stage."""
        return {runout.cards: place for stage in self.runouts for place, runout in enumerate(stage)}

    @cached_property
    def _stored_at(self) -> dict[tuple[int, int, int], tuple[int, Relabelling]]:
        return {
            (stage, runout.parent, card): (index, relabelling)
            for stage, stored in enumerate(self.runouts[1:])
            for index, runout in enumerate(stored)
            for card, relabelling in runout.images.items()
        }

    def table_after(
        self, tables: HostTables, player: int, dealt: Cards, rows: Any = _ALL
    ) -> Floats:
        """`[S, H]`: the player's table on any run-out, read from the one that stands for it."""
        if not dealt:
            return np.asarray(tables[player][0][rows])
        outcome, suits = 0, self.group[0]
        for stage, card in enumerate(dealt):
            outcome, further = self._stored_at[stage, outcome, int(moved(card, suits))]
            suits = tuple(further[suit] for suit in suits)
        stored = tables[player][len(dealt)][outcome, rows]
        return np.take(stored, self.permuted_combos(player, suits), axis=1)

    def strategy_at(self, tables: HostTables, node: int, dealt: Cards) -> Floats:
        """`[A, H]`: the mover's strategy at a decision."""
        player, rows = self.tree.nodes[node].kind, self.tree.action_rows(node)
        strategy = probabilities(self.table_after(tables, player, dealt, rows))
        return self._locked(strategy, player, dealt, rows)

    def strategy(self, tables: HostTables, player: int, dealt: Cards) -> Floats:
        """`[S, H]`: the player's strategy on a whole street."""
        decisions = self.tree.streets[len(dealt)].decisions[player]
        strategy = decisions.normalised(self.table_after(tables, player, dealt))
        return self._locked(strategy, player, dealt, _ALL)

    def _locked(self, strategy: Floats, player: int, dealt: Cards, rows: slice) -> Floats:
        if not self.locks:
            return strategy
        locked = self.locked(player, dealt)[rows]
        return np.where(locked >= 0, locked, strategy)

    def find(self, line: str) -> tuple[int, Cards]:
        """The decision that a line leads to, and the cards dealt on the way."""
        node, cards = read_line(self.tree, line, self.undealt)
        dealt = tuple(card for card in cards if card is not None)
        if len(dealt) < len(cards):
            free = (card for card in reversed(self.undealt) if card not in cards)
            example = write_line(self.tree, node, [next(free) if c is None else c for c in cards])
            raise PolicyError(
                f"The line {line!r} must name each card that falls, as in {example!r}."
            )
        return node, dealt

    def decisions(self, node: int, dealt: Cards, deals: int) -> Iterator[tuple[int, Cards]]:
        """The decisions from `node` on, on every run-out of at most `deals` more cards."""
        left, below = [card for card in self.undealt if card not in dealt], self.tree.subtree(node)
        for stage in range(len(dealt), min(len(dealt) + deals + 1, self.num_stages)):
            nodes = self.tree.nodes
            in_stage = [i for i in below if nodes[i].stage == stage and nodes[i].kind >= 0]
            for cards in permutations(left, stage - len(dealt)):
                yield from ((index, (*dealt, *cards)) for index in in_stage)

    def _keys(self, player: int) -> Iterator[tuple[int, Cards, list[str]]]:
        """Each of the player's decisions, with the key of each hand that is alive there."""
        for node, dealt in self.decisions(0, (), self.num_stages):
            if self.tree.nodes[node].kind == player:
                line = write_line(self.tree, node, dealt)
                hands = self.hands[player][self.alive(player, dealt)].tolist()
                yield node, dealt, [hand_names()[hand] + (line and f" | {line}") for hand in hands]

    def infosets(self, player: int) -> Iterator[str]:
        return (key for _, _, keys in self._keys(player) for key in keys)

    def tabulated(self, player: int, ask: Ask) -> tuple[Floats, ...]:
        assert len(self.group) == 1
        tables = [
            np.zeros((len(stored), street.decisions[player].num_sequences, len(self.hands[player])))
            for stored, street in zip(self.runouts, self.tree.streets, strict=True)
        ]
        for node, dealt, keys in self._keys(player):
            actions = tuple(self.tree.actions(node))
            rows = tables[len(dealt)][self.outcomes[dealt], self.tree.action_rows(node)]
            rows[:, self.alive(player, dealt)] = np.transpose([ask(key, actions) for key in keys])
        return tables[0][0], *tables[1:]

    def rows(self, player: int, columns: Sequence[HostTables]) -> list[Any]:
        parts = []
        for node, dealt, keys in self._keys(player):
            actions, rows = np.array(self.tree.actions(node), object), self.tree.action_rows(node)
            alive = self.alive(player, dealt)
            numbers = (self.table_after(c, player, dealt, rows).T[alive].ravel() for c in columns)
            names = np.repeat(np.array(keys, object), len(actions)), np.tile(actions, len(keys))
            parts.append([*names, *numbers])
        none = [np.zeros(0, object)] * 2 + [np.zeros(0)] * len(columns)
        return [np.concatenate(column) for column in zip(none, *parts, strict=True)]

    def carried_over(self, other: "Spot", tables: HostTables, as_policy: bool = True) -> HostTables:
        """By line and hand. What `other` lacks has no weight, so a new hand plays uniformly."""
        if set(other.undealt) != set(self.undealt) or set(other.board) != set(self.board):
            raise PolicyError(
                f"initial is a policy for the board {card_names(other.board)}, and this spot has "
                "another board or deck."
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
                numbers = read(tables, player, runout.cards)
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
            raise PolicyError(
                f"At {key!r} it is player {1 - player} ({PLAYERS[1 - player].upper()}) who acts."
            )
        combo = self.combo(player, hand, dealt)
        return self.tree.actions(node), self.strategy_at(tables, node, dealt)[:, combo]

    def combo(self, player: int, hand: str, dealt: Cards) -> int:
        try:
            cards = parse_cards(hand, "The hand")
        except GameError:
            cards = ()
        if len(cards) != 2:
            raise PolicyError(
                f"{hand.strip()!r} is not two cards. An infoset reads 'AhKh | x b50'."
            )
        if shared := set(cards) & {*self.board, *dealt}:
            raise PolicyError(f"{card_names(cards)} holds {card_names(shared)} of the board.")
        combos = np.flatnonzero(self.hands[player] == hand_index(*cards))
        if not len(combos):
            raise PolicyError(f"{card_names(cards)} is not in {PLAYERS[player].upper()}'s range.")
        return int(combos[0])

    def key(self) -> Any:
        shape = [(node.parent, node.action) for node in self.tree.nodes]
        return self.undealt, self.group, [hands.tolist() for hands in self.hands], shape

    def to_json(self) -> dict[str, Any]:
        return {
            "board": self.board,
            "undealt": self.undealt,
            "pot": self.pot,
            "stack": self.stack,
            "rake": self.rake,
            "rake_cap": self.rake_cap,
            "group": self.group,
            "hands": [hands.tolist() for hands in self.hands],
            "ranges": [weights.tolist() for weights in self.ranges],
            "tree": self.stored_nodes(),
            "locks": self.stored_locks(),
        }

    def stored_nodes(self) -> list[tuple[Any, ...]]:
        """As format 1 and the game's hash have them, in an order that never changes."""
        return [(n.parent, n.action, n.kind, n.stage, n.matched) for n in self.tree.nodes]

    def stored_locks(self) -> list[tuple[Any, ...]]:
        return [(lock.node, lock.cards, lock.hands, lock.strategy) for lock in self.locks]

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        nodes = (
            BettingNode(parent=parent, action=action, kind=kind, stage=stage, matched=matched)
            for parent, action, kind, stage, matched in data["tree"]
        )
        locks = (
            Lock(node=node, cards=tuple(cards), hands=tuple(hands), strategy=tuple(strategy))
            for node, cards, hands, strategy in data["locks"]
        )
        return cls(
            pot=data["pot"],
            stack=data["stack"],
            rake=data["rake"],
            rake_cap=data["rake_cap"],
            board=tuple(data["board"]),
            undealt=tuple(data["undealt"]),
            hands=tuple(map(np.array, data["hands"])),
            ranges=tuple(map(np.array, data["ranges"])),
            tree=BettingTree(tuple(nodes)),
            locks=tuple(locks),
            group=tuple(map(tuple, data["group"])),
        )


def as_mask(hands: Sequence[int]) -> Any:
    """`[1326]`: whether each hand is among `hands`."""
    return np.isin(np.arange(NUM_HANDS), hands)
