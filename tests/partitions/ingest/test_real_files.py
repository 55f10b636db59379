import csv
import gzip
from datetime import date, datetime

import numpy as np
import pytest

from splaydb.partitions.ingest import read_files

# By file: the time and price columns, rows, missing prices, sum, and the earliest and latest time.
EXPORTS = {
    "yahoo": ("Date", "Close", 60, 0, 1550706.474616, "2018-08-15", "2018-11-07"),
    "yfinance": ("Date", "Close", 60, 0, 2423.774131774902, "2018-01-02", "2018-03-28"),
    "nasdaq": ("Date", "Close/Last", 60, 0, 15529.91, "2025-09-08", "2025-12-01"),
    "investing": ("Date", "Price", 60, 0, 2062645.02, "2023-05-23", "2023-08-17"),
    "fred": ("DATE", "DJIA", 60, 3, 1158627.1, "2016-12-27", "2017-03-20"),
    "metatrader": ("<DATE>", "<CLOSE>", 60, 0, 65.73625, "2024-01-02", "2024-01-04T11:00"),
    "binance": ("column_1", "column_5", 10, 0, 0.00028589, "2021-11-27", "2021-11-27T00:09"),
    "ariva": ("Datum", "Schlusskurs", 60, 0, 581915.89, "2015-12-23", "2016-03-21"),
    "crypto": ("unix", "close", 60, 0, 2306938.35, "2020-12-26", "2021-02-23"),
    "kdb": ("time", "bid", 3, 0, 700.62, *["2019-04-09T15:25:03.727042999"] * 2),
    "taq": (
        *("Time", "Trade Price", 60, 0, 3957.5148),
        *("2018-07-30T09:19:40.731349", "2018-07-30T09:32:21.867708"),
    ),
}


@pytest.mark.parametrize("name", EXPORTS)
def test_exports_need_no_options(data, name, request):
    time, price, rows, missing, total, first, last = EXPORTS[name]
    [(_, frame)] = read_files(data / "exports" / f"{name}*", time=time)
    assert (frame.height, frame[price].null_count()) == (rows, missing)
    assert frame[price].sum() == pytest.approx(total, rel=1e-12)
    assert list(frame[time].to_numpy()[[0, -1]]) == [np.datetime64(first), np.datetime64(last)]
    request.getfixturevalue("small_parts")
    [(_, again)] = read_files(data / "exports" / f"{name}*", time=time)
    assert again.sort(time).equals(frame.sort(time))


@pytest.mark.parametrize(
    ("pattern", "time", "parse"),
    [
        ("djia/*.data", "date", lambda text: datetime.strptime(text, "%m/%d/%Y").date()),
        ("djia/DJI_index*", "Date", date.fromisoformat),
        ("djia/daily/A*", "Date", date.fromisoformat),
        ("ticks/*trades*", "DT", datetime.fromisoformat),
    ],
)
def test_real_files_agree_with_the_csv_module(data, pattern, time, parse):
    texts = dict.fromkeys(["stock", "Name", "SYMBOL", "EX", "COND"], str) | {time: parse}
    for path, frame in read_files(data / pattern, time=time):
        with (gzip.open if path.suffix == ".gz" else open)(path, "rt") as file:
            rows = list(csv.DictReader(file))
        assert frame.columns == list(rows[0])
        for name in frame.columns:
            convert = texts.get(name, lambda text: float(text.lstrip("$")))
            assert frame[name].to_list() == [convert(r[name]) if r[name] else None for r in rows]
