"""JSON Lines: an object on each line."""

import codecs
import json
from collections.abc import Collection, Iterator
from functools import partial
from itertools import islice
from typing import Any

import polars as pl
from polars.exceptions import PolarsError

from ...engine.arrays import elements_of
from ...engine.errors import DataError
from .source import Part, Source
from .text import Block, Text


class JsonLines(Source):
    def __init__(self, text: Text) -> None:
        self._text = text
        # A field may first appear on any line, so the names take a pass of their own.
        self._schemas = [self._schema(block) for block in text.blocks(0, False)]
        self.names = list({name: None for schema in self._schemas for name in schema})
        if not self.names:
            raise DataError(f"{text.path} is empty.")

    def _schema(self, block: Block) -> pl.Schema:
        if not block.data or block.data.isspace():
            return pl.Schema()
        try:
            return pl.scan_ndjson(_data(block), infer_schema_length=None).collect_schema()
        except PolarsError:
            self._check(block)
            raise

    def parts(self, floats: Collection[str] = ()) -> Iterator[Part]:
        for block, schema in zip(self._text.blocks(0, False), self._schemas, strict=True):
            full = {name: schema.get(name, pl.Null()) for name in self.names}
            try:
                frame = (
                    pl.read_ndjson(_data(block), schema=full) if schema else pl.DataFrame([], full)
                )
            except PolarsError:
                self._check(block)
                raise
            for column in filter(_has_huge_floats, frame):
                self._check_integers(block, column)
            yield Part(frame, block.share, partial(self._place, block))

    def _lines(self, block: Block) -> Iterator[tuple[int, str]]:
        lines = enumerate(_data(block).decode().split("\n"), self._text.first_line(block, 0, False))
        return (each for each in lines if each[1].strip())

    def _place(self, block: Block, row: int) -> str:
        return f"line {next(islice(self._lines(block), row, None))[0]}"

    def _check_integers(self, block: Block, column: pl.Series) -> None:
        for (number, line), read in zip(self._lines(block), column.to_list(), strict=True):
            if _is_rounded(json.loads(line).get(column.name), read):
                raise DataError(
                    f"{self._text.path}, line {number}: an integer of {column.name!r} does not fit "
                    "a column of floats exactly. Put it in quotes, or give it a decimal point."
                )

    def _check(self, block: Block) -> None:
        """Name the line that Polars could not parse."""
        for number, line in self._lines(block):
            try:  # Python writes and reads NaN, which is not JSON.
                sound = isinstance(json.loads(line, parse_constant=int), dict)
            except ValueError:
                sound = False
            if not sound:
                raise DataError(
                    f"{self._text.path}, line {number}: {line.strip()[:60]!r} is not a JSON "
                    "object. JSON Lines has one on each line, and null in place of NaN."
                )


def _has_huge_floats(column: pl.Series) -> bool:
    """Beyond 2⁵³, they may be integers that were rounded."""
    if column.dtype == pl.Struct:
        return any(map(_has_huge_floats, column.struct.unnest()))
    if column.dtype == pl.List:
        return _has_huge_floats(elements_of(column))
    return column.dtype.is_float() and bool((column.abs() >= 2**53).any())


def _is_rounded(written: Any, read: Any) -> bool:
    if isinstance(written, dict) and isinstance(read, dict):
        return any(_is_rounded(value, read.get(name)) for name, value in written.items())
    if isinstance(written, list) and isinstance(read, list):
        return any(map(_is_rounded, written, read))
    return isinstance(written, int) and isinstance(read, float) and written != read


def _data(block: Block) -> bytes:
    return block.data.removeprefix(codecs.BOM_UTF8)
