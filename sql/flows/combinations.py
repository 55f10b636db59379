"""The few combinations of values that many rows have, which are quicker to join than the rows."""

import numpy as np
import polars as pl

from ...engine.ticks.ranking import first_appearances

FEWEST_ROWS = 20_000


def without_repeats(frame: pl.DataFrame) -> tuple[pl.DataFrame, np.ndarray | slice]:
    """Some of its rows, and which of those each row equals. All of them, if few would repeat."""
    whole = frame, slice(None)
    if frame.height < FEWEST_ROWS:
        return whole
    numbers, count = np.zeros(frame.height, np.int32), 1
    for column in frame:
        numbered = _numbered(column)
        if numbered is None or (count := count * numbered[1]) > min(frame.height, 2**30):
            return whole
        numbers *= numbered[1]
        np.add(numbers, numbered[0], out=numbers, casting="unsafe")
    rows = np.full(count, -1, np.int32)
    rows[numbers] = np.arange(frame.height, dtype=np.int32)
    places = (rows >= 0).cumsum(dtype=np.int32) - 1
    return frame[rows[rows >= 0]], places.take(numbers)


def _numbered(column: pl.Series) -> tuple[np.ndarray, int] | None:
    """For each row a number from 0, alike only for equal values, and a bound on those numbers."""
    if column.has_nulls():
        return _with_nulls(column)
    if column.dtype == pl.String:
        texts = column.rechunk().to_arrow(compat_level=pl.CompatLevel.newest())
        numbers, firsts = first_appearances(texts)
        return numbers, len(firsts)
    if column.dtype not in (pl.Int64, pl.Boolean, pl.Date):
        return None
    values = column.cast(pl.Int64).to_numpy()
    low, high = int(values.min()), int(values.max())
    return values - low, high - low + 1


def _with_nulls(column: pl.Series) -> tuple[np.ndarray, int] | None:
    present = column.drop_nulls()
    if present.is_empty() or not (numbered := _numbered(present)) or numbered[1] > len(column):
        return None
    numbers = np.full(len(column), numbered[1])
    numbers[column.is_not_null().to_numpy()] = numbered[0]
    return numbers, numbered[1] + 1
