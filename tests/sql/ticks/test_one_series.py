"""Series functions without GROUP BY, and single fields of their results."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from splaydb.series import kpss

X = np.random.default_rng(0).normal(size=120).cumsum()
OTHERS = """count(*), count(x), sum(t - t), avg(x), median(x), first(x ORDER BY t), arg_max(t, x),
    acf(x, lags := 2 ORDER BY t), sparkline(x ORDER BY t), kpss(x ORDER BY t).LAGS"""


@pytest.fixture
def tables(db):
    rows = pl.DataFrame({"t": pl.date_range(pl.date(2024, 1, 1), pl.date(2024, 4, 29), eager=True)})
    rows = rows.with_columns(x=X, sym=pl.Series(["a", None] * 60))
    db.write("keyless", rows, time="t", partition="month")
    db.write("keyed", rows, time="t", by="sym", partition="month")


@pytest.mark.parametrize(
    ("source", "x", "paths"),
    [
        ("keyless", X, ["kernel: one series"]),
        ("keyed WHERE sym = 'a'", X[::2], ["kernel: one series"]),
        ("keyed", X, []),
        ("keyless WHERE x > 99", [], ["kernel: one series"]),
        ("keyless WHERE t < '2020-01-01'", [], ["kernel: one series"]),
        ("keyed WHERE sym = 'z'", [], ["kernel: one series"]),
    ],
)
def test_it_gives_one_row(db, tables, run, source, x, paths):
    query = f"SELECT kpss(x ORDER BY t), {OTHERS} FROM {source}"
    result, (expected,) = run(query, *paths), kpss.each([x])
    assert result.item(0, 0) == (expected and expected._asdict())
    assert_frame_equal(result, db.sql(query, kernels=False))


def test_having_and_an_outer_query(tables, run):
    query = "SELECT kpss(x ORDER BY t).statistic AS s FROM keyless"
    assert run(f"{query} HAVING count(*) > 120").is_empty()
    assert run(f"SELECT 2 * s FROM ({query})").item() == 2 * kpss(X).statistic
    assert run(f"SELECT count(*) FROM ({query} WHERE x > 99)").item() == 1


def test_fields_of_each_group(tables, run):
    call = "kpss(x, lags := 3 ORDER BY t)"
    query = f"SELECT sym, {call}.nobs, {call}.statistic, {call} FROM keyed GROUP BY sym ORDER BY 1"
    expected = zip(["a", None], kpss.each([X[::2], X[1::2]], lags=3), strict=True)
    assert run(query, "kernel: groups").rows() == [
        (sym, 60, each.statistic, each._asdict()) for sym, each in expected
    ]


def test_a_series_of_bars_across_keys(tables, run):
    bars = "SELECT time_bucket(INTERVAL 2 DAY, t) AS bar, max(x) AS x FROM keyed GROUP BY bar"
    found = run(f"SELECT kpss(x ORDER BY bar).statistic FROM ({bars})", "kernel: one series")
    assert found.item() == kpss(run(f"{bars} ORDER BY bar")["x"]).statistic


@pytest.mark.parametrize(
    ("key", "groups", "rows"),
    [
        ("a", "", [("a", 60)]),
        ("z", "", [(None, 0)]),
        ("a", "GROUP BY year(t)", [("a", 60)]),
        ("a", "GROUP BY t::DATE", [("a", 1)] * 60),
    ],
)
def test_the_key_as_an_argument(tables, run, key, groups, rows):
    calls = "last(sym), count(sym), kpss(x ORDER BY t).statistic"
    query = f"SELECT {calls} FROM keyed WHERE sym = '{key}' {groups}"
    assert run(query, "kernel: ")[:, :2].rows() == rows
