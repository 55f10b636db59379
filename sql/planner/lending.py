"""Making large models travel as their hashes, in a query that could copy one for each row.

A model is lent where it enters, from a table or a fit, and redeemed if it is in the result. That is
done only if nothing between can see its blob, other than the functions of a model.
"""

import re
from functools import partial
from typing import Any, TypeGuard

import duckdb
import polars as pl

from ...engine.errors import Error
from ...engine.ml.methods import HASH_BYTES, ModelMethod
from ..native.logical import quoted
from ..native.planned import LEND, REDEEM
from .arrival import Scope, name_of, with_ctes
from .context import Context, Miss
from .model_uses import ModelUses, is_a_fit, takes_a_model
from .syntax import (
    Node,
    arguments,
    become,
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
# Any other table function could name a CTE in text, or in a macro's body.
_READS_NO_CTE = re.compile(r"range|generate_series|unnest|read_\w+")


def is_model(dtype: pl.DataType) -> TypeGuard[pl.Struct]:
    fields = dtype.to_schema() if isinstance(dtype, pl.Struct) else {}
    return fields.keys() >= _FIELDS and fields["data"] == pl.Binary


def model_columns(context: Context, table: str) -> list[str]:
    schema = context.schema(table)
    return [each.name for each in (schema.columns if schema else ()) if is_model(each.dtype)]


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
    fits = filter(is_a_fit, items)
    names = {name.lower() for _, own in tables for name in own} | {x["alias"].lower() for x in fits}
    called = (x["function"]["function_name"] for x in nodes if x.get("type") == "TABLE_FUNCTION")
    if not names or (ctes and not all(_READS_NO_CTE.fullmatch(name.lower()) for name in called)):
        return
    uses = ModelUses(names, nodes, partial(_models_in, context, _root_scope(tree, nodes)))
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
