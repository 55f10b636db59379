"""Models as values: a struct of a few numbers and one blob, which holds no code.

The blob is a 16-byte hash of the rest, the length of a JSON header, the header, and then the
doubles of each array that the model's `shapes` lists.
"""

import hashlib
import json
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..errors import DataError
from ..registry import FUNCTIONS, Function
from .model import Fit, Fitted, Model

FORMAT = 1
HASH_BYTES = 16
_HEADER_START = HASH_BYTES + 4


def value_fields(model: type[Model]) -> dict[str, type]:
    return {"kind": str, "rows": int, "dropped": int, **model.summary, "data": bytes}


def to_value(model: Model) -> dict[str, Any]:
    """A fitted model as the struct that SQL and tables hold."""
    return values_of(model.as_fitted(), [model.fitted])[0] or {}


def values_of(model: Model, fits: Sequence[Fitted | None]) -> list[dict[str, Any] | None]:
    """The value of each of a model's fits."""
    common = {"format": FORMAT, "kind": model.kind, "options": model.options()}

    def value(fitted: Fitted) -> dict[str, Any]:
        counts = {"rows": fitted.rows, "dropped": fitted.dropped}
        layout = {"features": fitted.features, "width": fitted.width}
        header = json.dumps(common | counts | layout).encode()
        arrays = [fitted.arrays[name].tobytes() for name in model.shapes(fitted.width)]
        body = b"".join([len(header).to_bytes(4, "little"), header, *arrays])
        summary = {name: kind(fitted.arrays[name]) for name, kind in model.summary.items()}
        return {"kind": model.kind, **counts, **summary, "data": _hash(body) + body}

    return [None if fitted is None else value(fitted) for fitted in fits]


def from_value(value: Mapping[str, Any] | bytes) -> Model:
    """The fitted model in a value that `fit_<name>` or `to_value` made."""
    blob = value.get("data") if isinstance(value, Mapping) else value
    if not isinstance(blob, bytes) or _hash(blob[HASH_BYTES:]) != blob[:HASH_BYTES]:
        raise DataError("this value is not a model, or it is damaged")
    try:
        return _decode(blob)
    except (ValueError, TypeError, KeyError, RecursionError) as error:
        raise DataError(f"cannot read this model: {error}") from None


def _decode(blob: bytes) -> Model:
    position = _HEADER_START + int.from_bytes(blob[HASH_BYTES:_HEADER_START], "little")
    header = json.loads(blob[_HEADER_START:position])
    fit = FUNCTIONS.get(f"fit_{header['kind']}")
    if header["format"] != FORMAT or not isinstance(fit, Fit):
        raise ValueError("a newer splaydb made it")
    options = fit.options.checked(dict(header["options"]))
    model = fit.model(**options)
    width, features = header["width"], header["features"]
    if type(width) is not int or width < 1 or (features is not None and len(features) != width):
        raise ValueError("its features do not add up")
    doubles, arrays = np.frombuffer(blob[position:]), {}
    for name, shape in model.shapes(width).items():
        size = math.prod(shape)
        arrays[name], doubles = doubles[:size].reshape(shape), doubles[size:]
    names = None if features is None else tuple(map(str, features))
    rows, dropped = int(header["rows"]), int(header["dropped"])
    model.fitted_ = Fitted(arrays, options, names, width, rows, dropped)
    return model


def _hash(body: bytes) -> bytes:
    return hashlib.blake2b(body, digest_size=HASH_BYTES).digest()


class ModelMethod(Function):
    """A scalar function whose first argument is a model's value."""

    def __init__(self, name: str, arguments: Sequence[str], method: Any, doc: str) -> None:
        super().__init__(name, arguments, method)
        self.method, self.__doc__ = method, doc


PREDICT = ModelMethod(
    "predict",
    ["model", "features"],
    Model.predict,
    """The model's prediction for one row: a DOUBLE, or an INTEGER from 0 for a cluster.

Struct fields are matched by name, and extra ones are ignored; a list is matched by position.
A NULL model or feature gives NULL.

Example:
    WITH models AS (
        SELECT sym, fit_ridge(struct_pack(open), close) AS model FROM daily GROUP BY sym
    )
    SELECT sym, date, predict(model, d) FROM daily d JOIN models USING (sym)""",
)

DESCRIBE = ModelMethod(
    "describe_model",
    ["model"],
    Model.describe,
    """The model's options and its coefficients or centres, as text.

Example:
    SELECT describe_model(fit_ridge(struct_pack(open, volume), close)) FROM daily""",
)
