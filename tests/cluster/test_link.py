import os
import signal
import socket
import sys
import threading
import time
from itertools import islice

import clusters
import psutil
import pytest

import splaydb
from splaydb.api.cluster import link
from splaydb.engine.budget import budget
from splaydb.engine.parallel import stop_flag
from splaydb.engine.workers import current_workers
from splaydb.partitions.pinned import pin
from splaydb.sql.pinned import run_pinned


def test_the_cluster_of_these_tests_listens_on_loopback_alone(cluster):
    processes = [psutil.Process(), *map(psutil.Process, cluster.run(os.getpid).values())]
    assert {each.laddr.ip for one in processes for each in one.net_connections()} == {"127.0.0.1"}


def test_only_a_client_that_we_open_is_closed(local, cluster):
    for given in (cluster, cluster.cluster, cluster.scheduler.address):
        with splaydb.connect(local.path, cluster=given) as db:
            assert sum(db["trade"].map_partitions(len)) == len(local["trade"])
        assert db._workers.link._client.status == ("running" if given is cluster else "closed")
    assert len(cluster.nthreads()) == 2


def test_what_is_no_cluster_is_refused_before_a_folder_is_made(tmp_path, monkeypatch):
    monkeypatch.setattr(link, "SECONDS_TO_CONNECT", 0.2)
    loops = {each for each in threading.enumerate() if each.name == "IO loop"}
    for given in (3, "", "smoke://127.0.0.1:1", "127.0.0.1:port"):
        with pytest.raises(splaydb.OptionError, match="address"):
            splaydb.connect(tmp_path / "new", cluster=given)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(splaydb.ClusterError, match="cannot reach a Dask scheduler at 127"):
            splaydb.connect(tmp_path / "new", cluster=f"127.0.0.1:{deaf.getsockname()[1]}")
    assert {each for each in threading.enumerate() if each.name == "IO loop"} <= loops
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(splaydb.ClusterError, match="extra 'cluster'"):
        splaydb.connect(tmp_path / "new", cluster="127.0.0.1:1")
    assert not (tmp_path / "new").exists()


def test_no_workers_and_then_no_scheduler(local, monkeypatch):
    monkeypatch.setattr(link, "SECONDS_WITHOUT_WORKERS", 0.1)
    monkeypatch.setattr(link, "SECONDS_TO_CONNECT", 0.5)
    with clusters.local_cluster(0) as empty, splaydb.connect(local.path, cluster=empty) as db:
        with pytest.raises(splaydb.ClusterError, match="has no workers"):
            db["trade"].map_partitions(len)
        empty.close()
        with pytest.raises(splaydb.ClusterError, match="lost the Dask scheduler"):
            db["trade"].map_partitions(len)
        assert db["trade"].read().height == len(local["trade"])


def test_another_version_on_a_worker_is_named(local, spread):
    ours, spread._workers.link.version = spread._workers.link.version, "0.0.1"
    with pytest.raises(
        splaydb.ClusterError, match=f"has splaydb {ours}, and this is splaydb 0.0.1"
    ):
        spread["trade"].map_partitions(len)


def test_results_stream_and_a_shared_value_is_sent_once(spread):
    workers, ballast = spread._workers, os.urandom(10**6)
    for _ in range(2):
        results = workers.map(lambda i, shared: (i, len(shared)), range(10**6), ballast)
        assert list(islice(results, 20)) == [(i, 10**6) for i in range(20)]
        results.close()
    assert workers.traffic.tasks <= 2 * 28
    assert 10**6 < workers.traffic.sent < 1.1 * 10**6


def test_calls_that_are_dropped_leave_nothing_behind(spread, cluster):
    for _ in range(20):
        assert next(spread._workers.map(bytes, [10**5] * 8)) == bytes(10**5)
    deadline = time.monotonic() + 20
    while cluster.cluster.scheduler.tasks and time.monotonic() < deadline:
        time.sleep(0.01)
    assert not cluster.cluster.scheduler.tasks


def test_a_task_has_one_thread_and_no_workers(spread, cluster):
    ((threads, memory, workers),) = spread._workers.map(
        lambda _: (budget().threads, budget().memory, current_workers()), [0]
    )
    limit = next(iter(cluster.scheduler_info()["workers"].values()))["memory_limit"]
    assert (threads, workers) == (1, None)
    assert limit / 2 < memory < limit


def test_the_first_failure_in_order_is_raised(spread):
    class Awkward(splaydb.DataError):
        def __init__(self, a, b):
            super().__init__(f"{a} and {b}")

    def task(i):
        time.sleep(0.1 * (i == 1))
        if i:
            raise Awkward(i, i)

    with pytest.raises(splaydb.DataError, match="1 and 1"):
        list(spread._workers.map(task, range(100)))


@pytest.mark.parametrize("endless", ["kernel", "query"])
def test_ctrl_c_stops_the_tasks_that_are_running(local, spread, tmp_path, endless):
    def task(i, pinned, caller):
        if i == 0:
            os.kill(caller, signal.SIGINT)
        if endless == "query":
            run_pinned(pinned, "SELECT sum(hash(range)) FROM range(20_000_000_000)")
        while not stop_flag()[0]:
            time.sleep(0.01)

    with local._snapshot() as snapshot, pytest.raises(KeyboardInterrupt):
        list(spread._workers.map(task, range(50), pin(snapshot, []), os.getpid()))

    def meeting(i):
        """It ends only if both threads are free."""
        (tmp_path / str(os.getpid())).touch()
        deadline = time.monotonic() + 20
        while len(list(tmp_path.glob("[0-9]*"))) < 2 and time.monotonic() < deadline:
            time.sleep(0.01)
        return os.getpid()

    assert len(set(spread._workers.map(meeting, range(4)))) == 2


def test_ctrl_c_stops_a_task_that_is_just_being_handed_over(spread, tmp_path, monkeypatch):
    def soon(condition):
        deadline = time.monotonic() + 20
        while not condition() and time.monotonic() < deadline:
            time.sleep(0.01)
        return condition()

    def task(_):
        (tmp_path / "begun").touch()
        if soon(lambda: stop_flag()[0]):
            (tmp_path / "stopped").touch()

    def interrupted(*arguments, submit=link.Link.submit):
        submit(*arguments)
        assert soon((tmp_path / "begun").exists)
        raise KeyboardInterrupt

    monkeypatch.setattr(link.Link, "submit", interrupted)
    with pytest.raises(KeyboardInterrupt):
        list(spread._workers.map(task, range(50)))
    assert soon((tmp_path / "stopped").exists)
