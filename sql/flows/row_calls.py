"""Our scalar functions as a step: `predict` and the other functions of a model, and those of rows.

Whatever goes wrong is `Unfit`. DuckDB then runs the query, and raises only if a row gets that far.
"""

from collections.abc import Callable, Iterator, Mapping, Set
from contextlib import contextmanager
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from ...engine.arrays import frame_of, from_arrow, to_arrow
from ...engine.errors import Error
from ...engine.features import check_width, positions
from ...engine.frozen import frozen
from ...engine.ml.ids import Ids
from ...engine.ml.methods import ArrayMethod, IdMethod, ModelMethod, StackedMethod
from ...engine.ml.predictors import Predictor
from ...engine.ml.values import CLASSES, stacked
from ...engine.parallel import stop_flag
from ...engine.results import array_of
from ...engine.ticks.columns import present
from ...engine.ticks.words import Unfit, empty
from ...partitions.batches import Batch
from ..native.decoded import model_in, predictor_of
from .arguments import Packed, doubles, matrix
from .flow import Flow, Step, Worker
from .predictions import as_array, outputs_of
from .whole_columns import reader

Compute = Callable[[Batch], pa.Array]
# Gives the blob of the one model that all the rows share, or None for NULL.
Blob = Callable[[], bytes | pa.Buffer | None]


def blob_of(flow: Flow, column: str) -> Blob:
    """From a flow of one row."""
    return lambda: _blobs(reader(flow, {column}, by_key=False)()[column])[0]


def _blobs(models: Any) -> list[Any]:
    """Where they lie. Arrow's scalars would be copies."""
    data = models.field("data")
    if data.type != pa.large_binary():
        data = data.cast(pa.large_binary())
    _, offsets, content = data.buffers()
    ends = np.frombuffer(offsets, np.int64, len(data) + 1, 8 * data.offset).tolist()
    found = zip(pairwise(ends), (present(models) & present(data)).tolist(), strict=True)
    return [content[start:stop] if is_there else None for (start, stop), is_there in found]


@frozen
class RowCall:
    function: Any
    options: dict[str, Any]
    inputs: tuple[str, ...]
    result: pa.DataType
    blob: Blob | None

    def prepared(self, model: Any) -> Compute:
        """For one run. The model is that of the `blob`."""
        raise NotImplementedError


@frozen
class OfColumns(RowCall):
    """A `ColumnScalar`, or a method that takes whole columns."""

    def prepared(self, model: Any) -> Compute:
        method = self.function.source
        if self.blob and not (method := getattr(model, f"{method.__name__}_of_columns", None)):
            raise Unfit(f"{self.function.name} does not take these columns")

        def compute(batch: Batch) -> pa.Array:
            found = method(*map(batch.series, self.inputs), **self.options)
            if found.type != self.result:
                raise Unfit(f"{self.function.name} gives another type")
            return found

        return compute


@frozen
class OfEachModel(RowCall):
    """A method in Python of the model in each row, whose other arguments are constants."""

    constants: tuple[Any, ...]

    def prepared(self, model: Any) -> Compute:
        def value(blob: bytes | pa.Buffer) -> Any:
            model, function = model_in(blob), self.function
            if isinstance(function, StackedMethod):
                arrays = stacked(bytes(blob), np.frombuffer(blob, np.uint64)[None])
                fields = function.of(model)(arrays, *self.constants, **self.options)
                return frame_of((name, pl.Series(x[0])) for name, x in fields.items())
            found = function.of(model)(*self.constants, **self.options)
            return pl.Series(found) if isinstance(function, ArrayMethod) else found

        known = cache(value)

        def compute(batch: Batch) -> pa.Array:
            blobs = _blobs(batch[self.inputs[0]])
            # Copying and hashing a large model can take longer than its method.
            each = value if len(blobs) == 1 else lambda blob: known(bytes(blob))
            return array_of(self.result, [None if x is None else each(x) for x in blobs])

        return compute


@frozen
class Compiled(RowCall):
    """A `RowMethod` of features, or an `IdMethod` of its inputs."""

    features: Packed | None
    # The result as `arrow_type` takes it, and the model's field and the type of its labels.
    kind: Any
    typed: tuple[str, pa.DataType] | None

    def prepared(self, model: Any) -> Compute:
        function: ModelMethod = self.function
        predictor, arrays = predictor_of(model, function, self.options), model.fitted.arrays
        if isinstance(function, IdMethod):
            found = arrays[model.typed[self.typed[0]]] if self.typed else None
            columns = list(zip(self.inputs, map(model.ids, function.arguments[1:]), strict=True))
        else:
            predictor, found = model.for_users_rows(predictor), arrays.get(CLASSES)
            columns = self._chosen(model)
        labels = None if found is None else to_arrow(found)
        is_alike = (None if labels is None else labels.type) == (self.typed and self.typed[1])
        if not is_alike or (self.kind is np.int32 and "clusters" not in model.summary):
            raise Unfit("a model is among others of another type")

        def compute(batch: Batch) -> pa.Array:
            if columns:
                outputs = outputs_of(predictor, [_column(batch, *each) for each in columns])
            else:
                outputs = predictor(_rows_of(batch[self.inputs[0]], model.fitted.width)), True
            return as_array(*outputs, self.kind, self.result, labels)

        return compute

    def _chosen(self, model: Any) -> list[tuple[str, Ids | None]]:
        """The column of each of the model's features, and any categories. None for lists."""
        features, fitted, categories = self.features, model.fitted, model.categories
        assert features
        if features.is_listed and not categories:
            return []
        if fitted.features and features.names:
            chosen = positions(fitted.features, features.names)
        else:
            check_width(fitted.width, len(chosen := range(features.width)))
        for j, i in enumerate(chosen):
            if not features.columns[i] or (j in categories) != (i in features.texts):
                raise Unfit("a feature is not of the type that it had in the fit")
        known = {j: Ids(texts) for j, texts in categories.items()}
        return [(features.columns[i], known.get(j)) for j, i in enumerate(chosen)]


def _rows_of(lists: pa.Array, width: int) -> np.ndarray:
    """A NULL list has no feature. It must not be `Unfit`, since a stream cannot start again."""
    if not lists.null_count:
        check_width(width, (rows := matrix(lists)).shape[1])
        return rows
    rows = np.full((len(lists), width), np.nan)
    if lists.null_count < len(lists):
        rows[present(lists)] = _rows_of(to_arrow(from_arrow(lists).drop_nulls()), width)
    return rows


def _column(batch: Batch, name: str, known: Ids | None) -> np.ndarray:
    if known is None:
        return doubles(batch[name])
    places, out = known.places(batch.series(name), ""), empty(batch.rows, np.float64)
    np.copyto(out, places if places.min() >= 0 else np.where(places < 0, np.nan, places))
    return out


@frozen
class Measured(RowCall):
    predictor: Predictor

    def prepared(self, model: Any) -> Compute:
        def compute(batch: Batch) -> pa.Array:
            outputs = outputs_of(self.predictor, [doubles(batch[name]) for name in self.inputs])
            return as_array(*outputs, float, self.result, None)

        return compute


@contextmanager
def _left_to_duckdb() -> Iterator[None]:
    try:
        yield
    except Error as error:
        if stop_flag()[0]:
            raise
        raise Unfit(str(error)) from None


@frozen
class Apply(Step):
    calls: Mapping[str, RowCall]

    keeps_places = True

    @property
    def is_slow(self) -> bool:  # pyright: ignore[reportIncompatibleVariableOverride]
        return any(isinstance(call, OfColumns) for call in self.calls.values())

    @property
    def adds(self) -> Set[str]:
        return self.calls.keys()

    def needs(self, wanted: Set[str]) -> Set[str]:
        return (wanted - self.adds) | {x for n in self.adds & wanted for x in self.calls[n].inputs}

    def worker(self, wanted: Set[str]) -> Worker:
        calls = {name: call for name, call in self.calls.items() if name in wanted}
        blobs = {blob: blob() for blob in {call.blob for call in calls.values()} if blob}
        with _left_to_duckdb():
            models = {blob: model_in(data) for blob, data in blobs.items() if data is not None}
            ready = {
                name: call.prepared(models[call.blob] if call.blob else None)
                for name, call in calls.items()
                if not call.blob or call.blob in models
            }

        def apply(batch: Batch, _: bool) -> Batch:
            with _left_to_duckdb():
                done = {name: each(batch) for name, each in ready.items() if batch.rows}
            if stop_flag()[0]:
                raise Error("interrupted")
            nulls = {n: pa.nulls(batch.rows, x.result) for n, x in calls.items() if n not in done}
            return batch.beside(done | nulls)

        return apply
