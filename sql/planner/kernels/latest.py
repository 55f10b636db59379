"""Recognising queries that need only the latest row of each key."""

from collections.abc import Set
from dataclasses import replace

from ...flows.latest import Unbeaten, latest_rows
from ..context import Miss
from ..function_kinds import Kind
from ..syntax import Node, arguments, built_in_name, conjunction, conjuncts
from ..ties import AT_HIGHEST
from .calls import descends
from .clauses import Clauses
from .relation import Relation
from .trees import column_name, identity


def wanted_as_one(condition: Node | None) -> set[str]:
    """The names that it tests as in `WHERE rn = 1`."""
    tests = filter(_keeps_first, conjuncts(condition))
    return {
        names[0].lower()
        for test in tests
        if len(names := test["left"].get("column_names", ())) == 1
    }


def _keeps_first(test: Node) -> bool:
    return test["type"] in ("COMPARE_EQUAL", "COMPARE_LESSTHANOREQUALTO") and _is_one(test["right"])


def plan_latest(relation: Relation, clauses: Clauses, ones: Set[str]) -> tuple[Relation, Clauses]:
    """Drop the rows that cannot matter, and leave the query to choose among the others."""
    if not relation.flow.is_row_wise or not (relation.flow.time or relation.is_large):
        return relation, clauses
    windows = {identity(node): node for node in clauses.nodes() if node["class"] == "WINDOW"}
    if relation.flow.time is None:
        return _thinned(relation, clauses, windows, ones), clauses
    try:
        if clauses.is_grouped:
            present = _aggregated(relation, clauses)
        else:
            present = [] if _wants_latest(relation, clauses, windows, ones) else None
    except Miss:
        present = None
    if present is None:
        return relation, clauses
    attempt = relation.copy()
    try:
        attempt.apply_filters()
        columns = tuple(map(attempt.presence, present))
    except Miss as miss:
        relation.context.missed("latest rows", miss)
        return relation, clauses
    attempt.restart(latest_rows(attempt.flow, columns))
    attempt.notes.append("latest rows")
    if not (windows or clauses.is_grouped):  # one row of each key is left, so DISTINCT is done
        others = [each for each in clauses.rest["modifiers"] if each["type"] != "DISTINCT_MODIFIER"]
        clauses = replace(clauses, rest=clauses.rest | {"modifiers": others})
    if windows and not clauses.is_grouped:
        one = relation.context.syntax.expression("1::BIGINT")
        clauses = clauses.rebuilt(lambda node: one if node["class"] == "WINDOW" else None)
        open_tests = [
            test
            for test in clauses.take("qualify")
            if not (_keeps_first(test) and test["left"] == one)
        ]
        clauses.rest["qualify"] = conjunction(open_tests)
    return attempt, clauses


def _wants_latest(
    relation: Relation, clauses: Clauses, windows: dict[str, Node], ones: Set[str]
) -> bool:
    if windows:
        return _numbers_latest(windows, relation, clauses, ones)
    return _sorts_latest(relation, clauses)


def _thinned(
    relation: Relation, clauses: Clauses, windows: dict[str, Node], ones: Set[str]
) -> Relation:
    """For a data frame, whose key and time are those that the query names."""
    if window := next(iter(windows.values()), None):
        keys, orders = window["partitions"], window["orders"]
    else:
        keys = clauses.modifier("DISTINCT_MODIFIER").get("distinct_on_targets", ())
        orders = clauses.modifier("ORDER_MODIFIER").get("orders", ())
    if clauses.is_grouped or len(keys) != 1 or not orders:
        return relation
    named = keys[0], orders[-1]["expression"]
    key, time = (column_name(each if window else clauses.numbered(each) or each) for each in named)
    flow, attempt = relation.as_if_sorted(key, time), relation.copy()
    if not (flow and flow.key and flow.time):
        return relation
    try:
        if not _wants_latest(replace(relation, flow=flow), clauses, windows, ones):
            return relation
        attempt.apply_filters()
    except Miss:
        return relation
    attempt.flow = attempt.flow.then(Unbeaten(flow.key, flow.time))
    attempt.notes.append("latest rows")
    return attempt


def _is_key(expressions: list[Node], relation: Relation) -> bool:
    return all(column_name(each) == (relation.flow.key or "") for each in expressions)


def _aggregated(relation: Relation, clauses: Clauses) -> list[Node] | None:
    """The expressions whose latest value that is not NULL is needed as well."""
    calls = list(filter(relation.context.syntax.is_aggregate, clauses.nodes()))
    if not calls or not _is_key(clauses.groups, relation) or len(clauses.rest["group_sets"]) > 1:
        return None
    present = []
    for call in calls:
        name, given, keys = built_in_name(call), arguments(call), call["order_bys"]["orders"]
        if call["distinct"] or call["filter"] or not given:
            return None
        by_time = column_name(given[-1]) == relation.flow.time and not keys
        if name in AT_HIGHEST and len(given) == 2 and by_time:
            present.append(given[0])
        elif name in ("first", "last") and (keys or clauses.groups):
            if (name == "last") == descends(keys, relation, name):
                return None
        elif not (name == "max" and len(given) == 1 and by_time):
            return None
    return present


def _numbers_latest(
    windows: dict[str, Node], relation: Relation, clauses: Clauses, ones: Set[str]
) -> bool:
    """`QUALIFY row_number() OVER (PARTITION BY key ORDER BY time DESC) = 1`, or a WHERE around."""
    name, window = next(iter(windows.items()))
    if len(windows) > 1 or window["type"] != "WINDOW_ROW_NUMBER" or window["arg_orders"]:
        return False
    firsts = [test["left"] for test in filter(_keeps_first, conjuncts(clauses.rest["qualify"]))]
    shown = [each.lower() for each in clauses.names]
    firsts += [clauses.items[shown.index(each)] for each in ones if each in shown]
    parts = window["partitions"]
    by_key = _is_key(parts, relation) and bool(parts or not relation.flow.key)
    return by_key and descends(window["orders"], relation, "") and name in map(identity, firsts)


def _sorts_latest(relation: Relation, clauses: Clauses) -> bool:
    """`DISTINCT ON (key)` or `LIMIT 1`, with `ORDER BY time DESC`"""
    if any(Kind.MULTIPLYING in relation.context.syntax.kind(node) for node in clauses.nodes()):
        return False
    distinct, limit = clauses.modifier("DISTINCT_MODIFIER"), clauses.modifier("LIMIT_MODIFIER")
    targets = [clauses.numbered(each) or each for each in distinct.get("distinct_on_targets", ())]
    takes_one = (
        bool(limit)
        and _is_one(limit["limit"] or {})
        and not limit["offset"]
        and limit["limit_type"] == "ROW_COUNT"
    )
    keys = [
        key | {"expression": clauses.numbered(key["expression"]) or key["expression"]}
        for key in clauses.modifier("ORDER_MODIFIER").get("orders", ())
    ]
    keys = [key for key in keys if not _is_key([key["expression"]], relation)]
    is_per_key = bool(targets) and _is_key(targets, relation) if distinct else takes_one
    return is_per_key and descends(keys, relation, "")


def _is_one(expression: Node) -> bool:
    return expression.get("literal") == {"kind": "INTEGER", "text": "1"}
