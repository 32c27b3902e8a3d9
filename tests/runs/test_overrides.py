"""An override takes effect, or is refused with the cause."""

import pytest

import tcfr
from tcfr.api import resolve_config

GRID = """
[game]
name = "kuhn"
[solver]
beta = 0.5
[sweep]
variant = ["dcfr", "dcfr+"]
alpha = [1, 2]
[sweep.with]
"dcfr+" = { gamma = 7 }
"""
SEARCH = (
    "[sweep]\nsamples = 3\nseed = 1\nalpha = { min = 1, max = 2 }\ngamma = { min = 1, max = 2 }"
)
SPOT = """
[game]
name = "holdem"
board = "Qs9h7d5c4s"
stack = 900
oop_range = "AA,T8s"
ip_range = "KK"
river = { oop_bet = "50%" }
"""


@pytest.fixture
def config(tmp_path):
    def read(text, *overrides):
        (tmp_path / "job.toml").write_text(text)
        return resolve_config(tmp_path / "job.toml", None, overrides)

    return read


def values(config, key):
    return [getattr(setting.solver, key) for setting in config.settings]


@pytest.mark.parametrize(
    ("text", "override", "key", "expected"),
    [
        (GRID, "solver.alpha=4", "alpha", [4, 4]),
        (GRID, "Solver.Gamma=3", "gamma", [3] * 4),
        (GRID, "sweep.gamma=[3]", "gamma", [3] * 4),
        (GRID, "sweep.beta=[0, 1]", "beta", [0, 1, 0, 1, None, None]),
        (GRID, "solver.variant=dcfr", "variant_name", ["dcfr"] * 2),
        (GRID, "sweep.variant=['dcfr']", "variant_name", ["dcfr"] * 2),
        (GRID.replace("beta = 0.5", "gamma = 4"), "solver.variant=dcfr+", "gamma", [7, 7]),
        (SEARCH, "solver.alpha=4", "alpha", [4] * 3),
        (SEARCH, "solver.seed=4", "seed", [4] * 3),
        ("[sweep]\niterations = [1, 2]\nseed = [1, 2]", "solver.iterations=5", "cap", [5, 5]),
    ],
)
def test_an_override_reaches_every_setting_of_a_sweep(config, text, override, key, expected):
    assert values(config(text, override), key) == expected


@pytest.mark.parametrize(
    ("text", "overrides"),
    [
        (GRID.replace("beta = 0.5", "alpha = 4"), []),
        (GRID, ["solver.alpha=4", "sweep.alpha=[1, 2]"]),
        (GRID.replace("beta = 0.5", "gamma = 4"), ["sweep.with.dcfr.gamma=2"]),
        ("[solver]\ndtype = 'float32'\n[sweep]\ndtype = ['float64']", []),
    ],
)
def test_a_solver_key_that_reaches_no_setting_is_refused(config, text, overrides):
    with pytest.raises(tcfr.ConfigError, match=r"is set twice: sweep\..* takes its place"):
        config(text, *overrides)


@pytest.mark.parametrize("key", ["alpha", "iterations", "target", "seed"])
def test_an_argument_that_is_also_swept_is_refused(key):
    with pytest.raises(tcfr.ConfigError, match=f"{key} is set twice"):
        tcfr.sweep("kuhn", {key: [1, 2]}, **{key: 4})


def test_an_option_and_an_override_of_one_key_are_refused(command, tmp_path):
    (tmp_path / "job.toml").write_text(GRID)
    for arguments in (
        ("solve", "kuhn", "--iterations=5", "--set=solver.iterations=7"),
        ("run", "job.toml", "--out=a", "--set=run.out=b"),
    ):
        status, _, errors = command(*arguments)
        assert (status, "is set twice" in errors) == (2, True)


def test_a_method_that_implies_sampling_leaves_it_to_the_sweep(config):
    text = "[solver]\nmethod = 'sampled'\n[sweep]\nsampling = ['outcome', 'chance']"
    assert values(config(text), "sampling") == ["outcome", "chance"]


@pytest.mark.parametrize("batch", ["table = 'rows.csv'", "games = [{ pot = 100 }, { pot = 300 }]"])
def test_an_override_reaches_every_row_of_a_batch(config, tmp_path, batch):
    (tmp_path / "rows.csv").write_text("pot,river.bet\n100,75%\n300,\n")
    sources = config(f"{SPOT}[batch]\n{batch}", "game.pot=40", "game.river.bet=25%").sources()
    assert [source.load().names.tree.actions(0) for source in sources] == [["x", "b10"]] * 2


def test_a_parameter_in_a_rows_name_overrides_the_game_table(config):
    text = "[game]\nplayers = 3\n[batch]\ngames = ['kuhn', 'kuhn(players=2)']"
    for overrides, players in (([], [3, 2]), (["game.players=3"], [3, 3])):
        assert [row.load().num_players for row in config(text, *overrides).sources()] == players


def test_overrides_are_applied_in_order(config):
    overrides = "game.river.bet=10%", "game.river={}", "game.river.bet=20%"
    assert config(SPOT, *overrides).game["river"] == {"bet": "20%"}
