"""Making large models travel as their hashes, in a query that could copy one for each row.

A model is lent where it enters, from a table or a fit, and redeemed if it is in the result. That is
done only if nothing between can see its blob, other than the functions of a model.
"""

import re
from collections.abc import Callable
from functools import partial
from typing import Any, TypeGuard

import duckdb
import polars as pl

from ...engine.errors import Error
from ...engine.ml.methods import HASH_BYTES, ModelMethod
from ...engine.registry import FUNCTIONS
from ..native.logical import quoted
from ..native.planned import LEND, REDEEM
from .arrival import Scope, name_of, with_ctes
from .context import Context, Miss
from .syntax import (
    Node,
    arguments,
    become,
    children,
    column,
    is_query,
    our_function,
    select_from,
    subquery,
    walk,
)
from .tokens import Tokens

_FIELDS = {"kind", "rows", "dropped", "data"}
# The bytes up to which a blob costs less to copy.
_SMALL = 1024
_LENT = f"""CASE WHEN octet_length(struct_extract(m, 'data')) > {_SMALL}
    THEN struct_update(m, data := {LEND}(struct_extract(m, 'data'))) ELSE m END"""
_REDEEMED = _LENT.replace(f"> {_SMALL}", "= 16").replace(LEND, REDEEM)
_TESTS_FOR_NULL = ("OPERATOR_IS_NULL", "OPERATOR_IS_NOT_NULL")
# Any other table function could name a CTE in text, or in a macro's body.
_READS_NO_CTE = re.compile(r"range|generate_series|unnest|read_\w+")
# What DuckDB adds to a name that is taken.
_NUMBERED = re.compile(r"([_:]\d+)+$")


def is_model(dtype: pl.DataType) -> TypeGuard[pl.Struct]:
    fields = dtype.to_schema() if isinstance(dtype, pl.Struct) else {}
    return fields.keys() >= _FIELDS and fields["data"] == pl.Binary


def model_columns(context: Context, table: str) -> list[str]:
    schema = context.schema(table)
    return [each.name for each in (schema.columns if schema else ()) if is_model(each.dtype)]


def takes_a_model(name: str) -> bool:
    return isinstance(FUNCTIONS.get(name), ModelMethod)


def lend_parameters(query: str, given: Any, lent: dict[Any, bytes]) -> Any:
    """Those that are models, and only ever the first argument of a function of models."""
    blobs = {
        name: value["data"]
        for name, value in (given.items() if isinstance(given, dict) else ())
        if isinstance(value, dict) and isinstance(value.get("data"), bytes)
    }
    tokens = Tokens(query if blobs else "")
    used_otherwise = {
        token.value.lower()
        for i, token in enumerate(tokens)
        if tokens.word(i - 1) == "$"
        if (tokens.word(i - 2), tokens.word(i + 1)) not in (("(", ","), ("(", ")"))
        or not takes_a_model(tokens.word(i - 3))
    }
    for name, blob in blobs.items():
        if len(blob) > _SMALL and str(name).lower() not in used_otherwise:
            lent[blob[:HASH_BYTES]] = blob
            given = given | {name: given[name] | {"data": blob[:HASH_BYTES]}}
    return given


def lend_models(tree: Node, context: Context) -> None:
    nodes, syntax = list(walk(tree, into_queries=True)), context.syntax
    calls = (node for node in nodes if isinstance(our_function(node), ModelMethod))
    firsts = [first for call in calls for first in arguments(call)[:1]]
    if any(node.get("type") == "JOIN" for node in nodes):
        _lend_before_joins(tree, nodes, context)
    # DuckDB would copy a subquery's value for each vector of rows.
    for first in (x["subquery"] for x in firsts if x.get("subquery_type") == "SCALAR"):
        lending = syntax.query(f"SELECT {_LENT} FROM (SELECT 1) t(m)")
        lending["from_table"]["subquery"]["node"], first["node"] = first["node"], lending


def _lend_before_joins(tree: Node, nodes: list[Node], context: Context) -> None:
    syntax = context.syntax
    has_method = any(isinstance(our_function(node), ModelMethod) for node in nodes)
    ctes = {entry["key"].lower() for node in nodes for entry in _ctes(node)}
    tables = [
        (node, names)
        for node in nodes
        if node.get("type") == "BASE_TABLE" and not node["schema_name"]
        if node["table_name"].lower() not in ctes
        if (names := _held_by(node, context, has_method))
    ]
    items = [item for node in nodes[1:] for item in node.get("select_list", ()) if item["alias"]]
    fits = filter(_is_a_fit, items)
    names = {name.lower() for _, own in tables for name in own} | {x["alias"].lower() for x in fits}
    called = (x["function"]["function_name"] for x in nodes if x.get("type") == "TABLE_FUNCTION")
    if not names or (ctes and not all(_READS_NO_CTE.fullmatch(name.lower()) for name in called)):
        return
    uses = _Uses(names, nodes, partial(_models_in, context, _root_scope(tree, nodes)))
    if not uses.hide_blobs(tree, is_followed=True):
        return
    is_shown = "select_list" not in tree or any(map(uses.passes_models, tree["select_list"]))
    if (shown := _models_in(context, {}, tree) if is_shown else {}) is None:
        return
    outermost = tree.get("select_list", ())
    for fit in (x for x in uses.fits if not any(x is item for item in outermost)):
        # The lambda keeps it one call.
        once = f"list_transform([fit], lambda m: {_LENT})[1]"
        become(fit, syntax.expression(once, fit=fit | {"alias": ""}))
    for table, own in tables:
        source = subquery(_replacing(_LENT, own, dict(table), context), name_of(table))
        table.clear()
        table.update(source)
    if shown:
        outer = _replacing(_REDEEMED, list(shown), subquery(dict(tree), "result"), context)
        tree.clear()
        tree.update(outer)


def _is_a_fit(node: Node) -> bool:
    return (function := our_function(node)) is not None and function.name.startswith("fit_")


def _held_by(table: Node, context: Context, has_method: bool) -> list[str]:
    """A table's columns of models. Only DuckDB knows those of its own, such as temporary ones."""
    if context.table(table["table_name"]) or not has_method:
        return model_columns(context, table["table_name"])
    return list(_models_in(context, {}, table) or ())


def _root_scope(tree: Node, nodes: list[Node]) -> Scope | None:
    """If it has all the query's CTEs."""
    return None if any(map(_ctes, nodes[1:])) else with_ctes(tree, {})


def _ctes(node: Node) -> list[Node]:
    return node["cte_map"]["map"] if is_query(node) else []


def _replacing(template: str, names: list[str], source: Node, context: Context) -> Node:
    replaced = (context.syntax.expression(template, m=column(name)) for name in names)
    texts = map(context.syntax.expression_text, replaced)
    listed = ", ".join(f"{text} AS {quoted(name)}" for text, name in zip(texts, names, strict=True))
    return context.syntax.query(f"SELECT * REPLACE ({listed}) FROM t") | {"from_table": source}


def _models_in(context: Context, scope: Scope | None, node: Node) -> dict[str, int] | None:
    """The name and place of each column of models of a query or a source. None if unknown."""
    if scope is None:
        return None
    query = node if is_query(node) else select_from(node, [context.syntax.expression("*")])
    try:
        kinds = context.describe(query, scope)
    except (duckdb.Error, Error, Miss):
        return None
    structs = [dict(kind.children) if kind.id == "struct" else {} for kind in kinds.values()]
    return {
        name: place
        for place, (name, fields) in enumerate(zip(kinds, structs, strict=True))
        if fields.keys() >= _FIELDS and str(fields["data"]) == "BLOB"
    }


class _Uses:
    """`models` names the columns that hold them, where they enter the query of these `nodes`."""

    def __init__(
        self,
        models: set[str],
        nodes: list[Node],
        models_in: Callable[[Node], dict[str, int] | None],
    ) -> None:
        self._models, self._models_in = set(models), models_in
        # Those that `hide_blobs` has found in sight.
        self.fits: list[Node] = []
        # The items of the sides of a UNION, which need no name of their own.
        self._united: list[Node] = []
        # What could stand for a whole row.
        self._sources = {name_of(x).lower() for x in nodes if "sample" in x and not is_query(x)}
        renamed = [x for x in nodes if x.get("class") == "COLUMN_REF" and x["alias"]]
        while (
            aliases := {x["alias"].lower() for x in renamed if self.passes_models(x)} - self._models
        ):
            self._models |= aliases
        # A UNION can bring a lent model together with its like that is not lent.
        self._may_unite = not any(map(self._groups_models, nodes))

    def _groups_models(self, node: Node) -> bool:
        if node.get("type") != "SELECT_NODE":
            return False
        groups, is_by_all = (
            node["group_expressions"],
            node["aggregate_handling"] == "FORCE_AGGREGATES",
        )
        is_distinct = any(each["type"] == "DISTINCT_MODIFIER" for each in node["modifiers"])
        compared = [*groups, *node["select_list"]] if groups or is_by_all or is_distinct else []
        return any(map(self.passes_models, compared))

    def passes_models(self, item: Node) -> bool:
        return item["class"] == "STAR" or self._is_model(item.get("column_names", [""])[-1])

    def _is_model(self, name: str) -> bool:
        return not self._models.isdisjoint({name.lower(), _NUMBERED.sub("", name.lower())})

    def _name_hides_blobs(self, path: list[str], is_followed: bool) -> bool:
        *before, last = path
        is_blob = last.lower() == "data" and any(map(self._is_model, before))
        return not (is_blob or self._is_row(path)) and (is_followed or not self._is_model(last))

    def hide_blobs(self, node: Node, is_followed: bool) -> bool:
        """`is_followed` says that a model which the node gives as it is stays in sight."""
        kind, function = node.get("class") or node.get("type"), our_function(node)
        if kind == "COLUMN_REF":
            return self._name_hides_blobs(node["column_names"], is_followed)
        if kind == "FUNCTION" and node["schema"]:  # `x.f()` is `f(x)`
            *path, name = node["qualified_name"]["path"]
            if path and not self._name_hides_blobs(path, takes_a_model(name.lower())):
                return False
        if any(
            map(self._is_model, [node.get("relation_name", ""), *node.get("using_columns", ())])
        ):
            return False
        if kind in ("POSITIONAL_REFERENCE", "SHOW_REF"):
            return False
        if kind == "PIVOT" and self._models_in(node["source"]) != {}:
            return False
        if kind == "SET_OPERATION_NODE" and is_followed and self._keeps_models_apart(node):
            self._united += [x for side in node["children"] for x in side.get("select_list", ())]
            parts = ((x, is_query(x) or x is node["cte_map"]) for x in children(node))
            return all(self.hide_blobs(*part) for part in parts)
        if (
            is_followed
            and _is_a_fit(node)
            and (node["alias"] or any(node is x for x in self._united))
        ):
            self.fits.append(node)
        if node.get("ref_type") == "NATURAL" or (kind == "STAR" and not is_followed):
            return False
        if kind == "STAR" and (node.get("rename_list") or node["columns"]):
            return False
        if kind == "BASE_TABLE" and node["column_name_alias"]:
            return False
        if function and node["arguments"]:
            first, *others = (argument["expression"] for argument in node["arguments"])
            rest = [
                each for each in children(node) if "expression" not in each or "name" not in each
            ]
            given = [x for x in [first, *others] if function.is_users or not self._is_features(x)]
            if isinstance(function, ModelMethod) and first["class"] in ("COLUMN_REF", "SUBQUERY"):
                if not self.hide_blobs(first.get("subquery", first), is_followed=True):
                    return False
                given = [x for x in given if x is not first]
            return all(self.hide_blobs(x, is_followed=False) for x in given + rest)
        return all(self.hide_blobs(x, self._follows(node, x, is_followed)) for x in children(node))

    def _keeps_models_apart(self, union: Node) -> bool:
        """Whether it compares no rows, and its sides' models stay models under a known name."""
        if union["setop_type"] != "UNION" or not (union["setop_all"] and self._may_unite):
            return False
        whole = self._models_in(union)
        if whole is None or not all(map(self._is_model, whole)):
            return False
        sides = map(self._models_in, union["children"])
        return all(x is not None and {*x.values()} <= {*whole.values()} for x in sides)

    def _is_row(self, path: list[str]) -> bool:
        if len(path) != 1 or (name := path[0].lower()) in self._models:
            return False
        return name in self._sources or name.startswith("unnamed_subquery")

    def _is_features(self, node: Node) -> bool:
        """A whole row or some columns by a pattern, of which our functions read no blob."""
        parts = [argument["expression"] for argument in node.get("arguments", ())]
        is_unpacked = bool(parts) and all(x["type"] == "OPERATOR_UNPACK" for x in parts)
        is_packed = node.get("function_name") in ("struct_pack", "list_value", "row")
        return self._is_row(node.get("column_names", [])) or (is_packed and is_unpacked)

    def _follows(self, node: Node, child: Node, is_followed: bool) -> bool:
        if node.get("type") == "SELECT_NODE":
            if any(child is item for item in node["select_list"]):
                return is_followed
            groups = node["group_expressions"]
            return (
                child is node["from_table"]
                or child is node["cte_map"]
                or any(child is x for x in groups)
            )
        if is_query(node):  # a UNION or the like, which names its columns after one side's
            return child is node["cte_map"]
        if node.get("column_name_alias") or node.get("aliases"):
            return False
        if node.get("type") == "JOIN":
            return child is not node["condition"]
        if "class" not in node:  # it holds a query, or else an expression that is used
            return is_followed and "class" not in child
        if node["class"] == "SUBQUERY":
            return node["subquery_type"] == "EXISTS" and "class" not in child
        return node["type"] in _TESTS_FOR_NULL
