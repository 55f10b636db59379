"""Expressions over a flow's columns. They are shared, so they are rebuilt and never changed."""

import json
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from ...native.logical import HIDDEN
from ...native.planned import LEND, REDEEM
from ..function_kinds import Kind
from ..syntax import Node, Syntax, built_in_name, column, is_query, walk

Replace = Callable[[Node], Node | None]
_NESTED = dict, list


def rebuilt(tree: Any, replace: Replace) -> Any:
    """A copy in which `replace` has changed the outermost expressions that it wants to."""
    if isinstance(tree, list):
        return [rebuilt(each, replace) for each in tree]
    if not isinstance(tree, dict) or is_query(tree):
        return tree
    return ("class" in tree and replace(tree)) or with_parts(
        tree, lambda part: rebuilt(part, replace)
    )


def with_parts(node: Node, change: Callable[[Any], Any]) -> Node:
    return {
        name: change(part) if isinstance(part, _NESTED) else part for name, part in node.items()
    }


def nodes_of(expression: Node) -> Iterator[Node]:
    return (node for node in walk(expression, into_queries=False) if "class" in node)


def identity(expression: Any) -> str:
    """Equal for expressions that are written alike."""
    return json.dumps(expression, sort_keys=True)


def column_name(expression: Node) -> str | None:
    """The flow's column, if that is all that the expression is."""
    names = expression.get("column_names", [""])
    return names[0] if len(names) == 1 and names[0].startswith(HIDDEN) else None


def columns_in(expression: Node) -> list[str]:
    return list(dict.fromkeys(filter(None, map(column_name, nodes_of(expression)))))


def renamed(expression: Node, names: Mapping[str, str]) -> Node:
    def rename(node: Node) -> Node | None:
        return column(names[name]) if (name := column_name(node) or "") in names else None

    return rebuilt(expression, rename)


def may_vary(tree: Node, syntax: Syntax) -> bool:
    """Whether a query could give other rows if it ran again."""

    def varies(node: Node) -> bool:
        is_macro = Kind.UNKNOWN in syntax.kind(node) and built_in_name(node) not in (LEND, REDEEM)
        return bool(node.get("sample")) or is_macro or Kind.UNSTABLE in syntax.kind(node)

    return any(map(varies, walk(tree, into_queries=True)))


def unportable(expression: Node, syntax: Syntax) -> str | None:
    """What keeps an expression from being worked out apart from its query, or more than once."""
    for node in nodes_of(expression):
        if syntax.kind(node):
            return f"a call of {node['function_name']}"
        if node["class"] == "COLUMN_REF" and not column_name(node):
            return f"the name {'.'.join(node['column_names'])}"
        if (
            node["class"] in ("SUBQUERY", "WINDOW", "STAR", "COLLATE")
            or node["type"] == "GROUPING_FUNCTION"
        ):
            return f"a {node['class'].lower()}"
    return None
