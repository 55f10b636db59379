"""Rows of features: from users' tables to a matrix."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, cast

import numpy as np
import polars as pl

from .arrays import as_numbers, as_series, elements_of, is_sparse, recycled
from .errors import DataError
from .jit import kernel
from .labels import Labels
from .memory import address_of, fence, stream_pair, words
from .parallel import over_rows, parallel_map
from .transposing import as_rows

_ROWS_WORTH_THREADS = 50_000
_BYTES_IN_CACHE, _WORDS_AT_ONCE = 2**24, 2048


class Features(NamedTuple):
    """A row of doubles for each observation. NaN is NULL."""

    values: np.ndarray
    names: tuple[str, ...] | None
    # For each column that is text, its texts in order. The column holds places among them.
    categories: Mapping[int, pl.Series]

    @classmethod
    def of(cls, table: Any) -> "Features":
        """From a data frame, a dict of columns or a matrix."""
        columns = named_columns(table)
        if columns is None:
            return cls(_matrix(table), None, {})
        given = [(name, as_series(x, f"feature {name!r}")) for name, x in columns.items()]
        is_long = bool(given) and len(given[0][1]) >= _ROWS_WORTH_THREADS
        read = list((parallel_map if is_long else map)(_read, given))
        categories = {j: texts for j, (_, texts) in enumerate(read) if texts is not None}
        return cls(side_by_side([numbers for numbers, _ in read]), tuple(columns), categories)

    def label(self, column: int) -> str:
        return f"feature {self.names[column] if self.names else column + 1!r}"

    def numbers(self, owner: str) -> np.ndarray:
        for column in self.categories:
            raise DataError(f"{owner}: {self.label(column)} must be a number, not text")
        return self.values


def _read(named: tuple[str, pl.Series]) -> tuple[np.ndarray, pl.Series | None]:
    """A column's numbers, and the texts that they stand for."""
    name, series = named
    if series.dtype != pl.String:
        return as_numbers(series, f"feature {name!r}"), None
    labels = Labels.of(series, name)
    return labels.as_doubles(), labels.values


def spread_names(
    names: Sequence[str] | None, width: int, categories: Mapping[int, pl.Series]
) -> list[str]:
    """The name of each column, once each of those categories has one of its own."""
    return [
        name if text is None else f"{name}={text}"
        for j, name in enumerate(names or [f"[{i + 1}]" for i in range(width)])
        for text in list(categories.get(j, ())) or [None]
    ]


def named_columns(table: Any) -> dict[str, Any] | None:
    """The columns of a data frame or a dict, or None if `table` does not name them."""
    if isinstance(table, pl.LazyFrame):
        table = table.collect()
    if isinstance(table, pl.Series) and table.dtype == pl.Struct:
        table = table.struct.unnest()
    if isinstance(table, Mapping) and not is_sparse(table):
        return {str(name): column for name, column in table.items()}
    names = list(getattr(table, "column_names", getattr(table, "columns", [])))
    if not names or not all(isinstance(name, str) for name in names):
        return None
    return {name: table[name] for name in names}


def matrix_like(
    table: Any,
    names: Sequence[str] | None,
    width: int,
    categories: Mapping[int, pl.Series],
    owner: str = "it",
) -> np.ndarray:
    """`table` as the features of a fit were. If both have names, they match by name.

    A text that the fit never saw counts as NULL.
    """
    columns = named_columns(table)
    if columns is None:
        if categories:
            raise DataError("the model has features of text: give a data frame or a dict")
        if (given := (rows := _matrix(table)).shape[1]) != width:
            expected = f"{owner} is expecting {width} features as input"
            raise DataError(f"X has {given} features, but {expected}")
        return rows
    present = list(columns)
    chosen = present if names is None else [present[i] for i in positions(names, present)]
    check_width(width, len(chosen))
    return side_by_side(
        [
            _column(columns[name], f"feature {name!r}", categories.get(i))
            for i, name in enumerate(chosen)
        ]
    )


def _column(column: Any, what: str, categories: pl.Series | None) -> np.ndarray:
    if categories is None:
        return as_numbers(column, what)
    series = as_series(column, what)
    if series.dtype != pl.String and series.null_count() < len(series):
        raise DataError(f"{what} must hold text, as it did in the fit, not {series.dtype}")
    codes = series.cast(pl.String).cast(pl.Enum(categories), strict=False).to_physical()
    return as_numbers(codes, what)


def _matrix(table: Any) -> np.ndarray:
    if isinstance(table, pl.Series) and isinstance(table.dtype, pl.List | pl.Array):
        return _rows_of_lists(table)
    return as_numbers(table, "the features", dimensions=2)


def _rows_of_lists(lists: pl.Series) -> np.ndarray:
    """A NULL list is a row of NULLs."""
    lengths = (lists.list.len() if lists.dtype == pl.List else lists.arr.len()).drop_nulls()
    if (width := cast(int, lengths.max() or 0)) != (lengths.min() or 0):
        raise DataError(f"the features must be lists of one length, not {lengths.min()} to {width}")
    known = as_numbers(elements_of(lists), "the features").reshape(len(lengths), width)
    if len(known) == len(lists):
        return known
    rows = np.full((len(lists), width), np.nan)
    rows[lists.is_not_null().to_numpy()] = known
    return rows


def side_by_side(
    columns: Sequence[np.ndarray], out: np.ndarray | None = None, first: int = 0
) -> np.ndarray:
    """They fill the rows of `out` from the `first` on."""
    if len({len(column) for column in columns}) != 1:
        raise DataError("the features must be one or more columns of equal length")
    columns = [np.ascontiguousarray(column, float) for column in columns]
    out = recycled((len(columns[0]), len(columns))) if out is None else out
    addresses = np.array([column.ctypes.data for column in columns])
    fill = _interleave_past_cache if out.nbytes > _BYTES_IN_CACHE else _interleave
    over_rows(lambda a, b: fill(addresses, a, b, out[first:]), len(columns[0]), len(columns))
    return out


@kernel
def _interleave(columns: np.ndarray, start: int, stop: int, out: np.ndarray) -> None:
    as_rows(address_of(columns), len(columns), start, stop, address_of(out))


@kernel
def _interleave_past_cache(columns: np.ndarray, start: int, stop: int, out: np.ndarray) -> None:
    """Ordinary writes would first read each line of `out` from memory."""
    width = len(columns)
    block = max(_WORDS_AT_ONCE // width & -8, 8)
    room = np.empty(block * width, np.int64)
    for first in range(start, stop, block):
        end, before = min(first + block, stop), 8 * width * first
        as_rows(address_of(columns), width, first, end, address_of(room) - before)
        target, count = address_of(out) + before, (end - first) * width
        odd = target >> 3 & 1
        for i in range(odd, count - 1, 2):
            stream_pair(target + 8 * i, words(address_of(room))[i], words(address_of(room))[i + 1])
        if odd:
            words(target)[0] = room[0]
        if (count - odd) & 1:
            words(target)[count - 1] = room[count - 1]
    fence()


def positions(wanted: Sequence[str], present: Sequence[str]) -> list[int]:
    """Where each wanted feature is. As in SQL, letter case matters only if it has to."""
    where = {name.lower(): i for i, name in enumerate(present)}
    where.update({name: i for i, name in enumerate(present)})
    found = [where.get(name, where.get(name.lower(), -1)) for name in wanted]
    if -1 in found:
        missing = wanted[found.index(-1)]
        raise DataError(f"the model needs the feature {missing!r}, which is not among {present}")
    return found


def check_width(needed: int, given: int) -> None:
    if needed != given:
        raise DataError(f"the model needs {needed} features, not {given}")
