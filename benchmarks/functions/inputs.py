"""Seeded inputs of any size, as a frame that SQL stores and as arrays for Python and the peers."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from .. import cluster_cases, forecast_cases, graph_cases, learning, metric_cases, series_cases

FEATURES = r"^x\d+$"


class Inputs:
    """Each column is an attribute, and `X` is the matrix of x0, x1 and so on.

    A method's inputs also have our `models`, the first as `model`, and the `training` of each.
    """

    def __init__(self, frame: pl.DataFrame) -> None:
        self.frame, features = frame, frame.select(pl.col(FEATURES))
        for x in frame.drop(features.columns):
            is_plain = x.dtype.is_numeric() or x.dtype in (pl.Datetime, pl.Boolean)
            setattr(self, x.name, x.to_numpy() if is_plain else x)
        self.X: Any = features if pl.String in features.dtypes else features.to_numpy(order="c")

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"the inputs have no {name}")


class Source(NamedTuple):
    """`make` takes a size, and gives the columns. One named `t` is the table's time."""

    make: Callable[[int], Any]
    small: int
    large: int

    def to(self, large: int, small: int | None = None) -> "Source":
        return self._replace(small=small or self.small, large=large)

    def inputs(self, size: int) -> Inputs:
        return Inputs(pl.DataFrame(self.make(size)))


def features(X: np.ndarray) -> dict[str, np.ndarray]:
    return {f"x{j}": column for j, column in enumerate(X.T)}


def _prices(rows: int) -> dict[str, Any]:
    rng, (close, other) = np.random.default_rng(0), series_cases.long_walks(rows)
    return {
        "t": np.datetime64("2024-01-02", "ms") + rng.integers(1, 2000, rows).cumsum(),
        "close": close,
        "other": other,
        "size": 100 * rng.geometric(0.3, rows),
        "cycle": np.sin(2 * np.pi * np.arange(rows) / 21) + rng.normal(size=rows),
        "gappy": pl.Series(np.where(rng.random(rows) < 0.3, np.nan, close), nan_to_null=True),
    }


def _panel(keys: int) -> dict[str, Any]:
    """1,000 days of each key, whose changes follow one of four sectors."""
    rng, (key, day) = np.random.default_rng(0), np.indices((keys, 1000)).reshape(2, -1)
    change = rng.normal(size=(4, 1000))[np.arange(keys) % 4] + rng.normal(size=(keys, 1000))
    return {"key": key, "day": day, "change": change.ravel(), "level": change.cumsum(1).ravel()}


def _series(make: Callable[[int, int], np.ndarray], rows: int) -> dict[str, Any]:
    return {"t": np.arange(rows), "value": make(1, rows)[0]}


def _examples(rows: int, width: int = learning.WIDTH) -> dict[str, Any]:
    X, y = (each[:rows] for each in learning.regression(max(rows, learning.ROWS))[:2])
    return features(X[:, :width]) | {"t": np.arange(rows), "y": y, "label": (y > 0) * 1}


def _blobs(rows: int) -> dict[str, Any]:
    X = cluster_cases.blobs(rows)
    return features(X) | {"id": np.arange(rows), "cluster": X[:, :8].argmax(axis=1)}


def _islands(rows: int) -> dict[str, Any]:
    """Four clusters in a plane, which any method should tell apart."""
    centres = 12 * np.array([[0, 0], [0, 1], [1, 0], [1, 1]])[np.arange(rows) % 4]
    X = centres + np.random.default_rng(0).normal(size=(rows, 2))
    return features(X) | {"id": np.arange(rows)}


def _counts(rows: int) -> dict[str, Any]:
    """20 draws among 16 outcomes, from one of four dice."""
    rng = np.random.default_rng(0)
    dice = rng.dirichlet(np.full(16, 2), 4)
    return features(rng.multinomial(20, dice[rng.integers(4, size=rows)]).astype(float))


def _categories(rows: int) -> dict[str, Any]:
    rng, names = np.random.default_rng(0), pl.Series([f"name {i}" for i in range(500)])
    texts = {f"x{j}": names.gather(rng.integers(n, size=rows)) for j, n in enumerate([500, 50, 5])}
    return texts | {"y": rng.normal(size=rows)}


def _visits(sequences: int) -> dict[str, Any]:
    sold = graph_cases.sales(4 * sequences)
    return {"sequence": sold["basket"] // 4, "step": sold["basket"] % 4, "item": sold["item"]}


PRICES = Source(_prices, 2520, 1_000_000)
PANEL = Source(_panel, 8, 500)
ARMA = Source(partial(_series, forecast_cases.arma_prices), 500, 20_000)
GARCH = Source(partial(_series, forecast_cases.garch_returns), 2520, 200_000)
PREDICTIONS = Source(metric_cases.predictions, 1000, 2_000_000)
EXAMPLES = Source(_examples, 400, 200_000)
NARROW_EXAMPLES = Source(partial(_examples, width=3), 400, 200_000)
BLOBS = Source(_blobs, 400, 200_000)
ISLANDS = Source(_islands, 400, 20_000)
COUNTS = Source(_counts, 400, 100_000)
CATEGORIES = Source(_categories, 400, 1_000_000)
EDGES = Source(graph_cases.edges, 1000, 2_000_000)
SALES = Source(graph_cases.sales, 1000, 20_000)
VISITS = Source(_visits, 250, 10_000)
