"""Declaring series functions whose results name places: a key, a time and a row."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl
import pyarrow as pa

from .arrays import Groups, as_series, from_arrow, offsets_of, read_only, time_column, to_arrow
from .errors import DataError, OptionError
from .labels import Labels
from .results import Like, Result, arrow_type, nested
from .series_functions import SeriesFunction
from .ticks.columns import array_of, doubles_of

# The kinds of a field that holds a time, and of one that holds a key.
TIME, KEY = Like("time"), Like("by")


class Keyed(NamedTuple):
    """Series end to end, as `Groups` has them. A group holds one, or one for each of its keys."""

    values: np.ndarray
    offsets: np.ndarray
    # Group `g` holds the series from `groups[g]` up to `groups[g + 1]`, in order of key.
    groups: np.ndarray
    times: np.ndarray | None = None
    # That of each series.
    keys: Labels | None = None

    @classmethod
    def whole(cls, x: Groups, times: np.ndarray | None) -> "Keyed":
        return cls(read_only(x.values), read_only(x.offsets), np.arange(x.size + 1), times)

    @classmethod
    def split(
        cls,
        x: Groups,
        times: np.ndarray | None,
        codes: np.ndarray,
        labels: Callable[[np.ndarray], Labels],
    ) -> "Keyed":
        """Rows of one code are one series. `labels` gives the keys that some codes stand for."""
        is_first = np.ones(len(codes) + 1, np.bool_)
        np.not_equal(codes[1:], codes[:-1], out=is_first[1:-1])
        is_first[x.offsets] = True
        runs = np.flatnonzero(is_first)
        return cls.of_runs(x, times, runs, labels(codes[runs[:-1]]))

    @classmethod
    def of_runs(
        cls, x: Groups, times: np.ndarray | None, runs: np.ndarray, keys: Labels
    ) -> "Keyed":
        """`runs` are the offsets of stretches within a group, and each has one of `keys`."""
        group = x.offsets.searchsorted(runs[:-1], "right")
        order = np.lexsort((keys.codes, group))
        lengths, ranks, values = np.diff(runs)[order], keys.codes[order], x.values
        placed = offsets_of(lengths)
        if (moves := runs[order] - placed[:-1]).any():
            rows = np.repeat(moves, lengths) + np.arange(len(values))
            values, times = values[rows], None if times is None else times[rows]
        firsts = np.flatnonzero(np.diff(ranks, prepend=-2) | np.diff(group, prepend=0))
        offsets = read_only(np.append(placed[firsts], len(values)))
        groups = offsets.searchsorted(x.offsets)
        return cls(read_only(values), offsets, groups, times, Labels(ranks[firsts], keys.values))

    def series_of(self, rows: np.ndarray) -> np.ndarray:
        return self.offsets.searchsorted(rows, "right") - 1

    def windows(self, starts: np.ndarray, length: int, prefix: str = "") -> dict[str, np.ndarray]:
        """The columns that `window_fields` declares. A start of -1 is NULL."""
        within = starts - self.offsets[self.series_of(starts)]
        return {
            f"{prefix}start_time": starts,
            f"{prefix}end_time": np.where(starts < 0, -1, starts + (length - 1)),
            f"{prefix}start_row": np.where(starts < 0, -1, within),
        }


def window_fields(prefix: str = "") -> dict[str, Any]:
    return {f"{prefix}start_time": TIME, f"{prefix}end_time": TIME, f"{prefix}start_row": int}


class Found(NamedTuple):
    """Some rows for each group. A time or a key is given as a row of `source`, and NULL as -1."""

    source: Keyed
    is_defined: np.ndarray
    offsets: np.ndarray
    columns: Mapping[str, np.ndarray]


class _Places(Result):
    """It leaves out the fields of times or keys if it has no type for them."""

    def __init__(self, fields: Mapping[str, Any], types: Mapping[str, pa.DataType]) -> None:
        self.kind = [{n: k for n, k in fields.items() if k not in (TIME, KEY) or k.name in types}]
        self.type = arrow_type(self.kind, types.__getitem__)

    def array(self, output: Found) -> pa.Array:
        row = self.type.value_type
        children = [self._column(output, field.name, field.type) for field in row]
        rows = pa.StructArray.from_arrays(children, fields=list(row))
        return nested(self.type, output.is_defined, output.offsets, children=[rows])

    def _column(self, found: Found, name: str, kind: pa.DataType) -> pa.Array:
        column, source, declared = found.columns[name], found.source, self.kind[0][name]
        if declared is float:
            return doubles_of(column)
        if declared is KEY and source.keys:
            codes = source.keys.codes[source.series_of(column)]
            places = from_arrow(array_of(codes, pa.int64(), codes >= 0))
            return to_arrow(source.keys.values.gather(places)).view(kind)
        words = source.times[column] if declared is TIME and source.times is not None else column
        return array_of(words, kind, column >= 0)

    def values(self, output: Found) -> list[Any]:
        lists: Any = self.array(output)
        rows, ends = from_arrow(lists.values).struct.unnest(), output.offsets.tolist()
        return [
            rows.slice(ends[g], ends[g + 1] - ends[g]) if is_defined else None
            for g, is_defined in enumerate(output.is_defined.tolist())
        ]


class PlaceFunction(SeriesFunction[pl.DataFrame]):
    """`compute` takes `Keyed` and gives `Found`. In SQL, the times are the first sort key.

    If it is `across_keys`, it has the optional argument `by`. In SQL, an option that is `varying`
    may be a subquery, or a column that is the same throughout a group. Each has its SQL type there.
    One that `is_quadratic` stays out of flows, where a series would get only its lane's thread.
    """

    def __init__(
        self,
        compute: Callable[..., Found],
        fields: Mapping[str, Any],
        undefined: str,
        across_keys: bool = False,
        varying: Mapping[str, str] | None = None,
        is_quadratic: bool = False,
    ) -> None:
        super().__init__(compute, _Places(fields, {}), undefined)
        self.returns, self.needs_times = [fields], True
        self.varying, self.is_quadratic = varying or {}, is_quadratic
        self.arguments += ("by",) * across_keys
        named = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None)
            for name in (*self.arguments[1:], "time")
        ]
        self.__signature__ = self.__signature__.replace(
            parameters=[
                *(p for p in self.__signature__.parameters.values() if p.name != "time"),
                *named,
            ],
            return_annotation=pl.DataFrame,
        )
        self._results: dict[Any, Result] = {}

    def settled(self, **types: pa.DataType) -> Self:
        """With the `result` of a call whose `time` and `by` have those types."""
        function = object.__new__(type(self))
        vars(function).update(vars(self), result=self._result(types))
        return function

    def _result(self, types: Mapping[str, pa.DataType]) -> Result:
        if (key := tuple(types.items())) not in self._results:
            self._results[key] = _Places(self.returns[0], types)
        return self._results[key]

    def of_groups(
        self,
        columns: Sequence[np.ndarray],
        offsets: np.ndarray,
        options: dict[str, Any],
        times: np.ndarray | None,
    ) -> Found:
        return self.compute(Keyed.whole(Groups(columns[0], offsets), times), **options)

    def __call__(self, *series: Any, **options: Any) -> pl.DataFrame:
        for name in self.required[len(series) :]:
            series += (options.pop(name),) if name in options else ()
        options |= {name: [x] for name in ("time", "by") if (x := options.get(name)) is not None}
        return self._defined(self.each(*[[x] for x in series], **options)[0])

    def each(self, *many: Iterable[Any], **options: Any) -> list[pl.DataFrame | None]:
        """The result for each of many series, with as many columns as `time` and `by`."""
        if len(many) != 1:
            raise OptionError(f"{self.name} takes one series, and then options by name")
        time, by = options.pop("time", None), None
        if "by" in self.arguments:
            by = options.pop("by", None)
        checked, members = self.options.checked(options), self._members(many[0], self._labels[0])
        if not members:
            return []
        x, types, times = Groups.of(members), {}, None
        if time is not None:
            column = self._joined(time, members, time_column, "times")
            times = column.to_physical().cast(pl.Int64).to_numpy()
            types["time"] = to_arrow(column.clear()).type
        source = Keyed.whole(x, times)
        if by is not None:
            keys = self._joined(by, members, self._keys, "keys")
            codes, values = Labels.of(keys, f"{self.name}: by")
            source = Keyed.split(x, times, codes, lambda some: Labels(some, values))
            types["by"] = to_arrow(values).type
        if source.times is not None:
            falls = np.flatnonzero(source.times[1:] < source.times[:-1]) + 1
            if len(falls) and not np.isin(falls, source.offsets).all():
                raise DataError(f"{self.name}: the times of a series must ascend: sort the rows")
        return self._result(types).values(self.compute(source, **checked))

    def _keys(self, data: Any, owner: str, count: int) -> pl.Series:
        if len(keys := as_series(data, f"{owner}: by")) != count:
            raise DataError(f"{owner}: there are {len(keys):,} keys for {count:,} values")
        return keys

    def _joined(
        self, many: Any, members: list[np.ndarray], read: Callable[..., pl.Series], what: str
    ) -> pl.Series:
        if len(many := list(many)) != len(members):
            raise DataError(f"{self.name}: give a column of {what} for each series")
        columns = [read(each, self.name, len(x)) for each, x in zip(many, members, strict=True)]
        if any(column.dtype != columns[0].dtype for column in columns):
            raise DataError(f"{self.name}: the {what} of the series differ in type")
        return pl.concat(columns) if columns[1:] else columns[0]


def place_function(
    fields: Mapping[str, Any],
    undefined: str,
    **traits: Any,
) -> Callable[[Callable[..., Found]], PlaceFunction]:
    """Declare a `PlaceFunction`. `undefined` says which groups have no result."""
    return lambda compute: PlaceFunction(compute, fields, undefined, **traits)
