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
    ],
)
def test_forms_mean_what_they_spell_out(text, meaning):
    assert parse_range(text) == parse_range(meaning)


def test_no_small_weight_is_dropped():
    assert parse_range("AhKh:1e-05,2d2c:3.5e-14") == {"AhKh": 1e-5, "2d2c": 3.5e-14}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("AA:50", "'AA:50' has a weight above 1"),
        ("AA:150%", "above 100%"),
        ("AA:-1", "'AA:-1' has no weight"),
        ("AA:nan", "'AA:nan'"),
        ("AA,AX", "'AX' names no hands"),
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
