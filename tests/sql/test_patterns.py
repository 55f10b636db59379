import datetime as dt

import numpy as np
import polars as pl
import pytest
from naive_patterns import walk
from polars.testing import assert_frame_equal

import splaydb
from splaydb import series

DAYS = 700
ROWS = pl.DataFrame(
    {
        "sym": np.repeat(["A", "B", "C", "D"], DAYS),
        "date": np.tile(np.datetime64("2020-01-01") + np.arange(DAYS), 4),
        "close": walk(4 * DAYS),
    }
).with_columns(pl.when(pl.int_range(pl.len()) != 900).then("close"))
PATTERN = ROWS["close"][1500:1520].to_list()


@pytest.fixture(scope="module")
def market():
    with splaydb.connect() as db:
        db.write("daily", ROWS, time="date", by="sym", partition="year")
        yield db


def rows_of(db, call, source="daily", parameters=None):
    query = f"SELECT unnest({call}, recursive := true) FROM {source}"
    return db.sql(query, parameters, tables={"shuffled": ROWS.sample(fraction=1, shuffle=True)})


@pytest.mark.parametrize("source", ["daily", "(FROM daily ORDER BY hash(close))"])
@pytest.mark.parametrize(
    "name", ["similar_windows", "pattern_forecast", "matrix_profile", "motifs", "anomalies"]
)
def test_each_group_gets_what_python_gives(market, name, source):
    found = market.sql(
        f"SELECT sym, {name}(close, length := 20 ORDER BY date) FROM {source} GROUP BY sym"
    )
    assert found.height == 4
    for sym, rows in zip(*found, strict=True):
        own = ROWS.filter(sym=sym)
        expected = getattr(series, name)(own["close"], length=20, time=own["date"])
        assert_frame_equal(rows.struct.unnest(), expected, check_exact=True)


@pytest.mark.parametrize("source", ["daily", "shuffled"])
@pytest.mark.parametrize(
    ("pattern", "parameters"),
    [
        (f"{PATTERN}::DOUBLE[]", None),
        ("$p", {"p": PATTERN}),
        ("$p", {"p": np.array(PATTERN)}),
        (
            "(SELECT list(close ORDER BY date) FROM daily "
            "WHERE sym = 'C' AND date BETWEEN '2020-04-10' AND '2020-04-29')",
            None,
        ),
    ],
)
def test_a_pattern_is_looked_for_in_every_key(market, source, pattern, parameters):
    call = f"similar_windows(close, by := sym, pattern := {pattern} ORDER BY date)"
    found = rows_of(market, call, source, parameters)
    expected = series.similar_windows(
        ROWS["close"], by=ROWS["sym"], time=ROWS["date"], pattern=PATTERN
    )
    assert_frame_equal(found, expected)
    assert found.row(0)[:4] == ("C", dt.date(2020, 4, 10), dt.date(2020, 4, 29), 100)


def test_matches_join_back_to_their_rows(market):
    found = market.sql("""
        WITH matches AS (
            SELECT unnest(
                similar_windows(close, by := sym, pattern_of := 'B', length := 15 ORDER BY date),
                recursive := true
            ) FROM daily
        )
        SELECT count(close) FROM matches JOIN daily
        ON sym = key AND date BETWEEN start_time AND end_time GROUP BY key, start_row""")
    assert found.to_series().to_list() == [15] * 10


def test_options_can_vary_by_group(market):
    found = market.sql("""
        SELECT wanted, pattern_forecast(
            close, by := sym, pattern_of := wanted, length := 9, horizon := 3 ORDER BY date
        ) FROM daily, (VALUES ('A'), ('D'), ('none'), (NULL)) AS t(wanted)
        GROUP BY wanted ORDER BY wanted""").to_series(1)
    assert found[2:].to_list() == [None, None]
    for rows, key in zip(found, "AD", strict=False):
        expected = series.pattern_forecast(
            ROWS["close"], by=ROWS["sym"], time=ROWS["date"], pattern_of=key, length=9, horizon=3
        )
        assert_frame_equal(rows.struct.unnest(), expected)


@pytest.mark.parametrize("form", ["{}", "(SELECT {})"])
@pytest.mark.parametrize(
    ("key", "wanted"),
    [
        ("year(date)", "2021"),
        ("year(date)::DOUBLE", "2021"),
        ("year(date) = 2021", "true"),
        ("date_trunc('year', date)::DATE", "DATE '2021-01-01'"),
        ("date_trunc('year', date)::TIMESTAMP", "TIMESTAMP '2021-01-01'"),
        ("date_trunc('year', date)::TIMESTAMPTZ", "TIMESTAMPTZ '2021-01-01'"),
    ],
)
def test_keys_of_any_type(market, key, wanted, form):
    call = "similar_windows(close, by := {}, pattern_of := {}, length := 9 ORDER BY date)"
    found, expected = (
        rows_of(market, call.format(*each), "daily WHERE sym = 'A'").drop("key")
        for each in ((key, form.format(wanted)), ("year(date)::TEXT", "'2021'"))
    )
    assert found.height == 10
    assert_frame_equal(found, expected)


def test_a_sort_by_text_keeps_keys_and_times(market):
    call = "similar_windows(close, by := sym, pattern_of := 'A', length := 9 ORDER BY date{})"
    assert_frame_equal(rows_of(market, call.format(", sym")), rows_of(market, call.format("")))


def test_a_forecast_over_a_frame_knows_only_that_frame(market):
    found = market.sql("""
        SELECT (pattern_forecast(close, length := 5, k := 4)
                OVER (ORDER BY date ROWS 99 PRECEDING))[1].value
        FROM daily WHERE sym = 'A' ORDER BY date""").to_series()
    assert found[:9].null_count() == 9
    for row in (20, 99, 500, DAYS - 1):
        known = ROWS["close"][max(row - 99, 0) : row + 1]
        assert found[row] == series.pattern_forecast(known, length=5, k=4)["value"].item()


@pytest.mark.parametrize(
    "time",
    [
        *(f"date::{kind}" for kind in ("TIMESTAMP_S", "TIMESTAMP_NS", "TIMESTAMPTZ")),
        *(f"(date - DATE '2020-01-01')::{kind}" for kind in ("SMALLINT", "UINTEGER", "UBIGINT")),
        "TIME '00:00' + to_seconds(date - DATE '2020-01-01')",
    ],
)
def test_results_have_the_times_of_the_order(market, time):
    source = f"(SELECT {time} AS t, close FROM daily WHERE sym = 'A')"
    found = rows_of(market, "anomalies(close, length := 9 ORDER BY t)", source)
    times = market.sql(f"SELECT t FROM {source} ORDER BY t").to_series()
    assert found["start_time"].to_list() == times[found["start_row"]].to_list()


@pytest.mark.parametrize(
    "call",
    [
        "motifs(close, length := 5 ORDER BY date)",
        "matrix_profile(close, length := 5 ORDER BY date)",
        "pattern_forecast(close, by := sym, pattern_of := 'A', length := 5 ORDER BY date)",
        "similar_windows(close, pattern := [1, 2, 3, 4, 5] ORDER BY date)",
        "similar_windows(close, by := sym, pattern := (SELECT [1, 2, 3, 4, 5]) ORDER BY date)",
    ],
)
@pytest.mark.parametrize("before", ["2020-01-01", "2020-01-02"])
def test_too_few_rows_give_null(market, call, before):
    assert market.sql(f"SELECT {call} FROM daily WHERE date < '{before}'").item() is None


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("motifs(close, length := 5)", "ORDER BY time"),
        ("motifs(close, length := 5 ORDER BY date DESC)", "that ascends"),
        ("motifs(close, length := 5 ORDER BY sym, date)", "must start with a date"),
        ("motifs(close, length := 5 ORDER BY nullif(date, '2020-02-02'))", "a row has no time"),
        ("motifs(close ORDER BY date)", "needs the option length"),
        ("motifs(close, 5 ORDER BY date)", "wrong number of arguments"),
        ("similar_windows(close, pattern := [1, 2, close] ORDER BY date)", "same throughout"),
        ("similar_windows(close, pattern := (SELECT [1, NULL, 2]) ORDER BY date)", "each a finite"),
        ("lagged(close, n := 3)", "gives a value for each row"),
        ("lagged(close, 3) OVER (ORDER BY date)", "n := …"),
        ("lagged(close, n := close) OVER (ORDER BY date)", "n is not a constant"),
        ("lagged(close, n := 3, gap := -1) OVER (ORDER BY date)", "gap must be"),
        ("lagged(close, n := 3) OVER (ORDER BY date ROWS 2 PRECEDING)", "takes no frame"),
    ],
)
def test_mistakes_are_named(market, call, message):
    with pytest.raises(splaydb.Error, match=message):
        market.sql(f"SELECT {call} FROM daily")


def test_lagged_rows_are_those_of_python_and_ride_the_kernels(market):
    query = """SELECT lagged(close, n := 3, gap := 2) OVER (PARTITION BY sym ORDER BY date) AS past
        FROM daily ORDER BY sym, date"""
    expected = [series.lagged(own["close"], n=3, gap=2) for own in ROWS.partition_by("sym")]
    assert_frame_equal(market.sql(query).unnest("past"), pl.concat(expected))
    assert "window lagged" in str(market.explain(query))


def test_a_fit_of_lagged_rows_finds_an_autoregression(market):
    x = np.zeros(5000)
    for row, noise in enumerate(np.diff(walk(4999)), 2):
        x[row] = 0.5 * x[row - 1] - 0.3 * x[row - 2] + noise
    fitted = market.sql(
        """SELECT fit_ridge(past, x) FROM (
            SELECT x, lagged(x, n := $n) OVER w AS past FROM made WINDOW w AS (ORDER BY t))""",
        {"n": 2},
        tables={"made": {"t": np.arange(5000), "x": x}},
    )
    np.testing.assert_allclose(splaydb.ml.from_value(fitted.item()).coef_, [0.5, -0.3], atol=0.04)


@pytest.mark.parametrize("kernels", [True, False])
@pytest.mark.parametrize(
    "source",
    [
        "daily",
        "(SELECT sym, close, -close AS date FROM daily WHERE close IS NOT NULL)",
        "(WITH d AS (FROM daily) SELECT * FROM d JOIN (VALUES ('A'), ('C')) v(sym) USING (sym))",
    ],
)
def test_without_order_by_the_times_are_the_stored_ones(market, source, kernels):
    calls = "motifs(close, length := 9 {0}) m, similar_windows(close, length := 9 {0}) s"
    query = f"SELECT sym, {calls}, twap(close {{0}}) t FROM {{1}} GROUP BY sym ORDER BY sym"
    found = market.sql(query.format("", source), kernels=kernels)
    expected = market.sql(query.format("ORDER BY date", source.replace("-close AS ", "")))
    assert_frame_equal(found, expected)


@pytest.mark.parametrize(
    "query",
    [
        "motifs(close, length := 9) FROM daily",
        "twap(close) FROM daily",
        "similar_windows(close, by := sym, pattern := [1, 3, 2]) FROM daily",
        "twap(close) FROM (VALUES (1.0), (2.0)) v(close)",
    ],
)
def test_other_rows_need_an_order_by(market, query):
    with pytest.raises(splaydb.QueryError, match="depends on the order of rows"):
        market.sql(f"SELECT {query}")
