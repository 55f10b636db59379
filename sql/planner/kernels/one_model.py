"""Finding the model that all of a SELECT's rows share: a parameter, a subquery or a joined row."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import polars as pl

from ....engine.errors import Error
from ....engine.ml.values import typed_fields
from ...flows.calls import ValueCall
from ...flows.row_calls import Blob, blob_of
from ...flows.whole_columns import reader
from ...native.decoded import model_in
from ..arrival import Scope
from ..context import Context, Miss
from ..lending import is_model
from ..syntax import Node, column, subquery
from .relation import Field, Relation
from .selects import flow_of
from .trees import column_name, columns_in, identity

# Planning anew for each run, as a parameter needs, repays only so many rows.
_ROWS_WORTH_A_PARAMETER = 50_000


class OneModel(NamedTuple):
    blob: Blob
    fields: dict[str, Any]
    # Whether it is fitted by the query, and so must be asked for only once.
    is_fitted: bool = False


@dataclass
class SharedModels:
    """Each is a column that no flow of the rows has, and so must only be a function's model."""

    context: Context
    scope: Scope
    # The sources of one row, with the filters that they have so far.
    sides: list[Relation] = field(default_factory=list)
    fields: list[Field] = field(default_factory=list)
    found: dict[str, OneModel] = field(default_factory=dict)
    _standing_for: dict[str, Node] = field(default_factory=dict)

    def rows_of(self, source: Node) -> Relation:
        """The rows of a FROM clause, less any side that brings models."""
        if source["type"] != "JOIN" or source["ref_type"] != "CROSS":
            rows = flow_of(self.context, source, self.scope)
            self.fields += rows.fields
            return rows
        if source["alias"] or source["sample"]:
            raise Miss("its join has an alias or a sample")
        both = [flow_of(self.context, source[x], self.scope) for x in ("left", "right")]
        rows, side = sorted(both, key=_brings_models)
        if _brings_models(rows) or not _brings_models(side):
            raise Miss("it does not join rows to models")
        self.sides.append(side)
        self.fields += both[0].fields + both[1].fields
        return rows

    def standing_for(self, expression: Node, rows: Relation) -> Node:
        """A column in place of a parameter or a scalar subquery."""
        if expression["class"] != "PARAMETER" and expression.get("subquery_type") != "SCALAR":
            return expression
        if (key := identity(expression)) not in self._standing_for:
            name = self.context.fresh("model")
            if expression["class"] == "PARAMETER":
                self.found[name], value = self._parameter(expression, rows), column(name)
            else:
                source = subquery(expression["subquery"]["node"], name)
                self.sides.append(side := flow_of(self.context, source, self.scope))
                if len(side.fields) != 1:
                    raise Miss("a subquery has several columns")
                value = side.fields[0].expression
            self.fields.append(Field(name, name, value, is_shown=False))
            self._standing_for[key] = column(name, name)
        return self._standing_for[key]

    def _parameter(self, expression: Node, rows: Relation) -> OneModel:
        if rows.flow.table.rows < _ROWS_WORTH_A_PARAMETER:
            raise Miss("its rows are few")
        text = self.context.syntax.expression_text(expression | {"alias": ""})
        given = self.context.engine.parameters_of(text)
        value: Any = next(iter(given.values())) if isinstance(given, dict) else None
        if not (isinstance(value, dict) and isinstance(value.get("data"), bytes)):
            raise Miss("its parameter is not a model")
        try:
            model = model_in(value["data"])
        except Error as error:
            raise Miss(str(error)) from None
        typed = typed_fields(type(model), model.fitted).items()
        types = {x: model.fitted.arrays[name].dtype for x, name in typed if x in value}
        return OneModel(lambda: value["data"], dict.fromkeys(value, pl.Null()) | types)

    def without_theirs(self, filters: list[Node]) -> list[Node]:
        """Give each side its own filters, which settles its models. The others are left."""
        for side in self.sides:
            own = [x for x in filters if side.flow.types.keys() >= set(columns_in(x) or [""])]
            side.filters, filters = side.filters + own, [x for x in filters if x not in own]
            side.apply_filters()
            if side.loads or not _is_one_row(side):
                raise Miss("its models are not one row")
            for name, dtype in side.flow.types.items():
                if is_model(dtype):
                    fields: Any = dtype.to_schema()
                    is_fitted = not side.flow.keeps_places
                    self.found[name] = OneModel(blob_of(side.flow, name), fields, is_fitted)
        return filters

    def get(self, expression: Node) -> OneModel | None:
        return self.found.get(column_name(expression) or "")


def _brings_models(rows: Relation) -> bool:
    names = filter(None, (column_name(each.expression) for each in rows.fields))
    return any(is_model(rows.flow.types[name]) for name in names)


def _is_one_row(side: Relation) -> bool:
    flow = side.flow
    if flow.keeps_places:
        is_small = not side.is_large
        return is_small and reader(flow, set(), by_key=False)().rows == 1
    last: Any = flow.steps[-1]
    is_total = last.gives_keys_whole and not flow.key and hasattr(last, "grouping")
    return is_total and any(isinstance(call, ValueCall) for call in last.grouping.calls)
