"""Replacing a name by what it stands for: a view's query, or a table at an earlier version."""

from ...engine.errors import QueryError
from .arrival import Scope, name_of, replace_source
from .context import Context, Miss
from .syntax import Node, table, walk

# Marks a subquery with the views that it lies within.
_WITHIN = "within_views"


def inline(source: Node, scope: Scope, context: Context) -> None:
    name, *path = reversed(source["qualified_name"]["path"])
    is_hidden = name.lower() in scope or name.lower() in context.hidden_tables
    view = None if path or is_hidden or source["at_clause"] else context.engine.view(name)
    if view is None:
        return
    if name.lower() in (above := source.get(_WITHIN, [])):
        raise QueryError(f"view {name!r} is defined by itself")
    nodes = list(walk(view, True))
    # The query's own CTEs must not capture the names within the view.
    inner = {node.get("table_name", node.get("text", "")).lower() for node in nodes}
    if not inner & (scope.keys() | context.hidden_tables):
        for node in (node for node in nodes if "table_name" in node):
            node[_WITHIN] = [*above, name.lower()]
        renamed = source["column_name_alias"]
        view["column_name_alias"] = renamed + view["column_name_alias"][len(renamed) :]
        view.update(alias=name_of(source), sample=source["sample"])
        source.clear()
        source.update(view)


def at_version(source: Node, context: Context) -> None:
    """`t AT (VERSION => 3)` and `t AT (TIMESTAMP => moment)`"""
    clause, name = source["at_clause"], source["table_name"]
    kind = "TIMESTAMPTZ" if clause["unit"].upper() == "TIMESTAMP" else "BIGINT"
    try:
        version = context.constant(context.syntax.expression(f"x::{kind}", x=clause["expr"]), "it")
    except Miss as miss:
        raise QueryError(f"AT takes a version or a moment, but {miss}") from None
    hidden = context.fresh(name)
    context.engine.add_table(hidden, context.engine.table_at(name, version))
    replace_source(
        source, table(hidden) | {part: source[part] for part in ("sample", "column_name_alias")}
    )
