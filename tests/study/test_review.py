"""Hand histories, and the reviews of hands whose EVs are known by arithmetic."""

import csv
from pathlib import Path

import pytest

import tcfr
from tcfr_games.holdem import review_hands
from tcfr_games.holdem.review.histories import HistoryError, hands_in
from tcfr_games.holdem.review.replay import replay
from tests.hand_histories import PHH, STARS

RANGES = {"oop_range": "AcAd", "ip_range": "QQ"}
TOURNAMENT = """PokerStars Hand #7: Tournament #9, $5+$1 USD Hold'em No Limit - Level X (500/1,000)
Table '9 1' 9-max Seat #3 is the button
Seat 3: A (21,100 in chips, $5 bounty)
Seat 7: B (40,100 in chips, $7.50 bounty) is sitting out
A: posts the ante 100
B: posts the ante 100
A: posts small blind 500
B: posts big blind 1,000
*** HOLE CARDS ***
Dealt to A [7h 7s]
A: calls 500
B: raises 2,000 to 3,000
A: calls 2,000
*** FLOP *** [Kd 8s 5h]
B: bets 2,050
A: raises 2,050 to 4,100
B: folds
*** SUMMARY ***
Total pot 10,300 | Rake 0
"""


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tcfr_games.holdem.review.reviews.cache_folder", lambda name: Path(name))


def saved(text, name="hands.txt", encoding="utf-8"):
    Path(name).write_bytes(text.encode(encoding))
    return Path(name)


def hand_of(path):
    (text,) = hands_in(path)
    return replay(text.read())


def test_both_formats_give_the_same_hand_in_big_blinds():
    stars, phh = hand_of(saved(STARS)), hand_of(saved(PHH, "hand.phh"))
    assert stars[2:6] == phh[2:6]
    assert [player[:3] for player in stars.players] == [("=BB", "BB", 28), ("Hero", "BTN", 6)]
    assert (stars.hero, stars.pot, stars.other_stacks) == ("Hero", 4.5, [1200])
    assert [street.moves for street in stars.streets] == [["x", "x"], ["x", "x"], [20, "c"]]
    assert hand_of(saved(STARS.replace("\n", " \r\n"), encoding="utf-16")) == stars


def test_a_tournaments_antes_and_thousands_are_read():
    hand = hand_of(saved(TOURNAMENT))
    assert [player[:3] for player in hand.players] == [("B", "BB", 37), ("A", "BTN", 18)]
    assert (hand.pot, hand.streets[0].moves) == (6.2, [2.05, 4.1, "f"])
    assert [move.words() for move in hand.preflop] == ["BTN limp", "BB open", "BTN call"]


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        (STARS.replace("Hero: checks\n*** T", "*** T"), 16, "it is the turn of Hero"),
        (STARS.replace("bets $20", "bets $2O"), 21, "cannot be read"),
        (STARS.replace("$16.50 |", "$17.50 |"), 28, "The pot is 17.50"),
        (STARS.replace("calls $1", "calls $9"), 12, "9 is put in, where 1(.00)? is to be called"),
        (STARS.replace("[3c]", "[Qh]"), 1, "deals Qh twice"),
        (STARS.partition("Hero: calls")[0], 21, "ends before the hand is over"),
        (STARS.replace("Hold'em No", "Omaha Pot"), 1, "not no-limit hold'em"),
        (STARS.replace("($8 in", "(eight in"), 1, "'Hero' has no seat"),
        (PHH.replace('"p1 f", ', ""), 8, "it is the turn of p1"),
        (PHH.replace("min_bet = 100", "min_bet = = 100"), 4, "not valid TOML"),
        (PHH.replace("cbr 2000", "cbr 20"), 11, "not legal"),
        (PHH.replace("120050", "inf"), 1, "stack is not known"),
    ],
    ids=lambda value: "" if "\n" in str(value) else value,
)
def test_a_faulty_history_is_refused_at_its_line(text, line, cause):
    with pytest.raises(HistoryError, match=cause) as refused:
        hand_of(saved(text))
    assert refused.value.line + 1 == line


@pytest.mark.slow
def test_a_call_that_cannot_win_loses_the_call_and_a_file_is_ranked_and_resumed(
    command, monkeypatch
):
    folded = STARS.replace("#101", "#102").partition("Hero: calls")[0] + "Hero: folds\n"
    broken = STARS.replace("#101", "#103").replace("=BB: calls $1\n", "")
    saved(folded + broken + STARS + STARS)
    arguments = "review", "hands.txt", "--oop=AcAd", "--ip=QQ", "--out=out", "--sizes=none"
    status, output, _ = command(*arguments)
    assert status == 0
    assert "EV loss: 6.00 in 2 hands" in output
    assert "hands.txt, line 34, hand 103: The action 'd db Kd8s5h' is not legal" in output
    assert "It repeats the hand at hands.txt, line 50" in output
    worst, *others = csv.DictReader(Path("out/decisions.csv").read_text().splitlines())
    assert [worst[key] for key in ("hand", "street", "action", "best")] == [
        "101",
        "river",
        "c",
        "f",
    ]
    assert [float(row["ev_loss"]) for row in (worst, *others)] == pytest.approx([6] + [0] * 5)
    monkeypatch.setattr("tcfr_games.holdem.review.grading.solve", None)
    assert command(*arguments)[1] == output


@pytest.mark.slow
def test_a_hand_outside_its_range_is_valued_and_played_sizes_replace_those_near_them():
    path = saved(TOURNAMENT.replace("[7h 7s]", "[8h 8d]").replace("21,100", "9,100"))
    Path("ranges").mkdir()
    (
        saved("AA", "ranges/BB_vs_SB_limp_raise.txt"),
        saved("QQ", "ranges/SB_limp_BB_raise_SB_call.txt"),
    )
    (hand,) = review_hands(path, oop_range="AcAd", ranges="ranges", target="0.1%").hands
    bet, raised, _ = hand.decisions
    assert (bet.actions, bet.action_ev) == (["x", "b2.05"], [])
    # Aces have two outs, and runner-runner draws lose to a full house, so they always pay it off.
    wins = 1 - (2 * 43 + 1 - 2) / (45 * 44 / 2)
    assert max(raised.action_ev) == pytest.approx(wins * (6.2 + 12) - 6, abs=0.3)
    assert raised.action_ev[0] == 0


def test_a_hand_with_an_unknown_first_line_is_listed_and_spoils_no_other():
    foreign = STARS.replace("PokerStars Hand #101:", "Mano 7:")
    first, good, last = hands_in(saved(f"{foreign}\n{STARS}\n\n{foreign}"))
    assert replay(good.read()).hero == "Hero"
    assert (first.line, good.line, last.line) == (1, 30, 60)
    with pytest.raises(HistoryError, match="does not begin as a hand"):
        last.read()


@pytest.mark.slow
def test_rake_and_prizes_count_and_so_does_a_fold_with_nothing_to_call():
    folded = STARS.partition("*** TURN")[0].replace("Hero: checks", "Hero: folds")
    keys = {"oop_range": "2c2h", "ip_range": "KhKs", "sizes": "none"}
    raked = review_hands(saved(folded.replace("Qh Qs", "Kh Ks")), rake="10%", **keys)
    assert raked.hands[0].ev_loss == pytest.approx(4.5 * 0.9 * (1 - 1 / 990), abs=1e-4)
    (hand,) = review_hands(saved(STARS), payouts=[1], sizes="none", **RANGES).hands
    assert hand.ev_loss == pytest.approx(6 / 1238.5, rel=1e-3)


def test_a_fault_in_the_options_is_not_blamed_on_the_hands():
    path = saved(STARS)
    with pytest.raises(tcfr.GameError, match="needs preflop ranges"):
        review_hands(path)
    with pytest.raises(tcfr.GameError, match="sizes must name a set"):
        review_hands(path, sizes="big", **RANGES)
    with pytest.raises(tcfr.ConfigError, match="comes from each hand"):
        review_hands(path, pot=3, **RANGES)
    saved("mine", "decisions.csv")
    with pytest.raises(tcfr.RunError, match="that no review wrote"):
        review_hands(path, out=".", **RANGES)
    assert (
        review_hands(path, hero="S: B", **RANGES).skipped[0].reason == "S: B does not see the flop."
    )
