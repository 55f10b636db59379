"""A table's definition: its columns, and which of them order and partition its rows."""

from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import polars as pl
import pyarrow as pa

from ..engine.arrays import to_arrow
from ..engine.errors import NotFoundError, suggest
from .names import trusted_stem
from .times import Period


@dataclass(frozen=True)
class Column:
    name: str
    # Its files' name, which also identifies it in segments.
    stem: str
    dtype: pl.DataType

    def __hash__(self) -> int:
        return hash(self.stem)

    @cached_property
    def arrow_type(self) -> pa.DataType:
        return arrow_type(self.dtype)


@cache
def arrow_type(dtype: pl.DataType) -> pa.DataType:
    return to_arrow(pl.Series(dtype=dtype)).type


@dataclass(frozen=True)
class Schema:
    id: int
    name: str
    folder: str
    columns: tuple[Column, ...]
    time_stem: str | None
    key_stem: str | None
    period: Period | None

    @cached_property
    def time(self) -> Column | None:
        return next((column for column in self.columns if column.stem == self.time_stem), None)

    @cached_property
    def key(self) -> Column | None:
        return next((column for column in self.columns if column.stem == self.key_stem), None)

    @cached_property
    def dtypes(self) -> pl.Schema:
        return pl.Schema({column.name: column.dtype for column in self.columns})

    @cached_property
    def names_and_dtypes(self) -> tuple[list[str], list[pl.DataType]]:
        return self.dtypes.names(), self.dtypes.dtypes()

    @cached_property
    def _by_lower_name(self) -> dict[str, Column]:
        return {column.name.lower(): column for column in self.columns}

    def renamed(self, name: str) -> "Schema":
        return replace(self, name=name)

    def find(self, name: str) -> Column | None:
        """As in SQL, letter case does not matter."""
        return self._by_lower_name.get(str(name).lower())

    def column(self, name: str) -> Column:
        if column := self.find(name):
            return column
        hint = suggest(name, self.dtypes)
        raise NotFoundError(f"table {self.name!r} has no column {name!r}. {hint}")


def encode_columns(columns: tuple[Column, ...]) -> bytes:
    fields = [pa.field(c.name, c.arrow_type, metadata={"file": c.stem}) for c in columns]
    return pa.schema(fields).serialize().to_pybytes()


def decode_columns(blob: bytes) -> tuple[Column, ...]:
    fields: Any = pa.ipc.read_schema(pa.py_buffer(blob))
    dtypes = pl.Schema(fields).dtypes()
    return tuple(
        Column(field.name, trusted_stem(field.metadata[b"file"].decode()), dtype)
        for field, dtype in zip(fields, dtypes, strict=True)
    )
