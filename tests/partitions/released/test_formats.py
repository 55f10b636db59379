"""What each format stored opens, whole, in this release."""

import runpy
import tarfile
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import splaydb
from splaydb.partitions.catalog import FORMAT_VERSION

HERE = Path(__file__).parent
WRITTEN = runpy.run_path(str(HERE / "write.py"))


@pytest.mark.parametrize("number", range(1, FORMAT_VERSION + 1))
def test_it_opens_and_takes_more_rows(tmp_path, number):
    with tarfile.open(HERE / f"format_{number}.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    rows = pl.concat([WRITTEN["TRADES"], WRITTEN["LATE"]], how="diagonal_relaxed")
    rows = rows.sort(pl.col("time").dt.date(), "sym", "time", nulls_last=True, maintain_order=True)
    with splaydb.connect(tmp_path) as db:
        assert (db.tables, db.timezone, db.check()) == (["Sectors/2", "trade"], "Asia/Tokyo", [])
        assert_frame_equal(db["trade"].read(), rows)
        assert_frame_equal(db["Sectors/2"].read(), WRITTEN["SECTORS"])
        if number >= 2:
            assert db.sql("FROM total").item() == 21.75
            assert db.write("Sectors/2", WRITTEN["SECTORS"], batch_id="empty") == 0
            assert_frame_equal(db.at(4)["gone"].read(), WRITTEN["SECTORS"])
        before = db.version
        db.write("trade", WRITTEN["TRADES"])
        assert db.sql("SELECT count(*) FROM trade").item() == 13
        assert_frame_equal(db.at(before)["trade"].read(), rows)
