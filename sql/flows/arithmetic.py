"""The commonest expressions as compiled formulas, which spares each batch a trip through DuckDB.

A batch that holds a doubtful case, such as a zero to divide by, goes to DuckDB after all.
"""

from collections.abc import Callable, Container, Mapping
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from ...engine.ticks.columns import array_of
from ...engine.ticks.programs import ALL, NONE, Formula, Program
from ...engine.ticks.search import Ranges
from ...partitions.batches import Batch
from ...partitions.schema import arrow_type
from .flow import Types
from .translation import Dialect, Node, Translator
from .values import Declined, Value, column_value


class Shortcut(NamedTuple):
    expression: Node
    types: Types
    dialect: Dialect
    result: pl.DataType
    is_costly: bool = False

    def value_in(self, formula: Formula, column: Callable[[str], Value], among: int = ALL) -> Value:
        return Translator(formula, column, self.dialect, among).value(self.expression)

    def of_columns(self, formula: Formula, nullable: Container[str]) -> Value:
        return self.value_in(
            formula, lambda name: column_value(formula, name, self.types[name], name in nullable)
        )

    @property
    def field(self) -> tuple[str, int] | None:
        """The column and the position, if the expression takes a field of a struct."""
        if self.expression["type"] != "STRUCT_EXTRACT":
            return None
        struct, field = self.expression["children"]
        name, wanted = struct.get("column_names", [""])[0], field.get("literal", {}).get("text")
        dtype = self.types.get(name)
        fields = dtype.fields if isinstance(dtype, pl.Struct) else []
        found = (i for i, f in enumerate(fields) if (f.name, f.dtype) == (wanted, self.result))
        return next(((name, place) for place in found), None)

    @property
    def members(self) -> list[str] | None:
        """The columns, if the expression only packs some into a struct."""
        if self.expression.get("function_name") != "struct_pack" or self.expression.get("schema"):
            return None
        names = [x["expression"].get("column_names", [""])[0] for x in self.expression["arguments"]]
        fields = self.result.fields if isinstance(self.result, pl.Struct) else []
        return names if [f.dtype for f in fields] == list(map(self.types.get, names)) else None

    @property
    def is_formula(self) -> bool:
        return not (self.field or self.members)

    def if_possible(self) -> "Shortcut | None":
        """Itself, if it has a formula, and that gives the type that DuckDB does."""
        if not self.is_formula:
            return self
        try:
            value = self.of_columns(formula := Formula(), self.types)
        except Declined:
            return None
        return self._replace(is_costly=formula.is_costly) if value.gives(self.result) else None


class Calculator:
    """Works out some expressions together. It has a program for each set of columns with NULLs."""

    def __init__(self, shortcuts: Mapping[str, Shortcut]) -> None:
        self._fields = {name: field for name, each in shortcuts.items() if (field := each.field)}
        self._packs: dict[str, tuple[list[str], Any]] = {
            name: (members, arrow_type(each.result))
            for name, each in shortcuts.items()
            if (members := each.members)
        }
        self._shortcuts = {name: each for name, each in shortcuts.items() if each.is_formula}
        self._columns = {name for each in self._shortcuts.values() for name in each.types}
        self._programs: dict[frozenset[str], tuple[Program, Formula, dict[str, Value]]] = {}

    def __call__(self, batch: Batch) -> dict[str, pa.Array]:
        """Those that it could work out."""
        arrays: dict[str, Any] = {name: batch[name] for name in self._columns}
        structs: Any = batch
        done = {name: structs[of].flatten()[place] for name, (of, place) in self._fields.items()}
        for name, (members, kind) in self._packs.items():
            children, fields = [batch[member] for member in members], list[Any](kind)
            if all(child.type == f.type for child, f in zip(children, fields, strict=True)):
                done[name] = pa.StructArray.from_arrays(children, fields=fields)
        nullable = frozenset(name for name, array in arrays.items() if array.null_count)
        program, formula, values = self._programs.get(nullable) or self._compile(nullable)
        if (terms := program.run(arrays, Ranges.between(np.array([0, batch.rows])))) is None:
            return done
        for name, value in values.items():
            done[name] = _array(value, formula, terms, self._shortcuts[name].result, batch.rows)
        return done

    def _compile(self, nullable: frozenset[str]) -> tuple[Program, Formula, dict[str, Value]]:
        formula, shortcuts = Formula(), self._shortcuts.items()
        values = {name: each.of_columns(formula, nullable) for name, each in shortcuts}
        wanted = [term for value in values.values() for term in (value.term, value.valid)]
        self._programs[nullable] = Program(formula, wanted), formula, values
        return self._programs[nullable]


def _array(
    value: Value, formula: Formula, terms: Mapping[int, np.ndarray], dtype: pl.DataType, rows: int
) -> pa.Array:
    def bits(term: int) -> pa.Buffer:
        is_constant = term in (NONE, ALL)
        return pa.py_buffer(
            np.full(rows // 8 + 1, 255 * term, "u1") if is_constant else terms[term]
        )

    if dtype == pl.Boolean:
        data = bits(value.term)
    else:
        constant = formula.constant_of(value.term)
        words = terms[value.term][:rows] if constant is None else np.full(rows, constant)
        data = array_of(words, arrow_type(dtype), np.True_).buffers()[1]
    validity = None if value.valid == ALL else bits(value.valid)
    return pa.Array.from_buffers(arrow_type(dtype), rows, [validity, data])
