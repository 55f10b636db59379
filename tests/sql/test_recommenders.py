"""Recommenders in SQL."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from ratings import RECOMMENDERS, fit_in_sql, fitted, matrix, rows_of, with_features

import splaydb
from splaydb import ml

ROWS = with_features(rows_of(matrix()))


@pytest.fixture(scope="module")
def db():
    with splaydb.connect() as database:
        database.write("ratings", ROWS)
        database.sql(
            "CREATE TABLE m AS SELECT fit_svd_plus_plus(user, item, rating) model FROM ratings"
        )
        yield database


@pytest.mark.parametrize("kind", RECOMMENDERS)
def test_sql_gives_what_python_does(db, kind):
    rows = ROWS.with_columns(user=pl.format("a user whose number is {}", "user"))
    model = fitted(kind, rows)
    db.write(f"rows_{kind}", rows.reverse())
    db.sql(f"CREATE TABLE {kind} AS SELECT {fit_in_sql(kind)} AS model FROM rows_{kind}")
    assert db.sql(f"FROM {kind}").item() == ml.to_value(model)

    found = db.sql(f"SELECT user, item, predict_rating(model, user, item) FROM rows_{kind}, {kind}")
    np.testing.assert_array_equal(found[:, 2], model.predict(found["user"], found["item"]))
    found = db.sql(f"SELECT unnest(recommend_all(model, k := 4), recursive := true) FROM {kind}")
    assert_frame_equal(found, model.recommend(k=4))
    for name, side in [("recommend", "user"), ("similar_users", "user"), ("similar_items", "item")]:
        found = db.sql(f"""SELECT {side}, unnest({name}(model, {side}, k := 4), recursive := true)
                           FROM (SELECT DISTINCT {side} FROM rows_{kind}), {kind}""")
        assert_frame_equal(found, getattr(model, name)(k=4).drop("rank"), check_row_order=False)


@pytest.mark.parametrize(
    "id_of",
    [
        "9223372036854775807 - {}",
        "18446744073709551615::UBIGINT - {}::UBIGINT",
        "({} - 9)::TINYINT",
        "({} - 9)::DECIMAL(30, 0) * 1000000000000000000",
        "({} / 4 - 2)::DECIMAL(6, 2)",
        "({} / 3 - 2)::FLOAT",
        "DATE '2020-01-01' + {}::INTEGER",
        "(TIMESTAMP '2020-01-01' + to_seconds({}))::TIMESTAMP_MS",
        "TIMESTAMPTZ '2020-01-01' + to_microseconds({})",
    ],
)
def test_ids_keep_their_type_and_every_digit(db, id_of):
    ids = f"{id_of.format('user')} AS user, {id_of.format('item')} AS item"
    found = db.sql(f"""
        WITH r AS (SELECT {ids}, rating FROM ratings),
        m AS (SELECT fit_user_user(user, item, rating) AS model FROM r)
        SELECT model.users, item, best.item AS best,
               predict_rating(model, user, best.item) - best.score
        FROM (SELECT *, recommend(model, user, k := 1)[1] AS best FROM r, m)""")
    assert set(found["users"]) == {30} and found["best"].dtype == found["item"].dtype
    assert not found[:, 3].has_nulls() and found[:, 3].abs().max() < 1e-12


def test_an_id_of_another_type_matches_only_if_it_is_equal(db):
    model = ml.UserUser().fit([2**62, 2**62 + 1, 3, 300], ["a"] * 4, [1, 2, 3, 4])
    expected = {f"{2**62 + 1}": 2, "3::TINYINT": 3, "300.0": 4, "3::DOUBLE": 3, "3::HUGEINT": 3}
    expected |= {f"{2**62}::DOUBLE": 1, "3.4": None, "44::TINYINT": None, "NULL": None}
    calls = ", ".join(
        f"predict_rating($model, {user}, 'a') AS c{i}" for i, user in enumerate(expected)
    )
    assert db.sql(f"SELECT {calls}", {"model": model}).row(0) == tuple(expected.values())


def test_a_model_from_python_gives_ids_in_their_type(db):
    model = fitted("item_item", ROWS.cast({"user": pl.Int16, "item": pl.UInt64}))
    for given in (model, ml.to_value(model)):
        found = db.sql("SELECT unnest(recommend_all($m), recursive := true)", {"m": given})
        assert_frame_equal(found, model.recommend())


def test_unknown_ids_and_null_models_give_null(db):
    found = db.sql("""SELECT predict_rating(model, 99, 1), predict_rating(model, 1, NULL::INTEGER),
                             recommend(model, 99), similar_items(model, NULL) FROM m""")
    assert found.row(0) == (None,) * 4
    empty = "SELECT fit_item_item(user, item, NULL::DOUBLE) AS model FROM ratings"
    assert db.sql(f"SELECT model, recommend(model, 1) FROM ({empty})").row(0) == (None, None)


@pytest.mark.parametrize("kind", ["matrix_factorization", "content_based"])
def test_each_group_has_its_own_model(db, kind):
    found = db.sql(f"""
        WITH models AS (SELECT shade, {fit_in_sql(kind)} AS model FROM ratings GROUP BY shade)
        SELECT r.*, predict_rating(model, user, item) AS score
        FROM ratings r JOIN models USING (shade)""")
    for rows in found.partition_by("shade"):
        features = [rows["size", "shade"]] * (kind == "content_based")
        model = RECOMMENDERS[kind]().fit(*features, *rows["user", "item", "rating"])
        np.testing.assert_allclose(rows["score"], model.predict(rows["user"], rows["item"]))


def test_a_field_aware_machine_learns_from_the_leaves_of_boosted_trees(db):
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, 2000))
    rows = pl.DataFrame(
        {"a": a, "b": b, "y": a * a + b * b < 1.4, "is_held": rng.random(2000) < 0.3}
    )
    db.write("points", rows)
    accuracy = db.sql("""
        WITH trees AS (
            SELECT fit_boosting_classifier([a, b], y, trees := 10) AS model
            FROM points WHERE NOT is_held
        ), leaves AS (SELECT leaf_indices(model, [a, b]) AS x, y, is_held FROM points, trees),
        machine AS (
            SELECT fit_fm_classifier(x, y, categorical := true, field_aware := true) AS model
            FROM leaves WHERE NOT is_held
        )
        SELECT accuracy(y, predict(model, x)) FROM leaves, machine WHERE is_held""")
    assert accuracy.item() > 0.9


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("SELECT recommend(model, 'a') FROM m", "user must be a number, as in the fit, not text"),
        ("SELECT recommend(model, [1]) FROM m", "user must be text, a number"),
        ("SELECT recommend(model) FROM m", "wrong number of arguments"),
        ("SELECT recommend(model, 1, k := 0) FROM m", "k must be"),
        ("SELECT predict(model, [1, 2]) FROM m", "does not apply to a svd_plus_plus"),
        ("SELECT user_weights(model) FROM m", "does not apply to a svd_plus_plus"),
        ("SELECT recommend(fit_ridge([size], rating), 1) FROM ratings", "does not apply"),
        ("SELECT predict_rating(fit_ridge([size], rating), 1, 1) FROM ratings", "does not apply"),
        ("SELECT predict_rating(1, 2, 3)", "takes a model first"),
    ],
)
def test_a_wrong_call_says_why(db, query, message):
    with pytest.raises(splaydb.Error, match=message):
        db.sql(query)


@pytest.mark.parametrize("kind", ["TINYINT", "UINTEGER", "BIGINT", "UBIGINT", "HUGEINT"])
def test_integers_that_lie_close_are_found_exactly(db, kind):
    model = ml.UserUser().fit([3, 5, 100], [2**53, 2**53 + 1, 2**53 + 2], [1.0, 2.0, 3.0])
    query = f"""SELECT predict_rating($m, try_cast(u AS {kind}), 9007199254740993)
        FROM unnest([5, 2, 4, 101, 3, -1, NULL, 9223372036854775807]) t(u)"""
    assert db.sql(query, {"m": ml.to_value(model)}).to_series().to_list() == [2.0] + [None] * 7
