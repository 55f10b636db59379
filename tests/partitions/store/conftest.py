import datetime as dt

import polars as pl
import pytest

import splaydb


@pytest.fixture
def rows():
    """Makes a frame from (day of January 2024, hour, sym, v) tuples."""

    def rows(*tuples):
        values = [(dt.datetime(2024, 1, day, hour), sym, v) for day, hour, sym, v in tuples]
        schema = {"time": pl.Datetime("us"), "sym": pl.String, "v": pl.Int64}
        return pl.DataFrame(values, schema, orient="row")

    return rows


@pytest.fixture
def t(db, rows):
    """Table "t" with v = 1 to 6: on each of three days, "a" at 10:00 and "b" at 11:00."""
    frame = rows(*[(1 + i // 2, 10 + i % 2, "ab"[i % 2], 1 + i) for i in range(6)])
    db.write("t", frame, time="time", by="sym", partition="day")
    return db["t"]


@pytest.fixture
def stored(db):
    """Gives a column as a new connection reads it, having checked that `db`'s SQL agrees."""

    def stored(table="t", column="v"):
        with splaydb.connect(db.path) as again:
            values = again[table].read()[column].to_list()
        in_sql = db.sql(f'SELECT "{column}" FROM "{table}"').to_series().to_list()
        assert sorted(in_sql, key=repr) == sorted(values, key=repr)
        return values

    return stored


@pytest.fixture
def files(db):
    """Gives the column files, of the data set or of one of its folders."""

    def files(folder=""):
        paths = (db.path / folder).rglob("*")
        return sorted(path for path in paths if path.suffix in (".arrow", ".parquet"))

    return files


@pytest.fixture
def refused(db, files):
    """Checks that a call raises with a message, and changes nothing."""

    def state():
        tables = {name: db[name].read().to_dict(as_series=False) for name in db.tables}
        return db.version, tables, list(db.views), files()

    def refused(call, message=None):
        before = state()
        with pytest.raises(splaydb.Error, match=message):
            call()
        assert state() == before

    return refused
