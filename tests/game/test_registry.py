import pytest

import tcfr


def test_a_game_is_the_same_however_its_parameters_are_written():
    spellings = [
        tcfr.load_game("goofspiel(3, random)"),
        tcfr.load_game(" Goofspiel(cards=3, prizes='random') "),
        tcfr.load_game("goofspiel", cards=3, prizes="random"),
    ]
    assert len({game.content_hash for game in spellings}) == 1
    assert tcfr.load_game("goofspiel(3)").content_hash != spellings[0].content_hash


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("leduk", "Did you mean 'leduc'"),
        ("kuhn(player=3)", "Did you mean 'players'"),
        ("leduc(suits=3)", "no parameter 'suits'"),
        ("kuhn(1)", "from 2 to 10"),
        ("kuhn(2.5)", "whole number"),
        ("kuhn(2, 3)", "too many"),
        ("kuhn(players=2, players=3)", "each once"),
        ("kuhn(__import__('os'))", "Cannot read the parameters"),
        ("kuhn(3", "not a file, nor"),
        ("", "is empty"),
        ("goofspiel(prizes=up)", "'descending' or 'random'"),
        ("matrix", "missing a required argument"),
        ("matrix([[1, 2], [3]])", "all of one length"),
        ("matrix([[1, 2]], rows=[a, b])", "list of 1 names"),
        ("matrix([[1, 2]], columns=[a, a])", "same name"),
        ("openspiel:kuhn_pokr", "Did you mean 'kuhn_poker'"),
        ("openspiel:kuhn_poker(x=1)", "cannot load"),
        ("openspiel:pig", "no information-state strings"),
        ("openspiel:liars_dice_ir", "imperfect recall"),
        ("openspiel:negotiation", "samples its chance"),
    ],
)
def test_a_mistake_in_a_name_is_explained(name, message):
    with pytest.raises(tcfr.GameError, match=message):
        tcfr.load_game(name)


def test_a_game_loads_from_a_python_file(tmp_path):
    path = tmp_path / "mine.py"
    path.write_text("from tcfr_games.kuhn import Kuhn\ndef game(seats):\n    return Kuhn(seats)\n")
    assert tcfr.load_game(path, seats=3).num_players == 3
    path.write_text("def game(:\n")
    with pytest.raises(tcfr.GameError, match="SyntaxError"):
        tcfr.load_game(path)
