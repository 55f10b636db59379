"""Neighbourhoods and content against dense versions, and what holds for every recommender."""

import pickle

import numpy as np
import polars as pl
import pytest
from alterations import altered_fits
from polars.testing import assert_frame_equal
from ratings import RECOMMENDERS, fitted, matrix, rows_of, scores_of, with_features
from sklearn.linear_model import Ridge
from sklearn.metrics.pairwise import cosine_similarity

import splaydb
from splaydb import ml
from splaydb.engine import limits, parallel

RATINGS = matrix(40, 150)
ROWS = rows_of(RATINGS)
every_kind = pytest.mark.parametrize("kind", RECOMMENDERS)


def centred(ratings):
    return np.nan_to_num(ratings - np.nanmean(ratings, axis=1, keepdims=True))


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("k", [1, 4, 1000])
@pytest.mark.parametrize(
    ("model", "turned"), [(ml.UserUser, np.array), (ml.ItemItem, np.transpose)]
)
def test_a_score_is_a_weighted_mean_of_neighbours(model, turned, k):
    ratings = turned(RATINGS)
    weights = np.corrcoef(centred(ratings)).clip(0)
    weights *= (-weights).argsort().argsort() < k
    gaps = weights @ centred(ratings) / (weights @ (ratings == ratings))
    expected = np.nanmean(ratings, axis=1, keepdims=True) + gaps
    np.testing.assert_allclose(turned(scores_of(model(k).fit(*ROWS))), expected)


def test_a_user_whose_ratings_are_all_alike_has_no_neighbours():
    ratings = RATINGS.copy()
    ratings[0] = 0.1 + 0 * ratings[0]
    model = ml.UserUser().fit(*rows_of(ratings))
    assert model.similar_users(0).is_empty() and model.recommend(0).is_empty()


def test_content_is_a_ridge_regression_for_each_user():
    items = with_features(pl.DataFrame({"item": range(160)})).with_columns(pl.col("size") + 1e6)
    rows = items.join(ROWS, on="item", how="left")
    model = ml.ContentBased(alpha=0.7).fit(rows["size", "shade"], *rows[ROWS.columns])
    table = items.drop("item").to_dummies("shade").to_numpy()
    for row, found in zip(RATINGS, scores_of(model), strict=True):
        rated = np.flatnonzero(row == row)
        expected = Ridge(0.7).fit(table[rated], row[rated]).predict(table)
        np.testing.assert_allclose(found, expected, atol=1e-8)
    with pytest.raises(splaydb.DataError, match="feature 'x' of the item 'a' differs"):
        ml.ContentBased().fit({"x": [1, 2]}, [1, 2], ["a", "a"], [3, 4])


@every_kind
@pytest.mark.parametrize("include_seen", [False, True])
def test_recommendations_are_the_highest_predictions(kind, include_seen):
    model = fitted(kind, ROWS)
    scores = np.where(include_seen | np.isnan(RATINGS), scores_of(model), np.nan)
    for k in (3, 500):
        found = model.recommend(k=k, include_seen=include_seen)
        best = -np.sort(-scores)[:, :k]
        users, ranks = np.nonzero(best == best)
        assert found["user", "rank"].rows() == list(zip(users, ranks + 1, strict=True))
        np.testing.assert_allclose(found["score"], best[users, ranks], atol=1e-12)
        np.testing.assert_allclose(found["score"], scores[users, found["item"]], atol=1e-12)
        assert found["user", "item"].is_unique().all()
    some = pl.concat([found.filter(user=7), found.filter(user=2)])
    assert_frame_equal(model.recommend([7, -5, None, 2], k=k, include_seen=include_seen), some)


@pytest.mark.parametrize("kind", ["user_user", "item_item", "svd_plus_plus"])
@pytest.mark.parametrize(("side", "turned"), [("user", np.array), ("item", np.transpose)])
def test_similar_ones_have_the_highest_cosines(kind, side, turned):
    model = fitted(kind, ROWS)
    vectors = getattr(model, f"{side}_factors_", centred(turned(RATINGS))).astype(float)
    cosines = cosine_similarity(vectors) - 9 * np.eye(len(vectors))
    found = getattr(model, f"similar_{side}s")(k=4)
    assert found["other"].to_list() == (-cosines).argsort()[:, :4].ravel().tolist()
    np.testing.assert_allclose(found["similarity"], cosines[found[side], found["other"]])


@every_kind
def test_repeats_are_merged_and_the_order_of_rows_does_not_matter(kind):
    again = [ROWS.with_columns(pl.col("rating") * share)[::3] for share in (0.1, 0.7, 0.3)]
    nulls = [ROWS[:2].with_columns(pl.lit(None, ROWS[x].dtype).alias(x)) for x in ROWS.columns]
    rows = pl.concat([ROWS, *again, *nulls])
    model = fitted(kind, rows)
    assert (model.fitted.rows, model.fitted.dropped) == (len(rows) - 6, 6)
    assert ml.to_value(fitted(kind, rows.sample(fraction=1, shuffle=True, seed=0))) == ml.to_value(
        model
    )
    pairs = rows.drop_nulls().group_by("user", "item")
    merged = fitted(kind, pairs.sum() if kind == "implicit_als" else pairs.mean())
    np.testing.assert_allclose(scores_of(model), scores_of(merged), atol=1e-6)
    np.testing.assert_array_equal(scores_of(pickle.loads(pickle.dumps(model))), scores_of(model))


@every_kind
def test_one_rating_is_enough(kind):
    model = fitted(kind, pl.DataFrame({"user": ["a"], "item": ["b"], "rating": [1.0]}))
    assert model.recommend().is_empty() and model.similar_items("b").is_empty()
    assert model.recommend([]).columns == ["user", "rank", "item", "score"]
    assert np.isfinite(model.predict("a", ["b", "c", None])).tolist() == [True, False, False]


def test_a_model_that_is_fitted_again_forgets_its_first_fit():
    model = ml.UserUser()
    assert [model.fit([1], [1], [x]).predict(1, 1)[0] for x in (2, 3)] == [2, 3]


def test_ids_must_suit_the_fit():
    model = fitted("user_user", ROWS)
    assert np.isfinite(model.predict([1.0, 1.5, 1e30], 1)).tolist() == [True, False, False]
    assert [len(model.recommend(x, k=1)) for x in (-1, 0, np.int8(39), 40, 2**80)] == [
        0,
        1,
        1,
        0,
        0,
    ]
    with pytest.raises(splaydb.DataError, match="user must be a number, as in the fit, not text"):
        model.recommend("1")
    with pytest.raises(splaydb.DataError, match="2 users for 3 items"):
        model.predict([1, 2], [1, 2, 3])
    with pytest.raises(splaydb.OptionError, match="k must be"):
        model.similar_items(k=0)


def test_a_job_that_cannot_fit_is_refused(monkeypatch):
    users = np.arange(1_100_000)
    with pytest.raises(splaydb.DataError, match=r"1,100,000 users would take 1.2e\+12 steps"):
        ml.UserUser(k=2).fit(users, 0 * users, users)
    model = fitted("implicit_als", ROWS)
    monkeypatch.setattr(limits, "room", lambda: 2**19)
    with pytest.raises(splaydb.DataError, match=r"4,000 factors .* lower the rank"):
        fitted("implicit_als", ROWS, rank=4000)
    with pytest.raises(splaydb.DataError, match=r"the best 150 for each of 40 users .* lower k"):
        model.recommend(k=1000)


@every_kind
def test_a_fit_stops_when_asked(kind):
    token = parallel.STOP.set(np.ones(1, np.bool_))
    try:
        with pytest.raises(splaydb.Error, match="interrupted"):
            fitted(kind, ROWS)
    finally:
        parallel.STOP.reset(token)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("kind", ["user_user", "item_item", "implicit_als", "content_based"])
def test_a_model_that_was_altered_and_sealed_again_is_refused_or_harmless(kind):
    refused = survived = 0
    for fit in altered_fits(
        fitted(kind, rows_of(matrix(8, 6)).cast({"user": str, "item": str})).fitted
    ):
        try:
            model = ml.from_value(ml.to_value(RECOMMENDERS[kind].of(fit)))
        except (splaydb.DataError, TypeError, ValueError, OverflowError):
            refused += 1
            continue
        survived += 1
        model.describe(), scores_of(model), model.similar_items(), model.similar_users()
        assert set(model.recommend()["item"]) <= set(model.items_)
    assert refused and survived


@pytest.mark.parametrize("items", [30, 3000])
def test_the_most_alike_among_many_users_with_ties(items):
    """With few items a user meets most others, and with many hardly any."""
    rng, ratings = np.random.default_rng(items), np.full((400, items), np.nan)
    ratings[np.arange(400)[:, None], rng.integers(items, size=(400, 8))] = rng.random((400, 8))
    ratings = np.vstack([ratings, ratings[:100], ratings[:100]])
    users, rated = np.nonzero(ratings == ratings)
    model = ml.UserUser().fit(users, rated, ratings[users, rated])
    cosines = cosine_similarity(centred(ratings)).round(12) - 9 * np.eye(600)
    for k in (1, 5, 40):
        found, best = model.similar_users(k=k), (-cosines).argsort(kind="stable")[:, :k]
        is_alike = np.take_along_axis(cosines, best, axis=1) > 0
        assert found["other"].to_list() == best[is_alike].tolist()
        np.testing.assert_allclose(
            found["similarity"], cosines[found["user"], found["other"]], atol=1e-11
        )
