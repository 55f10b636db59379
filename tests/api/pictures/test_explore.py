import datetime as dt
import json

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from statsmodels.tsa.stattools import acf

import splaydb
from splaydb.api import cli, overviews
from splaydb.series import sparkline, stationarity


def measures(closes, first):
    returns = np.diff(np.log(closes))
    return {
        "last": closes[-1],
        "return": pytest.approx(closes[-1] / first - 1),
        "volatility": pytest.approx(returns.std(ddof=1)),
        "stationarity": stationarity(closes).verdict,
        "acf": pytest.approx(acf(closes, nlags=1)[1]),
        "returns_acf": pytest.approx(acf(returns, nlags=1)[1]),
    }


def test_daily_prices(db, monkeypatch):
    daily = splaydb.datasets.dow_jones_daily().filter(pl.col("date").dt.year() >= 2020)
    db.write("daily", daily.with_columns(Open=1.0)[:, ::-1], time="date", by="sym")
    overview = db["daily"].explore(start="2021", width=20)
    assert overview["sym"].to_list() == daily["sym"].unique().sort().to_list()
    for line in overview.iter_rows(named=True):
        x = db["daily"].read(keys=line["sym"], start="2021")["close"].to_numpy()
        drawn = {"sym": line["sym"], "rows": len(x), "trend": sparkline(x, width=20)}
        assert line == drawn | measures(x, x[0])
    assert "Column 'close', 2021-01-04 to 2022-12-28." in str(overview)
    weekly = db["daily"].explore(every="7 days")
    monkeypatch.setattr(overviews, "_POINTS_AT_ONCE", 600)
    assert_frame_equal(db["daily"].explore(start="2021", width=20), overview)
    assert_frame_equal(db["daily"].explore(every="7 days"), weekly)


def test_ticks_are_measured_on_bars(db):
    price = 100 + np.random.default_rng(0).normal(0, 0.001, 100_000).cumsum()
    price[[10_001, 80_001]], price[500] = (150, 50), np.nan
    time = np.datetime64("2024-01-02", "ms") + np.arange(100_000) * 1000
    ticks = pl.DataFrame({"time": time, "size": 1, "px": price})
    db.write("trade", ticks, time="time", partition="day")
    overview = db["trade"].explore()
    assert "in bars of 30 seconds" in overview.caption
    line = overview.row(0, named=True)
    assert sorted(line.pop("trend").replace("▅", "").replace("▄", "")) == ["▁", "█"]
    closes = ticks.drop_nans().group_by_dynamic("time", every="30s").agg(pl.last("px"))["px"]
    assert line == {"rows": 99_999} | measures(closes.to_numpy(), price[0])


@pytest.mark.parametrize("every", [None, 1])
def test_awkward_series(db, every):
    series = {
        "gaps": [None, 2.0, np.nan, 4.0, np.inf, 6.0],
        "one": [5.0],
        "flat": [3.0] * 6,
        "signed": [-1.0, 0.0, 2.0, 1.0],
        "it's": [None, None],
        None: [1.0, 2.0],
    }
    rows = [(key, i, x) for key, values in series.items() for i, x in enumerate(values)]
    frame = pl.DataFrame(rows, ["return", "order by", 'a"b'], orient="row")
    db.write("select", frame, time="order by", by="return")
    overview = db["select"].explore(every=every)
    assert overview.select("return_key", "rows", "last", "return").rows() == [
        ("flat", 6, 3, 0),
        ("gaps", 3, 6, 2),
        ("it's", 0, None, None),
        ("one", 1, 5, None),
        ("signed", 4, 1, None),
        (None, 2, 2, 1),
    ]
    assert overview["volatility"].is_null().to_list() == [False, False, True, True, True, True]
    assert overview["trend"][2:5].to_list() == [None, "▅", "▁▃█▆"]
    assert "+200.0%" in str(overview)
    assert db["select"].explore(start=99, every=every).is_empty()


def test_a_table_without_time_or_numbers(db):
    db.write("plain", {"n": [3, 1, 2], "day": [dt.date(2024, 1, 2)] * 3})
    db.write("words", {"word": ["a"]})
    assert db["plain"].explore().select("trend", "last").row(0) == ("█▁▅", 2)
    with pytest.raises(splaydb.DataError, match="no column of numbers"):
        db["words"].explore()
    with pytest.raises(splaydb.OptionError, match="width"):
        db["plain"].explore(width=0)


def test_the_command(db, capsys):
    db.write(
        "t", {"id": [7, 7, 8], "t": [1, 2, 3], "a": [1, 2, 3], "b": [4, 5, 6]}, time="t", by="id"
    )
    assert cli.main(["explore", str(db.path), "t"]) == 0
    assert capsys.readouterr().out == f"{db['t'].explore()}\n"
    options = ["--column", "b", "--keys", "7", "--start", "1", "--format", "json"]
    assert cli.main(["explore", str(db.path), "t", *options]) == 0
    ((line),) = json.loads(capsys.readouterr().out)
    assert (line["id"], line["return"]) == (7, 0.25)
    assert cli.main(["explore", str(db.path), "t", "--keys", "9"]) == 1
    assert "has no key '9'" in capsys.readouterr().err


def test_a_null_keeps_its_place_in_the_autocorrelation(db):
    db.write("t", {"time": range(7), "x": [1.0, 3, None, 2, 6, 4, 8]}, time="time")
    assert db["t"].explore()["acf"].item() == pytest.approx(-1 / 34)
