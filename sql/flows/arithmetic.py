"""The commonest expressions in NumPy, which spares each batch a trip through DuckDB.

Only what plainly means the same in both is taken. A batch that holds a doubtful case, such as a
zero to divide by or a NaN to compare, goes to DuckDB after all.
"""

import math
from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from ...engine.ticks.columns import array_of, flags_of, present, truths, words_of
from ...engine.ticks.words import empty
from ...partitions.batches import Batch
from ...partitions.schema import arrow_type
from .flow import Types

Node = dict[str, Any]
# The kinds of number. A narrower integer overflows sooner, and a decimal is only ever a literal.
_DECIMAL, _NARROW, _BIGINT, _DOUBLE = range(4)
_ARITHMETIC = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide}
_FUNCTIONS = {"-": np.negative, "abs": np.abs, "sqrt": np.sqrt}
_COMPARISONS = {
    "COMPARE_EQUAL": np.equal,
    "COMPARE_NOTEQUAL": np.not_equal,
    "COMPARE_LESSTHAN": np.less,
    "COMPARE_LESSTHANOREQUALTO": np.less_equal,
    "COMPARE_GREATERTHAN": np.greater,
    "COMPARE_GREATERTHANOREQUALTO": np.greater_equal,
}
_LOGIC = {"CONJUNCTION_AND": np.logical_and, "CONJUNCTION_OR": np.logical_or}
# A longer number may round differently on its way to a double.
_MOST_DIGITS = 15


class Declined(Exception):
    """This expression, or this batch, needs DuckDB."""


class _Numbers(NamedTuple):
    """Arrays, or one value for all rows."""

    values: Any
    kind: int
    valid: Any = True

    def where(self, test: Callable[[Any], Any]) -> bool:
        """Whether any value that is not NULL passes a test."""
        return bool(np.any(_both(test(self.values), self.valid)))


def in_numpy(
    expression: Node, types: Types, no_rows: Batch, result: pl.DataType
) -> Callable[[Batch], pa.Array] | None:
    """How to work out a number or a condition, if a try gives the type that DuckDB does."""

    def evaluate(batch: Batch) -> pa.Array:
        with np.errstate(all="ignore"):
            return _Evaluator(batch, types).array(expression)

    try:
        return evaluate if evaluate(no_rows).type == arrow_type(result) else None
    except Declined:
        return None


def _both(a: Any, b: Any) -> Any:
    return b if a is True else a if b is True else a & b


class _Evaluator:
    def __init__(self, batch: Batch, types: Types) -> None:
        self._batch, self._types = batch, types

    def array(self, node: Node) -> pa.Array:
        if node["type"] == "STRUCT_EXTRACT":
            return self._field(*node["children"])
        shape = (self._batch.rows,)
        branches = [
            *(check["then_expr"] for check in node.get("case_checks", ())),
            node.get("else_expr", {}),
        ]
        if [each.get("literal") for each in branches] == [
            {"kind": "BOOLEAN", "text": t} for t in ("true", "false")
        ]:
            return flags_of(
                np.broadcast_to(self._passes(node["case_checks"][0]["when_expr"]), shape)
            )
        values, kind, valid = self._number(node)
        if kind < _BIGINT or not np.ndim(values):
            raise Declined
        valid = np.True_ if valid is True else np.broadcast_to(valid, shape)
        return array_of(
            values.view(np.int64), pa.float64() if kind == _DOUBLE else pa.int64(), valid
        )

    def _field(self, struct: Node, field: Node) -> pa.Array:
        name, wanted = struct.get("column_names", [""])[0], field.get("literal", {}).get("text")
        dtype = self._types.get(name)
        names = [each.name for each in dtype.fields] if isinstance(dtype, pl.Struct) else []
        if wanted not in names:
            raise Declined
        array: Any = self._batch[name]
        return array.flatten()[names.index(wanted)]

    def _number(self, node: Node) -> _Numbers:
        if node["class"] == "COLUMN_REF":
            return self._column(node["column_names"][0])
        if node["class"] == "CONSTANT":
            return _literal(node["literal"])
        if node["class"] == "CASE" and len(node["case_checks"]) == 1:
            return self._chosen(node["case_checks"][0], node["else_expr"])
        if node["class"] == "CAST" and node["type_expr"]["type_name"].upper() == "DOUBLE":
            if _is_nan(node):
                return _Numbers(math.nan, _DOUBLE)
            values, _, valid = self._number(node["child"])
            return _Numbers(np.asarray(values, np.float64), _DOUBLE, valid)
        if node["class"] != "FUNCTION" or node["schema"]:
            raise Declined
        return self._call(
            node["function_name"], [self._number(each["expression"]) for each in node["arguments"]]
        )

    def _column(self, name: str) -> _Numbers:
        dtype, array = self._types[name], self._batch[name]
        if dtype != pl.Float64 and not dtype.is_signed_integer():
            raise Declined
        words, valid = words_of(array), present(array) if array.null_count else True
        if dtype == pl.Float64:
            return _Numbers(words.view(np.float64), _DOUBLE, valid)
        return _Numbers(words, _BIGINT if dtype == pl.Int64 else _NARROW, valid)

    def _call(self, name: str, given: list[_Numbers]) -> _Numbers:
        kind = max((each.kind for each in given), default=_DECIMAL)
        valid = reduce(_both, (each.valid for each in given), True)
        if (
            len(given) == 2
            and name == "nullif"
            and given[0].kind == _DOUBLE
            and not np.ndim(given[1].values)
            and given[1].valid is True
        ):
            x, other = (each.values for each in given)
            return _Numbers(x, _DOUBLE, _both(valid, x != other if other == other else x == x))
        if len(given) == 1 and name in _FUNCTIONS and kind == _DOUBLE:
            if name == "sqrt" and given[0].where(lambda x: x < 0):
                raise Declined
            return _Numbers(_FUNCTIONS[name](given[0].values), kind, valid)
        if len(given) != 2 or name not in _ARITHMETIC or kind < _BIGINT:
            raise Declined
        if kind == _BIGINT and any(each.kind == _DECIMAL for each in given):
            raise Declined
        if name == "/" and given[1].where(lambda x: x == 0):
            raise Declined
        kind = _DOUBLE if name == "/" else kind
        if kind == _BIGINT:
            a, b = (
                max(-int(np.min(x, initial=0, where=ok)), int(np.max(x, initial=0, where=ok)))
                for x, _, ok in given
            )
            if (a * b if name == "*" else a + b) >= 2**63:
                raise Declined
        dtype = np.float64 if kind == _DOUBLE else np.int64
        out = _ARITHMETIC[name](
            given[0].values, given[1].values, out=empty(self._batch.rows, dtype), dtype=dtype
        )
        return _Numbers(out, kind, valid)

    def _chosen(self, check: Node, otherwise: Node) -> _Numbers:
        passes, first = self._passes(check["when_expr"]), self._number(check["then_expr"])
        if otherwise.get("literal", {}).get("kind") == "NULL_LITERAL":
            return first._replace(valid=_both(first.valid, passes))
        second = self._number(otherwise)
        kinds = sorted([first.kind, second.kind])
        if kinds[0] == _DECIMAL and kinds[1] != _DOUBLE:
            raise Declined
        valid = first.valid is second.valid is True or np.where(passes, first.valid, second.valid)
        return _Numbers(np.where(passes, first.values, second.values), kinds[1], valid)

    def _passes(self, node: Node) -> Any:
        """Where a condition is true. With no NOT among these, NULL can count as false."""
        if node["type"] in _LOGIC:
            return reduce(_LOGIC[node["type"]], map(self._passes, node["children"]))
        if (
            node["class"] == "COLUMN_REF"
            and self._types[name := node["column_names"][0]] == pl.Boolean
        ):
            return truths(self._batch[name])
        if node["type"] not in _COMPARISONS:
            raise Declined
        sides = self._number(node["left"]), self._number(node["right"])
        kinds = sorted(side.kind for side in sides)
        if (kinds[0] == _DECIMAL and kinds[1] != _DOUBLE) or any(
            side.kind == _DOUBLE and side.where(np.isnan) for side in sides
        ):
            raise Declined
        passes = _COMPARISONS[node["type"]](sides[0].values, sides[1].values)
        return _both(_both(passes, sides[0].valid), sides[1].valid)


def _is_nan(cast: Node) -> bool:
    return cast["child"].get("literal") == {"kind": "STRING", "text": "NaN"}


def _literal(literal: Node) -> _Numbers:
    if literal["kind"] not in ("INTEGER", "NUMERIC") or len(literal["text"]) > _MOST_DIGITS:
        raise Declined
    if literal["kind"] == "INTEGER":
        return _Numbers(int(literal["text"]), _NARROW)
    return _Numbers(float(literal["text"]), _DECIMAL)
