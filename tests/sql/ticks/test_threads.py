"""Kernels run from many threads and from other processes."""

import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from frames import ticks
from polars.testing import assert_frame_equal
from tick_tables import PIECE_ROWS, assert_paths

from splaydb.engine.ticks.quantiles import sliding_quantiles

ROLLING = """SELECT n, avg(price) OVER (w ROWS 9 PRECEDING) AS mean,
    ema(price, span := 5) OVER w AS ema
FROM trade WINDOW w AS (PARTITION BY sym ORDER BY time) ORDER BY n"""
CHILDREN = """
import multiprocessing, sys, splaydb

def total(path, query):
    try:
        with splaydb.connect(path) as db:
            return db.sql(query)["mean"].sum()
    except splaydb.Error as error:
        return "spawn" if "spawn" in str(error) else str(error)

if __name__ == "__main__":
    expected = total(*sys.argv[1:])
    for method in ("fork", "spawn"):
        with multiprocessing.get_context(method).Pool(1) as pool:
            found = pool.apply_async(total, sys.argv[1:]).get(timeout=120)
        print(found if isinstance(found, str) else abs(found - expected) < 1e-6)
"""


@pytest.fixture(autouse=True)
def trades(db):
    db.write("trade", ticks(20_000), time="time", by="sym", partition="day")


@pytest.mark.parametrize("kernels", [True, False])
def test_eight_threads_get_what_one_does(db, monkeypatch, kernels):
    monkeypatch.setattr(PIECE_ROWS, 1000)
    assert_paths(db.explain(ROLLING), "kernel: window avg", "kernel: window ema")
    expected = db.sql(ROLLING, kernels=kernels)
    with ThreadPoolExecutor(8) as pool:
        for result in pool.map(lambda _: db.sql(ROLLING, kernels=kernels), range(16)):
            assert_frame_equal(result, expected, rel_tol=1e-12)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_does_not_hang_and_a_spawned_one_works(db, tmp_path):
    script = tmp_path / "children.py"
    script.write_text(CHILDREN)
    command = [sys.executable, script, db.path, ROLLING]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.stdout.split() in (["spawn", "True"], ["True", "True"]), done.stderr


@pytest.mark.parametrize("around", ["{}", "SELECT sum(m) FROM ({})", "CREATE TABLE u AS {}"])
def test_ctrl_c_stops_a_flow_between_its_pieces(db, monkeypatch, around):
    monkeypatch.setattr(PIECE_ROWS, 1)
    db.write("trade", ticks(500), time="time", by="sym", partition="day")
    window = "OVER (PARTITION BY sym ORDER BY time ROWS 5 PRECEDING)"
    query, calls = around.format(f"SELECT median(price) {window} AS m FROM trade"), []

    def median(*arguments):
        calls.append(arguments)
        if interrupts and len(calls) == 1:
            os.kill(os.getpid(), signal.SIGINT)
        time.sleep(0.05 * interrupts)
        return sliding_quantiles(*arguments)

    monkeypatch.setattr("splaydb.sql.flows.calls.sliding_quantiles", median)
    interrupts = True
    with pytest.raises(KeyboardInterrupt):
        db.sql(query)
    assert db.tables == ["trade"]
    interrupts, before = False, len(calls)
    db.sql(query)
    assert before < len(calls) - before
