"""A flow's columns as our functions take them: doubles, labels, features or documents."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from ...engine.arrays import from_arrow, offsets_of, read_only
from ...engine.documents import Documents
from ...engine.features import Features, side_by_side
from ...engine.frozen import frozen
from ...engine.labels import Labels
from ...engine.numbering import looked_up
from ...engine.parallel import parallel_map
from ...engine.ticks.columns import numbers_of, words_of
from ...engine.ticks.gathering import Slices
from ...engine.ticks.search import Ranges
from ...engine.ticks.words import Unfit, empty
from ...partitions.batches import Batch
from .calls import Columns

_DOUBLE = pa.float64()
_TEXTS_WORTH_A_THREAD = 20_000


class Parts(Mapping[str, pa.Array]):
    """The columns of some batches, end to end. Each is joined only if it is asked for whole."""

    def __init__(self, batches: Sequence[Batch]) -> None:
        self.batches, self._joined = batches, {}
        self.firsts = offsets_of([batch.rows for batch in batches])

    def __getitem__(self, name: str) -> pa.Array:
        if len(self.batches) == 1:
            return self.batches[0][name]
        if name not in self._joined:
            slices = Slices(Ranges.between(self.firsts))
            self._joined[name] = slices.of([batch[name] for batch in self.batches])
        return self._joined[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.batches[0].columns)

    def __len__(self) -> int:
        return len(self.batches[0].columns)


def doubles(array: pa.Array) -> np.ndarray:
    if array.type == _DOUBLE and len(array) and not array.null_count:  # the usual, in few steps
        data: Any = array.buffers()[1]
        return read_only(np.frombuffer(data, np.float64, len(array), 8 * array.offset))
    return words_of(array, as_doubles=True).view(np.float64)


def is_plain_integer(array: pa.Array) -> bool:
    is_whole = pa.types.is_integer(array.type) or pa.types.is_boolean(array.type)
    return is_whole and not array.null_count


def labels(array: Any) -> Labels:
    kind = array.type
    if pa.types.is_dictionary(kind):  # the table's key
        ranks, values = labels(array.dictionary)
        places = numbers_of(array.indices)
        if array.null_count:
            ranks = np.append(ranks, -1)
            places = from_arrow(array.indices).fill_null(len(ranks) - 1).to_numpy()
        return Labels(looked_up(ranks, places, 0), values).take(slice(None))
    if is_plain_integer(array):
        return Labels.of(numbers_of(array), "")
    series = from_arrow(array)
    is_zoned = getattr(series.dtype, "time_zone", None)
    return Labels.of(series.dt.convert_time_zone("UTC") if is_zoned else series, "")


def matrix(array: Any) -> np.ndarray:
    """Of lists that are all there, and of one length. DuckDB knows what to do with others."""
    if pa.types.is_fixed_size_list(array.type):
        width, is_even = array.type.list_size, True
        first = array.offset * width
    else:
        offsets = numbers_of(array.offsets)
        first, width = int(offsets[0]), int(offsets[1] - offsets[0])
        is_even = (np.diff(offsets) == width).all()
    if array.null_count or not (width and is_even):
        raise Unfit("a list of features is NULL or empty, or differs from another in length")
    return doubles(array.values.slice(first, len(array) * width)).reshape(-1, width)


@frozen
class Argument:
    """The column of an argument. `kind` is the type of `Column` that the function takes."""

    kind: type
    columns: tuple[str, ...]

    @property
    def width(self) -> int:
        return len(self.columns)

    @property
    def is_long(self) -> bool:
        """Whether a row holds many values."""
        return self.kind is Documents

    def read(self, rows: Columns) -> Any:
        array: Any = rows[self.columns[0]]
        if self.kind is Documents:
            is_key = pa.types.is_dictionary(array.type)
            return Documents.of(from_arrow(array.dictionary_decode() if is_key else array), "")
        return labels(array) if self.kind is Labels else doubles(array)


@frozen
class Packed(Argument):
    """Features: a column for each, or one of lists. A column is "" if it cannot be a feature."""

    names: tuple[str, ...] | None = None
    # The places of those that are text.
    texts: tuple[int, ...] = ()
    is_listed: bool = False

    @property
    def is_long(self) -> bool:
        return self.is_listed

    def read(self, rows: Columns) -> Features:
        if self.is_listed:
            return Features(matrix(rows[self.columns[0]]), None, {})
        texts = [rows[self.columns[j]] for j in self.texts]
        is_long = bool(texts) and len(texts[0]) > _TEXTS_WORTH_A_THREAD
        read = parallel_map(labels, texts) if is_long else map(labels, texts)
        found = dict(zip(self.texts, read, strict=True))
        codes = {j: each.as_doubles() for j, each in found.items()}
        own = getattr(rows, "columns", None)
        parts: Sequence[Any] = own.batches if isinstance(own, Parts) else [rows]
        firsts = offsets_of([part.rows for part in parts]).tolist()
        values = empty(firsts[-1] * self.width, np.float64).reshape(-1, self.width)

        def fill(job: tuple[Batch, tuple[int, int]]) -> None:
            part, some = job[0], slice(*job[1])
            named = enumerate(self.columns)
            columns = [codes[j][some] if j in codes else doubles(part[x]) for j, x in named]
            side_by_side(columns, values, some.start)

        parallel_map(fill, list(zip(parts, pairwise(firsts), strict=True)))
        categories: dict[int, pl.Series] = {j: each.values for j, each in found.items()}
        return Features(values, self.names, categories)
