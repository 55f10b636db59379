import datetime as dt

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from frames import daily_prices
from statsmodels.tsa import stattools

import splaydb
from splaydb.series import coint, coint_pairs, correlation_matrix


def walks(count, n, seed=0):
    return np.random.default_rng(seed).normal(size=(count, n)).cumsum(axis=1) + 50


def assert_coint_agrees(ours, y, x, **options):
    statistic, pvalue, critical = stattools.coint(y, x, **options)
    np.testing.assert_allclose([*ours[:2], *ours[6:]], [statistic, pvalue, *critical], atol=1e-8)


def test_coint_agrees_with_statsmodels_on_real_prices(data):
    prices = daily_prices(data)
    for names in [("KO", "PG"), ("XOM", "CVX"), ("JPM", "GS"), ("AAPL", "IBM"), ("HD", "UNH")]:
        y, x = (prices[name][-3000:] for name in names)
        assert_coint_agrees(found := coint(y, x), y, x)
        np.testing.assert_allclose([found.beta, found.intercept], np.polyfit(x, y, 1))


@pytest.mark.parametrize("trend", ["n", "c", "ct", "ctt"])
def test_coint_with_every_trend(trend):
    x, other = walks(2, 300)
    for y in (other, 2 * x + np.diff(other, prepend=50), x + 0.02 * other**2):
        assert_coint_agrees(coint(y, x, trend=trend), y, x, trend=trend)
        assert_coint_agrees(
            coint(y, x, trend=trend, lags=2), y, x, trend=trend, maxlag=2, autolag=None
        )


def test_coint_keeps_a_null_in_place():
    y, x = walks(2, 300)
    y[[0, 50]] = x[[90, 299]] = np.nan
    design = np.column_stack([x, np.ones(300), np.arange(300)])
    fit = sm.OLS(y, design, missing="drop").fit()
    expected = splaydb.series.adf(y - design @ fit.params, trend="n")
    found = coint(y, x, trend="ct")
    assert (found.statistic, found.beta) == pytest.approx((expected.statistic, fit.params[0]))


def test_coint_tells_a_tight_pair_from_an_exact_one():
    x, other = walks(2, 300)
    assert coint(x + 1e-6 * other, x).statistic == pytest.approx(coint(other, x).statistic, 1e-5)
    flat, infinite = np.full(300, 0.1), np.append(x[1:], np.inf)
    ys, xs = [0.3 * x + 1, flat, x, infinite, [], [1, 2]], [x, x, flat, other, [], [2, 5]]
    assert coint.each(ys, xs) == [None] * 6


@pytest.fixture(scope="module")
def ragged():
    """Eleven keys: some whole, one listed late, one with missing days, NULLs, flat and short."""
    values = walks(11, 200)
    values[3, [0, 70]], values[4] = np.nan, 0.1
    rows = pl.DataFrame(
        {
            "sym": np.repeat(list("abcdefghijk"), 200),
            "t": np.tile(np.arange(200), 11),
            "x": values.ravel(),
        },
        nan_to_null=True,
    )
    sym, t = pl.col("sym"), pl.col("t")
    absent = (sym == "b") & (t < 60) | (sym == "c") & (t % 9 == 0) | (sym == "f") & (t > 1)
    rows = rows.filter(~absent).with_columns(t=pl.date(2024, 1, 1) + pl.duration(days=t))
    return rows.sample(fraction=1, shuffle=True, seed=0)


@pytest.mark.parametrize("trend", ["n", "c", "ct"])
def test_each_pair_is_coint_of_a_join(ragged, trend):
    pairs = coint_pairs(*ragged, trend=trend, both_ways=True)
    assert len(pairs) == 110
    for y, x, *found in pairs.iter_rows():
        both = ragged.filter(sym=y).join(ragged.filter(sym=x), "t").sort("t")
        (expected,) = coint.each([both["x"]], [both["x_right"]], trend=trend)
        np.testing.assert_allclose(np.array(found, float), expected or np.nan, rtol=1e-9)
    assert coint_pairs(*ragged, trend=trend).equals(pairs.filter(pl.col("y") < pl.col("x")))


@pytest.mark.parametrize("min_samples", [2, 150])
def test_correlation_matrix_agrees_with_pandas(ragged, min_samples):
    wide = ragged.to_pandas().pivot(index="t", columns="sym", values="x")
    found = correlation_matrix(*ragged, min_samples=min_samples)
    expected = wide.corr(min_periods=min_samples).to_numpy().ravel()
    np.testing.assert_allclose(found["correlation"].to_numpy(), expected, atol=1e-12)
    present = wide.notna().to_numpy().astype(int)
    assert found["nobs"].to_list() == (present.T @ present).ravel().tolist()
    assert found.row(1)[:2] == ("a", "b")


@pytest.mark.parametrize("change", [lambda x: x + 1e9, lambda x: x * 1e200])
@pytest.mark.parametrize(
    ("function", "field"), [(coint_pairs, "statistic"), (correlation_matrix, "correlation")]
)
def test_pairs_ignore_offset_and_scale(ragged, function, field, change):
    sym, t, x = ragged.with_columns((pl.col("x") * 1024).round() / 1024)
    found, expected = (function(sym, t, each)[field].to_numpy() for each in (change(x), x))
    np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("function", [coint_pairs, correlation_matrix])
def test_pairs_in_sql(db, ragged, function):
    db.write("t", ragged, time="t", by="sym")
    call = f"SELECT unnest({function.name}(sym, t, x), recursive := true) FROM"
    assert db.sql(f"{call} t").equals(function(*ragged))
    assert len(db.sql(f"{call} t WHERE sym = 'a'")) == (function is correlation_matrix)
    assert len(function([None, "a", "b"], [1, None, None], [1, 2, 3]).drop_nulls()) == 0
    with pytest.raises(splaydb.Error, match="'a' has more than one row at 2024-01-05"):
        db.sql(f"{call} (FROM t UNION ALL SELECT 'a', $day, 1)", {"day": dt.date(2024, 1, 5)})
