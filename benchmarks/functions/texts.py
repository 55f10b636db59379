"""Tokens, and models of texts and words."""

import heapq
import os
import tempfile
from typing import Any

import numpy as np
import polars as pl

from ..corpora import SENTENCE, quality, sentences
from .checks import agree, as_good, same
from .entries import NO_PEER, Fitting, Library, entry, sklearn
from .inputs import Inputs, Source

gensim, vectorisers = Library("gensim.models"), Library("sklearn.feature_extraction.text")
_TOPICS, _ROUNDS = 8, 25
_RUN = {"iterations": _ROUNDS, "restarts": 1, "tolerance": 0}


def _texts(count: int) -> dict[str, pl.Series]:
    words = sentences(count * SENTENCE)
    return {"words": words, "text": words.list.join(" ")}


def _words(count: int) -> dict[str, pl.Series]:
    return {"word": sentences(count).explode()}


def _common_words(count: int) -> dict[str, list[str]]:
    numbers = np.random.default_rng(0).integers(333, size=(3, count))
    return {name: [f"w{3 * i + j}" for i in numbers[j]] for j, name in enumerate("abc")}


TEXTS, ASKED = Source(_texts, 200, 50_000), Source(_common_words, 1, 500)


def _listed(d: Inputs) -> list[str]:
    return d.text.to_list()


def _bigrams(d: Inputs) -> pl.Series:
    return d.words.list.eval((pl.element() + " " + pl.element().shift(-1)).drop_nulls())


def _huffman(d: Inputs) -> int:
    """The length of the coded words. It builds no codes."""
    heap, total = d.word.unique_counts().to_list(), 0
    heapq.heapify(heap)
    while len(heap) > 1:
        total += (merged := heapq.heappop(heap) + heap[0])
        heapq.heapreplace(heap, merged)
    return total


def _as_short(ours: pl.DataFrame, theirs: int, _: Inputs) -> None:
    assert (ours["count"] * ours["code"].str.len_bytes()).sum() == theirs


_peer = {"Polars": lambda d: d.text.str.to_lowercase().str.extract_all(r"\w+")}
entry("tokens", TEXTS, "text", _peer)
entry("ngrams", TEXTS, "words", {"Polars": _bigrams})
entry("huffman_codes", Source(_words, 1000, 1_000_000), "word", {"Python": _huffman}, _as_short)


def _clusters(d: Inputs) -> Any:
    model = sklearn.cluster.KMeans(_TOPICS, n_init=1, max_iter=_ROUNDS, tol=0, random_state=0)
    return model.fit(vectorisers.TfidfVectorizer().fit_transform(d.theirs))


def _cohesion(model: Any, d: Inputs) -> float:
    """The summed cosine of the texts with their clusters' means."""
    labels = model.labels_ if hasattr(model, "labels_") else model.predict(d.text)
    X = vectorisers.TfidfVectorizer().fit_transform(d.theirs)
    return sum(np.linalg.norm(X[labels == j].sum(axis=0)) for j in range(_TOPICS))


def _topics(d: Inputs) -> tuple[np.ndarray, np.ndarray]:
    """This factorisation is the same model."""
    options = {"solver": "mu", "beta_loss": "kullback-leibler", "init": "random", "tol": 0}
    model = sklearn.decomposition.NMF(_TOPICS, max_iter=_ROUNDS, random_state=0, **options)
    counts = vectorisers.CountVectorizer(dtype=float).fit_transform(d.theirs)
    return model.fit_transform(counts), model.components_


def _as_likely(ours: Any, theirs: tuple[np.ndarray, np.ndarray], d: Inputs) -> None:
    cells, (mixes, terms) = vectorisers.CountVectorizer().fit_transform(d.theirs).tocoo(), theirs
    chances = (mixes[cells.row] * terms.T[cells.col]).sum(axis=1) / (mixes @ terms.sum(1))[
        cells.row
    ]
    joint = chances / len(d.frame)  # of a text and a term; the texts are equally long
    as_good(lambda x, _: x)(ours.log_likelihoods_[-1], cells.data @ np.log(joint), d)


def _heaviest(d: Inputs) -> np.ndarray:
    return np.sort(np.partition(d.model.components_, -10)[:, -10:])[:, ::-1]


_peer = {"scikit-learn": lambda d: vectorisers.TfidfVectorizer().fit(d.theirs)}
entry("fit_tfidf", TEXTS, "text", _peer, agree(lambda x, _: np.sort(x.idf_)), theirs=_listed)
_options = _RUN | {"theirs": _listed}
_peer, _check = {"scikit-learn": _clusters}, as_good(_cohesion, 0.02)
entry("fit_document_clusters", TEXTS.to(20_000), "text", _peer, _check, k=_TOPICS, **_options)
_peer = {"scikit-learn": _topics}
entry("fit_plsa", TEXTS.to(10_000), "text", _peer, _as_likely, topics=_TOPICS, **_options)
entry("vocabulary", TEXTS, "", NO_PEER, of=Fitting("fit_tfidf"))
_peer = {"NumPy": _heaviest}
entry("top_terms", TEXTS.to(10_000), "", _peer, same("weight"), of=Fitting("fit_plsa"))


def _in_a_file(d: Inputs) -> Any:
    """That is gensim's quickest way."""
    file = tempfile.NamedTemporaryFile("w")  # noqa: SIM115
    print("\n".join(d.text), file=file, flush=True)
    return file


def _vectors(d: Inputs) -> Any:
    return gensim.Word2Vec(corpus_file=d.theirs.name, epochs=1, workers=os.cpu_count()).wv


def _quality(model: Any, d: Inputs) -> float:
    if hasattr(model, "words_"):
        return quality(model.words_, model.vectors_, among=2000)
    return quality(model.index_to_key, model.vectors, among=2000)


def _with_our_vectors(d: Inputs) -> Any:
    vectors = gensim.KeyedVectors(d.model.vectors_.shape[1])
    vectors.add_vectors(d.model.words_.to_list(), d.model.vectors_)
    return vectors


def _nearest(d: Inputs) -> np.ndarray:
    return np.array([[x for _, x in d.theirs.most_similar(word)] for word in d.a])


def _analogies(d: Inputs) -> np.ndarray:
    found = (d.theirs.most_similar([a, c], [b]) for a, b, c in d.frame.rows())
    return np.array([[x for _, x in each] for each in found])


_peer, _check = {"gensim": _vectors}, as_good(_quality, 0.02)
entry("fit_word2vec", TEXTS.to(30_000), "text", _peer, _check, theirs=_in_a_file, iterations=1)
entry("word_vectors", TEXTS.to(30_000), "", NO_PEER, of=Fitting("fit_word2vec"))
_of = {"of": Fitting("fit_word2vec", 30_000), "theirs": _with_our_vectors}
_peer = {"gensim": lambda d: d.theirs[d.a.to_list()]}
entry("word_vector", ASKED.to(20_000), "a", _peer, python=lambda d: d.model.word_vector(d.a), **_of)
entry("nearest_words", ASKED, "a", {"gensim": _nearest}, same("similarity", 1e-4), **_of)
entry("analogy", ASKED, "a b c", {"gensim": _analogies}, same("similarity", 1e-4), **_of)
