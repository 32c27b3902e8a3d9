"""ICM in spots, against every order of finishing, a closed form, and every deal."""

import json
from functools import cache

import numpy as np
import pytest
from phevaluator import evaluate_cards

import tcfr
from tcfr_games.holdem import parse_range, report, result_at, spot_at
from tcfr_games.holdem.tournament import Tournament, parse_amounts
from tests import plain_icm

PAYOUTS, OTHERS, BOUNTIES = [50, 30, 20], [70, 15], [4, 9]
FIELD = {"payouts": PAYOUTS, "other_stacks": OTHERS, "bounties": BOUNTIES}
# Many hands tie, some are in both ranges, and OOP can be knocked out.
TURN = {"name": "holdem", "board": "AsKdQh9c", "pot": 20, "stack": [40, 95], "deck": 24, "chip": 1}
TURN |= {"oop_range": "AJ,KT,JT:0.3,Q9s", "ip_range": "AJ,AT,KJ:0.5,JTs", **FIELD}
TURN |= {"turn": {"bet": "50%"}, "river": {"bet": "50%", "raise": "a"}}


def test_prizes_are_the_mean_over_all_orders_of_finishing():
    draw = np.random.default_rng(0)
    for _ in range(20):
        before = draw.choice([1.0, 3, 5000], 3)
        stacks = draw.lognormal(0, 4, 3).round(6) * (draw.random(3) < [1, 0.5, 0.5])
        others, payouts = draw.lognormal(0, 4, 3), np.sort(draw.random(draw.integers(1, 7)))[::-1]
        found = Tournament(tuple(payouts), tuple(others), ()).prizes(stacks[None], before)
        expected = plain_icm.prizes([*stacks, *others], payouts, before)
        np.testing.assert_allclose(found[0], expected[:3], atol=1e-12)


def test_in_a_large_field_of_equal_stacks_a_double_stack_has_its_closed_form():
    payouts, field = 1 / np.arange(1, 76), 500
    first = 2 / (field + 1 - np.arange(75))
    expected = payouts @ (first * np.r_[1, np.cumprod(1 - first)[:-1]])
    tournament = Tournament(tuple(payouts), (7.0,) * (field - 2), ())
    assert tournament.prizes(np.array([[14.0, 7]]), np.ones(2))[0, 0] == pytest.approx(
        expected, 1e-11
    )


@cache
def after(first_wins, stacks=(40, 95), pot=20):
    """Both players' prizes, once OOP has won so many chips beyond half of the pot."""
    chips = [stacks[0] + pot / 2 + first_wins, stacks[1] + pot / 2 - first_wins]
    knocked_out = [BOUNTIES[1] * (not chips[1]), BOUNTIES[0] * (not chips[0])]
    return plain_icm.prizes([*chips, *OTHERS], PAYOUTS)[:2] + knocked_out


def test_a_polar_river_has_its_closed_form():
    spot = TURN | {"board": "Kd8s5h3c2d", "deck": 52, "oop_range": "AA,JJ", "ip_range": "QQ"}
    solution = tcfr.solve(spot | {"river": {"oop_bet": "a"}}, iterations=2000)
    steal, give_up, win, lose = map(after, (10, -10, 50, -50))
    calls = (steal - give_up)[0] / (steal - lose)[0]
    bluffs = (steal - win)[1] / (lose - steal)[1]
    assert result_at(solution, "a").frequencies["c"] == pytest.approx(calls, abs=2e-3)
    assert solution.policy.at(0, "JhJs")["a40"] == pytest.approx(bluffs, abs=2e-3)
    value = (calls * win[0] + (1 - calls) * steal[0] + give_up[0]) / 2
    assert solution.values[0] == pytest.approx(value, abs=1e-3)
    assert solution.details["pot_worth"] == pytest.approx(np.mean(abs(steal - give_up)))


def by_every_deal(policy):
    """Each player's prize, then the chips that OOP wins; and each player's best response."""
    deck = [rank + suit for rank in "9TJQKA" for suit in "cdhs"]
    board, tree = ["As", "Kd", "Qh", "9c"], policy.names.tree
    ranges = [parse_range(TURN[key]) for key in ("oop_range", "ip_range")]
    hands = [[h for h in r if not {h[:2], h[2:]} & set(board)] for r in ranges]
    cards = [[{hand[:2], hand[2:]} for hand in side] for side in hands]
    deals = np.outer(*([r[h] for h in side] for r, side in zip(ranges, hands, strict=True)))
    deals *= [[not a & b for b in cards[1]] for a in cards[0]]

    def walk(node, line, shown, weights, responder):
        """`[3, H0, H1]`, with the weights of the others' play in it."""
        at, children = tree.nodes[node], tree.children[node]
        if not children:
            if at.action == "f":
                signs = 0 * weights + (1 if tree.nodes[at.parent].kind else -1)
            else:
                ranks = [
                    [0 if c & set(shown) else evaluate_cards(*c, *shown) for c in s] for s in cards
                ]
                signs = -np.sign(np.subtract.outer(*ranks))
            won = signs * (10 + at.matched)
            return weights * np.array([[[*after(w), w] for w in row] for row in won]).transpose(
                2, 0, 1
            )
        if at.kind < 0:
            return sum(
                walk(
                    node + 1,
                    f"{line} / {card}",
                    [*shown, card],
                    weights * np.outer(*([card not in c for c in side] for side in cards)) / 16,
                    responder,
                )
                for card in deck
                if card not in shown
            )
        values = []
        for child in children:
            action, mover = tree.nodes[child].action, at.kind
            shares = [
                1
                if mover == responder or c & set(shown)
                else policy.at(mover, f"{h} | {line}")[action]
                for h, c in zip(hands[mover], cards[mover], strict=True)
            ]
            later = weights * np.expand_dims(shares, 1 - mover)
            values.append(walk(child, f"{line} {action}", shown, later, responder))
        if at.kind != responder:
            return sum(values)
        best = np.array(values)[:, responder].sum(2 - responder, keepdims=True).argmax(0)
        return sum(value * (best == place) for place, value in enumerate(values))

    played, *best = (walk(0, "", board, deals / deals.sum(), p).sum((1, 2)) for p in (None, 0, 1))
    return played, [best[0][0], best[1][1]]


@cache
def solved_turn():
    solution = tcfr.solve(TURN, iterations=6, dtype="float64")
    return solution, *by_every_deal(solution.policy)


def test_a_turns_values_and_best_responses_are_those_of_every_deal():
    solution, played, best = solved_turn()
    np.testing.assert_allclose(
        [*solution.values, *solution.best_response_values], [*played[:2], *best], atol=1e-9
    )
    assert solution.details["values_chips"] == pytest.approx([10 + played[2], 10 - played[2]])
    oop, ip = result_at(solution.policy).ranges
    assert [oop.mean(oop.ev), ip.mean(ip.ev), oop.mean(oop.ev_chips) - 10] == pytest.approx(played)


@pytest.mark.parametrize(
    ("layout", "kernel", "showdown"),
    [("cpu", "jax", "linear"), ("gpu", "jax", "dense"), ("gpu", "native", "auto")],
)
@pytest.mark.slow
def test_every_back_end_pays_for_ties(layout, kernel, showdown, monkeypatch):
    river = TURN | {"board": "AsKdQh9c9d", "turn": None, "showdown": showdown}
    expected = tcfr.solve(river | {"showdown": "auto"}, iterations=3, dtype="float64")
    monkeypatch.setenv("TCFR_LAYOUT", layout)
    found = tcfr.solve(river, iterations=3, kernel=kernel)
    assert found.values + found.gains == pytest.approx(expected.values + expected.gains, abs=2e-5)


def test_a_small_save_gives_both_units_and_leads_to_later_spots(command):
    whole = tcfr.solve(TURN, target="0.05%")
    small = tcfr.load(tcfr.solve(TURN, target="0.05%", out="run", save="no_rivers") and "run")
    assert sum(whole.gains) / 2 <= 5e-4 * whole.details["pot_worth"]
    for line in ("", "b10", "b10 c / Th"):
        for mine, theirs in zip(*(result_at(s, line).ranges for s in (small, whole)), strict=True):
            assert mine.mean(mine.ev) == pytest.approx(theirs.mean(theirs.ev), abs=0.03)
    facing = result_at(small, "b10")
    assert facing.stacks == (30, 95)
    assert (facing.action_ev_chips[0], facing.action_ev[0]) == (
        pytest.approx(0),
        pytest.approx(after(10)[1]),
    )
    mean = report(small).mean
    assert [mean["oop_ev"], mean["oop_ev_chips"]] == pytest.approx(
        [whole.values[0], whole.details["values_chips"][0]], abs=1e-4
    )
    river = tcfr.solve(spot_at(whole, "b10 c / Th"), target="0.05%")
    assert river.details["value_change"] == pytest.approx([0, 0], abs=0.03)
    assert "EV (prize money)" in command("show", "run", "b10", "--player", "OOP")[1]
    row = json.loads(command("export", "run", "--format", "json")[1])[0]
    assert {"ev_prizes", "ev_chips", "ev_loss_prizes"} <= row.keys()


def test_a_pio_config_with_icm_loads(tmp_path):
    header = "#Range0#AA,JJ\n#Range1#QQ\n#Board#Kd 8s 5h 3c 2d\n#Pot#20\n#EffectiveStacks#40\n"
    icm = "#ICM.Enabled#True\n#ICM.Payouts#50\\n30\\n20\n#ICM.Stacks#95\\n40\\n70\\n15\n"
    (path := tmp_path / "tree.txt").write_text(f"{header}{icm}#RiverConfig.BetSize#50\n")
    spot = tcfr.load_game(path).names
    assert (spot.extra, spot.tournament) == ((55, 0), Tournament((50, 30, 20, 0), (70, 15), (0, 0)))
    path.write_text(header + icm.replace("\\n30", "\\n3o"))
    with pytest.raises(tcfr.GameError, match=r"line 7: ICM\.Payouts cannot be read: item 2: '3o'"):
        tcfr.load_game(path)


@pytest.mark.parametrize(
    "text", ["50,30,20", "50/30/20", "$50, $30, $20", "50% 30% 20%", "50;30;20"]
)
def test_amounts_are_read_as_people_write_them(text):
    assert parse_amounts(text, "payouts") == (50, 30, 20)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"payouts": [20, 30, 50]}, "place 2 pays more"),
        ({"payouts": [50, "third"]}, "payouts, item 2: 'third' is not a number"),
        ({"payouts": "1,000, 500"}, "one amount or two"),
        ({"other_stacks": "12,500,7,500"}, "one amount or two"),
        ({"other_stacks": "10 500, 8 200"}, "one amount or two"),
        ({"payouts": [5] * 4, "bounties": None}, "all 4 players the same"),
        ({"payouts": None}, "other_stacks needs payouts"),
        ({"other_stacks": [10, 0]}, "other_stacks, item 2"),
        ({"other_stacks": [1] * 2000}, "2,000 players left"),
        ({"bounties": [1, 2, 3]}, "one for each of the 2 players"),
        ({"stack": [1, 2, 3]}, "OOP's and IP's"),
        ({"rake": "5%"}, "no rake"),
    ],
)
def test_a_tournament_that_makes_no_sense_is_refused_with_its_cause(keys, cause):
    with pytest.raises(tcfr.GameError, match=cause):
        tcfr.load_game(TURN | keys)
