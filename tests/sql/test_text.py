import os
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from texts import messages, topical

import splaydb
from splaydb import ml

ROWS = topical(5000).with_columns(pl.when(pl.col("id") % 97 != 5).then("text"), g=pl.col("id") % 3)
MODELS = {
    "fit_tfidf(text, ngrams := 2)": ml.Tfidf(ngrams=2),
    "fit_document_clusters(text, k := 4)": ml.DocumentClusters(k=4),
    "fit_plsa(text, topics := 4, iterations := 5)": ml.Plsa(topics=4, iterations=5),
    "fit_word2vec(text, dimensions := 9, iterations := 1)": ml.Word2Vec(dimensions=9, iterations=1),
}


@pytest.fixture(scope="module")
def db():
    with splaydb.connect() as db:
        db.write("t", ROWS)
        yield db


@pytest.mark.parametrize("fit", MODELS)
def test_sql_fits_the_model_that_python_does(db, fit):
    model = MODELS[fit]
    whole = db.sql(f"SELECT {fit} FROM (FROM t ORDER BY hash(id))").item()
    assert whole == ml.to_value(model.fit(ROWS["text"]))
    assert whole["dropped"] == ROWS["text"].null_count()
    for g, value in db.sql(f"SELECT g, {fit} FROM t GROUP BY g").iter_rows():
        assert value == ml.to_value(model.fit(ROWS.filter(g=g)["text"]))
    assert db.sql(f"SELECT {fit} FROM t WHERE text IS NULL").item() is None
    assert db.sql(f"SELECT {fit} FROM t WHERE id < 0").item() is None


def test_the_threads_change_no_model():
    code = """from splaydb import ml
import numpy as np
ids = np.random.default_rng(0).zipf(1.5, (10_000, 30)) % 3000
models = [ml.Word2Vec(iterations=1), ml.Plsa(iterations=3)]
models += [ml.DocumentClusters(iterations=3, ngrams=2)]
models = [x.fit(ids) for x in models]
X = ml.Tfidf().fit_transform(np.tile(ids, (5, 1)))
models.append(ml.Logistic(iterations=5).fit(X, np.arange(50_000) % 3))
print([ml.to_value(x)["data"][:16] for x in models])"""
    first, second = (
        subprocess.check_output(
            [sys.executable, "-c", code], env=os.environ | {"NUMBA_NUM_THREADS": n}
        )
        for n in "13"
    )
    assert first == second


def test_each_row_is_transformed_by_its_own_stored_model(db):
    db.sql("CREATE TABLE m AS SELECT g, fit_tfidf(text) AS model FROM t WHERE g < 2 GROUP BY g")
    found = db.sql("SELECT g, transform(model, text) v FROM t LEFT JOIN m USING (g) ORDER BY id")
    assert found.filter(g=2)["v"].is_null().all()
    for g in range(2):
        texts, vectors = ROWS.filter(g=g)["text"], found.filter(g=g)["v"]
        expected = ml.Tfidf().fit_transform(texts)
        entries = vectors.explode().drop_nulls().struct.unnest()
        assert vectors.is_null().equals(texts.is_null())
        assert vectors.list.len().fill_null(0).to_list() == np.diff(expected.indptr).tolist()
        assert entries["index"].to_list() == (expected.indices + 1).tolist()
        assert entries["value"].to_list() == expected.data.tolist()


def test_clusters_and_topics_of_each_row(db):
    rows = ROWS[:200]
    clusters, plsa = (list(MODELS.values())[i].fit(rows["text"]) for i in (1, 2))
    query = "SELECT predict($a, text) c, transform($b, text) p FROM t WHERE id < 200 ORDER BY id"
    found = db.sql(query, {"a": clusters, "b": plsa})
    assert found["c"].fill_null(-1).to_list() == clusters.predict(rows["text"]).tolist()
    assert found["p"].is_null().equals(rows["text"].is_null())
    assert found["p"].drop_nulls().to_list() == plsa.transform(rows["text"].drop_nulls()).tolist()
    top = db.sql("SELECT unnest(top_terms($a, n := 3), recursive := true)", {"a": clusters})
    assert top.equals(clusters.top_terms(n=3)) and top.height == 12


def test_word_vectors_of_ids(db):
    db.sql("""CREATE TABLE w AS SELECT fit_word2vec(basket, dimensions := 8, subsample := 0) model
        FROM (SELECT [(id % 5 * 100 + hash(id, i) % 6)::INT FOR i IN range(8)] basket FROM t)""")
    model = ml.from_value(db.sql("FROM w").item())
    near, analogy, vector = db.sql("""
        SELECT nearest_words(model, x, k := 5), analogy(model, x, 0, 1, k := 2),
            word_vector(model, x)
        FROM w, (VALUES (203::BIGINT), (7), (NULL)) v(x) ORDER BY x DESC NULLS LAST""")
    assert near[0].struct.field("word").sort().to_list() == [200, 201, 202, 204, 205]
    assert analogy[0].struct.unnest().equals(model.analogy(203, 0, 1, k=2))
    assert vector[0].to_list() == model.word_vector(203).tolist()
    assert all(column[1:].is_null().all() for column in (near, analogy, vector))
    listed = db.sql("SELECT unnest(word_vectors(model), max_depth := 2) FROM w")
    assert listed.equals(model.word_vectors()) and listed.schema["word"] == pl.Int32


@pytest.mark.parametrize(
    ("fit", "model"),
    [
        ("fit_logistic(v, label)", ml.Logistic()),
        (
            "fit_naive_bayes(v, label, kind := 'multinomial', alpha := 0.1)",
            ml.NaiveBayes("multinomial", 0.1),
        ),
    ],
)
def test_spam_in_one_query(db, data, fit, model):
    db.sql("DROP TABLE IF EXISTS sms")
    db.write("sms", rows := messages(data))
    found = db.sql(f"""
        WITH vectors AS (
            SELECT id, label, transform(words, text) AS v
            FROM sms, (SELECT fit_tfidf(text) AS words FROM sms WHERE id < 4000)
        )
        SELECT label, predict(model, v) AS guess, predict_proba(model, v)[2] AS chance
        FROM vectors, (SELECT {fit} AS model FROM vectors WHERE id < 4000)
        WHERE id >= 4000 ORDER BY id""")
    assert (found["label"] == found["guess"]).mean() > 0.975
    X = ml.Tfidf().fit(rows["text"][:4000]).transform(rows["text"])
    expected = model.fit(X[:4000], rows["label"][:4000]).predict_proba(X[4000:])[:, 1]
    np.testing.assert_allclose(found["chance"], expected, atol=1e-3)


def test_sparse_fits_by_group_and_with_nulls(db):
    found = db.sql("""
        WITH rows AS (
            SELECT g, topic, CASE WHEN id > 2 THEN [{index: topic + 1, value: 2}] END AS v FROM t
        )
        SELECT bool_and(predict(model, v) = topic), count(predict_proba(model, v)),
            max(model.dropped)
        FROM rows
        JOIN (SELECT g, fit_logistic(v, topic, 1.5) AS model FROM rows GROUP BY g) USING (g)
    """)
    assert found.row(0) == (True, ROWS.height - 3, 1)


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("fit_tfidf(id)", "must be text, or a list of tokens"),
        ("fit_ridge([{index: 1, value: 1}], id)", "fit_logistic and fit_naive_bayes do"),
        ("predict(fit_ridge([g], id), [{index: 1, value: 1}])", "ridge model does not take"),
        ("predict(fit_tfidf(text), 'a')", "does not apply to a tfidf"),
        ("transform(fit_tfidf(text), 1)", "must be text, or lists"),
        ("nearest_words(fit_word2vec(text, iterations := 1), 1)", "must be text"),
    ],
)
def test_a_wrong_call_says_why(db, query, message):
    with pytest.raises(splaydb.DataError, match=message):
        db.sql(f"SELECT {query} FROM t WHERE id < 50")


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("fit", MODELS)
def test_a_stored_model_is_checked_before_use(fit):
    texts = ROWS["text"][:30]
    fitted, refused = MODELS[fit].fit(texts).fitted, 0
    for name, array in fitted.arrays.items():
        altered = [array[:0], array[:-1]] if array.shape else []
        if not isinstance(array, pl.Series):
            altered += [np.full_like(array, x) for x in (0, -2, 2**31 - 1)]
        for other in altered:
            changed = fitted._replace(arrays=fitted.arrays | {name: other})
            try:
                model = ml.from_value(ml.to_value(MODELS[fit].of(changed)))
            except (splaydb.DataError, LookupError):
                refused += 1
                continue
            model.describe()
            for method in {"predict", "transform"}.intersection(dir(model)):
                assert getattr(model, method)(texts).shape[0] == 30
    assert refused >= 6
