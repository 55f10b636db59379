"""Ratings for the tests of recommenders."""

import numpy as np
import polars as pl

from splaydb import ml

OF_RATINGS = [ml.UserUser, ml.ItemItem, ml.MatrixFactorization, ml.SvdPlusPlus, ml.ImplicitAls]
RECOMMENDERS = {m.kind: m for m in [*OF_RATINGS, ml.LogisticFactorization, ml.ContentBased]}


def matrix(users=30, items=20, seed=0):
    """Of low rank with noise, from 0 to 1, and NaN where unrated. No row or column is empty."""
    rng = np.random.default_rng(seed)
    tastes = rng.normal(size=(users, 2)) @ rng.normal(size=(2, items))
    full = 1 / (1 + np.exp(-tastes - rng.normal(0, 0.3, tastes.shape)))
    is_rated = rng.random(full.shape) < 0.5
    is_rated[np.arange(users), np.arange(users) % items] = True
    is_rated[np.arange(items) % users, np.arange(items)] = True
    return np.where(is_rated, full, np.nan)


def rows_of(dense):
    users, items = np.nonzero(dense == dense)
    return pl.DataFrame({"user": users, "item": items, "rating": dense[users, items]})


def scores_of(model):
    """The prediction for every pair, as a matrix."""
    users, items = np.indices((len(model.users_), len(model.items_)))
    found = model.predict(model.users_[users.ravel()], model.items_[items.ravel()])
    return found.reshape(users.shape)


def with_features(rows):
    place = pl.col("item").rank("dense")
    return rows.with_columns(size=(place % 7).cast(float), shade=(place % 3).cast(str))


def fitted(kind, rows, **options):
    features = [with_features(rows).select("size", "shade")] * (kind == "content_based")
    return RECOMMENDERS[kind](**options).fit(*features, *rows.select("user", "item", "rating"))


def fit_in_sql(kind):
    features = "struct_pack(size, shade), " * (kind == "content_based")
    return f"fit_{kind}({features}user, item, rating)"
