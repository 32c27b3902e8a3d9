import functools
from functools import partial
from itertools import combinations, permutations

import jax
import numpy as np
import pytest
from phevaluator import evaluate_cards
from scipy.optimize import linprog
from scipy.sparse.csgraph import minimum_spanning_tree, shortest_path
from scipy.spatial.distance import cdist
from scipy.stats import wasserstein_distance

import tcfr
from tcfr_abstraction import card_buckets
from tcfr_abstraction.cards import buckets, features
from tcfr_abstraction.cards import buckets as bucketing
from tcfr_abstraction.cards import features as clustering
from tcfr_abstraction.cards.boards import boards_from
from tcfr_games.holdem.cards.deck import card_name, card_names, hand_index, parse_deck

DECK = parse_deck(16)


@functools.cache
def rank(cards):
    return evaluate_cards(*map(card_name, cards))


@functools.cache
def equity(hand, board):
    left = [card for card in DECK if card not in hand + board]
    own = rank(hand + board)
    return np.mean(
        [(1 + np.sign(rank(other + board) - own)) / 2 for other in combinations(left, 2)]
    )


@pytest.fixture(scope="module")
def clustered():
    return card_buckets(6, deck=16)


def some_deals(size, count):
    generator = np.random.default_rng(size)
    deals = (generator.permutation(DECK).tolist() for _ in range(count))
    return [(tuple(cards[:2]), tuple(cards[2 : 2 + size])) for cards in deals]


def place_of(boards, hand, board):
    (row,), (relabelling,) = boards.locate(np.array([board]))
    return row, boards.combos[relabelling, np.searchsorted(boards.hands, hand_index(*hand))]


def test_suits_leave_169_starting_hands_and_1755_flops():
    boards = boards_from(parse_deck(52), ())
    assert len(np.unique(boards.combos.min(0))) == 169
    assert [len(boards.levels[size].keys) for size in (3, 4, 5)] == [1755, 16432, 134459]
    assert boards.levels[3].weights.sum() == 52 * 51 * 50


def test_river_equities_are_those_of_every_showdown():
    boards = boards_from(DECK, ())
    scores, by_score = bucketing.equities(boards, "standard")
    for hand, board in some_deals(5, 200):
        assert by_score[scores[place_of(boards, hand, board)]] == pytest.approx(equity(hand, board))


def features_of(boards, outlook, size, deals):
    rows, combos = np.array([place_of(boards, *deal) for deal in deals]).T
    children = (own[rows] for own in boards.children(size))
    return np.asarray(jax.jit(features.histograms)(outlook, *children))[
        np.arange(len(rows)), combos
    ]


def test_the_distance_between_turns_is_the_earth_movers():
    boards, deals, bins = boards_from(DECK, ()), some_deals(4, 12), bucketing.EQUITY_BINS
    outlook = bucketing.river_equity_labels(boards, *bucketing.equities(boards, "standard"))
    found = features_of(boards, outlook, 4, deals)
    rivers = [
        [
            min(int(equity(hand, (*board, card)) * bins + 1e-9), bins - 1) / bins
            for card in DECK
            if card not in hand + board
        ]
        for hand, board in deals
    ]
    wanted = [[wasserstein_distance(a, b) for b in rivers] for a in rivers]
    np.testing.assert_allclose(cdist(found, found, "cityblock"), wanted, atol=1e-6)


def test_the_distance_between_flops_is_the_cheapest_transport_between_turn_buckets(clustered):
    boards, deals, centres = clustered.boards, some_deals(3, 6), clustered.centres[4]
    found = features_of(
        boards, bucketing.turn_bucket_labels(boards, clustered._tables[4], centres), 3, deals
    )
    ground = shortest_path(
        minimum_spanning_tree(cdist(centres, centres, "cityblock")), directed=False
    )
    masses = []
    for hand, board in deals:
        turns = [(*board, card) for card in DECK if card not in hand + board]
        own = [clustered.of(card_names(hand), card_names(turn)) for turn in turns]
        masses.append(np.bincount(own, minlength=6) / len(own))
    sums = np.r_[np.kron(np.eye(6), np.ones(6)), np.kron(np.ones(6), np.eye(6))]
    for a, b in combinations(range(len(deals)), 2):
        cheapest = linprog(ground.ravel(), A_eq=sums, b_eq=np.r_[masses[a], masses[b]]).fun
        assert np.abs(found[a] - found[b]).sum() == pytest.approx(cheapest, abs=1e-4)


def test_a_bucket_does_not_depend_on_the_suits_and_rises_with_equity(clustered):
    for size in (0, 3, 4, 5):
        for hand, board in some_deals(size, 8):
            cards = np.array(hand + board)
            images = np.array(
                [cards - cards % 4 + np.take(s, cards % 4) for s in permutations(range(4))]
            )
            found = clustered.look_up(images[:, 2:], hand_index(*images[:, :2].T)[:, None])
            assert len(set(found.ravel())) == 1
    pairs = sorted((equity(*d), clustered.of(*map(card_names, d))) for d in some_deals(5, 200))
    assert sorted(pairs, key=lambda pair: pair[1]) == pairs
    assert len({bucket for _, bucket in pairs}) == 6


def test_kmeans_parts_histograms_that_no_bin_by_bin_distance_could():
    spikes = np.eye(30)[[0, 1, 2, 13, 14, 15, 27, 28, 29]]
    for seed in range(5):
        _, labels = clustering.kmeans(spikes.cumsum(1), 3, np.random.default_rng(seed))
        labels = labels.reshape(3, 3)
        assert (labels == labels[:, :1]).all()
        assert len(set(labels[:, 0])) == 3


def test_buckets_are_cached_by_content_and_a_damaged_file_is_made_again(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    made, make = [], buckets.bucket_tables
    monkeypatch.setattr(buckets, "bucket_tables", lambda *own: (made.append(1), make(*own))[1])
    first = card_buckets({"river": 6}, deck=16)
    card_buckets({"RIVER": 6}, deck="AKQJ")
    assert len(made) == 1
    (file,) = tmp_path.rglob("*.npz")
    file.write_bytes(file.read_bytes()[:-200])
    again = card_buckets({"river": 6}, deck=16)
    np.testing.assert_array_equal(first._tables[5], again._tables[5])
    shape = str(first._tables[5].shape).encode()
    file.write_bytes(file.read_bytes().replace(shape, b"(1, 1)".ljust(len(shape))))
    again = card_buckets({"river": 6}, deck=16)
    np.testing.assert_array_equal(first._tables[5], again._tables[5])
    # A run's own centres decide, whatever this device would have found.
    moved = buckets.CardBuckets(first.boards, {5: 6}, 0, {5: first.centres[5] / 2}, "standard")
    assert (moved._tables[5] != first._tables[5]).any()
    card_buckets({"river": 6}, deck=16, seed=1)
    assert len(made) == len(list(tmp_path.rglob("*.npz"))) + 2 == 5


def test_the_card_programs_lower_for_accelerators(clustered):
    boards, centres = clustered.boards, clustered.centres
    outlook = bucketing.turn_bucket_labels(boards, clustered._tables[4], centres[4])
    for function, given in (
        (
            partial(features.river_scores, "standard"),
            (bucketing.holdings_of(boards), boards.levels[5].suits),
        ),
        (bucketing.nearest_histograms, ((outlook, centres[3]), *boards.children(3))),
        (clustering.fit_kmeans, (centres[3], np.zeros(2, np.float32))),
    ):
        exported = jax.export.export(jax.jit(function), platforms=["cuda", "tpu"])(*given)
        assert "callback" not in exported.mlir_module()


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: card_buckets(0), "buckets must be"),
        (lambda: card_buckets({"flop": 3}, board="AsKsQs2d"), "no street 'flop'"),
        (lambda: card_buckets(3, deck=16, board="2c2d2h"), "of them"),
    ],
)
def test_a_mistake_is_named(call, words):
    with pytest.raises(tcfr.TcfrError, match=words):
        call()
