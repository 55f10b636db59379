import pickle

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from splaydb.api.display import as_table
from splaydb.series import plot_line, sparkline

LINES = "SELECT k, sparkline(x) AS trend, plot_line(x) AS plot FROM t GROUP BY k ORDER BY k"
TREND, PLOT = sparkline(range(100)), plot_line(range(100))


@pytest.fixture
def db(db):
    keys = ["<b>$x$\x1b[2J"] * 100 + ["日本"] * 100
    db.write("t", {"k": keys, "t": [*range(100)] * 2, "x": [*range(100)] * 2}, time="t", by="k")
    return db


def test_a_result_shows_pictures_whole_and_is_still_a_frame(db):
    settings, result = pl.Config.state(), db.sql(LINES)
    for shown in (str(result), repr(result), repr(result.sort("k").filter(True).head(2))):
        assert shown.count(TREND) == 2
        assert all(line in shown for line in PLOT.split("\n"))
        assert "\x1b" not in shown
    assert isinstance(result, pl.DataFrame)
    assert_frame_equal(pickle.loads(pickle.dumps(result)), pl.DataFrame(result.to_dict()))
    assert pl.Config.state() == settings
    assert type(db.sql("SELECT k, max(x) FROM t GROUP BY k")) is pl.DataFrame


def test_a_notebook_gets_text_that_stays_text(db):
    page = db.sql(LINES)._repr_html_()
    assert TREND in page and PLOT.replace('"', "&quot;") in page
    assert "&lt;b&gt;" in page and "<b>" not in page


def test_stored_pictures_show_whole_too(db):
    db.sql(f"CREATE VIEW v AS {LINES}; CREATE TABLE kept AS {LINES}")
    assert TREND in str(db.sql("SELECT trend FROM v"))
    assert PLOT.split("\n")[-1] in str(db.sql("SELECT plot FROM kept"))


@pytest.mark.parametrize(
    "call",
    [
        "dendrogram([x], x) FROM (SELECT DISTINCT x FROM t WHERE x < 5)",
        "tree_text(fit_tree_classifier([x], x > 50)) FROM t",
        "confusion_table(x > 50, x > 60) FROM t",
    ],
)
def test_trees_and_tables_show_whole(db, call):
    result = db.sql(f"SELECT {call}")
    lines = result.item().splitlines()
    assert len(lines) > 2 and all(line.rstrip() in str(result) for line in lines)


def test_a_long_or_empty_result(db):
    shown = str(db.sql("SELECT t, sparkline(x ORDER BY k) FROM t GROUP BY t")).split("\n")
    assert (len(shown), shown[-1]) == (64, "(100 rows)")
    assert str(db.sql(LINES).clear()) == "k  trend  plot\n─  ─────  ────"


def test_tall_cells_and_wide_characters_line_up():
    frame = pl.DataFrame({"k": ["日本", "e\u0301\u200d"], "plot": ["a\nbcd", None], "n": [1, 22]})
    assert as_table(frame).split("\n") == [
        "k     plot   n",
        "────  ────  ──",
        "日本  a      1",
        "      bcd",
        "",
        "e\u0301\u200d     NULL  22",
        "",
    ]
