"""Recommenders on a million ratings. The peer starts from its sparse matrix, and we from ids."""

from functools import cache
from typing import Any

import duckdb
import numpy as np
import polars as pl

import splaydb
from splaydb import ml

from .harness import Race, case
from .stores import Stores

_USERS, _ITEMS, _RATINGS = 20_000, 8_000, 1_000_000
_ALPHA, _ITERATIONS = 1.0, 15


@cache
def ratings(count: int = _RATINGS) -> pl.DataFrame:
    """Distinct pairs in no order. A few users and items have most, and tastes come in 40 kinds."""
    rng, drawn = np.random.default_rng(0), 2 * count
    # Fewer ratings are as dense, and items stay a multiple of the kinds.
    scale = (count / _RATINGS) ** 0.5
    user_count, item_count = int(_USERS * scale), int(_ITEMS * scale) // 40 * 40
    users = (user_count * rng.random(drawn) ** 2).astype(np.int64)
    items = (item_count * rng.random(drawn) ** 3).astype(np.int64)
    items = np.where(rng.random(drawn) < 0.4, items - items % 40 + users % 40, items)
    rating = np.clip(np.round(rng.normal(3 + (items % 40 == users % 40), 1)), 1, 5)
    users, items = rng.permutation(user_count)[users], rng.permutation(item_count)[items]
    frame = pl.DataFrame({"user": users, "item": items, "rating": rating})
    return frame.unique(["user", "item"], keep="first", maintain_order=True).head(count)


@cache
def _stored() -> splaydb.Database:
    db = splaydb.connect()
    db.write("ratings", ratings())
    return db


@cache
def _confidences() -> Any:
    from scipy.sparse import csr_matrix

    users, items, rating = (column.to_numpy() for column in ratings())
    return csr_matrix((1 + rating, (users, items)), dtype=np.float32)


def their_als(rank: int, cells: Any) -> Any:
    from implicit.cpu.als import AlternatingLeastSquares
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1, "blas"):
        model = AlternatingLeastSquares(rank, _ALPHA, iterations=_ITERATIONS, random_state=0)
        model.fit(cells, show_progress=False)
    return model


def als_cost(users: np.ndarray, items: np.ndarray, cells: Any) -> float:
    """What both minimise: the weighted squared error of every pair, and the penalty."""
    cells, users, items = cells.tocoo(), users.astype(float), items.astype(float)
    parts = zip(np.array_split(cells.row, 20), np.array_split(cells.col, 20), strict=True)
    scores = np.concatenate([np.einsum("ij,ij->i", users[u], items[i]) for u, i in parts])
    rated = (cells.data * (1 - scores) ** 2 - scores**2).sum()
    penalty = _ALPHA * (np.square(users).sum() + np.square(items).sum())
    return float(((users.T @ users) * (items.T @ items)).sum() + rated + penalty)


def _as_good(ours: Any, theirs: Any) -> None:
    model = ml.from_value(ours.item()) if isinstance(ours, pl.DataFrame) else ours
    assert (len(model.users_), len(model.items_)) == (_USERS, _ITEMS)
    costs = (
        als_cost(model.user_factors_, model.item_factors_, _confidences()),
        als_cost(theirs.user_factors, theirs.item_factors, _confidences()),
    )
    assert costs[0] <= costs[1] * 1.002, costs


def _our_fit(rank: int) -> Any:
    return ml.ImplicitAls(rank=rank, alpha=_ALPHA, iterations=_ITERATIONS).fit(*ratings())


def _fitting(rank: int) -> Race:
    options = f"rank := {rank}, alpha := {_ALPHA}, iterations := {_ITERATIONS}"
    query = f"SELECT fit_implicit_als(user, item, rating, {options}) FROM ratings"
    peers = {"implicit": lambda: their_als(rank, _confidences())}
    return Race(lambda: _our_fit(rank), peers, _as_good).and_sql(lambda: _stored().sql(query))


@case
def als(_: Stores) -> Race:
    """Implicit ALS on 1M ratings: 64 factors, 15 iterations."""
    return _fitting(64)


@case
def als_16(_: Stores) -> Race:
    """The same with 16 factors."""
    return _fitting(16)


@case
def recommend_all(_: Stores) -> Race:
    """The 10 best unseen of 8,000 items for each of 20,000 users, from 64 factors."""
    model = _our_fit(64)

    @cache
    def peer() -> Any:
        from implicit.cpu.als import AlternatingLeastSquares

        theirs = AlternatingLeastSquares(64)
        theirs.user_factors, theirs.item_factors = model.user_factors_, model.item_factors_
        return theirs

    def check(ours: pl.DataFrame, theirs: Any) -> None:
        np.testing.assert_allclose(ours["score"], theirs[1].ravel(), atol=1e-5)

    peers = {"implicit": lambda: peer().recommend(np.arange(_USERS), _confidences(), N=10)}
    return Race(model.recommend, peers, check)


@case
def predict_rating(_: Stores) -> Race:
    """The mean score of 1M stored pairs from 16 factors, beside joins to tables of factors."""
    model = _our_fit(16)
    _stored().write("models", {"model": [ml.to_value(model)]})
    ours = "SELECT avg(predict_rating(model, user, item)) FROM ratings, models"
    theirs = """SELECT avg(array_inner_product(u.factors, i.factors))
                FROM ratings JOIN users u USING (user) JOIN items i USING (item)"""

    @cache
    def peer() -> duckdb.DuckDBPyConnection:
        users = pl.DataFrame({"user": model.users_, "factors": model.user_factors_})
        items = pl.DataFrame({"item": model.items_, "factors": model.item_factors_})
        connection = duckdb.connect()
        for name, frame in {"ratings": ratings(), "users": users, "items": items}.items():
            connection.from_arrow(frame.to_arrow()).create(name)
        return connection

    def check(ours: float, theirs: float) -> None:
        np.testing.assert_allclose(ours, theirs, rtol=1e-5)

    peers = {"DuckDB": lambda: peer().sql(theirs).fetchall()[0][0]}
    return Race(lambda: _stored().sql(ours).item(), peers, check)
