import os
import shutil
import sqlite3
import subprocess
import sys
import threading
from contextlib import ExitStack, closing

import numpy as np
import pytest
from frames import ticks

import splaydb

OLD = {"t": [1, 2, 3], "sym": ["a", "b", "a"]}
NEW = {"t": [4, 5], "sym": ["c", "a"]}


def python(code, *arguments):
    return subprocess.Popen([sys.executable, "-c", f"import os, sys, splaydb\n{code}", *arguments])


def test_readers_see_whole_commits_while_two_processes_write(db):
    appending = """
import numpy as np
db = splaydb.connect(sys.argv[1])
for i in range(60):
    a = np.arange(100) + i
    db.write("t", {"t": a % 7, "k": a % 3, "a": a, "b": -a}, time="t", by="k")
"""
    db.write("t", {name: np.zeros(100, int) for name in "tkab"}, time="t", by="k")
    writers = [python(appending, db.path) for _ in range(2)]
    while any(writer.poll() is None for writer in writers):
        count, total = db.sql("SELECT count(*), sum(a + b) FROM t").row(0)
        assert (count % 100, total) == (0, 0)
    assert [writer.returncode for writer in writers] == [0, 0]
    assert len(db["t"]) == 12_100


def test_a_snapshot_keeps_its_files_until_it_ends(db):
    db.write("t", OLD)
    old_files = list(db.path.rglob("*.arrow"))
    with splaydb.connect(db.path) as other, other._store().snapshot() as snapshot:
        table = snapshot.table("t")
        for _ in range(2):
            db.write("t", NEW, mode="overwrite")
            db.vacuum()
        assert table.load(table.segments()[0], table.schema.columns[0]).array.to_pylist() == [
            1,
            2,
            3,
        ]
    db.vacuum()
    assert not any(path.exists() for path in old_files)


def test_threads_can_write_to_one_database(db):
    threads = [threading.Thread(target=db.write, args=("t", {"x": [i]})) for i in range(8)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sorted(db["t"].read()["x"]) == list(range(8))


@pytest.mark.parametrize("rows", [10, 30_000])
@pytest.mark.parametrize("column", ["sym", "price"])
@pytest.mark.parametrize("damage", [os.unlink, lambda path: os.truncate(path, 100)])
def test_a_short_or_missing_file_is_named(db, rows, column, damage):
    db.write("t", ticks(rows), by="sym")
    assert db.sql("FROM t").height == rows
    path = next(db.path.rglob(f"{column}.*"))
    damage(path)
    for read in (db["t"].read, lambda: db.sql("SELECT sym, sum(price) FROM t GROUP BY sym")):
        with pytest.raises(splaydb.StoreError, match=path.name):
            read()


@pytest.mark.parametrize("rows", [10, 30_000])
def test_garbled_text_offsets_are_an_error(db, rows):
    db.write("t", {"text": ["abc"] * rows})
    path = next(db.path.rglob("*.arrow"))
    path.write_bytes(path.read_bytes().replace(np.array([6, 9]).tobytes(), b"\x7f" * 16))
    with pytest.raises(splaydb.StoreError, match=path.name):
        db.sql("FROM t")


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        ("PRAGMA user_version = 99", "format 99.*upgrade splaydb"),
        ("PRAGMA application_id = 7", "not a splaydb catalog"),
        ("UPDATE tables SET folder = '../elsewhere'", "damaged"),
        ("UPDATE segments SET rows = 99", "damaged"),
        ("DELETE FROM keys WHERE code = 1", "damaged"),
    ],
)
def test_a_catalog_that_cannot_be_trusted_is_refused(db, edit, message):
    db.write("t", OLD, by="sym")
    with closing(sqlite3.connect(db.path / "catalog.sqlite", isolation_level=None)) as catalog:
        catalog.execute(edit)
    with pytest.raises(splaydb.StoreError, match=message):
        splaydb.connect(db.path).sql("FROM t")


def test_a_copy_opens_even_where_nothing_can_be_written(db, tmp_path, monkeypatch):
    db.write("t", OLD)
    db.write("t", {"t": [4]})
    db.close()
    copy = shutil.copytree(db.path, tmp_path / "a copy?#")
    before = sorted(copy.rglob("*"))
    monkeypatch.setattr(os, "access", lambda *_: False)  # permissions do not bind root
    with splaydb.connect(copy) as frozen:
        assert frozen.sql("SELECT sum(t) FROM t").item() == 10
        assert sorted(copy.rglob("*")) == before
        with pytest.raises(splaydb.StoreError, match="readonly"):
            frozen.write("t", NEW)


@pytest.mark.skipif(sys.platform != "linux", reason="needs locks that belong to a descriptor")
def test_copying_an_open_data_set_loses_no_later_commit(db, tmp_path):
    db.write("t", {"x": [1] * 100})
    shutil.copytree(db.path, tmp_path / "backup")
    assert python("splaydb.connect(sys.argv[1]).close()", db.path).wait() == 0
    db.write("t", {"x": [2]})
    assert python("splaydb.connect(sys.argv[1]).write('t', {'x': [3, 3]})", db.path).wait() == 0
    db.close()
    assert splaydb.connect(db.path)["t"].read()["x"].to_list() == [1] * 100 + [2, 3, 3]
    assert len(splaydb.connect(tmp_path / "backup")["t"]) == 100


def test_files_are_freed_even_if_some_reader_is_always_behind(db):
    db.write("t", {"x": [0]})
    readers = []
    for version in range(1, 20):
        stack = ExitStack()
        readers.append((stack, stack.enter_context(db._store().snapshot()).table("t"), version - 1))
        db.write("t", {"x": [version]}, mode="overwrite")
        db.vacuum()
        if len(readers) > 2:
            stack, table, value = readers.pop(0)
            assert table.load(table.segments()[0], table.schema.columns[0]).numbers[0] == value
            stack.close()
    assert len(list(db.path.rglob("*.arrow"))) <= 5


def test_a_reader_that_cannot_write_sees_the_owners_commits(db, monkeypatch):
    db.write("t", {"x": [1]})
    db.close()
    monkeypatch.setattr(os, "access", lambda *_: False)
    with splaydb.connect(db.path) as frozen:
        assert len(frozen["t"]) == 1
        assert python("splaydb.connect(sys.argv[1]).write('t', {'x': [2]})", db.path).wait() == 0
        assert frozen["t"].read()["x"].to_list() == [1, 2]
