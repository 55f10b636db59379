"""From a call of an aggregate or a window function to the kernel that works it out."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import polars as pl
import pyarrow as pa

from ....engine.arrays import from_arrow, to_arrow
from ....engine.column_functions import Gathering
from ....engine.errors import Error
from ....engine.places import PlaceFunction
from ....engine.reductions import Reduction
from ....engine.registry import Function
from ....engine.series_functions import SeriesFunction
from ....engine.ticks.aggregates import Statistic
from ....partitions.schema import arrow_type
from ...flows.calls import Aggregate, Call, Pick, Quantile
from ...flows.series_calls import SeriesCall
from ...native.planned import VARYING
from ..context import Miss
from ..syntax import Node, arguments, built_in_name, column, options, our_function
from ..ties import AT_HIGHEST, AT_LOWEST
from .relation import Relation, is_time
from .trees import column_name


class Planned(NamedTuple):
    call: Call
    # The types of its outputs, and what stands for the call in the query.
    types: dict[str, pl.DataType]
    expression: Node
    # If that is a struct, what stands for each field alone.
    fields: dict[str, Node] | None = None

    def giving(self, field: str | None) -> Node | None:
        """What stands for the call, or for one field, which spares building the others."""
        return self.expression if field is None else (self.fields or {}).get(field)


def call_and_field(node: Node) -> tuple[Node, str | None]:
    """The parts of `call.field`. Anything else is all call."""
    if node["type"] != "STRUCT_EXTRACT":
        return node, None
    call, field = node["children"]
    return call, field.get("literal", {}).get("text", "").lower()


def statistic(node: Node, relation: Relation) -> Planned:
    """An aggregate of values in any order."""
    name, given, context = built_in_name(node), arguments(node), relation.context
    keys = node["arg_orders"] if node["class"] == "WINDOW" else node["order_bys"]["orders"]
    if (
        node["distinct"]
        or keys
        or options(node)
        or node.get("export_state")
        or node.get("ignore_nulls")
    ):
        raise Miss(f"{name} has DISTINCT, an ORDER BY or an option")
    if name in ("median", "quantile_cont") and len(given) == 1 + (name != "median"):
        return _quantile(node, relation)
    name = "count" if name == "count_star" else name
    known = Statistic.named(name)
    if known is None or len(given) not in ((0, 1) if name == "count" else (known.arity,)):
        raise Miss(f"there is no kernel for {name or node['function_name']}")
    output, condition = context.fresh(name), filter_of(node)
    if name == "count":
        inputs = tuple(relation.column(_filtered(x, condition, relation)) for x in given)
        inputs = inputs or ((relation.condition(condition),) if condition else ())
        return Planned(
            Aggregate(output, inputs, known, pa.int64(), counts="values" if given else "truths"),
            {output: pl.Int64()},
            column(output),
        )
    given = given if name in ("min", "max") else list(map(relation.narrowest, given))
    dtypes = [relation.dtype(x) for x in given]
    dtype, is_extreme = dtypes[0], name in ("min", "max")
    if not all(each.is_numeric() or (is_extreme and is_time(each)) for each in dtypes):
        raise Miss(f"there is no kernel for {name} of {dtype}")
    keeps_type = is_extreme or (name == "sum" and not dtype.is_float())
    is_whole = (keeps_type and not dtype.is_float()) or (
        name in ("avg", "mean") and dtype.is_integer() and dtype != pl.Int128
    )
    result, expression = dtype if keeps_type else pl.Float64(), column(output)
    if result == pl.Int128 or (name == "sum" and result.is_integer()):
        result, expression = pl.Int64(), context.syntax.expression("x::HUGEINT", x=expression)
        context.has_whole_sums |= dtype in (pl.Int64, pl.Int128)
    elif name == "sum" and isinstance(result, pl.Decimal):
        result = pl.Decimal(38, result.scale)
    if not is_extreme and dtype in (pl.Int8, pl.Int16, pl.Int32) and not column_name(given[0]):
        given = [
            context.syntax.expression("x::BIGINT", x=given[0]),
            *given[1:],
        ]  # as kernels take it
    inputs = tuple(relation.column(_filtered(x, condition, relation)) for x in given)
    if is_extreme and is_time(dtype):  # DuckDB may have changed the unit
        result = relation.flow.types[inputs[0]]
        if not relation.keeps_type(given[0]):
            expression = context.syntax.expression(
                f"x::{relation.sql_type(given[0])}", x=expression
            )
    known = Statistic.named(name, of_doubles=not is_whole) or known
    return Planned(
        Aggregate(output, inputs, known, arrow_type(result)), {output: result}, expression
    )


def filter_of(node: Node) -> Node | None:
    return node["filter_expr"] if node["class"] == "WINDOW" else node["filter"]


def _filtered(expression: Node, condition: Node | None, relation: Relation) -> Node:
    return relation.only_if(condition, expression) if condition else expression


def _quantile(node: Node, relation: Relation) -> Planned:
    x, *rest = arguments(node)
    share, dtype = (
        relation.context.constant(rest[0], "the quantile") if rest else 0.5,
        relation.dtype(x),
    )
    if (
        not (dtype == pl.Float64 or dtype.is_integer())
        or isinstance(share, list | str | bool | None)
        or not 0 <= share <= 1
    ):
        raise Miss("only one quantile of doubles or integers has a kernel")
    output, inputs = (
        relation.context.fresh("quantile"),
        (relation.column(_filtered(x, filter_of(node), relation)),),
    )
    return Planned(Quantile(output, inputs, float(share)), {output: pl.Float64()}, column(output))


def pick(
    x: Node,
    relation: Relation,
    last: bool,
    *,
    skips_nulls: bool = False,
    unless_null: Node | None = None,
    condition: Node | None = None,
    default: Node | None = None,
    by: str | None = None,
    highest: bool = False,
) -> Planned:
    """`x` in one row. Its columns are copied, so it can have any type.

    If it `skips_nulls`, those are the NULLs of `x`, or of `unless_null` in its place.
    """
    syntax, found = relation.context.syntax, relation.context.fresh("found")
    relation.portable(x)
    copies, (copy,) = relation.copies([x])
    among = relation.condition(condition) if condition else None
    tested = unless_null or x
    tested = tested if column_name(tested) else _filtered(tested, condition, relation)
    present = relation.presence(tested) if skips_nulls else None
    if default:
        template = "CASE WHEN c THEN x ELSE cast_to_type(d, x) END"
        copy = syntax.expression(template, c=column(found), x=copy, d=default)
    elif not column_name(copy):
        copy = relation.only_if(column(found), copy)
    types = {new: relation.flow.types[old] for new, old in copies.items()} | {found: pl.Boolean()}
    return Planned(Pick(found, (), copies, last, among, present, by, highest), types, copy)


def descends(keys: list[Node], relation: Relation, name: str) -> bool:
    """Whether an ORDER BY is of the flow's time backwards. It must be of that time."""
    if len(keys) > 1 or any(
        column_name(key["expression"]) != (relation.flow.time or "") for key in keys
    ):
        raise Miss(f"{name} is not ordered by the table's time alone")
    return bool(keys) and keys[0]["type"] == "DESCENDING"


def aggregate(node: Node, relation: Relation, within_key: bool) -> Planned:
    """An aggregate of consecutive rows. Unless `within_key`, its groups then merge across keys."""
    name, given, function = built_in_name(node), arguments(node), our_function(node)
    keys = node["order_bys"]["orders"]
    is_plain = not (node["distinct"] or node["export_state"])
    if name in ("first", "last") and len(given) == len(node["arguments"]) == 1 and is_plain:
        last = (name == "last") != descends(keys, relation, name)
        if not (within_key or keys):
            raise Miss(f"{name} has no ORDER BY, and a group holds many keys")
        by = None if within_key else relation.flow.time
        return pick(given[0], relation, last, condition=node["filter"], by=by, highest=last)
    is_at_extreme = name in AT_LOWEST + AT_HIGHEST and len(given) == len(node["arguments"]) == 2
    if is_at_extreme and is_plain and not keys:
        x, by = given
        if not (relation.dtype(by).is_numeric() or is_time(relation.dtype(by))):
            raise Miss(f"there is no kernel for {name} by {relation.dtype(by)}")
        relation.check_ties(by, within_key)
        highest, is_by_time = name in AT_HIGHEST, column_name(by) == (relation.flow.time or "")
        by = (
            None
            if is_by_time and within_key
            else relation.column(by if column_name(by) else _filtered(by, node["filter"], relation))
        )
        return pick(
            x,
            relation,
            highest and is_by_time,
            skips_nulls=True,
            condition=node["filter"],
            by=by,
            highest=highest,
        )
    if isinstance(function, SeriesFunction) and is_plain:
        return _series(node, function, relation)
    if isinstance(function, Gathering | Reduction) and not Statistic.named(name):
        from . import whole_columns  # which most groups do not need

        return whole_columns.aggregate(node, function, relation, within_key)
    return statistic(node, relation)


def checked_options(node: Node, function: Function, relation: Relation) -> dict[str, Any]:
    """For a call of ours with numbers. DuckDB's own attempt says what is wrong with others."""
    given = arguments(node)
    if not len(function.required) <= len(given) <= len(function.arguments) or not all(
        relation.dtype(x).is_numeric() for x in given
    ):
        raise Miss(f"{function.name} is not given the numbers that it takes")
    try:
        return function.options.checked(
            {n: relation.context.option(x, n) for n, x in options(node).items()}
        )
    except Error as error:
        raise Miss(str(error)) from None


def _series(node: Node, function: SeriesFunction[Any], relation: Relation) -> Planned:
    keys, time = node["order_bys"]["orders"], relation.flow.time
    if descends(keys, relation, function.name) or node["filter"] or time is None:
        raise Miss(f"{function.name} has a FILTER, or is not in order of the table's time")
    kind, by = SeriesCall, []
    if isinstance(function, PlaceFunction):
        by, types = [column_name(x) or "" for x in arguments(node)[1:]], relation.flow.types
        if by and (by != [relation.flow.key] or not keys or "by" not in function.arguments):
            raise Miss(f"{function.name} has keys other than the table's, or no ORDER BY")
        if any(name.startswith(VARYING) for name in options(node)):
            raise Miss(f"{function.name} has an option that is not a constant")
        named = zip(("time", "by"), (time, *by), strict=False)
        function = function.settled(
            **{n: to_arrow(pl.Series(dtype=types[x])).type for n, x in named}
        )
    if by:
        from ...flows.whole_columns import AcrossKeys as kind  # which few queries need

        first, *others = node["arguments"]
        node = node | {"arguments": [first, *(x for x in others if x["name"])]}
    given, result = checked_options(node, function, relation), function.result
    inputs = *map(relation.column, arguments(node)), *([time] if function.needs_times else [])
    output, fields, planned = outputs_for(function.name, result.type, relation, result.fields)
    return planned(kind(output, inputs, function, given, fields=fields))


def outputs_for(
    name: str, kind: pa.DataType, relation: Relation, apart: Sequence[str] | None = None
) -> tuple[str, dict[str, str | None], Callable[[Call], Planned]]:
    """The `output` and `fields` of a `ValueCall`, then its plan. By default, all are `apart`."""
    dtype, output = from_arrow(pa.nulls(0, kind)).dtype, relation.context.fresh(name)
    members: Any = dtype.to_schema() if isinstance(dtype, pl.Struct) else {}
    names = {relation.context.fresh(x): x for x in (members if apart is None else apart)}
    types = {output: dtype, **{name: members[field] for name, field in names.items()}}
    parts = {field: column(name) for name, field in names.items()}
    return output, {output: None, **names}, lambda x: Planned(x, types, column(output), parts)
