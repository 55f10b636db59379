"""What can be learnt about a failure only while its statement's tables are at hand."""

import json
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Any, NamedTuple

import duckdb

from ..native.tables import Tables
from ..planner.statements import is_analysis
from ..planner.tokens import Token, Tokens


class Span(NamedTuple):
    """In bytes of UTF-8, as DuckDB counts."""

    start: int
    stop: int

    @classmethod
    def of(cls, first: Token, last: Token | None = None) -> "Span":
        last = last or first
        return cls(first.start, last.start + len(last.text.encode()))


class Clue(NamedTuple):
    # The text that DuckDB refused, which may be the planner's, and the place that it blames.
    sql: str = ""
    span: Span | None = None
    # What a query can read, and the stored views among those.
    tables: Collection[str] = ()
    views: Collection[str] = ()
    # Those of the stored tables that it names.
    columns: Collection[str] = ()


def of_parsing(cursor: duckdb.DuckDBPyConnection, sql: str) -> Clue:
    return Clue(sql, _blamed(cursor, lambda: cursor.extract_statements(sql), None))


def of_binding(
    error: duckdb.Error,
    cursor: duckdb.DuckDBPyConnection,
    sql: str,
    parameters: Any,
    tables: Tables,
) -> Clue:
    """A relation's errors have no place, so the statement is bound again under EXPLAIN."""
    span, tokens = None, Tokens(sql)
    if isinstance(error, duckdb.BinderException | duckdb.CatalogException):
        before = "" if tokens.word(0) == "explain" and not is_analysis(tokens) else "EXPLAIN "
        if found := _blamed(cursor, lambda: cursor.execute(before + sql, parameters), error):
            span = Span(found.start - len(before), found.stop - len(before))
    views = list(tables.snapshot.views)
    named = filter(None, map(tables.snapshot.find, tokens.possible_tables))
    columns = [column.name for table in named for column in table.schema.columns]
    return Clue(sql, span, [*tables.snapshot.names, *views], views, columns)


def _blamed(
    cursor: duckdb.DuckDBPyConnection, attempt: Callable[[], object], like: Exception | None
) -> Span | None:
    with suppress(duckdb.Error, ValueError, KeyError):
        cursor.execute("SET errors_as_json = true")
        try:
            attempt()
        except duckdb.Error as error:
            about = json.loads(str(error).partition(": ")[2])
            if like is None or about["exception_message"].split("\n")[0] in str(like):
                start, length = json.loads(about.get("location") or f"[{about['position']},0]")
                return Span(start, start + length)
        finally:
            cursor.execute("RESET errors_as_json")
    return None
