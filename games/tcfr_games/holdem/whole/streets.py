"""One street's part of a best response, on a chunk of boards. Device code."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from tcfr.form.range_layout.operators import BoardData
from tcfr.form.stage import Stage
from tcfr.runtime.xla import materialise, take_rows


class StreetPass(NamedTuple):
    """For C boards. Tuples are by player."""

    winnings: Any  # [C] what player 0 wins at this street's terminals, by the policy
    values: tuple[Any, ...]  # [C, V, H] of the terminals; on the last street [C, R, H], at best
    exits: tuple[Any, ...]  # [C, R', H] the reach of the next street's roots


class StreetArrays(NamedTuple):
    stage: Stage  # with no deal
    exits: tuple[Array, ...]  # [R'] per player; empty on the last street
    hand_weights: Array  # [H] player 0's


@jax.jit
def street_pass(
    street: StreetArrays, roots: tuple[Array, ...], weights: tuple[Array, ...], boards: BoardData
) -> StreetPass:
    """Down and payoff, and on the last street up too.

    Args:
      roots: `[R, H]` per player, the reach that all the boards share.
      weights: as `PolicyReader.read` gives them, unpadded.
    """
    each, indices = partial(_at_board, street, roots, weights), jnp.arange(len(boards.chance))
    found: StreetPass = (jax.vmap(each) if street.stage.gathers else partial(lax.map, each))(
        (indices, boards)
    )
    return found


def _at_board(
    street: StreetArrays, roots: tuple[Array, ...], weights: tuple[Array, ...], inputs: Any
) -> StreetPass:
    (index, board), stage, plans = inputs, street.stage, []
    for treeplex, reach, tables in zip(stage.treeplexes, roots, weights, strict=True):
        table = tables[index % len(tables)].astype(reach.dtype)
        hands = 0 if table.shape[1] == 1 else reach.shape[1] - table.shape[1]
        table = jnp.pad(table, ((0, treeplex.num_sequences - len(table)), (0, hands)))
        shape = len(table), reach.shape[1]
        strategy = materialise(jnp.broadcast_to(treeplex.regret_matching(table), shape))
        plans.append(materialise(treeplex.realisation_plan(strategy, reach)))
    payoffs = [materialise(stage.payoff(player, tuple(plans), board)) for player in (0, 1)]
    winnings = jnp.sum(jnp.sum(plans[0] * payoffs[0], 0) * street.hand_weights)
    if street.exits:
        return StreetPass(winnings, tuple(payoffs), tuple(map(take_rows, plans, street.exits)))
    both = zip(stage.treeplexes, payoffs, strict=True)
    return StreetPass(winnings, tuple(t.roots(t.best_values(paid)) for t, paid in both), ())
