"""Other ways to compute a spot agree with it."""

import math
from functools import cache, partial

import numpy as np
import pytest

import tcfr
from tcfr.cfr.policy import Policy
from tcfr.form.layout import covering_sizes
from tcfr_games.holdem import parse_range, result_at
from tests.plain_holdem import State, both_games
from tests.states import (
    assert_overlap,
    assert_states_equal,
    bounds,
    one_step,
    random_state,
    solver_at,
    symmetric_state,
)

TWO_SUITS = "AsAhKsKhQsQhJsJhTsTh9s"
FOUR_SUITS = "AsAhAdAcKsKhKdKcQsQhQdQc"
MIXED = (
    parse_range("AsKs:0.3,AhJh,KhTh:0.7,AsAh:0.2,JsTs,Th9s"),
    parse_range("AsKs,AhKh:0.4,JsJh:0.9,TsTh,Ks9s:0.5"),
)
EVEN = parse_range("KK:0.4,AKs"), parse_range("KQs:0.7,AA:0.1,AKs")
SPOTS = {
    "river": (
        TWO_SUITS,
        "QsQhJs9sKh",
        (parse_range("AA,ATs:0.5,KsTh"), parse_range("AKo,TT:0.3,JhTh,AsTs")),
        {},
    ),
    "raked turn": (
        TWO_SUITS,
        "QsQhJh9s",
        MIXED,
        {"rake": 0.1, "rake_cap": 3.5, "showdown": "linear"},
    ),
    "flop": (TWO_SUITS, "QsQh9s", MIXED, {"showdown": "linear", "stack": 12}),
    "monotone flop": (FOUR_SUITS, "AsKsQs", EVEN, {"showdown": "dense", "stack": 12}),
    "paired flop": (FOUR_SUITS, "QsQhAd", EVEN, {"showdown": "linear", "stack": 12}),
}


def as_enumerated(spot, state, enumerated):
    """`state` by the enumerated game's infosets, whose regrets include the own hand's chance."""

    find, combo_of = cache(spot.find), cache(spot.combo)

    def convert(tables, is_regret):
        converted, table_after = [], cache(partial(spot.table_after, tables))
        for player, keys in enumerate(enumerated.names.keys):
            entries = []
            for key in keys:
                hand, _, line = key.partition("|")
                node, dealt = find(line)
                combo = combo_of(player, hand, dealt)
                weight = spot.ranges[player][combo] / spot.ranges[player].sum() if is_regret else 1
                rows = spot.tree.action_rows(node)
                entries.extend(weight * table_after(player, dealt)[rows, combo])
            converted.append((np.array(entries),))
        return tuple(converted)

    kinds = zip(state[1:4], (True, False, True), strict=True)
    return tcfr.State(state.iteration, *(t and convert(t, flag) for t, flag in kinds), None)


@pytest.mark.parametrize("name", SPOTS)
def test_a_tiny_spot_agrees_with_the_same_game_enumerated(name):
    *arguments, options = SPOTS[name]
    game, plain = both_games(*arguments, **options)
    enumerated = tcfr.load_game(plain)
    variant = tcfr.PDCFRPlus(alternating=name != "flop") if "flop" in name else tcfr.DCFR()
    state = symmetric_state(game, variant)
    solver = solver_at(game, variant, state)
    solver.advance([1])
    expected = one_step(enumerated, variant, as_enumerated(game.names, state, enumerated))
    assert_states_equal(as_enumerated(game.names, solver.snapshot(0), enumerated), expected, 1e-10)

    for _ in range(15):
        solver.advance([100])
        (ours,) = solver.evaluate([0])
        if ours.nash_conv < 0.01:
            break
    theirs = tcfr.evaluate(enumerated, Policy(game.names, solver.snapshot(0).averages))
    assert ours.values + ours.gains == pytest.approx(theirs.values + theirs.gains, abs=1e-10)
    assert ours.nash_conv < 0.1
    if game.constant_sum:
        assert_overlap(bounds(ours), [tcfr.solve_lp(enumerated).values[0]] * 2, slack=1e-8)


@pytest.mark.slow
def test_a_function_or_a_dict_is_a_policy_even_if_it_tells_suits_apart():
    game, plain = both_games(FOUR_SUITS, "AsKsQsQh", EVEN, stack=12)
    assert len(game.names.group) > 1

    @cache
    def shares(key, count):
        return np.random.default_rng(list(key.encode())).dirichlet([1] * count)

    def policy(player, key, actions):
        return shares(key, len(actions))

    ours, theirs = (tcfr.evaluate(own, policy) for own in (game, plain))
    assert ours.values + ours.gains == pytest.approx(theirs.values + theirs.gains, abs=1e-12)
    response = tcfr.evaluate(game, tcfr.best_response(game, policy, 1))
    assert response.values[1] == pytest.approx(theirs.best_response_values[1], abs=1e-12)

    symmetric = Policy(game.names, symmetric_state(game, tcfr.DCFR()).averages)
    table, expected = symmetric.to_dict(), tcfr.evaluate(game, symmetric)
    assert tcfr.evaluate(game, table).gains == pytest.approx(expected.gains, abs=1e-12)
    table[1].popitem()
    with pytest.raises(tcfr.PolicyError, match="lacks player 1's infoset"):
        tcfr.evaluate(game, table)


@pytest.mark.slow
def test_isomorphism_on_and_off_agree_on_every_run_out():
    spot = {"name": "holdem", "board": "AsKsTs", "deck": 20, "pot": 10, "stack": 30}
    spot |= {"oop_range": "full,AQs:0.3", "ip_range": "QQ+,AK:0.5,JTs,QJ"}
    spot |= {street: {"bet": "50%"} for street in ("flop", "turn", "river")}
    folded, whole = (tcfr.load_game(spot, isomorphism=flag) for flag in (True, False))
    assert folded.facts()["boards"] == [1, 7, 67]
    assert whole.facts()["boards"] == [1, 17, 272]

    def unfolded(state):
        def tables(kind, player):
            stages = (
                np.array([folded.names.table_after(kind, player, each.cards) for each in stored])
                for stored in whole.names.runouts
            )
            return next(stages)[0], *stages

        kinds = (kind and (tables(kind, 0), tables(kind, 1)) for kind in state[1:])
        return tcfr.State(state.iteration, *kinds)

    variant = tcfr.DCFRPlus()
    state = symmetric_state(folded, variant)
    solvers = solver_at(folded, variant, state), solver_at(whole, variant, unfolded(state))
    for solver in solvers:
        solver.advance([1])
    assert_states_equal(unfolded(solvers[0].snapshot(0)), solvers[1].snapshot(0), 1e-10)

    for solver in solvers:
        solver.advance([60])
    (ours,), (theirs,) = (solver.evaluate([0]) for solver in solvers)
    assert_overlap(bounds(ours), bounds(theirs))
    (graded,) = solver_at(whole, variant, unfolded(solvers[0].snapshot(0))).evaluate([0])
    assert graded.values + graded.gains == pytest.approx(ours.values + ours.gains, abs=1e-10)


def test_suits_are_folded_only_where_ranges_and_locks_allow():
    spot = {
        "name": "holdem",
        "board": "Qs9s5s3s",
        "pot": 10,
        "stack": 30,
        "oop_range": "AA",
        "ip_range": "AK",
        "sizes": "none",
    }

    def rivers(**changes):
        return tcfr.load_game(spot | changes).facts()["boards"][1]

    assert rivers() == 22
    assert (
        rivers(ip_range="AK,AhKh:0.5") == rivers(locks={"line": "x x / 2d", "strategy": "x"}) == 35
    )
    assert rivers(locks={"line": "", "hands": "AhAs", "strategy": "x"}) == 35
    assert rivers(ip_range="AhKd") == 48


@pytest.mark.slow
def test_the_operators_and_the_layouts_agree_at_full_size(monkeypatch):
    spot = {"name": "holdem", "board": "Jh9h6c2h", "pot": 90, "stack": 400, "rake": "4%"}
    spot |= {"oop_range": "22+,A2s+:0.4,KT+,76s+,AhTc", "ip_range": "55+:0.8,A8+,K5s+,98o:0.1"}
    spot |= {street: {"bet": "60%", "raise": "a"} for street in ("turn", "river")}
    linear, dense = (tcfr.load_game(spot, showdown=kind) for kind in ("linear", "dense"))
    other = tcfr.load_game(spot, board="2s3s4s5s", oop_range="full", ip_range="A2+,K2+", stack=3000)
    state, variant = random_state(linear, tcfr.DCFR(), 0), tcfr.DCFR()
    expected = one_step(linear, variant, state)
    assert dense.sizes("gpu").stages[1].chunk > 1
    turn, river = dense.sizes("gpu").stages
    chunked = dense.sizes("gpu")._replace(stages=(turn, river._replace(chunk=5)))
    assert_states_equal(one_step(dense, variant, state, chunked), expected, 1e-10)
    monkeypatch.setattr("tcfr.form.decisions._SHALLOW_DEPTH", 0)
    tiled = tcfr.load_game(spot, showdown="linear")
    assert tiled.sizes("cpu").stages[1].treeplexes[0].tiled
    assert_states_equal(one_step(tiled, variant, state), expected, 1e-10)
    monkeypatch.undo()
    padded = covering_sizes([linear.sizes("cpu"), other.sizes("cpu")])
    assert_states_equal(one_step(linear, variant, state, padded), expected, 1e-10)


def test_locked_hands_play_as_chance_would_and_the_rest_respond():
    locks = [
        {"line": "b5", "strategy": {"f": 0.25, "c": "75%"}},
        {"line": "b5", "hands": "TsTh", "strategy": "a"},
        {"line": "x x / Kh", "hands": "AsAh", "strategy": "b5"},
        {"line": "x x /", "hands": "AsAh,JsTs", "strategy": "x"},
    ]
    rivers = ["As", "Ah", "Ks", "Kh", "Js", "Ts", "Th"]
    plain_locks = {f"{hand} | b5": {"f": 0.25, "c": 0.75} for hand in MIXED[1]}
    plain_locks |= {
        f"{hand} | x x / {card}": {"x": 1} for hand in ("AsAh", "JsTs") for card in rivers
    }
    plain_locks |= {"TsTh | b5": {"a25": 1}, "AsAh | x x / Kh": {"b5": 1}}
    game, plain = both_games(TWO_SUITS, "QsQhJh9s", MIXED, locks=locks, plain_locks=plain_locks)
    solution = tcfr.solve(game, iterations=300, dtype="float64")
    assert solution.policy.at(1, "AsKs | b5") == {"f": 0.25, "c": 0.75, "a25": 0}
    assert solution.policy.at(0, "AsAh | x x / Kh") == {"x": 0, "b5": 1}
    graded = tcfr.evaluate(plain, solution)
    assert solution.values + solution.gains == pytest.approx(
        graded.values + graded.gains, abs=1e-10
    )
    assert solution.exploitability < 0.01


@pytest.mark.parametrize(
    "line", ["", "x b5", "b5 a25", "b5 c / Kh", "x x / Ad x b5", "x x / Kd b5 c / Kh b10"]
)
@pytest.mark.slow("")
def test_results_by_hand_are_those_of_every_deal_played_out(line):
    game, plain = both_games(
        FOUR_SUITS,
        "QsQhQd",
        (parse_range("KK:0.4,AKs"), parse_range("AA:0.2,AKs,AQs")),
        stack=25,
        rake=0.05,
    )
    policy = Policy(game.names, symmetric_state(game, tcfr.DCFR()).averages)
    result, played = result_at(policy, line), cache(policy.at)
    plain.value = cache(plain.value)  # its recursion too

    arrivals = []
    for deal, chance in plain.chance_outcomes(plain.initial_state()):
        state = State(deal, plain.board)
        for token in line.replace("/", "").split():
            if plain.player(state) >= 0:
                chance *= policy.at(plain.player(state), plain.infoset(state))[token]
            elif token in "".join(deal):
                break
            state = plain.next_state(state, token)
        else:
            arrivals.append((state, chance))
    assert (result.line, result.pot) == (line, 10 + sum(arrivals[0][0].put_in))

    for player, own in enumerate(result.ranges):
        for combo, hand in enumerate(own.hands):
            states, chances = zip(*[a for a in arrivals if a[0].hands[player] == hand], strict=True)
            assert own.shares[combo] == pytest.approx(sum(chances) / sum(c for _, c in arrivals))
            equity = np.average([plain.equity(state) for state in states], weights=chances)
            assert own.equity[combo] == pytest.approx(abs(player - equity), abs=1e-12)
            actions = result.actions if player == result.player else ()
            for action, ev in zip((None, *actions), (own.ev, *result.action_ev), strict=False):
                after = [plain.next_state(state, action) if action else state for state in states]
                value = np.average([plain.value(s, played)[player] for s in after], weights=chances)
                assert math.isclose(ev[combo], value + states[0].put_in[player], abs_tol=1e-10)
