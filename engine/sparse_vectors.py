"""Rows that are mostly zeros: lists of struct(index, value) in SQL, SciPy's matrices in Python."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from .arrays import as_numbers, is_sparse, offsets_of
from .errors import DataError
from .results import arrow_type, nested

# An index counts from 1, as a place in a list does.
SPARSE_VECTOR = [{"index": np.int32, "value": float}]
_MOST_COLUMNS = 2**31 - 1


def csr(offsets: np.ndarray, columns: np.ndarray, values: np.ndarray, width: int) -> Any:
    from scipy.sparse import csr_array  # slow to import

    # With these types SciPy copies no column, and scikit-learn's estimators all take the result.
    ends = offsets.astype(np.int32) if offsets[-1] <= _MOST_COLUMNS else offsets
    return csr_array((values, columns, ends), shape=(len(offsets) - 1, width))


def arrays_of(matrix: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Its offsets, columns and values, in the types that kernels take."""
    parts = (matrix.indptr, np.int64), (matrix.indices, np.int32), (matrix.data, np.float64)
    offsets, columns, values = (np.require(x, kind, ["C", "W"]) for x, kind in parts)
    return offsets, columns, values


def as_lists(matrix: Any, is_present: np.ndarray) -> pa.Array:
    kind: Any = arrow_type(SPARSE_VECTOR)
    offsets, columns, values = arrays_of(matrix)
    all_valid = np.ones(len(values), np.bool_)
    fields = nested(pa.int32(), all_valid, columns + 1), nested(pa.float64(), all_valid, values)
    entries = nested(kind.value_type, all_valid, children=list(fields))
    return nested(kind, is_present, offsets, children=[entries])


def holds_vectors(data: Any) -> bool:
    is_lists = isinstance(data, pl.Series) and isinstance(dtype := data.dtype, pl.List)
    return is_sparse(data) or (is_lists and dtype.inner == pl.Struct)  # pyright: ignore


class Vectors(NamedTuple):
    """`values` is a CSR matrix of doubles without repeated cells. A NULL row holds a NaN."""

    values: Any
    # Lists do not say how long they are, so a later one may have higher indexes.
    is_open: bool
    names: None = None

    @classmethod
    def of(cls, data: Any) -> "Vectors":
        """From what `holds_vectors`. The values of a repeated index add up."""
        matrix = _checked(data) if is_sparse(data) else _of_lists(data)
        if not matrix.has_canonical_format:
            matrix = matrix.copy()
            matrix.sum_duplicates()
        return cls(matrix, not is_sparse(data))

    def take(self, rows: slice | np.ndarray) -> "Vectors":
        """Those rows. If open, they are as wide as their own highest index."""
        matrix = self.values[rows]
        width = int(matrix.indices.max(initial=0)) + 1 if self.is_open else matrix.shape[1]
        return self._replace(values=csr(*arrays_of(matrix), width))


def _checked(given: Any) -> Any:
    from scipy.sparse import csr_array  # slow to import

    if given.ndim != 2 or given.dtype.kind == "c" or given.shape[1] > _MOST_COLUMNS:
        raise DataError(f"the features must be rows of real numbers, not {given!r}")
    try:
        (matrix := csr_array(given, dtype=np.float64)).check_format()
    except ValueError as error:
        raise DataError(f"the sparse matrix is damaged: {error}") from None
    return matrix


def _of_lists(lists: pl.Series) -> Any:
    entries = lists.explode(empty_as_null=False, keep_nulls=True).struct.unnest()
    named = {name.lower(): entries[name] for name in entries.columns}
    if named.keys() != {"index", "value"} or not named["index"].dtype.is_integer():
        example = "such as [{index: 3, value: 0.5}], with whole indexes"
        raise DataError(f"a sparse vector must be a list of struct(index, value), {example}")
    indexes, values = named["index"], as_numbers(named["value"], "a sparse vector")
    if indexes.has_nulls():
        values = np.where(indexes.is_null().to_numpy(), np.nan, values)
    indexes = indexes.fill_null(1).cast(pl.Int64, strict=False).fill_null(0).to_numpy()
    if indexes.min(initial=1) < 1 or (width := int(indexes.max(initial=1))) > _MOST_COLUMNS:
        raise DataError(f"the indexes of a sparse vector must be from 1 to {_MOST_COLUMNS:,}")
    offsets = offsets_of(lists.list.len().fill_null(1).to_numpy())
    return csr(offsets, (indexes - 1).astype(np.int32), values, width)
