"""Spelling out calls of ours in terms that both the kernels and DuckDB know."""

from functools import partial
from typing import Any

from ...engine.errors import OptionError, QueryError
from ...engine.in_order import PerRow
from ...engine.places import PlaceFunction
from ...engine.registry import FUNCTIONS
from ...engine.rows import FrameFunction, LagFunction, RowFunction
from ...engine.series_functions import SeriesFunction
from ..native import planned
from ..native.aggregates import needs_window
from . import calls
from .arrival import Arrivals, Scope
from .context import Context, Interval, Miss
from .syntax import (
    Node,
    add_argument,
    arguments,
    become,
    built_in_name,
    conjunction,
    conjuncts,
    copied,
    options,
    our_function,
    sort_key,
    walk,
)
from .ties import right_columns

# Marks the parts of a formula with the name that the user wrote.
WRITTEN_AS = "written_as"
_WINDOW = ("partitions", "orders", "start", "end", "start_expr", "end_expr", "exclude_clause")
ORDERING = {
    "COMPARE_LESSTHAN": "<",
    "COMPARE_LESSTHANOREQUALTO": "<=",
    "COMPARE_GREATERTHAN": ">",
    "COMPARE_GREATERTHANOREQUALTO": ">=",
}


def spell_out(call: Node, context: Context) -> None:
    function = our_function(call)
    # By its name alone, since `x.f()` is `f(x)`.
    own = FUNCTIONS.declared.get(call.get("function_name", "").lower())
    if own and own.is_users and own.form == "scalar":
        if (
            call["class"] == "WINDOW"
            or call["distinct"]
            or call["filter"]
            or call["order_bys"]["orders"]
        ):
            raise QueryError(f"{own.name} takes one row: it has no OVER, FILTER or ORDER BY")
        calls.call_by_name(call, own.name, planned.SCALAR)
        if any(node.get("type") == "OPERATOR_UNPACK" for node in walk(call, False)):
            calls.spell_out_names(call)
    if isinstance(function, PlaceFunction):
        _varying_as_text(call, function, context)
    elif (
        isinstance(function, SeriesFunction) and function.needs_times and len(arguments(call)) == 2
    ):
        keys = call["arg_orders"] if call["class"] == "WINDOW" else call["order_bys"]["orders"]
        keys.insert(0, sort_key(call["arguments"].pop(1)["expression"]))
    if isinstance(function, SeriesFunction):
        _by_position(call, function, context)
    if not isinstance(function, RowFunction | PerRow | FrameFunction | LagFunction):
        return
    if call["class"] != "WINDOW" or not call["orders"]:
        raise needs_window(function)
    name = function.name
    if call["distinct"] or call["filter_expr"] or call["arg_orders"] or call["has_ignore_nulls"]:
        raise QueryError(f"{name} takes no DISTINCT, FILTER, IGNORE NULLS or ORDER BY of its own")
    has_frame = call["start"] != "UNBOUNDED_PRECEDING" or call["exclude_clause"] != "NO_OTHER"
    has_frame |= call["end"] not in ("CURRENT_ROW_RANGE", "CURRENT_ROW_ROWS")
    if not isinstance(function, FrameFunction):
        if has_frame:
            raise QueryError(f"{name} takes no frame: leave out the ROWS or RANGE clause")
        if isinstance(function, LagFunction):
            _by_formula(call, name, _formula_of_lags(call, function, context), {}, context)
        return
    if "FOLLOWING" in call["start"] + call["end"]:
        raise QueryError(f"{name} never looks ahead: its frame cannot hold FOLLOWING rows")
    if len(call["arguments"]) != 1 or call["arguments"][0]["name"]:
        raise QueryError(f"{name} takes one argument, and its window as a frame: {function.usage}")
    frame = {} if has_frame else {"end": "CURRENT_ROW_ROWS"}
    _by_formula(call, name, function.formula, frame, context)
    if name == "drawdown" and not has_frame:
        call[WRITTEN_AS] = name  # one kernel can work out the whole formula


def _by_formula(call: Node, name: str, template: str, frame: Node, context: Context) -> None:
    window = {part: call[part] for part in _WINDOW} | frame
    formula = context.syntax.expression(template, x=arguments(call)[0])
    for node in [node for node in walk(formula, False) if node.get("class") == "WINDOW"]:
        node.update(copied(window), **{WRITTEN_AS: name})
    become(call, formula)


def _formula_of_lags(call: Node, function: LagFunction, context: Context) -> str:
    if len(arguments(call)) != 1:
        raise OptionError(f"wrong number of arguments: write {function.usage}")
    try:
        return function.formula({n: context.option(x, n) for n, x in options(call).items()})
    except Miss as miss:
        raise OptionError(f"{function.name}: {miss}") from None


def _varying_as_text(call: Node, function: PlaceFunction, context: Context) -> None:
    """As text, a list that is the same in every row is read once and gathered as one word."""
    for argument in call["arguments"]:
        name, expression = argument["name"].lower(), argument["expression"]
        classes = {node.get("class") for node in walk(expression, False)}
        if name in function.varying and classes & {"SUBQUERY", "COLUMN_REF"}:
            cast = f"x::{function.varying[name]}::VARCHAR"
            text = context.syntax.expression(cast, x=expression | {"alias": ""})
            argument.update(name=planned.VARYING + name, expression=text)


def _by_position(call: Node, function: SeriesFunction[Any], context: Context) -> None:
    """Optional series that come by name take their places, with NULL for those left out."""
    given, named = arguments(call), options(call)
    function.check_unnamed(len(given), named)
    later = function.arguments[len(given) :] if len(given) >= len(function.required) else ()
    if named.keys() & later:
        given += [named.get(name) or context.syntax.expression("NULL::DOUBLE") for name in later]
        rest = [a for a in call["arguments"] if a["name"] and a["name"].lower() not in later]
        call["arguments"] = []
        for expression in given:
            add_argument(call, "", expression)
        call["arguments"] += rest


def second_inequality(join: Node, scope: Scope, context: Context) -> None:
    """DuckDB takes one, so `a >= b - span` beside `a <= b` becomes `a - b >= -span`."""
    expression, parts = context.syntax.expression, []
    for part in conjuncts(join["condition"]):
        if part["type"] == "COMPARE_BETWEEN":
            ends = (">=", "lower"), ("<=", "upper")
            parts += [expression(f"x {sign} e", x=part["input"], e=part[end]) for sign, end in ends]
        else:
            parts.append(part)

    def names(*sides: Node) -> set[str]:
        return {".".join(side.get("column_names", "?")).lower() for side in sides}

    if len(ordering := [part for part in parts if part["type"] in ORDERING]) < 2:
        return
    pairs = [names(x["left"], x["right"]) for x in _across(ordering, join, scope, context)]
    for part in ordering:
        for plain, moved in (("left", "right"), ("right", "left")):
            sign = built_in_name(part[moved])
            time, *span = arguments(part[moved]) if sign in ("+", "-") else [{}]
            if not span or "?" in (pair := names(part[plain], time)) or pair not in pairs:
                continue
            shift = span[0] if sign == "+" else expression("-x", x=span[0])
            if _counts_months(shift, context):  # beside a difference, each would be 30 days
                become(part, expression("coalesce(x, false)", x=part))
            else:
                part[plain], part[moved] = expression("a - b", a=part[plain], b=time), shift
            join["condition"] = conjunction(parts)
            break


def _across(comparisons: list[Node], join: Node, scope: Scope, context: Context) -> list[Node]:
    """Those that are known to have columns of both sides, or else those that may have."""
    has_column = partial(
        Arrivals(context.syntax, context.schema, [], set()).has_column, scope=scope
    )
    known, unknown = [], []
    for part in comparisons:
        if None in (names := right_columns(part, join, has_column)):
            unknown.append(part)
        elif any(names) and not all(names):
            known.append(part)
    return known or unknown


def _counts_months(span: Node, context: Context) -> bool:
    try:
        length = context.span(span, "")
    except Miss:
        return False
    return isinstance(length, Interval) and bool(length.months)


def exact_tolerances(join: Node, context: Context) -> None:
    """DuckDB's difference of two times stops at microseconds."""
    for part in conjuncts(join["condition"]):
        for one, other in (
            (("left", "right"), ("right", "left")) if part["type"] in ORDERING else ()
        ):
            if built_in_name(part[one]) == "-" and len(times := arguments(part[one])) == 2:
                try:
                    span = context.tolerance(part[other])
                except Miss:
                    continue
                if isinstance(span, Interval) and not span.months:
                    exact = context.syntax.expression
                    part[one] = exact("epoch_ns(a) - epoch_ns(b)", a=times[0], b=times[1])
                    part[other] = exact("epoch_ns(span::INTERVAL)", span=part[other])
