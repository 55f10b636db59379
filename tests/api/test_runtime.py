import os
import subprocess
import sys

import pytest

import splaydb


def python(code, **environment):
    done = subprocess.run(
        [sys.executable, "-c", code], env=os.environ | environment, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.split()


def test_nothing_compiles_before_it_is_needed(tmp_path):
    code = """
from numba.core import event
with event.install_recorder("numba:run_pass") as passes:
    import splaydb
    db = splaydb.connect()
    db.write("t", {"x": [1, 2]}, time="x")
    print(db.sql("SELECT 1").item(), db["t"].read(start=2).item(), len(passes.buffer))
"""
    assert python(code, NUMBA_CACHE_DIR=str(tmp_path)) == ["1", "2", "0"]
    assert not list(tmp_path.rglob("*.nbc"))


def test_a_second_process_reuses_what_the_first_compiled():
    code = """
from numba.core import event
with event.install_recorder("numba:run_pass") as passes:
    import splaydb
    db = splaydb.connect()
    db.write("t", {"x": [1, 2, 4]}, time="x")
    db.sql("SELECT vwap(x, x), acf(x), predict(fit_ridge([x], 2 * x), [1]) FROM t")
print(len(passes.buffer))
"""
    python(code)
    assert python(code) == ["0"]


def test_kernels_run_where_no_cache_can_be_written(tmp_path):
    (tmp_path / "file").touch()
    nowhere = {
        "NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator",
        "NUMBA_CACHE_DIR": str(tmp_path / "file" / "cache"),
    }
    assert python("import splaydb; print(splaydb.series.vwap([2, 3], [1, 1]))", **nowhere) == [
        "2.5"
    ]


def test_a_terminal_is_told_of_compiling_once(tmp_path):
    pty = pytest.importorskip("pty")
    code = "import splaydb; splaydb.series.vwap([1], [1]); splaydb.series.sparkline([1])"
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    for notices in (1, 0):
        screen, terminal = pty.openpty()
        subprocess.run([sys.executable, "-c", code], env=environment, stderr=terminal, check=True)
        os.write(terminal, b"end")
        assert os.read(screen, 1000).count(b"compiling") == notices
        os.close(screen)
        os.close(terminal)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_is_told_to_spawn():
    code = """
import os, splaydb, sys
db = splaydb.connect()
db.write("t", {"x": [1]})
db.sql("FROM t")
if not os.fork():
    try:
        splaydb.connect(db.path)
    except splaydb.Error as error:
        print("spawn" in str(error), flush=True)
    os._exit(0)
os.wait()
print(db.sql("FROM t").item())
"""
    assert python(code, PYTHONWARNINGS="ignore") == ["True", "1"]


def test_a_temporary_data_set_goes_when_closed():
    with splaydb.connect() as db:
        db.write("t", {"x": [1]})
        table = db["t"]
        assert (db.sql("FROM t").item(), "T" in db, list(db)) == (1, True, ["t"])
    assert not db.path.exists()
    with pytest.raises(splaydb.Error, match="closed"):
        table.read()


def test_the_name_that_duckdb_gives_to_memory_opens_a_temporary_data_set(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with splaydb.connect(":memory:") as db:
        db.write("t", {"x": [1]})
    assert not db.path.exists()
    assert not list(tmp_path.iterdir())
    with splaydb.connect("./:memory:") as db:
        db.write("t", {"x": [1]})
    with splaydb.connect(":memory:") as db:
        assert db.tables == ["t"]
