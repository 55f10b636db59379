"""Expressions over a flow's columns. They are shared, so they are rebuilt and never changed."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from operator import is_
from typing import Any

from ...native.logical import HIDDEN
from ...native.planned import LEND, REDEEM
from ..function_kinds import Kind
from ..syntax import Node, Syntax, built_in_name, children, column, walk

Replace = Callable[[Node], Node | None]
_IN_ONE_ORDER = json.JSONEncoder(sort_keys=True, check_circular=False).encode
_NOT_PORTABLE = {"SUBQUERY", "WINDOW", "STAR", "COLLATE"}


class _Facts:
    """What has been asked of an expression. It keeps that alive, and so its `id` taken."""

    __slots__ = "columns", "identity", "nodes", "obstacle"

    def __init__(self, expression: Node) -> None:
        self.nodes = (expression, *_nodes_within(expression))
        self.columns: list[str] | None = None
        self.identity: str | None = None
        self.obstacle: str | None = None


_KNOWN: ContextVar[dict[int, _Facts] | None] = ContextVar("known", default=None)


@contextmanager
def remembering() -> Iterator[None]:
    """Each expression is then walked once. None may change after a question about it."""
    token = _KNOWN.set({})
    try:
        yield
    finally:
        _KNOWN.reset(token)


def _facts(expression: Node) -> _Facts:
    if (known := _KNOWN.get()) is None or "class" not in expression:
        return _Facts(expression)
    if (facts := known.get(id(expression))) is None:
        facts = known[id(expression)] = _Facts(expression)
    return facts


def _nodes_within(tree: Any) -> list[Node]:
    found = []
    for child in children(tree):
        if "class" in child:
            found += _facts(child).nodes
        elif "cte_map" not in child:
            found += _nodes_within(child)
    return found


def nodes_of(tree: Node | list[Any]) -> Sequence[Node]:
    """The expressions in one, in a clause or in a list, less those of subqueries."""
    return _facts(tree).nodes if type(tree) is dict and "class" in tree else _nodes_within(tree)


def rebuilt(tree: Any, replace: Replace) -> Any:
    """It after `replace` has changed the outermost expressions that it wants to."""
    if type(tree) is list:
        parts = [rebuilt(each, replace) for each in tree]
        return tree if all(map(is_, parts, tree)) else parts
    if type(tree) is not dict or "cte_map" in tree:
        return tree
    if "class" in tree and (other := replace(tree)):
        return other
    result = tree
    for name, part in tree.items():
        if part and type(part) in (dict, list) and (new := rebuilt(part, replace)) is not part:
            result = result | {name: new}
    return result


def identity(expression: Any) -> str:
    """Equal for expressions that are written alike."""
    if _KNOWN.get() is None or type(expression) is not dict:
        return _IN_ONE_ORDER(expression)
    if (facts := _facts(expression)).identity is None:
        facts.identity = _IN_ONE_ORDER(expression)
    return facts.identity


def column_name(expression: Node) -> str | None:
    """The flow's column, if that is all that the expression is."""
    names = expression.get("column_names")
    return names[0] if names and len(names) == 1 and names[0].startswith(HIDDEN) else None


def columns_in(expression: Node) -> list[str]:
    if (facts := _facts(expression)).columns is None:
        facts.columns = list(dict.fromkeys(filter(None, map(column_name, facts.nodes))))
    return [*facts.columns]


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
    if (facts := _facts(expression)).obstacle is None:
        facts.obstacle = _obstacle(nodes_of(expression), syntax)
    return facts.obstacle or None


def _obstacle(nodes: Sequence[Node], syntax: Syntax) -> str:
    for node in nodes:
        if (kind := node["class"]) == "FUNCTION" and syntax.kind(node):
            return f"a call of {node['function_name']}"
        if kind == "COLUMN_REF" and not column_name(node):
            return f"the name {'.'.join(node['column_names'])}"
        if kind in _NOT_PORTABLE or node["type"] == "GROUPING_FUNCTION":
            return f"a {kind.lower()}"
    return ""
