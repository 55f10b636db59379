"""A CSV file, split by Polars. Only plain floats are left to Polars to parse, since it reads
007 as 7 and guesses at dates."""

import codecs
import io
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice

import polars as pl
from polars.exceptions import PolarsError

from ...engine.errors import DataError
from .layout import Layout, Record, records
from .options import ReadOptions, setting
from .source import Part, Source
from .text import Block, Text


class Delimited(Source):
    footed = True

    def __init__(
        self, text: Text, options: ReadOptions, wanted: list[str], notes: list[str]
    ) -> None:
        self._text, self._notes = text, notes
        self._layout = layout = Layout(text, options, wanted, notes)
        self._extent = layout.skip, True, int(options.footer or 0)
        self.names = [name for name in layout.names if name not in layout.spare]
        self.named = layout.named
        self.separator, self.stack = layout.separator, layout.stack

    def sample(self) -> pl.DataFrame | None:
        lines = self._text.head[self._layout.skip :]
        with suppress(PolarsError):
            return self._split("".join(lines).encode(), (), trim=True) if len(lines) > 99 else None

    def parts(self, floats: Collection[str] = ()) -> Iterator[Part]:
        for block in self._text.blocks(*self._extent):
            data = self._data(block)
            frame = self._with_floats(data, floats) if floats else None
            if frame is None:
                frame, floats = self._as_text(block, data), ()
            if self._layout.padded:
                bare = pl.col(pl.String).str.strip_chars()
                frame = frame.with_columns(pl.when(bare != "").then(bare))
            for name in self._layout.spare:
                if (used := frame.drop_in_place(name).str.strip_chars() != "").any():
                    place = f"{self._text.path}, {self._place(block, None, used.arg_true()[0])}"
                    fix = "Name every column in columns (--columns)."
                    raise DataError(f"{place}: the first value in a column with no name. {fix}")
            filled = _filled(frame)
            frame = frame if filled is None else frame.filter(filled)
            yield Part(frame, block.share, partial(self._place, block, filled))

    def _data(self, block: Block) -> bytes:
        data = block.data.removeprefix(codecs.BOM_UTF8)
        if block.share == 1 and self.separator == "|":
            last = data.rfind(b"\n", 0, max(len(data) - 2, 0)) + 1
            if data.startswith(b"END|", last) and self.names[0] == "Time":
                self._notes.append("The last line is TAQ's END record, and was skipped.")
                return data[:last]
        if block.share == 1 and not data.endswith((b"\n", b"\r")):
            self._check_ending(data)
        return data

    def _check_ending(self, data: bytes) -> None:
        *_, above, last = [b"", *data[-100_000:].split(b"\n")]
        fields = [line.count(self.separator.encode()) + 1 for line in (above, last)]
        if b'"' not in above + last and 1 < fields[1] < fields[0] == len(self._layout.names):
            raise DataError(
                f"{self._text.path} ends within a row, as if it were cut short. If it is whole, "
                f"end its last line, or skip that with {setting('footer', '1')}."
            )

    def _split(self, data: bytes, floats: Collection[str], trim: bool = False) -> pl.DataFrame:
        """A row for each record, empty or not."""
        zlib = data.startswith(b"x")  # Polars would take x^ for the start of compressed data.
        return pl.read_csv(
            b"\n" + data if zlib else data,
            has_header=False,
            skip_lines=int(zlib),
            separator=self.separator,
            schema={
                name: pl.Float64 if name in floats else pl.String for name in self._layout.names
            },
            missing_columns="insert",
            extra_columns="ignore" if trim else "raise",
            truncate_ragged_lines=trim,
            raise_if_empty=False,
        )

    def _with_floats(self, data: bytes, floats: Collection[str]) -> pl.DataFrame | None:
        with suppress(PolarsError):
            frame = self._split(data, floats)
            # NaN means missing, and a whole number above 2**53 may have been rounded.
            if all((frame[name].abs() < 2**53).all() for name in floats):
                return frame

    def _as_text(self, block: Block, data: bytes) -> pl.DataFrame:
        with suppress(PolarsError):
            return self._split(data, ())
        path, width = self._text.path, len(self._layout.names)
        try:
            frame = self._split(data, (), trim=True)
        except PolarsError:
            for row, line in enumerate(data.decode().split("\n")):
                if line.count('"') % 2:
                    number = self._text.first_line(block, *self._extent) + row
                    raise DataError(f"{path}, line {number}: a quote is not closed.") from None
            raise
        for line, fields in self._records(block):
            if "".join(fields[width:]).strip():
                line += self._text.first_line(block, *self._extent)
                raise DataError(
                    f"{path}, line {line}: {len(fields)} fields, but the table has {width}. Quote "
                    f"values that hold {self.separator!r}, or set separator (--separator) or "
                    "header (--header)."
                )
        return frame

    def _records(self, block: Block) -> Iterator[Record]:
        """The rows of `_split` with their lines in the block: slow, so only to find a fault."""
        return records(io.StringIO(block.data.decode(), newline="\n"), self.separator, 0)

    def _place(self, block: Block, filled: pl.Series | None, row: int) -> str:
        row = row if filled is None else filled.arg_true()[row]
        line, _ = next(islice(self._records(block), row, None))
        return f"line {self._text.first_line(block, *self._extent) + line}"


def _filled(frame: pl.DataFrame) -> pl.Series | None:
    """Which rows hold anything, or None if all do."""
    if any(cells.dtype != pl.String and not cells.has_nulls() for cells in frame):
        return None
    if (frame.to_series().cast(pl.String).str.strip_chars() != "").fill_null(False).all():
        return None
    filled = (pl.col(pl.String).str.strip_chars() != "", pl.col(pl.Float64).is_not_null())
    return frame.select(pl.any_horizontal(filled).fill_null(False)).to_series()
