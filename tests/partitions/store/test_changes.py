"""Deleting rows, and changing columns and tables, from Python."""

import datetime as dt

import polars as pl
import pytest

import splaydb


@pytest.mark.parametrize(
    ("options", "left"),
    [
        ({"start": "2024-01-02 11:00"}, [1, 2, 3]),
        ({"end": "2024-01-02 11:00"}, [4, 5, 6]),
        ({"keys": ["a", "absent"]}, [2, 4, 6]),
        ({"keys": ["b"], "start": "2024-01-02", "end": "2024-01-03"}, [1, 2, 3, 5, 6]),
        ({"keys": []}, [1, 2, 3, 4, 5, 6]),
        ({"start": "2030"}, [1, 2, 3, 4, 5, 6]),
        ({"keys": ["a", "b"]}, []),
    ],
)
def test_delete(t, stored, options, left):
    assert t.delete(**options) == 6 - len(left)
    assert (stored(), len(t)) == (left, len(left))


def test_delete_partitions(t, stored):
    assert t.delete_partitions([dt.date(2024, 1, 1), "2024-01-03"]) == 4
    assert (stored(), t.partitions) == ([3, 4], [dt.date(2024, 1, 2)])


def test_a_delete_leaves_the_files_of_other_partitions_alone(db, t, files):
    before = files("2024-01-01")
    t.delete(start="2024-01-02 11:00")
    db.vacuum()
    assert files("2024-01-01") == before
    assert not (db.path / "2024-01-03").exists()


def test_an_added_column_is_null_and_keeps_its_type(db, t, rows, stored):
    t.add_column("size", pl.Int32)
    db.write("t", rows((3, 12, "b", 7)).with_columns(size=pl.lit(100, pl.Int64)))
    assert (t.schema["size"], stored(column="size")) == (pl.Int32, [None] * 6 + [100])


def test_a_dropped_column_does_not_come_back(db, t, stored):
    assert stored() == [1, 2, 3, 4, 5, 6]
    t.drop_column("v")
    assert t.columns == db.sql("FROM t").columns == ["time", "sym"]
    t.add_column("v", pl.String)
    assert stored() == [None] * 6


def test_the_old_name_of_a_column_is_free(db, t, rows, stored):
    t.rename_column("v", "w")
    db.write("t", rows((3, 12, "b", 7)))
    assert (stored(column="w"), stored()) == ([1, 2, 3, 4, 5, 6, None], [None] * 6 + [7])


def test_the_key_and_the_time_can_be_renamed(db, t, rows, stored):
    names = {"time": "at", "sym": "ticker"}
    for old, new in names.items():
        t.rename_column(old, new)
    db.write("t", rows((1, 9, "b", 7)).rename(names))
    assert (t.time, t.by, stored()) == ("at", "ticker", [1, 7, 2, 3, 4, 5, 6])


@pytest.mark.parametrize("free", [lambda db: db.drop("t"), lambda db: db.rename("t", "u")])
def test_the_old_name_of_a_table_is_free(db, t, stored, free):
    free(db)
    assert "t" not in db
    db.write("t", {"v": ["text"]})
    db.vacuum()
    assert (stored(), db["t"].by, db.check()) == (["text"], None, [])


def test_a_renamed_table_keeps_its_rows_and_layout(db, t, rows, stored):
    db.rename("T", "trade")
    db.write("trade", rows((1, 9, "b", 7)))
    assert (db.tables, stored("trade")) == (["trade"], [1, 7, 2, 3, 4, 5, 6])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda db: db["t"].delete(), "start.*end.*keys"),
        (lambda db: db["t"].delete(start="soon"), "soon"),
        (lambda db: db["plain"].delete(start="2024"), "time"),
        (lambda db: db["plain"].delete(keys=["a"]), "key"),
        (lambda db: db["t"].delete_partitions(["2024-01-01", "soon"]), "soon"),
        (lambda db: db["t"].add_column("V", pl.Int64), "'[vV]'"),
        (lambda db: db["t"].add_column("x", pl.Object), "Object"),
        (lambda db: db["t"].drop_column("absent"), "absent"),
        (lambda db: db["t"].drop_column("sym"), "sym"),
        (lambda db: db["t"].drop_column("time"), "time"),
        (lambda db: db["plain"].drop_column("x"), "column"),
        (lambda db: db["t"].rename_column("absent", "x"), "absent"),
        (lambda db: db["t"].rename_column("v", "SYM"), "(?i)sym"),
        (lambda db: db.drop("absent"), "absent"),
        (lambda db: db.rename("absent", "x"), "absent"),
        (lambda db: db.rename("t", "PLAIN"), "(?i)plain"),
        (lambda db: db.rename("t", ""), "name"),
    ],
)
def test_a_bad_change_is_named(db, t, refused, call, message):
    db.write("plain", {"x": [1]})
    refused(lambda: call(db), message)


def test_a_day_within_a_partition_does_not_name_it_for_deletion(db, rows, refused):
    db.write("t", rows((1, 10, "a", 1), (9, 10, "a", 2)), time="time", partition="month")
    refused(lambda: db["t"].delete_partitions("2024-01-09"), "within the partition 2024-01")
    assert db["t"].delete_partitions(db["t"].partitions) == 2


def test_tidying_leaves_what_is_not_this_data_sets(db, t, files):
    theirs = [db.path / folder / "trades.2024.parquet" for folder in ("raw", "t", "2023/raw")]
    for path in theirs:
        path.parent.mkdir(parents=True)
        path.write_text("mine")
    with splaydb.connect(db.path / "2024") as inner:
        inner.write("t", {"x": [1]})
        db.sql("BEGIN; CREATE TABLE u AS SELECT 1 AS a; ROLLBACK")
        db.write("writing", {"x": [1]})
        db.vacuum()
        assert inner.check() == [] and all(path.exists() for path in theirs)
