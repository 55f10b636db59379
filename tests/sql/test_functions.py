import duckdb
import numpy as np
import polars as pl
import pytest
from frames import daily_prices, ticks
from sklearn import linear_model
from sklearn.datasets import load_iris
from statsmodels.tsa import stattools

import splaydb
from splaydb.engine.registry import FUNCTIONS
from splaydb.ml import KMeans, Ridge, from_value, to_value
from splaydb.series import acf, adf


def test_adf_and_acf_agree_with_statsmodels_on_real_prices(db, data):
    db.load("daily", data / "djia/daily/*.csv.gz", time="Date", by="Name", partition="year")
    query = """SELECT name, adf(close ORDER BY date), acf(close, lags := 10 ORDER BY date)
               FROM daily GROUP BY name"""
    prices, result = daily_prices(data), db.sql(query)
    assert set(result["Name"]) == set(prices)
    for name, test, correlations in result.rows():
        expected = stattools.adfuller(prices[name], result_object=False)
        np.testing.assert_allclose(list(test.values())[:4], expected[:4], rtol=0, atol=1e-8)
        np.testing.assert_allclose(correlations, stattools.acf(prices[name], nlags=10), atol=1e-12)


def test_thousands_of_groups_with_some_too_short_or_flat(db):
    rng = np.random.default_rng(0)
    series = [rng.normal(size=1 + g % 40) * (g % 7 > 0) for g in range(5000)]
    keys = np.repeat(np.arange(5000), list(map(len, series)))
    db.write(
        "t", {"g": keys, "i": np.arange(len(keys)), "x": np.concatenate(series)}, time="i", by="g"
    )
    result = db.sql(
        "SELECT adf(x, trend := $t), acf(x, lags := 2) FROM t GROUP BY g ORDER BY g", {"t": "ct"}
    )
    assert result.to_series(0).to_list() == [
        r and r._asdict() for r in adf.each(series, trend="ct")
    ]
    expected = [None if r is None else r.tolist() for r in acf.each(series, lags=2)]
    assert result.to_series(1).to_list() == expected
    assert expected.count(None) > 700


@pytest.mark.parametrize(
    "kind",
    [
        *("TINYINT", "SMALLINT", "INTEGER", "BIGINT", "HUGEINT", "FLOAT", "DOUBLE"),
        *("UTINYINT", "USMALLINT", "UINTEGER", "UBIGINT"),
        *("DECIMAL(4, 1)", "DECIMAL(9, 3)", "DECIMAL(18, 9)", "DECIMAL(38, 20)"),
    ],
)
def test_every_type_of_number(db, kind):
    sign = 2 if kind.startswith("U") else -1
    rows = f"(SELECT x::{kind} x FROM (VALUES ({100 * sign}), (NULL), (7), (1)) v(x))"
    result = db.sql(f"SELECT vwap(x, 2), sparkline(x ORDER BY x DESC) FROM {rows}").row(0)
    ordered = [*sorted([100 * sign, 7, 1], reverse=True), None]
    assert result == (pytest.approx((100 * sign + 8) / 3), splaydb.series.sparkline(ordered))


def test_nulls_and_nans(db):
    rows = "unnest([1, 3, 'NaN'::DOUBLE, 2, 6, 4, 8, NULL]) WITH ORDINALITY v(x, t)"
    result = db.sql(f"SELECT acf(x, lags := 2 ORDER BY t), vwap(x, t), vwap(x, NULL) FROM {rows}")
    assert result.row(0) == (pytest.approx([1, -1 / 34, 5 / 17]), 125 / 25, None)


@pytest.mark.parametrize(
    "query",
    [
        "SELECT {} FROM t GROUP BY sym ORDER BY sym",
        "SELECT {} FROM t GROUP BY ROLLUP (size, sym) ORDER BY size, sym",
        "SELECT {} FROM t GROUP BY n % 30011 ORDER BY n % 30011",
        "SELECT {} OVER (PARTITION BY sym ORDER BY n ROWS 99 PRECEDING) FROM t ORDER BY n",
        "SELECT {} OVER (ORDER BY n) FROM t ORDER BY n",
    ],
)
def test_vwap_equals_its_formula(db, query):
    db.write("t", ticks(150_000), time="time", by="sym", partition="day")
    ours, turnover, volume = (
        db.sql(query.format(call)).to_series().to_numpy()
        for call in ("vwap(price, size)", "sum(price * size)", "sum(size)")
    )
    np.testing.assert_allclose(ours, turnover / volume, rtol=1e-12)


@pytest.fixture
def features(db):
    rng = np.random.default_rng(0)
    frame = pl.DataFrame({"g": rng.integers(0, 40, 9000), "a": rng.normal(size=9000)})
    frame = frame.with_columns(b=rng.integers(0, 9, 9000), n=np.arange(9000), note=pl.lit("text"))
    frame = frame.with_columns(y=pl.col("g") * pl.col("a") - pl.col("b") + rng.normal(size=9000))
    db.write("f", frame)
    return frame


@pytest.mark.parametrize(
    ("fitted_on", "given"),
    [
        ("struct_pack(a, b)", "f"),
        ("struct_pack(a, b)", "{B: b::DECIMAL(9, 2), a: a}"),
        ("struct_pack(*COLUMNS('^[ab]$'))", "[a, b]"),
        ("[a, b]", "array_value(a, b)"),
        ("array_value(a, b)", "(a, b)"),
    ],
)
def test_a_stored_model_per_group_agrees_with_scikit_learn(db, features, fitted_on, given):
    fit = f"fit_ridge({fitted_on}, y, alpha := 30, standardize := false)"
    db.sql(f"CREATE TABLE models AS SELECT g, {fit} AS model FROM f GROUP BY g")
    with splaydb.connect(db.path) as again:
        query = f"SELECT predict(model, {given}) FROM f JOIN models USING (g) ORDER BY n"
        predicted = again.sql(query).to_series().to_numpy()
    for group in features.partition_by("g"):
        X = group.select("a", "b").to_numpy()
        expected = linear_model.Ridge(30).fit(X, group["y"].to_numpy()).predict(X)
        np.testing.assert_allclose(predicted[group["n"]], expected, atol=1e-9)


def test_models_cross_between_sql_and_python(db, features):
    ours = Ridge().fit(features.select("a", "b"), features["y"])
    theirs = from_value(db.sql("SELECT fit_ridge(struct_pack(a, b), y) FROM f").item())
    np.testing.assert_allclose(theirs.predict(features), ours.predict(features))
    db.write("models", {"model": [to_value(ours)]})
    for query in (
        "SELECT predict(model, f) FROM f, models ORDER BY n",
        "SELECT predict($m, f) FROM f",
    ):
        np.testing.assert_array_equal(
            db.sql(query, {"m": ours}).to_series(), ours.predict(features)
        )
    assert db.sql("SELECT describe_model(model) FROM models").item() == ours.describe()


def test_kmeans_is_the_same_on_any_number_of_threads_and_in_python(db):
    frame = ticks(150_000)
    db.write("t", frame, time="time", by="sym", partition="day")
    expected = to_value(KMeans(k=5, restarts=2, seed=7).fit(frame.select("price", "size")))
    fit = "fit_kmeans(struct_pack(price, size), k := 5, restarts := 2, seed := 7)"
    for threads in (1, 8):
        assert db.sql(f"SET threads = {threads}; SELECT {fit} FROM t").item() == expected


def test_kmeans_on_iris(db):
    db.write("iris", {"x": load_iris().data})
    query = """SELECT predict(model, x) AS cluster, count(*), any_value(model.inertia)
               FROM iris, (SELECT fit_kmeans(x, k := 3) AS model FROM iris) GROUP BY 1 ORDER BY 1"""
    result = db.sql(query)
    assert result["cluster"].dtype == pl.Int32
    assert result.rows() == [(i, n, pytest.approx(78.85144)) for i, n in enumerate([50, 62, 38])]


def test_nulls_in_fits_and_predictions(db):
    x = [[1.0], [2.0], None, [None], [3.0], [1.0]]
    db.write("t", {"g": [0, 0, 0, 0, 0, 1], "x": x, "y": [2, 4, 9, 9, None, 5]})
    db.sql("CREATE TABLE m AS SELECT g, fit_ridge(x, y, alpha := 0) AS model FROM t GROUP BY g")
    summary = "SELECT model.rows, model.dropped, describe_model(model) IS NULL FROM m ORDER BY g"
    assert db.sql(summary).rows() == [(2, 3, False), (None, None, True)]
    predicted = db.sql(
        "SELECT predict(model, x) FROM t JOIN m USING (g) ORDER BY g, x, y"
    ).to_series()
    assert predicted.to_list() == [
        pytest.approx(2),
        pytest.approx(4),
        pytest.approx(6),
        *[None] * 3,
    ]


def test_a_column_of_another_table_may_share_the_targets_name(db, features):
    query = "SELECT fit_ridge(struct_pack(p.y), q.y).r2 FROM f p JOIN f q ON q.n = p.n + 1"
    assert 0 <= db.sql(query).item() < 0.01


MODEL = "(SELECT fit_ridge(struct_pack(a, b), y) FROM f)"


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("acf(a, lag := 2 ORDER BY n)", "acf has no option 'lag'. Did you mean 'lags'"),
        ("acf(a, 2 ORDER BY n)", r"write acf\(x, lags := NULL ORDER BY time\)"),
        ("acf(a, lags = 2 ORDER BY n)", "lags := value"),
        ("vwap(a)", r"write vwap\(price, size\)"),
        ("acf(a, lags := -1 ORDER BY n)", "lags must be a whole number"),
        ("acf(a, lags := b ORDER BY n)", "lags must be a constant"),
        ("acf(DISTINCT a ORDER BY a)", "cannot be DISTINCT"),
        ("acf(note ORDER BY n)", "x must be a number, not VARCHAR"),
        ("acf(nope ORDER BY n)", 'column "nope" not found'),
        ("adf(a, lags := 1, max_lags := 2 ORDER BY n)", "not both"),
        ("vwap(a, b, x := 1)", "vwap has no option 'x'"),
        ("fit_ridge(a, y)", "features must be a struct"),
        ("fit_ridge({a: a, list: [b]}, y)", "feature 'list' must be a number"),
        ("fit_ridge({e: 'u'::ENUM('u')}, y)", "'e' must be a number or text: cast the ENUM"),
        ("cross_validate([a], y, model := 'tree' ORDER BY n)", "'tree_classifier' or 'tree_reg"),
        ("coint(a, b) OVER ()", r"write coint\(y, x ORDER BY time\)"),
        ("walk_forward([a], y, model := 'ridge')", r"write walk_forward\(features, target\) OVER"),
        ("fit_ridge(f, y)", "target 'y' is also among the features"),
        ("fit_ridge({z: y}, f.y)", "target 'y' is also among the features"),
        ("fit_ridge([a, y], y)", "target 'y' is also among the features"),
        ("fit_ridge({a: a / 0}, y)", "feature 'a' holds an infinite value"),
        ("fit_kmeans(range(b + 1))", "of one length"),
        ("fit_kmeans([a], k := 0)", "k must be a whole number from 1"),
        ("predict(1, f)", "takes a model first"),
        (f"predict({MODEL}, struct_pack(a))", "needs the feature 'b'"),
        (f"predict({MODEL}, {{a: a, b: note}})", "feature 'b' must be a number"),
        (f"predict({MODEL}, [a])", "needs 2 features, not 1"),
        ("predict({data: 'short'::BLOB}, f)", "not a model"),
        (f"predict({{data: {MODEL}.data[:-2]}}, f)", "damaged"),
    ],
)
def test_a_failure_is_an_error_that_names_its_cause(db, features, expression, message):
    with pytest.raises(splaydb.Error, match=message) as caught:
        db.sql(f"SELECT {expression} FROM f")
    assert "splaydb:" not in str(caught.value)
    assert db.sql("SELECT count(*) FROM f").item() == 9000


def test_a_fault_in_a_kernel_is_an_error_too(db, features, monkeypatch):
    monkeypatch.setattr(acf, "compute", lambda x: 1 / 0)
    with pytest.raises(splaydb.QueryError, match="ZeroDivisionError"):
        db.sql("SELECT acf(a ORDER BY n) FROM f GROUP BY g")


def test_gathering_is_bounded_by_the_memory_limit(db):
    query = "SELECT acf(i, lags := 1 ORDER BY i) FROM range(3000000) r(i)"
    with pytest.raises(splaydb.QueryError, match="acf needs more than 32 MiB"):
        db.sql(f"SET memory_limit = '64MiB'; {query}")
    assert db.sql(f"RESET memory_limit; {query}").item()[1] == pytest.approx(1, abs=1e-5)


def test_no_name_is_taken_by_duckdb():
    with duckdb.connect() as stock:
        taken = """SELECT function_name FROM duckdb_functions()
                   UNION SELECT keyword_name FROM duckdb_keywords()
                   WHERE keyword_category <> 'unreserved'"""
        names = {name for (name,) in stock.sql(taken).fetchall()}
    options = {option for function in FUNCTIONS.values() for option in function.options.by_name}
    assert not names & set(FUNCTIONS)
    for option in options:
        assert duckdb.sql(f"SELECT struct_pack({option} := 1)").fetchall() == [({option: 1},)]
