"""The rows of a FROM clause or a subquery, as a flow and expressions over its columns."""

import copy
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any, NamedTuple

import duckdb
import polars as pl

from ....engine.errors import Error
from ....partitions.memory_tables import PLACE, MemoryTable
from ....partitions.reader import StoredTable
from ....partitions.schema import arrow_type
from ...flows.arithmetic import Shortcut
from ...flows.expressions import Compute, Expression, Keep
from ...flows.flow import Flow, Types
from ...flows.running import FlowTable
from ...flows.translation import Dialect, cast_type
from .. import buckets
from ..context import Context, Miss
from ..syntax import Node, column, conjunction, copied, select_from, table, walk
from ..ties import TIMES_OF_FRAMES
from .carriers import travels_unchanged
from .literal_filters import bounds_of
from .literal_types import with_like_literals
from .narrowing import narrow
from .trees import column_name, columns_in, identity, nodes_of, renamed, unportable

# Millions of decimals of so many digits add up within 64 bits.
_SAFE_DIGITS = 12


class Field(NamedTuple):
    source: str
    name: str
    expression: Node
    # False for the right side's copy of a USING column, which only its source's name reaches.
    is_shown: bool = True


@dataclass
class Rows:
    """A FROM clause that DuckDB runs, though flows may be among its tables."""

    context: Context
    fields: list[Field]
    source: Node = field(default_factory=dict)
    # Conditions that are still to be applied, the innermost first.
    filters: list[Node] = field(default_factory=list)
    # What runs as kernels, and the queries that have to be read into memory for that.
    notes: list[str] = field(default_factory=list)
    loads: list[Any] = field(default_factory=list)

    def select(self, items: list[Node]) -> Node:
        return select_from(self.source, items, conjunction(self.filters))


@dataclass
class Relation(Rows):
    flow: Flow = field(kw_only=True)
    _computed: dict[str, str] = field(default_factory=dict, kw_only=True)

    @classmethod
    def of_table(cls, context: Context, stored: StoredTable) -> "Relation":
        schema = stored.schema
        columns = {context.fresh(each.name): each for each in schema.columns}
        names = {each: name for name, each in columns.items()}
        if schema.key and schema.key.dtype == pl.Null:
            raise Miss("the table has no keys yet")
        time = schema.time if schema.time and is_time(schema.time.dtype) else None
        types = {name: each.dtype for name, each in columns.items()}
        flow = Flow(stored, columns, types, schema.key and names[schema.key], time and names[time])
        return cls(
            context,
            [Field("", each.name, column(names[each])) for each in schema.columns],
            flow=flow,
        )

    def copy(self) -> "Relation":
        other = copy.copy(self)
        other.filters, other.notes, other._computed = (
            [*self.filters],
            [*self.notes],
            {**self._computed},
        )
        return other

    @property
    def is_large(self) -> bool:
        return self.context.is_large(self.flow.table)

    @property
    def trips(self) -> int:
        return trips_of(self.flow)

    def restart(self, flow: Flow) -> None:
        """With other rows, so that what was computed is gone."""
        self.flow, self._computed = flow, {}

    def select(self, items: list[Node]) -> Node:
        name = self.context.fresh("flow")
        self.context.engine.add_table(name, FlowTable(self.flow, name))
        self.source = table(name)
        return super().select(items)

    def dtype(self, expression: Node) -> pl.DataType:
        """Int128 stands for HUGEINT."""
        if name := column_name(expression):
            return self.flow.types[name]
        return self.context.engine.dtype_of(self.sql_type(expression))

    def sql_type(self, expression: Node) -> Any:
        engine, types = self.context.engine, self._types_in(expression)

        def asked() -> Any:
            return engine.type_of(self.sql(expression), types)

        def of_its_like() -> Any:
            return self._remembered("like", with_like_literals(expression), types, asked)

        try:
            return self._remembered("type", expression, types, of_its_like)
        except (duckdb.Error, Error) as error:
            raise Miss(str(error).splitlines()[0]) from None

    def keeps_type(self, expression: Node) -> bool:
        """Whether it has the same type in SQL once it is a column of the flow."""
        return bool(column_name(expression)) or travels_unchanged(self.sql_type(expression))

    def narrowest(self, expression: Node) -> Node:
        """A sum of integers is a HUGEINT in SQL, but it is held as Int64."""
        name = cast_type(expression) == "HUGEINT" and column_name(expression["child"])
        return expression["child"] if name and self.flow.types[name] == pl.Int64 else expression

    def _remembered(self, what: str, expression: Node, types: Types, ask: Callable[[], Any]) -> Any:
        written = identity(expression)
        if '"PARAMETER"' in written:
            return ask()
        return self.context.engine.remembered((what, written, *types.items()), "", ask)

    def _types_in(self, expression: Node, what: str = "an argument") -> Types:
        if cause := unportable(expression, self.context.syntax):
            raise Miss(f"{what} has {cause}")
        return {name: self.flow.types[name] for name in columns_in(expression)}

    def _localised(self, expression: Node) -> Node:
        if not any(node.get("function_name") in buckets.NAMES for node in nodes_of(expression)):
            return expression
        local = copied(expression)
        for node in reversed(list(walk(local, into_queries=False))):
            if node.get("class") == "FUNCTION":
                buckets.localise(node, self.context.syntax)
        return local

    def sql(self, expression: Node) -> str:
        return self.context.syntax.expression_text(self._localised(expression))

    def portable(self, expression: Node, what: str = "an argument") -> Expression:
        """Its text takes a trip to DuckDB, and most are never needed."""
        types, write = self._types_in(expression, what), self.context.engine.text_apart
        return Expression(partial(write, self._localised(expression)), types)

    def column(self, expression: Node) -> str:
        """The flow's column that holds an expression, for the rows that pass the filters."""
        if not (name := column_name(expression) or self._computed.get(identity(expression))):
            self.apply_filters()
            dtype = self.dtype(expression)
            name = self._compute(expression, pl.Decimal(38, 0) if dtype == pl.Int128 else dtype)
            self._computed[identity(expression)] = name
        dtypes = map(self.flow.types.get, [name, *columns_in(expression)])
        self.context.has_long_numbers |= any(map(_may_be_long, dtypes))
        return name

    def condition(self, expression: Node) -> str:
        """Likewise for a condition. Within CASE, AND stops at the first part that fails."""
        if (name := column_name(expression)) and self.flow.types[name] == pl.Boolean:
            return name
        return self.column(
            self.context.syntax.expression("CASE WHEN x THEN true ELSE false END", x=expression)
        )

    def presence(self, expression: Node) -> str:
        """A column that is NULL where the expression is."""
        is_number = self.dtype(expression) in (pl.Float64, pl.Int64)
        template = "x" if is_number else "CASE WHEN x IS NOT NULL THEN true END"
        return column_name(expression) or self.column(
            self.context.syntax.expression(template, x=expression)
        )

    def _compute(self, expression: Node, dtype: pl.DataType) -> str:
        name, flow = self.context.fresh(), self.flow
        sql, types, *_ = self.portable(expression)
        dialect = Dialect(self.context.engine.timezone, cache(self._divides_exactly))
        shortcut = Shortcut(expression, types, dialect, dtype).if_possible()
        expressions = {name: Expression(sql, types, arrow_type(dtype), shortcut)}
        last = flow.steps[-1] if flow.steps else None
        if isinstance(last, Compute) and not last.adds & expressions[name].types.keys():
            flow, expressions = (
                replace(flow, steps=flow.steps[:-1]),
                {**last.expressions, **expressions},
            )
        self.flow = flow.then(Compute(self.context.engine.evaluate, expressions), {name: dtype})
        return name

    def _divides_exactly(self) -> bool:
        return self.dtype(self.context.syntax.expression("1 / 2")) == pl.Float64

    def apply_filters(self) -> None:
        """Move the filters into the flow, which then reads only the rows that they allow."""
        for condition in self.filters:
            if cause := unportable(condition, self.context.syntax):
                raise Miss(f"a filter has {cause}")
        filters, self.filters = self.filters, []
        flags = [each for each in filters if column_name(each)]
        others = narrow(self, [each for each in filters if not column_name(each)])
        if condition := conjunction([*flags, *others]):
            keep = Keep(self.condition(condition), bounds_of([*flags, *others], self.flow.types))
            self.flow = self.flow.then(keep)

    @property
    def is_unsorted_frame(self) -> bool:
        return isinstance(self.flow.table, MemoryTable) and not self.flow.table.schema.time

    @property
    def is_sorted_frame(self) -> bool:
        """Then rows are still in order of arrival only where they share a key and a time."""
        return not self.context.places.isdisjoint(self.flow.types)

    def check_ties(self, expression: Node, within_key: bool) -> None:
        """A data frame's equal times keep their order, which only DuckDB's plan sees to."""
        name = column_name(expression)
        is_mixed = self.is_sorted_frame and not (within_key and name == self.flow.time)
        is_unsettled = name in self.flow.stored and (self.is_unsorted_frame or is_mixed)
        if is_unsettled and self.dtype(expression) in TIMES_OF_FRAMES:
            raise Miss("a data frame is not in order of its times")

    def as_if_sorted(self, key: str | None, time: str | None) -> Flow | None:
        """A data frame's flow with the key and the time that a query names. No row has moved.

        A column that cannot be a key is left out.
        """
        flow = self.flow
        key = key if key and key in flow.stored and is_key(flow.types[key]) else None
        is_a_time = time and time in flow.stored and is_time(flow.types[time]) and time != key
        suits = self.is_unsorted_frame and flow.is_row_wise and is_a_time
        return replace(flow, key=key, time=time) if suits else None

    def sort_in_memory(self, key: str | None, time: str | None, needs_times: bool) -> None:
        """Give a data frame's rows an order, if they have none yet and these columns can."""
        if (flow := self.as_if_sorted(key, time)) and isinstance(flow.table, MemoryTable):
            columns = flow.stored.get(flow.key or ""), flow.stored[flow.time or ""]
            self.context.places.add(place := self.context.fresh("place"))
            self.flow = replace(
                flow,
                table=flow.table.sorted_by(*columns, needs_times),
                stored={**flow.stored, place: PLACE},
                types={**flow.types, place: PLACE.dtype},
            )

    def copies(self, expressions: Iterable[Node]) -> tuple[dict[str, str], list[Node]]:
        """New names for the columns of some expressions, and those written with the new names."""
        expressions = list(expressions)
        old = dict.fromkeys(
            name for each in expressions for name in columns_in(each) if name in self.flow.types
        )
        names = {name: self.context.fresh(name) for name in old}
        return {new: old for old, new in names.items()}, [
            renamed(each, names) for each in expressions
        ]

    def only_if(self, condition: Node, expression: Node) -> Node:
        return self.context.syntax.expression("CASE WHEN c THEN x END", c=condition, x=expression)


def trips_of(flow: Flow) -> int:
    """How many of its expressions only DuckDB can work out."""
    steps = [step for step in flow.steps if isinstance(step, Compute)]
    return sum(not each.shortcut for step in steps for each in step.expressions.values())


def _may_be_long(dtype: pl.DataType | None) -> bool:
    return dtype == pl.UInt64 or (isinstance(dtype, pl.Decimal) and dtype.precision > _SAFE_DIGITS)


def is_time(dtype: pl.DataType) -> bool:
    return dtype in (pl.Date, pl.Datetime, pl.Time) or (dtype.is_integer() and dtype != pl.Int128)


def is_key(dtype: pl.DataType) -> bool:
    return dtype == pl.String or (dtype.is_integer() and dtype not in (pl.UInt64, pl.Int128))
