import numpy as np
import polars as pl
import pytest


@pytest.fixture(scope="module")
def tennis(data):
    return pl.read_csv(data / "ml/weather.csv").drop("Day")


@pytest.fixture(scope="module")
def iris(data):
    frame = pl.read_csv(data / "ml/bezdekIris.data", has_header=False).drop_nulls()
    return frame[:, :4].to_numpy(), frame[:, 4].to_numpy()


@pytest.fixture(scope="module")
def wdbc(data):
    frame = pl.read_csv(data / "ml/wdbc.data", has_header=False, infer_schema_length=None)
    return frame[:, 2:].to_numpy(), frame[:, 1].to_numpy()


@pytest.fixture(scope="module")
def wine(data):
    path = data / "ml/winequality-red.csv"
    table = pl.read_csv(path, separator=";", infer_schema_length=None).to_numpy()
    return table[:, :-1], table[:, -1]


@pytest.fixture(scope="session")
def sample():
    """Features that float32 holds exactly, as scikit-learn needs, and a target: numbers for 0."""

    def make(rows, classes=0, width=5, seed=0):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(rows, width)).astype(np.float32).astype(float)
        y = X[:, 0] + X[:, 1] * X[:, 2] + rng.normal(0, 0.5, rows)
        cuts = np.quantile(y, np.linspace(0, 1, classes + 1)[1:-1])
        return X, np.digitize(y, cuts) if classes else y

    return make
