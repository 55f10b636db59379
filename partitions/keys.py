"""A table's dictionary of keys."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import filterfalse
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from ..engine.arrays import from_arrow
from ..engine.ticks.gathering import repeated_texts

_ROWS_WORTH_A_KERNEL = 10_000


class Keys:
    """The keys as text, in order of arrival. A key's code is its position, and never changes."""

    def __init__(self, texts: Sequence[str | None] = ()) -> None:
        self.texts = tuple(texts)
        self.codes = {text: code for code, text in enumerate(self.texts)}
        self._series: dict[pl.DataType, pl.Series] = {}
        self._ranks: dict[pl.DataType, np.ndarray] = {}

    def __len__(self) -> int:
        return len(self.texts)

    def including(self, texts: Iterable[str | None]) -> "Keys":
        new = list(dict.fromkeys(filterfalse(self.codes.__contains__, texts)))
        return Keys([*self.texts, *new]) if new else self

    def marked(self, texts: Iterable[str | None] | None) -> np.ndarray | None:
        """For each code, whether its key is one of those. None stands for all."""
        if texts is None:
            return None
        marks = np.zeros(len(self), np.bool_)
        marks[[self.codes[text] for text in texts if text in self.codes]] = True
        return marks

    def series(self, dtype: pl.DataType) -> pl.Series:
        if dtype not in self._series:
            # A key that came after an older snapshot may not fit that snapshot's type.
            texts = pl.Series(values=self.texts, dtype=pl.String)
            self._series[dtype] = texts.cast(dtype, strict=False)
        return self._series[dtype]

    def along(self, dtype: pl.DataType, codes: np.ndarray, offsets: np.ndarray) -> pl.Series:
        """Each key repeated along its run."""
        keys = self.series(dtype)
        if len(codes) == 1:
            return keys.new_from_index(int(codes[0]), int(offsets[-1]))
        if dtype != pl.String or None in self.codes or offsets[-1] < _ROWS_WORTH_A_KERNEL:
            return keys[pl.Series(np.repeat(codes.astype(np.uint32), np.diff(offsets)))]
        return from_arrow(self._views_along(codes, offsets))

    def array_along(self, dtype: pl.DataType, codes: np.ndarray, offsets: np.ndarray) -> pa.Array:
        """The same in Arrow, laid out as Polars holds it."""
        if dtype != pl.String or None in self.codes or not offsets[-1]:
            return self.along(dtype, codes, offsets).to_arrow(compat_level=pl.CompatLevel.newest())
        if offsets[-1] >= _ROWS_WORTH_A_KERNEL:
            return self._views_along(codes, offsets)
        texts: Any = self._views
        _, views, *data = texts.buffers()
        own = np.frombuffer(views, "V16", len(texts), 16 * texts.offset)[codes]
        rows = own.repeat(offsets[1:] - offsets[:-1]).view(np.int64)
        return pa.Array.from_buffers(texts.type, len(rows) // 2, [None, pa.py_buffer(rows), *data])

    def _views_along(self, codes: np.ndarray, offsets: np.ndarray) -> pa.Array:
        """The same as Polars holds text, for keys that are not NULL."""
        return repeated_texts(self._views, np.ascontiguousarray(codes), offsets, None)

    @cached_property
    def _views(self) -> pa.Array:
        return self.series(pl.String()).to_arrow(compat_level=pl.CompatLevel.newest())

    def ranks(self, dtype: pl.DataType) -> np.ndarray:
        """Each code's place in the order of rows: by value, with NULL last."""
        if dtype not in self._ranks:
            self._ranks[dtype] = self.series(dtype).arg_sort(nulls_last=True).to_numpy().argsort()
        return self._ranks[dtype]
