"""What is kept beside a spot's tables, so that any node is read at once and streets can be dropped.

- `values_P_S`, `[K, R', H]`: player P's values at the deals that end stage S, as in a `ValuePass`.
- `signs`: in a flop spot, `summed_matchups`.
- `best_P_0`, `[K, R, H]`: in a flop spot, a best response's values where a turn begins.
- `best_P_1`, `[K, R', H]`: the same where the turn ends, unless a small save dropped that.
- `held`, `[nodes]`: in a spot that holds another's strategy, the decisions at which it does.

The first street has no K axis.
"""

from collections.abc import Callable, Mapping
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tcfr.backends.backend import ByPlayer
from tcfr.backends.choosing import host_stage_values
from tcfr.cfr.policy import Policy
from tcfr.form.compiled import HostTables
from tcfr.form.layout import Floats
from tcfr.form.ranges import RangeForm
from tcfr_games.holdem.spot.locks import FixedStrategy
from tcfr_games.holdem.spot.matchups import opposing_weights, summed_matchups
from tcfr_games.holdem.spot.spot import Spot
from tcfr_games.holdem.spot.valuation import Valuation

_QUICK_ENTRIES = 3e6  # tables up to this size are summed in NumPy in about half a second
_ENTRIES_A_BOARD = 4000  # that take as long as NumPy's calls for one run-out


def _by_kernel(
    form: Callable[[], RangeForm], tables: HostTables, responds: bool, boards: int = 0
) -> ByPlayer | None:
    """None where the kernel is not there, or not worth building."""
    entries = sum(table.size for by_stage in tables for table in by_stage)
    if entries + _ENTRIES_A_BOARD * boards <= _QUICK_ENTRIES:
        return None
    return host_stage_values(form, tables, responds)


def _in_chips(spot: Spot, player: int, stage: int, recorded: Floats) -> Floats:
    """The kernel's values, without the chance of the run-out and of the deal of the hands."""
    deals = spot.ranges[0] @ opposing_weights(spot)[0][0]
    values = recorded * (deals / spot.ranges[player].sum() / spot.chance(stage))
    return np.asarray(values if stage else values[0])


def _value_summary(spot: Spot, recorded: ByPlayer | None) -> dict[str, Floats]:
    return {
        f"values_{player}_{stage}": _in_chips(spot, player, stage, values.exits)
        for player, by_stage in enumerate(recorded or [])
        for stage, values in enumerate(by_stage)
    }


def _held_nodes(spot: Spot, fixed: FixedStrategy) -> NDArray[np.bool_]:
    tree, is_held = spot.tree, np.zeros(len(spot.tree.nodes), bool)
    parents, stages = np.array([(node.parent, node.stage) for node in tree.nodes]).T
    for (stage, stored), player in product(enumerate(spot.runouts), (0, 1)):
        rows = np.concatenate([fixed.sequences(player, runout.cards) for runout in stored])
        is_action = (stages == stage) & (tree.mover == player)
        is_held[parents[is_action & np.isin(tree.sequences[:, player], rows)]] = True
    return is_held


def summary_of(
    spot: Spot,
    form: Callable[[], RangeForm],
    tables: HostTables,
    stage_values: Callable[[bool], ByPlayer | None],
) -> dict[str, Any]:
    """`stage_values` gives those of the strategies, or of best responses, if it has them."""
    summary: dict[str, Any] = {"held": _held_nodes(spot, spot.fixed)} if spot.fixed else {}
    if spot.num_stages == 1:
        return summary
    summary |= {"signs": summed_matchups(spot, ())} if spot.num_stages == 3 else {}
    summary |= _value_summary(spot, stage_values(False) or _by_kernel(form, tables, False))
    responses = stage_values(True) or _by_kernel(form, tables, True)
    return summary | (_best_values(spot, tables, responses) if responses else {})


def with_responses(
    summary: Mapping[str, Any], spot: Spot, form: Callable[[], RangeForm], tables: HostTables
) -> Mapping[str, Any]:
    """`summary` with the values of best responses, if it lacks them and the kernel is quicker."""
    if spot.num_stages == 1 or {"best_0_0", "best_0_1"} & summary.keys():
        return summary
    responses = _by_kernel(form, tables, True, len(spot.runouts[-1]))
    return {**summary, **_best_values(spot, tables, responses)} if responses else summary


def summary_without(
    spot: Spot, form: Callable[[], RangeForm], policy: Policy, kept: int
) -> dict[str, Any]:
    """For a save of the first `kept` stages."""
    valuation = Valuation(spot, policy.weights, summary := dict(policy.summary))
    if valuation.kept == spot.num_stages:
        if "values_0_0" not in summary:
            summary |= summary_of(spot, form, policy.weights, lambda responds: None)
        summary |= with_responses(summary, spot, form, policy.weights)
        if "best_0_1" not in summary:
            summary |= _best_values(spot, policy.weights, None)
        summary |= _precise_values(valuation, kept)
    dropped = {f"{kind}_{p}_1" for kind in ("values", "best") for p in (0, 1)}
    return {k: a for k, a in summary.items() if k not in dropped or kept + 1 == spot.num_stages}


def _by_outcome(spot: Spot, stage: int, values: Callable[[Any], list[Floats]]) -> list[Floats]:
    both = zip(*(values(runout.cards) for runout in spot.runouts[stage]), strict=True)
    return [np.stack(each) if stage else each[0] for each in both]


def _precise_values(valuation: Valuation, kept: int) -> dict[str, Floats]:
    """Right beside tiny weights too, since they can never be summed again."""

    def at_exits(dealt: Any) -> list[Floats]:
        nodes, reach = valuation.exits(dealt)
        return valuation.exit_values(nodes, dealt, reach, None)

    return {
        f"values_{player}_{stage}": values
        for stage in range(kept)
        for player, values in enumerate(_by_outcome(valuation.spot, stage, at_exits))
    }


def _best_values(spot: Spot, tables: HostTables, recorded: ByPlayer | None) -> dict[str, Floats]:
    responding, turn = Valuation(spot, tables, {}, responds=True), spot.num_stages - 2

    def at_roots(dealt: Any) -> list[Floats]:
        starts, reach = responding.roots(dealt)
        return [values[: len(starts)] for values in responding.passed(starts, dealt, reach).values]

    def at_exits(dealt: Any) -> list[Floats]:
        nodes, reach = responding.exits(dealt)
        return responding.exit_values(nodes, dealt, reach, None)

    best = {}
    for name, (field, summed) in enumerate({"roots": at_roots, "exits": at_exits}.items()):
        if turn or field == "exits":
            both = (
                [_in_chips(spot, p, turn, getattr(recorded[p][turn], field)) for p in (0, 1)]
                if recorded
                else _by_outcome(spot, turn, summed)
            )
            for player, values in enumerate(both):  # in units that float32 can hold
                scaled = values / spot.ranges[1 - player].sum()
                best[f"best_{player}_{name}"] = scaled.astype(np.float32)
    return best


def summary_bytes(spot: Spot, kept: int) -> int:
    """About how large the summary of a save of so many stages is."""
    streets, hands = spot.tree.streets, sum(map(len, spot.hands))
    exits = [len(spot.runouts[s]) * len(street.deals) for s, street in enumerate(streets[:-1])]
    size = 8 * hands * sum(exits[:kept])
    if exits:
        size += 4 * hands * exits[-1] * (kept + 1 >= spot.num_stages)
        size += 4 * hands * exits[0] * len(spot.runouts[1]) * (spot.num_stages == 3)
    return size + 2 * len(spot.hands[0]) * len(spot.hands[1]) * (spot.num_stages == 3)
