"""Columns that a file leaves to the names of its folders: sym=KO/date=2024-01-02/part.parquet."""

from collections.abc import Collection, Iterator
from dataclasses import replace

import polars as pl

from .source import Part, Source


class WithFolders(Source):
    def __init__(self, source: Source, values: dict[str, str | None]) -> None:
        self._source = source
        self._columns = {name: pl.lit(value, pl.String) for name, value in values.items()}
        self.names = [*source.names, *values]
        self.typed, self.named, self.footed = source.typed, source.named, source.footed
        self.separator, self.stack = source.separator, source.stack

    def sample(self) -> pl.DataFrame | None:
        sample = self._source.sample()
        return None if sample is None else sample.with_columns(**self._columns)

    def parts(self, floats: Collection[str] = ()) -> Iterator[Part]:
        for part in self._source.parts([name for name in floats if name not in self._columns]):
            yield replace(part, frame=part.frame.with_columns(**self._columns))
