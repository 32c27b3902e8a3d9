"""Begin a solve from a policy, in the place of uniform play."""

import zlib
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

import numpy as np
from jax import Array, Device

from tcfr.cfr.evaluation import centred, pad_tables, unpad_tables
from tcfr.cfr.feedback import Feedback, Infosets
from tcfr.cfr.iteration import Faced, update_player
from tcfr.cfr.policy import AnyPolicy, HasPolicy, Policy, game_and_policy, unwrapped
from tcfr.cfr.rule import RegretTables, Rule
from tcfr.cfr.state import State, state_of, tables_of, zero_state
from tcfr.cfr.traversal import Profile, in_proportion, opening_play
from tcfr.errors import PolicyError
from tcfr.form.compiled import CompiledGame
from tcfr.form.layout import Sizes
from tcfr.form.stage import GameArrays
from tcfr.form.treeplex import Treeplex
from tcfr.runtime.compiling import called_on
from tcfr.runtime.xla import PyTree, map_leaves

# Of uniform play, so that an infoset which the policy never reaches has values all the same.
_MIXED = 1e-3


@dataclass(frozen=True, eq=False)
class WarmStart:
    """A policy to begin from. That of a run which is resumed is known only by its fingerprint."""

    fingerprint: str
    source: Policy | HasPolicy | None = None  # a saved solution stays on disk until it is needed


def warm_start_for(game: CompiledGame, given: object) -> WarmStart:
    """`given` is anything that `tcfr.evaluate` takes, or a policy of a game like this one."""
    if isinstance(given, WarmStart):
        return given
    policy: Any = unwrapped(given)
    if isinstance(policy, AnyPolicy) and not isinstance(policy, Policy):
        raise PolicyError("initial is a policy of a game that was not enumerated. It has no table.")
    if not isinstance(policy, Policy):
        given = policy = game_and_policy(game, policy)[1]
    if (policy.family, policy.num_players) != (game.names.family, game.num_players):
        raise PolicyError(
            f"initial is a policy for {policy.num_players} players of a {policy.family} game, and "
            f"{game.name} is a {game.names.family} game for {game.num_players}."
        )
    checksum = 0
    for by_stage in game.names.carried_over(policy.names, policy.weights):
        for table in by_stage:
            checksum = zlib.crc32(np.ascontiguousarray(table, "<f4").data, checksum)
    return WarmStart(f"{checksum:08x}", cast(HasPolicy, given))


class _Starting(NamedTuple):
    """One player's tables in one stage, while the state is being found."""

    state: PyTree
    weights: Array  # the policy's


class _Starter(NamedTuple):
    """A `Learner` that asks the rule for a state which plays the policy."""

    rule: Rule

    @property
    def reads(self) -> frozenset[str] | None:
        code = self.rule.code
        return None if code.is_regret_matching else code.signature.reads | {"own_reach", "values"}

    def bonus(self, treeplex: Treeplex, tables: _Starting, play: Feedback) -> None:
        return None

    def update(self, treeplex: Treeplex, tables: _Starting, feedback: Feedback) -> _Starting:
        code, numbers, like = self.rule.code, self.rule.numbers, tables.weights
        strategy, first = in_proportion(treeplex, like), np.ones((), like.dtype)
        feedback = feedback._replace(iteration=first, strategy=strategy)
        with code.blamed("warm_start"):
            state = code.minimizer(numbers).warm_start(feedback, Infosets(treeplex, like))
            packed = map_leaves(lambda leaf: leaf.astype(like.dtype), code.signature.packed(state))
        return _Starting(packed, like)


def _mixed(treeplex: Treeplex, weights: Array) -> Array:
    return (1 - _MIXED) * in_proportion(treeplex, weights) + _MIXED * in_proportion(
        treeplex, 0 * weights
    )


def _started(game: GameArrays, rule: Rule, policy: Profile) -> list[list[Any]]:
    opening = [opening_play(game, p, stages[0], _mixed) for p, stages in enumerate(policy)]
    faced, found = Faced(opening, policy, [_mixed] * game.num_players), []
    for player, blank in enumerate(tables_of(zero_state(game, rule))):
        tables = [
            _Starting(old.weights, new) for old, new in zip(blank, policy[player], strict=True)
        ]
        found.append([t.state for t in update_player(game, _Starter(rule), player, faced, tables)])
    return found


def warm_state(
    game: CompiledGame, sizes: Sizes, rule: Rule, start: WarmStart, device: Device
) -> State:
    """The canonical state, before its first iteration, of a rule that plays the policy."""
    dtype, policy = rule.numbers["gamma"].dtype.name, unwrapped(start.source)
    tables = game.names.carried_over(policy.names, policy.weights)
    arguments = centred(game, sizes, dtype), rule, pad_tables(game, sizes, tables, dtype)
    found = called_on(device, _started, *arguments)
    state = state_of(0, [[RegretTables(r, None, p) for r, p in stages] for stages in found])
    return State(0, *(kind and unpad_tables(game, kind) for kind in state[1:]))
