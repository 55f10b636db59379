"""Work on a data set that changes no row: merging, compressing, checking and measuring."""

import polars as pl

from ..engine.errors import StoreError
from ..engine.limits import afford_peak
from ..engine.parallel import parallel_map, shared_map
from .commit import Commit
from .compression import compressed
from .pieces import LATEST
from .reader import StoredTable
from .schema import Schema
from .segments import FileRecord, Segment, partitions_of
from .snapshot import Snapshot
from .times import date_of
from .writer import COPIES, TableWriter, size_when_read


def compact(commit: Commit, name: str, before: int = LATEST) -> None:
    """Make one segment, with files of today's columns alone, of each partition before a day."""
    table = commit.table(name)
    stems = {column.stem for column in table.schema.columns}
    for segments in partitions_of(table.segments(last=before - 1)):
        if segments[1:] or segments[0].inline or segments[0].files.keys() - stems:
            job = f"merging a partition of {name!r}"
            afford_peak(COPIES * size_when_read(segments), job, "raise memory_limit")
            commit.retire(table.schema, segments, destroys=False)
            rows = table.in_order_of_arrival(segments)
            TableWriter(commit, name).write({segments[0].partition: rows})


def compress(commit: Commit, name: str, before: int) -> None:
    compact(commit, name, before)
    table = commit.table(name)
    schema, files = table.schema, commit.files
    plain = [segment for segment in table.segments(last=before - 1) if not segment.is_compressed]
    columns = {column.stem: column for column in schema.columns}

    def records_of(segment: Segment) -> dict[str, FileRecord]:
        def record_of(stem: str) -> FileRecord:
            array = files.as_written(schema, segment, stem, verify=True)
            content, record = compressed(columns[stem].name, array)
            path = files.path(schema, segment.partition, segment.id, stem, record.suffix)
            commit.write_file(path, content)
            return record

        stems = list(segment.files)
        return dict(zip(stems, shared_map(record_of, stems), strict=True))

    for segment, records in zip(plain, parallel_map(records_of, plain), strict=True):
        commit.records.replace_files(schema.id, segment, records)
        commit.changes(schema.name)


def problems(snapshot: Snapshot) -> list[str]:
    """What is damaged in the catalog, or in the files of any version that is kept."""
    records, files = snapshot.records, snapshot.files
    found = [
        f"the catalog is damaged: {text}"
        for (text,) in records.execute("PRAGMA integrity_check")
        if text != "ok"
    ]
    if found:
        return found
    segments = [
        (records.schema(table), records.segment(id)) for table, id in records.all_segments()
    ]

    def problem(job: tuple[Schema, Segment, str]) -> str | None:
        try:
            files.as_written(*job, verify=True)
        except StoreError as error:
            return str(error)
        return None

    found = parallel_map(problem, [(*each, stem) for each in segments for stem in each[1].files])
    for table in map(snapshot.table, snapshot.names):
        for segment in table.segments():
            try:
                table.check_runs(segment)
            except StoreError as error:
                found.append(str(error))
    return list(filter(None, found))


def sizes(table: StoredTable) -> pl.DataFrame:
    """A row for each partition."""
    rows = [
        (
            date_of(each[0].partition) if table.schema.period else None,
            sum(segment.rows for segment in each),
            len(each),
            sum(record.size for segment in each for record in segment.files.values()),
            all(segment.is_compressed for segment in each),
        )
        for each in partitions_of(table.segments())
    ]
    counts = dict.fromkeys(["rows", "segments", "bytes"], pl.Int64)
    return pl.DataFrame(
        rows, {"partition": pl.Date, **counts, "compressed": pl.Boolean}, orient="row"
    )
