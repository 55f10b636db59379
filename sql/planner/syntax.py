"""DuckDB's own parse tree, as JSON: reading it, building parts of it and printing it."""

import copy
import json
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

import duckdb

from ...engine.registry import FUNCTIONS, Function

Node = dict[str, Any]

_AGGREGATES = """
    WITH plain AS (SELECT function_name FROM duckdb_functions() WHERE function_type = 'aggregate')
    FROM plain UNION
    SELECT f.function_name FROM duckdb_functions() f, plain
    WHERE list_contains(regexp_extract_all(macro_definition, '(\\w+)"?\\(', 1), plain.function_name)
"""
# DuckDB reads back 256 levels of JSON, and a rewrite adds some.
_DEEPEST = 220
# Asking takes longer than most queries, so the process asks once.
_aggregates: set[str] = set()


class Syntax:
    def __init__(self, cursor: Callable[[], duckdb.DuckDBPyConnection]) -> None:
        self._cursor = cursor
        self._convert = lru_cache(maxsize=512)(self._ask)

    def _ask(self, function: str, argument: str) -> str:
        return self._cursor().execute(f"SELECT {function}($1)", [argument]).fetchall()[0][0]

    def parse(self, query: str) -> Node | None:
        """The tree of a SELECT statement, or None for any other text or a very deep one."""
        try:
            parsed = json.loads(self._convert("json_serialize_sql", query))
            if parsed["error"] or _depth(parsed) > _DEEPEST:
                return None
        except (duckdb.Error, RecursionError):
            return None
        return parsed["statements"][0]["node"]

    def query(self, query: str) -> Node:
        node = self.parse(query)
        assert node is not None, query
        return node

    def expression(self, template: str, **parts: Node) -> Node:
        """An expression in which each column that is named in `parts` becomes that part."""
        (expression,) = self.query(f"SELECT {template}")["select_list"]
        for node in list(walk(expression, into_queries=False)):
            if part := parts.get(".".join(node.get("column_names", ()))):
                node.clear()
                node.update(copy.deepcopy(part))
        return expression

    def text(self, node: Node) -> str:
        statement = {"error": False, "statements": [{"node": node, "named_param_map": []}]}
        return self._convert("json_deserialize_sql", json.dumps(statement))

    def expression_text(self, expression: Node) -> str:
        """Also the name that DuckDB gives a column which holds it."""
        return self.text(self.query("SELECT 1") | {"select_list": [expression]})[len("SELECT ") :]

    @property
    def aggregates(self) -> set[str]:
        """The names of aggregates, and of macros that call one."""
        if not _aggregates:
            _aggregates.update(name for (name,) in self._cursor().execute(_AGGREGATES).fetchall())
        return _aggregates


def children(node: Any) -> Iterator[Node]:
    for value in node.values() if isinstance(node, dict) else node:
        if isinstance(value, dict):
            yield value
        elif isinstance(value, list):
            yield from children(value)


def _depth(tree: Any) -> int:
    depth, level = 0, [tree]
    while level:
        inner = (v for node in level for v in (node.values() if isinstance(node, dict) else node))
        depth, level = depth + 1, [value for value in inner if isinstance(value, dict | list)]
    return depth


def is_query(node: Node) -> bool:
    return "cte_map" in node


def walk(node: Node, into_queries: bool) -> Iterator[Node]:
    yield node
    for child in children(node):
        if into_queries or not is_query(child):
            yield from walk(child, into_queries)


def without_ctes(select: Node) -> Node:
    return {name: clause for name, clause in select.items() if name != "cte_map"}


def expressions(select: Node) -> list[Node]:
    """Every expression of a SELECT that can see its FROM clause, less those of subqueries."""
    return [node for node in walk(without_ctes(select), into_queries=False) if "class" in node]


def built_in_name(expression: Node) -> str:
    """The name of the function that is called, or "" if none is or it is another schema's."""
    is_call = expression.get("class") in ("FUNCTION", "WINDOW")
    if is_call and expression["schema"].lower() in ("", "main", "system"):
        return expression["function_name"].lower()
    return ""


def our_function(expression: Node) -> Function | None:
    return FUNCTIONS.get(built_in_name(expression))


def column(*names: str, alias: str = "") -> Node:
    return {"class": "COLUMN_REF", "type": "COLUMN_REF", "alias": alias, "column_names": names}


def string(text: str) -> Node:
    literal = {"kind": "STRING", "text": text}
    return {"class": "CONSTANT", "type": "VALUE_CONSTANT", "alias": "", "literal": literal}


def sort_key(expression: Node, direction: str = "ASCENDING") -> Node:
    return {"type": direction, "null_order": "ORDER_DEFAULT", "expression": expression}


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def add_argument(call: Node, name: str, expression: Node) -> None:
    call["arguments"].append({"name": name, "expression": expression | {"alias": ""}})
