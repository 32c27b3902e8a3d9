"""A batch's table and a config's numbers, as people really save them."""

import pytest

import tcfr
from tcfr.runs.config import read_config

SPOT = """
[game]
name = "holdem"
board = "Qs9h7d5c4s"
pot = 200
stack = 900
oop_range = "AA,T8s"
ip_range = "KK"
sizes = "none"
"""


@pytest.fixture
def config(tmp_path):
    def read(text):
        (tmp_path / "job.toml").write_text(text)
        return read_config(tmp_path / "job.toml", {})

    return read


@pytest.fixture
def games(tmp_path, config):
    def read(text):
        (tmp_path / "rows.csv").write_text(text)
        sources = config(SPOT + '[batch]\ntable = "rows.csv"').sources()
        return [source.load() for source in sources]

    return read


def column(games, key):
    return [game.source.get(key) for game in games]


@pytest.mark.parametrize(
    "text",
    [
        "label,pot\n#1,100\n#2 wet board here,300\n",
        "# By hand, on Monday\nlabel;pot\n#1;100\n#note\n#2 wet board here;300\n# the end\n",
        "# label,pot\n#1,100\n#2 wet board here,300\n",
        "Qs9h7d5c4s\nlabel,pot\n#1,100\n#2 wet board here,300\n",
        ",label,pot\n0,#1,100\n1,#2 wet board here,300\n",
        "Unnamed: 0\tlabel\tpot\n0\t#1\t100\n1\t#2 wet board here\t300\n",
    ],
)
def test_a_label_may_begin_with_a_hash(games, text):
    found = games(text)
    assert column(found, "label") == ["#1", "#2 wet board here"]
    assert column(found, "pot") == [100, 300]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("rake,pot\n1,100\n", 'Write "1%" or "100%"'),
        ("add_all_in,pot\n100,100\n", 'Write "100%" or "10000%"'),
    ],
)
def test_a_bare_number_that_could_be_a_percentage_is_refused(games, text, message):
    with pytest.raises(tcfr.GameError, match=message):
        games(text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('label,pot\n"small,100\nlarge,300\n', "line 2: a quote is left open"),
        ('pot,label\n100,"small\n300,"large"\n', "line 2: a quote is left open"),
        ("pot\tstack\n100\t5.000\n", "5.000 could be thousands"),
        ("pot,stack\n100,5.000\n", "5.000, which could be thousands"),
        ('pot,stack\n100,"5,000"\n', "5,000 could be thousands"),
        ("river.bet;pot\n1,000c;100\n", "'1,000c' could be thousands"),
        ("river.bet,pot\n1.500c,100\n", "'1.500c' could be thousands"),
        ("pot,stack\n100\n", "1 cells, but the header 2"),
        ("pot,\n100,7\n", "2 cells, but the header 1"),
        ("label,pot\nsmall,100\nTotal,100\n", "line 3: the row 'Total' could be a game"),
        ("label,pot\na,100\nb,300\nMean pot,200\n", "line 4: the row 'Mean pot' could be"),
        ("label,pot\nsmall,100\n# 2,300\n", "line 3: this could be a comment or a row"),
        ('label,pot\n"small,100\nlarge",300\nx,"1"\n', "line 2: a quote that opens here"),
        ("river.bet;pot\n33,75%;100\n", "33,75 could be one size or two"),
        ("small,100\nlabel,pot\nlarge,300\n", "line 1: this could be a title, or a row"),
        ("pot,borad\n100,Ks7h2d3c4c\n", "'borad' is not a key of holdem. Did you mean 'board'"),
        ("pot,OOP\n100,QQ\n", "'OOP' is not a key"),
        ("pot,river bet\n100,a\n", "'river bet' is not a key"),
        ("pot,hero\n100,QQ+\n", "'hero' is not a key"),
        ("pot,runout\n100,Ks7h2d3c4c\n", "'runout' is not a key"),
        ("pot,rivr.raise\n100,a\n", "'rivr.raise' is not a key"),
        ("pot,variant\n100,cfr+\n", "'variant' is not a key"),
        ("pot,ante\n100,5\n", "'ante' is not a key.*name it label.ante"),
        ("dry,Ks7h2d3c4c\nwet,9s8s7h3c4c\n", "'dry' is not a key"),
    ],
)
def test_what_cannot_be_told_is_refused(games, text, message):
    with pytest.raises(tcfr.TcfrError, match=message):
        games(text)


@pytest.mark.parametrize(
    "text",
    [
        "pot,stack\n100,\n# 200,500\n300,\n",
        "label,pot\naverage,100\n## large,200\n# by hand, on Monday\ntotal bluff,300\n",
        "Rivers,2024\nlabel,pot,stack\na,100,\nb,300,\n",
    ],
)
def test_what_cannot_be_a_row_is_skipped(games, text):
    assert column(games(text), "pot") == [100, 300]


def test_columns_of_notes_are_kept_as_labels(games, tmp_path):
    rows = games("ID,pot,Notes,Villain,label.ante\n7,100,from Tuesday,Bo,5\n8,300,,Al,\n")
    assert column(rows, "label.notes") == ["from Tuesday", None]
    assert [rows[0].source[f"label.{key}"] for key in ("id", "villain", "ante")] == ["7", "Bo", "5"]
    assert column(games("pot\n100\n300\n"), "pot") == column(rows, "pot")

    (tmp_path / "rows.csv").write_text("name,players,source\nkuhn,2,my thesis\n")
    (tmp_path / "job.toml").write_text("[batch]\ntable = 'rows.csv'\n[solver]\niterations = 1")
    tcfr.run(tmp_path / "job.toml", out=tmp_path / "run")
    assert "my thesis" in (tmp_path / "run/results.csv").read_text()


@pytest.mark.parametrize(
    "text",
    [
        "label,which\na,kuhn\nb,leduc\n",
        "cards,bidding\n3,shown\n3,secret\n",
        "cards,order\n3,descending\n4,random\n",
    ],
)
def test_a_column_that_may_be_meant_to_change_the_game_is_not_a_label(text, tmp_path):
    (tmp_path / "rows.csv").write_text(text)
    (tmp_path / "job.toml").write_text("game.name = 'goofspiel'\nbatch.table = 'rows.csv'")
    with pytest.raises(tcfr.ConfigError, match="is not a key of goofspiel"):
        tcfr.run(tmp_path / "job.toml", out=tmp_path / "run")


def test_a_row_named_all_in_is_no_sum(games):
    assert column(games("label,pot\nsmall,100\nall in,100\n"), "label") == ["small", "all in"]


def test_a_semicolon_table_has_decimal_commas_in_sizes_and_weights(games):
    (game,) = games("river.bet;river.raise;weight;rake\n37,5%;2,6x;58%;2,5%\n")
    tree = game.names.tree
    assert tree.actions(0) == ["x", "b75"]
    assert tree.actions(tree.child(0, "b75")) == ["f", "c", "r195"]
    assert (game.source["weight"], game.names.rake) == (0.58, 0.025)


def test_a_pio_list_of_boards_is_a_table(games):
    found = games("My subset\n# of 3\nKs7h2d3c4c:3.5\n5s5h2d3c4c\n\nJs7h2d3c4c:12\n")
    assert column(found, "board") == ["Ks7h2d3c4c", "5s5h2d3c4c", "Js7h2d3c4c"]
    assert column(found, "weight") == [3.5, None, 12]


@pytest.mark.parametrize(
    "text",
    [
        SPOT.replace("900", "5.000"),
        '[game]\nname = "liars_dice(sides=2.000)"',
        '[game]\nname = "kuhn"\nmax_nodes = 100.000',
        '[game]\nname = "kuhn"\n[solver]\niterations = 10.000',
        '[game]\nname = "kuhn"\n[solver]\niterations = "10.000"',
        '[game]\nname = "kuhn"\n[sweep]\nseed = [1.000, 2]',
        '[game]\nname = "kuhn"\n[run]\nmax_memory = "1.500,5,0GB"',
        '[game]\nname = "kuhn"\n[run]\nmax_memory = "1,500MB"',
    ],
)
def test_a_whole_number_with_three_places_is_refused(config, text):
    with pytest.raises(tcfr.TcfrError, match=r"could be thousands|must be a size"):
        config(text).sources()[0].load()


@pytest.mark.parametrize("size", ['"1,5GB"', '"1.5 gb"', '"1500MB"', "1_500_000_000"])
def test_a_size_of_memory_may_have_a_decimal_comma(config, size):
    assert config(f"[run]\nmax_memory = {size}").run.max_memory == 1.5e9


def test_a_range_file_is_found_beside_its_config(config, tmp_path):
    (tmp_path / "ranges").mkdir()
    (tmp_path / "ranges/big blind.rng").write_text("AA\n0.5;12.5\nKK\n0.0;-3.0\n")
    game = config(SPOT.replace("AA,T8s", "ranges/big blind.rng")).sources()[0].load()
    assert game.names.ranges[0].tolist() == [0.5] * 6
