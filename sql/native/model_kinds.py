"""What a function of a model gives. That has to follow from the fields of the model's type."""

from collections.abc import Collection
from typing import Any

import numpy as np

from ...engine.ml.methods import IdMethod, ModelMethod, RowMethod
from ...engine.ml.values import FIRST_CLASS
from ...engine.results import Like
from ...engine.sparse_vectors import SPARSE_VECTOR


def is_of_text(fields: Collection[str]) -> bool:
    return "vocabulary" in fields


def result_kind(function: ModelMethod, fields: Collection[str], of_columns: bool = False) -> Any:
    """As `arrow_type` takes it. A `RowMethod` is `of_columns` if it takes texts or sparse rows."""
    if not isinstance(function, RowMethod | IdMethod):
        return function.returns
    if of_columns and function.name == "transform" and "topics" not in fields:
        return SPARSE_VECTOR
    own = np.int32 if "clusters" in fields else float
    own = Like(FIRST_CLASS) if FIRST_CLASS in fields else own
    return [own] if function.returns == [None] else function.returns or own


def typed_field(function: ModelMethod, fields: Collection[str]) -> str | None:
    """The field that has the type of the labels in a compiled function's result."""
    if not isinstance(function, IdMethod):
        return FIRST_CLASS if FIRST_CLASS in fields else None
    returns = function.returns
    kinds = returns[0].values() if isinstance(returns, list) else [returns]
    return next((kind.name for kind in kinds if isinstance(kind, Like)), None)
