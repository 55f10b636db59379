"""The rows that a user means by keys, times or partitions."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import polars as pl

from ..engine.errors import NotFoundError, OptionError
from .pieces import EARLIEST, LATEST, Selection
from .reader import StoredTable
from .schema import Schema
from .times import first_tick_from, period_label, period_starts


def many(given: Any) -> list[Any]:
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def of_keys(schema: Schema, keys: Any) -> Selection:
    if keys is None:
        return Selection()
    if schema.key is None:
        raise OptionError(f"table {schema.name!r} has no key to select by")
    wanted = many(keys)
    kind = int | np.integer if schema.key.dtype.is_integer() else str
    for key in wanted:
        if not isinstance(key, kind | None):
            raise OptionError(f"the keys of {schema.name!r} are {schema.key.dtype}, unlike {key!r}")
    return Selection(keys=frozenset(None if key is None else str(key) for key in wanted))


def of_times(schema: Schema, start: Any, end: Any) -> Selection:
    if start is None and end is None:
        return Selection()
    if schema.time is None:
        raise OptionError(f"table {schema.name!r} has no time column for start and end")
    low = EARLIEST if start is None else first_tick_from(start, schema.time.dtype, "start")
    high = LATEST if end is None else first_tick_from(end, schema.time.dtype, "end") - 1
    return Selection.between(low, high)


def partition_number(table: StoredTable, partition: Any, exact: bool = False) -> int:
    """That of the partition which holds a day, or, if `exact`, which starts on it."""
    name, period = table.schema.name, table.schema.period
    if period is None:
        if partition is not None:
            raise OptionError(f"table {name!r} has no partitions: leave out the partition")
        return 0
    if partition is None:
        raise OptionError(f"table {name!r} has partitions: name one of its `partitions`")
    day = first_tick_from(str(partition)[:10], pl.Date(), "partition")
    number = int(period_starts(day, period))
    if number not in table.partition_rows:
        raise NotFoundError(f"table {name!r} has no partition {period_label(number, period)}")
    if exact and first_tick_from(str(partition), pl.Date(), "partition") != number:
        raise OptionError(
            f"{partition} lies within the partition {period_label(number, period)} of {name!r}. "
            "Name that, or delete rows by start and end"
        )
    return number
