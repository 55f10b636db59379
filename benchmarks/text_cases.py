"""word2vec, TF-IDF and classifiers of sparse vectors. gensim reads a file, its quickest way."""

import os
from functools import cache
from typing import Any

import numpy as np
import polars as pl

import splaydb
from splaydb import ml

from .corpora import TOPICS, quality, sentences
from .harness import Race, case
from .stores import Stores

_MANY, _FEWER = 10_000_000, 2_000_000
# Of the share of neighbours that have the right topic.
_QUALITY_WITHIN, _TOKENS_PER_SCORED_WORD = 0.02, 500


@cache
def _stored(tokens: int) -> splaydb.Database:
    db, words = splaydb.connect(), sentences(tokens)
    db.write("corpus", pl.DataFrame({"words": words, "text": words.list.join(" ")}))
    return db


def _word2vec(stores: Stores, tokens: int, **options: Any) -> Race:
    words, path = sentences(tokens), stores.folder / "corpus.txt"
    path.write_text("\n".join(words.list.join(" ")))
    is_tree = "loss" in options

    def ours() -> Any:
        return ml.Word2Vec(iterations=1, **options).fit(words)

    def theirs() -> Any:
        from gensim.models import Word2Vec

        kind = {"sg": "method" in options, "hs": is_tree, "negative": 0 if is_tree else 5}
        return Word2Vec(corpus_file=str(path), epochs=1, workers=os.cpu_count(), **kind).wv

    def check(model: Any, other: Any) -> None:
        pairs = (model.words_, model.vectors_), (other.index_to_key, other.vectors)
        scores = [quality(*pair, among=tokens // _TOKENS_PER_SCORED_WORD) for pair in pairs]
        assert scores[0] >= scores[1] - _QUALITY_WITHIN, scores

    return Race(ours, {"gensim": theirs}, check)


@case
def word2vec(stores: Stores) -> Race:
    """CBOW with negative sampling: one epoch of 10M tokens, repeatable."""
    query = "SELECT fit_word2vec(text, iterations := 1) FROM corpus"
    return _word2vec(stores, _MANY).and_sql(lambda: ml.from_value(_stored(_MANY).sql(query).item()))


@case
def word2vec_every_core(stores: Stores) -> Race:
    """One epoch of 2M tokens, with threads that race as gensim's do."""
    return _word2vec(stores, _FEWER, repeatable=False)


@case
def word2vec_tree(stores: Stores) -> Race:
    """CBOW with a hierarchical softmax: one epoch of 2M tokens, repeatable."""
    return _word2vec(stores, _FEWER, loss="hierarchical_softmax")


@case
def word2vec_skip_gram(stores: Stores) -> Race:
    """The same by skip-gram. Each starts at its default rate: ours 0.05, gensim's 0.025."""
    return _word2vec(stores, _FEWER, method="skip_gram", loss="hierarchical_softmax")


def _tfidf(ngrams: int) -> Race:
    texts = sentences(_FEWER).list.join(" ")
    listed = texts.to_list()

    def ours() -> Any:
        return ml.Tfidf(ngrams=ngrams).fit_transform(texts).data

    def in_sql() -> Any:
        fit = f"SELECT fit_tfidf(text, ngrams := {ngrams}) AS model FROM corpus"
        vectors = _stored(_FEWER).sql(f"SELECT transform(model, text) FROM corpus, ({fit})")
        return vectors.to_series().explode().struct.field("value").to_numpy()

    def theirs() -> Any:
        from sklearn.feature_extraction.text import TfidfVectorizer

        return TfidfVectorizer(ngram_range=(1, ngrams)).fit_transform(listed).data

    race = Race(ours, {"scikit-learn": theirs}, lambda *x: np.testing.assert_allclose(*np.sort(x)))
    return race.and_sql(in_sql)


@case
def tfidf(stores: Stores) -> Race:
    """Fit and transform 100,000 texts of 20 words."""
    return _tfidf(1)


@case
def tfidf_bigrams(stores: Stores) -> Race:
    """The same with pairs of words."""
    return _tfidf(2)


@case
def logistic_sparse(stores: Stores) -> Race:
    """Logistic regression on 100,000 TF-IDF vectors, to the same probabilities."""
    words = sentences(_FEWER)
    X = ml.Tfidf().fit_transform(words)
    y = (words.list.first().str.slice(1).cast(pl.Int64) % TOPICS < TOPICS // 2).to_numpy()

    def theirs() -> Any:
        from sklearn.linear_model import LogisticRegression

        return LogisticRegression(tol=1e-6, max_iter=1000).fit(X, y)

    def check(ours: Any, other: Any) -> None:
        np.testing.assert_allclose(ours.predict_proba(X), other.predict_proba(X), atol=0.01)

    return Race(lambda: ml.Logistic(standardize=False).fit(X, y), {"scikit-learn": theirs}, check)
