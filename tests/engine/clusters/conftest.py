import pytest
import sklearn.cluster  # noqa: F401 (it loads the libraries that are limited)
from threadpoolctl import threadpool_limits


@pytest.fixture(scope="module", autouse=True)
def one_thread_for_oracles():
    """On a busy machine their threads wait for each other longer than they work."""
    with threadpool_limits(1):
        yield
