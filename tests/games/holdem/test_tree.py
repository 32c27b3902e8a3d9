import pytest

import tcfr
from tcfr_games.holdem.betting.lines import write_line

RIVER, TURN, FLOP = "Kd8s5h3c2d", "Kd8s5h3c", "Kd8s5h"
BASE = {"board": RIVER, "pot": 100, "stack": 1000, "oop_range": "AA,JJ", "ip_range": "QQ"}


def actions(line, **parameters):
    spot = tcfr.load_game("holdem", **BASE | parameters).names
    return " ".join(spot.tree.actions(spot.find(line)[0]))


@pytest.mark.parametrize(
    ("line", "parameters", "expected"),
    [
        ("b270", {"pot": 1000, "stack": 500, "river": {"bet": "27%", "raise": "3x"}}, "f c a500"),
        ("", {"pot": 50, "river": {"bet": "1%,3%,29%,57%"}}, "x b1 b2 b15 b29"),  # halves go up
        ("", {"river": {"bet": "0.1%, 7c, 7%, ALL-IN, 5000%"}}, "x b1 b7 a1000"),
        (
            "b50",
            {"river": {"bet": "50%", "raise": ["1.1x", "2.45x", "100%", "60c"]}},
            "f c r100 r110 r123 r250",
        ),
        ("b50 r250", {"river": {"bet": "50%", "raise": "1c,100%"}}, "f c r450 r850"),
        ("", {"river": {"bet": "1%"}, "min_bet": 20}, "x b20"),
        ("", {"board": FLOP, "stack": 1300, "flop": {"bet": "e,2e,1e"}}, "x b100 b210 a1300"),
        ("b100", {"stack": 1300, "river": {"bet": "100%", "raise": "2e"}}, "f c r400"),
        ("", {"board": FLOP, "stack": 1300, "flop": {"bet": "e120,2e120,ai"}}, "x b100 b120 a1300"),
        ("b10", {"river": {"bet": "10%", "raise": "2x", "cap": 2}}, "f c a1000"),
        ("b10 r20", {"river": {"bet": "10%", "raise": "2x", "after_raise": "3x"}}, "f c r60"),
        (
            "",
            {"river": {"bet": "490%,500%"}, "all_in_threshold": 0.6, "wagered": 250},
            "x b490 a1000",
        ),
        ("a", {"river": {"bet": "a", "raise": "a"}}, "f c"),
        ("x", {"river": {"oop_bet": "a"}}, "x"),
        ("x", {"river": {"bet": "a", "ip_bet": "10%"}}, "x b10"),
        ("b10 r20", {"river": {"bet": "10%", "raise": "2x"}, "max_raises": 1}, "f c"),
        ("b10 r20", {"river": {"bet": "10%", "raise": "2x", "reraise": "a"}}, "f c a1000"),
        ("", {"river": {"bet": "590%,600%"}, "all_in_threshold": "60%"}, "x b590 a1000"),
        ("", {"river": {"bet": "50%"}, "add_all_in": 10}, "x b50 a1000"),
        ("", {"river": {"bet": "50%"}, "add_all_in": "999%"}, "x b50"),
        ("", {"stack": 0, "river": {"bet": "50%"}}, "x"),
    ],
)
def test_wagers_come_to_their_totals(line, parameters, expected):
    assert actions(line, **parameters) == expected


def test_the_donk_list_holds_only_where_oop_called():
    sizes = {
        "board": TURN,
        "turn": {"bet": "50%", "raise": "3x"},
        "river": {"bet": "50%", "donk": "10%"},
    }
    assert actions("x b50 c / 2d", **sizes) == "x b20"
    assert actions("b50 r150 c / 2d", **sizes) == "x b40"
    assert actions("b50 c / 2d", **sizes) == actions("x b50 c / 2d x", **sizes) == "x b100"
    assert actions("x x / 2d", **sizes) == "x b50"


def test_lines_are_read_loosely_and_written_one_way():
    spot = tcfr.load_game(
        "holdem", **BASE | {"board": TURN, "turn": {"bet": "50%"}, "river": {"bet": "a"}}
    ).names
    for text in ("x b50 c / Tc a950", "check, B50, call 10♣ a", "x b50 c/tc b950"):
        assert write_line(spot.tree, *spot.find(text)) == "x b50 c / Tc a950"
    faults = {
        "x b51": "after 'x' the actions are x, b50, not 'b51'",
        "x b50 c": "a card falls",
        "x b50 c / x": "must name each card",
        "x b50 c / Kd": "Kd cannot fall",
        "x b50 f x": "the hand is over",
        "x b50 f": "the betting is over",
    }
    for text, message in faults.items():
        with pytest.raises(tcfr.PolicyError, match=message):
            spot.find(text)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"board": "Kd8sKd"}, "Kd is repeated"),
        ({"board": "Kd8s"}, "3, 4 or 5 cards"),
        ({"board": "Kd8s5x"}, "'5x' is not a card"),
        ({"deck": 20}, "the deck has no 2d"),
        ({"pot": 0}, "pot must be a number from 1 to"),
        ({"stack": 10.5, "chip": 1}, "stack must be .* in steps of 1"),
        ({"ip_range": "KdQd"}, "ip_range leaves no possible deal"),
        ({"ip_range": ""}, "it is empty"),
        ({"oop_range": "AhAs", "ip_range": "AhQh"}, "no possible deal"),
        ({"river": {"bet": "50"}}, r"river\.bet: '50' is not a size"),
        ({"river": {"bet": 0.5}}, "is not a size"),
        ({"river": {"bet": "2x"}}, "only a raise"),
        ({"river": {"bets": "a"}}, "Did you mean 'bet'"),
        ({"river": "50%"}, "river must be a table"),
        ({"rake": 5}, "rake must be a number from 0 to 1"),
        ({"rake_cap": -1}, "rake_cap"),
        ({"oop_rnge": "AA"}, "Did you mean 'oop_range'"),
        ({"locks": [{"line": "b7", "strategy": "c"}]}, "Lock 1: There is no decision"),
        ({"locks": [{"line": "", "strategy": {"x": 0.5}}]}, r"sums to 0\.5"),
        (
            {"locks": [{"line": "", "strategy": "x", "hands": "QQ"}]},
            "OOP acts there, and cannot hold QQ",
        ),
    ],
)
def test_a_wrong_parameter_is_named(parameters, message):
    with pytest.raises(tcfr.GameError, match=message):
        tcfr.load_game("holdem", **BASE | {"sizes": "none"} | parameters)


def test_a_tree_or_a_spot_too_large_is_refused_with_what_to_cut(monkeypatch):
    monkeypatch.setattr("tcfr_games.holdem.betting.tree.MAX_NODES", 30_000)
    with pytest.raises(tcfr.TooLargeError, match=r"30,000 nodes.*max_raises"):
        tcfr.load_game(
            "holdem", **BASE | {"stack": 10**9, "river": {"bet": "1c", "raise": "1c,2c"}}
        )
    sizes = {"bet": "25%,50%,100%", "raise": "50%,a"}
    streets = {
        "flop": sizes,
        "turn": sizes,
        "river": sizes,
        "oop_range": "full",
        "ip_range": "full",
    }
    with pytest.raises(tcfr.TooLargeError, match=r"needs [\d.]+ GB .* fewer bet"):
        tcfr.solve({"name": "holdem"} | BASE | streets | {"board": FLOP}, max_memory="2GB")


_RIVER = {"name": "holdem", "board": "Kd8s5h3c2d", "pot": 100, "stack": 300}
_RIVER |= {"oop_range": "AA,JJ", "ip_range": "QQ", "river": {"bet": "50%"}}


def test_the_linear_showdown_gives_way_where_it_would_lose_digits():
    blocking = _RIVER | {"oop_range": "AsAh,JJ:1e-9", "ip_range": "AsAd", "river": {}}
    solution = tcfr.solve(blocking | {"showdown": "linear"}, iterations=1, kernel="jax")
    assert solution.values == pytest.approx((0, 100), abs=1e-4)  # only JJ is ever dealt


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"locks": [{"line": "", "strategy": action} for action in ("x", "b50")]}, "Locks 1 and 2"),
        ({"river": {}, "turn": {"bet": "50%"}}, "None of the sizes applies"),
        ({"river": {"raise": "3x"}}, "None of the sizes applies"),
        (
            {"board": TURN, "flop": {"bet": "50%"}},
            "flop has sizes, but the spot starts on the turn",
        ),
        ({"rake": 1}, 'Write "1%" or "100%"'),
        ({"add_all_in": 100}, 'Write "100%" or "10000%"'),
        ({"convention": "gto+"}, "convention must be"),
        ({"oop_range": "AA 100%"}, "follows a colon"),
        ({"oop_range": "AsAh,JJ:1e-60", "ip_range": "AsAd,QQ:1e-60"}, "smallest weights"),
    ],
)
def test_a_spot_that_is_ambiguous_or_out_of_range_is_refused(changes, message):
    with pytest.raises(tcfr.GameError, match=message):
        tcfr.solve(_RIVER | changes)


def test_a_weight_in_a_dict_is_for_every_item_of_its_key():
    weights = tcfr.load_game(_RIVER, oop_range={"AA,JJ": 0.5}).names.ranges[0]
    assert weights.tolist() == [0.5] * 12
