import datetime as dt
import sqlite3
from contextlib import closing

import numpy as np
import polars as pl
import pytest

import splaydb


def kept(db):
    return db.history().filter("kept")["version"].to_list()


def test_history_lists_each_commit(db, t):
    first = db.version
    db.write("u", {"x": [1]})
    db.drop("t")
    history = db.history()
    assert history.columns == ["version", "time", "operation", "tables", "kept"]
    assert history["time"].is_sorted()
    assert history.select("version", "tables", "kept").rows()[-3:] == [
        (first, ["t"], True),
        (first + 1, ["u"], True),
        (first + 2, ["t"], True),
    ]
    assert "drop" in history["operation"][-1].lower()


def test_an_earlier_version_has_its_own_rows_columns_and_tables(db, t):
    version, frame = db.version, t.read()
    db.sql("UPDATE t SET v = v / 4; ALTER TABLE t RENAME v TO w; ALTER TABLE t RENAME TO u")
    old = db.at(version)
    assert old.tables == ["t"]
    assert old["t"].read().equals(frame) and old["t"].schema == frame.schema
    assert old.sql("SELECT sum(v) FROM t").item() == 21


def test_one_query_can_compare_versions(db, t):
    version = db.version
    t.delete(keys=["a"])
    query = f"SELECT v FROM t AT (VERSION => {version}) ANTI JOIN t AS now USING (v) ORDER BY v"
    assert db.sql(query)["v"].to_list() == [1, 3, 5]


def test_a_moment_names_the_version_that_was_current(db, t):
    between = dt.datetime.now(dt.UTC)
    t.delete(keys=["a"])
    assert len(db.at(between)["t"]) == 6
    assert len(db.at(db.history()["time"][-1])["t"]) == 3
    with pytest.raises(splaydb.NotFoundError):
        db.at(dt.datetime(2000, 1, 1, tzinfo=dt.UTC))


@pytest.mark.parametrize(
    "change",
    [
        lambda old: old.write("u", {"x": [1]}),
        lambda old: old["t"].delete(keys=["a"]),
        lambda old: old.sql("DELETE FROM t"),
        lambda old: old.drop("t"),
    ],
)
def test_an_earlier_version_cannot_be_changed(db, t, refused, change):
    refused(lambda: change(db.at(db.version)), "version|read-only")


def test_restore_is_a_new_version_that_can_itself_be_undone(db, t, stored):
    first = db.version
    db.sql("DROP TABLE t; CREATE TABLE u AS SELECT 1 AS v; CREATE VIEW w AS FROM u")
    last = db.version
    db.restore(first)
    assert (db.version, db.tables, list(db.views)) == (last + 1, ["t"], [])
    assert stored() == [1, 2, 3, 4, 5, 6]
    db.restore(last)
    assert (db.tables, db.sql("FROM w").item()) == (["u"], 1)


def test_restoring_one_table_leaves_the_others(db, t, stored):
    version = db.version
    t.drop_column("v")
    db.write("u", {"v": [1]})
    db.restore(version, table="t")
    db.vacuum()
    assert (stored("t"), stored("u"), db.check()) == ([1, 2, 3, 4, 5, 6], [1], [])


def test_restore_brings_back_which_batches_were_written(db):
    db.write("t", {"x": [1]}, batch_id=1)
    version = db.version
    db.write("t", {"x": [2]}, batch_id=2)
    db.drop("t")
    db.restore(version)
    assert [db.write("t", {"x": [0]}, batch_id=batch_id) for batch_id in (1, 2)] == [0, 1]


def test_vacuum_forgets_versions_and_frees_their_files(db, files):
    for x in range(5):
        db.write("t", {"x": [x]}, mode="overwrite")
    last = db.version
    db.vacuum(keep=2)
    assert (kept(db), len(files())) == ([last - 1, last], 2)
    assert db.at(last - 1)["t"].read().item() == 3
    db.vacuum()
    assert (kept(db), len(files())) == ([last], 1)


@pytest.mark.parametrize("offset", [-1, 99])
def test_a_version_that_is_not_kept_is_not_found(db, t, offset):
    t.delete(keys=["a"])
    version = db.version + offset
    db.vacuum()
    for call in (db.at, db.restore, lambda v: db.sql(f"FROM t AT (VERSION => {v})")):
        with pytest.raises(splaydb.NotFoundError, match=f"version {version}"):
            call(version)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda db: db.vacuum(keep=0), "keep"),
        (lambda db: db.at(1.5), "version"),
        (lambda db: db.restore(db.version, table="absent"), "absent"),
    ],
)
def test_a_bad_option_is_named(db, t, refused, call, message):
    refused(lambda: call(db), message)


def test_vacuum_spares_what_an_open_stream_needs(db, files):
    days = np.datetime64("2024-01-01") + np.arange(20).repeat(50_000)
    db.write("t", {"d": days, "x": np.ones(len(days), np.int8)}, time="d", partition="day")
    stream = db.stream("SELECT x FROM t", rows=1000)
    first = next(stream)
    with splaydb.connect(db.path) as other:
        other.drop("t")
        other.vacuum()
    db.vacuum()
    assert pl.concat([first, *stream])["x"].sum() == len(days)
    db.vacuum()
    assert files() == []


def test_the_last_hundred_versions_are_kept_and_the_one_before_a_delete(db, t, rows):
    appended = db.version
    db.write("t", rows((1, 9, "a", 7)))
    t.delete(keys=["a"])
    for x in range(250):
        db.write("u", {"x": [x]})
    assert kept(db)[-100:] == list(range(db.version - 99, db.version + 1))
    assert len(kept(db)) < 200 and appended not in kept(db)
    assert len(db.at(db.version - 99)["u"]) == 151
    assert len(db.at(appended + 1)["t"]) == 7


@pytest.mark.parametrize(("age", "is_kept"), [("-167 hours", True), ("-169 hours", False)])
def test_the_version_before_a_delete_is_kept_for_seven_days(db, t, age, is_kept):
    before = db.version
    t.delete(keys=["a"])
    with closing(sqlite3.connect(db.path / "catalog.sqlite")) as catalog, catalog:
        catalog.execute("UPDATE commits SET time = strftime('%Y-%m-%dT%H:%M:%fZ', time, ?)", [age])
    for x in range(120):
        db.write("u", {"x": [x]})
    assert (before in kept(db)) == is_kept


def test_disk_use_stays_bounded_under_steady_appends(db, files):
    batch = pl.DataFrame({"t": np.arange(20_000), "x": np.ones(20_000)})
    for count in range(1, 151):
        db.write("t", batch.with_columns(pl.col("t") + count * batch.height), time="t")
        live = count * batch.height
        # The live rows, as many again or a million that merges replaced, and the latest merge.
        most = live + max(live, 1_000_000) + live
        assert sum(path.stat().st_size for path in files()) < 16 * most * 1.05
