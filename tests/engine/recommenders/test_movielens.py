"""The published figures, and sensible results, on MovieLens."""

import numpy as np
import polars as pl
import pytest

from splaydb import ml

NEW = {0.5: [173, 208, 435], 4.0: [260, 1197, 1968, 2005, 53996, 69526]}
NEW[5.0] = [2918, 4006, 87520, 112370]
ME = pl.DataFrame(
    [(0, i, r) for r in NEW for i in NEW[r]], ["user", "item", "rating"], orient="row"
)


@pytest.fixture(scope="module")
def ratings(data):
    found = pl.read_csv(data / "ml/movielens/ratings.csv.gz")
    return found.select(user="userId", item="movieId", rating="rating")


@pytest.fixture(scope="module")
def films(data):
    found = pl.read_csv(data / "ml/movielens/movies.csv.gz")
    year = pl.col("title").str.extract(r"\((\d{4})\)\s*$").cast(int)
    genres = found["genres"].str.split("|").explode().unique().sort()
    return found.select(
        *(pl.col("genres").str.split("|").list.contains(x).alias(x) for x in genres),
        decade=(year // 10 * 10).cast(str).fill_null("unknown"),
        item="movieId",
    )


@pytest.fixture(scope="module")
def split(ratings):
    return ml.split_rows(ratings, train=4, test=1, shuffle=True, seed=0).values()


USER_USER = {1967: 5.117033, 475: 4.761649, 1276: 4.470915, 2067: 4.470915, 2968: 4.421184}
USER_USER |= {2918: 4.403138, 908: 4.346668}
ITEM_ITEM = {912: 5.39, 926: 5.379167, 908: 5.334211, 356: 5.314134, 1262: 5.277907}


@pytest.mark.parametrize(("model", "best"), [(ml.UserUser, USER_USER), (ml.ItemItem, ITEM_ITEM)])
def test_neighbourhoods_give_the_published_lists(ratings, model, best):
    popular = ratings.filter(pl.len().over("item") > 20)
    model = model(k=30).fit(*pl.concat([popular, ME.join(popular, on="item", how="semi")]))
    found = model.recommend(0, k=len(best), include_seen=True)
    assert len(model.items_) == 1235
    assert found["item"].to_list() == list(best)
    np.testing.assert_allclose(found["score"], list(best.values()), atol=1e-6)
    np.testing.assert_allclose(model.predict(0, list(best)), list(best.values()), atol=1e-6)


def test_content_gives_the_exact_weights(films):
    rows = films.join(ME, on="item", how="left")
    model = ml.ContentBased(alpha=0.1).fit(rows[films.columns[:-1]], *rows[ME.columns])
    weights = dict(model.user_weights().select("feature", "weight").rows())
    found = [weights[x] for x in ("decade=1980", "decade=2010", "decade=1990", "(intercept)")]
    assert found == pytest.approx([0.843, 1.331, -2.852, 4.377], abs=5e-4)
    best = model.recommend(0, k=2)
    assert best["item"].to_list() == [115065, 117877]
    assert best["score"].to_list() == pytest.approx([6.048] * 2, abs=5e-4)


@pytest.mark.parametrize(
    "model",
    [
        *(ml.MatrixFactorization(method=x) for x in ("als", "als_wr", "sgd", "gradient")),
        ml.SvdPlusPlus(),
    ],
    ids=lambda model: getattr(model, "method", "svd++"),
)
def test_factors_predict_held_out_ratings(split, model):
    train, test = split
    predicted = model.fit(*train).predict(test["user"], test["item"])
    assert test["rating"].std() > 1.03
    assert ml.rmse(test["rating"], predicted) < 0.88


def test_the_default_factors_recommend_films_that_people_know(ratings):
    best = ml.MatrixFactorization().fit(*ratings).recommend()
    assert best.join(ratings.group_by("item").len(), on="item")["len"].median() > 20


def test_logistic_factors_predict_who_will_like_a_film(split):
    train, test = split
    model = ml.LogisticFactorization().fit(train["user"], train["item"], train["rating"] >= 4)
    assert ml.log_loss(test["rating"] >= 4, model.predict(test["user"], test["item"])) < 0.58


def test_activity_alone_finds_the_sequels_of_star_wars(ratings):
    model = ml.ImplicitAls().fit(ratings["user"], ratings["item"])
    assert {1196, 1210} <= set(model.similar_items(260, k=5)["other"])


def test_side_features_rate_films_that_nobody_has_seen(ratings, films):
    rows = ratings.join(films, on="item").with_columns(pl.col("user", "item").cast(str))
    is_new = pl.col("item").cast(int) % 10 == 0
    train, test = rows.filter(~is_new), rows.filter(is_new)

    def error(*features):
        model = ml.FmRegressor(iterations=3).fit(train.select(features), train["rating"])
        return ml.rmse(test["rating"], model.predict(test))

    assert (
        error("user", *films.columns) < error("user", "item") - 0.01 < test["rating"].std() - 0.05
    )
