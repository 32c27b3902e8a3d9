import json
import random
import re
import shutil
import threading
from contextlib import contextmanager

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

import tcfr
from tcfr.web.local import server_for
from tcfr.web.server import make_app
from tcfr.web.session import Bot, PlaySession
from tests.simulators import KuhnSimulator

MARKUP = "<img src=x onerror=alert(1)>"
SPOT = {"name": "holdem", "board": "Kd8s5h3c2d", "pot": 100, "stack": 100, "oop_range": "AA,JJ"}
SPOT |= {"ip_range": "QQ", "river": {"oop_bet": "a"}}


@pytest.fixture(scope="module")
def leduc(tmp_path_factory):
    folder = tmp_path_factory.mktemp("leduc")
    tcfr.solve("leduc", iterations=50, out=folder)
    return folder


def post(client, path, table, **body):
    return client.post(f"/api/{path}", json={"turn": table["turn"]} | body)


def played(client, hands, panel=False):
    """Every answer in some hands of random play."""
    generator, table = random.Random(0), client.get(f"/api/table?panel={json.dumps(panel)}").json
    yield table
    while table["hands"] < hands:
        action = generator.choice(table["actions"])["name"] if table["actions"] else None
        table = post(client, "move" if action else "deal", table, action=action, panel=panel).json
        yield table


def test_the_bots_cards_are_sent_only_at_a_showdown_or_with_the_panel(leduc):
    client, showdowns = make_app(Bot(leduc), 0).test_client(), 0
    for table in played(client, 100):
        opened = client.get("/api/table?panel=true").json
        (card,) = opened["scene"]["hands"][1 - table["seat"]]
        is_shown = table["result"] is not None and table["log"][-1][1] != "fold"
        assert (card in json.dumps(table)) == is_shown
        assert table["thoughts"] is None
        showdowns += is_shown
        for thought in opened["thoughts"]:
            wanted = (
                tcfr.load(leduc).policy.at(1 - table["seat"], thought["infoset"])
                if table["hands"] < 3
                else None
            )
            assert (
                not wanted or {a["label"]: a["probability"] for a in thought["actions"]} == wanted
            )
    assert 20 < showdowns < 100


def test_the_server_refuses_what_the_rules_do_not_allow(leduc):
    client = make_app(Bot(leduc), 0).test_client()
    table = client.get("/api/table").json
    for path, body in (
        ("move", {"action": "raise"}),
        ("move", {"action": ["check"]}),
        ("move", {"action": "check", "turn": 5}),
        ("deal", {}),
    ):
        refused = post(client, path, table, **body)
        assert (refused.status_code, refused.json) == (
            409,
            table | {"error": refused.json["error"]},
        )
    assert client.post("/api/move", data={"action": "check"}).status_code == 415
    assert client.get("/api/table", headers={"Host": "example.com"}).status_code == 400


def test_two_browsers_have_two_games_and_a_new_checkpoint_joins_at_the_next_hand(tmp_path):
    tcfr.solve("leduc", iterations=1, out=tmp_path)
    app = make_app(Bot(tmp_path), 0)
    first, second = app.test_client(), app.test_client()
    waiting = second.get("/api/table").json
    assert list(played(first, 3))[-1]["caption"].startswith("iteration 1,")
    tcfr.solve("leduc", iterations=20, out=tmp_path)
    assert list(played(first, 4))[-1]["caption"].startswith("iteration 20,")
    assert second.get("/api/table").json == waiting


def test_a_spot_is_dealt_and_paid_as_it_was_solved(tmp_path):
    solution = tcfr.solve(SPOT, iterations=200, out=tmp_path)
    version, generator = Bot(tmp_path).newest(), random.Random(0)
    sitting, results = PlaySession(version, generator), [[], []]
    while (table := sitting.seen(False))["hands"] < 1500:
        if table["result"] is None:
            shares = version.opponent.advice(sitting._state)[0]
            sitting.move(table["turn"], generator.choices([*shares], shares.values())[0])
        else:
            assert abs(table["result"]) == min(table["scene"]["spent"])
            results[table["seat"]].append(table["result"] + 50)
            sitting.deal(table["turn"], version)
    for own, value in zip(results, solution.values, strict=True):
        assert abs(np.mean(own) - value) < 3.5 * np.std(own) / len(own) ** 0.5


@pytest.mark.parametrize("game", ["kuhn", SPOT], ids=["kuhn", "spot"])
@pytest.mark.parametrize("rule", ["dcfr", "apcfr+"])
def test_only_regret_matching_shows_regrets(game, rule, tmp_path):
    tcfr.solve(game, rule, iterations=3, out=tmp_path)
    version = Bot(tmp_path).newest()
    shares, regrets = version.opponent.advice(PlaySession(version, random.Random(0))._state)
    assert sum(shares.values()) == pytest.approx(1)
    assert list(regrets) == (list(shares) if rule == "dcfr" else [])


def test_a_move_that_the_bot_fails_to_answer_is_undone(leduc):
    def fail(state):
        raise tcfr.PolicyError("no answer")

    version = Bot(leduc).newest()
    sitting = PlaySession(
        version._replace(opponent=version.opponent._replace(advice=fail)), random.Random(0)
    )
    before = sitting.seen(False)
    with pytest.raises(tcfr.PolicyError):
        sitting.move(0, "check")
    assert sitting.seen(False) == before


def test_a_small_simulators_scene_is_drawn(tmp_path):
    class Drawn(KuhnSimulator):
        def scene(self, state):
            return tcfr.Scene([["JQK"[card]] for card in state["cards"]], [], [1, 1])

    game = tcfr.load_game(Drawn())
    tcfr.solve(game, iterations=1, out=tmp_path)
    (own,), other = (
        make_app(Bot(tmp_path, game)).test_client().get("/api/table").json["scene"]["hands"]
    )
    assert (own in "JQK", other) == (True, [None])


def test_a_busy_port_and_an_empty_folder_are_named(leduc, tmp_path):
    with pytest.raises(tcfr.RunError, match="holds no checkpoint"):
        Bot(tmp_path)
    with served(leduc) as server, pytest.raises(tcfr.ConfigError, match="another --port"):
        server_for(make_app(Bot(leduc)), server.port)


@contextmanager
def served(run):
    server = server_for(make_app(Bot(run), 0), 0)
    assert server.socket.getsockname()[0] == "127.0.0.1"
    threading.Thread(target=server.serve_forever, daemon=True).start()
    try:
        yield server
    finally:
        server.shutdown()


@contextmanager
def page_of(run):
    path = next(
        filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
    )
    if path is None:
        pytest.skip("Chromium is not installed")
    with served(run) as server, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=["--disable-quic"])
        page, faults = browser.new_page(viewport={"width": 380, "height": 800}), []
        page.on("pageerror", faults.append)
        page.goto(f"http://127.0.0.1:{server.port}/")
        yield page
        assert page.evaluate("document.documentElement.scrollWidth") <= 380
        assert not faults
        browser.close()


@pytest.mark.slow
def test_a_browser_plays_whole_hands_of_holdem_against_networks(tmp_path):
    options = {"hidden": [8], "traversals": 8, "buffer_size": 1000, "evaluate_deals": 30}
    tcfr.solve("royal_holdem", method="deep", per_round=True, iterations=1, out=tmp_path, **options)
    with page_of(tmp_path) as page:
        expect(page.locator("#bots .back")).to_have_count(2)
        while not page.locator("#score").inner_text().endswith("in 6 hands"):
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
        page.get_by_role("button", name="Next hand").click()
        expect(page.get_by_role("button", name="<b>left</b>")).to_be_visible()
        expect(page.locator("#log li")).to_have_count(0)
        page.get_by_label("Show the bot's thinking").check()
        expect(page.locator("#panel")).to_contain_text(MARKUP)
        expect(page.locator("img, button b")).to_have_count(0)
