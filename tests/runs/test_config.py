import math

import pytest

import tcfr

CONFIG = '[game]\nname = "kuhn"\n\n[solver]\nvariant = "cfr+"\niterations = 20\n'


@pytest.fixture
def config(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "small.toml").write_text(CONFIG)
    return tmp_path / "small.toml"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_a_config_runs_however_it_was_saved(config, encoding):
    config.write_bytes(CONFIG.upper().replace("\n", "\r\n").encode(encoding))
    expected = tcfr.solve("kuhn", "cfr+", iterations=20).exploitability
    assert tcfr.run(config).exploitability == tcfr.load("runs/small").exploitability == expected


def test_overrides_reach_the_game_and_the_solver(config):
    solution = tcfr.run(config, out="a", overrides=["game.players=3", "solver.gamma=2"])
    assert (len(solution.values), solution.setting["gamma"]) == (3, 2)
    assert tcfr.load("a").config["game"] == {"name": "kuhn", "players": 3}


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("solver.iteration=5", "Unknown key solver.iteration. Did you mean 'iterations'"),
        ("solve.iterations=5", r"Unknown table \[solve\]. Did you mean 'solver'"),
        ("solver.iterations=0", "solver.iterations should be greater"),
        ("solver.iterations=2.5", "solver.iterations should be a valid integer"),
        ("solver.iterations=true", "must be a number"),
        ("solver.variant=dfcr", "Unknown variant"),
        ("solver.beta=1", "cfr\\+ has no beta. It belongs to dcfr"),
        ("solver.gamma=nan", "gamma must be a number"),
        ("solver.gamma=-1", "not negative"),
        ("solver.dtype=float16", "float32 or float64"),
        ("solver.target=nan", "solver.target must be"),
        ("solver.target=-1", "solver.target must be"),
        ("solver.target=1%", "has no pot"),
        ("run.device=tpu", "no tpu device"),
        ("run.max_memory=1kB", "needs .* of memory, but 1 kB"),
        ("game.name=3", "needs a name"),
        ("iterations=5", "table.key=value"),
    ],
)
def test_a_mistake_is_named_before_anything_is_written(config, override, message):
    with pytest.raises(tcfr.TcfrError, match=message):
        tcfr.run(config, overrides=[override])
    assert list(config.parent.iterdir()) == [config]


def test_a_file_that_cannot_be_read_is_named(config):
    config.write_text("[game]\nname = kuhn\n")
    with pytest.raises(tcfr.ConfigError, match=r"small.toml: .*line 2"):
        tcfr.run(config)
    with pytest.raises(tcfr.ConfigError, match=r"Cannot read absent.toml"):
        tcfr.run("absent.toml")


@pytest.mark.parametrize("key", ["alpha", "beta", "gamma"])
def test_nan_is_refused(key):
    with pytest.raises(tcfr.ConfigError, match=key):
        tcfr.DCFR(**{key: math.nan})


def test_the_default_variant_suits_the_game_and_the_exponents_that_are_set(config):
    config.write_text('[batch]\ngames = ["kuhn", "kuhn(3)"]\n[solver]\niterations = 1')
    assert [each.setting["variant"] for each in tcfr.run(config)] == ["pcfr+", "dcfr"]
    with_alpha = tcfr.run(config, out="a", overrides=["solver.alpha=2"])
    assert [each.setting["variant"] for each in with_alpha] == ["dcfr", "dcfr"]
    river = {"name": "holdem", "board": "Kd8s5h3c2d", "pot": 1, "stack": 1}
    river |= {"oop_range": "AA", "ip_range": "QQ", "sizes": "none"}
    for variant, exponents in ((None, [1.25, 0.25, 4]), ("dcfr", [1.5, 0, 2])):
        setting = tcfr.solve(river, variant, iterations=1).setting
        assert [setting[key] for key in ("alpha", "beta", "gamma")] == exponents


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("gamma = 1,5", "decimals with a point"),
        ("[sweep]\ngamma = [1,5, 2,5]", "line 8: .*decimal commas"),
        ("dtype = \u201cfloat64\u201d", "straight quotes"),
        ("My notes", "begin with #"),
        ("gamma =\xa02", r"line 7.*a no-break space \(U\+00A0\)"),
        ("\u200bgamma = 2", "a zero width space"),
        ("\xa0", "a no-break space"),
        ("gamma = \u22122", "a minus sign"),
        ("gamma \uff1d 2", "a fullwidth equals sign"),
        ("g\u0430mma = 2", "a cyrillic small letter a"),
        ("dtype = 'float64\u200b'", "solver.dtype holds a zero width space"),
        ("dtype = '\u201cfloat64\u201d'", "solver.dtype holds a left double quotation mark"),
        ("gamma = 1,5  # it\u2019s high", "decimals with a point"),
    ],
)
def test_a_config_typed_as_prose_is_told_the_cause(config, line, message):
    config.write_text(CONFIG + line + "\n")
    with pytest.raises(tcfr.ConfigError, match=message):
        tcfr.run(config)


def test_a_look_alike_in_a_game_is_named_and_one_in_a_label_is_kept(config):
    label = "Bo\u2019s\xa0game"
    assert tcfr.run(config, overrides={"game.label": label}).config["game"]["label"] == label
    with pytest.raises(tcfr.GameError, match=r"game\.name holds a cyrillic small letter ka"):
        tcfr.run(config, overrides={"game.label": label, "game.name": "\u043auhn"})


def test_payoffs_beyond_the_dtype_are_refused():
    with pytest.raises(tcfr.GameError, match="float64"):
        tcfr.solve([[1e39, -1], [-1, 1]])
