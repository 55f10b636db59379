"""Changing a table's name and columns, and going back to an earlier version."""

from dataclasses import replace
from typing import Any

import polars as pl

from ..engine.errors import DataError, OptionError
from .commit import Commit
from .dtypes import stored_type
from .history import bring_back, kept_version
from .names import check_name, file_stem
from .schema import Column, Schema


def _check_new_column(schema: Schema, name: str) -> None:
    check_name(name, "column")
    if schema.find(name):
        raise DataError(f"table {schema.name!r} already has a column {name!r}")


def add_column(commit: Commit, table: str, name: str, dtype: Any) -> None:
    schema = commit.table(table).schema
    _check_new_column(schema, name)
    try:
        dtype = pl.Series(dtype=dtype).dtype
    except (TypeError, ValueError):
        raise OptionError(
            f"the type of column {name!r} must be one of Polars', not {dtype!r}"
        ) from None
    column = Column(
        name, file_stem(name, commit.records.stems_ever(schema.id)), stored_type(dtype, name)
    )
    commit.put_schema(replace(schema, columns=(*schema.columns, column)))


def drop_column(commit: Commit, table: str, name: str) -> None:
    schema = commit.table(table).schema
    column = schema.column(name)
    if column in (schema.time, schema.key) or len(schema.columns) == 1:
        role = "time" if column == schema.time else "key" if column == schema.key else "only column"
        raise DataError(
            f"column {column.name!r} is the {role} of {schema.name!r}, and cannot be dropped"
        )
    commit.put_schema(
        replace(schema, columns=tuple(c for c in schema.columns if c != column)), destroys=True
    )


def rename_column(commit: Commit, table: str, old: str, new: str) -> None:
    schema = commit.table(table).schema
    column = schema.column(old)
    if schema.find(new) != column:
        _check_new_column(schema, new)
    columns = tuple(replace(c, name=new) if c == column else c for c in schema.columns)
    commit.put_schema(replace(schema, columns=columns))


def rename_table(commit: Commit, old: str, new: str) -> None:
    """Its folders keep their names."""
    schema = commit.table(old).schema
    if str(new).lower() != schema.name.lower():
        commit.check_new_name(new)
    commit.changes(schema.name)
    commit.put_schema(schema.renamed(new))


def restore(commit: Commit, version: Any, table: str | None) -> None:
    version = kept_version(commit.records, version)
    old, table_id = commit.at(version), None
    names = [*commit.names, *commit.views, *old.names, *old.views]
    if table is not None:
        schema = old.table(table).schema
        table_id, names = schema.id, [schema.name]
        if (current := commit.find(table)) and current.schema.id != table_id:
            commit.drop(current)
        elif not current:
            commit.check_new_name(table)
        for name, id in commit.records.table_ids().items():
            if id == table_id and name.lower() != schema.name.lower():
                raise DataError(
                    f"table {schema.name!r} is now named {name!r}: rename it back first"
                )
    bring_back(commit.records, version, commit.version, table_id)
    for name in names:
        commit.changes(name, destroys=True)
