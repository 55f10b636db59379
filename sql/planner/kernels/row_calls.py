"""Planning a statement that calls our scalar functions, if a flow can give all of its result."""

from dataclasses import replace
from decimal import Decimal
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from ....engine.arrays import from_arrow
from ....engine.column_scalars import ColumnScalar
from ....engine.documents import Documents
from ....engine.labels import Labels
from ....engine.ml.methods import (
    ArrayMethod,
    ColumnMethod,
    IdMethod,
    ModelMethod,
    RowMethod,
    StackedMethod,
)
from ....engine.ml.neighbours import distances
from ....engine.ml.neighbours.declaring import Measure
from ....engine.registry import Function
from ....engine.results import arrow_type
from ....partitions import schema
from ...flows import row_calls as calls
from ...flows.predictions import from_point
from ...flows.results import Result
from ...native.model_kinds import is_of_text, result_kind, typed_field
from ..arrival import with_ctes
from ..context import Context, Miss
from ..lending import is_model
from ..syntax import Node, arguments, built_in_name, column, conjuncts, our_function, without_ctes
from .arguments import LISTS, argument, given_to, is_label, packed
from .choosing import plan_clauses
from .clauses import Clauses
from .names import Names
from .one_model import OneModel, SharedModels
from .relation import Relation, trips_of
from .results import result_of
from .trees import column_name, columns_in, identity, nodes_of, rebuilt, remembering

# Through DuckDB, some methods take many models at once, without decoding each.
_FEW_MODELS = 4
_GUARDS = "CASE_EXPR", "OPERATOR_COALESCE", "OPERATOR_TRY", "CONJUNCTION_AND", "CONJUNCTION_OR"
_UNPREPARED = distances.EUCLIDEAN, distances.SQUARED, distances.MANHATTAN, distances.MINKOWSKI


@remembering()
def plan_row_calls(tree: Node, context: Context) -> Result | None:
    """It leaves the tree as it is."""
    known = len(context.notes)
    try:
        return _planned(tree, context)
    except Miss:
        del context.notes[known:]
        return None


def _planned(select: Node, context: Context) -> Result:
    if select["type"] != "SELECT_NODE" or select["sample"]:
        raise Miss("its rows come from a set operation or a sample")
    if not any(map(_is_ours, nodes_of(without_ctes(select)))):
        raise Miss("it has no such call of its own")
    models = SharedModels(context, scope := with_ctes(select, {}))
    relation = models.rows_of(select["from_table"])
    select = _with_model_columns(select, models, relation)
    names = Names(context, models.fields, scope)
    clauses = Clauses.of(select, names, context)
    filters = models.without_theirs(conjuncts(names.resolve(select["where_clause"])))
    planner = _Calls(models)
    relation.filters += [x for x in filters if not any(map(_is_ours, nodes_of(x)))]
    planner.check_unused(relation.filters, relation)
    _check_guards([*filters, *clauses.items])
    later = planner.replaced([x for x in filters if x not in relation.filters], relation)
    relation.filters += later
    clauses.items = planner.replaced(clauses.items, relation)
    planner.check_unused([*clauses.nodes(), *relation.filters], relation)
    planned = plan_clauses(relation, clauses)
    if isinstance(rows := planned.rows, Relation):  # those of aggregates
        planned.clauses.items = planner.replaced(planned.clauses.items, rows)
    result = result_of(planned)
    if not (result and planner.names) or rows.loads or trips_of(result.flow):
        raise Miss("DuckDB has some of the work")
    context.notes += [f"kernel: {note}" for note in (*rows.notes, *sorted(planner.names))]
    return replace(result, keeps_order=result.flow.keeps_places and not result.order)


def _is_ours(node: Node) -> bool:
    function = our_function(node)
    return function is not None and function.form == "scalar"


def _check_guards(expressions: list[Node]) -> None:
    """A flow works out a call's arguments for every row, also one that a CASE keeps from it."""
    for node in nodes_of({"expressions": expressions}):
        if node["type"] in _GUARDS:
            parts = node.get("children") or [node["case_checks"][0]["when_expr"]]
            first = None if node["type"] == "OPERATOR_TRY" else parts[0]
            unguarded = {id(x) for x in nodes_of(first or {})}
            guarded = (x for x in nodes_of(node) if _is_ours(x) and id(x) not in unguarded)
            if any(_can_fail(x) for call in guarded for x in nodes_of(call)):
                raise Miss("only some of the rows get to a call's formula")


def _can_fail(node: Node) -> bool:
    is_packing = built_in_name(node) in ("struct_pack", *LISTS)
    return not (is_packing or _is_ours(node) or node["class"] in ("COLUMN_REF", "CONSTANT"))


def _with_model_columns(select: Node, models: SharedModels, rows: Relation) -> Node:
    def replace(node: Node) -> Node | None:
        if not (isinstance(our_function(node), ModelMethod) and node["arguments"]):
            return None
        first, *others = rebuilt(node["arguments"], replace)
        model = models.standing_for(first["expression"], rows)
        return node | {"arguments": [first | {"expression": model}, *others]}

    def named(item: Node) -> Node:
        changed = rebuilt(item, replace)
        is_same = item["alias"] or identity(changed) == identity(rebuilt(item, lambda _: None))
        return changed if is_same else changed | {"alias": text_of(item)}

    text_of = models.context.syntax.expression_text
    items = list(map(named, select["select_list"]))
    return select | {"select_list": items, "where_clause": rebuilt(select["where_clause"], replace)}


class _Calls:
    def __init__(self, models: SharedModels) -> None:
        self._models, self._context = models, models.context
        self._asked: list[OneModel] = []
        # Those of the functions that it has planned.
        self.names: set[str] = set()

    def replaced(self, expressions: list[Node], relation: Relation) -> list[Node]:
        """With columns for the calls, the innermost first. Those of aggregates stay."""
        nodes = nodes_of({"expressions": expressions})
        ready = {identity(x): x for x in nodes if _is_ours(x) and self._is_ready(x)}
        if not ready:
            return expressions
        relation.apply_filters()
        self.check_unused([x for call in ready.values() for x in arguments(call)[1:]], relation)
        names = {key: self._context.fresh(x["function_name"]) for key, x in ready.items()}
        planned = {names[key]: self._call(node, relation) for key, node in ready.items()}
        blobs = {call.blob for call in planned.values()}
        if any(model.is_fitted and model.blob in blobs for model in self._asked):
            raise Miss("a model would be fitted twice")
        self._asked += [model for model in self._models.found.values() if model.blob in blobs]
        types = {name: from_arrow(pa.nulls(0, x.result)).dtype for name, x in planned.items()}
        relation.flow = relation.flow.then(calls.Apply(planned), types)
        self.names |= {call.function.name for call in planned.values()}

        def replace(node: Node) -> Node | None:
            return column(names[key]) if (key := identity(node)) in names else None

        return self.replaced(rebuilt(expressions, replace), relation)

    def _is_ready(self, call: Node) -> bool:
        inner = list(nodes_of(call))[1:]
        is_aggregate = self._context.syntax.is_aggregate
        return not any(_is_ours(x) or is_aggregate(x) or x["class"] == "WINDOW" for x in inner)

    def check_unused(self, expressions: list[Node], relation: Relation) -> None:
        if any(name not in relation.flow.types for x in expressions for name in columns_in(x)):
            raise Miss("it needs more of a model's row than the model")

    def _call(self, node: Node, relation: Relation) -> calls.RowCall:
        function: Any = our_function(node)
        if (
            node["class"] != "FUNCTION"
            or node["distinct"]
            or node["filter"]
            or node["export_state"]
        ):
            raise Miss(f"{function.name} is no aggregate")
        if node["order_bys"]["orders"] or function.is_users:
            raise Miss(f"{function.name} has an ORDER BY, or is not one of ours")
        given, options = given_to(node, function, self._context)
        if model := isinstance(function, ModelMethod) and self._models.get(given[0]):
            return _of_one_model(function, model, given[1:], options, relation)
        self.check_unused(given, relation)
        if isinstance(function, Measure):
            return _measured(function, given, options, relation)
        if isinstance(function, ColumnScalar):
            kind = Labels if relation.dtype(given[0]).is_integer() else Documents
            inputs = argument(given[0], kind, relation).columns
            return calls.OfColumns(function, options, inputs, arrow_type(function.returns), None)
        return _of_each_model(function, given, options, relation)


def _result(function: ModelMethod, kind: Any, fields: dict[str, Any]) -> pa.DataType:
    return arrow_type(kind, lambda name: _label_type(function, fields, name))


def _label_type(function: Function, fields: dict[str, Any], name: str) -> pa.DataType:
    if name not in fields or not is_label(fields[name]) or getattr(fields[name], "time_zone", None):
        raise Miss(f"{function.name} does not apply, or its labels are of an unusual type")
    return schema.arrow_type(fields[name])


def _of_one_model(
    function: Any, model: OneModel, given: list[Node], options: Any, relation: Relation
) -> calls.RowCall:
    blob, fields, _ = model
    is_row = isinstance(function, RowMethod)
    if isinstance(function, ColumnMethod) or (is_row and is_of_text(fields)):
        inputs = tuple(argument(x, Documents, relation).columns[0] for x in given)
        result = _result(function, result_kind(function, fields, of_columns=True), fields)
        return calls.OfColumns(function, options, inputs, result, blob)
    if is_row:
        features = packed(given[0], relation, has_spare=True)
        inputs = tuple(filter(None, features.columns))
    elif isinstance(function, IdMethod):
        if not all(x == pl.String or x.is_signed_integer() for x in map(relation.dtype, given)):
            raise Miss("its ids are neither text nor integers")
        features, inputs = None, tuple(argument(x, Labels, relation).columns[0] for x in given)
    else:
        raise Miss(f"{function.name} would give the same for each row")
    kind, name = result_kind(function, fields), typed_field(function, fields)
    typed = (name, _label_type(function, fields, name)) if name else None
    result = _result(function, kind, fields)
    return calls.Compiled(function, options, inputs, result, blob, features, kind, typed)


def _of_each_model(
    function: Any, given: list[Node], options: Any, relation: Relation
) -> calls.RowCall:
    name, flow = column_name(given[0]), relation.flow
    has_few = flow.table.rows <= _FEW_MODELS or not (flow.key or flow.time or flow.is_row_wise)
    is_of_many = isinstance(function, ArrayMethod | StackedMethod)
    if not (has_few if is_of_many else type(function) is ModelMethod):
        raise Miss(f"{function.name} has a model for each row")
    if not (name and is_model(dtype := flow.types[name])):
        raise Miss(f"{function.name} is not given a column of models")
    constants = tuple(relation.context.constant(x, "an argument") for x in given[1:])
    if not all(type(x) is int or (type(x) is str and not is_of_many) for x in constants):
        raise Miss(f"{function.name} is given more than whole numbers and texts")
    result = _result(function, function.returns, dtype.to_schema())
    return calls.OfEachModel(function, options, (name,), result, None, constants)


def _measured(
    function: Measure, given: list[Node], options: Any, relation: Relation
) -> calls.RowCall:
    """The distance of some columns from a list of constants, or from zero."""
    row, *other = sorted(given, key=lambda x: not columns_in(x))
    features, power = packed(row, relation), options.get("p", 2.0)
    metric, point = (
        distances.code_of(options.get("metric", "euclidean"), power),
        [0] * features.width,
    )
    if other:
        point = relation.context.constant(other[0], "a row")
    if not (isinstance(point, list) and all(type(x) in (int, float, Decimal) for x in point)):
        raise Miss("its other row is not a list of numbers")
    is_plain = not (features.texts or features.is_listed) and options.get("ranges") is None
    if not is_plain or metric not in _UNPREPARED or len(point) != features.width:
        raise Miss("there is no kernel for this distance")
    predictor = from_point(metric, power, np.array(point, float))
    return calls.Measured(function, options, features.columns, pa.float64(), None, predictor)
