"""Letting a fit read a stored table by itself, if gathering would not fit or there is a cluster.

The call stays, so DuckDB still checks it and finds its groups. But its arguments become NULLs of
their types, and it is told the name of a flow to read instead. See `native.scanning`.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from ....engine.budget import size_text
from ....engine.features import Features
from ....engine.limits import fits, room
from ....engine.ml.model import Fit
from ....engine.workers import current_workers
from ...cluster_fits import remote_parts
from ...flows.fit_rows import FitRows
from ...native.aggregates import OWN_KEY, OWN_ROWS
from ..arrival import Scope, with_ctes
from ..context import Context, Miss
from ..function_kinds import Kind
from ..syntax import (
    Node,
    add_argument,
    arguments,
    children,
    conjunction,
    copied,
    expressions,
    is_query,
    options,
    our_function,
    select_from,
    string,
    walk,
)
from .fit_inputs import FitInputs

# With more keys, a cluster does better to take a model each.
_FEW_KEYS = 8
_ROWS_WORTH_PASSES = 2_000_000


def plan_large_fits(node: Node, scope: Scope, context: Context) -> bool:
    """Whether it changed the tree."""
    has_changed = False
    if is_query(node):
        scope = with_ctes(node, scope)
        for entry in node["cte_map"]["map"]:
            own = scope[entry["key"].lower()].scope
            has_changed |= plan_large_fits(entry["value"], own, context)
    for child in children(node):
        if child is not node.get("cte_map"):
            has_changed |= plan_large_fits(child, scope, context)
    return (node.get("type") == "SELECT_NODE" and _plan_select(node, scope, context)) or has_changed


def _plan_select(select: Node, scope: Scope, context: Context) -> bool:
    planned = []
    for call in expressions(select):
        if call["class"] == "FUNCTION" and isinstance(function := our_function(call), Fit):
            known = len(context.notes)
            try:
                planned += filter(None, [_planned(call, function, select, scope, context)])
            except Miss as miss:
                del context.notes[known:]
                does = "keeps sums for a struct of numbers, and else " * function.can_merge
                does += "gathers its rows, on the disk if memory is short"
                context.missed(function.name, f"it {does}, since {miss}")
    for call, rows, key in planned:
        name = context.fresh("fit")
        context.engine.add_table(name, rows)
        for argument in _inputs(call):
            hidden = "CASE WHEN false THEN x END"
            argument["expression"] = context.syntax.expression(hidden, x=argument["expression"])
        add_argument(call, OWN_ROWS, string(name))
        add_argument(call, OWN_KEY, copied(key) if key else string(""))
    if planned and not planned[0][2] and not _reads_rows(select, context):
        parts = [context.syntax.expression("false"), select["where_clause"]]
        select["where_clause"] = conjunction(list(filter(None, parts)))
    return bool(planned)


def _inputs(call: Node) -> list[Node]:
    return [each for each in call["arguments"] if each["name"].lower() in ("", "weight")]


def _planned(
    call: Node, function: Fit, select: Node, scope: Scope, context: Context
) -> tuple[Node, Any, Node | None] | None:
    given = [each["expression"] for each in _inputs(call)]
    if not len(function.required) <= len(arguments(call)) <= len(given) <= len(function.arguments):
        return None
    if call["distinct"] or call["order_bys"]["orders"]:
        raise Miss("it has DISTINCT or an ORDER BY")
    key = _group(select, context)
    items = [x | {"alias": f"argument {i}"} for i, x in enumerate(filter(None, [*given, key]))]
    if any(node.get("class") == "STAR" for item in items for node in walk(item, False)):
        raise Miss("it takes columns by a pattern")
    where = conjunction(list(filter(None, [select["where_clause"], call["filter"]])))
    query = select_from(select["from_table"], items, where) | {"sample": select["sample"]}
    query = copied(query) | {"cte_map": context.standing_alone(query, scope)["cte_map"]}
    inputs = FitInputs(query, function.model.target, key is not None)
    rows, notes = inputs.rows(context)
    chosen = {
        name: context.option(x, name) for name, x in options(call).items() if name != "weight"
    }
    chosen = function.options.checked(chosen)
    takes_passes = (model := function.model(**chosen).checked()).takes_passes
    counts = rows.parts(None).stored_rows()
    if current_workers() and takes_passes and np.count_nonzero(counts) <= _FEW_KEYS:
        try:
            rows = replace(rows, remote=remote_parts(inputs, context))
        except Miss as miss:
            context.notes.append(f"local: {function.name}: {miss}")
    is_whole = not (key or rows.flow.steps) and rows.flow.selection.spans is None
    if is_whole and model.makes_few_passes and counts.sum() >= _ROWS_WORTH_PASSES:
        rows = replace(rows, prefers_passes=True)
    size = int(counts.sum()) * function.bytes_per_row(rows.width)
    needs = f"up to {counts.sum():,} rows need {size_text(size)}"
    needs += f" and there are {size_text(room())}"
    if rows.remote:
        how = "by passes on the cluster, from which only sums come back"
    elif _keeps_sums(function, rows, chosen):
        how = "keeps only sums"
    elif rows.prefers_passes:
        how = "by passes over the table, since so few are quicker than gathering its rows"
    elif fits(size):
        how = f"in memory, since {needs}"
    else:
        how = "keys in batches that fit, and a larger one " if key else ""
        how += "by passes over the table" if takes_passes else "refused if too many rows are left"
        how += f", since {needs}"
    context.notes.append(f"kernel: {function.name}: {how}")
    is_held = fits(size) or _keeps_sums(function, rows, chosen)
    if is_held and not (rows.remote or rows.prefers_passes):
        return None
    context.notes += [f"kernel: {note}" for note in notes]
    return call, rows, key


def _keeps_sums(function: Fit, rows: FitRows, chosen: dict[str, Any]) -> bool:
    """As it does for a struct of numbers."""
    taken = rows.features
    if taken.names is None or taken.texts:
        return False
    features = Features(np.empty((0, taken.width)), taken.names, {})
    return function.mergeable(features, False, chosen) is not None


def _group(select: Node, context: Context) -> Node | None:
    """The one expression that the SELECT is grouped by, if any."""
    groups, items = select["group_expressions"], select["select_list"]
    if select["aggregate_handling"] == "FORCE_AGGREGATES":
        groups = [
            item
            for item in items
            if item["class"] != "CONSTANT"
            and not any(map(context.syntax.is_aggregate, walk(item, False)))
        ]
    if len(groups) > 1 or len(select["group_sets"]) > 1:
        raise Miss("its groups are not those of the table's key")
    number = groups[0].get("literal", {}) if groups else {}
    if number.get("kind") == "INTEGER" and 1 <= int(number["text"]) <= len(items):
        groups = [items[int(number["text"]) - 1]]
    return groups[0] if groups else None


def _reads_rows(select: Node, context: Context) -> bool:
    """Whether an aggregate, or something that may hide one, still needs the rows from DuckDB."""
    return any(
        node["class"] == "SUBQUERY" or context.syntax.kind(node) & (Kind.AGGREGATE | Kind.UNKNOWN)
        for node in expressions(select)
        if all(each["name"] != OWN_ROWS for each in node.get("arguments", ()))
    )
