"""word2vec: a vector for each word, its nearest words, and analogies."""

from typing import Annotated, Any, ClassVar, Literal

import numpy as np
import polars as pl
import pyarrow as pa

from ...arrays import as_series, from_arrow, offsets_of, to_arrow
from ...budget import thread_count
from ...documents import Documents
from ...errors import DataError, Error, OptionError
from ...labels import Labels
from ...limits import afford
from ...options import Between, Positive, Seed, Share
from ...parallel import parallel_map, stop_flag
from ...progress import progress
from ...results import Like, column_of, nested
from ...singles import padded_rows
from ..estimator import Arrays, Shape
from ..methods import ColumnMethod, model_method
from ..sparse_classifier import lists_of
from . import word_training as training
from .huffman import paths_of
from .nearness import Space
from .tokens import Count, TextModel

_NEIGHBOURS = [{"word": Like("first_word"), "similarity": float}]
# The inputs and outputs, and then the model's own copy and that in its value.
_COPIES_OF_VECTORS = 5
# Sound vectors hold numbers near 1.
_DIVERGED = 1e4
_SHOWN_WORDS, _SHOWN_NEIGHBOURS = 10, 5


class Word2Vec(TextModel, kind="word2vec"):
    """A vector for each word, such that words in like contexts lie near each other.

    Each row is a sentence: a text, which it cuts as `tokens` does, or a list of tokens or ids.
    'cbow' predicts a word from the sum or the mean (`context`) of those within `reach` of it, and
    'skip_gram' from each of them. The `loss` draws `negatives` words by their counts to the
    `sampling_power`, or follows a Huffman tree. Words that make up more than the share `subsample`
    are thinned out, unless it is 0. `learning_rate` falls evenly to 0 over `iterations` epochs. By
    default it starts at 0.05 for a mean, at the lesser of 0.025 and 0.125 / `reach` for a sum, and
    for skip-gram at 0.25 / `reach`, kept between 0.025 and 0.05.

    The fit learns on one core, and repeats exactly. With `repeatable := false` every core updates
    the same vectors without locks, so no two fits are alike. Two cores gain nothing by it.

    Example:
        SELECT nearest_words(fit_word2vec(movers, dimensions := 16), 'KO', k := 3)
        FROM (SELECT list(sym ORDER BY close / open, sym) AS movers FROM daily GROUP BY date)
    """

    dimensions: Annotated[int, Between(1, 10_000)] = 100
    method: Literal["cbow", "skip_gram"] = "cbow"
    loss: Literal["negative_sampling", "hierarchical_softmax"] = "negative_sampling"
    context: Literal["sum", "mean"] = "sum"
    reach: Annotated[int, Between(1, 1000)] = 5
    negatives: Annotated[int, Between(1, 1000)] = 5
    sampling_power: Annotated[float, Between(-2, 2)] = 0.75
    subsample: Share = 1e-3
    min_count: Count = 5
    iterations: Annotated[int, Between(1, 10**6)] = 5
    learning_rate: Positive | None = None
    repeatable: bool = True
    seed: Seed = 0

    columns: ClassVar = {"words": Documents}
    summary: ClassVar = {"vocabulary": int}
    typed: ClassVar = {"first_word": "words"}
    undefined = "no sentence has two words, or fewer than two words occur min_count times"

    def learn(self, documents: Documents) -> tuple[Arrays, int] | None:
        spelled = self.spelling.applied(documents)
        counts = np.bincount(spelled.codes, minlength=len(spelled.values))
        kept = np.flatnonzero(counts >= self.min_count)
        job = f"{len(kept):,} word vectors of {self.dimensions:,} dimensions"
        size = 4 * _COPIES_OF_VECTORS * len(kept) * self.dimensions
        afford(size, job, "raise min_count, or lower dimensions")
        # The vectors of common words lie together, where they stay in the cache.
        by_count, ranks = kept[np.argsort(-counts[kept], kind="stable")], np.full(len(counts), -1)
        ranks[by_count] = np.arange(len(kept))
        ranked = spelled.relabelled(Labels(ranks, spelled.values[by_count]))
        sentences = ranked.in_content_order(self.seed)
        if len(kept) < 2 or sentences.counts.max() < 2:
            return None
        vectors = self._trained(sentences, counts[by_count])[ranks[kept], : self.dimensions]
        arrays = {"words": spelled.values[kept], "vectors": vectors, "counts": counts[kept]}
        arrays |= {"vocabulary": np.int64(len(kept)), "is_text": np.bool_(documents.is_text)}
        return arrays, sentences.size

    def _trained(self, sentences: Documents, counts: np.ndarray) -> np.ndarray:
        corpus, stop = self._corpus(sentences, counts), stop_flag()
        negatives = self.negatives if self.loss == "negative_sampling" else 0
        most_lessons = negatives + 1 if negatives else int(np.diff(corpus.step_offsets).max())
        kind = self.method == "cbow", self.context == "mean", self.reach, negatives, most_lessons
        rate = self.learning_rate or self._usual_rate()
        settings = training.Settings(*kind, self.iterations, rate, self.seed)
        inputs, outputs = (padded_rows(len(counts), self.dimensions) for _ in range(2))
        np.random.default_rng(self.seed).random(dtype=np.float32, out=inputs)
        inputs -= 0.5
        inputs *= (np.arange(inputs.shape[1]) < self.dimensions) * np.float32(2 / self.dimensions)
        with progress("word2vec", self.iterations * len(corpus.firsts)) as tickets:

            def work(_: int) -> None:
                spare = padded_rows(training.GROUP + 2, self.dimensions)
                tables = inputs, outputs, spare, training.SLOPES
                training.train(corpus, settings, *tables, tickets, stop)

            parallel_map(work, range(1 if self.repeatable else thread_count()), stop)
        if stop[0]:
            raise Error("interrupted")
        if not np.abs(inputs).max() < _DIVERGED:
            raise DataError("fit_word2vec diverged: lower learning_rate")
        return inputs

    def _usual_rate(self) -> float:
        if self.method == "skip_gram":
            # A wide window repeats a word's lessons many times in a row, so it takes smaller steps.
            return min(max(0.25 / self.reach, 0.025), 0.05)
        # A sum moves by the steps of all its words, so a wide one would overshoot.
        return 0.05 if self.context == "mean" else 0.025 * min(5 / self.reach, 1)

    def _corpus(self, sentences: Documents, counts: np.ndarray) -> training.Corpus:
        offsets, codes = sentences.offsets, sentences.codes
        firsts = offsets.searchsorted(np.arange(0, len(codes), training.BATCH), "right") - 1
        rarity = (self.subsample or 1) * len(codes) / counts
        keeps = (np.minimum(np.sqrt(rarity) + rarity, 1) * 2.0**32).astype(np.int64)
        aliases, paths = np.zeros((len(counts), 2), np.int32), (codes[:0], offsets[:1])
        if self.loss == "negative_sampling":
            chances = counts.astype(float) ** self.sampling_power
            training.alias_table(chances / chances.mean(), aliases)
        else:
            paths = paths_of(counts)
        return training.Corpus(offsets, codes, firsts, keeps, aliases, *paths)

    def shapes(self) -> dict[str, Shape]:
        own = {"words": (pl.Series, "words"), "vectors": (np.float32, "words", self.dimensions)}
        own |= {"counts": (np.int64, "words"), "vocabulary": (np.int64,), "is_text": (np.bool_,)}
        return own

    def check_indexes(self) -> None:
        if len(self.words_) < 2:
            raise ValueError("it has too few words")

    @property
    def words_(self) -> pl.Series:
        """In ascending order."""
        return self.fitted.arrays["words"]

    @property
    def vectors_(self) -> np.ndarray:
        """A row for each of `words_`."""
        return self.fitted.arrays["vectors"]

    def _places(self, words: pl.Series) -> np.ndarray:
        if self.fitted.arrays["is_text"] and words.dtype == pl.String:
            words = self.spelling.normal(words)
        return self.ids("words").places(words, "a word")

    def _place(self, word: Any) -> int:
        # One word that is spelled as the fit's are needs no column.
        place = self.derived(_places_by_word).get(word) if type(word) in (str, int) else None
        if place is None and (place := self._places(as_series([word], "a word"))[0]) < 0:
            raise DataError(f"the model has no vector for {word!r}")
        return place

    @model_method("word_vector", [float], ColumnMethod)
    def word_vector(self, word: Any) -> np.ndarray:
        """A word's vector as a list, which can be another model's features. NULL if it has none.

        In Python, a column of words gives a matrix, with a row of NaN for each that has none.

        Example:
            SELECT word_vector(fit_word2vec([sym, dayname(date)], dimensions := 4), 'KO') FROM daily
        """
        if isinstance(word, str) or not hasattr(word, "__len__"):
            return self.vectors_[self._place(word)]
        places = self._places(word if type(word) is pl.Series else as_series(word, "the words"))
        vectors = self.vectors_.take(places, axis=0)
        vectors[places < 0] = np.nan
        return vectors

    def word_vector_of_columns(self, words: pl.Series) -> pa.Array:
        return lists_of(self.word_vector(words))

    @model_method("word_vectors", [{"word": Like("first_word"), "count": int, "vector": [float]}])
    def word_vectors(self) -> pl.DataFrame:
        """Each word of a word2vec model, with its count and its vector.

        Example:
            SELECT unnest(word_vectors(model), max_depth := 2)
            FROM (SELECT fit_word2vec([sym, dayname(date)], dimensions := 4) AS model FROM daily)
        """
        vectors, counts = lists_of(self.vectors_), self.fitted.arrays["counts"]
        return pl.DataFrame({"word": self.words_, "count": counts, "vector": from_arrow(vectors)})

    @model_method("nearest_words", _NEIGHBOURS, ColumnMethod)
    def nearest_words(self, word: Any, *, k: Count = 10) -> pl.DataFrame:
        """The `k` other words whose vectors have the highest cosine with a word's.

        Example:
            SELECT nearest_words(fit_word2vec([sym, dayname(date)]), 'Monday', k := 4) FROM daily
        """
        return self._nearest_to_one([word], k)

    def nearest_words_of_columns(self, words: pl.Series, *, k: int = 10) -> pa.Array:
        return self._nearest([words], k)

    @model_method("analogy", _NEIGHBOURS, ColumnMethod)
    def analogy(self, a: Any, b: Any, c: Any, *, k: Count = 10) -> pl.DataFrame:
        """The `k` other words nearest to a - b + c, as Paris is to Madrid - Spain + France.

        Each vector is first scaled to length 1.

        Example:
            SELECT analogy(fit_word2vec([sym, dayname(date)]), 'Monday', 'KO', 'XOM') FROM daily
        """
        return self._nearest_to_one([a, b, c], k)

    def analogy_of_columns(self, *words: pl.Series, k: int = 10) -> pa.Array:
        return self._nearest(list(words), k)

    def _ranked(self, asked: np.ndarray, k: int, rows: int) -> tuple[np.ndarray, np.ndarray]:
        if type(k) is not int or k < 1:
            raise OptionError(f"k must be a whole number, 1 or more, not {k!r}")
        k = min(k, len(self.vectors_))
        if rows > 1:
            afford(64 * rows * k, f"{k:,} words for each row", "lower k")
        return self.derived(_space).nearest(asked, k)

    def _nearest_to_one(self, words: list[Any], k: int) -> pl.DataFrame:
        best, cosines = self._ranked(np.array([list(map(self._place, words))], np.int64), k, 1)
        # Polars takes a short list sooner than an array.
        known, places = self.derived(_listed_words), [x for x in best[0].tolist() if x >= 0]
        found = pl.Series("word", [known[place] for place in places], self.words_.dtype)
        similarities = pl.Series("similarity", cosines[0, : len(places)].tolist(), pl.Float64)
        return found.to_frame().hstack([similarities], in_place=True)

    def _nearest(self, words: list[pl.Series], k: int) -> pa.Array:
        places = np.column_stack(list(map(self._places, words))).astype(np.int64)
        is_known = places.min(axis=1) >= 0
        asked, repeats = np.unique(places[is_known], axis=0, return_inverse=True)
        best, cosines = self._ranked(np.ascontiguousarray(asked), k, len(repeats))
        best, cosines, counts = best[repeats], cosines[repeats], np.zeros(len(places), np.int64)
        counts[is_known] = (is_other := best >= 0).sum(axis=1)
        fields = to_arrow(self.words_[best[is_other]]), column_of(float, cosines[is_other])
        entries = pa.StructArray.from_arrays(fields, ["word", "similarity"])
        return nested(pa.large_list(entries.type), is_known, offsets_of(counts), children=[entries])

    def details(self) -> list[str]:
        order = np.argsort(-self.fitted.arrays["counts"], kind="stable")
        words = self.words_[order[:_SHOWN_WORDS]]
        found = from_arrow(self.nearest_words_of_columns(words, k=_SHOWN_NEIGHBOURS)).to_list()
        lines = [
            f"  {word}: {', '.join(str(each['word']) for each in near or ())}"
            for word, near in zip(words, found, strict=True)
        ]
        return [f"{len(self.words_):,} words; the commonest, and those nearest to them:", *lines]


def _space(model: Word2Vec) -> Space:
    return Space(model.vectors_)


def _listed_words(model: Word2Vec) -> list[Any]:
    return model.words_.to_list()


def _places_by_word(model: Word2Vec) -> dict[Any, int]:
    return {word: place for place, word in enumerate(model.derived(_listed_words))}
