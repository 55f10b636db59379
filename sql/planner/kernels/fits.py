"""Planning a fit over a window, if it keeps sums."""

from typing import Any

import numpy as np
import pyarrow as pa

from ....engine.arrays import from_arrow
from ....engine.column_functions import Gathering
from ....engine.results import arrow_type
from ...flows.fits import FitCall
from ..context import Miss
from ..syntax import Node, column, options
from .arguments import argument, check_target, given_to, packed, sums_of
from .calls import Planned
from .relation import Relation


def fit(window: Node, function: Gathering, relation: Relation) -> Planned:
    """DuckDB's own attempt says what is wrong with a call that this does not take."""
    context = relation.context
    if not function.can_merge:
        raise Miss(f"{function.name} needs the rows of each frame")
    if window["arg_orders"] or window["distinct"] or window["filter_expr"]:
        raise Miss("it has DISTINCT, a FILTER or an ORDER BY of its own")
    given, chosen = given_to(window, function, context)
    if len(given) < 2:
        raise Miss(f"{function.name} has no target")
    check_target(given[0], given[1], relation)
    taken = packed(given[0], relation), *(argument(x, np.ndarray, relation) for x in given[1:])
    if (state := sums_of(function, taken, chosen)) is None:
        raise Miss(f"{function.name} needs the rows of each frame")
    inputs = tuple(name for each in taken for name in each.columns)
    kind: Any = arrow_type(function.returns)
    fields = {context.fresh(field.name): field for field in kind}
    is_line = function.name == "fit_linear" and len(inputs) == 2 and not options(window)
    call = FitCall("", inputs, state, taken[0].width, fields, is_line)
    types = {name: from_arrow(pa.nulls(0, field.type)).dtype for name, field in fields.items()}
    parts = {field.name: column(name) for name, field in fields.items()}
    named = [{"name": name, "expression": part} for name, part in parts.items()]
    value = context.syntax.expression("struct_pack(a := 1)") | {"arguments": named}
    template = "CASE WHEN known IS NOT NULL THEN model END"
    expression = context.syntax.expression(template, known=parts["rows"], model=value)
    return Planned(call, types, expression, parts)
