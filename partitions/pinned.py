"""A snapshot as plain records, for a worker on another machine.

SQLite's log works only within one machine, so workers never open the catalog. They get these
records and map the column files, which stay for as long as the caller holds its snapshot.
"""

import os
import zlib
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..engine.errors import ClusterError
from .catalog import FILE_NAME
from .files import ColumnFiles
from .keys import Keys
from .pieces import EARLIEST, LATEST, Selection
from .reader import StoredTable
from .schema import Schema
from .segments import Segment
from .snapshot import Snapshot

_WITNESSED_FILES, _WITNESSED_BYTES = 8, 16 * 1024
_partition = attrgetter("partition")
_files: dict[str, ColumnFiles] = {}


class Share(NamedTuple):
    """Of a table: the partitions numbered `first` to `last`, and some keys as text, or all."""

    first: int = EARLIEST
    last: int = LATEST
    keys: frozenset[str | None] | None = None


def pin(snapshot: Snapshot, tables: Iterable[str] | Mapping[str, Selection]) -> "Pinned":
    """Those tables, and every view. Hold the snapshot until the last task has ended.

    A table's selection leaves out partitions that it cannot need, but filters no rows.
    """
    selections = tables if isinstance(tables, Mapping) else dict.fromkeys(tables, Selection())
    pinned, witnesses, files = {}, {}, snapshot.files
    for name, selection in selections.items():
        table = snapshot.table(name)
        # Copies, which lack what has been cached on them.
        schema = replace(table.schema)
        segments = list(map(replace, table.candidates(selection)))
        pinned[schema.name] = _Table(schema, table.keys.texts, segments, None)
        stored = (segment for segment in segments if segment.inline is None)
        if last := max(stored, key=attrgetter("id"), default=None):
            for path in files.paths(schema, last.partition, last.id, last.files)[:_WITNESSED_FILES]:
                if (found := _fingerprint(path)) is not None:
                    witnesses[path] = found
    records = snapshot.records
    timezone, version = records.setting("timezone") or "UTC", records.latest_version()
    return Pinned(str(files.root), timezone, version, snapshot.views, pinned, witnesses)


class _Table(NamedTuple):
    schema: Schema
    texts: tuple[str | None, ...]
    segments: list[Segment]
    allowed: frozenset[str | None] | None

    def between(self, first: int, last: int) -> list[Segment]:
        start = bisect_left(self.segments, first, key=_partition)
        return self.segments[start : bisect_right(self.segments, last, key=_partition)]

    def only(self, share: Share) -> "_Table":
        allowed = (Selection(self.allowed) & Selection(share.keys)).keys
        return self._replace(segments=self.between(share.first, share.last), allowed=allowed)


@dataclass(frozen=True, eq=False)
class Pinned:
    """Share one among tasks that each take `only` their part, or send each task its part."""

    root: str
    timezone: str
    version: int
    views: dict[str, str]
    tables: dict[str, _Table]
    # Fingerprints of the newest files, by which a worker knows that it sees the same data set.
    witnesses: dict[str, int]

    def only(self, shares: Mapping[str, Share]) -> "Pinned":
        """With those tables cut down, as if they had no other rows. The others stay whole."""
        wanted = {name.lower(): share for name, share in shares.items()}
        tables = {
            name: table.only(wanted[name.lower()]) if name.lower() in wanted else table
            for name, table in self.tables.items()
        }
        return replace(self, tables=tables)

    def snapshot(self) -> Snapshot:
        """On a worker."""
        check_folder(self.root)
        for path, expected in self.witnesses.items():
            if _fingerprint(path) != expected:
                raise ClusterError(
                    f"a worker sees another data set at {self.root}: {path} is missing or differs"
                )
        # Each task brings its own records, and so would never find an earlier one's bundles.
        files = ColumnFiles(Path(self.root), bundles=False)
        return _Snapshot(self, _files.setdefault(self.root, files))


def check_folder(root: str) -> None:
    if not os.path.isfile(os.path.join(root, FILE_NAME)):
        raise ClusterError(
            f"a worker cannot see the data set at {root}: it must be on a shared file system, "
            "at the same path on every machine"
        )


def forget_files() -> None:
    """Unmap what tasks have read."""
    _files.clear()


def _fingerprint(path: str) -> int | None:
    with suppress(OSError), open(path, "rb", buffering=0) as file:
        file.seek(max(os.fstat(file.fileno()).st_size - _WITNESSED_BYTES, 0))
        return zlib.crc32(file.read())


class _Records:
    """As much of `Records` as reading needs."""

    def __init__(self, pinned: Pinned) -> None:
        self._pinned = pinned
        self.by_id = {table.schema.id: table for table in pinned.tables.values()}

    def latest_version(self) -> int:
        return self._pinned.version

    def views(self) -> dict[str, str]:
        return self._pinned.views

    def table_ids(self) -> dict[str, int]:
        return {name: table.schema.id for name, table in self._pinned.tables.items()}

    def segments(self, table_id: int, first: int, last: int) -> list[Segment]:
        return self.by_id[table_id].between(first, last)

    def partition_rows(self, table_id: int) -> dict[int, int]:
        rows = Counter[int]()
        for segment in self.by_id[table_id].segments:
            rows[segment.partition] += segment.rows
        return dict(rows)

    def estimated_rows(self, table_id: int) -> int:
        return sum(segment.rows for segment in self.by_id[table_id].segments)


class _Snapshot(Snapshot):
    def __init__(self, pinned: Pinned, files: ColumnFiles) -> None:
        records: Any = _Records(pinned)
        super().__init__(records, files, {})
        for id, table in records.by_id.items():
            if table.allowed is None or table.schema.key is None:
                self._tables[id] = StoredTable(table.schema, Keys(table.texts), records, files)
            else:
                keys = _SomeKeys(table.texts, table.allowed)
                self._tables[id] = _OfSomeKeys(table.schema, keys, records, files)

    def at(self, version: Any) -> Snapshot:
        raise ClusterError("a worker sees only the version that it was sent")


class _SomeKeys(Keys):
    def __init__(self, texts: tuple[str | None, ...], allowed: frozenset[str | None]) -> None:
        super().__init__(texts)
        self._allowed = allowed

    def marked(self, texts: Iterable[str | None] | None) -> np.ndarray | None:
        return super().marked(self._allowed if texts is None else self._allowed & set(texts))


class _OfSomeKeys(StoredTable):
    @cached_property
    def _marks(self) -> Any:
        return self.keys.marked(None)

    def _allowed(self, wanted: np.ndarray | None) -> np.ndarray | None:
        return self._marks if wanted is None else self._marks & wanted[: len(self.keys)]
