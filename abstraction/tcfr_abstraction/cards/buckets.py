"""A card abstraction: each hand's bucket on each board, from the river back, cached on disk."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import jax
import numpy as np
from jax import Array
from numpy.typing import NDArray
from scipy.sparse.csgraph import breadth_first_order, minimum_spanning_tree
from scipy.spatial.distance import cdist

from tcfr import ConfigError, GameError
from tcfr.engine import (
    Floats,
    Indices,
    Mask,
    PyTree,
    cache_folder,
    compile_for,
    digest,
    local_device,
    precision,
    read_cached,
    suggest,
    whole_number,
    write_cached,
)
from tcfr_abstraction.cards.boards import Boards, boards_from, suits_of
from tcfr_abstraction.cards.features import (
    Holdings,
    NextStreetLabels,
    histograms,
    kmeans,
    nearest,
    river_scores,
)
from tcfr_games.holdem.betting.wagers import STREETS
from tcfr_games.holdem.cards.deck import NUM_HANDS, all_hands, hand_index, parse_cards
from tcfr_games.holdem.cards.evaluator import RANKINGS, STANDARD, deck_and_ranking

EQUITY_BINS = 25
_SAMPLE_BOARDS, _SAMPLE_POINTS = 512, 40_000  # that the centres are fitted to
_CPU_BLOCK_ELEMENTS = 1 << 18
_ACCELERATOR_BLOCK_ELEMENTS = 1 << 26
_BOARD_SIZE_OF = dict(zip(STREETS, (3, 4, 5), strict=True))
_MOST_BUCKETS = 10_000
_TURN_BUCKETS = 64  # that a flop's histograms are over, where the turn has none of its own
_RECIPE = 1  # changes whenever the features do
_SCORES = {ranking: partial(river_scores, ranking) for ranking in RANKINGS}  # each is compiled once


def _in_blocks(
    function: Callable[..., Array], shared: PyTree, row_elements: int, *arrays: Indices
) -> NDArray[Any]:
    """`function(shared, *arrays)` on the device, by blocks of rows that share one program."""
    device, count = local_device(), len(arrays[0])
    elements = _CPU_BLOCK_ELEMENTS if device.platform == "cpu" else _ACCELERATOR_BLOCK_ELEMENTS
    size = min(max(elements // row_elements, 1), count)
    with precision("float32"):
        shared = jax.device_put(shared, device)
        for first in range(0, count, size):
            rows = slice(min(first, count - size), first + size)
            placed = jax.device_put([array[rows] for array in arrays], device)
            if first == 0:
                program = compile_for(function, shared, *placed)
            block = np.asarray(program(shared, *placed))
            if first == 0:
                results = np.empty((count, *block.shape[1:]), block.dtype)
            results[rows] = block
    return results


def holdings_of(boards: Boards) -> Holdings:
    cards = all_hands()[boards.hands]
    order = np.argsort(cards.ravel(), kind="stable").reshape(len(boards.undealt), -1).T
    places = np.argsort(order.ravel()).reshape(-1, 2).T
    return Holdings._make(a.astype(np.int32) for a in (suits_of(cards), order // 2, places))


def equities(boards: Boards, ranking: str) -> tuple[Indices, Floats]:
    """`[N, H]` a score on each river; and each score's equity against a random hand."""
    suits, most = boards.levels[5].suits, 2 * math.comb(len(boards.deck) - 7, 2)
    scores = _in_blocks(_SCORES[ranking], holdings_of(boards), len(boards.hands), suits)
    return scores, np.arange(most + 1) / most


def river_equity_labels(boards: Boards, scores: Indices, equity: Floats) -> NextStreetLabels:
    """The turn's features: rivers labelled by equity bin, on a line from 0 to 1."""
    bins = np.append(np.minimum(equity * EQUITY_BINS, EQUITY_BINS - 1), EQUITY_BINS)
    beyond = np.tri(EQUITY_BINS + 1, EQUITY_BINS - 1, -1, np.float32)
    beyond[-1] = 0
    lengths = np.full(EQUITY_BINS - 1, 1 / EQUITY_BINS / (len(boards.deck) - 6), np.float32)
    labels = _take(bins.astype(np.uint8), scores)
    return NextStreetLabels._make((labels, beyond, lengths, boards.combos))


def turn_bucket_labels(boards: Boards, buckets: Indices, centres: Floats) -> NextStreetLabels:
    """The flop's features: turns labelled by bucket, on the buckets' minimum spanning tree."""
    distances = cdist(centres, centres, "cityblock") + 1e-6  # a zero would mean no edge
    order, parents = breadth_first_order(minimum_spanning_tree(distances), 0, directed=False)
    beyond = np.zeros((len(centres) + 1, len(centres)), np.float32)
    for bucket in order[1:]:
        beyond[bucket] = beyond[parents[bucket]]
        beyond[bucket, bucket] = 1
    lengths = distances[np.arange(len(centres)), np.maximum(parents, 0)] / (len(boards.deck) - 5)
    return NextStreetLabels._make((buckets, beyond, lengths.astype(np.float32), boards.combos))


def _take(values: Indices, places: Indices) -> Indices:
    """`values[places]`, without the copy of `places` in 64 bits that NumPy would make."""
    return np.concatenate([values[part] for part in np.array_split(places, 64)])


def nearest_histograms(
    shared: tuple[NextStreetLabels, Array], rows: Array, relabellings: Array
) -> Array:
    points = histograms(shared[0], rows, relabellings)
    return nearest(shared[1], points.reshape(-1, points.shape[2])).reshape(points.shape[:2])


def bucket_tables(
    boards: Boards, counts: Mapping[int, int], seed: int, given: Mapping[int, Floats], ranking: str
) -> tuple[dict[int, Floats], dict[int, Indices]]:
    """By the number of board cards: `[K, D]` centres, unless `given`, and `[N, H]` buckets.

    A hand that holds a board card has the bucket K.
    """
    centres, tables, hands = dict(given), {}, suits_of(all_hands()[boards.hands])

    def alive(size: int, rows: Indices | slice = slice(None)) -> Mask:
        suits = boards.levels[size].suits[rows]
        return ~np.asarray(np.any([suits[:, s, None] & hands[:, s] > 0 for s in range(4)], 0))

    def fit(size: int, features: Callable[[Indices], Floats]) -> Floats:
        if size not in centres:
            generator, weights = np.random.default_rng([seed, size]), boards.levels[size].weights
            rows = generator.choice(len(weights), _SAMPLE_BOARDS, p=weights / weights.sum())
            distinct, rows = np.unique(rows, return_inverse=True)
            board, combo = np.nonzero(alive(size, distinct)[rows])
            chosen = generator.permutation(len(combo))[:_SAMPLE_POINTS]
            points = features(distinct)[rows[board[chosen]], combo[chosen]]
            unsorted, _ = kmeans(points, counts[size], generator)
            centres[size] = unsorted[np.argsort(unsorted.sum(1), kind="stable")]
        return centres[size]

    def by_histogram(size: int, next_street: NextStreetLabels) -> Indices:
        children, width = boards.children(size), len(hands) * len(next_street.lengths)
        street_centres = fit(
            size, lambda r: _in_blocks(histograms, next_street, width, *(a[r] for a in children))
        )
        buckets = _in_blocks(nearest_histograms, (next_street, street_centres), width, *children)
        dead = len(street_centres)
        return np.where(alive(size), buckets, dead).astype(np.min_scalar_type(dead))

    scores, equity = equities(boards, ranking)
    if 5 in counts:
        river_centres = fit(5, lambda rows: equity[scores[rows], None])
        dead = len(river_centres)
        by_score = np.append(np.abs(equity[:, None] - river_centres[:, 0]).argmin(1), dead)
        tables[5] = _take(by_score.astype(np.min_scalar_type(dead)), scores)
    if 4 in counts:
        tables[4] = by_histogram(4, river_equity_labels(boards, scores, equity))
    if 3 in counts:
        tables[3] = by_histogram(3, turn_bucket_labels(boards, tables[4], centres[4]))
    return centres, tables


def bucket_counts(given: object, board_size: int) -> dict[int, int]:
    """By the number of board cards, from a number for every street or a table of some."""
    streets = [street for street, size in _BOARD_SIZE_OF.items() if size >= board_size]
    table = given if isinstance(given, Mapping) else dict.fromkeys(streets, given)
    for street in table:
        if str(street).lower() not in streets:
            raise ConfigError(f"buckets has no street {street!r}. {suggest(str(street), streets)}")
    return {
        _BOARD_SIZE_OF[street.lower()]: whole_number("buckets", n, 1, _MOST_BUCKETS, ConfigError)
        for street, n in table.items()
    }


class CardBuckets:
    """Each hand's bucket on each board. Before the flop only suits are merged.

    Attributes:
      counts: the buckets of each street that has any, by the number of board cards.
      centres: likewise. They decide the buckets, so a checkpoint holds them and not the tables.
    """

    def __init__(
        self,
        boards: Boards,
        counts: Mapping[int, int],
        seed: int,
        centres: Mapping[int, Floats],
        ranking: str,
    ) -> None:
        self.boards, self.counts = boards, dict(counts)
        needed = ({4: _TURN_BUCKETS} if 3 in counts else {}) | self.counts
        self.centres, self._tables = _cached_tables(boards, needed, seed % 2**64, centres, ranking)
        if not boards.board:
            kinds, preflop = np.unique(boards.combos.min(0), return_inverse=True)
            self.counts[0], self._tables[0] = len(kinds), preflop[None]

    def look_up(self, boards: Indices, hands: Indices) -> Indices:
        """`[N, M]`, for `[N, size]` boards and M rows of `all_hands` on each, or on all."""
        rows, relabellings = self.boards.locate(boards)
        combo = np.zeros(NUM_HANDS, int)
        combo[self.boards.hands] = np.arange(len(self.boards.hands))
        combos = self.boards.combos[relabellings[:, None], combo[hands]]
        size = boards.shape[1]
        buckets = self._tables[size][rows[:, None], combos]
        return np.asarray(np.minimum(buckets, self.counts[size] - 1))

    def of(self, hand: str, board: str = "") -> int:
        """The bucket of a hand such as `"AhKh"`, on a whole board such as `"QsJs2c"`."""
        held, cards = parse_cards(hand, "The hand"), parse_cards(board, "The board")
        left = set(self.boards.deck) - set(cards)
        if len(held) != 2 or not set(held) <= left:
            raise GameError(f"{hand!r} is not two cards of the deck that the board leaves.")
        is_possible = set(self.boards.board) <= set(cards) <= set(self.boards.deck)
        if len(cards) not in self.counts or not is_possible:
            raise GameError(f"These buckets do not cover the board {board!r}.")
        return int(self.look_up(np.array([cards], int), np.array(hand_index(*held)))[0, 0])


def card_buckets(
    buckets: int | Mapping[str, int],
    *,
    deck: int | str | None = None,
    ranking: str | None = None,
    board: str = "",
    seed: int = 0,
) -> CardBuckets:
    """Cluster the hands on every board that begins with `board`, or read that from the cache.

    Args:
      buckets: how many on each street, or a dict such as `{"turn": 50, "river": 20}`.
      deck, ranking: as for a hold'em spot.
      board: the cards that are already dealt.
      seed: of the clustering.

    Example:
      >>> from tcfr_abstraction import card_buckets
      >>> buckets = card_buckets(4, deck=16, board="AsKsQhJdJc")
      >>> buckets.of("AhAd", "AsKsQhJdJc") == buckets.of("AhAc", "AsKsQhJdJc")
      True
    """
    (whole_deck, ranking), cards = deck_and_ranking(deck, ranking), parse_cards(board, "board")
    if len(whole_deck) < 9 or len(cards) not in (0, 3, 4, 5) or not set(cards) <= set(whole_deck):
        raise GameError("Give a deck of 9 cards or more, and a board of 0, 3, 4 or 5 of them.")
    seed = whole_number("seed", seed, -(2**63), 2**64 - 1, ConfigError)
    return CardBuckets(
        boards_from(whole_deck, cards), bucket_counts(buckets, len(cards)), seed, {}, ranking
    )


def _cached_tables(
    boards: Boards,
    counts: Mapping[int, int],
    seed: int,
    centres: Mapping[int, Floats],
    ranking: str,
) -> tuple[dict[int, Floats], dict[int, Indices]]:
    recipe = [_RECIPE, boards.deck, sorted(boards.board), sorted(counts.items()), seed]
    recipe += [ranking] * (ranking != STANDARD)
    folder = cache_folder("buckets")
    # Rounding on another device may give other centres, so given ones have a file of their own.
    names = [digest(recipe), digest(recipe, *(centres[size] for size in sorted(centres)))]
    for name in names:
        if stored := read_cached(folder / f"{name}.npz"):
            fitted = {size: np.asarray(stored[f"centres_{size}"]) for size in counts}
            if all(np.array_equal(fitted[size], centres[size]) for size in centres):
                return fitted, {size: np.asarray(stored[f"buckets_{size}"]) for size in counts}
    fitted, tables = bucket_tables(boards, counts, seed, centres, ranking)
    arrays: dict[str, NDArray[Any]] = {f"centres_{size}": fitted[size] for size in fitted}
    arrays |= {f"buckets_{size}": table for size, table in tables.items()}
    write_cached(folder / f"{names[1]}.npz", arrays)
    return fitted, tables
