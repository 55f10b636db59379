"""Models as values: a struct of a few numbers and one blob, which holds no code.

The blob is a 16-byte hash of the rest; three words, which count the rows, the dropped rows and
the bytes of a JSON header; the header; and the arrays that it lists, each padded to a word.
Labels are in Arrow's stream format.
"""

import json
import math
import struct
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from ..arrays import from_arrow, to_arrow
from ..errors import DataError
from ..registry import FUNCTIONS
from ..results import Like, column_of, nested
from .estimator import Arrays, Estimator, Fitted, Shape
from .methods import HASH_BYTES
from .seals import is_intact, seal_each, sealed

FORMAT = 2
# Names among a fit's arrays. That of a feature's categories goes on with its position.
CLASSES, CATEGORIES = "classes", "categories "
# The field whose type says what `predict` gives. A list of all would be copied by every join.
FIRST_CLASS = "first_class"

_COUNTS = struct.Struct("<3q")
_ROWS_WORD, _DROPPED_WORD, _LENGTH_WORD = range(2, 5)
_LABELS = "labels"


def value_fields(model: type[Estimator], classes: Like | None) -> dict[str, Any]:
    typed = {FIRST_CLASS: classes} if classes else {}
    return {"kind": str, "rows": int, "dropped": int, **model.summary, **typed, "data": bytes}


def typed_fields(model: type[Estimator], fitted: Fitted) -> Mapping[str, str]:
    """The array of labels whose first each such field holds."""
    return {FIRST_CLASS: CLASSES} if CLASSES in fitted.arrays else model.typed


def has_typed_fields(value: Mapping[str, Any]) -> bool:
    """Whether it is the value of a model that has labels."""
    model = getattr(FUNCTIONS.get(f"fit_{value['kind']}"), "source", None)
    return model is not None and not value.keys().isdisjoint([FIRST_CLASS, *model.typed])


def to_value(model: Estimator) -> dict[str, Any]:
    """A fitted model as the struct that SQL and tables hold."""
    value = values_of(type(model), [model.fitted])[0] or {}
    return value | {"data": value["data"].to_pybytes()}


def values_of(model: type[Estimator], fits: Sequence[Fitted | None]) -> list[dict[str, Any] | None]:
    """The value of each of a model's fits, which differ only in their arrays and counts.

    Its blob is an Arrow buffer, which `array_of` passes on as it is.
    """
    if (common := next(filter(None, fits), None)) is None:
        return [None] * len(fits)
    labels: dict[int, tuple[np.ndarray, Any]] = {}
    opening, typed = _opening(model, common), typed_fields(model, common).items()

    def value(fitted: Fitted) -> dict[str, Any]:
        entries, parts, arrays = [], [], fitted.arrays
        for name, array in arrays.items():
            if is_labels := type(array) is pl.Series:
                if id(array) not in labels:
                    labels[id(array)] = _encoded(array), array.first()
                array = labels[id(array)][0]
            entry, is_plain = _entry(name, array.dtype, array.shape, is_labels)
            entries.append(entry)
            parts.append(array if is_plain and array.flags.c_contiguous else array.tobytes())
        head = _header(opening, entries)
        fields = {"kind": model.kind, "rows": fitted.rows, "dropped": fitted.dropped}
        for name, kind in model.summary.items():
            number = float(arrays[name])
            fields[name] = kind(number) if number == number else None
        for field, name in typed:
            fields[field] = labels[id(arrays[name])][1]
        start = bytes(HASH_BYTES) + _COUNTS.pack(fitted.rows, fitted.dropped, len(head)) + head
        fields["data"] = [start, *parts]
        return fields

    values = [None if fitted is None else value(fitted) for fitted in fits]
    present = list(filter(None, values))
    for each, blob in zip(present, sealed([each["data"] for each in present]), strict=True):
        each["data"] = blob
    return values


def _opening(model: type[Estimator], fitted: Fitted) -> str:
    """A header, up to its list of arrays."""
    about = {"format": FORMAT, "kind": model.kind, "options": fitted.options}
    return json.dumps(about | {"features": fitted.features, "width": fitted.width})[:-1]


@lru_cache(maxsize=4096)
def _entry(
    name: str, dtype: np.dtype, shape: tuple[int, ...], is_labels: bool = False
) -> tuple[str, bool]:
    """An array's text in the header, and whether it is a buffer."""
    return json.dumps([name, None if is_labels else dtype.str, shape]), dtype.kind in "iuf"


def _header(opening: str, entries: Sequence[str]) -> bytes:
    text = f'{opening}, "arrays": [{", ".join(entries)}]}}'
    return (text + " " * (-len(text) % 8)).encode()


def stacked_values(model: type[Estimator], fits: Any, present: np.ndarray, kind: Any) -> pa.Array:
    """The values of many fits, with no Python for each. `kind` is a struct of the wanted fields.

    `fits` is one `Fitted` whose counts and arrays, all of doubles, have a first axis of fits.
    """

    def field(name: str, kind: pa.DataType) -> pa.Array:
        if name in model.summary:
            return column_of(model.summary[name], np.where(present, fits.arrays[name], np.nan))
        if name in ("rows", "dropped"):
            return nested(kind, present, getattr(fits, name).copy())
        text = np.frombuffer(model.kind.encode(), np.uint8)
        rows = _blobs(model, fits) if name == "data" else np.tile(text, (len(present), 1))
        return nested(kind, present, np.arange(len(rows) + 1) * rows[0].nbytes, rows)

    return nested(kind, present, children=[field(each.name, each.type) for each in kind])


def _blobs(model: type[Estimator], fits: Any) -> np.ndarray:
    count, arrays = len(fits.rows), fits.arrays
    entries = [_entry(name, x.dtype, x.shape[1:])[0] for name, x in arrays.items()]
    head = _header(_opening(model, fits), entries)
    shared = np.frombuffer(bytes(HASH_BYTES) + _COUNTS.pack(0, 0, len(head)) + head, np.int64)
    numbers = [x.reshape(count, -1).view(np.int64) for x in arrays.values()]
    blobs = np.concatenate([np.broadcast_to(shared, (count, len(shared))), *numbers], axis=1)
    blobs[:, _ROWS_WORD], blobs[:, _DROPPED_WORD] = fits.rows, fits.dropped
    seal_each(blobs.view(np.uint64))
    return blobs


def stacked(first: bytes, blobs: np.ndarray) -> Arrays:
    """The arrays of numbers in rows of words that are `like_the_first`, with a leading axis."""
    start = HASH_BYTES + _COUNTS.size
    position, arrays = start + _COUNTS.unpack_from(first, HASH_BYTES)[2], {}
    for name, dtype, shape in _read_header(first[start:position])[1]:
        length = math.prod(shape) * (1 if dtype is None else dtype.itemsize)
        if dtype is not None:
            columns = blobs.view(np.uint8)[:, position : position + length]
            arrays[name] = columns.view(dtype).reshape(len(blobs), *shape)
        position += length + -length % 8
    return arrays


def like_the_first(blobs: np.ndarray) -> np.ndarray:
    """Which rows of words are intact, and have the header of the first, which must be a model."""
    header = blobs[:, _LENGTH_WORD : _LENGTH_WORD + 1 + int(blobs[0, _LENGTH_WORD]) // 8]
    claimed = blobs[:, :_ROWS_WORD].copy()
    seal_each(blobs)
    return (header == header[0]).all(axis=1) & (claimed == blobs[:, :_ROWS_WORD]).all(axis=1)


def _encoded(labels: pl.Series) -> np.ndarray:
    batch, sink = pa.RecordBatch.from_arrays([to_arrow(labels)], [_LABELS]), pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    return np.frombuffer(sink.getvalue(), np.uint8)


@lru_cache(maxsize=16)
def _decoded(stream: bytes) -> pl.Series:
    column = pa.ipc.open_stream(stream).read_all().column(_LABELS)
    column.validate(full=True)
    labels = from_arrow(column)
    if labels.dtype.is_nested() or labels.has_nulls() or labels.n_unique() < len(labels):
        raise ValueError("its labels are not distinct values")
    return labels


def from_value(value: Mapping[str, Any] | bytes) -> Any:
    """The fitted model in a value that `fit_<name>` or `to_value` made."""
    blob = value.get("data") if isinstance(value, Mapping) else value
    if not isinstance(blob, bytes) or not is_intact(blob):
        raise DataError("this value is not a model, or it is damaged")
    try:
        return _decode(blob)
    except _UNREADABLE as error:
        raise DataError(f"cannot read this model: {error}") from None


_UNREADABLE = ValueError, TypeError, LookupError, ArithmeticError, RecursionError, OSError
_UNREADABLE += struct.error, pa.ArrowException


def _decode(blob: bytes) -> Estimator:
    rows, dropped, length = _COUNTS.unpack_from(blob, HASH_BYTES)
    start = HASH_BYTES + _COUNTS.size
    make, layout = _read_header(blob[start : start + length])
    position, arrays = start + length, {}
    for name, dtype, shape in layout:
        array = np.frombuffer(
            blob, np.uint8 if dtype is None else dtype, math.prod(shape), position
        ).reshape(shape)
        arrays[name] = _decoded(array.tobytes()) if dtype is None else array
        position += array.nbytes + -array.nbytes % 8
    model = make(arrays, rows, dropped)
    _check_shapes(arrays, model.shapes())
    model.check_indexes()
    return model


@lru_cache(maxsize=64)
def _read_header(text: bytes) -> tuple[Callable[[Arrays, int, int], Estimator], list[Any]]:
    header = json.loads(text)
    fit = FUNCTIONS.get(f"fit_{header['kind']}")
    if header["format"] != FORMAT or fit is None or len(text) % 8:
        raise ValueError("another version of splaydb made it")
    options = fit.source(**fit.options.checked(dict(header["options"]))).checked().get_params()
    width, features = header["width"], header["features"]
    if type(width) is not int or width < 1 or (features is not None and len(features) != width):
        raise ValueError("its features do not add up")
    names = None if features is None else tuple(map(str, features))
    layout = [
        (str(name), None if dtype is None else np.dtype(dtype), shape)
        for name, dtype, shape in header["arrays"]
    ]
    if any(min(shape, default=0) < 0 for _, _, shape in layout):
        raise ValueError("an array has a negative size")
    return lambda arrays, *counts: fit.source.of(
        Fitted(arrays, options, names, width, *counts)
    ), layout


def _check_shapes(arrays: Arrays, shapes: Mapping[str, Shape]) -> None:
    labels = {name: (pl.Series, name) for name in arrays if name.startswith((CLASSES, CATEGORIES))}
    sizes: dict[int | str, int] = {}
    for name, (kind, *dimensions) in (labels | dict(shapes)).items():
        array = arrays[name]
        is_labels = isinstance(array, pl.Series)
        fits = is_labels if kind is pl.Series else not is_labels and array.dtype == kind
        fits &= not name.startswith(CATEGORIES) or array.dtype == pl.String
        for wanted, size in zip(dimensions, array.shape, strict=True):
            fits &= size == (sizes.setdefault(wanted, size) if isinstance(wanted, str) else wanted)
        if not fits or (name == CLASSES and not len(array)):
            raise ValueError(f"its array {name!r} has the wrong type or shape")
