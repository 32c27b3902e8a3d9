"""An imported tree is the one that its own tool builds, and that tool's names are read."""

import math
import random
from fractions import Fraction

import pyspiel
import pytest

import tcfr
from tcfr_games.holdem import spot_at
from tcfr_games.holdem.cards.categories import parse_selection
from tcfr_games.holdem.cards.deck import parse_cards
from tcfr_games.holdem.cards.ranges import range_weights
from tests.study.spots import lines_of

RIVER, TURN = "Qd9s4h8c2d", "Qd9s4h8c"


@pytest.fixture
def pio(tmp_path):
    def save(pot, stack, *lines, board=RIVER, **sizes):
        """Each of `sizes` is for both players, on the turn and the river."""
        head = ["#Range0#AA,JTs", "#Range1#KK", f"#Board#{board}", f"#Pot#{pot}"]
        head += [f"#EffectiveStacks#{stack}"]
        tables = "TurnConfig", "TurnConfigIP", "RiverConfig", "RiverConfigIP"
        head += [f"#{table}.{key}#{value}" for key, value in sizes.items() for table in tables]
        (tmp_path / "tree.txt").write_text("\n".join([*head, *lines]))
        return tmp_path / "tree.txt"

    return save


def actions(game, line):
    spot = tcfr.load_game(game).names
    return " ".join(spot.tree.actions(spot.find(line)[0]))


def wagers_of(game):
    """Each line that ends in a wager, as the mover's total over all streets after each action."""
    tree, totals = tcfr.load_game(game).names.tree, {0: ()}
    for index, node in enumerate(tree.nodes[1:], 1):
        line, before = totals[node.parent], tree.nodes[tree.street_start(index)].matched
        total = before + float(node.action[1:]) if node.action[1:] else max(line, default=0)
        totals[index] = line if node.action == "/" else (*line, total)
    return {line for index, line in totals.items() if tree.nodes[index].action[1:]}


def plain_wagers(options, stack, streets):
    """As `wagers_of`, where `options(mine, theirs, wagers, was_raised, is_donk)` gives totals."""

    def play(line, mine, theirs, left, acted=0, wagers=0, was_raised=False, is_donk=False):
        if theirs == mine and not acted:
            yield from play((*line, mine), mine, mine, left, 1, 0, was_raised)
        elif left > 1 and theirs < stack:
            oop_called = theirs > mine and acted % 2 == 0
            yield from play((*line, theirs), theirs, theirs, left - 1, 0, 0, was_raised, oop_called)
        for total in options(mine, theirs, wagers, was_raised, is_donk) if theirs < stack else ():
            yield (longer := (*line, total))
            is_raised = was_raised or wagers > 0
            yield from play(longer, theirs, total, left, acted + 1, wagers + 1, is_raised)

    return set(play((), 0, 0, streets))


@pytest.mark.parametrize("seed", range(25))
def test_a_pio_tree_follows_pios_rules(seed, pio):
    draw = random.Random(seed)
    pot, stack = draw.choice([6, 25, 45, 50, 110]), draw.choice([100, 150, 200])
    bets, multiple = draw.sample([25, 50, 70, 150], 2), draw.choice(["2.5", "3"])
    threshold, gate, cap = draw.choice([50, 67]), draw.choice([200, 300]), draw.choice([0, 3, 4])
    unified, merge = draw.choice([0, 45]), draw.choice([0, 20])

    def options(mine, theirs, wagers, was_raised, is_donk):
        called = pot + 2 * theirs
        if wagers + 1 == cap:
            return {stack}
        if is_donk:
            return set()
        if not wagers:
            wanted = [theirs + Fraction(called * size, 100) for size in bets]
        elif was_raised and unified:
            wanted = [theirs + Fraction(called * unified, 100)]
        else:
            wanted = [mine + Fraction(multiple) * (theirs - mine)]
        totals = {max(round(total), 2 * theirs - mine) for total in wanted}
        totals = {stack if 100 * total > threshold * stack else total for total in totals}
        totals |= {stack} if 100 * (stack - theirs) < gate * called else set()
        kept = [max(totals)]
        for total in sorted(totals, reverse=True)[1:]:
            kept += [total] * (100 * (kept[-1] - total) >= merge * (pot + theirs + total))
        return kept

    lines = [f"#AllinThreshold#{threshold}", f"#AddAllinOnlyIfLessThanThisTimesThePot#{gate}"]
    lines += ["#CapEnabled#True", rf"#CapPerStreet#2\n{cap}\n{cap}", "#CapMode#NoLimit"]
    lines += [f"#UseUnifiedRaiseAfterRaise#{unified > 0}", f"#UnifiedRaiseAfterRaise#{unified}"]
    lines += [f"#MergeSimilarBets#{merge > 0}", f"#MergeSimilarBetsThreshold#{merge}"]
    sizes = {"BetSize": f"{bets[0]} {bets[1]}", "RaiseSize": f"{multiple}x", "AddAllin": True}
    path = pio(pot, stack, *lines, board=TURN, **sizes)
    assert wagers_of(path) == plain_wagers(options, stack, 2)


@pytest.mark.parametrize("seed", range(25))
def test_a_texassolver_tree_follows_its_rules(seed, tmp_path):
    draw = random.Random(seed)
    pot, stack = draw.choice([5.5, 10, 45, 50]), draw.choice([40, 97.5, 150])
    bets, raises = draw.sample([29, 50, 75, 150], 2), [draw.choice([20, 50, 100])]
    threshold, limit = draw.choice([0.5, 0.75, 1]), draw.choice([2, 4])

    def options(mine, theirs, wagers, was_raised, is_donk):
        gap, behind, amounts = theirs - mine, stack - mine, {stack - mine}
        for size in raises if wagers else [] if is_donk else bets:
            amount = gap + math.floor(size / 100 * (pot + 2 * theirs) + 0.5)
            is_past = pot / 2 + mine + amount > threshold * (stack + pot / 2)
            amounts.add(behind if is_past else min(amount, behind))
        legal = {n for n in map(int, amounts) if n >= 2 * gap and n > gap and wagers < limit}
        return {mine + amount for amount in legal}

    lines = [f"set_pot {pot}", f"set_effective_stack {stack}", "set_board Qd,9s,4h,8c"]
    lines += ["set_range_oop AA", "set_range_ip KK", f"set_allin_threshold {threshold}"]
    for place in ("oop,turn", "ip,turn", "oop,river", "ip,river"):
        kinds = f"bet,{bets[0]},{bets[1]}", f"raise,{raises[0]}", "allin"
        lines += [f"set_bet_sizes {place},{kind}" for kind in kinds]
    (tmp_path / "tree.txt").write_text("\n".join([*lines, f"set_raise_limit {limit}"]))
    assert wagers_of(tmp_path / "tree.txt") == plain_wagers(options, stack, 2)


def test_pios_sizes_come_to_pios_amounts(pio):
    assert actions(pio(100, 900, BetSize=50, RaiseSize="3x"), "b50% r3x") == "f c r350"
    assert actions(pio(45, 400, BetSize=50), "r:0:c:b22") == "f c"
    assert actions(pio(100, 200, "#AllinThreshold#50", BetSize="100,101"), "") == "x b100 a200"
    assert actions(pio(100, 1200, BetSize="2e120 2e300 ai"), "") == "x b120 b200 a1200"


def test_pios_paths_remove_and_add_their_last_action(pio):
    removed = r"#RemovedLines_2#Bet 80, Raise 50\\0Check, Check, Bet 2e50\\0Bet 80, Call, Check\\0"
    extra = r"#ExtraLines_2#\\0Check, Bet 10\\0Check, Bet 10, Raise allin\\0Bet 33c"
    path = pio(100, 900, removed, extra, board=TURN, BetSize="2e50, 80", RaiseSize=50)
    for line, expected in {
        "": "x b33 b50 b80",
        "b80": "f c",
        "b50": "f c r150",
        "x": "x b10 b50 b80",
        "x b10": "f c r70 a900",
        "x x / 2c": "x b80",
        "b80 c / 2c": "b130 b208",
    }.items():
        assert actions(path, line) == expected


def test_a_scripts_lines_prevail_over_its_header(pio, tmp_path):
    script = ["set_eff_stack 400", "set_isomorphism 1 0", "set_pot 0 0 100", "clear_lines "]
    script += ["add_line 0 50 150 400", "add_line 50 50 50 120", "remove_line 0 0", "build_tree "]
    for player, hands in (("OOP", "AA,JTs"), ("IP", "KK")):
        script += [f"set_range {player} " + " ".join(map(str, range_weights(hands, "")[::-1]))]
    path = pio(100, 400, "#UseUnifiedBetAfterRaise#True", *script, board=TURN, BetSize=75)
    assert wagers_of(path) == {
        (0, 50), (0, 50, 150), (0, 50, 150, 400), (50,), (50, 50, 50, 120)
    }  # fmt: skip
    assert actions(path, "x") == "b50"
    (tmp_path / "bare.txt").write_text("\n".join([f"set_board {TURN}", *script]))
    assert tcfr.load_game(tmp_path / "bare.txt").content_hash == tcfr.load_game(path).content_hash


def test_a_script_that_agrees_with_its_header_keeps_the_sizes(pio):
    path = pio(100, 400, "add_line 0 50", "add_line 50", BetSize=50)
    assert tcfr.load_game(path, pot=200).names.tree.actions(0) == ["x", "b100"]


def test_a_spot_from_an_imported_solution_goes_on_as_its_tree_did(pio):
    lines = "#AllinThreshold#67", "#UseUnifiedRaiseAfterRaise#True", "#UnifiedRaiseAfterRaise#45"
    path = pio(45, 700, *lines, board=TURN, BetSize="50,70", RaiseSize="2.5x")
    solved, whole = tcfr.solve(path, iterations=1), lines_of(path)
    for line in ("b22 r55 c /", "x b22 c /", "x x /"):
        rest = {text.removeprefix(line).strip() for text in whole if text.startswith(line)}
        assert lines_of(spot_at(solved, f"{line} 2c")) == rest


@pytest.mark.parametrize(
    ("name", "hands"),
    [
        ("2nd-pair", "Ah9h"),
        ("3rd-pair", "Ah4c"),
        ("top_pair_tp", "AhQh"),
        ("king_high", "KdJd KhTs"),
        ("nothing", "JhTh 7c6c"),
        ("8out_straight_draw", "JhTh"),
        ("4out_straight_draw", "KdJd KhTs"),
        ("bdfd_2card", "Ah9h AhQh JhTh KdJd"),
        ("bdfd_1card", ""),
    ],
)
def test_pios_names_choose_classes_of_hand(name, hands):
    held = parse_selection("Ah9h,Ah4c,AhQh,KcQs,KdJd,KhTs,JhTh,7c6c", "hands").on((), "standard")
    chosen = parse_selection(name, "hands").on(parse_cards("Qd9s4h", "board"), "standard") & held
    assert chosen.tolist() == (range_weights(hands, "hands") > 0).tolist()


def test_a_backdoor_draw_uses_one_card_or_two_and_an_unknown_class_is_named():
    one_card = parse_selection("bdfd_1card", "hands").on(parse_cards("Qd9d4h", "board"), "standard")
    assert one_card[range_weights("AdKc", "") > 0].all()
    assert not one_card[range_weights("AhKh,AdKd,AcKs", "") > 0].any()
    with pytest.raises(tcfr.GameError, match="'4th-pair' is no class of hand"):
        parse_selection("4th-pair", "hands")


@pytest.mark.parametrize(
    ("betting", "abstraction"),
    [
        ("limit", "fc"),
        ("limit", "fcpa"),
        *(("nolimit", name) for name in ("fc", "fcpa", "fullgame")),
    ],
)
def test_a_betting_abstraction_gives_openspiels_game(betting, abstraction, tmp_path):
    keys = {"numPlayers": 2, "numRounds": 1, "blind": "1 2", "firstPlayer": "1", "stack": "9 9"}
    keys |= {"numSuits": 1, "numRanks": 3, "numHoleCards": 1, "numBoardCards": "0"}
    keys |= {"raiseSize": "2", "maxRaises": "2"} if betting == "limit" else {}
    keys |= {"bettingAbstraction": abstraction}
    text = "\n".join(["GAMEDEF", betting, *map("{0[0]} = {0[1]}".format, keys.items())])
    (path := tmp_path / "a.game").write_text(f"{text}\nEND GAMEDEF")
    theirs = pyspiel.load_game("universal_poker", keys | {"betting": betting})
    expected = pyspiel.nash_conv(theirs, pyspiel.UniformRandomPolicy(theirs))
    assert tcfr.evaluate(path, "uniform").nash_conv == pytest.approx(expected, abs=1e-5)
    path.write_text(path.read_text().replace(f"= {abstraction}", "= fchpa"))
    with pytest.raises(tcfr.GameError, match=r"bettingAbstraction must be one of .* not 'fchpa'"):
        tcfr.load_game(path)
