"""Declaring aggregates that take whole columns, with their rows in any order."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import Any, get_args

import numpy as np
import polars as pl

from .arrays import as_numbers
from .documents import Documents
from .errors import DataError, OptionError
from .features import Features
from .labels import Labels
from .reductions import Mergeable
from .registry import Function, positional, users_signature

Column = np.ndarray | Labels | Features | Documents


class Gathering(Function):
    """An aggregate that gathers its rows. `kinds` has the type of `Column` for each argument."""

    form = "unordered"
    kinds: Sequence[type]
    # If so, it takes two `Labels`, and SQL adds a column of how many rows each pair stands for.
    counts_repeats = False
    # Whether `mergeable` ever gives a state.
    can_merge = False
    # Whether `Vectors` can stand for its `Features`.
    takes_sparse = False
    # How many times the rows are in memory at once, and the further words that work on each takes.
    copies, spare_words = 3, 2
    advice = "use fewer rows or columns, or raise memory_limit"

    def bytes_per_row(self, width: Any) -> Any:
        return 8 * (self.copies * width + self.spare_words)

    def takes_passes(self, options: dict[str, Any]) -> bool:
        return False

    def by_passes(
        self, read: Callable[[int, int], Sequence[Column]], rows: int, options: dict[str, Any]
    ) -> Any:
        """The value of one group, whose rows between two places `read` gives."""
        raise NotImplementedError

    def of_groups(
        self, columns: Sequence[Column], offsets: np.ndarray, options: dict[str, Any]
    ) -> list[Any]:
        """A value for each group, or None."""
        raise NotImplementedError

    def mergeable(
        self, features: Features, is_weighted: bool, options: dict[str, Any]
    ) -> Mergeable | None:
        """A state that serves instead, when the features are these numbers. They have no rows."""
        return None

    def users_columns(self, given: Sequence[Any]) -> tuple[list[Column], int]:
        """The arguments of a call in Python, and their length."""
        columns = list(map(self._column, given, self.arguments, self.kinds))
        lengths = [len(x if isinstance(x, np.ndarray) else x[0]) for x in columns]
        if len(set(lengths)) > 1:
            raise DataError(f"{self.name}: the columns differ in length: {lengths}")
        return columns, lengths[0]

    def _column(self, data: Any, argument: str, kind: Any) -> Column:
        what = f"{self.name}: {argument}"
        if kind is Features:
            return Features.of(data)
        return kind.of(data, what) if kind in (Labels, Documents) else as_numbers(data, what)

    @staticmethod
    def each_group(
        compute: Callable[..., Any], columns: Sequence[Column], offsets: np.ndarray
    ) -> list[Any]:
        """`compute` of each group's columns, or None for a group without rows."""

        def part(column: Column, rows: slice) -> Column:
            if isinstance(column, Features):
                return column._replace(values=column.values[rows])
            return column[rows] if isinstance(column, np.ndarray) else column.take(rows)

        return [
            compute(*(part(x, slice(start, stop)) for x in columns)) if start < stop else None
            for start, stop in pairwise(offsets.tolist())
        ]


class ColumnFunction(Gathering):
    """`compute` takes one group's columns, and gives its value, or None if that is undefined.

    An argument is doubles (`np.ndarray`), `Labels` or, if it is the first, `Features` that are
    numbers. One with a default may be left out. `returns` is a kind as `results.arrow_type` takes
    it: for a list of structs, give a data frame, and for a struct, a dict.
    """

    def __init__(self, compute: Callable[..., Any], returns: Any, undefined: str) -> None:
        hints, optional = positional(compute)
        super().__init__(compute.__name__, hints, compute, optional)
        self.compute, self.returns, self._undefined = compute, returns, undefined
        self.kinds = [(get_args(hint) or [hint])[0] for hint in hints.values()]
        self.__signature__ = users_signature(compute, _python_type(returns))

    def __call__(self, *columns: Any, **named: Any) -> Any:
        options = {name: named.pop(name) for name in list(named) if name not in self.arguments}
        options = self.options.checked(options)
        if named or not len(self.required) <= len(columns) <= len(self.arguments):
            try:
                columns = self.__signature__.bind(*columns, **named, **options).args
            except TypeError:
                takes = ", ".join(self.arguments)
                raise OptionError(f"{self.name} takes {takes}, and then options by name") from None
        converted, rows = self.users_columns(columns)
        (result,) = self.of_groups(converted, np.array([0, rows]), options)
        if result is None:
            raise DataError(f"{self.name} is undefined: {self._undefined or 'there are no rows'}")
        return result

    def of_groups(
        self, columns: Sequence[Column], offsets: np.ndarray, options: dict[str, Any]
    ) -> list[Any]:
        if isinstance(columns[0], Features):
            columns[0].numbers(self.name)
        return self.each_group(partial(self.compute, **options), columns, offsets)


def _python_type(returns: Any) -> Any:
    if isinstance(returns, list):
        return pl.DataFrame if isinstance(returns[0], dict) else Any
    return returns if returns in (int, float, str) else Any


def column_function(
    returns: Any, undefined: str = ""
) -> Callable[[Callable[..., Any]], ColumnFunction]:
    """Declare a `ColumnFunction`. `undefined` says which groups have no result."""
    return lambda compute: ColumnFunction(compute, returns, undefined)
