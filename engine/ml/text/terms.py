"""The vocabulary of a model: its words and n-grams, and their counts in documents."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from ...arrays import from_arrow, offsets_of, read_only
from ...dictionary import MISSING, Dictionary, code_of
from ...documents import Documents
from ...errors import Error
from ...jit import kernel
from ...labels import Labels
from ...limits import afford
from ...memory import address_of
from ...options import NonNegative, Share
from ...parallel import over_groups, parallel_map, stop_flag
from ...sparse_vectors import csr
from ...strings import joined, viewed
from ..estimator import Arrays, Shape
from ..ids import Ids
from ..methods import model_method
from .tokens import Count, GramLength, TextModel

# At worst each n-gram is new, and has slots in a dictionary that has just grown.
_BYTES_PER_GRAM = 100
# The cells of so many tokens are sorted within the cache.
_TOKENS_AT_ONCE = 2**15


class _Tally(NamedTuple):
    """For each distinct run of n words."""

    grams: np.ndarray
    counts: np.ndarray
    documents: np.ndarray
    # Where it first starts, and the code of the run that starts at each token, or -1.
    firsts: np.ndarray
    codes: np.ndarray


def _tally(documents: Documents, n: int) -> _Tally:
    codes, size = documents.codes, len(documents.values)
    if n > 1:
        dictionary = Dictionary()
        codes = _gram_codes(documents.offsets, codes, n, dictionary, adds=True)
        size = len(dictionary)
    counts, holders, firsts, latest = np.zeros((4, size), np.int64)
    _count(read_only(documents.offsets), read_only(codes), counts, holders, firsts, latest)
    return _Tally(documents.codes[firsts[:, None] + np.arange(n)], counts, holders, firsts, codes)


def _gram_codes(
    offsets: np.ndarray, words: np.ndarray, n: int, dictionary: Dictionary, adds: bool
) -> np.ndarray:
    out, stop = np.full(offsets[-1] - offsets[0], -1, np.int32), stop_flag()
    if not _code_grams(
        read_only(offsets), read_only(words), n, dictionary.address, adds, stop, out
    ):
        raise Error("interrupted") if stop[0] else MemoryError("no room for the distinct n-grams")
    return out


def _g2(tally: _Tally, shorter: _Tally) -> np.ndarray:
    """Dunning's G² of each n-gram's last word against the words before it, among all n-grams."""
    from scipy.special import xlogy  # slow to import

    both, total = tally.counts, tally.counts.sum()
    heads, tails = shorter.codes[tally.firsts], tally.grams[:, -1]
    head, tail = np.bincount(heads, both)[heads], np.bincount(tails, both)[tails]
    cells = [
        (both, head * tail),
        (head - both, head * (total - tail)),
        (tail - both, (total - head) * tail),
        (total - head - tail + both, (total - head) * (total - tail)),
    ]
    terms = [xlogy(seen, seen * float(total) / np.maximum(x, 1)) for seen, x in cells]
    return 2 * np.sum(terms, axis=0)


class TermModel(TextModel):
    """It sees a document as the counts of terms, which are runs of up to `ngrams` words.

    Its arrays have the `words`, and a row of `grams` for each term: their codes, padded with -1.
    """

    ngrams: GramLength = 1
    min_count: Count = 1
    min_df: Count = 1
    max_df: Share = 1.0
    min_g2: NonNegative = 0.0
    max_terms: Count | None = None

    undefined = "no term is left: the documents are empty, or the limits prune them all"

    def learn_terms(self, documents: Documents, total: int) -> Arrays | None:
        """The vocabulary of documents that have been spelled, `total` of which are not NULL."""
        size = len(documents.codes) * (self.ngrams - 1) * (_BYTES_PER_GRAM + 8 * self.ngrams)
        afford(size, f"the n-grams of {len(documents.codes):,} tokens", "lower ngrams, or sample")
        tallies = parallel_map(lambda n: _tally(documents, n), range(1, self.ngrams + 1))
        parts = []
        for n, tally in enumerate(tallies, 1):
            keep = (tally.counts >= self.min_count) & (tally.documents >= self.min_df)
            keep &= tally.documents / total <= self.max_df
            if n > 1 and self.min_g2:
                keep &= _g2(tally, tallies[n - 2]) >= self.min_g2
            grams = np.pad(tally.grams[keep], [(0, 0), (0, self.ngrams - n)], constant_values=-1)
            parts.append((grams, tally.counts[keep], tally.documents[keep]))
        grams, counts, holders = map(np.concatenate, zip(*parts, strict=True))
        if not len(grams):
            return None
        table = pl.DataFrame(grams, orient="row")
        order = table.with_row_index().sort(table.columns)["index"].to_numpy()
        if self.max_terms:
            order = order[np.sort(np.argsort(-counts[order], kind="stable")[: self.max_terms])]
        codes, words = Labels(grams[order].ravel(), documents.values).take(slice(None))
        return {
            "words": words,
            "grams": codes.astype(np.int32).reshape(len(order), -1),
            "counts": counts[order],
            "holders": holders[order],
            "documents": np.int64(total),
            "vocabulary": np.int64(len(order)),
        }

    def shapes(self) -> dict[str, Shape]:
        return {
            "words": (pl.Series, "words"),
            "grams": (np.int32, "terms", self.ngrams),
            **dict.fromkeys(["counts", "holders"], (np.int64, "terms")),
            **dict.fromkeys(["documents", "vocabulary"], (np.int64,)),
        }

    def check_indexes(self) -> None:
        grams, words = self.fitted.arrays["grams"], self.fitted.arrays["words"]
        if not len(grams) or grams.min() < -1 or grams[:, 0].min() < 0 or grams.max() >= len(words):
            raise ValueError("its terms are not made of its words")

    def counts_of(self, documents: Any) -> tuple[Any, np.ndarray]:
        """A CSR matrix with a column for each term, and which rows are not NULL."""
        spelled = self.spelling.read(documents, f"the documents of a {self.kind} model")
        return self.derived(_counter)(spelled), spelled.is_present

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The text of each term."""
        return self.term_names().to_numpy()

    def term_names(self, chosen: np.ndarray | slice = slice(None)) -> pl.Series:
        grams = self.fitted.arrays["grams"][chosen]
        words = self.ids("words").at(grams[is_word := grams >= 0], "")
        words = words if words.dtype == pl.String else words.cast(pl.String)
        if len(words) == len(grams):
            return words
        offsets = offsets_of(is_word.sum(axis=1))
        return from_arrow(joined(viewed(words), offsets[:-1], offsets[1:]))

    @model_method("vocabulary", [{"index": np.int32, "term": str, "count": int, "documents": int}])
    def vocabulary(self) -> pl.DataFrame:
        """A text model's terms: each one's index in a sparse vector, count, and documents.

        Example:
            SELECT unnest(vocabulary(fit_tfidf(sym || ' ' || dayname(date))), recursive := true)
            FROM daily
        """
        arrays = self.fitted.arrays
        named = {"index": np.arange(1, len(arrays["counts"]) + 1, dtype=np.int32)}
        named |= {"term": self.term_names(), "count": arrays["counts"]}
        return pl.DataFrame(named | {"documents": arrays["holders"]})


def _counter(model: TermModel) -> "Counter":
    return Counter(model.fitted.arrays)


class Counter:
    """Counts the terms of a vocabulary in documents that have been spelled."""

    def __init__(self, arrays: Arrays) -> None:
        self._words, grams = Ids(arrays["words"]), arrays["grams"]
        self._width, lengths = len(grams), (grams >= 0).sum(axis=1)
        # Each table ends in -1, for the code -1.
        self._singles = np.full(len(arrays["words"]) + 1, -1)
        self._singles[grams[lengths == 1, 0]] = np.flatnonzero(lengths == 1)
        self._longer = []
        for n in range(2, grams.shape[1] + 1):
            terms = np.flatnonzero(lengths == n)
            buffers = 4 * n * np.arange(len(terms) + 1), np.ascontiguousarray(grams[terms, :n])
            keys = [None, *map(pa.py_buffer, buffers)]
            dictionary = Dictionary(
                from_arrow(pa.Array.from_buffers(pa.large_binary(), len(terms), keys))
            )
            self._longer.append((n, dictionary, np.append(terms, -1)))

    def __call__(self, documents: Documents) -> Any:
        places = self._words.places(documents.values, "a token")
        # An unknown word still stands between its neighbours.
        words = documents.relabelled(Labels(places, self._words.values), keeps_gaps=True).codes
        offsets, blocks = documents.offsets, {}

        def count(first: int, last: int) -> None:
            while first < last:
                end = int(offsets.searchsorted(offsets[first] + _TOKENS_AT_ONCE))
                end = min(max(end, first + 1), last)
                blocks[first], first = self._block(offsets[first : end + 1], words), end

        over_groups(count, offsets, 30 * (1 + len(self._longer)), stop_flag())
        parts = [blocks[first] for first in sorted(blocks)] or [self._block(offsets[:1], words)]
        counts, columns, values = map(np.concatenate, zip(*parts, strict=True))
        return csr(offsets_of(counts), columns, values, self._width)

    def _block(self, offsets: np.ndarray, words: np.ndarray) -> tuple[np.ndarray, ...]:
        terms = [self._singles[words[offsets[0] : offsets[-1]]]]
        for n, dictionary, table in self._longer:
            terms.append(table[_gram_codes(offsets, words, n, dictionary, adds=False)])
        # A term of -1 sets every bit, and so sorts first.
        cells = (np.repeat(np.arange(len(offsets) - 1) << 32, np.diff(offsets)) | terms).ravel()
        cells.sort()
        counts = np.zeros(len(offsets) - 1, np.int64)
        columns, values = np.empty(len(cells), np.int32), np.empty(len(cells))
        found = _merge_cells(cells, counts, columns, values)
        return counts, columns[:found], values[:found]


@kernel
def _code_grams(
    offsets: np.ndarray,
    words: np.ndarray,
    n: int,
    dictionary: int,
    adds: bool,
    stop: np.ndarray,
    out: np.ndarray,
) -> bool:
    for row in range(len(offsets) - 1):
        for place in range(offsets[row], offsets[row + 1] - n + 1):
            code = code_of(dictionary, address_of(words) + 4 * place, 4 * n, adds)
            if stop[0] or (adds and code == MISSING):
                return False
            out[place - offsets[0]] = code
    return True


@kernel
def _count(
    offsets: np.ndarray,
    codes: np.ndarray,
    counts: np.ndarray,
    holders: np.ndarray,
    firsts: np.ndarray,
    latest: np.ndarray,
) -> None:
    for row in range(1, len(offsets)):
        for place in range(offsets[row - 1], offsets[row]):
            code = codes[place]
            if code >= 0:
                if not counts[code]:
                    firsts[code] = place
                counts[code] += 1
                holders[code] += latest[code] != row
                latest[code] = row


@kernel
def _merge_cells(
    cells: np.ndarray, counts: np.ndarray, columns: np.ndarray, values: np.ndarray
) -> int:
    found, previous, repeats = 0, -1, 0
    for cell in cells:
        if cell >= 0:
            is_new = cell != previous
            found, repeats, previous = found + is_new, 1 if is_new else repeats + 1, cell
            counts[cell >> 32] += is_new
            columns[found - 1], values[found - 1] = cell & 0xFFFFFFFF, repeats
    return found
