"""AIVAT (Burch, Schmid, Moravčík, Morrill and Bowling 2018) for whole hands. Device code.

The value function is fixed by the rules: what a hand wins if nobody wagers again, and the last
wager is called as often as makes a bluff break even. At the end that is the payoff. A deal leaves
it unchanged on average, so AIVAT's corrections cancel all of its steps but the expected ones at
decisions. The estimate is its value before the deal plus those steps, each as a mean over all the
holdings that would have been played so.

If every wager counted as called, a deep all-in would be worth the stack until it was folded to.
The estimate would then be so skewed that a short match's interval could not be trusted.
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from tcfr import CHANCE, TERMINAL, ConfigError
from tcfr.engine import (
    AnyArray,
    BatchedSimulator,
    PyTree,
    Strategy,
    counted_loop,
    draws,
    exact_product,
    map_leaves,
    sample_actions,
    set_bits,
    sum_of,
)
from tcfr_games.holdem.cards.evaluator import strength
from tcfr_games.holdem.simulator.local_response import (
    LocalResponder,
    all_holdings,
    as_bits,
    board_of,
    is_free,
    rules_of,
    with_each_holding,
)
from tcfr_games.holdem.simulator.rules import CALL, FOLD, Hand, Holdem, nth_card

_RUNOUTS = 48  # that an equity is the mean over. They add noise, and no bias.


class Worth(NamedTuple):
    """A holding's value is `stake` times its edge at a showdown, plus `bonus`."""

    stake: Any
    bonus: Any


def worth(spent: Any, opposing: Any) -> Worth:
    """To the player who has `spent` so many chips. Neither figure may pass the shorter stack."""
    least = (spent + opposing - abs(spent - opposing)) / 2
    pot = spent + opposing + (spent + opposing == 0)
    return Worth(2 * (spent / pot) * opposing, least * ((spent - opposing) / pot))


def change_of_worth(
    spent: AnyArray | float,
    opposing: AnyArray | float,
    after: AnyArray,
    shares: AnyArray,
    folds: AnyArray | float,
) -> Worth:
    """`after` `[A]` is `spent` after each action but a fold; `shares` `[A, H]`, their chances."""
    before, later = worth(spent, opposing), worth(after[:, None], opposing)
    return Worth(
        (later.stake * shares).sum(0) - before.stake,
        (later.bonus * shares).sum(0) - folds * spent - before.bonus,
    )


class WeightedHoldings(NamedTuple):
    holdings: Any  # [H, 4] as rows of `Hand.cards`; the one that is held, if the play is unknown
    weights: Any  # [H] how likely each makes its player's actions so far


class RangeDecision(NamedTuple):
    board: Any  # [4]
    mover: WeightedHoldings
    other: WeightedHoldings
    change: Worth  # [H] what the mover's action adds, on average


@partial(jax.jit, static_argnums=0)
def expected_step(game: Holdem, at: RangeDecision, seed: Array) -> Array:
    """What the mover's action adds to their value, on average."""
    sides, shown, whole = (at.mover, at.other), sum_of(set_bits(at.board)), sum(game.deal_sizes)
    runouts = jnp.where(shown == whole, 1, _RUNOUTS)

    def deal(count: Array, boards: Array) -> Array:
        numbers, size = np.arange(_RUNOUTS, dtype=np.int32), len(game.deck) - count
        spread = (numbers + draws.uniform(seed, draws.DEAL, 0)) / _RUNOUTS
        later = draws.uniform(draws.fold_in(seed, numbers), draws.DEAL, count)
        uniform = jnp.where(count == shown, spread, later)
        cards = jax.vmap(nth_card, (0, None, 0))(game.deck_ranks ^ boards, size, uniform)
        return boards | jax.vmap(as_bits)(cards)

    boards = counted_loop(shown, whole, deal, jnp.tile(at.board, (_RUNOUTS, 1)))

    def ranks(side: WeightedHoldings) -> tuple[Array, Array]:
        """To win by and to lose by. Where a run-out has one of its cards, it does neither."""
        strengths = strength(
            (side.holdings[:, s] | boards[:, s, None] for s in range(4)), game.ranking
        )
        free = is_free(side.holdings, boards)
        return jnp.where(free, strengths, -1), jnp.where(free, strengths, np.iinfo(np.int32).max)

    ranked = tuple(map(ranks, sides))

    def add_runout(number: Array, wins: Array) -> Array:
        (own_wins, own_loses), (other_wins, other_loses) = map_leaves(lambda r: r[number], ranked)
        return wins + (own_wins[:, None] > other_loses) - (own_loses[:, None] < other_wins)

    apart = is_free(at.other.holdings, at.mover.holdings).astype(float)
    wins = counted_loop(0, runouts, add_runout, jnp.zeros_like(apart))
    mine, other = (side.weights * is_free(side.holdings, at.board) for side in sides)
    pairs = apart, apart * wins / runouts
    matchups, edge = (mine * exact_product(matrix, other) for matrix in pairs)
    # A run-out is drawn without regard to the holdings, and counts only where it misses both.
    size, held = len(game.deck), 2 * game.hole_cards
    misses = [
        math.comb(size - held - count, whole - count) / math.comb(size - count, whole - count)
        for count in range(whole + 1)
    ]
    steps = edge / jnp.asarray(misses)[shown] * at.change.stake + matchups * at.change.bonus
    return jnp.sum(steps) / jnp.sum(matchups)


def aivat_winnings(
    simulator: BatchedSimulator, sides: Sequence[Strategy | LocalResponder], seeds: Array
) -> Array:
    """`[T]`: the estimate of what player 0 wins, in games that are dealt as in a plain match.

    Args:
      sides: by player, a strategy; or a responder, which is asked only about the cards it holds.
    """
    game = rules_of(simulator)
    if game.sizes is None:
        raise ConfigError("With sizes = 'any', AIVAT needs an agent on one side. Give some sizes.")
    holdings, deepest = all_holdings(game).astype(np.int32), min(game.stacks)
    actions = np.arange(game.num_actions, dtype=np.int32)

    def at_risk(spent: Array) -> Array:
        return jnp.minimum(spent, deepest).astype(float)

    def decide(player: int, hand: Hand, weights: Array, seed: Array, moves: Array) -> PyTree:
        one: Hand = jax.tree.map(lambda leaf: leaf[0], hand)
        mine, other = (
            WeightedHoldings(one.cards[p, None].astype(jnp.int32), jnp.ones(1))
            if isinstance(sides[p], LocalResponder)
            else WeightedHoldings(jnp.asarray(holdings), weights[p])
            for p in (player, 1 - player)
        )
        if isinstance(side := sides[player], LocalResponder):
            thoughts = draws.fold_in(~seed, moves)[None]
            shares = side.act(simulator, hand, weights[1 - player, None], thoughts)
        else:
            shares = jnp.nan_to_num(with_each_holding(side, simulator, hand)[:, 0])
        after = jax.vmap(game.step, (None, 0))(one, actions).spent[CALL:, player]
        spent, opposing, after = map(at_risk, (one.spent[player], one.spent[1 - player], after))
        change = change_of_worth(spent, opposing, after, shares[CALL:], shares[FOLD])
        at = RangeDecision(board_of(hand)[0], mine, other, change)
        step = expected_step(game, at, draws.fold_in(~seed, ~moves))
        held = jnp.argmax((mine.holdings == one.cards[player]).all(1))
        action = sample_actions(shares[:, held, None], draws.uniform(seed, draws.MOVE, moves)[None])
        narrowed = weights[player] * shares[action[0]]
        return action, weights.at[player].set(narrowed / narrowed.max()), (1 - 2 * player) * step

    def play(seed: Array) -> Array:
        def move(carry: PyTree) -> PyTree:
            hand, weights, won, moves = carry
            mover = simulator.players(hand)[0]

            def deal(*_: Array) -> PyTree:
                uniform = draws.uniform(seed, draws.DEAL, hand.dealt)
                return simulator.outcomes(hand, uniform), weights, jnp.zeros_like(won)

            branches = deal, partial(decide, 0), partial(decide, 1)
            action, weights, step = lax.switch(mover - CHANCE, branches, hand, weights, seed, moves)
            return simulator.step(hand, action), weights, won + step, moves + (mover >= 0)

        def goes_on(carry: PyTree) -> Array:
            return simulator.players(carry[0])[0] != TERMINAL

        hand: Hand = simulator.initial_states(1)
        start = hand, jnp.ones((2, len(holdings))), worth(*at_risk(hand.spent[0])).bonus
        return jnp.asarray(lax.while_loop(goes_on, move, (*start, jnp.int32(0)))[2])

    return jnp.asarray(lax.map(play, seeds))
