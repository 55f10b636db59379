"""Rows of features: from users' tables to the matrix that a fit sees."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from ..arrays import Groups, as_numbers, read_only
from ..errors import DataError
from ..jit import kernel
from .chance import mixed

# Sums of squares must not overflow.
_LARGEST = 1e140


def named_columns(table: Any) -> dict[str, Any] | None:
    """The columns of a data frame or a dict, or None if `table` does not name them."""
    if isinstance(table, pl.Series) and table.dtype == pl.Struct:
        table = table.struct.unnest()
    if isinstance(table, Mapping):
        return {str(name): column for name, column in table.items()}
    names = list(getattr(table, "column_names", getattr(table, "columns", [])))
    if not names or not all(isinstance(name, str) for name in names):
        return None
    return {name: table[name] for name in names}


def feature_matrix(table: Any, names: Sequence[str] | None) -> np.ndarray:
    """A row per observation. If both `table` and the model name features, they match by name."""
    columns = named_columns(table)
    if columns is None:
        if isinstance(table, pl.Series) and table.dtype.is_nested():
            table = table.to_list()
        return as_numbers(table, "the features", dimensions=2)
    present = list(columns)
    chosen = present if names is None else [present[i] for i in positions(names, present)]
    arrays = [as_numbers(columns[name], f"feature {name!r}") for name in chosen]
    if len({len(array) for array in arrays}) != 1:
        raise DataError("the features must be one or more columns of equal length")
    return np.column_stack(arrays)


def positions(wanted: Sequence[str], present: Sequence[str]) -> list[int]:
    """Where each wanted feature is. As in SQL, letter case matters only if it has to."""
    where = {name.lower(): i for i, name in enumerate(present)}
    where.update({name: i for i, name in enumerate(present)})
    found = [where.get(name, where.get(name.lower(), -1)) for name in wanted]
    if -1 in found:
        missing = wanted[found.index(-1)]
        raise DataError(f"the model needs the feature {missing!r}, which is not among {present}")
    return found


def check_width(needed: int, given: int) -> None:
    if needed != given:
        raise DataError(f"the model needs {needed} features, not {given}")


def complete_rows(rows: Groups, names: Sequence[str]) -> Groups:
    """The rows with no NULL. An infinity in them is an error that names its column."""
    offsets = np.empty_like(rows.offsets)
    keep = np.empty(len(rows.values), np.bool_)
    infinite = _mark_complete(read_only(rows.values), rows.offsets, keep, offsets)
    if infinite >= 0:
        raise DataError(f"{names[infinite]} holds an infinite value, or one beyond {_LARGEST:g}")
    return Groups(
        read_only(rows.values if offsets[-1] == len(keep) else rows.values[keep]), offsets
    )


def in_content_order(rows: Groups) -> Groups:
    """Each group's rows in an order that their values alone decide.

    DuckDB's threads deliver rows in any order, which must not change what a seed draws.
    """
    hashes = np.empty(len(rows.values), np.uint64)
    _hash_rows(rows.values.view(np.uint64), hashes)
    order = [Groups(hashes, rows.offsets).member(group).argsort() for group in range(rows.size)]
    index = np.concatenate(order) + np.repeat(rows.offsets[:-1], np.diff(rows.offsets))
    return Groups(read_only(rows.values.take(index, axis=0)), rows.offsets)


@kernel
def _mark_complete(rows: np.ndarray, offsets: np.ndarray, keep: np.ndarray, out: np.ndarray) -> int:
    kept = out[0] = 0
    for group in range(len(offsets) - 1):
        for row in range(offsets[group], offsets[group + 1]):
            complete, infinite = True, -1
            for column in range(rows.shape[1]):
                if not abs(rows[row, column]) < _LARGEST:
                    complete &= rows[row, column] == rows[row, column]
                    infinite = column
            if complete and infinite >= 0:
                return infinite
            keep[row] = complete
            kept += complete
        out[group + 1] = kept
    return -1


@kernel
def _hash_rows(bits: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(out)):
        state = np.uint64(0)
        for column in range(bits.shape[1]):
            state = mixed(state + bits[row, column])
        out[row] = state
