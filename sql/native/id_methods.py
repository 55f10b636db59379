"""Binding the functions of a model and ids, such as a user and an item."""

import math
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from ...engine.arrays import from_arrow, offsets_of, to_arrow
from ...engine.dictionary import Dictionary
from ...engine.jit import Callback
from ...engine.labels import check_comparable, held_by
from ...engine.memory import doubles, words
from ...engine.ml.methods import IdMethod
from ...engine.ml.predictors import run
from . import scalar_loop as loop
from .decoded import model_in, predictor_of
from .features import FeatureTypes
from .labels import TEXT, WIDE, LabelReader
from .logical import INTEGERS, Arguments, Id, SqlType
from .model_methods import RowMethodCall
from .reading import number_format


class IdMethodCall(RowMethodCall):
    """The loop reads its arguments as it would the fields of a struct, and looks each one up."""

    # A ranking's steps are longer than a model's.
    _slow_steps, _worth_sharing = 10_000, 5_000_000

    def __init__(self, function: IdMethod, arguments: Arguments) -> None:
        super().__init__(function, arguments)
        self.words[loop.TAKES_IDS] = 1

    def _row_types(self, arguments: Arguments) -> tuple[FeatureTypes, int]:
        names = self._function.arguments[1:]
        kinds = [(i, arguments.type(1 + i)) for i in range(len(names))]
        return FeatureTypes(kinds, names, None), len(names)

    def _words(self, blob: bytes) -> tuple[np.ndarray, list[Any]]:
        model, function = model_in(blob), self._function
        kept: list[Any] = [predictor := predictor_of(model, function, self._options)]
        typed, arrays, formats = self._typed, model.fitted.arrays, []
        labels = self._sources(arrays[model.typed[typed]], model, kept) if typed else 0
        tables = []
        for (i, kind), name in zip(self._features.fields, function.arguments[1:], strict=True):
            what = f"{function.name}: {name}"
            if kind.id in INTEGERS and (table := model.ids(name).table):
                tables += table[0], len(table[1]), table[1]
                formats += i, *number_format(kind, what)
            else:
                storage, dictionary = _lookup(arrays[name], kind, what)
                kept.append(dictionary)
                tables += 0, 0, 0
                formats += i, storage, dictionary.address
        kept[0] = predictor = predictor.then(_by_tables, *tables)
        head = self._head(blob, predictor, len(self._features.fields))
        return np.array([*head, labels, *formats]), kept


@Callback
def _by_tables(parameters: int, width: int, columns: int, count: int, out: int) -> None:
    """Each column that has a table of `Ids` holds integers, which it first turns into places."""
    for j in range(width):
        given, column = words(parameters + 8 * (1 + 3 * j)), doubles(columns + 8 * j * count)
        first, size, table = given[0], given[1], words(given[2])
        for row in range(count if size else 0):
            gap = column[row] - first
            place = table[int(gap) if 0 <= gap < size else 0]
            column[row] = math.nan if place < 0 else float(place)
    run(words(parameters)[0], width, columns, count, out)


def _lookup(ids: pl.Series, kind: SqlType, what: str) -> tuple[int, Dictionary]:
    """An argument's storage, and a dictionary of the ids as it would hold them, in their order."""
    if kind.id == Id.NULL:
        return TEXT, Dictionary()
    reader = LabelReader(kind, what)
    dtype = from_arrow(pa.nulls(0, reader.type)).dtype
    check_comparable(dtype, ids.dtype, what)
    if reader.storage == TEXT:
        return TEXT, Dictionary(ids)
    return reader.storage, Dictionary(_keys(held_by(dtype, ids), reader.storage == WIDE))


def _keys(held: pl.Series, is_wide: bool) -> pl.Series:
    is_held, keyed = held.is_not_null().to_numpy(), np.zeros((len(held), 3), np.int64)
    if held.dtype.is_decimal():
        array = to_arrow(held)
        wide = np.frombuffer(array.buffers()[1], np.int64, 2 * len(held), 16 * array.offset)
        keyed[:, :2] = wide.reshape(-1, 2)
    else:
        keyed[is_held, 0] = _bits(held.drop_nulls().to_physical())
    # An id that the type cannot hold gets a key of a length that no value has.
    keyed[~is_held, 0] = np.flatnonzero(~is_held)
    lengths = np.where(is_held, 1 + is_wide, 3)
    buffers = offsets_of(8 * lengths), keyed[np.arange(3) < lengths[:, None]]
    keys = pa.Array.from_buffers(pa.large_binary(), len(held), [None, *map(pa.py_buffer, buffers)])
    return from_arrow(keys)


def _bits(numbers: pl.Series) -> np.ndarray:
    kind = pl.Float64 if numbers.dtype.is_float() else pl.Int64
    return (numbers if numbers.dtype == pl.UInt64 else numbers.cast(kind)).to_numpy().view(np.int64)
