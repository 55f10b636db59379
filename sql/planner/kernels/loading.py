"""Rows that no flow can give, read into memory so that a join by time can take them."""

from collections.abc import Callable

import duckdb
import polars as pl

from ....engine.errors import Error
from ....engine.limits import TooLarge
from ....engine.ticks.words import Unfit
from ....partitions.memory_tables import MemoryTable, schema_of
from ...conversion import as_scanned
from ..arrival import Scope
from ..context import Miss
from ..syntax import Node, column, conjunction, sort_key, walk
from .carriers import CARRIERS, travels_unchanged
from .relation import Relation, Rows
from .trees import column_name, may_vary, renamed


class Load:
    """A query whose result becomes a table in memory just before the statement runs."""

    def __init__(self, rows: Rows, scope: Scope) -> None:
        context, self._rows, self._scope = rows.context, rows, scope
        names = [context.fresh(field.name) for field in rows.fields]
        items = [f.expression | {"alias": name} for f, name in zip(rows.fields, names, strict=True)]
        self._query, self._text = rows.select(items), ""
        try:
            kinds = context.describe(self._query, scope)
        except (duckdb.Error, Error):
            raise Miss("a side of it refers to the query around it") from None
        trees = [self._query, *(cte.entry for cte in scope.values())]
        if scope and any(may_vary(tree, context.syntax) for tree in trees):
            raise Miss("a side of it has random rows, which another use of its CTE must see too")
        if any(node.get("class") == "COLLATE" for tree in trees for node in walk(tree, True)):
            raise Miss("a side of it has a collation")
        dtypes, backs = {}, []
        for item, (name, kind), field in zip(items, kinds.items(), rows.fields, strict=True):
            carrier = None if travels_unchanged(kind) else CARRIERS.get(kind.id, "")
            if carrier == "":
                raise Miss(f"column {field.name} is of type {kind}, which it cannot hold")
            if carrier and kind.id != "hugeint":  # which `as_scanned` sees to
                item.update(
                    context.syntax.expression(f"x::{carrier}", x=field.expression), alias=name
                )
            dtypes[name] = context.engine.dtype_of(carrier or kind)
            backs.append(f"x::{kind}" if carrier else "x")
        self._frame = pl.DataFrame(schema=dtypes)
        schema = schema_of("a subquery", pl.Schema(dtypes))
        table = MemoryTable(lambda: schema, lambda: self._frame)
        self.relation = relation = Relation.of_table(context, table)
        self._names = {name: stored.name for name, stored in relation.flow.stored.items()}
        relation.fields = [
            old._replace(expression=context.syntax.expression(back, x=new.expression))
            for old, new, back in zip(rows.fields, relation.fields, backs, strict=True)
        ]
        relation.notes, relation.loads = [*rows.notes], [*rows.loads, self]
        self.filters: list[Node] = []
        self.time: str | None = None

    def finish(self, text_of: Callable[[Node], str]) -> None:
        """Ties reach the table in order of arrival if it is sorted by the time."""
        query = self._rows.context.standing_alone(self._query, self._scope)
        query["where_clause"] = conjunction([renamed(each, self._names) for each in self.filters])
        if self.time in self._names:
            key = sort_key(column(self._names[self.time]))
            query["modifiers"] = [{"type": "ORDER_MODIFIER", "orders": [key]}]
        self._text = text_of(query)

    def holds(self, names: list[str]) -> bool:
        return bool(names) and all(name in self._names for name in names)

    def order_by(self, time: Node) -> None:
        self.time = self.time or (name if (name := column_name(time)) in self._names else None)

    def __call__(self, only_explains: bool) -> None:
        if not only_explains:
            try:
                rows = self._rows.context.engine.frame(self._text)
            except TooLarge:  # DuckDB's own join can spill to the disk
                raise Unfit("a side of a join by time does not fit in memory") from None
            self._frame = pl.DataFrame(list(map(as_scanned, rows, self._frame.dtypes)))
