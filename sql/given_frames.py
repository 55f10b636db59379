"""A caller's data frame as a table. A plan can keep that, and run on another frame of its kind."""

from typing import Any, NamedTuple
from weakref import WeakSet

import polars as pl

from ..partitions.memory_tables import MemoryTable, schema_of
from ..partitions.schema import Column, Schema
from ..partitions.sources import as_frame


class _Kind(NamedTuple):
    """All that a lasting plan knows of a frame."""

    names: list[str]
    dtypes: list[pl.DataType]
    # The number of rows decides only which way is quicker.
    bits_of_height: int


def _kind_of(frame: pl.DataFrame) -> _Kind:
    return _Kind(frame.columns, frame.dtypes, frame.height.bit_length())


class GivenFrame:
    """It is converted only if its name turns out to mean a table."""

    def __init__(self, data: Any) -> None:
        self._data = data
        self._frame: pl.DataFrame | None = None
        self._kind: _Kind | None = None
        self.tables = WeakSet["FrameTable"]()
        # Set by a step that remembers something of the rows from run to run.
        self.is_remembered = False

    def table(self, name: str) -> "FrameTable":
        def schema() -> Schema:
            return schema_of(name, self._converted().schema)

        return FrameTable(self, MemoryTable(schema, self._converted, is_given=True))

    def _converted(self) -> pl.DataFrame:
        if self._frame is None:
            frame = as_frame(self._data, None)
            self._frame, self._kind = frame, _kind_of(frame)
        return self._frame

    @property
    def has_shown_rows(self) -> bool:
        """Whether a plan that has just been made may rest on more than its kind."""
        return self.is_remembered or any(table.was_read for table in self.tables)

    def take_rows_of(self, other: "GivenFrame") -> bool:
        """Whether it could, which is if a plan would not tell them apart."""
        if self._kind is None:
            self._data = other._data
        elif isinstance(other._data, pl.DataFrame) and _kind_of(other._data) == self._kind:
            self._frame = other._data.clone()
        elif _kind_of(other._converted()) == self._kind:
            self._frame = other._converted()
        else:
            return False
        return True

    def drop_rows(self) -> None:
        self._data = self._frame = None
        for table in list(self.tables):
            table.drop_rows()


class FrameTable(MemoryTable):
    """The rows of a `GivenFrame`, in its own order or in another."""

    def __init__(self, given: GivenFrame, table: MemoryTable) -> None:
        """`table` is asked only for its schema and its frame, so it holds no rows."""
        self.given, self._table = given, table
        self._start_afresh()
        given.tables.add(self)

    def _start_afresh(self) -> None:
        table = self._table
        super().__init__(lambda: table.schema, table.as_given, table.is_given)
        self._of_its_kind = {*vars(self), "_of_its_kind", "schema", "rows"}

    @property
    def was_read(self) -> bool:
        """A table keeps all that it has worked out from its rows."""
        return not self._of_its_kind.issuperset(vars(self))

    def drop_rows(self) -> None:
        self.__dict__ = {"given": self.given, "_table": self._table}
        self._start_afresh()

    def sorted_by(self, key: Column | None, time: Column, needs_times: bool) -> MemoryTable:
        return FrameTable(self.given, super().sorted_by(key, time, needs_times))
