import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import splaydb

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck
)
settings.load_profile("seeded")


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
