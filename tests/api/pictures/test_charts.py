import datetime as dt
import io
import sys
from itertools import pairwise

import matplotlib
import numpy as np
import polars as pl
import pytest
from matplotlib import pyplot
from matplotlib.dates import date2num
from statsmodels.tsa.stattools import pacf

import splaydb

matplotlib.use("agg")
ROWS = 120_000


@pytest.fixture(autouse=True)
def closed():
    yield
    pyplot.close("all")


@pytest.fixture(scope="module")
def ticks():
    price = 100 + np.random.default_rng(0).normal(0, 0.01, ROWS).cumsum()
    price[[30_000, 30_002]], price[[0, 30_004]], price[30_006] = (500, 1), np.nan, np.inf
    time = np.datetime64("2024-01-02", "ns") + np.arange(ROWS) * 2_000_000_001
    frame = pl.DataFrame({"time": time, "sym": ["A", "_$b^$"] * (ROWS // 2), "price": price})
    with splaydb.connect() as db:
        db.write("trade", frame, time="time", by="sym", partition="day")
        yield db["trade"], frame.filter(pl.col("price").is_finite())


def test_a_line_has_few_points_and_every_spike(ticks):
    table, frame = ticks
    ax = table.plot.line()
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["A", "_$b^$"]
    ax.figure.savefig(io.BytesIO())
    for line, (_, rows) in zip(
        ax.lines, frame.sort("sym", "time").group_by("sym", maintain_order=True), strict=True
    ):
        x, y, price = *line.get_data(), rows["price"]
        assert len(x) <= 4 * 2002 and (np.diff(x) >= 0).all()
        assert (y[0], y.min(), y.max(), y[-1]) == (price[0], price.min(), price.max(), price[-1])
        pixel = (x[-1] - x[0]) / 1999
        assert abs(x[y.argmax()] - date2num(rows["time"][price.arg_max()])) <= pixel


def test_candles_are_the_bars_of_the_chosen_rows(ticks):
    table, frame = ticks
    start, end = dt.datetime(2024, 1, 2, 10, 20), dt.datetime(2024, 1, 3, 5, 40)
    ax = table.plot.candlestick(keys="A", start=start, end=end, every="1 hour")
    rows = frame.filter(pl.col("time").is_between(start, end, "left"), sym="A")
    bars = rows.group_by_dynamic("time", every="1h").agg("price")["price"]
    wicks = [tuple(wick[:, 1]) for wick in ax.collections[0].get_segments()]
    assert wicks == [(bar.min(), bar.max()) for bar in bars]
    bodies = [(body.get_y(), body.get_y() + body.get_height()) for body in ax.patches]
    np.testing.assert_allclose(bodies, [(bar[0], bar[-1]) for bar in bars])


def test_candles_take_a_tables_own_prices(db):
    prices = {"Open": [2, 3], "High": [5, 9], "Low": [1, 2], "Close": [3, 4]}
    db.write("t", {"day": [dt.date(2024, 1, 2), dt.date(2024, 1, 3)], **prices}, time="day")
    ax = db["t"].plot.candlestick(every=dt.timedelta(7))
    assert ax.collections[0].get_segments()[0][:, 1].tolist() == [1, 9]
    assert [(body.get_y(), body.get_height()) for body in ax.patches] == [(2, 2)]


@pytest.mark.parametrize(
    "dtype",
    [
        pl.Int32,
        pl.Date,
        pl.Time,
        pl.Duration("ns"),
        pl.Duration("ms"),
        pl.Datetime("ms"),
        pl.Datetime("ns", "America/New_York"),
    ],
    ids=str,
)
def test_any_kind_of_time_and_key(db, dtype):
    step = 1 if dtype in (pl.Int32, pl.Date) else 1_000_001
    time = pl.Series(np.arange(300) * step).cast(dtype)
    frame = pl.DataFrame({'a "t"': time, "k": [7, None, 9] * 100, "it's": np.arange(300)})
    db.write("odd name", frame, time='a "t"', by="k")
    table, bounds = db["odd name"], {"start": time[10], "end": time[200]}
    ax = table.plot.line(keys=[None, 7], **bounds)
    for line, key in zip(ax.lines, [7, None], strict=True):
        assert line.get_ydata().tolist() == table.read(keys=[key], **bounds)["it's"].to_list()
    table.plot.candlestick(keys=[None], ax=ax).figure.savefig(io.BytesIO())


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("hours", [0.04, 2.7, 11, 38, 64, 1900, 7500, 23_000])
def test_the_times_under_a_subplot_do_not_overlap(db, hours):
    start = dt.datetime(2018, 1, 2, 5)
    db.write("t", {"time": [start, start + dt.timedelta(hours=hours)], "x": [1, 2]}, time="time")
    figure, ax = pyplot.subplots(figsize=(5, 3))
    db["t"].plot.line(ax=ax)
    figure.canvas.draw()
    boxes = [label.get_window_extent() for label in ax.get_xticklabels()]
    assert len(boxes) > 1
    assert all(left.x1 < right.x0 for left, right in pairwise(boxes))


def test_negative_times_and_a_temporary_table_of_the_same_name(db):
    db.write("t", {"t": range(-4, 4), "x": range(8)}, time="t")
    db.sql("CREATE TEMP TABLE t AS SELECT 1 AS t, 99 AS x")
    wicks = db["t"].plot.candlestick(every=4).collections[0].get_segments()
    assert [wick.tolist() for wick in wicks] == [[[-2, 0], [-2, 3]], [[2, 4], [2, 7]]]


def test_kernels_reduce_the_rows(db, monkeypatch):
    db.write(
        "t", {"t": [dt.datetime(2024, 1, 2)] * 2, "k": ["a", "b"], "x": [1, 2]}, time="t", by="k"
    )
    run, plans = db.sql, []
    monkeypatch.setattr(db, "sql", lambda *query: plans.append(db.explain(*query)) or run(*query))
    db["t"].plot.line(keys="a", start="2024")
    assert [plan.split("\n")[0] for plan in plans] == ["kernel: groups by key and bucket"]


def test_mistakes_are_named(ticks, db, monkeypatch):
    plot = ticks[0].plot
    db.write("untimed", {"x": [1.0]})
    for draw, message in [
        (lambda: plot.line("prise"), "Did you mean 'price'"),
        (lambda: plot.line("sym"), "not a series of numbers"),
        (lambda: plot.line(keys="a"), "no key 'a'. Did you mean 'A'"),
        (lambda: plot.line(start="2030"), "nothing to draw"),
        (plot.candlestick, "one key"),
        (lambda: plot.candlestick(keys="A", every="1 month"), "fixed length"),
        (lambda: plot.candlestick(keys="A", every="1 second"), "lengthen every"),
        (db["untimed"].plot.line, "no time column"),
    ]:
        with pytest.raises(splaydb.Error, match=message):
            draw()
    assert not pyplot.get_fignums()
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(splaydb.Error, match="the extra 'plot': pip install"):
        ticks[0].plot.line()


@pytest.fixture(scope="module")
def daily():
    with splaydb.connect() as db:
        rows = splaydb.datasets.dow_jones_daily().filter(pl.col("date").dt.year() == 2022)
        db.write("daily", rows, time="date", by="sym")
        yield db["daily"], rows.filter(sym="KO")["close"].to_numpy()


def test_a_correlogram_of_returns(daily):
    table, closes = daily
    ax = table.plot.correlogram(keys="KO", returns=True, partial=True, lags=5)
    expected = pacf(np.diff(np.log(closes)), 5, method="ywm")[1:]
    np.testing.assert_allclose(ax.containers[0].markerline.get_ydata(), expected)
    band = ax.collections[0].get_paths()[0].vertices[:, 1]
    np.testing.assert_allclose(abs(band), 1.959964 / np.sqrt(len(closes) - 1), rtol=1e-6)


def test_a_forecast_goes_on_by_working_days(daily):
    (table, closes), model = daily, splaydb.ml.ARIMA(p=1, d=1, q=0)
    ax = table.plot.forecast(keys="KO", horizon=3, model=model, level=0.8)
    assert not hasattr(model, "fitted_")
    expected, (past, future) = model.fit(closes).forecast(3, level=0.8), ax.lines
    np.testing.assert_array_equal(past.get_ydata(), closes[-100:])
    np.testing.assert_allclose(future.get_ydata(), expected["value"])
    days = np.array(["2022-12-29", "2022-12-30", "2023-01-02"], "M8[D]")
    np.testing.assert_array_equal(future.get_xdata(), date2num(days))
    band = ax.collections[0].get_paths()[0].vertices[:, 1]
    assert (band.min(), band.max()) == (expected["lower"].min(), expected["upper"].max())


def test_a_null_keeps_its_place_in_a_correlogram_and_a_forecast(db):
    x = [1.0, 3, None, 2, 6, 4, 8, None]
    db.write("t", {"time": range(8), "x": x}, time="time")
    stems = db["t"].plot.correlogram(lags=2).containers[0]
    assert list(stems.markerline.get_ydata()) == pytest.approx([-1 / 34, 5 / 17])
    model = splaydb.ml.ARIMA(p=1, d=0, q=0)
    _, future = db["t"].plot.forecast(horizon=2, model=model).lines
    assert list(future.get_xdata()) == [7, 8]
    assert list(future.get_ydata()) == pytest.approx(model.fit(x).forecast(2)["value"].to_list())
