"""`window_join` as a lateral join, which is how it runs wherever its kernels cannot."""

from typing import Any, NamedTuple

from ...engine.arrays import DAY
from ...engine.errors import OptionError
from ...engine.registry import SeriesFunction
from ..native.logical import HIDDEN, quoted
from .arrival import Scope
from .context import Context, Interval
from .syntax import Node, built_in_name, column, copied, our_function, sort_key, table, walk
from .table_calls import TableCall
from .ties import IN_ORDER

NAME = "window_join"
_OPTIONS = ["aggregates", "before", "after", "by", "time", "prevailing"]
_LEFT, _RIGHT, _NUMBER, _NEXT = (f"{HIDDEN}{name}" for name in ("left", "right", "number", "next"))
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
    call = TableCall(source, scope, context, ["left", "right"], _OPTIONS)
    left, right = call.tables
    own = [call.stored(name) for name in call.tables]
    shared = own[1] or own[0] or call.stored_within(right) or call.stored_within(left)
    right_keys = call.keys(shared)
    left_keys = call.keys(own[0]) if own[0] and own[0].key and right_keys else right_keys
    spans = [call.value(option, 0) for option in ("before", "after")]
    in_nanoseconds = any(isinstance(span, Interval) for span in spans)
    prevailing = call.value("prevailing", False)
    if not isinstance(prevailing, bool):
        raise OptionError(f"{NAME}: prevailing must be true or false, not {prevailing!r}")
    join = WindowJoinCall(
        (table(left), table(right)),
        list(zip(left_keys, right_keys, strict=True)),
        (call.time(own[0] or shared), call.time(shared)),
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
    left, right = quoted(_LEFT), quoted(right_name)
    number = (
        "epoch_ns({0})" if join.in_nanoseconds else _WHOLE if join.before or join.after else "{0}"
    )
    now = number.format(f"{left}.{quoted(join.times[0])}")
    time, following = (number.format(f"{right}.{quoted(name)}") for name in (join.times[1], _NEXT))
    start, end = (f"{now} + ({span})" if span else now for span in (-join.before, join.after))
    within = f"{time} >= {start}"
    if join.prevailing:
        within = f"({within} OR coalesce({following} > {start}, true))"
    equal = [f"{left}.{quoted(ours)} = {right}.{quoted(theirs)}" for ours, theirs in join.keys]
    keys = ", ".join(quoted(theirs) for _, theirs in join.keys)
    items = copied(join.aggregates)
    for node in (node for item in items for node in walk(item, False)):
        is_ordered = built_in_name(node) in IN_ORDER or isinstance(
            our_function(node), SeriesFunction
        )
        if is_ordered and node["class"] == "FUNCTION" and not node["distinct"]:
            orders = node["order_bys"]["orders"]
            orders += [] if orders else [sort_key(column(join.times[1]))]
            orders.append(sort_key(column(_NUMBER), orders[0]["type"]))
    return f"""
        SELECT * FROM {left} AS {left}, LATERAL (
            SELECT {", ".join(map(context.syntax.expression_text, items))} FROM (
                SELECT *, row_number() OVER w AS {quoted(_NUMBER)},
                    lead({quoted(join.times[1])}) OVER w AS {quoted(_NEXT)}
                FROM {quoted(_RIGHT)} AS {right}
                WINDOW w AS ({keys and f"PARTITION BY {keys}"} ORDER BY {quoted(join.times[1])})
            ) AS {right} WHERE {" AND ".join([*equal, within, f"{time} <= {end}"])}
        )"""
