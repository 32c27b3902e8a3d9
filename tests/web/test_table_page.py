"""The table, in a browser."""

import re
import shutil
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

import tcfr
from tcfr.loading import open_game
from tcfr.web.bot import Bot
from tcfr.web.table import make_app
from tcfr_games.holdem import result_at
from tests.released.kinds import HERE, SELF_PLAY
from tests.web.browsing import MARKUP, page_at, page_of

# OOP always holds the better hand.
TURN = {"name": "holdem", "board": "Kd8s5h3c", "pot": 100, "stack": 300, "deck": 52}
TURN |= {"oop_range": "KhKs", "ip_range": "QhQs", "turn": {"bet": "50%"}, "river": {"bet": "50%"}}
STREET_CARDS = ("Flop", 6), ("Turn", 2), ("River", 2)  # in characters


def solved(folder, game, **options):
    tcfr.solve(game, out=folder, **{"iterations": 1} | options)
    return folder


@pytest.fixture(scope="module")
def turn(tmp_path_factory):
    return solved(tmp_path_factory.mktemp("turn"), TURN)


def scripted(run, *moves):
    """A table whose bot makes these moves in turn."""
    version, left = Bot(run).newest(), iter(moves)
    opponent = version.opponent._replace(advice=lambda state: ({next(left): 1}, {}))
    return make_app(SimpleNamespace(newest=lambda *_: version._replace(opponent=opponent)), 0)


def press(page, name):
    expect(page.locator("#actions :disabled")).to_have_count(0)
    page.get_by_role("button", name=name, exact=True).click()


def play(page, *squares):
    """Each move, once the page takes clicks again."""
    for move in squares:
        for square in move.split():
            page.locator(f'[data-focus="{square}"]').click()
        expect(page.locator("#message")).not_to_be_focused()


def test_a_hand_shows_prices_streets_the_showdown_and_what_each_move_cost(turn):
    solution = tcfr.load(turn)
    with page_at(scripted(turn, "x", "b50", "c")) as page:
        press(page, "check")
        expect(page.locator("#bots .action")).to_have_text("bet 50")
        press(page, "call 50")
        press(page, "bet 100")
        expect(page.locator("#log .street")).to_have_text(
            [re.compile(s) for s in ("Turn", "River")]
        )
        expect(page.locator("#you .made")).to_contain_text("kings")
        expect(page.locator("#bots .made")).to_contain_text("queens")
        expect(page.locator("#you .chips")).to_have_text("takes 400")
        expect(page.locator("#you .name")).to_contain_text("550 behind")
        rank, suit = page.locator("#log .pip").last.inner_text()
        river = f"x b50 c / {rank}{'cdhs'['♣♦♥♠'.index(suit)]}"
        losses = [result_at(solution, line).ev_loss[a, 0] for line, a in (("", 0), ("x b50", 1))]
        total = sum(losses) + result_at(solution, river).ev_loss[1, 0]
        expect(page.locator("#costs")).to_contain_text(f"check cost {losses[0]:.2f} chips")
        expect(page.get_by_role("button", name="Next hand")).to_be_focused()
        expect(page.locator("#costs")).to_contain_text(f"in all: {total:.2f} chips")


def test_a_double_click_plays_one_move(turn):
    with page_at(scripted(turn, "x", "x", "x")) as page:
        page.get_by_role("button", name="check").dblclick(delay=400)
        expect(page.get_by_role("button", name="check")).to_be_enabled()
        expect(page.locator("#log li", has_text="You: check")).to_have_count(1)


def test_a_move_after_a_restart_is_refused(turn):
    app = make_app(Bot(turn), 0)
    with page_at(app) as page:
        expect(page.get_by_role("button", name="bet 50")).to_be_enabled()
        app.wsgi_app = make_app(Bot(turn), 1).wsgi_app
        press(page, "bet 50")
        expect(page.locator("#message")).to_contain_text("The server was restarted")
        expect(page.locator("#log")).not_to_contain_text("You")


def test_the_panel_follows_its_box_after_back_and_with_no_server(turn):
    with page_of(turn) as page:
        box = page.get_by_label("Show the bot's thinking")
        box.check()
        expect(page.locator("#bots .back")).to_have_count(0)
        page.goto(page.url + "static/common.css")
        page.go_back()
        expect(page.get_by_role("button", name="check")).to_be_enabled()
        expect(page.locator("#panel")).to_be_visible(visible=box.is_checked())
        box.check()
        expect(page.locator("#bots .back")).to_have_count(0)
        page.route("**/api/**", lambda route: route.abort())
        box.uncheck()
        expect(page.locator("#bots .back")).to_have_count(2)
        expect(page.locator("#panel")).to_be_hidden()
        expect(page.locator("#message")).to_contain_text("does not answer")


def test_a_stalled_server_is_given_up_on(turn, monkeypatch):
    monkeypatch.setattr("tcfr.web.bot._PATIENCE", 1)
    with page_of(turn) as page:
        stalled = []
        page.route("**/api/move", lambda route: stalled.append(route))
        press(page, "check")
        expect(page.locator("#message")).to_contain_text("has stopped answering")
        stalled[0].abort()
        press(page, "Try again")
        expect(page.get_by_role("button", name="check")).to_be_enabled()


def test_dice_and_bids_are_drawn_and_all_are_shown_at_the_end(tmp_path):
    with page_at(scripted(solved(tmp_path, "liars_dice(sides=3)"), "1x1", "2x3")) as page:
        expect(page.get_by_label("a hidden die")).to_have_count(1)
        expect(page.locator("#rules")).to_contain_text("3s count as any face")
        page.locator(".bids button").first.click()
        expect(page.locator("#bid")).to_contain_text("Bot bid 2")
        page.locator("#actions > button:enabled").click()
        expect(page.locator("#message")).to_contain_text(re.compile("You (win|lose) 1"))
        expect(page.locator(".felt .cards .die:not(.back)")).to_have_count(2)
        expect(page.locator("#log li")).to_have_count(3)


def test_a_long_list_of_actions_is_a_menu(tmp_path):
    rows = "".join(f"move {number},{number},0\n" for number in range(45))
    (tmp_path / "game.csv").write_text(f",left,right\n{rows}")
    with page_at(scripted(solved(tmp_path / "run", tmp_path / "game.csv"), *["left"] * 2)) as page:
        page.get_by_label("Action").select_option(label="move 43")
        press(page, "Play")
        expect(page.locator("#message")).to_contain_text("You win 43.")
        expect(page.locator("#infoset")).to_contain_text("Bot: left")


@pytest.fixture(scope="module")
def noughts(tmp_path_factory):
    return solved(tmp_path_factory.mktemp("noughts"), "pgx:tic_tac_toe", **SELF_PLAY)


def board_table(run, game, *moves):
    """On another board than the run's, which spares training for it."""
    version, left = Bot(run).newest(), iter(moves)
    rules = type(version.opponent.game)(open_game(game).board)
    opponent = version.opponent._replace(game=rules, advice=lambda state: ({next(left): 1}, {}))
    return make_app(SimpleNamespace(newest=lambda *_: version._replace(opponent=opponent)), 0)


def test_a_board_is_played_by_its_squares_and_stays_at_the_end(noughts):
    with page_at(scripted(noughts, "0", "3", "4", "5")) as page:
        play(page, "a3", "b3", "a1")
        expect(page.locator("#message")).to_have_text("Bot: c2. You lose 1.")
        expect(page.locator(".board .owner-1")).to_have_count(3)
        expect(page.locator(".board .last")).to_have_attribute("aria-label", "c2, noughts")
        expect(page.locator("#note")).not_to_be_empty()


def test_a_disc_falls_in_the_column_that_is_clicked(noughts):
    with page_at(board_table(noughts, "pgx:connect_four", "0", "2")) as page:
        play(page, "c6")
        expect(page.get_by_label("c1, yellow")).to_be_visible()
        expect(page.get_by_label("c2, blue")).to_be_visible()


@pytest.mark.slow
def test_chess_is_played_from_square_to_square_and_a_pawn_is_promoted(noughts):
    moves = "e2e4", "b7b5", "h7h6", "h6h5", "h5h4", "h4h3"
    with page_at(board_table(noughts, "pgx:chess", *moves)) as page:
        play(page, "a2 a4", "a4 b5", "b5 b6", "b6 c7", "c7 b8")
        press(page, "knight")
        expect(page.get_by_label("b8, white knight")).to_be_visible()
        expect(page.get_by_label("h3, black pawn")).to_be_visible()


@pytest.mark.slow
def test_a_browser_plays_whole_hands_of_holdem_against_networks(tmp_path):
    with page_of(shutil.copytree(HERE / "format_1/deep_simulator", tmp_path / "run")) as page:
        expect(page.locator("#bots .back")).to_have_count(2)
        while not page.locator("#score").inner_text().endswith("in 4 hands"):
            page.locator("button:enabled", has_text=re.compile("call|check|Next")).click()
            expect(page.locator("button:enabled").first).to_be_visible()
        page.get_by_label("Show the bot's thinking").check()
        expect(page.locator("#panel")).to_contain_text("Advantage")
        expect(page.locator("#bots .back")).to_have_count(0)


def test_a_browser_shows_a_files_names_as_text_and_none_of_the_bots_moves(tmp_path):
    (tmp_path / "game.csv").write_text(f",<b>left</b>,right\n{MARKUP},1,-1\ndown,-1,1\n")
    tcfr.solve(tmp_path / "game.csv", iterations=5, out=tmp_path / "run")
    with page_of(tmp_path / "run") as page:
        page.get_by_role("button", name=MARKUP).click()
        page.get_by_role("button", name="Next game").click()
        expect(page.get_by_role("button", name="<b>left</b>")).to_be_visible()
        expect(page.locator("#log li")).to_have_count(0)
        page.get_by_label("Show the bot's thinking").check()
        expect(page.locator("#panel")).to_contain_text(MARKUP)
        expect(page.locator("img, button b")).to_have_count(0)


def test_enter_twice_does_not_call_an_all_in_and_its_cards_are_logged_by_street(tmp_path):
    flop = TURN | {"board": "Kd8s5h", "flop": {"ip_bet": "a"}, "turn": None, "river": None}
    with page_at(scripted(solved(tmp_path, flop), "x", "a300")) as page:
        page.get_by_role("button", name="check").press("Enter")
        for _ in range(3):
            page.wait_for_timeout(330)
            page.keyboard.press("Enter")
        press(page, "call 300")
        streets = [re.compile(f"^{name} .{{{size}}}$") for name, size in STREET_CARDS]
        expect(page.locator("#log .street")).to_have_text(streets)


def test_a_drill_fixes_the_seat_and_line_and_a_costly_hand_is_replayed(turn):
    with page_of(turn) as page:
        page.get_by_label("Your seat").select_option("OOP")
        page.get_by_label("The starting line").fill("x x / Ac x b50")
        for hands in (1, 2):
            press(page, "Deal" if hands == 1 else "Next hand")
            press(page, "fold")
            expect(page.locator("#score")).to_have_text(
                f"-{50 * hands} in {hands} hand" + "s" * (hands > 1)
            )
        expect(page.locator("#you .folded")).to_have_count(1)
        expect(page.locator("#mistakes tr").nth(1)).to_contain_text("fold150.00")
        press(page, "Replay hand 1")
        press(page, "call 50")
        expect(page.locator("#costs")).to_contain_text("call cost no EV")
        expect(page.locator("#score")).to_contain_text("-100 in 2 hands")
