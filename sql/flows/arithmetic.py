"""The commonest expressions in NumPy, which spares each batch a trip through DuckDB.

Only what plainly means the same in both is taken: arithmetic of doubles, and comparisons of
numbers. A batch that holds a doubtful case, such as a zero to divide by, goes to DuckDB after all.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from ...engine.ticks.columns import array_of, flags_of, present, words_of
from ...engine.ticks.words import empty
from ...partitions.batches import Batch
from .flow import Types

Formula = Callable[[Batch], Any]
_ARITHMETIC = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide}
# Each with the test that it must pass to raise no error in DuckDB.
_FUNCTIONS: dict[str, tuple[Any, Callable[[Any], Any]]] = {
    "-": (np.negative, lambda x: True),
    "abs": (np.abs, lambda x: True),
    "sqrt": (np.sqrt, lambda x: not (x < 0).any()),
}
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


def in_numpy(expression: dict[str, Any], types: Types) -> Callable[[Batch], pa.Array] | None:
    """For a number, or for a condition within `CASE WHEN … THEN true ELSE false END`."""
    checks = expression.get("case_checks", [{}])
    results = [
        each.get("literal")
        for each in (checks[0].get("then_expr", {}), expression.get("else_expr", {}))
    ]
    is_condition = len(checks) == 1 and results == [
        {"kind": "BOOLEAN", "text": t} for t in ("true", "false")
    ]
    try:
        if not types:
            return None
        if is_condition:
            condition = _condition(checks[0]["when_expr"], types)
            return lambda batch: flags_of(condition(batch))
        formula, kind = _number(expression, types)
    except Declined:
        return None

    def doubles(batch: Batch) -> pa.Array:
        with np.errstate(all="ignore"):
            return array_of(formula(batch).view(np.int64), pa.float64(), _valid(batch, types))

    return doubles if kind == "double" else None


def _valid(batch: Batch, names: Any) -> Any:
    gappy = [present(batch[name]) for name in names if batch[name].null_count]
    return np.logical_and.reduce(gappy) if gappy else np.True_


def _number(node: dict[str, Any], types: Types) -> tuple[Formula, str]:
    """How to work it out, and whether it is a "double", an "integer" or a "decimal" constant."""
    if node["class"] == "COLUMN_REF":
        dtype = types[name := node["column_names"][0]]
        if dtype == pl.Float64:
            return lambda batch: words_of(batch[name]).view(np.float64), "double"
        if dtype.is_signed_integer():
            return lambda batch: words_of(batch[name]), "integer"
    literal = node.get("literal", {})
    if (
        literal.get("kind") in ("INTEGER", "NUMERIC")
        and len(text := literal["text"]) <= _MOST_DIGITS
    ):
        value = int(text) if literal["kind"] == "INTEGER" else float(text)
        return lambda batch: value, "integer" if literal["kind"] == "INTEGER" else "decimal"
    name = node.get("function_name") if node["class"] == "FUNCTION" and not node["schema"] else None
    parts = [_number(each["expression"], types) for each in node["arguments"]] if name else []
    kinds = {kind for _, kind in parts}
    if len(parts) == 2 and name in _ARITHMETIC and "double" in kinds:
        return lambda batch: _combined(
            name, parts[0][0](batch), parts[1][0](batch), batch.rows
        ), "double"
    if len(parts) == 1 and name in _FUNCTIONS and kinds == {"double"}:
        return lambda batch: _applied(name, parts[0][0](batch)), "double"
    raise Declined


def _combined(operator: str, a: Any, b: Any, rows: int) -> np.ndarray:
    if operator == "/" and not np.all(b):
        raise Declined
    return _ARITHMETIC[operator](a, b, out=empty(rows, np.float64), dtype=np.float64)


def _applied(name: str, x: np.ndarray) -> np.ndarray:
    function, is_allowed = _FUNCTIONS[name]
    if not is_allowed(x):
        raise Declined
    return function(x, out=empty(len(x), np.float64))


def _condition(node: dict[str, Any], types: Types) -> Formula:
    """Where it is true. With no NOT among these, NULL can count as false."""
    if node["type"] in _LOGIC:
        parts = [_condition(child, types) for child in node["children"]]
        return lambda batch: _LOGIC[node["type"]].reduce([part(batch) for part in parts])
    if node["type"] not in _COMPARISONS:
        raise Declined
    read = _Reads(types)
    (left, a), (right, b) = (_number(node[side], read) for side in ("left", "right"))
    if {a, b} in ({"decimal"}, {"decimal", "integer"}) or not read.names:
        raise Declined

    def compare(batch: Batch) -> np.ndarray:
        with np.errstate(all="ignore"):
            sides, valid = (left(batch), right(batch)), _valid(batch, read.names)
        # In SQL, NaN is the highest number.
        if any(
            (np.isnan(side) & valid).any()
            for side, kind in zip(sides, (a, b), strict=True)
            if kind == "double"
        ):
            raise Declined
        passes = _COMPARISONS[node["type"]](*sides)
        return passes if valid is np.True_ else passes & valid

    return compare


class _Reads(dict[str, pl.DataType]):
    """Types that note which columns are asked for."""

    def __init__(self, types: Types) -> None:
        super().__init__(types)
        self.names: set[str] = set()

    def __getitem__(self, name: str) -> pl.DataType:
        self.names.add(name)
        return super().__getitem__(name)
