"""The explorer, in a browser. Its figures are those of `result_at` and `report`."""

import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from playwright.sync_api import expect

import tcfr
from tcfr.web.explorer import make_explorer
from tcfr_games.holdem import range_text, report, result_at
from tcfr_games.holdem.display.explorer import SpotPages
from tests.released.kinds import HERE
from tests.study.spots import RIVER, TURN
from tests.web.browsing import MARKUP, page_at


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    tcfr.solve(TURN, iterations=40, out=(folder := tmp_path_factory.mktemp("turn")))
    return folder


def shows(page, result):
    """Waits for the node, and compares each action's frequency and each player's EV."""
    cells = page.locator("#actions td:nth-child(2)")
    expect(cells).to_have_text([f"{share:.1%}" for share in result.frequencies.values()])
    evs = [f"{own.mean(own.ev):.2f}" for own in result.ranges]
    expect(page.locator("#summary td:nth-child(5)")).to_have_text(evs)


def test_a_line_is_clicked_through_and_back_and_a_bookmark_return_to_it(run):
    solution, before = tcfr.load(run), {path: path.stat().st_mtime_ns for path in run.rglob("*")}
    with page_at(make_explorer(run)) as page:
        shows(page, result_at(solution))
        page.locator("#line .here").get_by_role("link", name="bet 75").click()
        shows(page, result_at(solution, "b75"))
        page.locator("#line .here").get_by_role("link", name="call").click()
        expect(page.get_by_role("button", name="Jh", exact=True)).to_be_disabled()
        page.get_by_role("button", name="Qc", exact=True).click()
        shows(page, result_at(solution, "b75 c / Qc"))
        page.reload()
        shows(page, result_at(solution, "b75 c / Qc"))
        page.go_back()
        page.locator(".chart a", has_text="3♦").click()
        shows(page, result_at(solution, "b75 c / 3d"))
        page.goto(page.url.partition("#")[0] + f"#line={MARKUP}")
        expect(page.get_by_role("alert")).to_contain_text(MARKUP)
        expect(page.locator("#grid")).to_have_count(0)
    assert before == {path: path.stat().st_mtime_ns for path in run.rglob("*")}


def test_the_grid_has_each_metric_and_combo_and_a_class_narrows_it(run):
    result = result_at(solution := tcfr.load(run), "x")
    own, other = result.ranges[1], result.ranges[0]
    with page_at(make_explorer(run), "#line=x", 1200) as page:
        page.get_by_label("AQs", exact=True).hover()
        hand = own.hands.index("AhQh")
        played = zip(result.strategy[:, hand], result.action_ev[:, hand], strict=True)
        expect(page.locator("#combos tr", has_text="A♥Q♥").locator("td")).to_have_text(
            ["A♥Q♥", "1", f"{own.equity[hand]:.1%}", f"{own.ev[hand]:.2f}"]
            + [f"{share:.1%}{value:.2f}" for share, value in played]
        )
        page.get_by_label("Class of hand").select_option("top pair")
        shares = own.shares * own.among("top pair")
        mix = [f"{share:.1%}" for share in result.strategy @ shares / shares.sum()]
        expect(page.locator("#actions td:nth-child(2)")).to_have_text(mix)
        expect(page.locator("#grid button:not(.absent)")).to_have_text(["KJs", "KJo"])
        page.get_by_role("button", name="Copy IP's whole range").click()
        expect(page.get_by_label("The range")).to_have_value(
            range_text(solution, "top pair | x", 1)
        )
        page.get_by_label("Class of hand").select_option("")
        page.get_by_role("button", name="OOP", exact=True).click()
        shares = other.shares * other.among("AA")
        for name, text in (
            ("EV", f"{np.average(other.ev, weights=shares):.1f}"),
            ("Equity", f"{np.average(other.equity, weights=shares):.0%}"),
            ("Range", f"{other.weights[other.among('AA')].mean():.0%}"),
        ):
            page.get_by_role("button", name=name, exact=True).click()
            expect(page.get_by_label("AA", exact=True).locator("small")).to_have_text(text)


def test_the_keyboard_walks_the_line_the_deck_and_the_grid(run):
    with page_at(make_explorer(run)) as page:
        page.locator("#line [data-next]").focus()
        for title in ("IP", "river"):
            page.keyboard.press("Enter")
            expect(page.locator("#line .here .title")).to_have_text(title)
        for key in ("ArrowDown", "ArrowRight", "Enter"):
            page.keyboard.press(key)
        shows(page, result_at(tcfr.load(run), "x x / Kh"))
        page.get_by_label("AA", exact=True).press("ArrowDown")
        expect(page.locator("#combos h2")).to_contain_text("AKo")


def test_a_dropped_street_shows_its_progress_and_is_marked(tmp_path, monkeypatch):
    tcfr.solve(TURN, iterations=20, out=tmp_path, save="no_rivers")
    node, seen = SpotPages.node, threading.Event()

    def held_up(pages, query):  # the solve itself is too quick to watch
        found = node(pages, query)
        assert seen.wait(30)
        return found

    monkeypatch.setattr(SpotPages, "node", held_up)
    with page_at(make_explorer(tmp_path), "#line=x x / Qc") as page:
        expect(page.locator("#progress")).to_contain_text("Solving", timeout=30_000)
        seen.set()
        expect(page.locator("#summary")).to_contain_text("solved again")
        expect(page.locator("#progress")).to_be_hidden()


def test_a_batch_is_sorted_at_a_line_and_a_row_opens_its_spot(tmp_path):
    rows = [{"label": MARKUP}, {"board": "Qc9h6c2s", "pot": 60}, {"board": "AsKd3c2s"}]
    solutions = tcfr.solve_many([TURN | row for row in rows], iterations=20, out=tmp_path)
    folds = report(solutions, "b75%")["frequency.f"]
    with page_at(make_explorer(tmp_path)) as page:
        page.get_by_role("link", name="bet 75%").click()
        page.get_by_role("button", name="fold", exact=True).click()
        expect(page.locator("tbody")).to_contain_text(MARKUP)
        column = page.locator("thead th").all_inner_texts().index("fold") + 1
        expect(page.locator(f"tbody td:nth-child({column})")).to_have_text(
            [f"{share:.1%}" for share in sorted(folds, reverse=True)]
        )
        page.locator("tbody a").first.click()
        shows(page, result_at(solutions[np.argmax(folds)], "b75%"))


def test_a_sweep_opens_on_its_curves_and_a_setting_on_a_tree_that_is_searched(tmp_path):
    config = 'game.name = "kuhn"\nsolver.iterations = 50\nsweep.variant = ["cfr", "dcfr"]'
    (tmp_path / "sweep.toml").write_text(config)
    found = tcfr.run(tmp_path / "sweep.toml", out=tmp_path / "run")
    with page_at(make_explorer(tmp_path / "run")) as page:
        expect(page.locator("#page polyline")).to_have_count(2)
        expect(page.locator("tbody a")).to_have_text(["dcfr", "cfr"])
        page.locator("tbody a").first.click()
        page.get_by_label("What follows Q").first.click()
        page.reload()
        expect(page.locator(".tree .tree code")).to_have_count(1)
        page.get_by_role("searchbox").fill("q | bet")
        page.keyboard.press("Enter")
        calls = found[1].policy.at(1, "Q | bet")["call"]
        expect(page.locator(".infoset", has_text="Q | bet")).to_contain_text(f"call {calls:.1%}")


def test_whole_hands_have_the_grid_and_list_their_flops():
    policy = tcfr.load(run := HERE / "format_2/whole_hands").policy
    with page_at(make_explorer(run)) as page:
        expect(page.locator("#grid button:not(.absent)")).to_have_count(9)
        page.get_by_label("AKs", exact=True).click()
        mix = [f"{share:.1%}" for share in policy.at(1, "AhKh |").values()]
        cells = page.locator("#combos tr", has_text="A♥K♥").locator("td:nth-child(n+3)")
        result = result_at(policy)
        values = result.action_ev[:, result.hands.index("AhKh")]
        by_action = [f"{share}{ev:.2f}" for share, ev in zip(mix, values, strict=True)]
        expect(cells).to_have_text([f"{result.ev[result.hands.index('AhKh')]:.2f}", *by_action])
        for action in ("call", "check"):
            page.locator("#line .here").get_by_role("link", name=action).click()
        page.locator(".tools a").first.click()
        expect(page.locator("#line .card:not(.back)")).to_have_count(3)
        page.get_by_role("link", name="fold").first.click()
        expect(page.locator("#line .here")).to_have_text("end of the hand")


def test_a_board_game_is_walked_by_its_squares():
    values = tcfr.load(run := HERE / "format_1/self_play").policy.move_values("4")
    with page_at(make_explorer(run)) as page:
        page.locator('[data-focus="b2"]').click()
        chances = [f"{chance:.1%}" for chance in sorted(values.values(), reverse=True)]
        expect(page.locator("tbody td:nth-child(2)")).to_have_text(chances)


def test_locks_and_rake_are_said(tmp_path):
    locks = [{"line": "x", "hands": "TT", "strategy": "x"}]
    tcfr.solve(TURN | {"rake": "5%", "locks": locks}, iterations=1, out=tmp_path)
    notes = make_explorer(tmp_path).test_client().get("/api/node?line=x").json["notes"]
    assert notes == ["The rake is 5%.", "This decision is locked, for 6 combos."]


def test_a_run_that_is_training_is_followed(tmp_path):
    (tmp_path / "checkpoints").mkdir()
    with page_at(make_explorer(tmp_path)) as page, ThreadPoolExecutor(1) as trainer:
        expect(page.locator("#page")).to_contain_text("no checkpoint yet")
        for iterations in (5, 30):
            trainer.submit(tcfr.solve, "kuhn", iterations=iterations, out=tmp_path).result()
            expect(page.locator("#caption")).to_contain_text(f"iteration {iterations} ")
            page.get_by_role("searchbox").press_sequentially("K")
        expect(page.get_by_role("searchbox")).to_have_value("KK")
        expect(page.locator("#curve polyline")).to_have_count(1)


def test_a_run_that_is_deleted_and_solved_again_to_the_same_step_is_followed(tmp_path):
    tcfr.solve(TURN, iterations=5, out=(folder := tmp_path / "run"))
    with page_at(make_explorer(folder)) as page, ThreadPoolExecutor(1) as trainer:
        shows(page, result_at(tcfr.load(folder)))
        options = {"iterations": 5, "out": tmp_path / "new"}
        other = trainer.submit(tcfr.solve, TURN | {"pot": 60}, **options).result()
        shutil.rmtree(folder)
        (tmp_path / "new").rename(folder)
        shows(page, result_at(other))


def test_an_action_that_is_never_taken_has_no_ev_and_a_rare_line_shows_its_reach(tmp_path):
    solution = tcfr.solve(RIVER | {"oop_range": "AA"}, iterations=20, out=tmp_path)
    with page_at(make_explorer(tmp_path), "#line=a100") as page:
        expect(page.locator("#actions td:nth-child(3)")).to_have_text(["0.00", "\N{EN DASH}"])
        assert 0 < result_at(solution, "a100").frequencies["c"] < 5e-4
        page.get_by_role("link", name="call").click()
        reach = f"{100 * result_at(solution, 'a100 c').reach:.2}"
        shown = page.locator("#summary p", has_text="Reached in 0.00").inner_text()
        assert float(shown.split()[2].rstrip("%")) == float(reach)


def test_what_is_no_run_or_no_node_is_named(run, tmp_path, command):
    assert "does not exist" in command("explore", tmp_path / "none")[2]
    client = make_explorer(run).test_client()
    for query, cause in (("line=b1", "the actions are"), ("row=3", "not a batch")):
        assert cause in client.get(f"/api/node?{query}").json["error"]
    assert client.get("/api/run", headers={"Host": "example.com"}).status_code == 400
    assert client.post("/api/node").status_code == 405


def test_each_action_has_its_frequency_in_the_line_and_its_own_range_to_copy(run):
    solution = tcfr.load(run)
    with page_at(make_explorer(run), "#line=b75&player=0", 1200) as page:
        taken = result_at(solution).frequencies["b75"]
        expect(page.locator("#line .taken b")).to_have_text(f"{taken:.0%}")
        page.get_by_label("Copy IP's range for call").click()
        expect(page.get_by_label("The range")).to_have_value(range_text(solution, "b75 c"))
        expect(page.locator("#actions")).to_contain_text("IP's range for call")
        page.locator("#line .here").get_by_role("link", name="raise").click()
        expect(page.get_by_role("button", name="Strategy")).to_have_attribute(
            "aria-pressed", "true"
        )
        page.get_by_role("button", name="Both").click()
        expect(page.locator(".grids h2")).to_have_text(["OOP's strategy", "IP's range"])


def test_draws_are_as_in_the_report_and_the_card_table_follows_the_class(run):
    solution = tcfr.load(run)
    draws, hands = report(solution, by="draw"), result_at(solution, "x x").ranges[0]
    with page_at(make_explorer(run), "", 1200) as page:
        row = page.locator("#classes tr", has=page.get_by_role("button", name="gutshot"))
        ev = draws["oop_ev"][draws["draw"].index("gutshot")]
        expect(row.locator("td").nth(3)).to_have_text(f"{ev:.2f}")
        page.goto(page.url + "#line=x x&player=0&hands=top pair")
        page.get_by_role("button", name="Table").click()
        page.reload()
        chosen = ",".join(np.array(hands.hands)[hands.among("top pair")])
        expected = report(solution, f"{chosen} | x x", "runout", 0).mean["oop_ev"]
        expect(page.locator("#cards tfoot")).to_contain_text(f"{expected:.2f}")
        expect(page.locator("#cards")).to_contain_text("hands of OOP that are top pair")


def test_a_new_card_keeps_the_line_and_a_narrow_page_keeps_the_board_and_combos_in_view(run):
    with page_at(make_explorer(run), "#line=x x / Qc b50", 390) as page:
        page.get_by_label("Choose the river").click()
        page.get_by_role("button", name="3d", exact=True).click()
        shows(page, result_at(tcfr.load(run), "x x / 3d b50"))
        page.get_by_label("76s", exact=True).click()
        expect(page.locator("#combos h2")).to_be_in_viewport()
        page.locator("#classes").scroll_into_view_if_needed()
        expect(page.locator("#whole-board")).to_be_in_viewport()


def test_a_batch_marks_a_size_that_is_the_all_in_and_a_row_leads_to_the_next(tmp_path):
    rows = [{}, {"board": "Qc9h6c2s", "stack": 60}]
    solutions = tcfr.solve_many([TURN | row for row in rows], iterations=20, out=tmp_path)
    with page_at(make_explorer(tmp_path), "", 1200) as page:
        expect(page.locator("thead")).to_contain_text("bet 75%")
        column = page.locator("thead th").all_inner_texts().index("bet 75%")
        expect(page.locator("tbody tr").last.locator("td").nth(column)).to_have_text("\N{EN DASH}")
        page.get_by_label("Line").fill("top pair | b33%")
        page.keyboard.press("Enter")
        expect(page.locator("h2").first).to_have_text("IP to act")
        page.locator("tbody a").first.click()
        page.get_by_label("Class of hand").select_option("")
        page.get_by_role("link", name="Next board").click()
        shows(page, result_at(solutions[1], "b33%"))


def test_infinity_sorts_as_a_number_and_a_refused_search_keeps_its_box(tmp_path):
    tcfr.sweep("kuhn", {"alpha": [2, np.inf, 1, 10]}, variant="dcfr", iterations=3, out=tmp_path)
    with page_at(make_explorer(tmp_path), "#sort=%2Balpha", 1200) as page:
        expect(page.locator("thead")).to_contain_text("alpha")
        column = [text.split()[0] for text in page.locator("th").all_inner_texts()].index("alpha")
        cells = page.locator(f"tbody td:nth-child({column + 1})")
        expect(cells).to_have_text(["1", "2", "10", "inf"])
        page.route("**/api/node*", lambda route: route.fulfill(json={"error": "Refused."}))
        page.goto(page.url.partition("#")[0] + "#setting=0&search=K")
        expect(page.get_by_role("alert")).to_contain_text("Refused.")
        expect(page.get_by_role("searchbox")).to_have_value("K")
