"""A table's dictionary of keys."""

from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np
import polars as pl


class Keys:
    """The keys as text, in order of arrival. A key's code is its position, and never changes."""

    def __init__(self, texts: Sequence[str | None] = ()) -> None:
        self.texts = tuple(texts)
        self.codes = {text: code for code, text in enumerate(self.texts)}
        self._series: dict[pl.DataType, pl.Series] = {}

    def __len__(self) -> int:
        return len(self.texts)

    def including(self, texts: Iterable[str | None]) -> "Keys":
        new = [text for text in dict.fromkeys(texts) if text not in self.codes]
        return Keys([*self.texts, *new]) if new else self

    def series(self, dtype: pl.DataType) -> pl.Series:
        if dtype not in self._series:
            # A key that came after an older snapshot may not fit that snapshot's type.
            texts = pl.Series(values=self.texts, dtype=pl.String)
            self._series[dtype] = texts.cast(dtype, strict=False)
        return self._series[dtype]

    def ranks(self, dtype: pl.DataType) -> np.ndarray:
        """Each code's place in the order of rows: by value, with NULL last."""
        return self._text_ranks if dtype == pl.String else _ranks(self.series(dtype))

    @cached_property
    def _text_ranks(self) -> np.ndarray:
        return _ranks(self.series(pl.String()))


def _ranks(keys: pl.Series) -> np.ndarray:
    return keys.arg_sort(nulls_last=True).to_numpy().argsort()
