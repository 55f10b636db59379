"""`window_join` as a lateral join, which is how it runs wherever its kernels cannot."""

from typing import Any, NamedTuple

from ...engine.arrays import DAY
from ...engine.errors import OptionError
from ...engine.series_functions import SeriesFunction
from ..native.logical import HIDDEN, quoted
from .arrival import Scope
from .context import Context, Interval
from .syntax import (
    Node,
    built_in_name,
    column,
    copied,
    our_function,
    select_from,
    sort_key,
    table,
    walk,
)
from .table_calls import TableCall
from .ties import IN_ORDER

NAME = "window_join"
OPTIONS = ["aggregates", "before", "after", "by", "time", "prevailing"]
_LEFT, _RIGHT, _NUMBER = (f"{HIDDEN}{name}" for name in ("left", "right", "number"))
_ROWS, _AT, _BUCKET, _EARLIER = (
    quoted(f"{HIDDEN}{name}") for name in ("rows", "at", "bucket", "earlier")
)
_WHOLE = "if(typeof({0}) = 'DATE', {0}::DATE - DATE '1970-01-01', {0}::HUGEINT)"


class WindowJoinCall(NamedTuple):
    """Pairs are of the left and the right side."""

    sources: tuple[Node, Node]
    keys: list[tuple[str, str]]
    times: tuple[str, str]
    before: int
    after: int
    # Whether those count nanoseconds, or else the time column's own integers.
    in_nanoseconds: bool
    prevailing: bool
    aggregates: list[Node]


def spell_out(source: Node, scope: Scope, context: Context) -> WindowJoinCall:
    call = TableCall(source, scope, context, ["left", "right"], OPTIONS)
    left, right = call.tables
    (ours, theirs), layouts = map(call.columns, call.tables), list(map(call.layout, call.tables))
    times = call.time(left, ours, layouts), call.time(right, theirs, layouts[::-1])
    left_key = layouts[0].key.name.lower() if layouts[0] and layouts[0].key else ""
    if layouts[1] and not layouts[1].key and left_key not in map(str.lower, theirs):
        layouts[0] = None  # one series on the right serves every key on the left
    keys = zip(call.keys(left, ours, layouts), call.keys(right, theirs, layouts[::-1]), strict=True)
    spans = [call.value(option, 0, is_span=True) for option in ("before", "after")]
    in_nanoseconds = any(isinstance(span, Interval) for span in spans)
    prevailing = call.value("prevailing", False)
    if not isinstance(prevailing, bool):
        raise OptionError(f"{NAME}: prevailing must be true or false, not {prevailing!r}")
    join = WindowJoinCall(
        (table(left), table(right)),
        list(keys),
        times,
        _length(spans[0], in_nanoseconds),
        _length(spans[1], in_nanoseconds),
        in_nanoseconds,
        prevailing,
        [_aggregate(text, context) for text in call.texts("aggregates") or ()],
    )
    if not join.aggregates:
        raise OptionError(f"{NAME} needs aggregates, as in aggregates := ['max(ask) AS high']")
    if join.before + join.after < 0:
        raise OptionError(f"{NAME}: the window ends before it starts. before counts backwards")
    kind = theirs[times[1]]
    for each in (ours[times[0]], kind) if any(spans) else ():
        if each.id in ("float", "double", "decimal"):
            raise OptionError(f"{NAME} would round times of type {each}: cast them to integers")
    if any(spans) and in_nanoseconds != kind.id.startswith("time") and kind.id != "date":
        raise OptionError(f"{NAME}: before and after must suit times of type {kind}")
    # Where a column is missing, this says so more plainly than the join would.
    context.describe(select_from(table(right), join.aggregates), scope)
    call.become(_lateral(join, right, context), {_LEFT: left, _RIGHT: right})
    source[NAME] = len(context.window_joins)
    context.window_joins.append(join)
    return join


def _length(span: Any, in_nanoseconds: bool) -> int:
    if isinstance(span, Interval) and not span.months:
        return span.days * DAY + span.nanoseconds
    if type(span) is int and not (span and in_nanoseconds):
        return span
    kinds = "intervals without months, or integers if the times are"
    raise OptionError(f"{NAME}: before and after must be {kinds}")


def _aggregate(text: str, context: Context) -> Node:
    query, bare = context.syntax.parse(f"SELECT {text}") or {}, context.syntax.query("SELECT 1")
    items = query.get("select_list", [])
    clauses = [name for name in bare if name not in ("select_list", "from_table")]
    is_alone = len(items) == 1 and all(query[name] == bare[name] for name in clauses)
    if not (
        is_alone
        and query["from_table"]["type"] == "EMPTY"
        and any(map(context.syntax.is_aggregate, walk(items[0], False)))
    ):
        raise OptionError(f"{NAME}: {text!r} is not one aggregate, such as 'max(ask) AS high'")
    return items[0] | {"alias": items[0]["alias"] or context.syntax.expression_text(items[0])}


def _lateral(join: WindowJoinCall, right_name: str, context: Context) -> str:
    """A window touches two buckets of its own width at most, which makes a hash join of it."""
    left, right, number = quoted(_LEFT), quoted(right_name), quoted(_NUMBER)
    has_width, time = bool(join.before or join.after), quoted(join.times[1])
    position = "epoch_ns({0})::HUGEINT" if join.in_nanoseconds else _WHOLE if has_width else "{0}"
    start = end = position.format(f"{left}.{quoted(join.times[0])}")
    equal = "".join(f"{left}.{quoted(a)} = {right}.{quoted(b)} AND " for a, b in join.keys)
    rows = f"FROM {_ROWS} {right} WHERE {equal} {_AT} = {start}"
    if has_width:
        start, end, width = (
            f"({start} - ({join.before}))",
            f"{end} + ({join.after})",
            join.before + join.after + 1,
        )
        rows = f"""SELECT * EXCLUDE ({_BUCKET})
            FROM (SELECT *, {_AT} // {width} - unnest([0, 1]) AS {_BUCKET} FROM {_ROWS}) {right}
            WHERE {equal} {_BUCKET} = {start} // {width} AND {_AT} BETWEEN {start} AND {end}"""
    source, shown = f"{left} AS {left}", "*"
    if join.prevailing:
        source = f"""(SELECT {left}.*, {right}.{number} AS {_EARLIER} FROM {source}
            ASOF LEFT JOIN {_ROWS} {right} ON {equal} {start} >= {right}.{_AT}) {left}"""
        rows += f""" UNION ALL FROM {_ROWS} {right}
            WHERE {equal} {number} = {left}.{_EARLIER} AND {_AT} < {start}"""
        shown = f"* EXCLUDE ({_EARLIER})"
    keys = ", ".join(quoted(theirs) for _, theirs in join.keys)
    items = (context.syntax.expression_text(_in_order(each, join)) for each in join.aggregates)
    return f"""
        WITH {_ROWS} AS (
            SELECT *, {position.format(time)} AS {_AT},
                row_number() OVER ({keys and f"PARTITION BY {keys}"} ORDER BY {time}) AS {number}
            FROM {quoted(_RIGHT)} AS {right}
        )
        SELECT {shown} FROM {source}, LATERAL (SELECT {", ".join(items)} FROM ({rows}) {right})"""


def _in_order(aggregate: Node, join: WindowJoinCall) -> Node:
    aggregate = copied(aggregate)
    for node in walk(aggregate, False):
        is_series = isinstance(our_function(node), SeriesFunction)
        if (
            (is_series or built_in_name(node) in IN_ORDER)
            and "order_bys" in node
            and not node["distinct"]
        ):
            orders = node["order_bys"]["orders"]
            orders += [] if orders else [sort_key(column(join.times[1]))]
            orders.append(sort_key(column(_NUMBER), orders[0]["type"]))
    return aggregate
