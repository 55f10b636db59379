"""The shell's parts, and the shell with piped input."""

import os

import polars as pl
import pytest
from prompt_toolkit.completion import CompleteEvent
from prompt_toolkit.document import Document

import splaydb
from splaydb.api.shell import manual
from splaydb.api.shell.completion import SqlCompleter
from splaydb.api.shell.names import Names
from splaydb.api.shell.scripts import is_complete

HOSTILE = 'x"; DROP TABLE trade; --\x1b[2J\u202e'


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        *(
            (text, True)
            for text in ["", "-- a", "SELECT 1;", "SELECT '日;'; -- it's", ".read it's"]
        ),
        *((text, True) for text in ["SELECT 1;\n.tables", "SELECT a\n.b;", "SELECT e'\\'';"]),
        *((text, False) for text in ["SELECT 1", "SELECT ';", "SELECT 1 -- ;", 'SELECT ";']),
        *((text, False) for text in ["SELECT $$;", "SELECT 1; /* ;", "SELECT 1; SELECT", "x"]),
        *((text, False) for text in ["SELECT '\n.tables", ".tables\nSELECT 1", "SELECT\n.5"]),
    ],
)
def test_where_a_statement_ends(text, expected):
    assert is_complete(text) is expected


@pytest.fixture(scope="module")
def names():
    with splaydb.connect() as db:
        db.write("trade", {"sym": ["A"], "price": [1.0], "order": [1], "p/l": [2]})
        db.write("quote", {"sym": ["A"], "bid": [1.0]})
        db.write(HOSTILE, {HOSTILE: [7]})
        db.sql("CREATE VIEW mid AS SELECT bid AS middle FROM quote; CREATE TEMP TABLE Own (z INT)")
        yield Names(db)


def completions(names, marked):
    document = Document(marked.replace("|", ""), marked.index("|"))
    return list(SqlCompleter(lambda: names).get_completions(document, CompleteEvent()))


@pytest.mark.parametrize(
    ("marked", "first", "is_all"),
    [
        ("sel|", ["select "], True),
        ("SELECT 1; SEL|", ["SELECT "], True),
        ("FROM tr|", ["trade"], True),
        ("FROM trade, mi|", ["mid"], True),
        ("FROM o|", ["Own"], False),
        ("FROM window_|", ["window_join("], True),
        ("WITH recent AS (FROM trade) FROM rec|", ["recent"], True),
        ("SELECT | FROM trade", ["sym", "price", '"order"', '"p/l"'], True),
        ("FROM trade; SELECT '日', | FROM quote; FROM mid", ["sym", "bid"], True),
        ("SELECT q.| FROM trade t ASOF JOIN quote AS q", ["sym", "bid"], True),
        ("SELECT T.p| FROM trade t, quote q", ["price", '"p/l"'], True),
        ('SELECT "p/| FROM trade', ['"p/l"'], True),
        ("SELECT mid.|", ["middle"], True),
        ("SELECT own.| FROM own", ["z"], True),
        ("SELECT s.| FROM (SELECT bid AS b FROM quote) s", ["b", "sym", "bid"], True),
        ("SELECT extract(year FROM pr|) FROM trade", ["price"], False),
        ("SELECT price AS cost FROM trade ORDER BY cos|", ["cost"], False),
        ("SELECT sparkl|", ["sparkline("], True),
        ("SELECT regexp_rep|", ["regexp_replace("], True),
        ("SELECT adf(abs(price), tr|) FROM trade", ["trend := "], False),
        ("FROM window_join('trade', 'quote', bef|", ["before := "], False),
        ("SELECT adf(price).pv| FROM trade", ["pvalue"], True),
        ("FROM trade WHE|", ["WHERE ", "WHEN "], False),
        ("SELECT 'pr| FROM trade", [], True),
        ("FROM trade -- pr|", [], True),
        (".sch|", [".schema"], True),
        (".schema q|", ["quote"], True),
        (".mode js|", ["json", "jsonl"], True),
        (".help sparkl|", ["sparkline"], True),
        (".explore trade --ke|", ["--keys"], True),
        (".read it's\nFROM q|", ["quote"], False),
    ],
)
def test_completion(names, marked, first, is_all):
    found = [each.text for each in completions(names, marked)]
    assert sorted(found if is_all else found[: len(first)]) == sorted(first)


def test_a_completed_name_stays_a_name(names):
    (table,) = completions(names, "FROM x|")
    (column,) = completions(names, f"SELECT t.| FROM {table.text} t")
    assert names._db.sql(f"SELECT {column.text} FROM {table.text}").item() == 7
    assert table.display_text.isascii() and table.display_text.isprintable()


def test_every_function_has_help_with_an_example(market):
    for name in manual.summaries():
        assert f"{name}(" in manual.entry(name).partition("Example:")[2]
    for function in manual.TABLE_FUNCTIONS.values():
        assert market.sql(function.example).height


def test_the_schema_makes_the_same_tables_and_stays_text(run, market):
    market.write('a"; DROP TABLE daily; --', {"select": [1], "it's": [2]}, time="it's")
    market.sql("CREATE VIEW v AS FROM daily")
    run("shell", "copy", given=run("shell", "market", given=".schema"))
    with splaydb.connect("copy") as copy:
        assert (copy.tables, copy.views) == (market.tables, market.views)
        for name in market:
            assert repr(copy[name]).partition("rows")[2] == repr(market[name]).partition("rows")[2]
    market.write(HOSTILE, {HOSTILE: [1]})
    printed = run("shell", "market", given=".tables\n.schema\n.info\n.history")
    assert "\x1b" not in printed and "\u202e" not in printed


def test_dot_commands(run, market, tmp_path):
    (tmp_path / "in.csv").write_text("a\n5\n")
    (tmp_path / "a b.sql").write_text(".mode csv\n.headers off\nSELECT 2;")
    script = """SELECT 1 AS one;
        .read 'a b.sql'
        .import in.csv t
        .once t.parquet
        SET threads = 1; FROM t;
        .output all.jsonl
        SELECT 3 AS n; SELECT 4 AS n;
        .output
        .tab d%
        .quit
        SELECT error('not reached');"""
    printed = run("shell", "market", given=script).splitlines()
    assert (printed[:4], printed[-1]) == (["one", "───", "  1", "2"], "daily")
    assert pl.read_parquet("t.parquet").item() == 5
    assert pl.read_ndjson("all.jsonl")["n"].to_list() == [3, 4]


@pytest.mark.parametrize(
    ("script", "message"),
    [
        (".tables\n\nSELECT 1;\n.timer off\nSELECT clse FROM daily;", "LINE 5: SELECT clse"),
        ("BEGIN; DROP TABLE daily;\n.tabels", "Did you mean '.tables'?"),
        ("BEGIN; DROP TABLE daily;", "rolled back"),
        (".dro daily", "Did you mean '.drop'?"),
        (".timezone Asia/Tokyo", "SET TimeZone"),
        (".explain FROM daily", "EXPLAIN before"),
        (".mode cvs", "Did you mean 'csv'?"),
        (".timer", "write .timer on|off"),
        (".read loop.sql", "loop.sql: .read goes more than"),
        (".explore", "See .help .explore"),
        (".output no/a.txt", "cannot write"),
    ],
)
def test_a_failure_ends_a_script_and_changes_nothing(run, echo, market, tmp_path, script, message):
    (tmp_path / "loop.sql").write_text(".read loop.sql")
    assert message in run("shell", "market", given=script, status=1)
    assert market.tables == ["daily"]


def test_a_data_set_is_made_only_to_store_something(run):
    assert run("shell", given="SELECT 1 AS a") == run("shell", "typo", given="SELECT 1 AS a")
    assert not os.listdir()


def test_help_fits_a_narrow_screen(run, monkeypatch):
    monkeypatch.setenv("COLUMNS", "50")
    printed = run("shell", given=".help\n.functions")
    assert max(len(line) for line in printed.splitlines() if len(line.split()) > 1) < 50
    assert set(manual.summaries()) <= set(printed.split())
