"""The ways to write rows to a table, each of which says what it destroys."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from ..engine.errors import DataError, OptionError
from ..engine.limits import afford_peak
from .changes import PLACE, PlacedTable, delete_selected, update_places
from .commit import Commit
from .dtypes import size_in_memory
from .edits import Edits
from .frames import Layout
from .mode_names import MODES, Mode
from .pieces import Selection
from .schema import Column, Schema
from .segments import partitions_of
from .selections import of_times
from .sorting import by_partition
from .times import ticks_of
from .writer import COPIES, TableWriter, in_schema


@dataclass(frozen=True)
class Writing:
    mode: Mode = "append"
    start: Any = None
    end: Any = None
    match: Sequence[str] | str | None = None
    batch_id: str | int | None = None

    def __post_init__(self) -> None:
        if self.mode not in MODES:
            raise OptionError(
                f"mode must be one of {', '.join(map(repr, MODES))}, not {self.mode!r}"
            )
        if {self.start is not None, self.end is not None} != {self.mode == "replace"}:
            raise OptionError("mode='replace' needs both start and end, which no other mode takes")
        if bool(self.match) != (self.mode == "upsert"):
            raise OptionError("mode='upsert' needs match=[columns], which no other mode takes")
        if isinstance(self.batch_id, bool) or not isinstance(
            self.batch_id, str | int | np.integer | None
        ):
            raise OptionError(f"batch_id must be text or an integer, not {self.batch_id!r}")

    def is_done(self, commit: Commit, name: str) -> bool:
        table = None if self.batch_id is None else commit.find(name)
        return table is not None and commit.records.has_mark(
            table.schema.id, "batch", str(self.batch_id)
        )

    def check(self, schema: Schema, frame: pl.DataFrame) -> None:
        """Refuse rows, with columns named by stem, that lie outside the times to replace."""
        if self.mode != "replace":
            return
        spans = of_times(schema, self.start, self.end).spans
        if not spans:
            raise OptionError(f"start={self.start!r} must come before end={self.end!r}")
        times = frame[schema.time_stem or ""]
        ticks = ticks_of(times)
        if len(outside := np.flatnonzero((ticks < spans[0][0]) | (ticks > spans[0][1]))):
            limits = f"start={self.start!r} to end={self.end!r}"
            raise DataError(f"the row at {times[int(outside[0])]} lies outside {limits}")

    @contextmanager
    def writer(self, commit: Commit, name: str, layout: Layout) -> Iterator[TableWriter]:
        if self.mode == "overwrite" and (existing := commit.find(name)):
            layout = layout.completed_by(existing.schema)
            commit.drop(existing)
        writer = _WRITERS.get(self.mode, TableWriter)(commit, name, layout)
        if isinstance(writer, _Replacing):
            writer.how = self
        yield writer
        writer.finish()
        if self.batch_id is not None and writer.schema:
            commit.records.add_mark(writer.schema.id, "batch", str(self.batch_id), commit.version)
            commit.changes(writer.schema.name)


class _Replacing(TableWriter):
    how: Writing


class _ReplacingPartitions(_Replacing):
    _replaced: frozenset[int] = frozenset()

    def clear(self, partitions: Iterable[int]) -> None:
        table, new = self.commit.table(self.name), set(partitions) - self._replaced
        for partition in new:
            self.commit.retire(table.schema, table.segments(partition, partition))
        self._replaced |= new


class _ReplacingTimes(_Replacing):
    _has_deleted = False

    def add_stored(self, frame: pl.DataFrame) -> None:
        assert self.schema is not None
        self.how.check(self.schema, frame)
        super().add_stored(frame)

    def clear(self, partitions: Iterable[int]) -> None:
        if not self._has_deleted:
            self._has_deleted, schema = True, self.commit.table(self.name).schema
            delete_selected(self.commit, self.name, of_times(schema, self.how.start, self.how.end))


class _Upserting(_Replacing):
    """It holds all the rows until the end."""

    _given: tuple[tuple[pl.DataFrame, frozenset[str]], ...] = ()
    _bytes = 0

    def add(self, data: Any) -> Schema:
        frame = self.as_frame(data)
        schema, rows = self.admit(frame)
        self._given += ((rows, frozenset(schema.column(name).stem for name in frame.columns)),)
        self.rows += rows.height
        self._bytes += size_in_memory(rows)
        afford_peak(2 * self._bytes, "an upsert, which holds its rows,", "write fewer at a time")
        return schema

    def _values_so_far(self, column: Column) -> Iterator[pl.Series]:
        yield from (rows[column.stem] for rows, _ in self._given if column.stem in rows.columns)
        yield from super()._values_so_far(column)

    def finish(self) -> None:
        if self.schema is None or not self._given:
            return
        schema, match = self.schema, self.how.match or ()
        columns = list(
            dict.fromkeys(map(schema.column, [match] if isinstance(match, str) else match))
        )
        stems, names = [c.stem for c in columns], ", ".join(repr(c.name) for c in columns)
        if lacking := [c.name for c in columns for _, given in self._given if c.stem not in given]:
            raise DataError(f"these rows lack the column {lacking[0]!r} to match by")
        frames = [in_schema(rows, schema) for rows, _ in self._given]
        matched = pl.concat(frames).select(stems)
        if (twice := matched.filter(matched.is_duplicated())).height:
            row = ", ".join(map(str, twice.row(0)))
            raise DataError(f"upsert needs {names} to be unique, but the new rows repeat {row}")
        if self.commit.find(self.name):
            self.flush()
            for i, (_, given) in enumerate(self._given):
                places = self._places(frames[i], stems, names)
                known = places.is_not_null()
                values = {
                    c.name: frames[i][c.stem].filter(known)
                    for c in schema.columns
                    if c.stem in given
                }
                (edits := Edits()).add(places.drop_nulls().to_numpy(), pl.DataFrame(values))
                update_places(self.commit, self.name, edits)
                frames[i] = frames[i].filter(~known)
        for frame in frames:
            TableWriter.add_stored(self, frame)
        self.flush()

    def _places(self, rows: pl.DataFrame, stems: list[str], names: str) -> pl.Series:
        """Those of the stored rows that match, or NULL."""
        table = PlacedTable(self.commit.table(self.name))
        schema, partitions = table.schema, partitions_of(table.segments())
        if schema.time_stem in stems and rows.height:
            present = by_partition(rows, schema)
            partitions = [each for each in partitions if each[0].partition in present]
        columns = [PLACE, *(column for column in schema.columns if column.stem in stems)]
        size = COPIES * 8 * len(columns) * sum(s.rows for each in partitions for s in each)
        afford_peak(
            size,
            f"matching the rows of {self.name!r}",
            "match by the time too, in fewer partitions",
        )
        stored = table.frame(
            (p for each in partitions for p in table.select(each, Selection())), columns
        )
        if stored.select(stems).is_duplicated().any():
            raise DataError(
                f"upsert needs {names} to be unique, but the rows of {self.name!r} repeat them"
            )
        return rows.select(stems).join(
            stored, stems, "left", nulls_equal=True, maintain_order="left"
        )[PLACE.stem]


_WRITERS: dict[Mode, type[TableWriter]] = {
    "replace_partitions": _ReplacingPartitions,
    "replace": _ReplacingTimes,
    "upsert": _Upserting,
}
