"""What each hand expects at a decision before the flop, in a solution of whole hands. Host code."""

from functools import lru_cache, partial

import numpy as np

from tcfr.engine import (
    ANY_HAND,
    Floats,
    HostTables,
    StageValueReader,
    SummaryArrays,
    host_stage_values,
)
from tcfr_games.holdem.betting.rules import DEAL, FOLD
from tcfr_games.holdem.cards.deck import card_bits
from tcfr_games.holdem.spot.card_game import range_form
from tcfr_games.holdem.spot.summary import recorded_values
from tcfr_games.holdem.spot.valuation import pairs_of, ratio
from tcfr_games.holdem.whole.names import WholeHands


def preflop_summary(
    names: WholeHands, tables: HostTables, stage_values: StageValueReader | None = None
) -> SummaryArrays:
    """`values_P_0`, as in a spot's summary. It is empty without a kernel."""
    recorded = stage_values and stage_values(False)
    recorded = recorded or host_stage_values(partial(range_form, names), tables, False)
    return recorded_values(names, recorded and [by_stage[:1] for by_stage in recorded])


@lru_cache(maxsize=2)
def _pair_weights(names: WholeHands) -> Floats:
    """`[H, H]`: the weight of each deal. A list of flops blocks some hands more than others."""
    pairs = pairs_of(names)
    if not names.flops:
        return pairs
    flops, weights = zip(*((c, r.weight) for r in names.runouts[1] for c in r.images), strict=True)
    alive = card_bits(flops)[:, None] & names.bits(0) == 0
    return np.asarray(pairs * (alive.T * weights @ alive) * names.chance(1))


def action_values(
    names: WholeHands, tables: HostTables, summary: SummaryArrays, node: int
) -> Floats:
    """`[A, H]`: what the mover wins in the whole hand after each action."""
    tree, player, pairs = names.tree, names.tree.nodes[node].kind, _pair_weights(names)

    def value(at: int, opposing: Floats) -> Floats:
        kind = tree.nodes[at].kind
        if kind == DEAL:
            return np.asarray(summary[f"values_{player}_0"][tree.streets[0].deals.searchsorted(at)])
        if kind == FOLD:
            return np.asarray(names.amounts[at, ANY_HAND, player] * (pairs @ opposing))
        pairs_by_action = zip(tree.children[at], names.strategy_at(tables, at, ()), strict=True)
        return np.asarray(sum(
            share * value(child, opposing) if kind == player else value(child, opposing * share)
            for child, share in pairs_by_action
        ))  # fmt: skip

    opposing = names.arriving(tables, node, ())[1 - player]
    return ratio([value(child, opposing) for child in tree.children[node]], pairs @ opposing)
