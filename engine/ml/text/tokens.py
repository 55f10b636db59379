"""Tokens and n-grams as lists, and the spelling that all text models give their words."""

from typing import Annotated, Any, ClassVar, NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from ...arrays import from_arrow, offsets_of, to_arrow
from ...column_scalars import column_scalar
from ...documents import Documents, column_of_documents, numbered
from ...errors import DataError
from ...options import Between
from ...scripts import split
from ...strings import TextLists, joined
from ..column_model import ColumnModel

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
        if (plain := self._if_ascii(given := to_arrow(tokens))) is not None:
            return tokens if plain is given else from_arrow(plain)
        tokens = tokens.str.normalize("NFKC")
        tokens = tokens.str.to_lowercase() if self.lowercase else tokens
        if self.strip_accents:
            return tokens.str.normalize("NFD").str.replace_all(_ACCENTS, "").str.normalize("NFC")
        return tokens

    def _if_ascii(self, tokens: pa.Array) -> pa.Array | None:
        """Their normal form, which then differs only in case."""
        *others, content = tokens.buffers()
        if not (content := content.to_pybytes() if content else b"").isascii():
            return None
        if not self.lowercase or (lower := content.lower()) == content:
            return tokens
        buffers = [*others, pa.py_buffer(lower)]
        return pa.Array.from_buffers(tokens.type, len(tokens), buffers, offset=tokens.offset)

    @property
    def _keeps_all(self) -> bool:
        return not self.stop_words and self.min_length == 1

    def words(self, documents: Documents) -> pl.Series:
        """The word for each of their values, or NULL. Tokens in lists keep their spelling."""
        words = self.normal(documents.values) if documents.is_text else documents.values
        if self._keeps_all:
            return words
        stop_words = pl.Series(self.stop_words, dtype=pl.String)
        stop_words = self.normal(stop_words) if documents.is_text else stop_words
        texts = words.cast(pl.String)
        is_kept = (texts.str.len_chars() >= self.min_length) & ~texts.is_in(stop_words.implode())
        return pl.select(pl.when(is_kept).then(words)).to_series()

    def applied(self, documents: Documents, ascending: bool = True) -> Documents:
        words = self.words(documents)
        if words is documents.values or words.equals(documents.values):
            return documents
        return documents.relabelled(numbered(words, ascending))

    def read(self, data: Any, what: str) -> Documents:
        """For uses that need no order among the words."""
        return self.applied(Documents.of(data, what, ascending=False), ascending=False)

    def cut(self, texts: pl.Series) -> TextLists:
        """The words of each text."""
        found = split(texts)
        if self._keeps_all and (plain := self._if_ascii(found.texts)) is not None:
            return found._replace(texts=plain)
        # The rest is slow, so it is done once for each distinct token.
        return self.applied(Documents.of_tokens(found), ascending=False).lists()


@column_scalar([str])
def tokens(
    text: pl.Series,
    *,
    lowercase: bool = True,
    strip_accents: bool = False,
    min_length: Count = 1,
    stop_words: tuple[str, ...] = (),
) -> pa.Array:
    """The words of a text in any script: runs of letters, digits and _, with their marks.

    Chinese, Hiragana, Thai, Lao, Khmer and Burmese have no spaces, so each letter is a token, and
    n-grams stand in for words. Tokens are in Unicode's form NFKC. `min_length` counts characters.

    Example:
        SELECT tokens('Ça va? Привет, दुनिया! 東京タワー', strip_accents := true)
    """
    if text.dtype not in (pl.String, pl.Null):
        raise DataError(f"tokens takes text, not {text.dtype}")
    spelling = Spelling(lowercase, strip_accents, min_length, stop_words)
    return spelling.cut(column_of_documents(text, "tokens")).array()


@column_scalar([str])
def ngrams(words: pl.Series, *, n: GramLength = 2) -> pa.Array:
    """Each run of `n` tokens, joined by spaces. It takes a list, or a text for `tokens` to cut.

    Example:
        SELECT ngrams('to be or not to be', n := 3), ngrams([7, 8, 9])
    """
    column = column_of_documents(words, what := "ngrams: words")
    if column.dtype == pl.String:
        found = Spelling(True, False, 1, ()).cut(column)
    elif column.dtype == pl.List(pl.String):
        found = TextLists.of(column)
    else:
        found = Documents.of(column, what, ascending=False).lists()
    offsets = offsets_of(counts := np.maximum(np.diff(found.offsets) - (n - 1), 0))
    starts = np.repeat(found.offsets[:-1] - offsets[:-1], counts) + np.arange(offsets[-1])
    return TextLists(found.is_present, offsets, joined(found.texts, starts, starts + n)).array()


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
