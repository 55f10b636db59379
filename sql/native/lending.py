"""Large models travel through a query as their hashes, while the statement keeps each blob once.

Sorts, windows and joins by time copy every value of every row.
"""

import ctypes as C
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from ...engine.errors import QueryError
from ...engine.limits import afford
from ...engine.ml.values import HASH_BYTES
from . import writing
from .callbacks import Held, current, held, reporting
from .capi import get
from .logical import Arguments, Id
from .model_methods import content
from .planned import LEND
from .scalar_loop import blob_in
from .vectors import open_flat

# DuckDB, Arrow and Polars may each hold the result.
_COPIES = 4


class LendingCall(Held):
    """`LEND` gives a blob's hash, and `REDEEM` the blob again."""

    def __init__(self, name: str, arguments: Arguments) -> None:
        super().__init__(np.array([_run]), current())
        self.identity = self._name = name
        self._seen, self._repeated = set(), 0

    def rewind(self) -> bool:
        self._seen, self._repeated = set(), 0
        return True

    @classmethod
    def result_type(cls, name: str, arguments: Arguments) -> pa.DataType:
        if arguments.positional != 1 or arguments.type(0).id != Id.BLOB:
            raise QueryError(f"{name} is for the planner's use")
        return pa.large_binary()

    def blobs(self, cells: list[int]) -> list[Any]:
        lent = self.execution.tables.lent
        hashes = [content(cell, HASH_BYTES) if cell else None for cell in cells]
        if self._name == LEND:
            for digest, cell in zip(hashes, cells, strict=True):
                if digest and digest not in lent:
                    lent[digest] = content(cell)
            return hashes
        for digest in hashes:
            self._repeated += len(lent.get(digest, b"")) if digest in self._seen else 0
            self._seen.add(digest)
        advice = "leave the model out of the result, as with SELECT * EXCLUDE (model)"
        afford(_COPIES * self._repeated, "a copy of the model in each row", advice)
        return [lent.get(digest, digest) for digest in hashes]


@reporting
def _run(info: int, context: int, err: int) -> None:
    def ask(what: str, *arguments: int) -> int:
        return get(f"scalar_function_exec_get_{what}", info, *arguments)

    bound, view = held(ask("bind_data")), open_flat(ask("arg", 0))
    blobs = bound.blobs([blob_in(C.addressof(view), row) for row in range(ask("row_count"))])
    # `pa.array` would import pandas.
    writing.write(ask("result"), pl.Series(blobs, dtype=pl.Binary).to_arrow(), 0, err)
