import datetime as dt
from functools import partial
from typing import get_args

import numpy as np
import polars as pl
import pytest
from sklearn import metrics

import splaydb
from splaydb import ml
from splaydb.engine.ml.metrics.catalogue import METRICS
from splaydb.engine.ml.validation import Score

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(scope="module")
def rows():
    rng, n = np.random.default_rng(0), 9000
    group, a = rng.integers(0, 6, n), rng.integers(0, 4, n)
    b = np.where(rng.random(n) < 0.6, a, rng.integers(1, 5, n))
    names, x = np.array(list("abcdefghij")), rng.normal(size=n)
    columns = {
        "a": names[a + group % 3],
        "b": names[b + group % 3],
        "up": a > 1,
        "guess": (b > 1).astype(np.int16),
        "p": np.round(np.clip(0.2 * b + rng.normal(0.1, 0.2, n), 0, 1), 1),
        "x": 1.75e9 + x,
        "fitted": 1.75e9 + x + rng.normal(0, 0.5, n),
    }
    frame = pl.DataFrame(columns)
    holes = (pl.when(pl.Series(rng.random(n) > 0.05)).then(pl.col(name)) for name in columns)
    return frame.select(*holes, g=group)


@pytest.fixture(scope="module")
def stored(rows):
    with splaydb.connect() as db:
        db.write("t", rows)
        yield db


def against_the_rest(oracle):
    return lambda actual, score: oracle(actual == "d", score)


CASES = [
    ("accuracy", "a b", {}, metrics.accuracy_score),
    ("accuracy", "up guess", {}, metrics.accuracy_score),
    ("matthews", "a b", {}, metrics.matthews_corrcoef),
    ("matthews", "up guess", {}, metrics.matthews_corrcoef),
    ("auc", "up p", {}, metrics.roc_auc_score),
    ("auc", "a p", {"positive": "d"}, against_the_rest(metrics.roc_auc_score)),
    ("log_loss", "guess p", {}, metrics.log_loss),
    ("log_loss", "a p", {"positive": "d"}, against_the_rest(metrics.log_loss)),
    ("mse", "x fitted", {}, metrics.mean_squared_error),
    ("rmse", "x fitted", {}, metrics.root_mean_squared_error),
    ("mae", "x fitted", {}, metrics.mean_absolute_error),
    ("r2", "x fitted", {}, metrics.r2_score),
]
for name in ("precision_score", "recall_score", "f1_score"):
    oracle = getattr(metrics, name)
    CASES += [
        (name, "up guess", {}, oracle),
        (name, "up guess", {"positive": False}, partial(oracle, pos_label=0)),
        (name, "a b", {"positive": "d"}, partial(oracle, labels=["d"], average="macro")),
        (name, "a b", {"average": "macro"}, partial(oracle, average="macro")),
        (name, "a b", {"average": "weighted"}, partial(oracle, average="weighted")),
    ]


@pytest.mark.parametrize(("name", "columns", "options", "oracle"), CASES)
def test_metrics_agree_with_scikit_learn(rows, stored, name, columns, options, oracle):
    groups = [own.select(columns.split()) for own in rows.sort("g").partition_by("g")]
    expected = [oracle(*(column.to_numpy() for column in own.drop_nulls())) for own in groups]
    arguments = columns.split() + [f"{option} := {value!r}" for option, value in options.items()]
    query = f"SELECT {name}({', '.join(arguments)}) FROM t GROUP BY g ORDER BY g"
    np.testing.assert_allclose(stored.sql(query).to_series(), expected, rtol=1e-11)
    in_python = [getattr(ml, name)(*own, **options) for own in groups]
    np.testing.assert_allclose(in_python, expected, rtol=1e-11)


@pytest.mark.parametrize("classes", [2, 9, 500])
def test_long_runs_of_one_group_count_as_single_rows_do(db, classes):
    rng, n = np.random.default_rng(0), 30_000
    a, b = rng.integers(0, classes, (2, n)).astype(float)
    a[rng.random(n) < 0.1] = b[5000:11_000] = np.nan
    t = pl.DataFrame({"g": np.arange(n) // 7000, "a": a, "b": b}).fill_nan(None)
    query = "SELECT f1_score(a, b, average := 'macro') FROM t GROUP BY g ORDER BY g"
    groups = [own.drop_nulls() for own in t.partition_by("g")]
    expected = [metrics.f1_score(own["a"], own["b"], average="macro") for own in groups]
    np.testing.assert_allclose(db.sql(query, tables={"t": t}).to_series(), expected)


def test_a_matrix_of_probabilities():
    rng = np.random.default_rng(0)
    for classes in ("ab", "abc"):
        y, chances = rng.choice(list(classes), 200), rng.dirichlet([1] * len(classes), 200)
        scores = chances[:, 1] if len(classes) == 2 else chances
        area = metrics.roc_auc_score(y, scores, multi_class="ovr")
        assert ml.auc(y, chances) == pytest.approx(area)
        assert ml.log_loss(y, chances) == pytest.approx(metrics.log_loss(y, chances))


def test_what_is_undefined_is_null(stored):
    every = ", ".join(f"{name}(up, guess) FILTER (g < 0)" for name in METRICS)
    assert set(stored.sql(f"SELECT {every}, confusion_table(a, NULL::TEXT) FROM t").row(0)) == {
        None
    }
    assert all(np.isnan(metric.function([], [])) for metric in METRICS.values())
    undefined = [
        ml.precision_score([0, 1], [0, 0]),
        ml.auc([1, 1], [0.2, 0.3]),
        ml.log_loss(["a"], [0.2]),
        ml.r2([0.1] * 3, [1, 2, 3]),
    ]
    assert np.isnan(undefined).all()


def test_a_group_that_lacks_the_positive_class_keeps_its_meaning():
    assert ml.log_loss([0, 0], [0.5, 0]) == pytest.approx(np.log(2) / 2)
    assert ml.recall_score([True, True], [False, False]) == 0
    assert np.isnan(ml.f1_score([0, 0], [0, 0]))


def test_classes_are_compared_by_value(db):
    days = [dt.date(2024, 1, 2), dt.date(2024, 1, 3)]
    times = [dt.datetime(2024, 1, 2), dt.datetime(2024, 1, 3, 9)]
    assert ml.accuracy([1, 2, 3, 4], [1.0, 2.0, -0.0, np.nan]) == 2 / 3
    assert ml.accuracy(days, times) == 0.5
    assert ml.recall_score(days, days[:1] * 2, positive="2024-01-02") == 1
    assert ml.recall_score(times, times[:1] * 2, positive="2024-01-03 09:00:00") == 0
    query = "SELECT accuracy(a, b) FROM (VALUES (1.0, 1), (2.5, 2)) t(a, b)"
    assert db.sql(query).item() == 0.5


def test_a_metric_over_a_moving_frame(db):
    query = """SELECT accuracy(i % 2, 0) OVER w, mae(i, 0) OVER w, r2(i, i + 1) OVER w
        FROM range(4) t(i) WINDOW w AS (ORDER BY i ROWS 1 PRECEDING)"""
    assert db.sql(query).rows() == [(1, 0, None), (0.5, 0.5, -3), (0.5, 1.5, -3), (0.5, 2.5, -3)]


def test_the_confusion_matrix(rows, stored):
    query = "SELECT unnest(confusion_matrix(a, b), recursive := true) FROM t"
    found = stored.sql(query)
    assert found.equals(ml.confusion_matrix(rows["a"], rows["b"]))
    expected = metrics.confusion_matrix(*rows.select("a", "b").drop_nulls())
    assert found.drop_nulls()["count"].to_list() == expected.ravel().tolist()
    cube = "SELECT a, b, count(*) FROM t WHERE a || b NOTNULL GROUP BY CUBE (a, b) ORDER BY a, b"
    assert found.filter(pl.col("count") > 0).rows() == stored.sql(cube).rows()
    assert ml.confusion_table(list("aab"), ["a", "b\n", "b"]).splitlines() == [
        "actual \\ predicted  a  b  b\\n  total",
        "a                   1  0    1      2",
        "b                   0  1    0      1",
        "b\\n                 0  0    0      0",
        "total               1  1    1      3",
    ]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("accuracy(a, guess)", "cannot compare String with Int16"),
        ("accuracy(up, p)", "found fractions"),
        ("f1_score(a, b)", "needs to know the positive class"),
        ("f1_score(a, b, positive := 'A')", "does not occur. Did you mean 'a'"),
        ("f1_score(a, b, positive := 'a', average := 'macro')", "either positive or average"),
        ("auc(a, p)", "takes two classes, not 6"),
        ("log_loss(up, x)", "must be from 0 to 1"),
        ("mse(a, x)", "actual must be a number"),
        ("confusion_matrix(up, g)", "do not fit the type"),
        ("confusion_table(g, (x * 1e4)::BIGINT)", "up to 1,000 classes"),
    ],
)
def test_bad_input_is_named(stored, call, message):
    with pytest.raises(splaydb.Error, match=message):
        stored.sql(f"SELECT {call} FROM t")


def test_validation_offers_every_metric():
    assert set(get_args(Score)) == set(METRICS)


def test_the_roc_curve_agrees_with_scikit_learn(db):
    rng = np.random.default_rng(0)
    up = rng.random(300) < 0.4
    score = (up + rng.normal(size=300)).round(1)
    false, true, thresholds = metrics.roc_curve(up, score, drop_intermediate=False)
    db.write("t", {"up": [*up.tolist(), None, True], "score": [*score.tolist(), 9.0, None]})
    in_sql = db.sql("SELECT unnest(roc_curve(up, score), recursive := true) FROM t")
    for curve in (ml.roc_curve(up, score), in_sql):
        np.testing.assert_allclose(curve.to_numpy().T, [thresholds, false, true])
    assert db.sql("SELECT roc_curve(up, score) FROM t WHERE up").item() is None


def test_many_rows_with_nulls_and_a_late_class():
    actual, predicted = np.random.default_rng(0).integers(3, size=(2, 30_000))
    actual[-1], is_known = 3, np.arange(30_000) % 7 > 0
    expected = metrics.f1_score(actual[is_known], predicted[is_known], average="macro")
    with_nulls = pl.Series(predicted).scatter(np.flatnonzero(~is_known), None)
    assert ml.f1_score(actual, with_nulls, average="macro") == pytest.approx(expected)
