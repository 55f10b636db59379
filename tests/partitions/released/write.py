"""Writes the data set that stands for a format: `python write.py NUMBER`, by its first release.

Never change what it writes for a format that has been released, nor remake that archive.
"""

import datetime as dt
import shutil
import sys
import tempfile
from decimal import Decimal
from pathlib import Path

import polars as pl

import splaydb

TRADES = pl.DataFrame(
    {
        "time": [dt.datetime(2024, 1, day, hour) for day in (2, 3) for hour in (9, 10, 10)],
        "sym": ["B", None, "größe"] * 2,
        "price": [1.5, None, 3.25, 4.0, 5.5, 6.0],
        "size": [1, 2, None, 4, 5, 6],
        "cost": [Decimal("1.25")] * 6,
        "legs": [[{"flag": True, "blob": b"\0"}], [], None] * 2,
    }
).with_columns(pl.col("time").dt.cast_time_unit("ns").dt.replace_time_zone("America/New_York"))
LATE = TRADES[:1].with_columns(size=0.5, note=pl.lit("late"))
SECTORS = pl.DataFrame({"sym": ["B"], "since": [dt.date(1969, 12, 31)]})


def write(folder, number):
    with splaydb.connect(folder, timezone="Asia/Tokyo") as db:
        db.write("trade", TRADES, time="time", by="sym", partition="day")
        db.write("trade", LATE)
        db.write("Sectors/2", SECTORS)
        if number >= 2:
            db.write("gone", SECTORS, batch_id="first")
            db.drop("gone")
            db["trade"].compress(before="2024-01-03")
            db.write("Sectors/2", SECTORS[:0], batch_id="empty")
            db.sql("CREATE VIEW total AS SELECT sum(price) AS price FROM trade")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        write(scratch, int(sys.argv[1]))
        shutil.make_archive(
            str(Path(__file__).with_name(f"format_{sys.argv[1]}")), "gztar", scratch
        )
