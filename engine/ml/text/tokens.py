"""Tokens and n-grams as lists, and the spelling that all text models give their words."""

from collections.abc import Callable
from typing import Annotated, Any, ClassVar, NamedTuple, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
import polars as pl

from ...arrays import from_arrow, offsets_of, to_arrow
from ...column_scalars import column_scalar
from ...documents import Documents, numbered
from ...errors import DataError
from ...labels import places_among
from ...options import Between
from ...results import arrow_type, nested
from ..column_model import ColumnModel
from ..estimator import Fitted

T = TypeVar("T")
Count = Annotated[int, Between(1, 2**31 - 1)]
GramLength = Annotated[int, Between(1, 16)]
# Those of Latin, Greek and Cyrillic. The marks of other scripts are vowels and the like.
_ACCENTS = r"[\x{300}-\x{36F}]"


class Spelling(NamedTuple):
    lowercase: bool
    strip_accents: bool
    min_length: int
    stop_words: tuple[str, ...]

    def normal(self, tokens: pl.Series) -> pl.Series:
        is_ascii = tokens.str.len_bytes().sum() == tokens.str.len_chars().sum()
        tokens = tokens if is_ascii else tokens.str.normalize("NFKC")
        tokens = tokens.str.to_lowercase() if self.lowercase else tokens
        if self.strip_accents:
            return tokens.str.normalize("NFD").str.replace_all(_ACCENTS, "").str.normalize("NFC")
        return tokens

    def words(self, documents: Documents) -> pl.Series:
        """The word for each of their values, or NULL. Tokens in lists keep their spelling."""
        words, stop_words = documents.values, pl.Series(self.stop_words, dtype=pl.String)
        if documents.is_text:
            words, stop_words = self.normal(words), self.normal(stop_words)
        if not len(stop_words) and self.min_length == 1:
            return words
        texts = words.cast(pl.String)
        is_kept = (texts.str.len_chars() >= self.min_length) & ~texts.is_in(stop_words.implode())
        return pl.select(pl.when(is_kept).then(words)).to_series()

    def applied(self, documents: Documents, ascending: bool = True) -> Documents:
        words = self.words(documents)
        if words.equals(documents.values):
            return documents
        return documents.relabelled(numbered(words, ascending))

    def read(self, data: Any, what: str) -> Documents:
        """For uses that need no order among the words."""
        return self.applied(Documents.of(data, what, ascending=False), ascending=False)


def _lists(documents: Documents, offsets: np.ndarray, texts: pl.Series) -> pl.Series:
    kind, children = arrow_type([str]), [to_arrow(texts)]
    return from_arrow(nested(kind, documents.is_present, offsets, children=children))


@column_scalar([str])
def tokens(
    text: pl.Series,
    *,
    lowercase: bool = True,
    strip_accents: bool = False,
    min_length: Count = 1,
    stop_words: tuple[str, ...] = (),
) -> pl.Series:
    """The words of a text in any script: runs of letters, digits and _, with their marks.

    Chinese, Hiragana, Thai, Lao, Khmer and Burmese have no spaces, so each letter is a token, and
    n-grams stand in for words. Tokens are in Unicode's form NFKC. `min_length` counts characters.

    Example:
        SELECT tokens('Ça va? Привет, दुनिया! 東京タワー', strip_accents := true)
    """
    if text.dtype not in (pl.String, pl.Null):
        raise DataError(f"tokens takes text, not {text.dtype}")
    spelling = Spelling(lowercase, strip_accents, min_length, stop_words)
    found = spelling.read(text, "tokens")
    return _lists(found, found.offsets, found.values.gather(found.codes))


@column_scalar([str])
def ngrams(words: pl.Series, *, n: GramLength = 2) -> pl.Series:
    """Each run of `n` tokens, joined by spaces. It takes a list, or a text for `tokens` to cut.

    Example:
        SELECT ngrams('to be or not to be', n := 3), ngrams([7, 8, 9])
    """
    found = Spelling(True, False, 1, ()).read(words, "ngrams: words")
    counts = np.maximum(found.counts - (n - 1), 0)
    offsets = offsets_of(counts)
    starts = np.repeat(found.offsets[:-1] - offsets[:-1], counts) + np.arange(offsets[-1])
    return _lists(found, offsets, joined(found.values, found.codes[starts[:, None] + np.arange(n)]))


def joined(words: pl.Series, grams: np.ndarray) -> pl.Series:
    """The text of each row of codes, which may end in -1."""
    texts = words.cast(pl.String).extend_constant(None, 1)
    parts = [pl.lit(texts.gather(column)) for column in grams.T]
    return pl.select(pl.concat_str(parts, separator=" ", ignore_nulls=True)).to_series()


_derived: WeakKeyDictionary[Any, tuple[Fitted, dict[Any, Any]]] = WeakKeyDictionary()


class TextModel(ColumnModel):
    """It learns from texts, which it cuts as `tokens` does, or from lists of tokens or ids."""

    lowercase: bool = True
    strip_accents: bool = False
    min_length: Count = 1
    stop_words: tuple[str, ...] = ()

    columns: ClassVar = {"documents": Documents}

    def fit(self, documents: Any, y: Any = None) -> Any:
        """Learn from a column of texts, or of lists of tokens."""
        return self.fit_columns(documents)

    @property
    def spelling(self) -> Spelling:
        options = self.fitted.options if hasattr(self, "fitted_") else self.get_params()
        return Spelling(*(options[name] for name in Spelling._fields))

    def derived(self, compute: Callable[[Any], T]) -> T:
        """`compute(self)`, once for each fit. SQL asks again for each vector of rows."""
        fitted, found = _derived.get(self, (None, {}))
        if fitted is not self.fitted:
            _derived[self] = self.fitted, (found := {})
        if compute not in found:
            found[compute] = compute(self)
        return found[compute]


def places_of(given: pl.Series, words: pl.Series, what: str) -> np.ndarray:
    """Where each is among the ascending words of a fit, or -1."""
    return np.nan_to_num(places_among(words, given, what), nan=-1).astype(np.int64)
