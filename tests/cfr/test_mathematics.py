"""Values, regrets and reach by name; the sequence form; and policies as arrays."""

import numpy as np
import pytest

import tcfr
from tcfr_games.holdem import result_at
from tests import recursive_rules
from tests.cfr.test_baselines import UnevenDice
from tests.cfr.test_own_rules import TURN
from tests.recursive_cfr import by_name


def rows_of(columns):
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def test_the_table_holds_the_textbooks_figures():
    rules = UnevenDice(sides=2)
    game = tcfr.load_game(rules)
    solution = tcfr.solve(game, "cfr+", iterations=5, dtype="float64")
    rows, totals = (
        iter(rows_of(tcfr.tabulate(game, solution))),
        by_name(game, solution.state.regrets),
    )

    def strategy(key, _):
        return np.array(list(solution.policy.at(*key).values()))

    for player in (0, 1):
        values, own, others = recursive_rules.feedback(rules, strategy, player)
        for key in ((player, infoset) for infoset in solution.policy.infosets(player)):
            for index, (action, share) in enumerate(solution.policy.at(*key).items()):
                expected = {
                    "player": player,
                    "infoset": key[1],
                    "action": action,
                    "strategy": share,
                }
                expected |= {"value": values[key][index], "cumulative_regret": totals[key][index]}
                expected |= {"regret": values[key][index] - values[key] @ strategy(key, 0)}
                expected |= {"own_reach": own[key], "others_reach": others[key]}
                assert next(rows) == pytest.approx(expected, abs=1e-12)
    assert next(rows, None) is None


@pytest.mark.parametrize("layout", ["cpu", pytest.param("gpu", marks=pytest.mark.slow)])
@pytest.mark.slow
def test_a_spots_table_agrees_with_its_results_by_line(layout, monkeypatch):
    monkeypatch.setenv("TCFR_LAYOUT", layout)
    spot = TURN | {"rake": "5%"}
    solution = tcfr.solve(spot, iterations=4, dtype="float64")
    rows = rows_of(tcfr.tabulate(spot, solution))
    first = [row for row in rows if "|" not in row["infoset"]]
    assert sum(row["others_reach"] * row["strategy"] for row in first) == pytest.approx(1)
    assert sum(row["value"] * row["strategy"] for row in first) == pytest.approx(solution.values[0])
    by_key = {(row["infoset"], row["action"]): row for row in rows}
    for line in ("x", "x x / Jd x", "x x / Jh"):
        result = result_at(solution, line)
        for index, hand in enumerate(result.ranges[result.player].hands):
            for action, evs in zip(result.actions, result.action_ev, strict=True):
                if (row := by_key.get((f"{hand} | {line}", action))) and row[
                    "others_reach"
                ] > 1e-12:
                    assert row["value"] / row["others_reach"] == pytest.approx(evs[index]), row


def test_the_sequence_form_gives_each_players_value():
    game = tcfr.load_game(UnevenDice(sides=2))
    solution, form = (
        tcfr.solve(game, "cfr+", iterations=5, dtype="float64"),
        tcfr.sequence_form(game),
    )
    columns = tcfr.tabulate(game, solution)
    plans = [
        np.r_[1, (columns["own_reach"] * columns["strategy"])[columns["player"] == p]]
        for p in (0, 1)
    ]
    for player, plan in enumerate(plans):
        assert plans[0] @ form.payoffs[player] @ plans[1] == pytest.approx(solution.values[player])
        np.testing.assert_allclose(
            form.constraints[player] @ plan, form.right_sides[player], atol=1e-12
        )
    named = [name for names in form.sequences for name in names[1:]]
    assert named == list(zip(columns["infoset"], columns["action"], strict=True))
    with pytest.raises(tcfr.GameError, match="two players"):
        tcfr.sequence_form("kuhn(3)")


@pytest.mark.parametrize(
    ("name", "key"), [("leduc", "Kh"), (TURN, "JhJd | x x / Th")], ids=["leduc", "turn"]
)
@pytest.mark.slow
def test_a_policy_goes_to_arrays_and_back(name, key):
    game = tcfr.load_game(name)
    solution = tcfr.solve(game, iterations=4, dtype="float64")
    strategy = tcfr.to_arrays(game, solution)
    graded = tcfr.strategy_values(game.arrays(), strategy)
    assert graded.gains.tolist() == pytest.approx(solution.gains, rel=1e-4)
    assert tcfr.to_policy(game, strategy).at(0, key) == pytest.approx(solution.policy.at(0, key))
    with pytest.raises(tcfr.PolicyError, match="has the shapes"):
        tcfr.to_policy("kuhn", strategy)
