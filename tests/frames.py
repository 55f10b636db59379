"""Frames that several test files use."""

import datetime as dt
from decimal import Decimal

import numpy as np
import polars as pl


def every_type(repeats=1):
    """Four rows of each type that can be stored, with a NULL in each column and at each depth."""
    nanos = pl.Series([1_700_000_000_123_456_789, None, -1, 0])
    text = ["", None, "twelve bytes", "longer than twelve bytes: größe"]
    columns = {
        "bool": [True, None, False, True],
        **{
            str(dtype).lower(): pl.Series([dtype_min, None, 1, dtype_max], dtype=dtype)
            for dtype, dtype_min, dtype_max in [
                (pl.Int8, -128, 127),
                (pl.Int16, -(2**15), 2**15 - 1),
                (pl.Int32, -(2**31), 2**31 - 1),
                (pl.Int64, -(2**63), 2**63 - 1),
                (pl.UInt8, 0, 255),
                (pl.UInt16, 0, 2**16 - 1),
                (pl.UInt32, 0, 2**32 - 1),
                (pl.UInt64, 0, 2**64 - 1),
            ]
        },
        "float32": pl.Series([1.5, None, np.nan, -np.inf], dtype=pl.Float32),
        "float64": [0.1, None, np.nan, np.inf],
        **{
            f"decimal{digits}": pl.Series(
                [Decimal("-1.25"), None, Decimal("9" * (digits - 2) + ".99"), Decimal(0)],
                dtype=pl.Decimal(digits, 2),
            )
            for digits in (4, 9, 18, 38)
        },
        "text": text,
        "blob": [b"\0\xff", None, b"", b"\x80" * 40],
        "date": [dt.date(1896, 5, 27), None, dt.date(1970, 1, 1), dt.date(9999, 12, 31)],
        "clock": pl.Series([1, None, 0, 86_399_999_999_999]).cast(pl.Time),
        **{
            f"naive_{unit}": nanos.cast(pl.Datetime("ns")).dt.cast_time_unit(unit) for unit in UNITS
        },
        "zoned_us": nanos.cast(pl.Datetime("ns", "UTC")).dt.cast_time_unit("us"),
        "zoned_ns": nanos.cast(pl.Datetime("ns", "UTC")),
        "duration": [
            dt.timedelta(days=400, microseconds=1),
            None,
            -dt.timedelta(1, 5),
            dt.timedelta(),
        ],
        "list": [[1, None], None, [], [2, 3, 4]],
        "array": pl.Series(
            [[1.0, None], None, [2.0, 3.0], [4.0, 5.0]], dtype=pl.Array(pl.Float64, 2)
        ),
        "struct": [
            {"a": 1, 'b "c"': text[3]},
            None,
            {"a": None, 'b "c"': ""},
            {"a": 2, 'b "c"': None},
        ],
        "deep": [[{"x": [text, None], "y": True}, None], None, [], [{"x": None, "y": None}]],
        "nothing": [None] * 4,
    }
    return pl.concat([pl.DataFrame(columns)] * repeats, rechunk=True)


UNITS = ("ms", "us", "ns")


def ticks(rows, seed=0, keys=("A", "B", "C"), days=3, start="2024-01-02"):
    """Trades in no order, with many equal times. `n` is the order of arrival."""
    rng = np.random.default_rng(seed)
    minutes = rng.integers(0, days * 24, rows) * 60 + rng.integers(0, 3, rows)
    return pl.DataFrame(
        {
            "time": np.datetime64(start, "ns") + minutes * np.timedelta64(1, "m"),
            "sym": pl.Series(keys).gather(rng.integers(0, len(keys), rows)),
            "price": rng.normal(100, 5, rows),
            "size": rng.integers(1, 100, rows),
            "n": np.arange(rows),
        }
    )


def in_store_order(frame, period="1d"):
    order = [pl.col("time").dt.truncate(period), "sym", "time"]
    return frame.sort(order, nulls_last=True, maintain_order=True)


def daily_prices(data):
    """The 31 real series, each in order of date."""
    files = sorted((data / "djia" / "daily").glob("*.csv.gz"))
    assert len(files) == 31
    return {file.name.split("_")[0]: pl.read_csv(file)["Close"].to_numpy() for file in files}
