from collections import Counter

import numpy as np
import pytest
from scipy.stats import chi2_contingency
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from texts import messages, topical

import splaydb
from splaydb.ml import Logistic, NaiveBayes, Tfidf

TEXTS = topical()["text"].to_list()
NEW = ["t0w1 unseen t0w2 t0w1 T0W1", "", "unseen", *TEXTS[:20]]


def assert_agrees(ours, theirs, texts, new):
    ours.fit(texts), theirs.fit(texts)
    assert ours.get_feature_names_out().tolist() == theirs.get_feature_names_out().tolist()
    assert abs(ours.transform(new) - theirs.transform(new)).max() < 1e-12


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({}, {}),
        ({"ngrams": 3, "min_df": 2}, {"ngram_range": (1, 3), "min_df": 2}),
        ({"ngrams": 2, "max_df": 0.2}, {"ngram_range": (1, 2), "max_df": 0.2}),
        ({"tf": "log", "norm": 1}, {"sublinear_tf": True, "norm": "l1"}),
        ({"tf": "binary", "idf": "plus_one"}, {"binary": True, "smooth_idf": False}),
        ({"idf": "none", "norm": None}, {"use_idf": False, "norm": None}),
        ({"stop_words": ["t0w1"], "ngrams": 2}, {"stop_words": ["t0w1"], "ngram_range": (1, 2)}),
    ],
)
def test_it_agrees_with_scikit_learn(ours, theirs):
    assert_agrees(Tfidf(**ours), TfidfVectorizer(**theirs), TEXTS, NEW)


def test_it_agrees_on_real_messages(data):
    texts = [text for text in messages(data)["text"] if text.isascii()]
    theirs = TfidfVectorizer(ngram_range=(1, 2))
    assert_agrees(Tfidf(min_length=2, ngrams=2), theirs, texts[:4500], texts)


def test_plain_idf_and_other_norms():
    texts = ["a a b c", "a c", "a d", None]
    weights = np.array([0, np.log(3), np.log(3 / 2), 0])
    length = (weights**3).sum() ** (1 / 3)
    expected = {False: weights / length, True: np.log1p(weights) / np.log(3) / length}
    for log_length, row in expected.items():
        model = Tfidf(idf="plain", norm=3, log_length=log_length).fit(texts)
        np.testing.assert_allclose(model.transform([texts[0], "a"]).toarray(), [row, 0 * row])
    assert (model.fitted.rows, model.fitted.dropped) == (3, 1)


def test_pruning_by_count():
    counts = Counter(" ".join(TEXTS).split())
    kept = Tfidf(min_count=100).fit(TEXTS).vocabulary()
    assert dict(kept.select("term", "count").iter_rows()) == {
        word: n for word, n in counts.items() if n >= 100
    }
    commonest = Tfidf(max_terms=5).fit(TEXTS).vocabulary()["count"]
    assert sorted(commonest) == sorted(counts.values())[-5:]


@pytest.mark.parametrize("n", [2, 3])
def test_pruning_by_g2(n):
    rows = [text.split() for text in TEXTS[:15]]
    grams = Counter(tuple(x[i : i + n]) for x in rows for i in range(len(x) - n + 1))

    def g2(gram):
        table = np.zeros((2, 2))
        for other, count in grams.items():
            table[int(other[:-1] == gram[:-1]), int(other[-1] == gram[-1])] += count
        return chi2_contingency(table, correction=False, lambda_=0).statistic

    expected = {" ".join(gram) for gram in grams if g2(gram) >= 5}
    terms = Tfidf(ngrams=n, min_g2=5).fit(rows).get_feature_names_out()
    assert {term for term in terms if term.count(" ") == n - 1} == expected
    assert 0 < len(expected) < len(grams)


def test_ids_are_tokens():
    model = Tfidf(idf="none", norm=None, ngrams=2).fit([[10, 2, 2], [None, 2], []])
    assert model.get_feature_names_out().tolist() == ["2", "2 2", "10", "10 2"]
    assert model.transform(np.array([[2, 2, 7]])).toarray().tolist() == [[2, 1, 0, 0]]
    assert model.transform([]).shape == (0, 4)
    with pytest.raises(splaydb.DataError, match="must be a number"):
        model.transform(["2"])


@pytest.mark.parametrize("texts", [["", "!"], [None], [[], []], []])
def test_nothing_to_learn_from(texts):
    with pytest.raises(splaydb.DataError, match="no term is left"):
        Tfidf(ngrams=2).fit(texts)


@pytest.mark.parametrize("classifier", [Logistic(), NaiveBayes(kind="multinomial", alpha=0.1)])
def test_a_pipeline_finds_spam(data, classifier):
    rows = messages(data)
    train, test = rows[:4000], rows[4000:]
    pipeline = make_pipeline(Tfidf(), classifier).fit(train["text"], train["label"])
    assert pipeline.score(test["text"], test["label"]) > 0.975


def test_a_term_in_exactly_max_df_of_the_documents_stays():
    model = Tfidf(max_df=0.29).fit(["a"] * 29 + ["b"] * 71)
    assert model.vocabulary()["term"].to_list() == ["a"]
