"""The methods of a `Database` that change it."""

import dataclasses
import datetime as dt
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, Literal, Never

from ..engine.errors import OptionError, suggest
from ..engine.progress import working
from ..partitions.ingest import Paths, ReadOptions, find_files
from ..partitions.mode_names import Mode
from ..partitions.times import Period
from .opened import Opened

# What only changes the store is imported where it is used, so that a query starts sooner.
if TYPE_CHECKING:
    from ..partitions.loading import Loaded


class DatabaseChanges(Opened):
    def write(
        self,
        table: str,
        frame: Any,
        *,
        time: str | None = None,
        by: str | None = None,
        partition: Period | Literal["none"] | None = None,
        timezone: str | None = None,
        mode: Mode = "append",
        start: Any = None,
        end: Any = None,
        match: Sequence[str] | str | None = None,
        batch_id: str | int | None = None,
    ) -> int:
        """Store the rows of a Polars, pandas or Arrow frame or a dict of arrays, in one commit.

        An iterator of frames, an Arrow reader or a LazyFrame is written a part at a time.

        The first write settles the table's `time` column, its key (`by`) and its `partition`,
        which is otherwise chosen from how dense the rows are. `timezone` names the zone of
        times that have none. Returns the number of rows, or 0 if the table has had this `batch_id`.

        Besides "append", `mode` can be "replace_partitions" (those that the rows lie in), "replace"
        (from `start` up to `end`), "overwrite" (the table) or "upsert" (by the `match` columns).
        """
        from ..partitions.frames import Layout
        from ..partitions.modes import Writing

        layout, how = (
            Layout(time, by, partition, timezone),
            Writing(mode, start, end, match, batch_id),
        )
        with self._commit(mode) as commit:
            if how.is_done(commit, table):
                return 0
            with how.writer(commit, table, layout) as writer:
                writer.add_all(frame)
        return writer.rows

    def load(
        self,
        table: str,
        paths: Paths,
        *,
        time: str | None = None,
        by: str | None = None,
        partition: Period | Literal["none"] | None = None,
        timezone: str | None = None,
        mode: Mode | None = None,
        start: Any = None,
        end: Any = None,
        match: Sequence[str] | str | None = None,
        batch_id: str | int | None = None,
        date_format: str | None = None,
        decimal: str | None = None,
        separator: str | None = None,
        encoding: str | None = None,
        missing: str | None = None,
        text_columns: str | None = None,
        columns: str | None = None,
        header: str | None = None,
        footer: str | None = None,
        key_from_name: str | None = None,
        epoch: str | None = None,
        combine: str | None = None,
        date: str | None = None,
        order: str | None = None,
        **unknown: Never,
    ) -> "Loaded":
        """Like `write`, for files named by paths, globs or folders. It gives a report.

        A file whose content the table already has is skipped, and one that has changed needs a
        `mode`. The options from `date_format` on settle what a file leaves open, and the error
        that needs one names it.
        """
        from ..partitions.frames import Layout
        from ..partitions.loading import Known, load_files, warn_of_skipped
        from ..partitions.modes import Writing

        known = [field.name for field in dataclasses.fields(ReadOptions)]
        options = {name: value for name, value in locals().items() if name in known}
        for name in unknown:
            hint = suggest(name, [*known, "time", "by", "partition", "timezone", "mode"])
            raise OptionError(f"load has no option {name!r}. {hint}")
        layout, reading = Layout(time, by, partition, timezone), ReadOptions(**options)
        how, files = Writing(mode or "append", start, end, match, batch_id), find_files(paths)
        known_files = Known.ADD_CHANGED if mode else Known.REFUSE_CHANGED
        with self._commit("load") as commit, working("load"):
            report = load_files(commit, table, files, layout, how, reading, known=known_files)
        warn_of_skipped(report)
        return report

    def transaction(self) -> AbstractContextManager[None]:
        """Make one commit of this thread's writes and statements, or none if the block fails."""
        return self._writable().transaction()

    def drop(self, table: str) -> None:
        """Remove a table. Versions that are kept still have it."""
        with self._commit("drop") as commit:
            commit.drop(commit.table(table))

    def rename(self, table: str, name: str) -> None:
        """Give a table another name."""
        from ..partitions import definitions

        with self._commit("alter") as commit:
            definitions.rename_table(commit, table, name)

    def restore(self, version: int | dt.datetime, table: str | None = None) -> None:
        """Make a new version in which one table, or everything, is as it was then."""
        from ..partitions import definitions

        with self._commit("restore") as commit:
            definitions.restore(commit, version, table)

    def vacuum(self, keep: int = 1) -> None:
        """Forget all but the last `keep` versions, and delete the files that no reader needs."""
        if not isinstance(keep, int) or keep < 1:
            raise OptionError(f"keep must be a number of versions from 1 up, not {keep!r}")
        self._writable().vacuum(keep)
