"""Walk-forward fits, searches and users' own functions."""

from functools import cache
from typing import Any

import numba
import numpy as np
import polars as pl

import splaydb

from .harness import Race, case
from .stores import Stores

_SYMBOLS, _DAYS, _TRAIN, _EVERY = 20, 2520, 500, 21
_OPTIONS = {"model": "ridge", "standardize": False, "train": _TRAIN, "every": _EVERY}


@cache
def _daily() -> pl.DataFrame:
    lag1, lag2, noise = np.random.default_rng(0).normal(size=(3, _SYMBOLS * _DAYS))
    sym, day = np.divmod(np.arange(_SYMBOLS * _DAYS), _DAYS)
    columns = {"sym": sym, "day": day, "lag1": lag1, "lag2": lag2}
    return pl.DataFrame(columns | {"target": 0.1 * lag1 + noise})


def _by_symbol() -> list[tuple[np.ndarray, np.ndarray]]:
    parts = _daily().partition_by("sym")
    return [(p.select("lag1", "lag2").to_numpy(), p["target"].to_numpy()) for p in parts]


def _walking_loop() -> np.ndarray:
    from sklearn.linear_model import Ridge

    out = np.full((_SYMBOLS, _DAYS), np.nan)
    for row, (X, y) in zip(out, _by_symbol(), strict=True):
        for t in range(_TRAIN, _DAYS, _EVERY):
            model = Ridge().fit(X[t - _TRAIN : t], y[t - _TRAIN : t])
            row[t : t + _EVERY] = model.predict(X[t : t + _EVERY])
    return out.ravel()


@case
def walk_forward(_: Stores) -> Race:
    """1,940 ridge fits of 500 rows over 20 symbols."""
    db = splaydb.connect()
    db.write("features", _daily(), time="day", by="sym")
    options = ", ".join(f"{name} := {value!r}" for name, value in _OPTIONS.items())
    query = f"""SELECT walk_forward(struct_pack(lag1, lag2), target, {options})
        OVER (PARTITION BY sym ORDER BY day) FROM features ORDER BY sym, day"""

    def ours() -> np.ndarray:
        return np.concatenate([splaydb.ml.walk_forward(*x, **_OPTIONS) for x in _by_symbol()])

    race = Race(ours, {"scikit-learn": _walking_loop})
    return race.and_sql(lambda: db.sql(query).to_series().to_numpy())


@case
def grid_search(_: Stores) -> Race:
    """Five folds of four penalties for each of 20 symbols, in SQL."""
    db, alphas = splaydb.connect(), [1.0, 100.0, 1e3, 1e4]
    db.write("features", _daily(), time="day", by="sym")
    query = """SELECT grid_search([lag1, lag2], target, model := 'ridge', standardize := false,
        alpha := $alphas ORDER BY day)[1].score FROM features GROUP BY sym ORDER BY sym"""

    def peer() -> list[float]:
        from sklearn.linear_model import Ridge
        from sklearn.model_selection import GridSearchCV

        search = GridSearchCV(Ridge(), {"alpha": alphas}, refit=False)
        return [search.fit(*x).best_score_ for x in _by_symbol()]

    return Race(lambda: db.sql(query, {"alphas": alphas}).to_series(), {"scikit-learn": peer})


@case
def own_scalar(_: Stores) -> Race:
    """A user's numba function of two columns, summed over 10 million stored rows."""
    import duckdb
    import pyarrow as pa

    def impact(price: float, size: float) -> float:
        return price * np.sqrt(size) if size > 0.5 else price

    splaydb.scalar_function(numba.njit(impact))
    price, size = np.random.default_rng(0).uniform(size=(2, 10_000_000))
    rows, db = pl.DataFrame({"price": price, "size": size}), splaydb.connect()
    db.write("rows", rows)
    query, vectorised = "SELECT sum(impact(price, size)) FROM rows", numba.vectorize(impact)

    @cache
    def stock() -> Any:
        def on_arrow(price: Any, size: Any) -> Any:
            return pa.array(vectorised(price.to_numpy(), size.to_numpy()))

        connection = duckdb.connect()
        connection.from_arrow(rows.to_arrow()).create("rows")
        connection.create_function("impact", on_arrow, ["DOUBLE"] * 2, "DOUBLE", type="arrow")
        return connection

    peers = {"DuckDB's Arrow UDF": lambda: stock().sql(query).fetchall()[0][0]}
    return Race(lambda: db.sql(query).item(), peers)
