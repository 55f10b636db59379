"""Metrics of 10 million predictions in thousands of groups."""

from functools import cache

import numpy as np

import splaydb

from .harness import Race, case
from .stores import Stores

_ROWS, _GROUPS = 10_000_000, 2000


@cache
def predictions(rows: int = _ROWS) -> dict[str, np.ndarray]:
    rng = np.random.default_rng(0)
    fitted = rng.normal(size=rows)
    y = fitted + rng.normal(size=rows)
    return {
        "g": np.arange(rows) * _GROUPS // rows,
        "y": y,
        "fitted": fitted,
        "label": (y > 0).astype(np.int64),
        "guess": (fitted > 0).astype(np.int64),
        "chance": 1 / (1 + np.exp(-fitted)),
    }


@case
def f1_groups(stores: Stores) -> Race:
    """F1 of each of 2,000 groups of 5,000 stored rows, against a loop on arrays"""
    from sklearn.metrics import f1_score

    db, query = splaydb.connect(), "SELECT f1_score(label, guess) FROM t GROUP BY g ORDER BY g"
    db.write("t", predictions())
    sides = [np.split(predictions()[name], _GROUPS) for name in ("label", "guess")]
    return Race(
        lambda: db.sql(query).to_series().to_numpy(),
        {"scikit-learn": lambda: list(map(f1_score, *sides))},
    )
