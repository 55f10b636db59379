"""A column of texts or of lists of labels, as the codes of their tokens."""

from collections.abc import Iterable
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from .arrays import as_series, elements_of, offsets_of, read_only, to_arrow
from .budget import thread_count
from .chance import mixed
from .dictionary import Dictionary
from .errors import DataError
from .jit import kernel
from .labels import Labels
from .parallel import parallel_map
from .scripts import split
from .strings import TextLists, presence

_ROWS_WORTH_A_THREAD = 4096
# The tokens of so many texts are numbered while they are in the cache.
_ROWS_AT_ONCE = 4096


class Documents(NamedTuple):
    """Row `i` holds `values[codes[offsets[i]:offsets[i + 1]]]`. The values ascend.

    A NULL row is empty, and a NULL in a list is left out.
    """

    is_present: np.ndarray
    offsets: np.ndarray
    codes: np.ndarray
    values: pl.Series
    # Whether the tokens were cut from text, rather than given as lists.
    is_text: bool

    @classmethod
    def of(cls, data: Any, what: str, ascending: bool = True) -> "Documents":
        """If not `ascending`, the values are in no order and may repeat, which is quicker."""
        if isinstance(data, Documents):
            return data
        column = column_of_documents(data, what)
        shares = thread_count() if len(column) >= _ROWS_WORTH_A_THREAD else 1
        cuts = (np.arange(shares + 1) * len(column) // shares).tolist()
        parts = parallel_map(
            lambda x: _encoded(column.slice(x[0], x[1] - x[0]), what), list(pairwise(cuts))
        )
        counts, codes, distinct = zip(*parts, strict=True)
        labels = numbered(pl.concat(distinct) if shares > 1 else distinct[0], ascending)
        firsts = offsets_of(list(map(len, distinct)))
        offsets = offsets_of(np.concatenate(counts))
        whole, tables = np.empty(offsets[-1], np.int32), np.split(labels.codes, firsts[1:-1])

        def renumber(share: int) -> None:
            own = whole[offsets[cuts[share]] : offsets[cuts[share + 1]]]
            _look_up(read_only(codes[share]), _table(np.append(tables[share], -1)), own)

        parallel_map(renumber, range(shares))
        is_present, is_text = presence(column), column.dtype == pl.String
        found = cls(is_present, offsets, whole, labels.values, is_text)
        return found._without_nulls() if whole.min(initial=0) < 0 else found

    @classmethod
    def of_tokens(cls, cut: TextLists) -> "Documents":
        """From what `split` gave. The values are in no order."""
        return cls(cut.is_present, cut.offsets, *_coded([cut])[1:], is_text=True)

    def lists(self) -> TextLists:
        """Each token as text."""
        texts = self.values.cast(pl.String)[self.codes]
        return TextLists(self.is_present, self.offsets, to_arrow(texts))

    @property
    def size(self) -> int:
        return len(self.is_present)

    @property
    def counts(self) -> np.ndarray:
        return np.diff(self.offsets)

    def relabelled(self, labels: Labels, keeps_gaps: bool = False) -> "Documents":
        """With a new label for each value. Those that get none go, or else have the code -1."""
        codes = np.empty(len(self.codes), np.int32)
        _look_up(read_only(self.codes), _table(labels.codes), codes)
        found = self._replace(codes=codes, values=labels.values)
        return found if keeps_gaps or labels.codes.min(initial=0) >= 0 else found._without_nulls()

    def _without_nulls(self) -> "Documents":
        return self.gathered(np.arange(self.size))

    def gathered(self, rows: np.ndarray) -> "Documents":
        """Those rows, with the same values."""
        room = (self.offsets[rows + 1] - self.offsets[rows]).sum()
        offsets, codes = np.zeros(len(rows) + 1, np.int64), np.empty(room, np.int32)
        _gather(read_only(self.offsets), read_only(self.codes), read_only(rows), offsets, codes)
        is_present = self.is_present[rows]
        return self._replace(is_present=is_present, offsets=offsets, codes=codes[: offsets[-1]])

    def take(self, rows: slice) -> "Documents":
        """Those rows, with only the values that they hold."""
        offsets = self.offsets[rows.start : rows.stop + 1]
        codes, values = Labels(self.codes, self.values).take(slice(offsets[0], offsets[-1]))
        codes = codes.astype(np.int32, copy=False)
        return Documents(self.is_present[rows], offsets - offsets[0], codes, values, self.is_text)

    def in_content_order(self, seed: int | None = None) -> "Documents":
        """The rows that have tokens, in an order that they decide. A seed parts the equal ones."""
        rows = np.flatnonzero(self.counts)
        rows = rows[hashes_of(self.offsets, self.codes)[rows].argsort()]
        if seed is not None:
            np.random.default_rng(seed).shuffle(rows)
        return self.gathered(rows)


def numbered(values: pl.Series, ascending: bool) -> Labels:
    if ascending:
        return Labels.of(values, "the tokens")
    if not values.null_count():
        return Labels(np.arange(len(values)), values)
    is_known = presence(values)
    return Labels(np.where(is_known, np.cumsum(is_known) - 1, -1), values.drop_nulls())


def column_of_documents(data: Any, what: str) -> pl.Series:
    if isinstance(data, str):
        raise DataError(f"{what} must be a column of texts: put a single one in a list")
    is_matrix = isinstance(data, np.ndarray) and data.ndim == 2
    column = pl.Series(data) if is_matrix else as_series(data, what)
    if column.dtype == pl.Array:
        return column.arr.to_list()
    if column.dtype not in (pl.String, pl.List, pl.Null):
        raise DataError(f"{what} must be text, or lists of tokens, not {column.dtype}")
    return column.cast(pl.String) if column.dtype == pl.Null else column


def _encoded(column: pl.Series, what: str) -> tuple[np.ndarray, np.ndarray, pl.Series]:
    if column.dtype == pl.String or column.dtype.inner == pl.String:  # pyright: ignore
        read = split if column.dtype == pl.String else TextLists.of
        starts = range(0, max(len(column), 1), _ROWS_AT_ONCE)
        return _coded(read(column.slice(start, _ROWS_AT_ONCE)) for start in starts)
    counts = column.list.len().fill_null(0).cast(pl.Int64).to_numpy()
    tokens = elements_of(column)
    codes, values = Labels.of(tokens, f"a list of {what}")
    return counts, codes.astype(np.int32), values


def _coded(parts: Iterable[TextLists]) -> tuple[np.ndarray, np.ndarray, pl.Series]:
    """The number of tokens in each row, their codes end to end, and the token of each code."""
    known = Dictionary()
    found = [(np.diff(part.offsets), known.codes_of(part.texts, adds=True)) for part in parts]
    counts, codes = map(np.concatenate, zip(*found, strict=True))
    return counts, codes, known.texts()


def _table(codes: np.ndarray) -> np.ndarray:
    return codes.astype(np.int32)


def hashes_of(offsets: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """One for each row of 32-bit integers."""
    hashes = np.empty(len(offsets) - 1, np.uint64)
    _hash_rows(read_only(offsets), read_only(codes), hashes)
    return hashes


@kernel
def _hash_rows(offsets: np.ndarray, codes: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(out)):
        state = np.uint64(0)
        for place in range(offsets[row], offsets[row + 1]):
            state += mixed(np.uint64(((place - offsets[row]) << 32) + codes[place]))
        out[row] = state


@kernel
def _look_up(codes: np.ndarray, table: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(codes)):
        out[i] = table[codes[i]]


@kernel
def _gather(
    offsets: np.ndarray, codes: np.ndarray, rows: np.ndarray, ends: np.ndarray, out: np.ndarray
) -> None:
    count = 0
    for i in range(len(rows)):
        for place in range(offsets[rows[i]], offsets[rows[i] + 1]):
            code = out[np.uint64(count)] = codes[np.uint64(place)]
            count += code >= 0
        ends[i + 1] = count
