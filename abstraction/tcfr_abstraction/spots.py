"""The abstraction of a hold'em spot: fewer wagers, and buckets of hands."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from tcfr.cfr.hardware import Hardware
from tcfr.cfr.memory import check_memory, show_bytes, table_cells
from tcfr.cfr.policy import probabilities
from tcfr.form.layout import (
    Floats,
)
from tcfr.form.names import HostTables
from tcfr.runs.contents import Contents
from tcfr_abstraction.abstractions import Compiled
from tcfr_abstraction.cards.bucketed import BucketedSpot
from tcfr_abstraction.cards.buckets import bucket_counts
from tcfr_abstraction.nesting import Nesting
from tcfr_abstraction.settings import SOLVING_KEYS, UNREFINED, BlueprintSettings
from tcfr_abstraction.translation import Translator
from tcfr_games.holdem.appraisal import Appraisal
from tcfr_games.holdem.betting import Betting
from tcfr_games.holdem.folding import folded_tables, unfolded, unfolded_tables
from tcfr_games.holdem.game import HoldemGame
from tcfr_games.holdem.splitting import check_unlocked
from tcfr_games.holdem.spot import Spot
from tcfr_games.holdem.tree import Added, betting_tree
from tcfr_games.holdem.wagers import STREETS

_COPIES = 5  # of the real spot's tables, while they are lifted, graded and saved


class SpotAbstraction(Compiled):
    """With lines `added` by self-improvement, a blueprint has its own entry for every hand."""

    game: HoldemGame
    abstract: BucketedSpot

    def __init__(
        self, game: HoldemGame, solver: BlueprintSettings, added: Added = frozenset()
    ) -> None:
        spot, self.start = game.names, Betting()
        keys = "sizes", *STREETS[-spot.num_stages :], "buckets", "refinement", "gadget"
        solver.refuse_all_but((*keys, *SOLVING_KEYS), "this spot")
        check_unlocked(spot)
        super().__init__(game, solver)
        assert game.rules is not None
        self.real_rules = game.rules
        self.rules = solver.abstract_rules(game.rules, self.start, game.rules)
        self.tree = betting_tree(self.rules, self.start, added)
        has_buckets = solver.buckets is not None and not added
        counts = bucket_counts(solver.buckets, len(spot.board)) if has_buckets else {}
        self.abstract = BucketedSpot(
            replace(spot, tree=self.tree), game.showdown, counts, solver.seed
        )

    def check_memory(self, hardware: Hardware) -> None:
        game, itemsize = self.game, np.dtype(self.solver.dtype).itemsize
        sizes = game.sizes(hardware.platform)
        needed = _COPIES * itemsize * table_cells(game, sizes) + game.data_bytes(sizes, itemsize)
        self.is_lifted = needed <= hardware.memory
        if self.solver.refinement not in (None, *UNREFINED):
            check_memory(needed, hardware.memory, game.how_to_shrink)
        if not self.is_lifted and self.tree.nodes != game.names.tree.nodes:
            self.details["graded_with"] = "the blueprint's own wagers"
            warnings.warn(
                f"The real spot would take {show_bytes(needed)}, so the blueprint is kept on its "
                "own tree, and graded against a player who keeps to that.",
                stacklevel=1,
            )

    def lifted(self, tables: HostTables, onto: Spot) -> HostTables:
        """The blueprint's tables by lane, in a spot with more wagers."""
        tree = self.tree
        if onto.tree.nodes == tree.nodes:
            return tuple(tuple(map(np.copy, own)) for own in tables)

        def source(node: int) -> Floats:
            own = tables[tree.nodes[node].kind][tree.nodes[node].stage]
            rows = own[..., tree.action_rows(node), :]
            return probabilities(rows.swapaxes(0, 1) if rows.ndim == 3 else rows[:, None])

        translator = Translator(tree, self.rules, self.start)
        return tuple(translator.lifted(onto, self.start, p, {0: 1.0}, source) for p in (0, 1))

    def nested(
        self, tables: HostTables, onto: Spot, hardware: Hardware, both: bool = False
    ) -> HostTables:
        """As `lifted`, with a subgame solved after each wager that the blueprint lacks."""
        solver, own = self.solver, self.abstract.names
        real = unfolded_tables(onto, self.lifted(tables, onto))
        game, plain = HoldemGame(unfolded(own), "auto"), unfolded_tables(own, tables)
        responds = solver.alternatives != "estimates"
        blueprints = [Appraisal(game, plain, hero, responds, solver.dtype) for hero in (0, 1)]
        gadget = solver.nested_gadget()
        nesting = Nesting(unfolded(onto), self.rules, gadget, solver.for_gadgets(), hardware)
        self.details["subgames"] = nesting.solve(blueprints, real, both)
        return folded_tables(onto, real)

    def in_real_game(self, learnt: Any, is_final: bool, hardware: Hardware) -> Contents:
        tables, real = self.abstract.by_lane(learnt.state.averages), self.game.names
        if is_final and self.solver.refinement == "nested":
            tables = self.nested(tables, real, hardware)
        else:
            tables = self.lifted(tables, real)
            tables = self.by_street(tables, hardware) if is_final else tables
        self.details |= self.game.details(tables)
        return self.named(tables, int(learnt.state.iteration))
