"""The ways in which users write calls of series functions, and what a wrong one says."""

import numpy as np
import polars as pl
import pytest

import splaydb
from splaydb import series

X = np.random.default_rng(0).normal(size=60).cumsum()
ROWS = pl.DataFrame({"t": np.arange(60), "k": "A", "x": X})


@pytest.fixture(scope="module")
def market():
    with splaydb.connect() as db:
        db.write("prices", ROWS, time="t", by="k")
        yield db


@pytest.mark.parametrize("rest", ["", "WHERE k = 'A'", "GROUP BY k"])
@pytest.mark.parametrize("item", ["kpss(x).nope", "adf(x).pvalue + nope", "fit_ets(x).nope"])
def test_a_wrong_name_is_reported_without_an_order_by(market, item, rest):
    with pytest.raises(splaydb.QueryError, match='"nope"'):
        market.sql(f"SELECT {item} FROM prices {rest}")


@pytest.mark.parametrize("rest", ["", "GROUP BY k"])
def test_too_many_lags_give_null_in_sql_and_an_error_in_python(market, rest):
    query = f"SELECT len(pacf(x, lags := 30)), pacf(x, lags := 31) FROM prices {rest}"
    assert market.sql(query).row(0) == (31, None)
    with pytest.raises(splaydb.DataError, match="two values for each lag"):
        series.pacf(X, lags=31)


def test_a_lone_number_is_not_taken_for_the_scale_of_a_sparkline(market):
    with pytest.raises(splaydb.OptionError, match="low, high, width"):
        market.sql("SELECT sparkline(x, 20) FROM prices")
    with pytest.raises(splaydb.OptionError, match="low, high, width"):
        series.sparkline(X, 20)
    calls = "sparkline(x, -9, 9), sparkline(x, -9, high := 9), sparkline(x, low := -9)"
    both, low = series.sparkline(X, -9, 9), series.sparkline(X, low=-9)
    assert market.sql(f"SELECT {calls} FROM prices").row(0) == (both, both, low)


def test_the_horizon_can_be_named(market):
    calls = "forecast(m, 3, level := 0.5), forecast(m, level := 0.5, horizon := 3)"
    by_place, by_name = market.sql(f"SELECT {calls} FROM (SELECT fit_ets(x) m FROM prices)").row(0)
    assert len(by_name) == 3 and by_name == by_place


def test_python_takes_series_by_name():
    assert series.adf(x=X, lags=1) == series.adf(X, lags=1)
    assert series.coint(x=X**2, y=X) == series.coint(X, x=X**2) == series.coint(X, X**2)


def test_python_says_what_to_give_in_place_of_a_data_frame():
    for frame in ROWS, ROWS.to_pandas():
        with pytest.raises(splaydb.DataError, match="not a data frame"):
            series.adf(frame)
    with pytest.raises(splaydb.OptionError, match="takes key, time, x"):
        series.correlation_matrix(ROWS)


def test_a_description_prints_whole(market):
    shown = str(market.sql("SELECT describe_model(fit_arima(x, d := 1)) FROM prices"))
    assert "ARIMA(d=1): 60 rows" in shown and "log_likelihood" in shown


@pytest.mark.parametrize("stretch", [1, 7, 16, 17, 100, 700])
def test_rows_are_sorted_from_stretches_in_any_order(market, stretch):
    random = np.random.default_rng(stretch)
    x = random.normal(size=2001)
    stretches = np.split(np.arange(len(x)), range(stretch, len(x), stretch))
    t = np.concatenate([stretches[i] for i in random.permutation(len(stretches))])
    shuffled = pl.DataFrame({"t": t, "x": x[t]})  # noqa: F841
    found = market.sql("SELECT acf(x, lags := 40 ORDER BY t) FROM shuffled").item()
    np.testing.assert_array_equal(found, series.acf(x, lags=40))
