import contextlib
import functools
import itertools
import subprocess
import sys
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from splaydb.engine.budget import thread_count
from splaydb.engine.parallel import new_stop_flag, parallel_map, shared_map
from splaydb.engine.pool import Pool, is_in_pool


def test_ctrl_c_stops_work_before_any_query_has_run():
    code = """import os, signal, time, polars
from splaydb.engine.parallel import new_stop_flag, parallel_map
def work(_):
    time.sleep(0.2)
    os.kill(os.getpid(), signal.SIGINT)
    while not stop[0]:
        time.sleep(0.01)
try:
    parallel_map(work, [0], stop := new_stop_flag())
except KeyboardInterrupt:
    print("stopped")"""
    assert subprocess.check_output([sys.executable, "-c", code], timeout=60).strip() == b"stopped"


def test_ctrl_c_at_any_instant_leaves_every_seat_and_thread():
    """Python looks for a signal as a function starts, and after a call of a built-in one."""

    def press(looks, frame, event, called):
        is_ours = frame.f_code.co_filename == Pool.map.__code__.co_filename
        is_a_look = event == "call" or (event == "c_return" and called.__name__ != "__enter__")
        if is_ours and is_a_look and next(looks) == 0:
            raise KeyboardInterrupt

    pool, both = Pool(2), threading.Barrier(2, timeout=20)
    for instant in range(60):
        with contextlib.suppress(KeyboardInterrupt):
            sys.setprofile(functools.partial(press, itertools.count(-instant)))
            pool.map(abs, [1, 2], None, takes_part=True)
        sys.setprofile(None)
        assert not is_in_pool()
        assert sorted(pool.map(both.wait, [None] * 2, None, takes_part=False)) == [0, 1]


def test_work_that_was_taken_back_holds_no_data_while_the_pool_is_busy():
    held = []

    def work(number):
        rows = np.full(4, number)
        held.append(weakref.ref(rows))
        assert shared_map(rows.item, range(4)) == [number] * 4
        return sum(each() is not None for each in held)

    assert max(parallel_map(work, range(500))) < 250


def test_the_earliest_failure_is_raised_and_then_the_rest_stop():
    stop, later_has_failed = new_stop_flag(), threading.Event()

    def work(number):
        if number:
            later_has_failed.set()
        else:
            later_has_failed.wait(1)
            assert not stop[0]
        raise ValueError(number)

    with pytest.raises(ValueError, match="0"):
        parallel_map(work, range(50), stop)
    assert stop[0]


def test_callers_on_many_threads_get_their_own_results_within_the_budget():
    inside, counts = set(), []

    def double(number):
        inside.add(threading.get_ident())
        counts.append(len(inside))
        time.sleep(0)
        inside.discard(threading.get_ident())
        return 2 * number

    with ThreadPoolExecutor(5) as callers:
        found = list(callers.map(lambda n: parallel_map(double, range(n)), range(2, 40)))
    assert found == [list(range(0, 2 * n, 2)) for n in range(2, 40)]
    assert thread_count() == 1 or max(counts) <= thread_count()
