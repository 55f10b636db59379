"""Sorting staged rows into segments on a cluster's workers. The caller moves them into place."""

from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from ..engine.limits import room
from ..engine.workers import TASKS_A_THREAD, Workers
from .pieces import Selection
from .pinned import Pinned, pin
from .schema import Schema
from .segments import Segment
from .sorting import by_partition
from .staging import Part, Staging, new_file, staged_rows, writing_in
from .syncing import sync_all
from .times import period_starts
from .writer import COPIES, TableWriter, in_schema, largest_pending, written_segment


class _Target(NamedTuple):
    """A segment to write."""

    id: int
    partition: int
    absorbed: list[Segment]
    has_files: bool


class _Task(NamedTuple):
    """No two of its targets are in one partition."""

    targets: list[_Target]
    # A file, a start and a stop, in order of arrival.
    slices: list[tuple[str, int, int]]


def write_staged(workers: Workers, writer: TableWriter, staging: Staging) -> None:
    writer.layout = replace(writer.layout, partition=writer.layout.partition or staging.period())
    writer.flush()
    if not staging.parts or writer.schema is None:
        return
    (memory,) = workers.map(_room, [None])
    slices = _slices(staging.parts, writer.schema, largest_pending(memory))
    writer.clear(slices["partition"].unique())
    commit, table = writer.commit, writer.commit.table(writer.name)
    most = min(slices["size"].sum() / (TASKS_A_THREAD * workers.threads), largest_pending(memory))
    tasks = _tasks(writer, staging.parts, slices, float(most), memory)
    # Tasks bring the segments that they merge with.
    pinned, written = pin(commit, {writer.name: Selection(spans=())}), []
    pinned.tables[table.schema.name].segments.clear()
    given = pinned, writer.name, staging.folder
    with closing(workers.map(_write, tasks, *given, job="writing")) as outcomes:
        for segments, files in outcomes:
            written += segments
            for path, source in files.items():
                commit.adopt_file(path, source)
    writer.add_segments(table, written)


def _room(_: None) -> int:
    return room()


def _slices(parts: list[Part], schema: Schema, largest: float) -> pl.DataFrame:
    """Each part's rows in each partition, and which of that partition's new segments they join."""
    days = np.concatenate([part.days for part in parts])
    runs = pl.DataFrame(
        {
            "partition": period_starts(days, schema.period) if schema.period else days,
            "part": np.repeat(np.arange(len(parts)), [len(part.days) for part in parts]),
            "start": np.concatenate([part.bounds[:-1] for part in parts], dtype=np.int64),
            "stop": np.concatenate([part.bounds[1:] for part in parts], dtype=np.int64),
        }
    )
    row_sizes = pl.Series([sum(each.size for each in part.extents) / part.rows for part in parts])
    size = pl.col("size")
    return (
        _joined(runs, "partition")
        .with_columns(rows=pl.col("stop") - pl.col("start"))
        .with_columns(size=pl.col("rows") * pl.lit(row_sizes).gather(pl.col("part")))
        .with_columns(turn=(size.cum_sum() - size).over("partition") // largest)
    )


def _joined(slices: pl.DataFrame, by: str) -> pl.DataFrame:
    ends = pl.col("start").min(), pl.col("stop").max()
    return slices.group_by(by, "part").agg(ends).sort(by, "part")


def _tasks(
    writer: TableWriter, parts: list[Part], slices: pl.DataFrame, most: float, memory: int
) -> list[_Task]:
    commit, table = writer.commit, writer.commit.table(writer.name)
    segments = slices.group_by("partition", "turn", maintain_order=True).agg(
        pl.col("rows", "size").sum(), pl.len()
    )
    tasks, held, owners = list[_Task](), 0.0, []
    for id, (partition, turn, rows, size, count) in enumerate(
        segments.iter_rows(), commit.records.next_segment_id()
    ):
        if turn or not tasks or held + size > most:
            tasks.append(_Task([], []))
            held = 0.0
        given = table, partition, rows, partial(float, size), memory // COPIES
        older = ([], True) if turn else writer.absorb(*given)
        tasks[-1].targets.append(_Target(id, partition, *older))
        held += size
        owners += [len(tasks) - 1] * count
    owned = _joined(slices.with_columns(task=pl.Series(owners)), "task")
    for task, part, start, stop in owned.iter_rows():
        tasks[task].slices.append((parts[part].path, start, stop))
    return tasks


def _write(
    task: _Task, pinned: Pinned, name: str, folder: Path
) -> tuple[list[tuple[Segment, list[str | None]]], dict[str, str]]:
    """The segments with their keys, and for each of their files where it is meanwhile."""
    files: dict[str, str] = {}

    def write_file(path: str, content: pa.Buffer) -> None:
        files[path] = new_file(folder)
        Path(files[path]).write_bytes(content)

    with writing_in(folder):
        snapshot = pinned.snapshot()
        table = snapshot.table(name)
        rows = pl.concat(in_schema(staged_rows(*each), table.schema) for each in task.slices)
        frames = by_partition(rows, table.schema)
        write = partial(written_segment, write_file, snapshot.files, table)
        written = [
            write(id, number, frames[number], absorbed, has_files)
            for id, number, absorbed, has_files in task.targets
        ]
        sync_all(list(files.values()))
    return written, files
