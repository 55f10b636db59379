"""A batch's columns as chains, which leave stored rows in their files."""

from collections.abc import Iterable

import numpy as np
import polars as pl
import pyarrow as pa

from ...engine.chains import INTEGERS, KINDS, WORDS, Chain
from ...engine.ticks.columns import numbers_of, words_of
from ...partitions.batches import UnreadBatch
from .calls import Columns
from .flow import Types

_NUMBERS = pl.Float64, pl.Int64, pl.Int32, pl.Float32
_ROWS_WORTH_A_LINK = 32


def can_link(types: Types, numbers: Iterable[str], times: Iterable[str] = ()) -> bool:
    are_words = all(types[name] in (pl.Datetime, pl.Int64) for name in times)
    return are_words and all(types[name] in _NUMBERS for name in numbers)


def chain_of(rows: Columns, name: str, offsets: np.ndarray, is_time: bool = False) -> Chain:
    if isinstance(rows, UnreadBatch) and (column := rows.stored.get(name)):
        kind = (WORDS if column.width == 8 else None) if is_time else KINDS.get(column.kind)
        ranges = rows.stored_rows.ranges
        if kind is not None and 0 < _ROWS_WORTH_A_LINK * len(ranges.starts) <= rows.rows:
            return Chain.through(column, ranges, offsets, kind)
    array = rows[name]
    if not is_time and pa.types.is_int64(array.type) and not array.null_count:
        return Chain.of(numbers_of(array), offsets, INTEGERS)
    return Chain.of(words_of(array, not is_time), offsets)
