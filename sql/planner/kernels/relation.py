"""The rows of a FROM clause or a subquery, as a flow and expressions over its columns."""

import copy
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import duckdb
import polars as pl

from ....engine.errors import Error
from ....partitions.batches import as_series
from ....partitions.dtypes import to_arrow
from ....partitions.memory_tables import MemoryTable
from ....partitions.pieces import Selection
from ....partitions.reader import StoredTable
from ...flows.expressions import BATCH, BatchTable, Compute, Expression, Keep
from ...flows.flow import Flow
from ...flows.running import FlowTable
from ...native.logical import quoted
from .. import buckets
from ..context import Context, Miss
from ..syntax import Node, column, conjunction, copied, select_from, table
from .trees import column_name, columns_in, identity, nodes_of, renamed, unportable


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
        engine, (sql, types) = self.context.engine, self.portable(expression)
        query = f"SELECT {sql} FROM {quoted(BATCH)}"
        try:
            return engine.remembered(
                (sql, *types.items()), sql, lambda: engine.type_of(query, BatchTable.empty(types))
            )
        except (duckdb.Error, Error) as error:
            raise Miss(str(error).splitlines()[0]) from None

    def portable(self, expression: Node, what: str = "an argument") -> Expression:
        syntax = self.context.syntax
        if cause := unportable(expression, syntax):
            raise Miss(f"{what} has {cause}")
        local = copied(expression)
        for node in reversed(list(nodes_of(local))):
            if node["class"] == "FUNCTION":
                buckets.localise(node, syntax)
        return Expression(
            syntax.expression_text(local), {n: self.flow.types[n] for n in columns_in(local)}
        )

    def column(self, expression: Node) -> str:
        """The flow's column that holds an expression, for the rows that pass the filters."""
        if name := column_name(expression) or self._computed.get(identity(expression)):
            return name
        self.apply_filters()
        dtype = self.dtype(expression)
        name = self._compute(expression, pl.Decimal(38, 0) if dtype == pl.Int128 else dtype)
        self._computed[identity(expression)] = name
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
        template = "CASE WHEN x IS NOT NULL THEN true END"
        return column_name(expression) or self.column(
            self.context.syntax.expression(template, x=expression)
        )

    def _compute(self, expression: Node, dtype: pl.DataType) -> str:
        name, flow = self.context.fresh(), self.flow
        expressions = {name: self.portable(expression)}
        last = flow.steps[-1] if flow.steps else None
        if isinstance(last, Compute) and not last.adds & expressions[name].types.keys():
            flow, expressions = (
                replace(flow, steps=flow.steps[:-1]),
                {**last.expressions, **expressions},
            )
        self.flow = flow.then(Compute(self.context.engine.evaluate, expressions), {name: dtype})
        return name

    def apply_filters(self) -> None:
        """Move the filters into the flow, which then reads only the rows that they allow."""
        for condition in self.filters:
            self.portable(condition, "a filter")
        filters, self.filters = self.filters, []
        flags = [each for each in filters if column_name(each)]
        # The keys of a subquery that has yet to run are not known.
        key = [self.flow.key] if not self.loads else None
        on_key = [each for each in filters if columns_in(each) == key and each not in flags]
        others = [each for each in filters if each not in flags and each not in on_key]
        if condition := conjunction(on_key):
            self.flow = self.flow.narrowed(Selection(self._passing_keys(condition)))
        if on_time := conjunction(
            [each for each in others if columns_in(each) == [self.flow.time]]
        ):
            self.flow = self.flow.narrowed(self._selected_times(on_time))
        for condition in filter(None, [*flags, conjunction(others)]):
            keep = Keep(self.condition(condition))
            self.flow = self.flow.then(keep)

    def _passing_keys(self, condition: Node) -> frozenset[str | None]:
        flow = self.flow
        assert flow.key is not None
        dtype, values = (
            flow.types[flow.key],
            condition.get("children", [condition.get(s) for s in ("left", "right")]),
        )
        if (
            condition["type"] in ("COMPARE_EQUAL", "COMPARE_IN")
            and dtype == pl.String
            and column_name(values[0])
        ):
            texts = [
                v["literal"]["text"]
                for v in values[1:]
                if v.get("literal", {}).get("kind") == "STRING"
            ]
            if len(texts) == len(values) - 1:
                return frozenset(texts)
        keys = flow.table.keys
        query = f"SELECT ({self.portable(condition).sql}) IS TRUE FROM {quoted(BATCH)}"
        listed = BatchTable.of({flow.key: to_arrow(keys.series(dtype))}, {flow.key: dtype})
        passes = self._evaluated(query, listed).column(0).combine_chunks()
        return frozenset(keys.texts[code] for code in as_series(passes).arg_true())

    def _selected_times(self, condition: Node) -> Selection:
        sql, types = self.portable(condition)
        nothing = BatchTable.empty(types, self.flow.time)

        def selection() -> Selection:
            self._evaluated(f"SELECT 1 FROM {quoted(BATCH)} WHERE {sql}", nothing)
            return nothing.selection

        return self.context.engine.remembered(("times", sql, *types.items()), sql, selection)

    def _evaluated(self, query: str, rows: BatchTable) -> Any:
        try:
            return self.context.engine.evaluate(query, rows)
        except (duckdb.Error, Error) as error:
            raise Miss(str(error).splitlines()[0]) from None

    def sort_in_memory(self, key: str | None, time: str | None, needs_times: bool) -> None:
        """Give a data frame's rows an order, if they have none yet and these columns can."""
        flow = self.flow
        if not isinstance(flow.table, MemoryTable) or flow.time or not flow.is_row_wise:
            return
        key = key if key and key in flow.stored and is_key(flow.types[key]) else None
        if time and time in flow.stored and is_time(flow.types[time]) and key != time:
            ordered = flow.table.sorted_by(
                flow.stored.get(key or ""), flow.stored[time], needs_times
            )
            self.flow = replace(flow, table=ordered, key=key, time=time)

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


def is_time(dtype: pl.DataType) -> bool:
    return dtype in (pl.Date, pl.Datetime, pl.Time) or (dtype.is_integer() and dtype != pl.Int128)


def is_key(dtype: pl.DataType) -> bool:
    return dtype == pl.String or (dtype.is_integer() and dtype not in (pl.UInt64, pl.Int128))
