"""What SQLite asks of its users: about locks, forks, permissions and its version."""

import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import psutil
import pytest

import splaydb
from splaydb.partitions.catalog import FILE_NAME, Catalog

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork and POSIX locks")

READING = """
import os, pathlib, sys
from splaydb.partitions.catalog import Catalog
if not os.getuid():  # permissions do not bind root
    os.setuid(65534)
with Catalog(pathlib.Path(sys.argv[1])).reading() as records:
    print(records.setting("last"))
"""
LOCKING = """
import sqlite3, sys
try:
    sqlite3.connect(sys.argv[1], timeout=0).execute("BEGIN IMMEDIATE")
    print("free")
except sqlite3.OperationalError as error:
    print(error)
"""
FORKING = """
import multiprocessing, os, sys, threading, splaydb
db = splaydb.connect(sys.argv[1])

def write():
    db.write("t", {"x": [1, 2]})
    # More than SQLite's cache holds, so that some is in the log before the commit.
    with db._commit("fill") as commit:
        commit.records.set_setting("filler", "x" * 5_000_000)

def exit_in_a_child():
    if not os.fork():
        sys.exit()
    assert os.wait()[1] == 0

def within_a_block():
    with db.transaction():
        write()
        exit_in_a_child()

def after_begin():
    db._store().begin()  # without DuckDB, which itself crashes as a forked child exits
    write()
    exit_in_a_child()
    db._store().end(keep=True)

def beside_a_thread():
    turns = threading.Barrier(2)
    def transact():
        db.sql("BEGIN")
        write()
        turns.wait(), turns.wait()
        db.sql("COMMIT")
    (thread := threading.Thread(target=transact)).start()
    turns.wait()
    (child := multiprocessing.get_context("fork").Process(target=int)).start()
    child.join(), turns.wait(), thread.join()

globals()[sys.argv[2]]()
with splaydb.connect(db.path) as other:
    print(other["t"].read()["x"].to_list(), other.check())
"""


def python(code, *arguments):
    command = [sys.executable, "-W", "ignore", "-c", code, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.strip()


def put(catalog, value):
    with catalog.writing() as records:
        records.set_setting("last", value)


def open_files(folder):
    return [each for each in psutil.Process().open_files() if str(folder) in each.path]


@pytest.fixture
def shared():
    """A folder that every user can reach and write to, as pytest's are not."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        yield Path(folder)


def test_closing_leaves_a_writer_its_lock(tmp_path):
    catalog = Catalog(tmp_path)
    with catalog.writing() as records:
        records.set_setting("last", "kept")
        catalog.close()
        assert python(LOCKING, catalog.path) == "database is locked"
    assert (os.listdir(tmp_path), open_files(tmp_path)) == ([FILE_NAME], [])
    with closing(Catalog(tmp_path)) as again, again.reading() as records:
        assert records.setting("last") == "kept"


@pytest.mark.parametrize("when", ["within_a_block", "after_begin", "beside_a_thread"])
def test_a_forked_child_leaves_its_parents_transaction_alone(tmp_path, when):
    assert python(FORKING, tmp_path, when) == "[1, 2] []"


def test_a_reader_who_can_write_only_to_the_folder_leaves_no_log(shared):
    with closing(Catalog(shared)) as catalog:
        put(catalog, "1")
    catalog.path.chmod(0o444)
    assert python(READING, shared) == "1"
    assert os.listdir(shared) == [FILE_NAME]


def test_a_reader_who_cannot_write_does_not_trust_a_stale_index_of_the_log(tmp_path, shared):
    with closing(Catalog(tmp_path)) as catalog:
        put(catalog, "1")
        shutil.copy(f"{catalog.path}-shm", shared)
        put(catalog, "2")
        for suffix in ("", "-wal"):
            shutil.copy(f"{catalog.path}{suffix}", shared)
    for path in shared.iterdir():
        path.chmod(0o444)
    assert python(READING, shared) == "2"


def test_a_thread_can_write_while_another_unwinds_what_sqlite_rolled_back(tmp_path):
    turns = threading.Barrier(2, timeout=60)

    def write():
        with catalog.writing() as records:
            turns.wait()
            turns.wait()
            records.set_setting("last", "kept")

    with closing(Catalog(tmp_path)) as catalog, ThreadPoolExecutor(1) as pool:
        with catalog.writing() as records:
            records.execute("ROLLBACK")  # as SQLite does on a full disk
            writing = pool.submit(write)
            turns.wait()
        turns.wait()
        writing.result()
        with catalog.reading() as records:
            assert records.setting("last") == "kept"


def test_a_refused_catalog_is_closed(tmp_path):
    with closing(Catalog(tmp_path)) as catalog, catalog.writing() as records:
        records.execute("PRAGMA user_version = 99")
    with pytest.raises(splaydb.StoreError, match="format 99"):
        Catalog(tmp_path)
    assert (os.listdir(tmp_path), open_files(tmp_path)) == ([FILE_NAME], [])


@pytest.mark.parametrize("size", [None, 0, 100, 4096, 30_000])
def test_a_lost_or_short_catalog_is_named_and_no_column_is_removed(db, size):
    db.write("t", {"sym": ["a", "b"], "v": [1, 2]}, by="sym")
    db.close()
    path = db.path / FILE_NAME
    path.unlink() if size is None else os.truncate(path, size)
    with pytest.raises(splaydb.StoreError, match=FILE_NAME):
        splaydb.connect(db.path).write("u", {"x": [1]})
    assert len(list(db.path.rglob("*.arrow"))) == 2


def test_a_new_data_set_that_was_copied_without_its_log_is_refused(db, tmp_path):
    db.write("t", {"x": [1]})
    copy = shutil.copytree(db.path, tmp_path / "copy", ignore=shutil.ignore_patterns("*-wal"))
    with pytest.raises(splaydb.StoreError, match=f"{FILE_NAME} is empty"):
        splaydb.connect(copy)


def test_a_catalog_that_lacks_the_commits_of_its_log_is_refused(db, tmp_path):
    db.write("t", {"x": [1]})
    db.close()
    with splaydb.connect(db.path) as again:
        again.write("u", {"x": [2]})
        again.write("v", {"x": [3]})
        copy = shutil.copytree(db.path, tmp_path / "copy", ignore=shutil.ignore_patterns("*-wal"))
    with pytest.raises(splaydb.StoreError, match=r"ends at version 1.* for version 3"):
        splaydb.connect(copy)
    (copy / "writing.txt").unlink()
    with splaydb.connect(copy) as older:
        assert older.tables == ["t"]


def test_refusing_a_missing_catalog_leaves_its_log(db, tmp_path):
    db.write("t", {"x": [1]})
    copy = shutil.copytree(db.path, tmp_path / "copy", ignore=shutil.ignore_patterns(FILE_NAME))
    with pytest.raises(splaydb.StoreError, match="missing"):
        splaydb.connect(copy)
    shutil.copy(db.path / FILE_NAME, copy)
    with splaydb.connect(copy) as restored:
        assert restored["t"].read()["x"].to_list() == [1]


def test_an_old_sqlite_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    monkeypatch.setattr(sqlite3, "sqlite_version", "3.34.1")
    with pytest.raises(splaydb.StoreError, match=r"needs SQLite 3\.35 or later.* has 3\.34\.1"):
        splaydb.connect(tmp_path)
    assert not os.listdir(tmp_path)
