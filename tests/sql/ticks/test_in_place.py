"""Functions that read partitions where they lie must give just what they give for one array."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from tick_tables import PIECE_ROWS

from splaydb import ml, series
from splaydb.engine.arrays import read_only
from splaydb.engine.chains import Chain

ROWS, PER_DAY = 12_000, 1_700
COLUMNS = "double", "gappy", "big", "short", "single", "decimal", "late", "never"


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    walk = 100 + rng.normal(size=ROWS).cumsum()

    def gappy(values, share):
        return pl.Series(values).scatter(np.flatnonzero(rng.random(ROWS) < share), None)

    steps = rng.integers(0, 2 * 86_400_000 // PER_DAY, ROWS).cumsum() // 30_000 * 30_000
    return pl.DataFrame(
        {
            "t": np.datetime64("2024-01-01", "ms") + steps,
            "sym": rng.choice(["a", "b", "c"], ROWS, p=[0.7, 0.29, 0.01]),
            "double": walk,
            "gappy": gappy(np.where(rng.random(ROWS) < 0.05, np.nan, walk), 0.3),
            "big": gappy((walk * 2**53).astype(np.int64), 0.01),
            "short": gappy(np.int32(walk * 100), 0.1),
            "single": np.float32(walk),
            "decimal": pl.Series(walk).cast(pl.Decimal(9, 2)),
            "late": pl.Series(walk).scatter(np.r_[:5_000, ROWS - 100 : ROWS], None),
            "never": pl.Series([None] * ROWS, dtype=pl.Float64),
        }
    )


@pytest.fixture
def links(monkeypatch):
    """How many each chain through stored rows had."""
    monkeypatch.setattr("splaydb.partitions.bundles.FEWEST_SEGMENTS", 100)
    counts, through = [], Chain.through
    counted = lambda column, ranges, *rest: (  # noqa: E731
        counts.append(len(ranges.starts)) or through(column, ranges, *rest)
    )
    monkeypatch.setattr(Chain, "through", counted)
    return counts


def calls(x):
    return f"""ohlc({x}), twap({x}), half_life({x}), acf({x}), ljung_box({x}, lags := 3),
        ccf({x}, double, lags := 2), sparkline({x}), sparkline({x}, width := 7),
        sparkline({x}, low := single, high := short, width := 5)"""


@pytest.mark.parametrize("by", ["sym", None])
def test_any_type_gives_the_same_bits_as_copies_do(db, rows, links, by):
    db.write("x", rows, time="t", by=by, partition="day")
    groups = "GROUP BY sym ORDER BY sym" if by else ""
    for x in COLUMNS:
        where = "WHERE t > '2024-01-02 11:00' AND t < '2024-01-07 05:00'" * (x in ("gappy", "big"))
        query = f"SELECT {calls(x)}, count(*) FROM x {where} {groups}"
        assert_frame_equal(db.sql(query), db.sql(query, kernels=False), check_exact=x != "decimal")
    query = f"SELECT ohlc(gappy), sum(short), rmse(short, gappy), kpss(double) FROM x {groups}"
    assert_frame_equal(db.sql(query), db.sql(query, kernels=False))
    assert max(links) > 5


def test_sums_give_the_same_bits_as_in_python(db, rows, links):
    db.write("x", rows, time="t", by="sym", partition="day")
    found = db.sql("SELECT sym, rmse(short, gappy), r2(big, single) FROM x GROUP BY sym")
    for sym, *scores in found.rows():
        own = rows.filter(sym=sym)
        assert scores == [ml.rmse(own["short"], own["gappy"]), ml.r2(own["big"], own["single"])]
    total = db.sql("SELECT mae(late, double + 0), mae(late, short) FROM x").row(0)
    assert total == pytest.approx((0, np.nanmean(np.abs(rows["late"] - rows["short"]).to_numpy())))
    assert db.sql("SELECT mse(short, late) FROM x WHERE sym = 'z'").item() is None
    assert max(links) > 5


def test_a_long_series_whose_pieces_differ_in_scale():
    x = np.random.default_rng(1).normal(3, size=400_000)
    x[:140_000] *= 1e-9
    x[140_000:280_000] = np.nan
    centred = np.nan_to_num(x - np.nanmean(x))
    expected = [centred[k:] @ centred[: len(x) - k] / (centred @ centred) for k in range(4)]
    for scale in (1e-290, 1, 1e300):
        assert series.acf(x * scale, lags=3) == pytest.approx(expected, rel=1e-11)
    x[-2] = np.inf
    assert series.acf.each([x], lags=3) == [None]


def test_a_drawdown_by_one_kernel_is_its_formula(db, rows, monkeypatch):
    odd = np.resize([np.nan, -np.inf, -3.0, -1.0, -0.0, 0.0, -2.0, 5.0, 1.0, np.inf, 2.0], ROWS)
    db.write("x", rows.with_columns(odd=odd), time="t", by="sym", partition="day")
    calls = ", ".join(f"drawdown({x}) OVER w" for x in (*COLUMNS, "odd", "short - 10000"))
    query = (
        f"SELECT {calls}, 1 + min(double) OVER w FROM x WINDOW w AS (PARTITION BY sym ORDER BY t)"
    )
    monkeypatch.setattr(PIECE_ROWS, 1500)
    assert "DuckDB: window" not in db.explain(query)
    found, expected = (db.sql(query, kernels=x) for x in (True, False))
    assert_frame_equal(found.sort(pl.all()), expected.sort(pl.all()), check_exact=True)


def test_long_lags_have_their_nulls_and_keep_their_values():
    x = np.random.default_rng(2).normal(size=40_003)
    x[[0, 63, 64, 20_000, -2]] = np.nan
    expected = pl.Series(x.copy(), nan_to_null=True).to_frame("x")
    expected = expected.select(**{f"lag_{k}": pl.col("x").shift(k) for k in range(3)})
    found = [series.lagged(each, n=3, gap=0) for each in (x, read_only(x), pl.Series(x.copy()))]
    x.fill(0)
    for each in found:
        assert_frame_equal(each, expected)


@pytest.mark.parametrize("by", ["sym", None])
def test_changes_reach_into_the_partition_before(db, rows, links, monkeypatch, by):
    db.write("x", rows, time="t", by=by, partition="day")
    monkeypatch.setattr(PIECE_ROWS, 500)
    calls = ["diff(big)", "diff(gappy, n := 3)", "returns(short, n := 30)", "log_returns(decimal)"]
    calls = ", ".join(f"{call} OVER w" for call in calls) + ", sum(short) OVER (w ROWS 1 PRECEDING)"
    query = (
        f"SELECT double, {calls} FROM x WINDOW w AS ({'PARTITION BY sym' * bool(by)} ORDER BY t)"
    )
    found, expected = (db.sql(query, kernels=x).sort("double") for x in (True, False))
    assert_frame_equal(found, expected, check_exact=True)
