"""The methods of a `Table` that change it. They import late, so that a query starts sooner."""

import datetime as dt
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from typing import Any

import polars as pl

from ..engine.errors import OptionError
from ..partitions.commit import Commit
from ..partitions.pieces import LATEST
from ..partitions.selections import many, of_keys, of_times, partition_number
from ..partitions.times import first_tick_from

KeysGiven = Iterable[Any] | str | int | None


class TableChanges:
    def __init__(self, commit: Callable[[str], AbstractContextManager[Commit]], name: str) -> None:
        self._commit, self.name = commit, name

    def delete(self, *, start: Any = None, end: Any = None, keys: KeysGiven = None) -> int:
        """Delete the rows that `read` would give, and return how many."""
        from ..partitions import changes

        if start is None and end is None and keys is None:
            raise OptionError(
                "delete needs start, end or keys. For every row, write DELETE FROM in SQL"
            )
        with self._commit("delete") as commit:
            schema = commit.table(self.name).schema
            return changes.delete_selected(
                commit, self.name, of_keys(schema, keys) & of_times(schema, start, end)
            )

    def delete_partitions(
        self, partitions: Iterable[dt.date | str | int] | dt.date | str | int
    ) -> int:
        """Delete some of `partitions`, and return how many rows they held."""
        with self._commit("delete") as commit:
            table = commit.table(self.name)
            numbers = {partition_number(table, each, exact=True) for each in many(partitions)}
            segments = [segment for number in numbers for segment in table.segments(number, number)]
            commit.retire(table.schema, segments)
        return sum(segment.rows for segment in segments)

    def add_column(self, name: str, dtype: Any) -> None:
        """Add a column of a Polars type, which is NULL in the rows so far."""
        from ..partitions import definitions

        with self._commit("alter") as commit:
            definitions.add_column(commit, self.name, name, dtype)

    def drop_column(self, name: str) -> None:
        """Remove a column. Its files go with `compact` and `vacuum`."""
        from ..partitions import definitions

        with self._commit("alter") as commit:
            definitions.drop_column(commit, self.name, name)

    def rename_column(self, old: str, new: str) -> None:
        """Give a column another name."""
        from ..partitions import definitions

        with self._commit("alter") as commit:
            definitions.rename_column(commit, self.name, old, new)

    def compact(self) -> None:
        """Merge each partition's appends into one file a column, without dropped columns."""
        from ..partitions import upkeep

        with self._commit("compact") as commit:
            upkeep.compact(commit, self.name)

    def compress(self, before: dt.date | str | None = None) -> None:
        """Compress the partitions that start before a date, or all. They are slower to read."""
        from ..partitions import upkeep

        with self._commit("compress") as commit:
            if before is not None and not commit.table(self.name).schema.period:
                raise OptionError(f"table {self.name!r} has no partitions: leave out before")
            upkeep.compress(
                commit,
                self.name,
                LATEST if before is None else first_tick_from(before, pl.Date(), "before"),
            )
