"""Large models stay decoded between queries, with the indexes that they make on first use."""

from typing import Any

import pyarrow as pa

from ...engine.ml.methods import HASH_BYTES, ModelMethod
from ...engine.ml.predictors import Predictor
from ...engine.ml.values import from_value
from ...partitions.keeping import kept_models

# Smaller ones decode quickly, and a query may have one in each row.
_BYTES_WORTH_KEEPING = 2**16
# The blob, its labels and their index, and a predictor.
_COPIES = 3


def model_in(blob: bytes | pa.Buffer) -> Any:
    """As `from_value`. Threads share the model, so it must not be changed or given to a user."""
    if len(blob) < _BYTES_WORTH_KEEPING:
        return from_value(bytes(blob))

    def decoded() -> tuple[tuple[bytes, Any], int]:
        own = bytes(blob)  # a buffer would keep its file mapped
        return (own, from_value(own)), _COPIES * len(own)

    own, model = kept_models.get(bytes(blob[:HASH_BYTES]), decoded)
    # A damaged blob may still start with the hash.
    is_same = own is blob or pa.py_buffer(own).equals(pa.py_buffer(blob))
    return model if is_same else from_value(bytes(blob))


def predictor_of(model: Any, function: ModelMethod, options: dict[str, Any]) -> Predictor:
    """For a model that `model_in` gave, which holds on to the latest."""
    asked, predictor = vars(model).get("_latest_in_sql", (None, None))
    if predictor is None or asked != (function, options):
        predictor = function.of(model)(**options)
        vars(model)["_latest_in_sql"] = (function, options), predictor
    return predictor
