import gc
import os
import signal
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import HealthCheck, settings
from threadpoolctl import threadpool_limits

import splaydb
from splaydb.engine.budget import machine
from splaydb.sql import mistakes

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck
)
settings.load_profile("seeded")
# A job that a shell starts in the background ignores Ctrl-C, which some tests press.
signal.signal(signal.SIGINT, signal.default_int_handler)
# On busy cores, the oracles' threads spin for minutes over what one thread does in seconds.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
threadpool_limits(1, "blas")  # in case a plugin has loaded it already
# Otherwise each child process parses the sources again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


def pytest_collection_finish():
    """Or each full collection walks the millions of objects of the oracles and of numba."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.hookimpl(wrapper=True)
def pytest_cmdline_main(config):
    """The whole suite runs on several cores, a file to a process. `-n 0` keeps it to one."""
    is_whole = config.args_source == config.ArgsSource.TESTPATHS and not config.option.usepdb
    is_open = getattr(config.option, "numprocesses", 0) is None
    if is_whole and is_open and not hasattr(config, "workerinput"):
        # One more than the cores, since many tests wait for a child or for the catalog's disk.
        vars(config.option).update(numprocesses=min(machine().threads + 1, 8), dist="loadfile")
    return (yield)


@pytest.fixture(scope="session")
def data():
    """The folder of real files beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        if os.environ.get("CI"):
            pytest.fail("../shared/data is missing")
        pytest.skip("needs the real files in ../shared/data")
    return folder


@pytest.fixture
def echo():
    """With this, an error in SQL ends with the line of the query, as it does for users."""


@pytest.fixture(autouse=True)
def _without_echo(request):
    """Or a test could find the words that it expects in its own query, and not in the message."""
    real = mistakes.pointer
    if "echo" not in request.fixturenames:
        mistakes.pointer = lambda *about: real(*about).rpartition("\n")[2].strip()
    yield
    mistakes.pointer = real


@pytest.fixture(autouse=True, scope="session")
def _no_waiting_for_the_disk():
    """Only a power cut could tell, and the tests of those see each call before it gets here."""
    with mock.patch("os.fsync", lambda _: None):
        yield


@pytest.fixture
def db(tmp_path):
    with splaydb.connect(tmp_path / "market") as database:
        yield database


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    """A client of a real scheduler and two worker processes, of one thread each, on loopback."""
    import cloudpickle
    import clusters
    from distributed import Client

    cloudpickle.register_pickle_by_value(clusters)
    folder = str(tmp_path_factory.mktemp("dask"))
    with (
        clusters.local_cluster(2, local_directory=folder) as started,
        Client(started, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def killer(cluster, tmp_path):
    """Call it within a task, or arm the workers: `cluster.run(killer.after("module:name"))`."""
    from clusters import Killer

    cluster.wait_for_workers(2, timeout=60)
    yield Killer(tmp_path)
    (tmp_path / "killed").touch()  # which disarms the workers that are left
    cluster.wait_for_workers(2, timeout=60)
