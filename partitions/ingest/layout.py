"""Where the table is in a text file: its separator, its header and the line of each row."""

import csv
import gzip
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from statistics import mode
from typing import TextIO

import polars as pl

from ...engine.errors import DataError
from .cells import MISSING
from .numbers import NUMBER
from .options import ReadOptions
from .times import TIME

Record = tuple[int, list[str]]  # the line that it starts on, and its fields
_VALUE = re.compile(f"{NUMBER}|{TIME}")


class Layout:
    """Found from the first lines. `named` are columns that the header is known to hold."""

    def __init__(self, path: Path, options: ReadOptions, named: list[str]) -> None:
        self.path, self.encoding = path, options.encoding
        with self._open() as file:
            lines = list(islice(file, 200))
        if line := next((number for number, line in enumerate(lines, 1) if "\0" in line), 0):
            raise DataError(f"{path}, line {line}: a NUL byte. Is it binary, or encoded in UTF-16?")
        self.newline = "\r" if lines and lines[0].endswith("\r") else "\n"
        tables = {each: _filled(lines, each) for each in options.separator or "\t|;,"}
        self.separator = max(tables, key=lambda each: (_regularity(tables[each]), each == ","))
        if not (records := tables[self.separator]):
            raise DataError(f"{path} is empty.")
        self.line, self.header = _header(path, records, {name.casefold() for name in named})
        self.names = [name.strip() or f"column_{i}" for i, name in enumerate(self.header, 1)]
        if twice := [name for name in self.names if self.names.count(name) > 1]:
            raise DataError(f"{path}, line {self.line}: two columns are named {twice[0]!r}.")
        if odd := [name for name in self.names if re.fullmatch(r"\*|\^.*\$", name)]:
            raise DataError(f"{path}: rename column {odd[0]!r}, which Polars takes for a pattern.")

    def _open(self) -> TextIO:
        opener = gzip.open if self.path.suffix.lower() == ".gz" else open
        return opener(self.path, "rt", encoding=self.encoding or "utf-8-sig", newline="")

    def read(self, floats: list[str], rows: int | None = None, trim: bool = False) -> pl.DataFrame:
        """A row for each record below the header, empty or not. Only `floats` are not text."""
        source = self.path
        if self.encoding:
            with self._open() as file:
                source = file.read().encode()
        return pl.read_csv(
            source,
            separator=self.separator,
            eol_char=self.newline,
            skip_lines=self.line - 1,
            infer_schema=False,
            new_columns=self.names,
            schema_overrides=[pl.Float64 if name in floats else pl.String for name in self.names],
            n_rows=rows,
            truncate_ragged_lines=trim,
            glob=False,
        )

    def records(self) -> Iterator[Record]:
        """The rows of `read` with their lines: slow, so only for finding a fault."""
        with self._open() as file:
            below = _records(islice(file, self.line - 1, None), self.separator, self.line)
            yield from islice(below, 1, None)

    def check(self) -> None:
        """Name the line that Polars could not split."""
        width = len(self.names)
        for line, fields in self.records():
            if "".join(fields[width:]).strip():
                raise DataError(
                    f"{self.path}, line {line}: {len(fields)} fields, but the header has {width}. "
                    f"Quote values that hold {self.separator!r}, or set separator (--separator)."
                )

    def stray_quote(self) -> int | None:
        """The first line with a quote that is not closed on it."""
        with self._open() as file:
            below = islice(enumerate(file, 1), self.line - 1, None)
            return next((number for number, line in below if line.count('"') % 2), None)


def _records(lines: Iterator[str], separator: str, first: int) -> Iterator[Record]:
    reader, line = csv.reader(lines, delimiter=separator), first
    for fields in reader:
        yield line, fields
        line = first + reader.line_num


def _filled(lines: list[str], separator: str) -> list[Record]:
    return [each for each in _records(iter(lines), separator, 1) if "".join(each[1]).strip()]


def _regularity(records: list[Record]) -> float:
    """How many records a separator splits, and splits alike; 0 unless it splits half."""
    widths = [len(fields) for _, fields in records if len(fields) > 1]
    if not widths or 2 * len(widths) < len(records):
        return 0
    return len(widths) + widths.count(mode(widths)) + min(mode(widths), 99) / 100


def _header(path: Path, records: list[Record], named: set[str]) -> Record:
    """The first record that names the columns. Those above it are a title, never data."""
    rows = [{i: cell.strip() for i, cell in enumerate(row) if cell.strip()} for _, row in records]
    width = mode(max(row) + 1 for row in reversed(rows))
    values = [{i for i, cell in row.items() if _VALUE.match(cell)} for row in rows]
    typed = {i for i in range(width) if 2 * sum(i in row for row in values) >= len(rows)}
    found = []
    for record, row, value in zip(records, rows, values, strict=True):
        if named and named <= {cell.casefold() for cell in row.values()} and len(row) > 1:
            return record
        present = {i for i in typed if row.get(i, "").lower() not in MISSING}
        if present and present <= value:
            break
        if len(row) > 1 or width == 1 or (width == 2 and 1 in row):
            found.append((record, max(row) + 1 >= width))
    if not found:
        raise DataError(f"{path}, line {records[0][0]}: expected a header with the column names.")
    widest = max(found, key=lambda each: each[1])[0]
    # Only numbers or times beneath its text show that a later, wider record is not data.
    own, *below = values[records.index(widest) :]
    heads = any(
        i not in own and 2 * sum(i in row for row in below) >= len(below) > 0 for i in range(width)
    )
    return widest if heads else found[0][0]
