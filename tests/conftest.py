import os
import signal
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import splaydb

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck
)
settings.load_profile("seeded")
# A job that a shell starts in the background ignores Ctrl-C, which some tests press.
signal.signal(signal.SIGINT, signal.default_int_handler)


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
def db(tmp_path):
    with splaydb.connect(tmp_path / "market") as database:
        yield database
