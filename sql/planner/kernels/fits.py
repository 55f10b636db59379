"""Planning a fit over a window, if it keeps sums."""

from typing import Any

import numpy as np
import pyarrow as pa

from ....engine.arrays import from_arrow
from ....engine.column_functions import Gathering
from ....engine.errors import Error
from ....engine.features import Features
from ....engine.results import arrow_type
from ...flows.fits import FitCall
from ..context import Miss
from ..syntax import Node, arguments, built_in_name, column, options
from .calls import Planned
from .relation import Relation
from .trees import identity


def fit(window: Node, function: Gathering, relation: Relation) -> Planned:
    """DuckDB's own attempt says what is wrong with a call that this does not take."""
    given, context = arguments(window), relation.context
    if not function.can_merge:
        raise Miss(f"{function.name} needs the rows of each frame")
    if window["arg_orders"] or window["distinct"] or window["filter_expr"]:
        raise Miss("it has DISTINCT, a FILTER or an ORDER BY of its own")
    constructor = built_in_name(given[0]) if 2 <= len(given) <= len(function.arguments) else ""
    if constructor not in ("struct_pack", "list_value", "array_value"):
        raise Miss("its features are not spelled out as a struct or a list")
    features = [argument["expression"] for argument in given[0]["arguments"]]
    names = tuple(argument["name"] for argument in given[0]["arguments"])
    numbers = [*features, *given[1:]]
    if not all(relation.dtype(x).is_numeric() for x in numbers):
        raise Miss(f"{function.name} is not given numbers")
    if identity(given[1]) in map(identity, features):
        raise Miss("the target is among the features")
    described = Features(np.empty((0, len(features))), names if all(names) else None, {})
    try:
        chosen = {name: context.option(x, name) for name, x in options(window).items()}
        state = function.mergeable(described, len(given) > 2, function.options.checked(chosen))
    except Error as error:
        raise Miss(str(error)) from None
    if state is None:
        raise Miss(f"{function.name} needs the rows of each frame")
    kind: Any = arrow_type(function.returns)
    fields = {context.fresh(field.name): field for field in kind}
    is_line = function.name == "fit_linear" and len(numbers) == 2 and not chosen
    call = FitCall("", tuple(map(relation.column, numbers)), state, len(features), fields, is_line)
    types = {name: from_arrow(pa.nulls(0, field.type)).dtype for name, field in fields.items()}
    parts = {field.name: column(name) for name, field in fields.items()}
    packed = [{"name": name, "expression": part} for name, part in parts.items()]
    value = context.syntax.expression("struct_pack(a := 1)") | {"arguments": packed}
    template = "CASE WHEN known IS NOT NULL THEN model END"
    expression = context.syntax.expression(template, known=parts["rows"], model=value)
    return Planned(call, types, expression, parts)
