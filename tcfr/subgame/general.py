"""Subgames and gadgets of an enumerated game, in sequence form."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tcfr.errors import ConfigError, PolicyError, suggest
from tcfr.form.decisions import DecisionTree
from tcfr.form.enumerated import EnumeratedGame
from tcfr.form.layout import Floats, Indices
from tcfr.form.names import HostTables, InfosetNames
from tcfr.form.sequence_form import SequenceForm
from tcfr.game.protocol import TERMINAL
from tcfr.subgame.gadgets import Kind
from tcfr.subgame.nodes import Nodes, nodes_of, subgames_below


class Subgame(NamedTuple):
    name: str  # its first infoset
    roots: Indices
    infosets: tuple[Indices, ...]  # per player, rising
    ends: Indices  # the terminal nodes


class GeneralSplit:
    def __init__(self, game: EnumeratedGame, street: Any, at: Sequence[str] | None) -> None:
        self.game, self.nodes = game, nodes_of(game)
        self._keys = [key for own in game.names.keys for key in own]
        found = self._of_street(street) if at is None else self._holding(at)
        self.subgames = list(map(self._subgame, found))
        self.names = [subgame.name for subgame in self.subgames]

    def _of_street(self, street: Any) -> list[Indices]:
        nodes = self.nodes
        last = int(nodes.streets[nodes.mover >= 0].max(initial=0))
        if street is None and not last:
            return subgames_below(nodes, nodes.decisions > 0)
        street = last if street is None else street
        if isinstance(street, bool) or street not in range(last + 1):
            raise ConfigError(f"street must be from 0 to {last} in this game, not {street!r}.")
        return subgames_below(nodes, nodes.streets >= street)

    def _holding(self, at: Sequence[str]) -> list[Indices]:
        nodes, found = self.nodes, {}
        for name in at:
            numbers = [number for number, key in enumerate(self._keys) if key == name]
            if not numbers:
                raise PolicyError(f"There is no infoset {name!r}. {suggest(name, self._keys)}")
            own = np.flatnonzero(nodes.infoset == numbers[0])
            inside = (nodes.decisions >= nodes.decisions[own].min()) & (nodes.mover >= 0)
            for roots in subgames_below(nodes, inside):
                if ((roots <= own[0]) & (own[0] < nodes.end[roots])).any():
                    found[roots.tobytes()] = roots
        every = np.sort(np.concatenate([np.zeros(0, int), *found.values()]))
        if (every[1:] < nodes.end[every[:-1]]).any():
            raise ConfigError("One subgame of `at` lies inside another. Refine them in turn.")
        return list(found.values())

    def _subgame(self, roots: Indices) -> Subgame:
        sizes = self.nodes.end[roots] - roots
        inside = np.repeat(roots - np.cumsum(sizes) + sizes, sizes) + np.arange(sizes.sum())
        mover, infoset = self.nodes.mover[inside], self.nodes.infoset[inside]
        firsts = 0, len(self.game.names.keys[0])
        infosets = tuple(np.unique(infoset[mover == p]) - firsts[p] for p in (0, 1))
        name = self._keys[infoset[mover >= 0][0]]
        return Subgame(name, roots, infosets, inside[mover == TERMINAL])

    def start(self, blueprint: HostTables) -> HostTables:
        both = zip(self.game.trees, blueprint, strict=True)
        return tuple((tree.normalised(own[:, None])[:, 0],) for tree, (own,) in both)

    def finish(self, tables: HostTables) -> HostTables:
        return tables

    def entrances(
        self, blueprint: HostTables, hero: int, responds: bool, dtype: str
    ) -> Iterator["GeneralEntrance"]:
        seen = _Appraisal(self.game, self.nodes, blueprint, hero, responds)
        return (seen.entrance(own) for own in self.subgames if len(own.infosets[hero]))


class _Appraisal:
    """What the blueprint is worth to the hero's opponent. Arrays by sequence end with the root."""

    def __init__(
        self, game: EnumeratedGame, nodes: Nodes, blueprint: HostTables, hero: int, responds: bool
    ) -> None:
        self.game, self.nodes, self.hero, other = game, nodes, hero, 1 - hero
        self.plans = [
            tree.realised(own[:, None], np.ones((1, 1)))[:, 0]
            for tree, (own,) in zip(game.trees, blueprint, strict=True)
        ]
        self.masses = nodes.chance * self.plans[hero][nodes.sequences[:, hero]]
        self.payoffs = np.zeros(len(self.masses))
        self.payoffs[nodes.mover == TERMINAL] = game.payoffs[:, other] - game.offsets[other]
        tree = game.trees[other]
        direct = np.zeros(tree.num_sequences + 1)
        np.add.at(direct, nodes.sequences[:, other], self.masses * self.payoffs)
        values, self.by_infoset = tree.values(direct, None if responds else blueprint[other][0])

        own, count = nodes.mover == other, len(tree.num_actions)
        first = other * len(game.names.keys[0])
        masses = np.bincount(nodes.infoset[own] - first, self.masses[own], count)[tree.infoset]
        best = np.maximum.reduceat(values[:-1], tree.first_sequence[:-1])[tree.infoset]
        self.gifts = tree.along_paths(np.add, _ratio(best - values[:-1], masses), np.zeros(1))

    def entrance(self, subgame: Subgame) -> "GeneralEntrance":
        other, nodes = 1 - self.hero, self.nodes
        tree, infosets = self.game.trees[other], subgame.infosets[other]
        roots, place = np.unique(nodes.sequences[subgame.roots, other], return_inverse=True)
        masses: Any = np.bincount(place, self.masses[subgame.roots])
        values: Floats = np.zeros(len(roots))
        ends = subgame.ends
        for sequences, won in (
            (nodes.sequences[ends, other], self.masses[ends] * self.payoffs[ends]),
            (tree.parent[infosets], self.by_infoset[infosets]),
        ):
            is_first = np.isin(sequences, roots)
            np.add.at(values, np.searchsorted(roots, sequences[is_first]), won[is_first])
        values = _ratio(values, masses)
        return GeneralEntrance(self, subgame, roots, place, masses, values, self.gifts[roots])


def _ratio(numbers: Floats, masses: Any) -> Floats:
    return np.asarray(np.divide(numbers, masses, np.zeros(len(masses)), where=masses > 0))


class GeneralGadget(SequenceForm):
    num_players, constant_sum = 2, True
    rows: Indices  # [S] the full game's number for each of the hero's sequences

    def __init__(self) -> None:
        self.trees, self.offsets = [], np.zeros(2)
        self.names = InfosetNames([(), ()], [(), ()])  # none is ever shown

    def add_player(
        self, tree: DecisionTree, infosets: Indices, choices: Sequence[int], entries: Any
    ) -> tuple[Indices, Any]:
        """Give the next player some `infosets` of `tree`, after first infosets of `choices`.

        Args:
          entries: from sequences of `tree` that lead into the subgame, to the choices that do.

        Returns:
          Each sequence's number in `tree`, the choices aside; and the inverse, as a function.
        """
        counts, before = tree.num_actions[infosets], sum(choices)
        rows = np.repeat(tree.first_sequence[infosets] - np.cumsum(counts) + counts, counts)
        rows += np.arange(len(rows))

        def listed(sequences: Indices) -> Any:
            inner = before + np.searchsorted(rows, sequences)
            return np.where(np.isin(sequences, rows), inner, entries(sequences))

        own, _, renumber = DecisionTree.in_canonical_order(
            np.r_[choices, counts],
            np.r_[[-1] * len(choices), listed(tree.parent[infosets])],
            np.r_[
                [0] * len(choices),
                np.unique(tree.depth[infosets], return_inverse=True)[1] + bool(choices),
            ],
        )
        self.trees.append(own)
        return rows, lambda sequences: renumber[listed(sequences)]


@dataclass(frozen=True)
class GeneralEntrance:
    """A root is the opponent's last sequence before the subgame."""

    seen: _Appraisal
    subgame: Subgame
    roots: Indices
    place: Indices  # of each root node, among them
    masses: Floats
    values: Floats
    gifts: Floats

    @property
    def name(self) -> str:
        return self.subgame.name

    @property
    def offset(self) -> float:
        return float(self.seen.game.offsets[1 - self.seen.hero])

    def root_names(self) -> list[str]:
        game, other = self.seen.game, 1 - self.seen.hero
        keys, tree = game.names.keys[other], game.trees[other]
        return [keys[tree.infoset[root]] if root >= 0 else "" for root in self.roots]

    def compiled(self, kind: Kind, alternatives: Floats) -> GeneralGadget | None:
        seen, subgame, masses = self.seen, self.subgame, self.masses
        nodes, hero, other = seen.nodes, seen.hero, 1 - seen.hero
        count, entry = int(np.count_nonzero(masses)), np.cumsum(masses > 0) - 1
        if kind == "maxmargin":
            scales, choices = _ratio(np.ones(len(masses)), masses), [count]
        elif kind == "resolve":
            scales, choices, entry = np.full(len(masses), 1 / masses.sum()), [2] * count, 2 * entry
        else:
            reach = seen.plans[other][self.roots]
            if not reach @ masses:
                return None
            scales, choices, entry = reach / (reach @ masses), [], np.full(len(masses), -1)
        entry = np.where(masses > 0, entry, -1)

        def entries(sequences: Indices) -> Any:
            return entry[np.searchsorted(self.roots, sequences) % len(entry)]

        game, trees, last = GeneralGadget(), seen.game.trees, nodes.sequences[subgame.ends]
        game.rows, own = game.add_player(trees[hero], subgame.infosets[hero], [], lambda _: -1)
        _, others = game.add_player(trees[other], subgame.infosets[other], choices, entries)
        above = np.searchsorted(subgame.roots, subgame.ends, "right") - 1
        root, entered = self.place[above], nodes.sequences[subgame.roots[above], hero]
        # Each way through the subgame ends at one terminal, so the alternative is paid there.
        won = seen.payoffs[subgame.ends] - alternatives[root]
        weights = won * nodes.chance[subgame.ends] * seen.plans[hero][entered] * scales[root]
        sequences = np.stack([own(last[:, hero]), others(last[:, other])], 1)
        game.set_terminals(sequences, np.stack([-weights, weights], 1))
        game.largest_payoff = float(np.abs(won).max())
        return game

    def store(self, game: GeneralGadget, solved: HostTables, tables: Sequence[Floats]) -> None:
        tables[0][game.rows] = game.trees[0].normalised(solved[0][0][:, None])[:, 0]
