"""Binding the functions of a model, and decoding the models that they meet."""

import ctypes as C
from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from ...engine.arrays import from_arrow, to_arrow
from ...engine.dictionary import Dictionary
from ...engine.errors import DataError
from ...engine.features import check_width, positions
from ...engine.ml.methods import ModelMethod
from ...engine.ml.values import CLASSES, HASH_BYTES
from ...engine.results import array_of, arrow_type
from . import outputs, writing
from . import scalar_loop as loop
from .callbacks import current, held, python_callback, reporting
from .capi import call, get
from .decoded import model_in, predictor_of
from .features import FeatureTypes, feature_types
from .labels import TEXT, label_type
from .logical import Arguments, Id, SqlType, constant
from .model_kinds import result_kind, typed_field
from .reading import number_format
from .scalars import ScalarCall

_MOST_SLOW_OUTPUTS = 1024


def _fields(function: ModelMethod, arguments: Arguments) -> dict[str, SqlType]:
    """Those of the model. A result's type has to follow from them, before any model is seen."""
    arguments.given_to(function)
    model = arguments.type(0)
    fields = dict(model.parameters) if model.id == Id.STRUCT else {}
    if "data" not in fields or fields["data"].id != Id.BLOB:
        example = "such as fit_ridge gives"
        raise DataError(f"{function.name} takes a model first, {example}, not {model.text}")
    return fields


def _like(function: ModelMethod, fields: dict[str, SqlType]) -> Callable[[str], pa.DataType]:
    def type_of(name: str) -> pa.DataType:
        if name not in fields:
            raise DataError(f"{function.name} does not apply to this kind of model")
        return label_type(fields[name], f"{function.name}: {name}")

    return type_of


def content(cell: int, most: int = 2**32) -> bytes:
    """The start of the blob that a string header leads to, unless it is too short for a model."""
    length = C.c_uint32.from_address(cell).value
    if length < HASH_BYTES:
        return b""
    return C.string_at(C.c_int64.from_address(cell + 8).value, min(length, most))


def blob_at(cell: int) -> bytes:
    """The cell may hold only the hash of a model that was lent."""
    blob = content(cell)
    return current().tables.lent.get(blob, blob) if len(blob) == HASH_BYTES else blob


class MethodCall(ScalarCall):
    def __init__(self, function: ModelMethod, arguments: Arguments) -> None:
        super().__init__(function, arguments, np.array([_run_method]))
        self._function, self._options = function, arguments.options_of(function)
        self._given = arguments.given_to(function)[1:]
        self._blob_field = list(_fields(function, arguments)).index("data")
        self.type = self.result_type(function, arguments)
        self._latest: tuple[bytes | None, Any] = None, None

    @classmethod
    def result_type(cls, function: ModelMethod, arguments: Arguments) -> pa.DataType:
        return arrow_type(function.returns, _like(function, _fields(function, arguments)))

    def rewind(self) -> bool:
        self._latest = None, None
        return True

    def blobs(self, argument: Callable[[int], int]) -> Any:
        view = (C.c_int64 * 4)()
        call("vector_get_view", get("vector_get_child", argument(0), self._blob_field), view)
        return view

    def array(self, argument: Callable[[int], int], count: int) -> pa.Array:
        return array_of(self.type, self.values(argument, count))

    def values(self, argument: Callable[[int], int], count: int) -> list[Any]:
        view = self.blobs(argument)
        vectors, values = list(map(argument, self._given)), []
        for row in range(count):
            given = [constant(get("vector_get_value", vector, row)) for vector in vectors]
            cell = loop.blob_in(C.addressof(view), row)
            is_null = not cell or None in given
            values.append(None if is_null else self._method(cell)(*given, **self._options))
        return values

    def _method(self, cell: int) -> Callable[..., Any]:
        digest, method = self._latest
        if digest != (wanted := content(cell, HASH_BYTES)):
            _, method = self._latest = wanted, self._function.of(model_in(blob_at(cell)))
        return method


@reporting
def _run_method(info: int, context: int, err: int) -> None:
    def ask(what: str, *arguments: int) -> int:
        return get(f"scalar_function_exec_get_{what}", info, *arguments)

    bound = held(ask("bind_data"))
    array = bound.array(lambda index: ask("arg", index), ask("row_count"))
    writing.write(ask("result"), array, 0, err)


class RowMethodCall(ScalarCall):
    # The steps of a slow model's row, and those of a run of rows that repays a trip to the pool.
    _slow_steps, _worth_sharing = 100_000, 50_000_000

    def __init__(self, function: ModelMethod, arguments: Arguments) -> None:
        super().__init__(function, arguments, np.zeros(loop.TABLE + loop.SLOTS, np.int64))
        fields, self._function = _fields(function, arguments), function
        self._options, self._kind = (
            arguments.options_of(function),
            result_kind(function, fields),
        )
        typed = self._typed = typed_field(function, fields)
        self._classes = _like(function, fields)(typed) if typed else None
        self._features, views = self._row_types(arguments)
        self._result = outputs.described(self._kind, self._classes)
        self.words[: loop.TAKES_IDS] = (
            *(loop.apply_models.address, _decode, _wrong_length, _share_out),
            list(fields).index("data"),
            views,
            *(self._features.elements or (0, 0, 0)),
            self._result.ctypes.data,
        )
        # Each model's words, and all that they point to.
        self._decoded: dict[bytes, tuple[np.ndarray, list[Any]]] = {}

    @classmethod
    def result_type(cls, function: ModelMethod, arguments: Arguments) -> pa.DataType:
        fields = _fields(function, arguments)
        return arrow_type(result_kind(function, fields), _like(function, fields))

    def rewind(self) -> bool:
        self.words[loop.TABLE :], self._decoded = 0, {}
        return True

    def _row_types(self, arguments: Arguments) -> tuple[FeatureTypes, int]:
        """And the loop's `FIELDS`."""
        features = feature_types(arguments.type(1), self._function.name)
        return features, -1 if features.elements else len(arguments.type(1).parameters)

    def decode(self, cell: int) -> int:
        """The address of the words that the loop needs to run the model in that blob."""
        if (digest := content(cell, HASH_BYTES)) not in self._decoded:
            self._decoded.setdefault(digest, self._words(blob_at(cell)))
        words = self._decoded[digest][0]
        table, home = self.words[loop.TABLE :], int(words[loop.HASH_LOW])
        slots = ((home + probe) % loop.SLOTS for probe in range(loop.PROBES))
        table[next((s for s in slots if not table[s]), home % loop.SLOTS)] = words.ctypes.data
        return words.ctypes.data

    def share_out(self, cell: int, columns: int, count: int, out: int) -> None:
        """DuckDB gives a small table one thread, however slow each of its rows is."""
        words, (predictor, *_) = self._decoded[content(cell, HASH_BYTES)]
        outputs = _doubles_at(out, count, predictor.outputs)
        outputs[:] = np.nan  # The loop reads them even after a failure.
        outputs[:] = predictor(_doubles_at(columns, int(words[loop.WIDTH]), count).T)

    def _words(self, blob: bytes) -> tuple[np.ndarray, list[Any]]:
        model = model_in(blob)
        predictor = predictor_of(model, self._function, self._options)
        kept: list[Any] = [predictor := model.for_users_rows(predictor)]
        head = self._head(blob, predictor, model.fitted.width)
        classes = self._sources(model.fitted.arrays.get(CLASSES), model, kept)
        return np.array([*head, classes, *self._formats(model, kept)]), kept

    def _head(self, blob: bytes, predictor: Any, width: int) -> tuple[int, ...]:
        is_slow = predictor.steps >= self._slow_steps and predictor.outputs <= _MOST_SLOW_OUTPUTS
        slow_rows = 1 + self._worth_sharing // predictor.steps if is_slow else 0
        return *np.frombuffer(blob, np.int64, 2), predictor.address, width, slow_rows

    def _sources(self, classes: pl.Series | None, model: Any, kept: list[Any]) -> int:
        """The address of a table of sources, as `copy_slices` takes it."""
        mixed = DataError(
            f"{self._function.name}: a {type(model).kind} model is among others of another type"
        )
        if (classes is None) != (self._classes is None) or (
            self._kind is np.int32 and "clusters" not in model.summary
        ):
            raise mixed
        if classes is None:
            return 0
        try:
            array = to_arrow(classes.cast(from_arrow(pa.nulls(0, self._classes)).dtype))
        except pl.exceptions.PolarsError:
            raise mixed from None
        nodes = writing.buffers(array)
        kept += [array, nodes, sources := np.array([nodes.ctypes.data])]
        return sources.ctypes.data

    def _formats(self, model: Any, kept: list[Any]) -> list[int]:
        features, fitted, categories = self._features, model.fitted, model.categories
        name = self._function.name
        if features.elements and categories:
            raise DataError(f"{name}: the model has features of text, so give it a struct")
        if fitted.features and features.names:
            chosen = positions(fitted.features, features.names)
        else:
            chosen = range(len(features.fields))
            check_width(fitted.width, fitted.width if features.elements else len(chosen))
        formats = []
        for j, i in enumerate(chosen):
            (field, kind), what = features.fields[i], features.label(name, i)
            if j not in categories or kind.id == Id.NULL:
                formats += field, *number_format(kind, what)
            elif kind.id == Id.VARCHAR:
                kept.append(dictionary := Dictionary(categories[j]))
                formats += field, TEXT, dictionary.address
            else:
                raise DataError(f"{what} must be text, as it was in the fit, not {kind.text}")
        return formats


@python_callback
def _decode(address: int, blob: int, found: int) -> None:
    C.c_int64.from_address(found).value = held(address).decode(blob)


def _doubles_at(address: int, *shape: int) -> np.ndarray:
    return np.ctypeslib.as_array(C.cast(address, C.POINTER(C.c_double)), shape)


@python_callback
def _share_out(address: int, blob: int, columns: int, count: int, out: int) -> None:
    held(address).share_out(blob, columns, count, out)


@python_callback
def _wrong_length(address: int, width: int, length: int) -> None:
    held(address)
    check_width(width, length)
