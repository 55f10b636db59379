"""Deleting and updating stored rows. A partition that changes is written again, whole.

A row is named by its place: its segment's id, and then its number there in the low 32 bits.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import polars as pl

from ..engine.errors import DataError
from ..engine.ticks.gathering import row_numbers
from .commit import Commit
from .files import ColumnData, file_array
from .pieces import SEGMENT, START, STOP, Pieces, Selection
from .reader import StoredTable, partitions_of
from .schema import Column
from .segments import Segment
from .writer import TableWriter, in_schema

PLACE = Column("splaydb:place", "-place", pl.Int64())


class PlacedTable(StoredTable):
    """A table with each row's place as a further column."""

    def __init__(self, table: StoredTable) -> None:
        vars(self).update(
            vars(table), schema=replace(table.schema, columns=(*table.schema.columns, PLACE))
        )

    def load(self, segment: Segment, column: Column) -> ColumnData:
        if column != PLACE:
            return super().load(segment, column)
        return ColumnData(file_array(pl.Series(np.arange(segment.rows) + (segment.id << 32))), 0)


def places_of(pieces: Pieces) -> np.ndarray:
    ranges, ids = pieces.ranges, np.array([segment.id for segment in pieces.segments])
    return row_numbers(
        (ids[ranges[:, SEGMENT]] << 32) + ranges[:, START], ranges[:, STOP] - ranges[:, START]
    )


def delete_selected(commit: Commit, name: str, selection: Selection) -> int:
    table, count = commit.table(name), 0
    for segments in partitions_of(table.candidates(selection)):
        for pieces in table.select(segments, selection):
            count += pieces.rows
            if pieces.rows == sum(segment.rows for segment in segments):
                commit.retire(table.schema, segments)
            else:
                delete_places(commit, name, places_of(pieces), segments)
    return count


def delete_places(
    commit: Commit, name: str, places: np.ndarray, among: list[Segment] | None = None
) -> None:
    def without(rows: pl.DataFrame, positions: np.ndarray, _: np.ndarray) -> pl.DataFrame:
        stays = np.ones(rows.height, np.bool_)
        stays[positions] = False
        return rows.filter(stays)

    _rewrite(TableWriter(commit, name), commit.table(name), places, without, among)


def update_places(commit: Commit, name: str, places: np.ndarray, values: pl.DataFrame) -> None:
    """Give the rows new values in the columns of `values`, which may widen the table's."""
    if len(np.unique(places)) < len(places):
        raise DataError(f"a row of {name!r} would get new values more than once")
    table, writer = commit.table(name), TableWriter(commit, name)
    schema, new = writer.admit(values, is_partial=True)

    def changed(rows: pl.DataFrame, positions: np.ndarray, sources: np.ndarray) -> pl.DataFrame:
        rows, order = in_schema(rows, schema), np.arange(rows.height)
        order[positions] = rows.height + np.arange(len(sources))
        return rows.with_columns(
            pl.concat([rows[each.name], each.gather(sources)]).gather(order) for each in new
        )

    _rewrite(writer, table, places, changed, None)


def _rewrite(
    writer: TableWriter,
    table: StoredTable,
    places: np.ndarray,
    edit: Callable[[pl.DataFrame, np.ndarray, np.ndarray], pl.DataFrame],
    among: list[Segment] | None,
) -> None:
    """`edit` gets a partition's rows, the positions of some there, and theirs among `places`."""
    order = np.argsort(places)
    places, hit = places[order], set(np.unique(places >> 32).tolist())
    partitions = [
        each for each in partitions_of(among or table.segments()) if any(s.id in hit for s in each)
    ]
    # All of them first, or a row that moves could be merged with rows that have yet to change.
    writer.commit.retire(table.schema, (segment for each in partitions for segment in each))
    for segments in partitions:
        positions, sources, first = [], [], 0
        for segment in segments:
            low, high = places.searchsorted([segment.id << 32, (segment.id + 1) << 32])
            positions.append(first + (places[low:high] & 0xFFFFFFFF))
            sources.append(order[low:high])
            first += segment.rows
        rows = table.in_order_of_arrival(segments)
        writer.add_stored(edit(rows, np.concatenate(positions), np.concatenate(sources)))
    writer.flush()
