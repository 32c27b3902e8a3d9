"""The explorer's forms: a new spot, a lock and a review."""

import time

import pytest
from playwright.sync_api import expect

import tcfr
from tcfr.web.explorer import make_explorer
from tcfr_games.holdem import parse_range, result_at
from tests.hand_histories import STARS
from tests.study.spots import RIVER
from tests.web.browsing import MARKUP, page_at

FORM = {"board": "Kd8s5h3c2d", "pot": "100", "oop_stack": "100", "ip_stack": "100"}
FORM |= {"oop_range": "AA,JJ", "ip_range": "QQ", "river.bet": "a"}
SOLVING = 120_000  # milliseconds; the kernel may have to be built


def ended(client):
    while (task := client.get("/api/task").json)["is_running"]:
        time.sleep(0.02)
    return task


def test_a_spot_is_set_up_in_an_empty_folder_solved_and_listed(tmp_path):
    with page_at(make_explorer(tmp_path), "", 1200) as page:
        page.get_by_role("link", name="Solve a new spot").click()
        for card in ("Kd", "8s", "5h", "3c", "2d"):
            page.get_by_role("button", name=card, exact=True).click()
        page.get_by_label("OOP's range", exact=True).fill("AA")
        expect(page.get_by_text("6.0 combos")).to_be_visible()
        page.get_by_label("OOP JJ").click()
        expect(page.get_by_label("OOP's range", exact=True)).to_have_value("AA,JJ")
        page.get_by_label("IP's range", exact=True).fill("QQ")
        page.get_by_label("Rake, %").fill("5")
        expect(page.locator("#size")).to_contain_text("of memory", timeout=SOLVING)
        page.get_by_role("button", name="Solve").click()
        expect(page.locator("#summary")).to_contain_text("The rake is 5%", timeout=SOLVING)
        page.get_by_role("link", name="Practise this decision").click()
        expect(page.get_by_role("button", name="bet 4.13")).to_be_enabled()
        page.go_back()
        page.get_by_role("link", name="tcfr", exact=True).click()
        expect(page.locator("tbody a")).to_have_text(["Kd8s5h3c2d"])
    again = tcfr.run(tmp_path / "Kd8s5h3c2d.toml", out=tmp_path / "again")
    assert again.values == tcfr.load(tmp_path / "Kd8s5h3c2d").values
    assert parse_range(again.config["game"]["oop_range"]) == parse_range("AA,JJ")


def test_a_decision_is_locked_solved_again_and_compared(tmp_path):
    tcfr.solve(RIVER, target="0.01%", out=tmp_path / "river")
    with page_at(make_explorer(tmp_path / "river"), "#line=a100") as page:
        page.get_by_text("Lock this decision").click()
        page.get_by_label("fold, %").fill("80")
        page.get_by_role("button", name="Solve again").click()
        expect(page.locator("#lock .fault")).to_contain_text("sums to 1.3")
        page.get_by_label("call, %").fill("20")
        page.get_by_role("button", name="Solve again").click()
        expect(page.locator("#comparison")).to_contain_text("50.0%80.0%+30.0%", timeout=SOLVING)
        expect(page.locator(".grids h2")).to_have_text(["Before", "After"])
    # Aces win 100 or 200, and jacks always bluff, to win 100 or lose 100.
    assert tcfr.load(tmp_path / "river-locked").values[0] == pytest.approx(90, abs=1)


@pytest.mark.slow
def test_a_pasted_hand_is_reviewed_step_by_step(tmp_path):
    with page_at(make_explorer(tmp_path), "#page=review") as page:
        page.get_by_label("Hand history").fill(STARS.replace("=BB", MARKUP) + STARS[:200])
        page.get_by_label("OOP's range", exact=True).fill("AcAd")
        page.get_by_label("IP's range", exact=True).fill("QQ")
        page.get_by_role("button", name="Review").click()
        expect(page.locator(".reviewed")).to_contain_text(f"{MARKUP} (BB)", timeout=SOLVING)
        for _ in range(5):
            page.get_by_role("button", name="Next").click()
        expect(page.locator(".reviewed")).to_contain_text(
            "It lost 6.00 big blinds: the best was fold"
        )
        expect(page.get_by_text("was skipped")).to_be_visible()


def test_the_newest_lock_wins_for_its_hands_and_an_earlier_one_can_be_released(tmp_path):
    tcfr.solve(RIVER, iterations=20, out=tmp_path / "run")
    client, run = make_explorer(tmp_path).test_client(), "run"
    for form, bets in (
        ({"hands": "JJ", "shares": {"x": "100"}}, (1, 0)),
        ({"hands": "", "shares": {"x": "60", "a100": "40"}}, (0.4, 0.4)),
        ({"hands": "JJ", "shares": {"x": "100"}}, (0.4, 0)),
        ({"hands": "JJ", "shares": {"a100": "100"}, "released": [0]}, (1, 1)),
        ({"hands": "JJ", "shares": {"a100": "30"}, "kind": "less"}, (1, 0.7)),
    ):
        given = {"run": run, "line": "", "kind": "strategy", "target": "0.01"} | form
        assert "error" not in client.post("/api/holdem/lock", json=given).json
        result = result_at(tcfr.load(tmp_path / (run := ended(client)["result"]["run"])))
        means = [result.strategy[1, result.ranges[0].among(hands)].mean() for hands in ("AA", "JJ")]
        assert means[1] == pytest.approx(bets[1], abs=1e-3)
        assert bets[0] == 1 or means[0] == pytest.approx(bets[0], abs=1e-3)


def test_a_form_keeps_its_texts_and_a_tournaments_table_pays_chips(tmp_path):
    client = (explorer := make_explorer(tmp_path)).test_client()
    prizes = {"payouts": "50, 30, 20", "other_stacks": "40, 250", "name": "checkpoints"}
    client.post("/api/holdem/solve", json=FORM | prizes)
    assert ended(client)["result"] == {"run": "checkpoints-1"}
    with page_at(explorer, "#page=new") as page:
        page.get_by_label("IP's range", exact=True).fill("QQ")
        page.reload()
        expect(page.get_by_text("6.0 combos")).to_be_visible()
        page.goto(page.url.partition("#")[0] + "play/checkpoints-1/0/#seat=1&line=a")
        page.get_by_role("button", name="fold").click()
        expect(page.locator("#bots .chips")).to_have_text("takes 100")
        expect(page.locator("#costs")).to_contain_text("prize money")


def test_a_solve_that_is_stopped_is_saved_and_no_name_is_overwritten(tmp_path):
    (tmp_path / "mine.toml").write_text("kept")
    client = make_explorer(tmp_path).test_client()
    endless = FORM | {"name": "mine", "target": "0", "oop_range": "22+,AK", "river.bet": "33%,a"}
    assert client.post("/api/holdem/solve", json=endless).json["is_running"]
    client.post("/api/stop", json={})
    assert ended(client)["result"] == {"run": "mine-2"}
    assert tcfr.load(tmp_path / "mine-2").stop_reason == "callback"
    assert (tmp_path / "mine.toml").read_text() == "kept"


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"name": "../out"}, "must have up to 80 letters"),
        ({"oop_range": "range.txt"}, "looks like the name of a file"),
        ({"payouts": "prizes.txt"}, "must be amounts"),
        ({"board": "Kd8s"}, "three, four or five"),
        ({"pot": ["x"]}, "must be text"),
        ({"river.bet": "huge"}, "is not a size"),
    ],
)
def test_a_form_names_no_file_and_a_fault_in_it_writes_nothing(changes, cause, tmp_path):
    client = make_explorer(tmp_path).test_client()
    assert cause in client.post("/api/holdem/solve", json=FORM | changes).json["error"]
    assert not list(tmp_path.iterdir())


def test_another_site_starts_no_solve_and_no_run_outside_the_folder_opens(tmp_path):
    tcfr.solve("kuhn", iterations=1, out=tmp_path / "outside")
    (folder := tmp_path / "runs").mkdir()
    client, route = make_explorer(folder).test_client(), "/api/holdem/solve"
    assert (
        client.post(route, json=FORM, headers={"Origin": "http://example.com"}).status_code == 403
    )
    assert client.post(route, data=FORM).status_code == 415
    assert client.get(route).status_code == 405
    for name in ("../outside", str(tmp_path / "outside"), ".."):
        assert (
            "not the name of a run"
            in client.get("/api/run", query_string={"run": name}).json["error"]
        )
    assert not list(folder.iterdir())
