import numpy as np
import polars as pl
import pytest
from polars.testing import assert_series_equal

import splaydb
from splaydb.partitions.ingest import times
from splaydb.partitions.ingest.iso_times import parse_iso

FORMS = ["%Y-%m-%d %H:%M:%S", "%Y/%m/%d-%H:%M:%S,%3f", "%Y-%m-%dT%H:%M:%S.%6fZ"]
FORMS += ["%Y.%m.%dD%H:%M:%S.%9f"]


@pytest.mark.parametrize("form", FORMS)
def test_the_kernel_reads_what_polars_does(form):
    ticks = np.random.default_rng(0).integers(-(9 * 10**18), 9 * 10**18, 40_000)
    cells = pl.Series("t", ticks).cast(pl.Datetime("ns")).dt.to_string(form)
    assert times._format(cells[0], None) == form
    assert_series_equal(parse_iso(cells[5:], form), times._parse(cells[5:], form))


def test_any_doubt_is_left_to_polars():
    good = "2024-02-29 23:59:59"
    assert parse_iso(pl.Series([good]), FORMS[0]) is not None
    bad = ["2023-02-29 23:59:59", "1900-02-29 00:00:00", "1677-01-01 00:00:00", good + " ", ""]
    bad += [good[:place] + mark + good[place + 1 :] for place in range(19) for mark in "/;x"]
    parts = [("02", "13"), ("02", "00"), ("29", "00"), ("23", "24"), ("59", "60")]
    bad += [good[:4] + good[4:].replace(*each, 1) for each in parts] + [good[:-2] + "60", None]
    assert [parse_iso(pl.Series([good, each]), FORMS[0]) for each in bad] == [None] * len(bad)


def test_a_long_file_is_hashed_while_it_is_read(db, tmp_path, monkeypatch):
    monkeypatch.setattr(times, "_ROWS_WORTH_A_KERNEL", 1)
    monkeypatch.setattr("splaydb.partitions.digests._HASHED_AT_ONCE", 7)
    (path := tmp_path / "a.csv").write_text(
        "time,x\n2024-01-02 09:30:00,1\n2024-02-30 09:30:00,2\n"
    )
    with pytest.raises(splaydb.DataError, match="line 3"):
        db.load("t", path, time="time")
    path.write_text(path.read_text().replace("02-30", "02-29"))
    assert [db.load("t", path, time="time"), db.load("t", path)] == [2, 0]
    assert db["t"].read()["time"].dt.day().to_list() == [2, 29]
