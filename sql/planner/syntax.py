"""DuckDB's own parse tree, as JSON: reading it, building parts of it and printing it."""

import json
import marshal
import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

import duckdb

from ...engine.registry import FUNCTIONS, Function
from ..native.logical import HIDDEN
from .function_kinds import Kind, kind_of

Node = dict[str, Any]

# DuckDB reads back 256 levels of JSON, and a rewrite adds some.
_DEEPEST = 220
_NO_TABLE = {"type": "EMPTY", "alias": "", "sample": None}
# Without them, a tree is smaller, and an expression is the same wherever it stands.
_POSITIONS = re.compile(r',"query_location(?:_length)?":\d+')


class Syntax:
    def __init__(
        self, cursor: Callable[[], duckdb.DuckDBPyConnection], is_reused: bool = False
    ) -> None:
        """If a thread's cursor `is_reused`, its questions are prepared, which halves their time."""
        self._cursor, self._is_reused = cursor, is_reused
        self._convert = lru_cache(maxsize=512)(self._ask)
        self._image_of = lru_cache(maxsize=256)(self._parsed_image)

    def _ask(self, function: str, argument: str) -> str:
        cursor: Any = self._cursor()
        if not self._is_reused or "\0" in argument:
            answer = cursor.execute(f"SELECT {function}($1)", [argument])
        else:
            name = f'"{HIDDEN}{function}"'
            question = f"EXECUTE {name}({literal(argument)})"
            try:
                answer = cursor._submit(question)
            except duckdb.BinderException:
                cursor.execute(f"PREPARE {name} AS SELECT {function}($1::VARCHAR)").fetchall()
                answer = cursor._submit(question)
        text = answer.fetchall()[0][0]
        return _POSITIONS.sub("", text) if function == "json_serialize_sql" else text

    def parse(self, query: str) -> Node | None:
        """The tree of a SELECT statement, or None for any other text or a very deep one."""
        try:
            parsed = json.loads(text := self._convert("json_serialize_sql", query))
            if parsed["error"] or (
                text.count("{") + text.count("[") > _DEEPEST and _depth(parsed) > _DEEPEST
            ):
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
        expression = from_image(self._image_of(template))
        for node in list(walk(expression, into_queries=False)) if parts else ():
            if "column_names" in node and (part := parts.get(".".join(node["column_names"]))):
                node.clear()
                node.update(copied(part))
        return expression

    def _parsed_image(self, template: str) -> bytes:
        (expression,) = self.query(f"SELECT {template}")["select_list"]
        return image(expression)

    def text(self, node: Node) -> str:
        statement = {"error": False, "statements": [{"node": node, "named_param_map": []}]}
        return self._convert("json_deserialize_sql", json.dumps(statement))

    def expression_text(self, expression: Node) -> str:
        """Also the name that DuckDB gives a column which holds it."""
        return self.text(select_from(_NO_TABLE, [expression]))[len("SELECT ") :]

    def kind(self, node: Node) -> Kind:
        """Of the function that an expression calls without OVER. Any other is pure."""
        if node.get("class") != "FUNCTION" or node["is_operator"]:
            return Kind.PURE
        return kind_of(built_in_name(node), self._cursor)

    def is_aggregate(self, node: Node) -> bool:
        return node.get("class") == "FUNCTION" and Kind.AGGREGATE in self.kind(node)


def children(node: Any) -> list[Node]:
    found = []
    for value in node.values() if type(node) is dict else node:
        if type(value) is dict:
            found.append(value)
        elif type(value) is list and value:
            found += children(value)
    return found


def _depth(tree: Any) -> int:
    depth, level = 0, [tree]
    while level:
        inner = (v for node in level for v in (node.values() if isinstance(node, dict) else node))
        depth, level = depth + 1, [value for value in inner if isinstance(value, dict | list)]
    return depth


def is_query(node: Node) -> bool:
    return "cte_map" in node


def walk(node: Node, into_queries: bool) -> Iterator[Node]:
    waiting = [node]
    while waiting:
        yield (node := waiting.pop())
        # As `children`, without a call for each node: most of planning is spent here.
        for value in reversed(node.values()):
            if type(value) is dict:
                if into_queries or "cte_map" not in value:
                    waiting.append(value)
            elif type(value) is list and value and type(value[0]) is not str:
                for each in reversed(children(value)):
                    if into_queries or "cte_map" not in each:
                        waiting.append(each)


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
    return {"class": "COLUMN_REF", "type": "COLUMN_REF", "alias": alias, "column_names": [*names]}


def string(text: str) -> Node:
    literal = {"kind": "STRING", "text": text}
    return {"class": "CONSTANT", "type": "VALUE_CONSTANT", "alias": "", "literal": literal}


def sort_key(expression: Node, direction: str = "ASCENDING") -> Node:
    return {"type": direction, "null_order": "ORDER_DEFAULT", "expression": expression}


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def add_argument(call: Node, name: str, expression: Node) -> None:
    call["arguments"].append({"name": name, "expression": expression | {"alias": ""}})


def image(tree: Any) -> bytes:
    """It changes if the tree does, and holds its words. In version 2, no part is shared."""
    return marshal.dumps(tree, 2)


def from_image(content: bytes) -> Any:
    return marshal.loads(content)


def copied(tree: Any) -> Any:
    return from_image(image(tree))


def become(node: Node, replacement: Node) -> None:
    """Change a node in place, keeping its alias."""
    alias = node["alias"]
    node.clear()
    node.update(replacement, alias=alias)


def arguments(call: Node) -> list[Node]:
    """Those that have no name."""
    return [argument["expression"] for argument in call["arguments"] if not argument["name"]]


def options(call: Node) -> dict[str, Node]:
    return {a["name"].lower(): a["expression"] for a in call["arguments"] if a["name"]}


def conjuncts(condition: Node | None) -> list[Node]:
    if condition and condition["type"] == "CONJUNCTION_AND":
        return [part for child in condition["children"] for part in conjuncts(child)]
    return [condition] if condition else []


def conjunction(parts: list[Node]) -> Node | None:
    if len(parts) < 2:
        return parts[0] if parts else None
    return {"class": "CONJUNCTION", "type": "CONJUNCTION_AND", "alias": "", "children": parts}


def table(name: str, alias: str = "") -> Node:
    path = {
        "table_name": name,
        "schema_name": "",
        "catalog_name": "",
        "qualified_name": {"path": [name]},
    }
    unset = {"sample": None, "at_clause": None, "column_name_alias": []}
    return {"type": "BASE_TABLE", "alias": alias, **path, **unset}


def subquery(query: Node, alias: str = "") -> Node:
    body = {"node": query, "named_param_map": []}
    return {
        "type": "SUBQUERY",
        "alias": alias,
        "sample": None,
        "subquery": body,
        "column_name_alias": [],
    }


def select_from(source: Node, items: list[Node], where: Node | None = None) -> Node:
    return {
        **{"type": "SELECT_NODE", "modifiers": [], "cte_map": {"map": []}, "select_list": items},
        **{"from_table": source, "where_clause": where, "group_expressions": [], "group_sets": []},
        **{
            "aggregate_handling": "STANDARD_HANDLING",
            "having": None,
            "sample": None,
            "qualify": None,
        },
    }
