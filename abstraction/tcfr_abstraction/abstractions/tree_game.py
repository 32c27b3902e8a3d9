"""Hold'em on a fixed betting tree and a pool of deals, as a simulator. Device code.

Every rule is a look-up. An infoset is a node and the bucket of that street alone, so a player
forgets their earlier buckets.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from tcfr.engine import take_rows

DEALS_IN_A_RUN = 4096  # a deal is drawn in two steps, since one uniform number has too few bits
SIGN = 8  # the column of a deal that says who wins; before it, four buckets for each player
FIRST_NODE = 2  # after those two steps
_STATIC = {"static": True}


class TreeState(NamedTuple):
    node: Array
    deal: Array


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class TreeGame:
    """After the deal, a chance node is a decision with a fixed strategy, which is in `frozen`."""

    mover: Array  # [nodes]
    children: Array  # [nodes, A] 0 past the last
    column: Array  # [nodes] of a deal: the mover's bucket
    first_row: Array  # [nodes] the infoset of bucket 0, or its row of `frozen`
    stakes: Array  # [nodes, 2] what player 0 wins by a fold, and at a showdown
    rakes: Array | None  # [nodes] what the winner pays
    deals: Array  # [D, 9]
    frozen: Array | None  # [rows, A] running sums of probabilities
    num_infosets: int = field(metadata=_STATIC)
    max_depth: int = field(metadata=_STATIC)
    responder_iterations: int = field(metadata=_STATIC)

    num_players = 2

    @property
    def num_actions(self) -> int:
        return int(self.children.shape[1])

    def initial_state(self) -> TreeState:
        return TreeState(jnp.int32(0), jnp.int32(0))

    def player(self, at: TreeState) -> Array:
        return take_rows(self.mover, at.node)

    def legal_actions(self, at: TreeState) -> Array:
        return take_rows(self.children, at.node) > 0

    def _of_deal(self, at: TreeState, column: Array | int) -> Array:
        return take_rows(self.deals.reshape(-1), at.deal * (SIGN + 1) + column).astype(jnp.int32)

    def _row(self, at: TreeState) -> Array:
        return take_rows(self.first_row, at.node) + self._of_deal(
            at, take_rows(self.column, at.node)
        )

    def sample_chance(self, at: TreeState, uniform: Array) -> Array:
        span = jnp.where(at.node == 0, len(self.deals) // DEALS_IN_A_RUN, DEALS_IN_A_RUN)
        digit = jnp.minimum((uniform * span).astype(jnp.int32), span - 1)
        if self.frozen is None:
            return digit
        until = take_rows(self.frozen, jnp.minimum(self._row(at), len(self.frozen) - 1))
        return jnp.where(at.node < FIRST_NODE, digit, jnp.sum(until <= uniform, dtype=jnp.int32))

    def step(self, at: TreeState, action: Array) -> TreeState:
        deals, width = at.node < FIRST_NODE, self.num_actions
        place = at.node * width + jnp.where(deals, 0, jnp.minimum(action, width - 1))
        deal = jnp.minimum(at.deal * DEALS_IN_A_RUN + action, len(self.deals) - 1)
        node = take_rows(self.children.reshape(-1), place)
        return TreeState(node, jnp.where(deals, deal, at.deal))

    def payoffs(self, at: TreeState) -> Array:
        folded, shown = take_rows(self.stakes, at.node)
        won = folded + shown * self._of_deal(at, SIGN)
        if self.rakes is None:
            return jnp.stack([won, -won])
        shares = (1 + jnp.sign(won) * jnp.array([1, -1])) / 2
        return jnp.stack([won, -won]) - take_rows(self.rakes, at.node) * shares

    def infoset_key(self, at: TreeState) -> Array:
        return jnp.stack([jnp.zeros_like(at.node), self._row(at)]).astype(jnp.uint32)
