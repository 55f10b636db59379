"""Putting a temporary view's query in place of its name, so that the planner sees through it."""

from .arrival import Scope, name_of
from .context import Context
from .syntax import Node, walk


def inline(source: Node, scope: Scope, context: Context) -> None:
    name, *path = reversed(source["qualified_name"]["path"])
    is_hidden = name.lower() in scope or name.lower() in context.hidden_tables
    view = None if path or is_hidden or source["at_clause"] else context.engine.view(name)
    if view is None:
        return
    # The query's own CTEs must not capture the names within the view.
    inner = {node.get("table_name", "").lower() for node in walk(view, True)}
    inner |= {node["literal"]["text"].lower() for node in walk(view, True) if "literal" in node}
    if not inner & (scope.keys() | context.hidden_tables):
        renamed = source["column_name_alias"]
        view["column_name_alias"] = renamed + view["column_name_alias"][len(renamed) :]
        view.update(alias=name_of(source), sample=source["sample"])
        source.clear()
        source.update(view)
