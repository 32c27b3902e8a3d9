"""PioSOLVER's tree configs and TexasSolver's command files."""

import json
import tomllib
from pathlib import Path

import pytest

import tcfr
from tests.study.spots import lines_of

PIO = """#TreeBuilding#V2
#Range0#AA,KK:0.5,AKs
#Range1#QQ,JJ,AQs:0.25
#Board#Td 9d 6h Qc
#Pot#100
#EffectiveStacks#900
#AllinThreshold#67
#AddAllinOnlyIfLessThanThisTimesThePot#250
#MinimumBetsize#0
#CapEnabled#False
#Cap#3
#ICM.Payouts#50\\n30
#RemovedLines#
#TurnConfig.BetSize#33 75
#TurnConfig.RaiseSize#2.5x
#TurnConfigIP.BetSize#50
#TurnConfigIP.RaiseSize#60
#TurnConfigIP.Dont3bet#True
#RiverConfig.BetSize#50,100
#RiverConfig.DonkBetSize#
#RiverConfig.AddAllin#True
#RiverConfigIP.BetSize#70
#RiverConfigIP.RaiseSize#a
#Rake.Enabled#True
#Rake.Fraction#0.05
#Rake.Cap#30
"""
TEXAS = """set_pot 5.5
set_effective_stack 97.5
set_board Td,9d,6h,Qc
set_range_oop AA,KK:0.5,AKs
set_range_ip QQ,JJ,AQs:0.25
set_bet_sizes oop,turn,bet,33,75
set_bet_sizes ip,turn,raise,60
set_bet_sizes oop,river,donk,25
set_bet_sizes ip,river,bet,70
set_bet_sizes ip,river,allin
set_allin_threshold 0.8
build_tree
set_thread_num 6
set_accuracy 0.5
set_max_iteration 7
start_solve
dump_result output.json
"""
RANGES = {"board": "Td9d6hQc", "oop_range": "AA,KK:0.5,AKs", "ip_range": "QQ,JJ,AQs:0.25"}


@pytest.fixture
def saved(tmp_path):
    def save(text, encoding="utf-8"):
        (tmp_path / "tree.txt").write_bytes(text.encode(encoding))
        return tmp_path / "tree.txt"

    return save


def test_a_pio_config_gives_the_tree_that_it_describes(saved):
    path = saved(PIO.replace("\n", "\r\n"), "utf-16")
    spot, lines = tcfr.load_game(path).names, lines_of(path)
    for line, actions in {
        "": "x b33 b75",
        "x b50": "f c r125",
        "x b50 r125": "f c",  # IP makes no third wager
        "b33 r133 r283": "f c a900",  # but a fourth, past the threshold
        "x x / 2c": "x b50 b100",
        "b75 r225 c / 2c": "x",  # OOP called, and has no donk size
        "x b50 r125 c / 2c": "x b175 b350 a775",
        "x x / 2c b50": "f c a900",
    }.items():
        assert " ".join(spot.tree.actions(spot.find(line)[0])) == actions
    assert (spot.pot, spot.stack, spot.rake, spot.rake_cap) == (100, 900, 0.05, 30)
    assert lines_of(saved(PIO + "#ForceOOPBet#True")) == {n for n in lines if n[:1] != "x"}
    assert {"b33", "x x"}.isdisjoint(lines_of(saved(PIO + "#ForceIPBet#True")))
    merged = PIO + "#MergeSimilarBets#True\n#MergeSimilarBetsThreshold#35"
    assert tcfr.load_game(saved(merged)).names.tree.actions(0) == ["x", "b75"]


def test_a_texassolver_file_gives_its_game_and_its_goal(saved):
    keys = {"pot": 5.5, "stack": 97.5, "all_in_threshold": 0.8, "convention": "texassolver"}
    keys |= RANGES
    keys |= {"turn": {"oop_bet": "33%,75%", "ip_raise": "60%"}}
    keys |= {"river": {"donk": "25%", "ip_bet": "70%,a", "ip_raise": "a"}}
    solution = tcfr.solve(saved(TEXAS))
    assert solution.game_hash == tcfr.load_game("holdem", **keys).content_hash
    assert (solution.iterations, solution.config["solver"]["target"]) == (7, "0.5%")
    assert tcfr.solve(saved(TEXAS), iterations=9).iterations == 9


@pytest.mark.parametrize("text", [PIO, TEXAS], ids=["pio", "texas"])
def test_either_is_exported_as_a_config_of_the_same_game(text, saved, command):
    assert command("export", saved(text), "--out", "tree.toml") == (0, "", "")
    found = json.loads(command("info", "tree.toml", "--json")[1])
    assert found["game_hash"] == tcfr.load_game(saved(text)).content_hash
    assert tomllib.loads(Path("tree.toml").read_text())["game"]["oop_range"] == RANGES["oop_range"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (PIO.replace("CapEnabled#False", "CapEnabled#True"), "line 10: CapEnabled is switched on"),
        (PIO.replace("RemovedLines#", "RemovedLines#Bet 75"), "RemovedLines .* save the tree"),
        (PIO + "#RemovedLines_2#Check, Bet 75", "RemovedLines_2: .* has no 'bet 75'"),
        (PIO + "#ExtraLines_2#Raise 75", "ExtraLines_2: .* has no 'raise 75'"),
        (PIO + "#UseUnifiedRaiseAfterRaise#True", "UnifiedRaiseAfterRaise is empty"),
        (PIO.replace("Rake.Cap#30", "Rake.Cap#0"), "no rake or no cap"),
        (PIO + "set_pot 0 0 90", "line 27: set_pot disagrees with Pot"),
        (PIO + "set_range OOP " + "1 " * 1326, "set_range disagrees with Range0"),
        (PIO + "set_pot 5 10 100", "cannot honour 'set_pot 5 10 100'"),
        (PIO + "set_icm OOP 1 2", "cannot honour 'set_icm"),
        (PIO + "add_line 50 20", "20 is under the 50"),
        (PIO + "go\nset_board AsKsQs", "second solve"),
        (PIO + "#ICM.Enabled#True", "ICM.Enabled is on, but ICM.Stacks is missing"),
        (PIO + "#UseUnifiedBetAfterRaise#True", "UseUnifiedBetAfterRaise is switched on"),
        (PIO + "#RiverConfig.Dont3bet#True", "RiverConfig.Dont3bet is switched on"),
        (PIO + "#Flop-Config.Foo#True", "Flop-Config.Foo is switched on"),
        (PIO + "#Rake.Foo#True", "Rake.Foo is switched on"),
        (PIO + "#RiverConfig.BetSize 100", "is not a #Key#value"),
        (PIO.replace("#Rake.Enabled#True", ""), "Rake.Enabled is missing"),
        (PIO + "#Type#Limit", "Type must be NoLimit"),
        (PIO + "#Pot#200", "Pot is set twice"),
        (PIO + "my notes", "line 27: 'my notes' is not a #Key#value"),
        (PIO.replace("#Pot#100", "#Pot#1,000"), "Pot is in doubt"),
        (PIO.replace("Fraction#0.05", "Fraction#5%%"), "Rake.Fraction must be a number"),
        (PIO.replace("#Board#Td 9d 6h Qc", ""), "board"),
        (PIO.replace("#33 75", "#33 2g75"), "'2g75' is not a size"),
        (TEXAS.replace("start_solve", "set_pot 7"), "line 16: set_pot comes after build_tree"),
        (TEXAS.replace("build_tree", "set_pot 7"), "set_pot comes after set_effective_stack"),
        (TEXAS.replace("set_pot 5.5", "set_pot 2"), "takes a pot of 1 or 2 for the blinds"),
        ("set_rake 5\n" + TEXAS, "line 1: tcfr cannot honour set_rake"),
        (TEXAS + "set_pot 7", "second solve"),
        (TEXAS.replace("ip,river,bet", "ip,rvr,bet"), "line 9: set_bet_sizes reads"),
        (" \n", "tree.txt is empty"),
    ],
    ids=lambda value: "" if "\n" in value else value,
)
def test_what_cannot_be_honoured_is_refused_by_name(text, cause, saved):
    with pytest.raises(tcfr.GameError, match=cause):
        tcfr.load_game(saved(text))
