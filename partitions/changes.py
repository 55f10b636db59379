"""Deleting and updating stored rows. A partition that changes is written again, whole.

A row is named by its place: its segment's id, and then its number there in the low 32 bits.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from ..engine.errors import DataError
from ..engine.limits import rows_at_once
from ..engine.ticks.gathering import row_numbers
from .commit import Commit
from .cutting import parts
from .edits import Edits
from .files import ColumnData, file_array
from .pieces import SEGMENT, START, STOP, Pieces, Selection
from .reader import StoredTable
from .schema import Column
from .segments import Segment, partitions_of
from .writer import TableWriter, in_schema

PLACE = Column("splaydb:place", "-place", pl.Int64())


class PlacedTable(StoredTable):
    """A table with each row's place as a further column."""

    def __init__(self, table: StoredTable) -> None:
        vars(self).update(
            vars(table), schema=replace(table.schema, columns=(*table.schema.columns, PLACE))
        )

    def bundled(self, segments: list[Segment], *_: Any, **__: Any) -> list[Segment]:
        """A place names a stored segment."""
        return segments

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
        rows = sum(pieces.rows for pieces in parts(table, segments, selection))
        if rows == sum(segment.rows for segment in segments):
            commit.retire(table.schema, segments)
        elif rows:
            edits = Edits()
            for pieces in parts(table, segments, selection, rows_at_once()):
                edits.add(places_of(pieces))
            delete_places(commit, name, edits, segments)
        count += rows
    return count


def delete_places(
    commit: Commit, name: str, edits: Edits, among: list[Segment] | None = None
) -> int:
    """A place may be given more than once. Returns the number of rows."""
    writer, count = TableWriter(commit, name), 0
    for rows, first in _retired_rows(commit, name, edits, among):
        stays = np.ones(rows.height, np.bool_)
        for places, _ in edits.between(first, first + rows.height):
            stays[places - first] = False
        writer.add_stored(kept := rows.filter(stays))
        count += rows.height - kept.height
    writer.flush()
    return count


def update_places(commit: Commit, name: str, edits: Edits) -> int:
    """Give the rows their new values, which may widen the table's columns."""
    writer, count = TableWriter(commit, name), 0
    for values in edits.values:
        writer.admit(values, is_partial=True)
    for rows, first in _retired_rows(commit, name, edits, None):
        assert writer.schema is not None
        rows = in_schema(rows, writer.schema)
        if found := list(edits.between(first, first + rows.height)):
            new = pl.concat(writer.admit(values, is_partial=True)[1] for _, values in found)
            order, sources = np.arange(rows.height), rows.height + np.arange(new.height)
            positions = np.concatenate([places for places, _ in found]) - first
            order[positions] = sources
            if (order[positions] != sources).any():
                raise DataError(f"a row of {name!r} would get new values more than once")
            rows = rows.with_columns(pl.concat([rows[x.name], x]).gather(order) for x in new)
            count += new.height
        writer.add_stored(rows)
    writer.flush()
    return count


def _retired_rows(
    commit: Commit, name: str, edits: Edits, among: list[Segment] | None
) -> Iterator[tuple[pl.DataFrame, int]]:
    """The rows of the partitions that change, a few at a time, each with the first one's place."""
    table, hit = commit.table(name), edits.segment_ids()
    segments = [
        segment
        for each in partitions_of(among or table.segments())
        if any(segment.id in hit for segment in each)
        for segment in each
    ]
    # All of them first, or a row that moves could be merged with rows that have yet to change.
    commit.retire(table.schema, segments)
    most = rows_at_once(len(table.schema.columns))
    for segment in segments:
        for number, rows in enumerate(table.slices_of(segment, most)):
            yield rows, (segment.id << 32) + number * most
