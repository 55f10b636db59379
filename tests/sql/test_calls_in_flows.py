"""Our aggregates and scalar functions give the same in a flow as through DuckDB."""

import threading

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from tick_tables import MANY_ROWS, PIECE_ROWS

import splaydb
from splaydb import ml
from splaydb.sql import queries
from splaydb.sql.flows import predictions
from splaydb.sql.planner.kernels import one_model

ROWS = 240
X = "struct_pack(a, b, n, price, flag)"
FITS = {
    "ridge": f"fit_ridge({X}, y)",
    "bayes": "fit_naive_bayes(struct_pack(a, b, kind), sym)",
    "tree": "fit_tree_classifier(struct_pack(a, kind), flag, max_depth := 3)",
    "means": "fit_kmeans([a, b], k := 3, restarts := 1)",
    "pca": "fit_pca([a, b], components := 2)",
    "near": "fit_nearest_rows([a, b], id)",
    "als": "fit_implicit_als(n, kind, 1, rank := 2)",
    "tfidf": "fit_tfidf(note)",
}


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)

    def gappy(values):
        return pl.Series(values).scatter(rng.choice(ROWS, 12), None)

    a = rng.normal(size=ROWS)
    words = np.array(["up", "down", "flat", "a long way down"])
    return pl.DataFrame(
        {
            "time": np.datetime64("2024-01-02", "ms")
            + np.sort(rng.integers(90, size=ROWS)) * 3_600_000,
            "sym": gappy(rng.choice(["B", "A", "C"], ROWS)),
            "id": np.arange(ROWS),
            "a": gappy(np.where(rng.random(ROWS) < 0.03, np.nan, a)),
            "b": rng.normal(size=ROWS).astype(np.float32),
            "n": gappy(rng.integers(6, size=ROWS).astype(np.int16)),
            "huge": rng.choice(np.array([0, 2**63, 2**64 - 1], np.uint64), ROWS),
            "price": gappy(rng.integers(900, size=ROWS) / 4).cast(pl.Decimal(9, 2)),
            "flag": gappy(a > 0),
            "kind": gappy(rng.choice(words, ROWS)),
            "note": gappy([" ".join(rng.choice(words, 3)) for _ in range(ROWS)]),
            "y": a + rng.normal(size=ROWS),
            "vector": rng.normal(size=(ROWS, 2)).tolist(),
        }
    )


@pytest.fixture(scope="module")
def db(rows):
    with splaydb.connect() as db:
        db.write("t", rows, time="time", by="sym", partition="day")
        db.write("plain", rows)
        for name, fit in FITS.items():
            db.sql(
                f"CREATE TABLE {name} AS SELECT {fit} AS model FROM t WHERE kind > 'g' AND n < 5"
            )
        db.sql(
            f"CREATE TABLE each AS SELECT sym AS name, {FITS['ridge']} AS model FROM t GROUP BY sym"
        )
        yield db


@pytest.fixture
def check(db, rows, monkeypatch):
    """That a query gives the same without kernels, and whether a flow gives all of it."""
    results, frames = [], queries.Query._result

    def noted(self, tokens, plan, sink):
        results.append(plan.result)
        return frames(self, tokens, plan, sink)

    monkeypatch.setattr(queries.Query, "_result", noted)
    monkeypatch.setattr("splaydb.sql.flows.pieces._SLOW_ROWS", 20)
    monkeypatch.setattr("splaydb.sql.flows.arguments._TEXTS_WORTH_A_THREAD", 200)
    monkeypatch.setattr(one_model, "_ROWS_WORTH_A_PARAMETER", 0)

    def check(query, is_direct=True, parameters=None):
        expected = db.sql(query, parameters, tables={"frame": rows}, kernels=False)
        for size in (500_000, 30):
            monkeypatch.setattr(PIECE_ROWS, size)
            found = db.sql(query, parameters, tables={"frame": rows})
            assert bool(results[-1]) == is_direct
            assert_frame_equal(without_blobs(found), without_blobs(expected), rel_tol=1e-9)
        return found

    return check


def without_blobs(frame):
    """Sums in another order differ in their last digits."""
    models = [x.name for x in frame if x.dtype == pl.Struct and "data" in x.struct.fields]
    return frame.with_columns(pl.col(x).struct.with_fields(data=0) for x in models)


AGGREGATES = [
    *(fit for name, fit in FITS.items()),
    "fit_linear([a, n], y, weight := id).r2",
    "fit_scaler(vector)",
    "fit_ridge(struct_pack(*COLUMNS('^a|^.$|ri')), id)",
    "fit_scaler(struct_pack(*COLUMNS(* EXCLUDE (time, sym, kind, note, vector, huge))))",
    "mse(y, a), r2(price, n), mae(huge, flag), count(*), max(y)",
    "accuracy(flag, y > 0), confusion_matrix(sym, kind), confusion_matrix(huge, huge), median(y)",
    "accuracy(id > 99, y > 0), confusion_matrix(id > 99, y > 0), accuracy(id, id), avg(y)",
    "auc(flag, y), correlation_matrix(flag, id, y), pagerank(sym, kind)",
]


@pytest.mark.parametrize("calls", AGGREGATES)
def test_aggregates(check, calls):
    check(f"SELECT {calls} FROM t")
    check(f"SELECT {calls} FROM t WHERE y > 99")
    check(f"SELECT sym, {calls} FROM t WHERE time > '2024-01-02 05:00' GROUP BY sym ORDER BY sym")


@pytest.mark.parametrize(
    ("query", "is_direct"),
    [
        ("SELECT {} FROM plain", True),
        ("SELECT {} FROM frame WHERE n > 1", True),
        ("SELECT {} FROM t WHERE sym = 'A'", True),
        ("SELECT sym, {} FROM t WHERE sym = 'Z' GROUP BY sym", True),
        ("SELECT sym, time::DATE AS day, {} FROM t GROUP BY ALL ORDER BY sym, day", True),
        ("FROM (SELECT sym, {} FROM t GROUP BY sym) WHERE sym > 'A' ORDER BY sym", True),
        (
            "SELECT {} FROM (SELECT a, lag(b) OVER (PARTITION BY sym ORDER BY time) AS b FROM t)",
            True,
        ),
        ("SELECT {}, sym FROM t GROUP BY sym UNION ALL SELECT NULL, 'Z' ORDER BY sym", False),
        ("SELECT n, {} FROM t GROUP BY n ORDER BY n", False),
        ("SELECT {} FILTER (n > 1) FROM t", False),
    ],
)
def test_a_seed_gives_one_model_from_any_rows(db, rows, check, query, is_direct):
    query = query.format("fit_kmeans([a, b], k := 2, restarts := 1)")
    assert check(query, is_direct).equals(db.sql(query, tables={"frame": rows}, kernels=False))


def test_a_flow_fits_the_models_that_duckdb_joins(db, check):
    query = f"""WITH m AS (SELECT sym, {FITS["near"]} AS model FROM t GROUP BY sym)
        SELECT id, nearest_rows(model, [a, b]) FROM t JOIN m USING (sym) ORDER BY id"""
    check(query, is_direct=False)
    assert "kernel: groups by key" in db.explain(query)


def test_functions_of_rows_in_order(check):
    check("SELECT cross_validate([a, b], y, model := 'ridge' ORDER BY time) FROM t WHERE sym = 'B'")
    window = "OVER (PARTITION BY sym ORDER BY time)"
    walk = f"walk_forward([a], y, model := 'ridge', train := 10, every := 9) {window}"
    split = f"split_rows(train := 2, test := 1, shuffle := true) {window}"
    check(
        f"SELECT id, {walk}, {split}, split_rows(kind, a := 1, b := 1) {window} FROM t ORDER BY id"
    )
    check(f"SELECT id, {split} FROM t WHERE y > 99")
    slope = f"(fit_linear([flag], y, weight := id) {window}).slope"
    check(f"SELECT id, {slope} FROM t QUALIFY id > 99 ORDER BY id")
    check("SELECT sym, motifs(y, length := 4 ORDER BY time) FROM t GROUP BY sym ORDER BY sym")


@pytest.mark.parametrize(
    ("table", "calls"),
    [
        ("ridge", f"predict(model, {X}), y - predict(model, r)"),
        ("bayes", "predict(model, r), predict_proba(model, struct_pack(kind, b, a))"),
        ("tree", "predict(model, struct_pack(a, kind))"),
        ("means", "predict(model, [a, b]), predict(model, vector)"),
        ("pca", "transform(model, [a, n]), distance([a, n], [1, 2.5])"),
        ("pca", "transform(model, vector), norm([a, b], metric := 'manhattan')"),
        ("near", "nearest_rows(model, [a, b], k := 2)"),
        ("als", "predict_rating(model, n, kind), recommend(model, n), similar_items(model, kind)"),
        ("tfidf", "transform(model, note), tokens(note)"),
    ],
)
def test_functions_of_a_model(check, table, calls):
    check(f"SELECT id, {calls} FROM t r, {table} ORDER BY id")
    check(f"SELECT id, {calls} FROM {table}, plain r WHERE y > 99")


@pytest.mark.parametrize("groups", ["GROUP BY n", "WHERE y > 99 GROUP BY n", "GROUP BY time::DATE"])
def test_a_large_tables_groups_give_more_or_fewer_models_than_one(check, monkeypatch, groups):
    monkeypatch.setattr(MANY_ROWS, 0)
    models = f"SELECT fit_ridge([b], y) AS model FROM t {groups}"
    check(f"SELECT id, predict(model, [b]) FROM t, ({models}) ORDER BY 1, 2", is_direct=False)


def test_a_stream_goes_on_past_null_lists(db, check):
    inner = "transform((FROM pca), [CASE WHEN id < 200 THEN y END, b])"
    query = f"SELECT predict(model, {inner}) FROM t, means"
    expected = check(query)
    assert expected.null_count().item() == 40
    assert_frame_equal(pl.concat(db.stream(query)), expected)


def test_the_main_thread_stays_free_for_ctrl_c(db, monkeypatch):
    threads, run = set(), predictions._run_columns
    monkeypatch.setattr(PIECE_ROWS, 30)
    monkeypatch.setattr(
        predictions, "_run_columns", lambda *x: threads.add(threading.current_thread()) or run(*x)
    )
    db.sql("SELECT predict(model, [a, b]) FROM t, means")
    assert threads and threading.main_thread() not in threads


def test_a_model_can_come_from_anywhere(db, check):
    model, call = ml.from_value(db.sql("FROM ridge").item()), "predict({}, r)"
    check(f"SELECT {call.format('$model')} FROM t r", parameters={"model": model})
    check(f"SELECT {call.format('(FROM ridge)')} FROM frame r")
    check(f"SELECT id, {call.format('model')} FROM t r, each WHERE name = 'B' AND n > 1 ORDER BY 1")
    check(f"SELECT sym, mse(y, {call.format('model')}) FROM t r, ridge GROUP BY sym ORDER BY sym")
    check(f"SELECT count(*), sum(y) FROM t r, ridge WHERE {call.format('model')} > 0", False)
    check("SELECT CASE WHEN norm([a / 2]) > 1 THEN predict(model, r) END FROM t r, ridge")
    check(f"SELECT id FROM t r, ridge WHERE {call.format('model')} > 0 ORDER BY id")
    for where in ("true", "y > 99"):
        fit = f"SELECT {FITS['ridge']} AS model FROM t WHERE {where}"
        check(f"WITH m AS ({fit}) SELECT id, {call.format('model')} FROM t r, m ORDER BY id")
    check("SELECT name, coefficients(model), slopes(model) FROM each")
    check(f"SELECT coefficients({FITS['ridge']}) FROM t")
    check("SELECT forecast(fit_arima(y, p := 1 ORDER BY time), 3) FROM t WHERE sym = 'A'")
    assert "kernel: predict" in db.explain(f"SELECT {call.format('model')} FROM t r, ridge")


@pytest.mark.parametrize(
    "query",
    [
        "SELECT id, name, predict(model, r) FROM t r, each ORDER BY id, name",
        "SELECT predict(model, r) FROM t r, each WHERE name = 'Z'",
        "SELECT id, predict(model, r), model.r2 FROM t r, ridge ORDER BY id",
        "SELECT CASE WHEN y > 99 THEN predict(model, [a]) END FROM t, ridge",
        "SELECT CASE WHEN id < 2 THEN norm([id * 9000000000000000000]) END FROM t",
        "SELECT coalesce(y, norm([id * 9000000000000000000])) FROM t",
        "SELECT try(norm([id * 9000000000000000000])) FROM t",
        "SELECT id, predict(model, r) FROM t r, ridge WHERE model.r2 > y ORDER BY id",
        "SELECT fit_scaler(CASE WHEN n > 0 THEN vector END) FROM t",
    ],
)
def test_duckdb_takes_what_a_flow_cannot(check, query):
    check(query, is_direct=False)


@pytest.mark.parametrize(
    "query",
    [
        "SELECT fit_ridge(t, y) FROM t",
        "SELECT fit_ridge([a, y], y) FROM t",
        "SELECT fit_ridge([a], y, alpha = 1) FROM t",
        "SELECT fit_ridge([a], y, alpha := -1) FROM t",
        "SELECT fit_ridge([a * 1e200], y) FROM t",
        "SELECT fit_pca([a, b * 1e200]) FROM t",
        "SELECT fit_naive_bayes([a], y) FROM t",
        "SELECT accuracy(sym, n) FROM t",
        "SELECT mse(y, kind) FROM t",
        "SELECT cross_validate([a], y, model := 'none') FROM t",
        "SELECT predict(model, struct_pack(a)) FROM t, ridge",
        "SELECT predict(model, struct_pack(a, kind := n)) FROM t, tree",
        "SELECT predict_proba(model, t) FROM t, ridge",
        "SELECT predict((SELECT model FROM each), t) FROM t",
        "SELECT recommend(model, kind) FROM t, als",
        "SELECT distance([a, b], [1]) FROM t",
    ],
)
def test_errors_are_the_same(db, query):
    raised = []
    for kernels in (True, False):
        with pytest.raises(splaydb.Error) as caught:
            db.sql(query, kernels=kernels)
        raised.append((caught.type, str(caught.value)))
    assert raised[0] == raised[1]


def test_a_long_group_is_summed_in_pieces(db):
    rng = np.random.default_rng(1)
    x, y = rng.normal(size=(2, 70_001))
    query = "SELECT r2(y, x), mse(y, x), fit_linear([x], y).slope FROM long"
    found = db.sql(query, tables={"long": pl.DataFrame({"x": x, "y": y})}).row(0)
    errors = np.mean((y - x) ** 2)
    assert found == pytest.approx((1 - errors / y.var(), errors, np.polyfit(x, y, 1)[0]))


def test_threads_share_the_joining_of_partitions(check, monkeypatch):
    monkeypatch.setattr("splaydb.engine.ticks.gathering._VALUES_WORTH_SHARING", 1)
    for where in ("true", "sym = 'A'", "time = '2024-01-02'", "sym = 'Z'"):
        check(f"SELECT fit_scaler([n]), auc(flag, n) FROM t WHERE {where}")
        check(f"SELECT sym, auc(flag, price), acf(b ORDER BY time) FROM t WHERE {where} GROUP BY 1")
