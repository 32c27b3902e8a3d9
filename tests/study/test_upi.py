"""UPI on a polar river, whose equilibrium is known."""

import io
import subprocess
import sys

import numpy as np
import pytest

import tcfr
from tcfr_games.holdem.upi.session import serve

CARDS = [rank + suit for rank in "23456789TJQKA" for suit in "cdhs"]
ORDER = [high + low for place, high in enumerate(CARDS) for low in CARDS[:place]]
RIVER = ["set_board Kd 8s 5h 3c 2d", "set_pot 0 0 100", "set_eff_stack 100", "add_line 100 100"]
RIVER += ["set_range OOP " + " ".join(str(int(h[0] == h[2] and h[0] in "AJ")) for h in ORDER)]
RIVER += ["set_range IP QQ", "build_tree"]
SOLVE = ["set_accuracy 0.0001 fraction", "go", "wait_for_solver"]


def replies(*commands):
    """Each command's lines, by the command. A repeated one has its last reply."""
    serve(["set_end_string END", *commands], output := io.StringIO())
    lines = (line for line in output.getvalue().split("\n") if not line.startswith("SOLVER"))
    blocks = "\n".join(lines).split("END\n")[1:-1]
    return {command: block.splitlines() for command, block in zip(commands, blocks, strict=True)}


def of_hand(row, hand):
    return float(row.split()[ORDER.index(hand)])


def test_a_tree_is_built_and_navigated_as_in_pio():
    turn = [RIVER[0].removesuffix(" 2d"), *RIVER[1:3], "add_line 0 30 30 100", *RIVER[4:]]
    asked = "show_children r:0:c:b30", "show_node r:0:c:b30:c:2d:b100", "show_all_lines"
    said = replies(*turn, *asked, "show_hand_order", "show_strategy r:0:c", "show_node r:0:c:c")
    assert said["build_tree"] == ["build_tree ok!"]
    assert said["show_hand_order"][0].split() == ORDER
    assert said[asked[0]][:6] == [
        *("child 0:", "r:0:c:b30:c", "SPLIT_NODE", "Kd 8s 5h 3c", "30 30 100", "48 children")
    ]
    assert said[asked[1]][1:5] == ["IP_DEC", "Kd 8s 5h 3c 2d", "100 30 100", "2 children"]
    assert {"r", "r:0", "r:0:c:b30:c:b100:f", "r:0:c:c:c:c"} < {*said["show_all_lines"]}
    assert [of_hand(row, "QsQh") for row in said["show_strategy r:0:c"]] == [0.5, 0.5]


def test_a_solve_has_the_known_strategy_evs_and_equities_and_is_saved(tmp_path):
    path, (ev, equity) = (
        tmp_path / "my tree.cfr",
        ("calc_ev OOP r:0:b100", "calc_eq_node IP r:0:b100"),
    )
    asked = "show_strategy r:0", "calc_results", "show_range OOP r:0:b100", ev, equity
    save = [f'dump_tree "{path}"', "add_info_line #Pot#100", f'dump_tree "{path}" no_rivers']
    said = replies(*RIVER, *SOLVE, *asked, *save, "calc_line_freq r:0:b100:c")
    bets = said["show_strategy r:0"][0]
    assert [of_hand(bets, "AsAh"), of_hand(bets, "JsJh")] == pytest.approx([1, 0.5], abs=0.01)
    results = dict(line.split(": ") for line in said["calc_results"])
    assert float(results["EV OOP"]) == pytest.approx(75, abs=0.02)
    assert float(results["Exploitable for"]) <= 0.01
    assert of_hand(said[ev][0], "AsAh") == pytest.approx(150, abs=1)  # less the 100 that it bet
    assert of_hand(said[ev][1], "AsAh") == pytest.approx(6, abs=0.01)
    assert float(said[equity][2]) == pytest.approx(1 / 3, abs=0.01)
    assert float(said["calc_line_freq r:0:b100:c"][0]) == pytest.approx(0.375, abs=0.01)
    again = replies(f'load_tree "{path}"', *asked, "show_tree_info", *SOLVE)
    assert [again[command] for command in asked[2:]] == [said[command] for command in asked[2:]]
    assert again["show_tree_info"] == ["#Pot#100"]
    assert tcfr.load(path).values[0] == pytest.approx(75, abs=0.02)


def test_a_set_strategy_counts_at_once_and_a_lock_keeps_it():
    never_calls = "set_strategy r:0:b100 " + " ".join(["0"] * 1326 + ["1"] * 1326)
    ev, lock = "calc_ev OOP r:0:b100", "lock_node r:0:b100"
    said = replies(
        *RIVER, *SOLVE, never_calls, ev, lock, *SOLVE, "calc_results", "show_node r:0:b100"
    )
    assert of_hand(said[ev][0], "JsJh") == pytest.approx(100)
    assert float(said["calc_results"][1].split()[-1]) == pytest.approx(100, abs=0.03)
    assert "LOCKED" in said["show_node r:0:b100"][-1]
    assert "Use go first" in replies(*RIVER, *SOLVE, lock, "dump_tree x")["dump_tree x"][0]
    freed = replies(*RIVER, never_calls, lock, "un" + lock, *SOLVE, "calc_results")
    assert float(freed["calc_results"][1].split()[-1]) == pytest.approx(75, abs=0.02)


def test_solves_continue_each_other_and_an_endless_one_can_be_read_and_stopped():
    steps = ["go 10 steps", "wait_for_solver"]
    twice = replies(*RIVER, *steps, *steps, "show_strategy r:0")
    once = replies(*RIVER, "go 20 steps", "wait_for_solver", "show_strategy r:0")
    assert twice["show_strategy r:0"] == once["show_strategy r:0"]
    said = replies(*RIVER, "go", "calc_results", "stop")
    assert np.isfinite(float(said["calc_results"][-1].split()[-1]))


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("calc_magic r:0", "calc_magic: tcfr does not have this command"),
        ("_say hello", "does not have this command"),
        ("show_node r:0:b70", "the actions are x, a100"),
        ("show_node", "It takes node_id"),
        ("show_strategy r:0:c:c", "Nobody is to act"),
        ("set_strategy r:0 1 0", "needs 2,652 numbers"),
        ("set_board KdKd2c", "Kd"),
        ("go 5 years", "seconds or steps"),
        ("dump_tree x.cfr", "Use go first"),
        (f'load_tree "{__file__}"', "PioSOLVER's own saves cannot be read"),
    ],
    ids=lambda value: value[:12],
)
def test_a_bad_command_gets_an_error_with_its_line_and_the_rest_go_on(command, cause):
    said = replies(*RIVER, command, "show_effective_stack")
    assert said[command][0].startswith("ERROR: line 9: ")
    assert cause in said[command][0]
    assert said["show_effective_stack"] == ["100"]


@pytest.mark.slow
def test_the_command_runs_a_script_and_saves_over_nothing_else(tmp_path):
    (tmp_path / "notes").mkdir()
    script = ["skip_if_done a.cfr next", *RIVER, *SOLVE, "dump_tree a.cfr", "dump_tree notes"]
    script += [
        "stdoutredi_append log.txt",
        "calc_results",
        "stdoutback",
        "LABEL: next",
        "echo done",
    ]
    (tmp_path / "script.txt").write_text("\r\n".join(script))
    command, given = [sys.executable, "-m", "tcfr", "upi"], "load_script script.txt\n" * 2
    output = subprocess.check_output(command, input=given, text=True, cwd=tmp_path)
    assert "ERROR: script.txt, line 13: dump_tree: notes is there already" in output
    assert [output.count(text) for text in ("done\nload", "stopped (required accuracy")] == [2, 1]
    assert (tmp_path / "log.txt").read_text().count("EV OOP") == 1
