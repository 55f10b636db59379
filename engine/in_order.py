"""Declaring aggregates and window functions that take whole columns of any kind, in order."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import polars as pl

from .column_functions import Column, Gathering


class InOrder(Gathering):
    """A gathering aggregate whose rows come in the order of its ORDER BY, if it has one."""

    form = "ordered"
    _clauses = " ORDER BY time"

    def needs_order(self, options: dict[str, Any]) -> bool:
        return True

    def settled(self, options: dict[str, Any], given: int) -> Self:
        """With the `kinds` and `returns` of a call that has those options and so many arguments."""
        return self

    def _with(self, kinds: Sequence[type], returns: Any) -> Self:
        settled = object.__new__(type(self))
        vars(settled).update(vars(self), kinds=kinds, returns=returns)
        return settled


class PerRow(InOrder):
    """A window function that takes whole partitions. `returns` is the kind of one row's value."""

    _clauses, _after = "", " OVER (PARTITION BY key ORDER BY time)"

    def of_rows(
        self, columns: Sequence[Column], offsets: np.ndarray, options: dict[str, Any]
    ) -> pl.Series:
        """A value for each row of all the groups."""
        raise NotImplementedError
