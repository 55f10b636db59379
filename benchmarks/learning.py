"""The data that models learn from: 200,000 rows of 20 features, and 50,000 more held out."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import polars as pl

import splaydb

ROWS, HELD_OUT, WIDTH, GROUPS = 200_000, 50_000, 20, 500
# In SQL, the features of the tables that `stored` makes.
FEATURES = "struct_pack(*COLUMNS('x.*'))"


class Sample(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    held_X: np.ndarray
    held_y: np.ndarray

    def groups(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """The features and the target of each group `g`: 500 of 400 rows."""
        return list(zip(np.split(self.X, GROUPS), np.split(self.y, GROUPS), strict=True))


@cache
def regression(rows: int = ROWS) -> Sample:
    """A linear part, a product, a wave and noise, so that a more flexible model scores higher."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows + HELD_OUT, WIDTH))
    y = X @ (rng.normal(size=WIDTH) / np.sqrt(np.arange(1, WIDTH + 1)))
    y += X[:, 0] * X[:, 1] + np.sin(2 * X[:, 2]) + rng.normal(0, 0.5, len(X))
    return Sample(X[:rows], y[:rows], X[rows:], y[rows:])


@cache
def classification() -> Sample:
    """Whether the regression's target is above 0, as 0 or 1."""
    X, y, held_X, held_y = regression()
    return Sample(X, (y > 0).astype(np.int64), held_X, (held_y > 0).astype(np.int64))


@cache
def stored() -> splaydb.Database:
    """The tables `train` and `held`, of x0 to x19, the targets `y` and `label`, and a group `g`."""
    db, (X, y, held_X, held_y) = splaydb.connect(), regression()
    for name, features, target in [("train", X, y), ("held", held_X, held_y)]:
        frame = pl.from_numpy(features, [f"x{i}" for i in range(WIDTH)]).with_columns(
            y=target,
            label=(target > 0).astype(np.int64),
            g=np.arange(len(target)) * GROUPS // len(target),
        )
        db.write(name, frame, by="g")
    return db


def as_good(sample: Sample, within: float = 1e-3) -> Callable[[Any, Any], None]:
    """The check that our model scores as well on the held-out rows, or our many on average."""

    def score(models: Any) -> float:
        if isinstance(models, pl.DataFrame):
            models = list(map(splaydb.ml.from_value, models.to_series()))
        many = models if isinstance(models, list) else [models]
        held = slice(None if len(many) == 1 else 2000)
        return float(np.mean([m.score(sample.held_X[held], sample.held_y[held]) for m in many]))

    def check(ours: Any, theirs: Any) -> None:
        assert score(ours) >= score(theirs) - within, (score(ours), score(theirs))

    return check
