"""Each kind of commit is stopped at each of its file operations."""

import datetime as dt
import errno
import itertools
import os
import shutil
import threading
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import polars as pl
import pytest

import splaydb
from splaydb.partitions import syncing

LAYOUT = {"time": "time", "by": "sym", "partition": "day"}
OPERATIONS = [(syncing, "write"), *((os, n) for n in ("makedirs", "fsync", "unlink", "rmdir"))]


def rows(days, count=2, sym="new"):
    times = [dt.datetime(2024, 1, day) + dt.timedelta(seconds=i) for day in days for i in range(2)]
    frame = pl.DataFrame({"time": times * (count // 2), "sym": sym})
    return frame.with_columns(v=pl.int_range(pl.len()))


def two_tables(db):
    with db.transaction():
        db.write("t", rows([2, 3]), mode="replace_partitions")
        db.write("u", {"x": [1]})


COMMITS = {
    "first write": lambda db: db.write("u", rows([2, 3]), **LAYOUT),
    "append to a new partition": lambda db: db.write("t", rows([3])),
    "large append": lambda db: db.write("t", rows([2], 10_000)),
    "small append": lambda db: db.write("t", rows([2]), batch_id=1),
    "replace_partitions": lambda db: db.write("t", rows([2, 3]), mode="replace_partitions"),
    "replace": lambda db: db.write(
        "t", rows([2]), mode="replace", start="2024-01-01 00:00:01", end="2024-01-03"
    ),
    "overwrite": lambda db: db.write("t", rows([3]), mode="overwrite"),
    "upsert": lambda db: db.write("t", rows([1]), mode="upsert", match=["time", "v"]),
    "delete": lambda db: db["t"].delete(start="2024-01-01 00:00:01"),
    "update": lambda db: db.sql("UPDATE t SET v = -1 WHERE v = 1"),
    "drop": lambda db: db.drop("t"),
    "transaction": two_tables,
    "compress": lambda db: db["t"].compress(),
    "compact": lambda db: db["t"].compact(),
    "restore": lambda db: db.restore(db.version - 3),
    "vacuum": lambda db: db.vacuum(),
}
every_commit = pytest.mark.parametrize("commit", COMMITS.values(), ids=list(COMMITS))


@pytest.fixture(scope="module")
def start(tmp_path_factory):
    """A data set with a partition in two segments, and files that only an old version needs."""
    with splaydb.connect(tmp_path_factory.mktemp("start")) as db:
        db.write("t", rows([1, 2, 9], 20, "a"), **LAYOUT)
        db["t"].delete_partitions([dt.date(2024, 1, 9)])
        db.write("t", rows([2], 2, "b"))
        db.write("other", {"x": [1]})
    return image_of(db.path)


def image_of(root):
    """What a folder holds: the bytes of each file, and None for each folder."""
    paths = sorted(path for path in root.rglob("*") if not path.name.endswith("-shm"))
    return {path.relative_to(root): path.read_bytes() if path.is_file() else None for path in paths}


@contextmanager
def opened(image, root):
    root.mkdir()
    for path, content in image.items():
        if content is None:
            (root / path).mkdir()
        else:
            (root / path).write_bytes(content)
    with splaydb.connect(root) as db:
        yield db
    shutil.rmtree(root)


@contextmanager
def intercepted(handler):
    """File operations go to `handler(name, target, perform)`, one at a time."""
    lock = threading.RLock()

    def replacement(name, real):
        def operation(target, *arguments, **options):
            with lock:
                return handler(name, target, partial(real, target, *arguments, **options))

        return operation

    with pytest.MonkeyPatch.context() as patch:
        for owner, name in OPERATIONS:
            patch.setattr(owner, name, replacement(name, getattr(owner, name)))
        yield


def state_of(db):
    kept = db.history().filter("kept")["version"].to_list()
    return db.version, kept, {name: db[name].read().rows() for name in db.tables}


def column_files(paths):
    return {path for path in paths if path.suffix in (".arrow", ".parquet")}


def assert_recovers(db, allowed_files):
    assert db.check() == []
    db.write("next", {"x": [1]})
    left = column_files(path.relative_to(db.path) for path in db.path.rglob("*"))
    assert {path for path in left if path.parts[0] != "next"} <= allowed_files
    before = len(db["t"]) if "t" in db else 0
    db.write("t", rows([3], sym="later"), **LAYOUT)
    assert db["t"].read().height == before + 2
    assert db["t"].read(keys=["later"])["v"].to_list() == [0, 1]


class Disk:
    """Records each state in which a kill or a power cut could leave a folder."""

    def __init__(self, root):
        self.root, self.images = root, []
        self.unsynced_names, self.unsynced_contents = set(), set()

    def __call__(self, name, target, perform):
        self.images += [image for image in self.wrecks() if image not in self.images]
        before = set(self.root.rglob("*"))
        result = perform()
        self.unsynced_names |= set(self.root.rglob("*")) - before
        if name == "write":
            self.unsynced_contents.add(Path(target))
        elif name == "fsync":

            def is_target(path):
                return path.exists() and os.path.samestat(path.stat(), os.fstat(target))

            self.unsynced_contents -= set(filter(is_target, self.unsynced_contents))
            self.unsynced_names -= {path for path in self.unsynced_names if is_target(path.parent)}
        return result

    def wrecks(self):
        killed = image_of(self.root)
        emptied = {
            path: b"" if self.root / path in self.unsynced_contents else content
            for path, content in killed.items()
        }
        unnamed = {
            path: content
            for path, content in emptied.items()
            if self.unsynced_names.isdisjoint([self.root / path, *(self.root / path).parents])
        }
        return distinct([killed, emptied, unnamed])


def distinct(images):
    return [image for i, image in enumerate(images) if image not in images[:i]]


@every_commit
def test_a_kill_or_a_power_cut_leaves_the_old_state_or_the_new(start, tmp_path, commit):
    with opened(start, tmp_path / "market") as db:
        old, disk = state_of(db), Disk(db.path)
        with intercepted(disk):
            commit(db)
        acknowledged, new = disk.wrecks(), state_of(db)
    for image in distinct(disk.images + acknowledged):
        with opened(image, tmp_path / "copy") as db:
            state, allowed_files = state_of(db), column_files(start)
            assert state in ([new] if image in acknowledged else [old, new])
            if state == new:
                allowed_files |= column_files(acknowledged[0])
            assert_recovers(db, allowed_files)


def test_what_came_before_a_step_that_is_undone_is_still_synced(start, tmp_path, monkeypatch):
    monkeypatch.setattr("splaydb.partitions.writer._LARGEST_PENDING", 1)
    with opened(start, tmp_path / "market") as db:
        with intercepted(disk := Disk(db.path)), db.transaction():
            db.write("t", rows([4]))
            with pytest.raises(splaydb.DataError):
                db.write("t", iter([rows([5]), rows([6]).with_columns(v=pl.lit("text"))]))
        wrecks, new = disk.wrecks(), state_of(db)
    for image in wrecks:
        with opened(image, tmp_path / "copy") as db:
            assert state_of(db) == new


class FullDisk:
    """Fails one file operation. A file that it fails to write is left empty."""

    def __init__(self, failing):
        self.failing, self.calls = failing, 0

    def __call__(self, name, target, perform):
        self.calls += 1
        if self.calls != self.failing:
            return perform()
        if name == "write":
            Path(target).touch()
        raise OSError(errno.ENOSPC, "No space left on device")


@every_commit
def test_a_full_disk_fails_the_whole_commit_or_none_of_it(start, tmp_path, commit):
    with opened(start, tmp_path / "market") as db:
        old = state_of(db)
        commit(db)
        new, new_files = state_of(db), column_files(image_of(db.path))
    for failing in itertools.count(1):
        with opened(start, tmp_path / "market") as db:
            disk, expected, allowed_files = FullDisk(failing), old, column_files(start)
            try:
                with intercepted(disk):
                    commit(db)
                expected, allowed_files = new, allowed_files | new_files
            except splaydb.StoreError as error:
                assert "No space left" in str(error)
            assert state_of(db) == expected, f"at operation {failing}"
            assert_recovers(db, allowed_files)
        if disk.calls < failing:
            break
