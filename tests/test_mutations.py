"""Whatever is done to a valid input, a parser gives a result or a `TcfrError`."""

import io
import random
import re
import time
from collections import Counter

import pytest

import tcfr
from tcfr.runs.config import read_config
from tcfr.runs.tasks import checked_tasks
from tcfr.runtime.hardware import find_hardware
from tcfr_games.holdem import parse_range
from tcfr_games.holdem.review.histories import hands_in
from tcfr_games.holdem.review.replay import replay
from tcfr_games.holdem.upi.session import serve
from tests.game_files import EFG, MATRIX, NFG_OUTCOMES, NFG_PAYOFFS
from tests.hand_histories import PHH, STARS

COUNT = 500
RANGE = "QQ+, A9s-A6s:0.5 [50]JTs,KJo[/50]; AhKh:25%, 10♠9♠"
ENDGAME = "-round 4\n-board 4s8hTc9h2s\n-pot 500\n-reach" + " 0.5" * 2652
TABLE = 'label,board,pot,ip_range,river.bet\nA,Kd8s5h3c2d,,,\nB,Td8s5h3c2d,50,"QQ,33",75%\n'
SPOT = """[game]
name = "holdem"
board = "Kd8s5h3c2d"
pot = 100
stack = 100
rake = 0.05
oop_range = "AA,JJ"
ip_range = "QQ"
river = { bet = "50%,a", raise = "3x" }
locks = [{ line = "x", hands = "QQ", strategy = { x = 1 } }]
[solver]
target = "0.1%"
"""
SWEEP = """[batch]
games = ["kuhn(players=2)", { name = "matrix", payoffs = [[1, 2], [3, 0]], weight = 2 }]
[solver]
gamma = { start = 3, end = 1, horizon = 10 }
iterations = 10
[sweep]
variant = ["dcfr", "cfr+"]
alpha = { min = 1, max = 2, log = true }
samples = 3
seed = 4
[run]
max_memory = "1GB"
cores = 1
"""
UPI = """set_board Kd8s5h3c2d
set_range OOP AA,JJ
set_range IP QQ
set_pot 0 0 100
set_eff_stack 100
set_rake 0.05 3
add_line 50 100
set_accuracy 0.01 fraction
build_tree
show_children r:0:b50
show_range IP r:0:b50:b100
lock_node r:0
show_strategy r:0:b50
calc_line_freq r:0:b50:c
"""
_PIECES = [*"\"'{}[](),;:=#%+-./\\\n\t\0 eE0٣²♠", "\ufeff", "[" * 2000, "9" * 5000]
_WORDS = ["0", "-1", "1e400", "1e-400", "nan", "inf", "true", '""', "[]", "{}", "[[1]]", "1/0"]
_WORDS += ["9" * 30, "9" * 400, '"x"', "2024-01-01", "{ a = 1 }", '["a", 1]', "1.5"]


def mutated(text, draw):
    for _ in range(draw.randint(1, 2)):
        kind, at = draw.randrange(6), draw.randrange(min(len(text), 600) + 1)
        words = list(re.finditer(r'"[^"\n]*"|\[[^][\n]*\]|\{[^{}\n]*\}|[\w.%/]+', text[:600]))
        if kind < 3 and words:
            word = draw.choice(words)
            new = draw.choice(_WORDS) if kind else draw.choice(words)[0]
            text = text[: word.start()] + new + text[word.end() :]
        elif kind == 3:
            text = text[:at] + draw.choice(_PIECES) + text[at:]
        elif kind == 4:
            text = text[:at] + text[at + draw.choice([1, 3, 20, 10**6]) :]
        else:
            lines = text.split("\n")
            lines.insert(draw.randrange(len(lines)), draw.choice(lines))
            text = "\n".join(lines)
    return text


def check_config(path):
    config = read_config(path, {})
    checked_tasks(config.sources(), config.settings, find_hardware())


def check_table(path):
    path.with_suffix(".toml").write_text(f'{SPOT}[batch]\ntable = "{path.name}"')
    check_config(path.with_suffix(".toml"))


def check_history(path):
    for hand in hands_in(path):
        replay(hand.read())


def check_payouts(path):
    tcfr.load_game("push_fold", stacks=[5, 9], other_stacks=[7], payouts=str(path), deck=12)


def check_commands(path):
    serve(path.read_text().split("\n"), output := io.StringIO())
    if "ERROR" in output.getvalue():
        raise tcfr.GameError(output.getvalue())


INPUTS = {
    "stars.txt": (STARS, check_history),
    "hand.phh": (PHH, check_history),
    "payouts.txt": ("$1000\n600.5\n400\n", check_payouts),
    "commands.txt": (UPI, check_commands),
    "range.txt": (RANGE, lambda path: parse_range(path.read_text())),
    "game.efg": (EFG, tcfr.load_game),
    "payoffs.nfg": (NFG_PAYOFFS, tcfr.load_game),
    "outcomes.nfg": (NFG_OUTCOMES, tcfr.load_game),
    "matrix.csv": (MATRIX, tcfr.load_game),
    "endgame.txt": (ENDGAME, tcfr.load_game),
    "table.csv": (TABLE, check_table),
    "spot.toml": (SPOT, check_config),
    "sweep.toml": (SWEEP, check_config),
}


@pytest.mark.filterwarnings("ignore::UserWarning:pokerkit")
@pytest.mark.filterwarnings("ignore:None of the sizes", "ignore:sweep.samples is")
@pytest.mark.parametrize("name", INPUTS)
def test_a_mutated_input_gives_a_result_or_a_tcfr_error(name, tmp_path):
    (valid, read), path = INPUTS[name], tmp_path / name
    outcomes = Counter()
    for seed in range(COUNT):
        path.write_text(mutated(valid, random.Random(seed)) if seed else valid)
        started = time.process_time()
        try:
            read(path)
            outcomes["read"] += 1
        except tcfr.TcfrError:
            assert seed
            outcomes["refused"] += 1
        assert time.process_time() - started < 20
    assert len(outcomes) == 2
