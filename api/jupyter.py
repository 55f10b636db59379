"""Data sets and tables as Jupyter shows them."""

import numpy as np
import polars as pl

from ..engine.text import as_html
from ..partitions.pieces import START, STOP, Pieces, Selection
from ..partitions.reader import StoredTable
from ..partitions.snapshot import Snapshot
from ..partitions.times import date_of
from .display import html_table, texts

_FIRST_ROWS, _MOST_TABLES, _LONGEST_CELL = 5, 60, 60


def of_data_set(snapshot: Snapshot, heading: str) -> str:
    names = [*snapshot.names, *sorted(snapshot.views)]
    rows = [["name", "rows", "time", "by", "partitions", "columns or query"]]
    for name in names[:_MOST_TABLES]:
        if table := snapshot.find(name):
            schema = table.schema
            roles = [column.name if column else "" for column in (schema.time, schema.key)]
            rows.append([name, _rows(table), *roles, _partitions(table), ", ".join(schema.dtypes)])
        else:
            rows.append([name, "view", "", "", "", " ".join(snapshot.views[name].split())])
    if len(names) > _MOST_TABLES:
        heading += f"\nThe first {_MOST_TABLES} of {len(names):,} tables and views:"
    listing = (
        html_table(_cut(rows), [False, True, *[False] * 4]) if names else as_html("No tables.")
    )
    return f"<div>{as_html(heading, wraps=True)}{listing}</div>"


def of_table(table: StoredTable) -> str:
    schema, first = table.schema, _first_rows(table)
    parts = [f"Table {schema.name!r}: {_rows(table)} rows"]
    parts += [f"time {schema.time.name!r}"] if schema.time else []
    parts += [f"by {schema.key.name!r}"] if schema.key else []
    parts += [f"partitions: {_partitions(table)}"] if schema.period else []
    _, *rows = texts(first, None, 7, None)
    names = [f"{name}\n{_short(dtype)}" for name, dtype in schema.dtypes.items()]
    rows += [["…"] * first.width] * (sum(table.partition_rows.values()) > first.height)
    listing = html_table([names, *_cut(rows)], [dtype.is_numeric() for dtype in first.dtypes])
    return f"<div>{as_html(', '.join(parts))}{listing}</div>"


def _first_rows(table: StoredTable) -> pl.DataFrame:
    """Of the first partition, of which it reads no more."""
    pieces = next(table.select(table.segments(), Selection()), None)
    if pieces is not None:
        ranges = pieces.ranges[:_FIRST_ROWS].copy()
        ranges[:, STOP] = np.minimum(ranges[:, STOP], ranges[:, START] + _FIRST_ROWS)
        pieces = Pieces(pieces.segments, ranges)
    return table.frame([] if pieces is None else [pieces], table.schema.columns).head(_FIRST_ROWS)


def _rows(table: StoredTable) -> str:
    return f"{sum(table.partition_rows.values()):,}"


def _partitions(table: StoredTable) -> str:
    numbers, period = list(table.partition_rows), table.schema.period
    if not (numbers and period):
        return f"by {period}" if period else ""
    return f"{len(numbers):,} by {period}, from {date_of(numbers[0])}"


def _short(dtype: pl.DataType) -> str:
    if isinstance(dtype, pl.Datetime):
        return f"Datetime({', '.join(filter(None, [dtype.time_unit, dtype.time_zone]))})"
    return str(dtype if len(str(dtype)) <= 24 else dtype.base_type())


def _cut(rows: list[list[str]]) -> list[list[str]]:
    def cut(text: str) -> str:
        return text if len(text) <= _LONGEST_CELL else f"{text[: _LONGEST_CELL - 1]}…"

    return [list(map(cut, row)) for row in rows]
