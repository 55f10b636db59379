"""Gathering an argument whose values differ in size: texts, lists of tokens, sparse vectors.

Each vector of it is kept whole, and a state's record holds only the number of its row.
"""

import ctypes as C
import threading

import numpy as np
import polars as pl
import pyarrow as pa

from ...engine.documents import Documents
from ...engine.errors import DataError
from ...engine.sparse_vectors import Vectors
from .labels import label_type
from .logical import Id, SqlType
from .vectors import check_readable, series_of

_LISTS = Id.LIST, Id.ARRAY


def is_sparse_vector(kind: SqlType) -> bool:
    return kind.id == Id.LIST and kind.parameter(0).id == Id.STRUCT


def token_type(kind: SqlType, what: str) -> pa.DataType:
    if kind.id in _LISTS:
        return label_type(kind.parameter(0), f"{what}: a token")
    if kind.id != Id.VARCHAR:
        raise DataError(f"{what} must be text, or a list of tokens, not {kind.text}")
    return pa.large_string()


class KeptColumn:
    def __init__(self, kind: SqlType, what: str) -> None:
        check_readable(kind, what)
        self._kind, self._what, self._lock = kind, what, threading.Lock()
        self._parts: list[pl.Series] = []
        self._rows = self.bytes = 0

    def keep(self, vector: int, count: int, out: int) -> None:
        """Write the numbers of the rows, as doubles."""
        part = series_of(vector, self._kind, count)
        with self._lock:
            numbers = np.arange(self._rows, self._rows + count, dtype=float)
            self._parts.append(part)
            self._rows, self.bytes = self._rows + count, self.bytes + part.estimated_size()
        C.memmove(out, numbers.ctypes.data, numbers.nbytes)

    def column(self, numbers: np.ndarray) -> Documents | Vectors:
        rows = numbers.astype(np.int64)
        with self._lock:
            parts = self._parts[:]
        whole = pl.concat(parts, rechunk=False)
        is_whole = len(rows) == len(whole)
        chosen = whole if is_whole else whole.gather(rows)
        if is_sparse_vector(self._kind):
            found = Vectors.of(chosen)
            return found.take(rows) if is_whole else found
        # Codes are quicker to put in order than texts are.
        found = Documents.of(chosen, self._what)
        return found.gathered(rows) if is_whole else found
