"""Moving a PIVOT's grouping into a subquery, where kernels and the order of arrival reach it.

The PIVOT is then left with at most one row for each of its cells.
"""

from ..native.logical import HIDDEN, quoted
from .syntax import (
    Node,
    Syntax,
    become,
    built_in_name,
    column,
    select_from,
    subquery,
    walk,
)
from .tokens import Cursor, Tokens

NAMES = ("pivot", "pivot_wider")
_AFTER_GROUPS = ("order", "limit", "offset", "union", "except", "intersect", "returning", ")")
_AFTER_ON = ("using", "group", *_AFTER_GROUPS)
_READS_A_TABLE = {"from", "insert", "table", "unpivot", *NAMES}
# Every other aggregate is NULL for a cell without rows.
_ZERO_IF_EMPTY = ("count", "count_star", "regr_count", "approx_count_distinct", "entropy")
_CELL = f"{HIDDEN}cell"


def group_first(pivot: Node, syntax: Syntax) -> None:
    """For one that lists its columns, and so has a parse tree."""
    on = [each for part in pivot["pivots"] for each in part["pivot_expressions"]]
    if query := _cells(on, pivot["aggregates"], pivot["groups"], syntax):
        pivot["source"] = subquery(query | {"from_table": pivot["source"]})


def grouped_first(tokens: Tokens, syntax: Syntax) -> Tokens:
    """For each `PIVOT source ON …` of a statement, which has no tree if it finds its columns."""
    for i in reversed([i for i, token in enumerate(tokens) if token.word in NAMES]):
        tokens = _rewritten(tokens, i + 1, syntax) or tokens
    return tokens


def _rewritten(tokens: Tokens, first: int, syntax: Syntax) -> Tokens | None:
    cursor = Cursor(tokens, first + 1)
    is_a_suffix = tokens.word(first) == "(" and cursor.until("for", ")") and cursor.word == "for"
    cursor = Cursor(tokens, first)
    source = cursor.until("on", "join", *_AFTER_ON)
    if is_a_suffix or not cursor.skip("on"):
        return None
    written, listings, after_source = [], [], cursor.position
    while not written or cursor.skip(","):
        written.append(cursor.until("in", ",", *_AFTER_ON))
        listings.append(cursor.until(",", *_AFTER_ON))
    using = cursor.until("group", *_AFTER_GROUPS) if cursor.skip("using") else "count(*)"
    rest = tokens.text(cursor.position)
    names = cursor.until(*_AFTER_GROUPS) if cursor.skip("group", "by") else ""
    groups = [token.value for token in Tokens(names) if token.text not in ("(", ",", ")")]
    trees = [syntax.parse(f"SELECT {text}") for text in (", ".join(written), using)]
    on, items = (tree["select_list"] if tree else [] for tree in trees)
    if len(on) != len(written):
        return None
    # After more than a name, IN may be a part of the expression.
    is_unclear = any(t and x["class"] != "COLUMN_REF" for x, t in zip(on, listings, strict=True))
    # DuckDB finds columns by their text, in which equal values such as 0.0 and -0.0 can differ.
    texts = [
        syntax.expression("x::VARCHAR", x=x) | {"alias": f"{_CELL} text {i}"}
        for i, x in enumerate(on)
        if not listings[i]
    ]
    if is_unclear or not (query := _cells(on, items, groups, syntax)):
        return None
    query["select_list"] += texts
    cells = f"FROM {source} {syntax.text(query)}"
    if texts:
        cells = f"SELECT * EXCLUDE ({', '.join(quoted(x['alias']) for x in texts)}) FROM ({cells})"
    first_cte = _start_of_ctes(tokens, first - 1, after_source)
    before, ctes = tokens.text(0, first_cte), tokens.text(first_cte, first - 1)
    parts = (f"{syntax.expression_text(x)} {tail}" for x, tail in zip(on, listings, strict=True))
    return Tokens(
        f"{before} PIVOT ({ctes} {cells}) ON {', '.join(parts)} "
        f"USING {', '.join(map(syntax.expression_text, items))} {rest}"
    )


def _start_of_ctes(tokens: Tokens, pivot: int, after_source: int) -> int:
    """Of those before a PIVOT that only its source can use. Beside it, the planner sees them."""
    stop = tokens.end_of_group(pivot)
    start = next(
        (i for i in range(pivot) if tokens.word(i) == "with" and tokens.end_of_group(i) == stop),
        pivot,
    )
    outer = {tokens.word(i) for i in tokens.outside_parentheses(start, pivot)}
    later = {token.word for token in tokens[after_source:stop]}
    return pivot if (outer | later) & _READS_A_TABLE or tokens.word(pivot - 1) != ")" else start


def _cells(on: list[Node], items: list[Node], groups: list[str], syntax: Syntax) -> Node | None:
    """The query of the cells, less its FROM. `on` and `items` are changed to read its result."""
    calls = [list(filter(syntax.is_aggregate, walk(item, False))) for item in items]
    nodes = [node for each in (*on, *items) for node in walk(each, False) if "class" in node]
    paths = [node["column_names"] for node in nodes if "column_names" in node]
    if (
        not (on and items)
        or any(len(each) != 1 for each in calls)
        or any(node["class"] in ("STAR", "WINDOW", "SUBQUERY", "LAMBDA") for node in nodes)
        or any(len(path) > 1 or path[0].startswith(_CELL) for path in paths)
    ):
        return None
    shown = [column(name) for name in groups]
    if not groups:  # then they are the columns that it does not use
        used = {name.lower(): name for (name,) in paths}
        shown = [syntax.expression("*") | {"exclude_list": list(used.values())}]

    def moved(expression: Node, template: str) -> None:
        name = f"{_CELL} {len(shown)}"
        shown.append(expression | {"alias": name})
        become(expression, syntax.expression(template, x=column(name)))

    for expression in on:
        moved(expression, "x")
    for item, (call,) in zip(items, calls, strict=True):
        if len(items) > 1 and not item["alias"]:
            item["alias"] = syntax.expression_text(item)
        moved(
            call, "coalesce(first(x), 0)" if built_in_name(call) in _ZERO_IF_EMPTY else "first(x)"
        )
    source = syntax.query("SELECT 1")["from_table"]
    return select_from(source, shown) | {"aggregate_handling": "FORCE_AGGREGATES"}
