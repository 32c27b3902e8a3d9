import csv
import io
import json
import re
from pathlib import Path

import pytest

import tcfr

CONFIG = """
[game]
name = "holdem"
board = "Kd8s5h3c"
pot = 100
stack = 100
oop_range = "AA,JJ"
ip_range = "QQ"
river = { oop_bet = "a" }
[solver]
iterations = 200
"""


@pytest.fixture
def solved(command):
    Path("spot.toml").write_text(CONFIG)
    status, out, _ = command("run", "spot.toml", "--json")
    assert status == 0
    return json.loads(out)


def test_json_adds_the_holdem_figures(solved):
    assert solved["exploitability_pct_pot"] == pytest.approx(solved["exploitability"])
    assert (solved["combos"], solved["lines"]) == ([12, 6], 3)
    assert solved["equity"] == pytest.approx([0.5, 0.5])


def test_show_prints_the_grid_and_hands_and_draws_it(solved, command):
    status, out, _ = command("show", "runs/spot", "x x / As", "--picture", "grid.png")
    assert status == 0
    rows = out.splitlines()
    assert rows[rows.index(next(row for row in rows if row.startswith("AA "))) + 1].startswith(
        "aaaaa ."
    )
    assert "AhAd" in out
    assert "AsAh" not in out
    assert Path("grid.png").read_bytes().startswith(b"\x89PNG")
    assert (
        "QhQd" in command("show", "runs/spot", "x x / As", "--player", "1", "--picture", "a.svg")[1]
    )
    one_hand = command("show", "runs/spot", "JhJd | x x / As")[1]
    assert re.search(r"\Ahand .*\nJhJd .* middle pocket pair\n\naction .* EV loss", one_hand)
    for wrong in (["x b50"], ["", "--picture", "grid.bmp"], ["", "--player", "2"]):
        status, _, error = command("show", "runs/spot", *wrong)
        assert (status, error[:6]) == (2, "Error:")


def test_export_gives_the_same_table_as_csv_and_json(solved, command):
    _, out, note = command("export", "runs/spot")
    assert {row["line"] for row in csv.DictReader(io.StringIO(out))} == {"", "x"}
    assert "--all" in note
    for name in ("all.csv", "all.json"):
        assert command("export", "runs/spot", "--all", "--out", name) == (0, "", "")
    records = json.loads(Path("all.json").read_text())
    assert len({record["line"] for record in records}) == 2 + 48 * 3
    as_text = [{k: "" if v is None else str(v) for k, v in record.items()} for record in records]
    assert list(csv.DictReader(io.StringIO(Path("all.csv").read_text()))) == as_text
    root = [record["ev_chips"] for record in records if record["line"] == ""]
    assert sum(root) / len(root) == pytest.approx(solved["values"][0], abs=1e-3)
    assert command("export", "runs/spot", "b1", "--out", "all.json")[0] == 2
    assert json.loads(Path("all.json").read_text()) == records


def test_a_general_batch_is_shown_and_exported_by_row(command):
    Path("coins.csv").write_text("heads,tails\n1,-1\n-1,1\n")
    Path("coins.toml").write_text('[game]\nname = "coin_toss"\n[batch]\ntable = "coins.csv"\n')
    lines = command("run", "coins.toml", "--json")[1].splitlines()
    assert [json.loads(line)["row"] for line in lines] == [0, 1]
    Path("coins.csv").write_text("heads,tails,weight\n3,3,1\n7,7,3\n")
    assert re.search(r"mean of 2 +6 +-6", command("run", "coins.toml", "--out", "weighted")[1])
    assert "heads 0.75" in command("show", "runs/coins", "play", "--row", "1")[1]
    records = json.loads(command("export", "runs/coins", "play", "--format", "json")[1])
    assert [r["probability"] for r in records] == pytest.approx([0.25, 0.75, 0.75, 0.25], abs=0.01)
    assert len(command("info", "coins.toml", "--json")[1].splitlines()) == 2


def test_a_batch_is_shown_in_holdems_units_without_reading_its_arrays(command, monkeypatch):
    spot = {"name": "holdem", "board": "Kd8s5h3c2d", "stack": 100, "river": {"oop_bet": "a"}}
    spot |= {"oop_range": "AA,JJ", "ip_range": "QQ"}
    tcfr.solve_many([spot | {"pot": pot} for pot in (60, 100)], iterations=3, out="batch")
    monkeypatch.delattr("tcfr.runs.store.read_arrays")
    status, out, _ = command("show", "batch")
    assert status == 0
    titles = "exploitability (chips)", "% of pot", "values (chips)", "equity", "first action"
    assert tuple(re.split(r"  +", out.splitlines()[0])[-5:]) == titles
