"""Binding the functions of a model, and decoding the models that they meet."""

import ctypes as C

import numpy as np
import polars as pl

from ...engine.errors import DataError
from ...engine.ml.features import check_width, positions
from ...engine.ml.values import HASH_BYTES, PREDICT, ModelMethod, from_value
from ...partitions.dtypes import to_arrow
from . import scalar_loop as loop
from . import writing
from .callbacks import Held, current, held, python_callback, reporting
from .capi import Text, call, get, owned
from .features import features_of
from .logical import Arguments, Id, SqlType, sql_type


def _blob_field(model: SqlType, owner: str) -> int:
    for position, (name, kind) in enumerate(model.parameters if model.id == Id.STRUCT else ()):
        if name == "data" and kind.id == Id.BLOB:
            return position
    raise DataError(f"{owner} takes a model first, such as fit_ridge gives, not {model.text}")


def _predicts_clusters(model: SqlType) -> bool:
    """A prediction's type has to follow from the model's, before any model is seen."""
    return any(name == "clusters" for name, _ in model.parameters)


class _Prediction(Held):
    def __init__(self, arguments: Arguments) -> None:
        super().__init__(np.zeros(loop.TABLE + loop.SLOTS, np.int64), current())
        model = arguments.type(0)
        self.features = features_of(arguments.type(1), PREDICT.name)
        self.identity = model.text, arguments.type(1).text
        self.words[: loop.TABLE] = (
            *(_decode, _wrong_length, _blob_field(model, PREDICT.name)),
            -1 if self.features.elements else len(arguments.type(1).parameters),
            *(self.features.elements or (0, 0, 0)),
            _predicts_clusters(model),
        )
        self._decoded: dict[bytes, tuple[np.ndarray, np.ndarray]] = {}

    def decode(self, blob: int) -> int:
        """The address of the words that the loop needs to run the model in `blob`."""
        length, content = (
            C.c_uint32.from_address(blob).value,
            C.c_int64.from_address(blob + 8).value,
        )
        digest = C.string_at(content, HASH_BYTES) if length >= HASH_BYTES else b""
        if digest not in self._decoded:
            self._decoded.setdefault(
                digest, self._words(C.string_at(content, length) if digest else b"")
            )
        words = self._decoded[digest][0]
        table, home = self.words[loop.TABLE :], int(words[loop.HASH_LOW])
        slots = ((home + probe) % loop.SLOTS for probe in range(loop.PROBES))
        address = table[next((s for s in slots if not table[s]), home % loop.SLOTS)] = (
            words.ctypes.data
        )
        return address

    def _words(self, blob: bytes) -> tuple[np.ndarray, np.ndarray]:
        model, features = from_value(blob), self.features
        fitted, parameters = model.fitted, model.parameters()
        if self.words[loop.IS_INTEGER] and model.predicts is not int:
            raise DataError(f"predict: one column mixes cluster models with a {model.kind} model")
        if fitted.features and features.names:
            chosen = positions(fitted.features, features.names)
        else:
            chosen = list(range(len(features.fields)))
            check_width(fitted.width, fitted.width if features.elements else len(chosen))
        head = *np.frombuffer(blob, np.int64, 2), model.predictor.address, parameters.ctypes.data
        formats = np.ravel(features.formats(PREDICT.name, chosen)).tolist()
        return np.array([*head, fitted.width, *formats], np.int64), parameters


@python_callback
def resolve_prediction(info: int, result: int, context: int) -> None:
    model = Arguments.of(info).type(0)
    text = "INTEGER" if model.id == Id.STRUCT and _predicts_clusters(model) else "DOUBLE"
    call("scalar_function_resolve_types_set_return_type", result, sql_type(context, text))


@python_callback
def bind_prediction(info: int, result: int, context: int) -> None:
    _Prediction(Arguments.of(info)).hand_over("scalar_function_bind_set_bind_data", result)


@python_callback
def _decode(address: int, blob: int, found: int) -> None:
    C.c_int64.from_address(found).value = held(address).decode(blob)


@python_callback
def _wrong_length(address: int, width: int, length: int) -> None:
    held(address)
    check_width(width, length)


def text_callbacks(function: ModelMethod) -> tuple[int, int]:
    """How to bind and run a method that gives text. Such text is for people, so Python will do."""

    @python_callback
    def bind(info: int, result: int, context: int) -> None:
        field = _blob_field(Arguments.of(info).type(0), function.name)
        Held(np.array([field]), current()).hand_over("scalar_function_bind_set_bind_data", result)

    @reporting
    def run(info: int, context: int, err: int) -> None:
        field = int(held(get("scalar_function_exec_get_bind_data", info)).words[0])
        blobs = get("vector_get_child", get("scalar_function_exec_get_arg", info, 0), field)
        texts = []
        for row in range(get("scalar_function_exec_get_row_count", info)):
            with owned("value", get("vector_get_value", blobs, row)) as value:
                blob = Text()
                if is_present := not get("value_is_null", value):
                    call("value_get_blob", value, C.byref(blob))
                content = C.string_at(blob.ptr, blob.len)
            texts.append(function.method(from_value(content)) if is_present else None)
        array = to_arrow(pl.Series(values=texts, dtype=pl.String))
        writing.write(get("scalar_function_exec_get_result", info), array, 0, err)

    return bind, run
