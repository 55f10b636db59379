"""Faults that users of similar stores meet."""

import datetime as dt
import subprocess
import sys

import pytest


def python(code, *arguments):
    return subprocess.Popen([sys.executable, "-c", f"import sys, splaydb\n{code}", *arguments])


@pytest.mark.parametrize("kernels", [True, False])
def test_queries_find_a_late_row_in_its_place(db, kernels):
    db.write("t", {"t": [10, 30], "v": [1, 3]}, time="t")
    db.write("t", {"t": [20], "v": [2]})
    db.write("asked", {"t": [25]}, time="t")
    queries = [
        "SELECT v FROM t WHERE t BETWEEN 15 AND 25",
        "SELECT v FROM asked a ASOF JOIN t ON a.t >= t.t",
        "SELECT last(v ORDER BY t) FROM t",
    ]
    assert [db.sql(query, kernels=kernels).item() for query in queries] == [2, 2, 3]


def test_keys_and_new_names_that_are_unsafe_as_file_names(db, files):
    keys = ["", "..", "EUR/USD", "NULL", "X", "x"]
    frame = {"d": [dt.date(2024, 1, 2)] * 6, "sym": keys, "v": list(range(6))}
    db.write("t", frame, time="d", by="sym")
    db["t"].rename_column("v", "../p/l")
    db.rename("t", "../../up")
    table = db["../../up"]
    table.compress()
    assert table.read()["sym"].to_list() == keys
    assert [table.read(keys=[key])["../p/l"].item() for key in keys] == list(range(6))
    assert list(db.path.parent.iterdir()) == [db.path]
    assert len({str(path).lower() for path in files()}) == len(files())


def test_readers_see_whole_commits_while_old_partitions_are_rewritten_and_vacuumed(db):
    writing = """
import numpy as np
db, mode = splaydb.connect(sys.argv[1]), "replace_partitions"
for i in range(40):
    a = np.arange(100) + i
    batch = {"d": np.datetime64("2024-01-01") + np.full(100, i % 3), "a": a, "b": -a}
    db.write("t", batch)
    with db.transaction():
        db.write("t", {name: values[:50] for name, values in batch.items()}, mode=mode)
        db.write("t", {name: values[50:] for name, values in batch.items()})
    if i % 10 == 0:
        db["t"].compress()
    db.vacuum()
"""
    first = {"d": [dt.date(2024, 1, 1)] * 100, "a": [0] * 100, "b": [0] * 100}
    db.write("t", first, time="d", partition="day")
    with python(writing, db.path) as writer:
        while writer.poll() is None:
            count, total = db.sql("SELECT count(*), sum(a + b) FROM t").row(0)
            assert (count % 100, total, db["t"].read().height % 100) == (0, 0, 0)
    assert (writer.returncode, len(db["t"]), db.check()) == (0, 300, [])


@pytest.mark.skipif(sys.platform != "linux", reason="counts files through /proc")
def test_twenty_thousand_column_files_need_few_descriptors(tmp_path):
    code = """
import os, resource, numpy as np
resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
os.fsync = lambda _: None
db, n = splaydb.connect(sys.argv[1]), np.arange(1000)
frame = {"d": np.datetime64("2020-01-01") + n, **{f"c{i}": n for i in range(19)}}
db.write("t", frame, time="d", partition="day")
assert db.sql("FROM t").shape == (1000, 20)
assert db.sql("FROM t LIMIT 5").height == 5
before = len(os.listdir("/proc/self/fd"))
for day in frame["d"][:500]:
    assert db.sql(f"SELECT c0 FROM t WHERE d = '{day}'").height == 1
assert len(os.listdir("/proc/self/fd")) <= before
"""
    assert python(code, tmp_path).wait() == 0
