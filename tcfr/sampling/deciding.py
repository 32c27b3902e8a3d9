"""What the tables say to do at each node on the way down."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from tcfr.form.batched import normalised, total
from tcfr.form.rows import materialise, set_rows, take_rows
from tcfr.sampling import draws
from tcfr.sampling.descent import BAD_KEY, FINE, TABLE_FULL, TOO_HEAVY, Node, Turn, descend
from tcfr.sampling.index import find_or_add
from tcfr.sampling.queue import Cursor, Queue, Tile
from tcfr.sampling.scheme import Scheme, choose, kept, roles
from tcfr.sampling.tables import Tables, true_regrets


def go_down(
    scheme: Scheme, turn: Turn, tables: Tables, queue: Queue, holder: Array
) -> tuple[Tables, Queue, Array, Cursor, Array]:
    """`descend`, giving each infoset a row, and one of its nodes as its `holder`."""

    def decide(carried: Any, node: Node, tile: Tile) -> tuple[Any, Node, Array, Array]:
        acts = tile.present & (node.mover >= 0)
        keys = turn.simulator.keys(node.state)
        index, rows = find_or_add(carried[0], keys, acts, fixed=scheme.is_accelerated)
        node, followed = _decided(scheme, turn, tables, node, materialise(rows))
        faults = jnp.where(acts & (rows == 0), BAD_KEY if index.slots is None else TABLE_FULL, FINE)
        # It must leave room for a payoff, and for a scale that is about to be renewed.
        is_heavy = tile.present & (node.weight > np.finfo(node.weight.dtype).max / 1e20)
        faults = jnp.where(is_heavy, TOO_HEAVY, faults)
        return (index, set_rows(carried[1], node.cell, tile.place)), node, followed, faults

    number = draws.folded(tables.iteration.astype(jnp.uint32), tables.turn)
    seeds, carried = draws.seed_of(tables.key, number), (tables.lookup, holder)
    (index, holder), queue, cursor, fault = descend(
        scheme, turn.simulator, tables.turn, seeds, queue, decide, carried
    )
    return tables._replace(lookup=index), queue, holder, cursor, fault


def _decided(
    scheme: Scheme, turn: Turn, tables: Tables, node: Node, rows: Array
) -> tuple[Node, Array]:
    """`node` with its strategy, and `[A, T]` the actions to follow."""
    simulator, knobs, players = turn.simulator, turn.knobs, turn.simulator.one.num_players
    role = roles(scheme, players, tables.turn, node.walker)
    cell, own = rows * scheme.ensemble + role.member, node.mover == role.traverser
    legal, regrets = materialise((simulator.legal(node.state), take_rows(tables.regrets, cell).T))
    if scheme.responds:  # where nothing has proved better, it plays as the fixed strategy does
        fixed = materialise(turn.fixed(simulator, node.state))
        strategy = normalised(jnp.where(own, regrets, 0), legal, fixed)
    else:
        strategy = normalised(regrets, legal)
    moves = node.moves
    strategy, uniform = materialise(
        (strategy, draws.spread(node.seed, role.number, scheme.traversals, draws.MOVE, moves))
    )
    followed, chances = choose(
        scheme, knobs, strategy, legal, own, role, uniform, simulator.one.max_depth
    )

    if scheme.pruning:
        least, most = take_rows(tables.extremes, role.member).T
        unit = jnp.maximum(most - least, 1e-30) / scheme.traversals
        chance = kept(
            scheme, knobs, -true_regrets(tables.scales, regrets) / unit, legal, node.weight
        )
        applies = own & ~role.averages & (tables.iteration >= knobs.prune_after)
        chance = jnp.where(applies, chance, 1)
        count = moves * (scheme.pruning == "regret")
        followed &= (
            draws.spread(node.seed, role.number, scheme.traversals, draws.PRUNE, count) < chance
        )
        chances *= chance

    baselines, value = None, node.value
    if scheme.baselines:
        sums, weights = take_rows(tables.baselines, cell * players + role.traverser).transpose(
            1, 2, 0
        )
        is_sampled = (node.mover >= 0) & (~own | (scheme.sampling == "outcome"))
        baselines = materialise(jnp.where(is_sampled & (weights > 0), sums / weights, 0))
        value, baselines = value + total(strategy * baselines), baselines.T
    shown = jnp.where(legal, strategy, -1).T
    node = node._replace(cell=cell, strategy=shown, chances=chances.T, baselines=baselines)
    return node._replace(
        value=value, sums=jnp.zeros((len(cell), len(legal) + 1), value.dtype)
    ), followed
