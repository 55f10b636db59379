"""What every classifier gets from the framework, shown on naive Bayes."""

import datetime as dt
from decimal import Decimal

import numpy as np
import polars as pl
import pytest

import splaydb
from splaydb.ml import NaiveBayes, from_value

X = [0.0, 0.2, 0.1, 5.0, 5.2, 5.1]
CLASSES = [
    pl.Series(["up", "down"]),
    pl.Series(["a name that is too long to be inline", "another one, which is as long"]),
    pl.Series([2**62 + 1, -(2**62)]),
    pl.Series([7, -3], dtype=pl.Int8),
    pl.Series([True, False]),
    pl.Series([2.0, -1.0]),
    pl.Series([Decimal("1.25"), Decimal("-0.50")], dtype=pl.Decimal(6, 2)),
    pl.Series([Decimal(10**30), Decimal(1)], dtype=pl.Decimal(38, 0)),
    pl.Series([dt.date(2024, 1, 2), dt.date(1969, 7, 20)]),
    pl.Series([dt.datetime(2024, 1, 2, 3), dt.datetime(2024, 1, 2, 2)]),
    pl.Series([1_700_000_000_000_000_001, 1]).cast(pl.Datetime("ns")),
    pl.Series([1_700_000_000_000_001, 1]).cast(pl.Datetime("us", "UTC")),
]


@pytest.mark.parametrize("classes", CLASSES, ids=lambda classes: str(classes.dtype))
def test_classes_keep_their_type_wherever_the_model_goes(classes, tmp_path):
    rows = pl.DataFrame({"x": X, "y": classes[[0, 0, 0, 1, 1, 1]]})
    in_python = NaiveBayes().fit(rows.select("x"), rows["y"])
    with splaydb.connect(tmp_path) as db:
        db.write("t", rows)
        db.sql("CREATE TABLE m AS SELECT fit_naive_bayes(struct_pack(x), y) AS model FROM t")
    with splaydb.connect(tmp_path) as db:
        listed, value = db.sql("SELECT model_classes(model), model FROM m").row(0)
        query = "SELECT predict(model, t), predict($a, t) a, predict($b, t) b FROM t, m ORDER BY x"
        for predicted in db.sql(query, {"a": in_python, "b": value}):
            assert predicted.dtype == classes.dtype
            assert predicted.equals(rows.sort("x")["y"])
    assert listed == classes.sort().to_list()
    for model in (in_python, from_value(value)):
        assert model.predict(rows).tolist() == rows["y"].to_numpy().tolist()
        assert model.score(rows, rows["y"]) == 1


@pytest.fixture
def rows(db):
    rng = np.random.default_rng(0)
    group, step = rng.integers(0, 5, 6000), rng.integers(0, 3, 6000)
    frame = pl.DataFrame(
        {
            "i": np.arange(6000),
            "g": group,
            "x": step + rng.normal(size=6000),
            "venue": np.array(["N", "Q", "a venue with a long name"])[(step + (group > 2)) % 3],
            "y": [f"class {g + s % (2 + g % 2)}" for g, s in zip(group, step, strict=True)],
            "w": rng.uniform(0, 2, 6000),
        }
    )
    gaps = {"x": 7, "venue": 11, "y": 13, "w": 17}
    frame = frame.with_columns(pl.when(pl.col("i") % n > 0).then(c) for c, n in gaps.items())
    db.write("t", frame, by="g")
    return frame


def test_each_group_has_its_own_classes_with_weights_text_and_nulls(db, rows):
    found = db.sql(
        """SELECT g, i, predict(m, t) AS y, predict_proba(m, t) AS p, model_classes(m) AS classes,
            m.dropped
        FROM t JOIN (
            SELECT g, fit_naive_bayes(struct_pack(x, venue), y, w, var_smoothing := 0.1) AS m
            FROM t GROUP BY g
        ) USING (g) ORDER BY i"""
    )
    for (g,), own in rows.group_by("g"):
        whole, ours = own.drop_nulls(), found.filter(g=g)
        flags = [pl.col("venue").eq(v).alias(v) for v in whole["venue"].unique()]
        model = NaiveBayes(var_smoothing=0.1).fit(whole.select("x", *flags), whole["y"], whole["w"])
        expected = model.predict_proba(own.select("x", *flags))
        is_known = ~np.isnan(expected[:, 0])
        assert ours["classes"][0].to_list() == sorted(set(whole["y"]))
        assert ours["dropped"][0] == own.height - whole.height
        assert ours["y"].to_list() == model.predict(own.select("x", *flags)).tolist()
        assert ours["p"].is_not_null().to_list() == is_known.tolist()
        np.testing.assert_allclose(ours["p"].drop_nulls().to_list(), expected[is_known])


def test_what_cannot_be_predicted_is_null(db, rows):
    found = db.sql(
        """SELECT predict(m, {'x': 1, 'venue': 'new'}), predict_proba(m, {'x': NULL, 'venue': 'N'}),
            predict(empty, [1]), predict_proba(empty, [1]), model_classes(empty)
        FROM (SELECT fit_naive_bayes(struct_pack(x, venue), y) AS m,
            fit_naive_bayes([x], y) FILTER (i < 0) AS empty FROM t)"""
    )
    assert found.row(0) == (None,) * 5


def test_the_option_kind_is_not_the_kind_of_model(db, rows):
    value = db.sql("SELECT fit_naive_bayes([x], y, kind := 'bernoulli') FROM t").item()
    assert (value["kind"], from_value(value).kind) == ("naive_bayes", "bernoulli")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("fit_naive_bayes([w], x)", "the target is continuous"),
        ("fit_naive_bayes([w], y, x)", "a weight is negative"),
        ("fit_naive_bayes([w], [y])", "must be text, a number, a date or a time"),
        ("fit_naive_bayes([w], y, kind := 'normal')", "kind must be one of"),
        ("predict_proba(fit_ridge([w], x), [1])", "does not apply to a ridge model"),
    ],
)
def test_bad_input_is_named(db, rows, call, message):
    with pytest.raises(splaydb.Error, match=message):
        db.sql(f"SELECT {call} FROM t")
