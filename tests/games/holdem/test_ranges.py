import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tcfr
from tcfr_games.holdem import parse_range


@pytest.mark.parametrize(
    ("text", "count"),
    [
        ("AK", 16),
        ("AKs", 4),
        ("AKo", 12),
        ("QQ", 6),
        ("AhKh", 1),
        ("AA:0.25,KK,72o:0.001", 24),
        ("AA:0", 0),
    ]
    + [(word, 1326) for word in ("full", "Random", "any", "100%")],
)
def test_an_item_has_its_combos(text, count):
    assert len(parse_range(text)) == count


@pytest.mark.parametrize(
    ("text", "meaning"),
    [
        ("QQ+", "QQ,KK,AA"),
        ("K9s+", "K9s,KTs,KJs,KQs"),
        ("T9s+", "T9s,JTs,QJs,KQs,AKs"),
        ("AKo+", "AKo"),
        ("QhJh+", "QhJh,KhQh,AhKh"),
        ("JJ-99", "JJ,TT,99"),
        ("99 \u2013 JJ", "JJ,TT,99"),
        ("A6s-A9s", "A9s,A8s,A7s,A6s"),
        ("AKs-AJs", "AKs,AQs,AJs"),
        ("98o-65o", "98o,87o,76o,65o"),
        ("J9-86", "J9,T8,97,86"),
        ("9ks+; ka", "K9s+,AK"),
        ("1010 a10S\n10h9h,,109o;", "TT,ATs,Th9h,T9o"),
        ("K♠A♥", "AhKs"),
        ("AA:.5, KK: 50%,QQ:5e-01 JJ : 50 %", "JJ+:0.5"),
        ("[50.0]JTs,KJo[/50.0],AA, [12,5] 22 [/12,5]", "JTs:0.5,KJo:0.5,AA,22:0.125"),
        ("AKs:0.5,AK,AhKh:0", "AKo,AsKs:0.5,AdKd:0.5,AcKc:0.5"),
        ("AA,AA,QQ+", "QQ+"),
        ("AA:0, 22", "22"),
        ("100:QQ+,AKs,50:JJ,AQs,2.5:22", "QQ+,AKs,JJ:0.5,AQs:0.5,22:0.025"),
        ("KK+, 75: AKs-AJs, 99", "KK+,AJs+:0.75,99:0.75"),
        ("QQ+,75:99,88", "QQ+,99:0.75,88:0.75"),
        ("100:AA,50:AhKh,AsKs", "AA,AhKh:0.5,AsKs:0.5"),
        ("Open{QQ+,50:JJ}", "QQ+,JJ:0.5"),
        ("55+ Ax KTs+", "55+,A2+,KTs+"),
        ("Qxs+ 4xo", "Q2s+,K2s+,A2s+,42o,43o"),
        ("19.0%, 55+ Ax", "55+,A2+"),
        ("KK\n1.0;900.0\n22\n0.25;-3.5E-4\nAKo\n0.0;0.0\n", "KK,22:0.25"),
    ],
)
def test_forms_mean_what_they_spell_out(text, meaning):
    assert parse_range(text) == parse_range(meaning)


def test_1326_weights_are_in_piosolvers_order(tmp_path):
    cards = [rank + suit for rank in "23456789TJQKA" for suit in "cdhs"]
    hands = [cards[high] + cards[low] for high in range(52) for low in range(high)]
    weights = np.random.default_rng(0).random(1326).round(3)
    expected = {hand: weight for hand, weight in zip(hands, weights, strict=True) if weight}
    (path := tmp_path / "oop.txt").write_text(" ".join(map(str, weights)), "utf-16")
    for form in (weights, weights.tolist(), path, str(path), path.read_text("utf-16")):
        assert parse_range(form) == expected


def test_no_small_weight_is_dropped():
    assert parse_range("AhKh:1e-05,2d2c:3.5e-14") == {"AhKh": 1e-5, "2d2c": 3.5e-14}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("AA:50", "'AA:50' has a weight above 1"),
        ("AA:150%", "above 100%"),
        ("AA:-1", "'AA:-1' has no weight"),
        ("AA:nan", "'AA:nan'"),
        ("AA,AY", "'AY' names no hands"),
        ("AAs", "'AAs'"),
        ("AhAh", "'AhAh'"),
        ("AKs-QJo", "'AKs-QJo'"),
        ("A9s-K7s", "'A9s-K7s'"),
        ("AA-A2", "'AA-A2'"),
        ("A2-AA", "'A2-AA'"),
        ("QQ,\u0410K", "'\u0410K' holds CYRILLIC CAPITAL LETTER A"),
        ("A\u212a", "KELVIN SIGN"),
        ("AK\u017f", "LONG S"),
        ("QQ-JJ:0.5,JJ-TT", "'QQ-JJ:0.5' and 'JJ-TT' give J.J. different weights"),
        ("AA:0,75,KK", "decimal comma"),
        ("[50]AA", "never closed"),
        ("[50]AA[/40]", "does not close"),
        ("[50]AA:0.5[/50]", "a weight of its own"),
        ("AA:1e-400", "too small"),
        ("50:AA,KK:0.5", "has its weight last"),
        ("AA,22:33", "22:33% for the hand 22, or 33:22%"),
        ("a{AA} b{KK}", "2 ranges in braces"),
        ("50.0%, AA", "holds 0.5% of all hands"),
        ("AA\n1.0;9.0\nKK", "'KK' does not fit MonkerSolver"),
        ("AAKK\n1.0;9.0", "Omaha"),
        ("0 1 " * 600, "has 1,200 numbers"),
        ([0.5] * 1325 + [50], "the weight of AsAh is 50"),
        ("ranges/none.txt", "none.txt"),
    ],
)
def test_a_mistake_is_named(text, message):
    with pytest.raises(tcfr.GameError, match=message):
        parse_range(text)


PIECES = [
    "AA",
    "AKs",
    "T9o",
    "AhKh",
    "10",
    "+",
    "-",
    ":",
    "0.5",
    "%",
    ",",
    " ",
    "[50]",
    "[/50]",
    "[",
    "e",
    "♠",
    "full",
]


@given(st.lists(st.sampled_from(PIECES) | st.characters(), max_size=8).map("".join))
def test_any_text_gives_weights_or_a_game_error(text):
    try:
        weights = parse_range(text)
    except tcfr.GameError:
        return
    assert all(0 < weight <= 1 for weight in weights.values())
