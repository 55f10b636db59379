"""Stored views and tables as temporary views of DuckDB's, for as long as a statement needs them."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import duckdb

from ..engine.errors import Error, QueryError
from .connections import Connection
from .execution import execute
from .native import scan
from .native.logical import quoted
from .native.tables import Tables, alias_of
from .planner.context import Engine
from .planner.rewriting import plan_statement
from .planner.strategy import Strategy
from .planner.syntax import Node, Syntax, literal, walk
from .planner.tokens import Tokens

_LISTS_TABLES = re.compile(
    r"show|information_schema|duckdb_(tables|views|columns)|sqlite_(master|schema)"
    r"|(pragma_)?(table_info|show_tables)"
)
# DuckDB looks among its own views, and for files, before it asks us for a table.
_MAY_BE_DUCKDBS = re.compile(r"^(duckdb|pg|pragma|sqlite)_|\.", re.IGNORECASE)
_KEPT = Strategy(kernels=False, is_kept=True)


def needs_a_view(table: str) -> bool:
    return bool(_MAY_BE_DUCKDBS.search(table))


def lists_tables(query: str) -> bool:
    return bool(_LISTS_TABLES.search(query.lower())) and any(
        _LISTS_TABLES.fullmatch(token.word) for token in Tokens(query)
    )


class StoredViews:
    def __init__(self, connection: Connection, syntax: Syntax, tables: Tables) -> None:
        self._connection, self._syntax, self._tables = connection, syntax, tables
        self._shown: set[str] = set()

    @contextmanager
    def shown(self, query: str, engine: Engine) -> Iterator[None]:
        """For one statement: the stored views that it names, or everything if it lists tables.

        Lasting views would cost time at every connect, and keep filters from reaching the scan.
        """
        cursor, tables, made = self._connection.cursor, self._tables, []

        def show(name: str, body: str) -> None:
            execute(cursor, f"CREATE TEMP VIEW {quoted(name)} AS {body}", None, tables)
            made.append(name)
            self._shown.add(name.lower())

        def show_view(name: str, above: tuple[str, ...]) -> None:
            if name in above:
                raise QueryError(f"view {name!r} is defined by itself")
            if self.is_hidden(name):
                return
            body = self._syntax.text(self.tree(name))
            for inner in self._views_named(body):
                show_view(inner, (*above, name))
            show(name, plan_statement(Tokens(body), self._syntax, engine, _KEPT).text)

        lists, views = lists_tables(query), self._views_named(query)
        try:
            for name in self._tables_needing_views(query, bool(views) or lists):
                show(name, f"FROM {alias_of(name)}")
            for name in views:
                show_view(name, ())
            for name in tables.snapshot.views if lists else ():
                try:
                    show_view(name, ())
                except (duckdb.Error, Error):  # it has lost a table or a column
                    show(name, "SELECT NULL AS broken")
            # The scan finds a data frame before the stored table that it hides.
            for name in tables.snapshot.names if lists else ():
                if name.lower() not in self._connection.own_names | self._shown:
                    show(name, f"FROM {scan.FUNCTION}({literal(name)}, '{scan.findable(tables)}')")
            yield
        finally:
            for name in made:
                cursor.execute(f"DROP VIEW IF EXISTS temp.{quoted(name)}").fetchall()
                self._shown.discard(name.lower())

    def is_hidden(self, name: str) -> bool:
        lower = name.lower()
        return (
            lower in self._connection.own_names or lower in self._shown or lower in self._tables.own
        )

    def _tables_needing_views(self, query: str, reads_views: bool) -> set[str]:
        names = filter(needs_a_view, [*self._tables.snapshot.names, *self._tables.frames])
        found = {x.lower(): x for x in names}
        wanted = found.keys() - self._connection.own_names - self._shown
        if wanted and not (reads_views or self._connection.holds_objects):
            wanted &= {token.value.lower() for token in Tokens(query)}
        return {found[name] for name in wanted}

    def _views_named(self, query: str) -> list[str]:
        snapshot = self._tables.snapshot
        names = Tokens(query).possible_tables if snapshot.views else []
        views = list(filter(None, map(snapshot.find_view, names)))
        # Tokens cannot tell a view from a column or a function of its name.
        if views and (tree := self._syntax.parse(query)):
            sources = {name.lower() for node in walk(tree, True) for name in self._read_by(node)}
            return [view for view in views if view.lower() in sources]
        return views

    def _read_by(self, node: Node) -> list[str]:
        if node.get("type") == "TABLE_FUNCTION":
            return Tokens(self._syntax.expression_text(node["function"])).possible_tables
        if node.get("type") == "SHOW_REF":  # whose name keeps its quotes
            return [token.value for token in Tokens(node["table_name"])]
        return [node["table_name"]] if "table_name" in node else []

    def tree(self, name: str) -> Node:
        """By way of its tree, so that nothing but one query comes out of the catalog."""
        if tree := self._syntax.parse(self._tables.snapshot.views[name]):
            return tree
        raise QueryError(
            f"view {name!r} must be one query, and a PIVOT in it must list its columns"
        )
