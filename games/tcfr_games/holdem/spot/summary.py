"""What is kept beside a spot's tables, so that any node is read at once and streets can be dropped.

- `values_P_S`, `[K, R', H]`: player P's values at the deals that end stage S, as in a `ValuePass`.
- `signs`: in a flop spot, `summed_matchups`.
- `best_P_0`, `[K, R, H]`: in a small save of a flop, a best response's values where a turn begins.
- `best_P_1`, `[K, R', H]`: in a small save that keeps the turn, the same where that ends.

The first street has no K axis.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from tcfr.backends.backend import ByPlayer
from tcfr.backends.choosing import host_stage_values
from tcfr.cfr.policy import Policy
from tcfr.form.compiled import HostTables
from tcfr.form.layout import Floats
from tcfr.form.ranges import RangeForm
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


def summary_of(
    spot: Spot, form: Callable[[], RangeForm], tables: HostTables, recorded: ByPlayer | None
) -> dict[str, Any]:
    summary = {"signs": summed_matchups(spot, ())} if spot.num_stages == 3 else {}
    recorded = recorded or _by_kernel(form, tables, False) or []
    return summary | {
        f"values_{player}_{stage}": _in_chips(spot, player, stage, values.exits)
        for player, by_stage in enumerate(recorded)
        for stage, values in enumerate(by_stage)
    }


def summary_without(
    spot: Spot, form: Callable[[], RangeForm], policy: Policy, kept: int, responses: ByPlayer | None
) -> dict[str, Any]:
    """For a save of the first `kept` stages."""
    valuation = Valuation(spot, policy.weights, summary := dict(policy.summary))
    if valuation.kept == spot.num_stages:
        if "values_0_0" not in summary:
            summary |= summary_of(spot, form, policy.weights, None)
        responses = responses or _by_kernel(form, policy.weights, True, len(spot.runouts[-1]))
        summary |= _precise_values(valuation, kept) | _best_values(spot, policy.weights, responses)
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


def best_values(
    summary: Mapping[str, Any], spot: Spot, player: int, dealt: Any, row: int, is_root: bool
) -> Floats:
    """`[H]`: what the player's best response wins from a root or an exit of the turn."""
    stored: Any = [[summary[f"best_{player}_{int(not is_root)}"]] * spot.num_stages] * 2
    scaled = spot.table_after(stored, player, dealt, [row])[0]
    return np.asarray(scaled.astype(float) * spot.ranges[1 - player].sum())


def summary_bytes(spot: Spot, kept: int) -> int:
    """About how large the summary of a save of so many stages is."""
    streets, hands = spot.tree.streets, sum(map(len, spot.hands))
    exits = [len(spot.runouts[s]) * len(street.deals) for s, street in enumerate(streets[:-1])]
    size = 8 * hands * sum(exits[:kept])
    if kept < spot.num_stages:
        size += 4 * hands * exits[-1] * (kept + 1 == spot.num_stages)
        size += 4 * hands * exits[0] * len(spot.runouts[1]) * (spot.num_stages == 3)
    return size + 2 * len(spot.hands[0]) * len(spot.hands[1]) * (spot.num_stages == 3)
