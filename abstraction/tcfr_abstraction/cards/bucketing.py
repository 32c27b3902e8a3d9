"""Work out every hand's bucket on every board, from the river back."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import jax
import numpy as np
from jax import Array
from scipy.sparse.csgraph import breadth_first_order, minimum_spanning_tree
from scipy.spatial.distance import cdist

from tcfr.cfr.compiling import compile_for
from tcfr.cfr.hardware import own_device, precision
from tcfr.form.layout import Floats
from tcfr_abstraction.cards.boards import Boards, suits_of
from tcfr_abstraction.cards.clustering import clustered, nearest
from tcfr_abstraction.cards.features import Holdings, Outlook, histograms, river_scores
from tcfr_games.holdem.cards import all_hands

EQUITY_BINS = 25
_SAMPLE_BOARDS, _SAMPLE_POINTS = 512, 40_000  # that the centres are fitted to
_BLOCK_ELEMENTS = {"cpu": 1 << 18}
_ACCELERATOR_BLOCK_ELEMENTS = 1 << 26


def _in_blocks(function: Callable[..., Any], shared: Any, each: int, *arrays: Any) -> Any:
    """`function(shared, *rows of arrays)`, where a row works on `each` elements."""
    device, count = own_device(), len(arrays[0])
    size = min(
        max(_BLOCK_ELEMENTS.get(device.platform, _ACCELERATOR_BLOCK_ELEMENTS) // each, 1), count
    )
    results = program = None
    with precision("float32"):
        shared = jax.device_put(shared, device)
        for first in range(0, count, size):
            rows = slice(min(first, count - size), first + size)
            placed = jax.device_put([array[rows] for array in arrays], device)
            program = program or compile_for(function, shared, *placed)
            block = np.asarray(program(shared, *placed))
            results = (
                np.empty((count, *block.shape[1:]), block.dtype) if results is None else results
            )
            results[rows] = block
    return results


def holdings_of(boards: Boards) -> Holdings:
    cards = all_hands()[boards.hands]
    order = np.argsort(cards.ravel(), kind="stable").reshape(len(boards.undealt), -1).T
    places = np.argsort(order.ravel()).reshape(-1, 2).T
    return Holdings(suits_of(cards), (order // 2).astype(np.int32), places.astype(np.int32))


def equities(boards: Boards) -> tuple[Any, Floats]:
    """`[N, H]` a score on each river; and each score's equity against a random hand."""
    suits, most = boards.levels[5].suits, 2 * math.comb(len(boards.deck) - 7, 2)
    scores = _in_blocks(river_scores, holdings_of(boards), len(boards.hands), suits)
    return scores, np.arange(most + 1) / most


def equity_outlook(boards: Boards, scores: Any, equity: Floats) -> Outlook:
    """From the turn: the tree is the line from no equity to all."""
    bins = np.append(np.minimum(equity * EQUITY_BINS, EQUITY_BINS - 1), EQUITY_BINS)
    beyond = np.tri(EQUITY_BINS + 1, EQUITY_BINS - 1, -1, np.float32)
    beyond[-1] = 0
    lengths = np.full(EQUITY_BINS - 1, 1 / EQUITY_BINS / (len(boards.deck) - 6), np.float32)
    return Outlook(_looked_up(bins.astype(np.uint8), scores), beyond, lengths, boards.lanes)


def bucket_outlook(boards: Boards, buckets: Any, centres: Floats) -> Outlook:
    """From the flop: the shortest tree that joins the turn's buckets."""
    distances = cdist(centres, centres, "cityblock") + 1e-6  # a zero would mean no edge
    order, parents = breadth_first_order(minimum_spanning_tree(distances), 0, directed=False)
    beyond = np.zeros((len(centres) + 1, len(centres)), np.float32)
    for bucket in order[1:]:
        beyond[bucket] = beyond[parents[bucket]]
        beyond[bucket, bucket] = 1
    lengths = distances[np.arange(len(centres)), np.maximum(parents, 0)] / (len(boards.deck) - 5)
    return Outlook(buckets, beyond, lengths.astype(np.float32), boards.lanes)


def _looked_up(values: Any, places: Any) -> Any:
    """`values[places]`, without the copy of `places` in 64 bits that NumPy would make."""
    return np.concatenate([values[part] for part in np.array_split(places, 64)])


def nearest_histograms(shared: tuple[Outlook, Array], rows: Array, relabellings: Array) -> Array:
    points = histograms(shared[0], rows, relabellings)
    return nearest(shared[1], points.reshape(-1, points.shape[2])).reshape(points.shape[:2])


def bucket_tables(
    boards: Boards, counts: Mapping[int, int], seed: int, given: Mapping[int, Floats]
) -> tuple[dict[int, Floats], dict[int, Any]]:
    """By the number of board cards: `[K, D]` centres, unless `given`, and `[N, H]` buckets.

    A hand that holds a board card has the bucket K.
    """
    centres, tables, hands = dict(given), {}, suits_of(all_hands()[boards.hands])

    def alive(size: int, rows: Any = slice(None)) -> Any:
        suits = boards.levels[size].suits[rows]
        return ~np.any([suits[:, suit, None] & hands[:, suit] > 0 for suit in range(4)], 0)

    def fit(size: int, features: Callable[[Any], Any]) -> Floats:
        if size not in centres:
            generator, weights = np.random.default_rng([seed, size]), boards.levels[size].weights
            rows = generator.choice(len(weights), _SAMPLE_BOARDS, p=weights / weights.sum())
            distinct, rows = np.unique(rows, return_inverse=True)
            board, lane = np.nonzero(alive(size, distinct)[rows])
            chosen = generator.permutation(len(lane))[:_SAMPLE_POINTS]
            points = features(distinct)[rows[board[chosen]], lane[chosen]]
            found = clustered(points, counts[size], generator)[0]
            centres[size] = found[np.argsort(found.sum(1), kind="stable")]
        return centres[size]

    def by_histogram(size: int, outlook: Outlook) -> Any:
        children, each = boards.children(size), len(hands) * len(outlook.lengths)
        own = fit(size, lambda r: _in_blocks(histograms, outlook, each, *(a[r] for a in children)))
        buckets = _in_blocks(nearest_histograms, (outlook, own), each, *children)
        return np.where(alive(size), buckets, len(own)).astype(np.min_scalar_type(len(own)))

    scores, equity = equities(boards)
    if 5 in counts:
        own = fit(5, lambda rows: equity[scores[rows], None])
        by_score = np.append(np.abs(equity[:, None] - own[:, 0]).argmin(1), len(own))
        tables[5] = _looked_up(by_score.astype(np.min_scalar_type(len(own))), scores)
    if 4 in counts:
        tables[4] = by_histogram(4, equity_outlook(boards, scores, equity))
    if 3 in counts:
        tables[3] = by_histogram(3, bucket_outlook(boards, tables[4], centres[4]))
    return centres, tables
