"""Results as text, for a terminal or a pipe."""

import re
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import polars as pl

FORMATS = ("table", "csv", "json")
# Control characters, and those that reorder the text around them.
_UNSAFE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """The text with nothing left in it that a terminal would obey."""
    return _UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


@contextmanager
def progress_bar() -> Iterator[Callable[[float], object]]:
    """It takes the share that is done, and shows on a terminal or in a notebook after a second."""
    from tqdm.auto import tqdm  # slow to import

    shape = "{percentage:3.0f}%|{bar}| {elapsed}<{remaining}"
    with tqdm(total=1.0, delay=1, disable=None, leave=False, bar_format=shape) as bar:
        yield lambda share: bar.update(min(share, 1.0) - bar.n)


def as_json(frame: pl.DataFrame) -> str:
    return _plain(frame).write_json() + "\n"


def as_csv(frame: pl.DataFrame) -> str:
    """A list or a struct is one field of JSON."""
    return pl.DataFrame([_nested_as_json(series) for series in _plain(frame)]).write_csv()


def as_table(frame: pl.DataFrame, most_rows: int | None = None, digits: int | None = None) -> str:
    """Aligned columns in which no value is cut. Past `most_rows`, the middle rows are."""
    height, cut = frame.height, most_rows is not None and frame.height > most_rows
    half = (most_rows or 0) // 2
    shown = pl.concat([frame.head(half), frame.tail(half)]) if cut else frame
    columns = []
    for series in shown:
        cells = [printable(cell).split("\n") for cell in [series.name, *_cells(series, digits)]]
        if cut:
            cells.insert(1 + half, ["…"])
        columns.append((cells, max(_width(line) for cell in cells for line in cell), series.dtype))
    lines = []
    for row in range(len(columns[0][0])):
        for depth in range(max(len(cells[row]) for cells, _, _ in columns)):
            parts = []
            for cells, width, dtype in columns:
                text = cells[row][depth] if depth < len(cells[row]) else ""
                padding = " " * (width - _width(text))
                parts.append(padding + text if dtype.is_numeric() else text + padding)
            lines.append("  ".join(parts).rstrip(" "))
        if row == 0:
            lines.append("  ".join("─" * width for _, width, _ in columns))
    footer = [f"({height:,} rows; --format csv prints them all)"] if cut else []
    return "\n".join([*lines, *footer, ""])


def _cells(series: pl.Series, digits: int | None) -> list[str]:
    def text(value: Any) -> str:
        if value is None:
            return "NULL"
        if isinstance(value, bool):
            return str(value).lower()
        if isinstance(value, float) and digits:
            return f"{value:.{digits}g}"
        if isinstance(value, bytes):
            return f"<{len(value):,} bytes>"
        if isinstance(value, list):
            return f"[{', '.join(map(text, value))}]"
        if isinstance(value, dict):
            return f"{{{', '.join(f'{name}: {text(field)}' for name, field in value.items())}}}"
        return str(value)

    # Python's own times stop at microseconds, and its floats would lengthen a Float32.
    if series.dtype == pl.Duration:
        series = series.dt.to_string("polars")
    elif series.dtype == pl.Time:
        series = series.dt.to_string("%T%.f")
    elif isinstance(series.dtype, pl.Datetime):
        series = series.dt.to_string("%F %T%.f%:z" if series.dtype.time_zone else "%F %T%.f")
    elif series.dtype in (pl.Date, pl.Float32):
        series = series.cast(pl.String)
    return list(map(text, series.to_list()))


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(
        0 if unicodedata.combining(c) else 2 if unicodedata.east_asian_width(c) in "WF" else 1
        for c in text
    )


def _plain(frame: pl.DataFrame) -> pl.DataFrame:
    """With text for what neither CSV nor JSON has: blobs in hex, and durations in ISO 8601."""

    def plain(values: pl.Expr, dtype: Any) -> pl.Expr:
        if dtype == pl.Binary:
            return values.bin.encode("hex")
        if dtype == pl.Duration:
            return values.dt.to_string("iso")
        if isinstance(dtype, pl.List | pl.Array):
            return values.cast(pl.List(dtype.inner)).list.eval(plain(pl.element(), dtype.inner))
        if isinstance(dtype, pl.Struct):
            fields = [
                plain(values.struct[i], f.dtype).alias(f.name) for i, f in enumerate(dtype.fields)
            ]
            return pl.when(values.is_not_null()).then(pl.struct(fields))
        return values

    return frame.select(plain(pl.nth(i), s.dtype).alias(s.name) for i, s in enumerate(frame))


def _nested_as_json(series: pl.Series) -> pl.Series:
    if not series.dtype.is_nested():
        return series
    wrapped = series.alias("v").to_frame().to_struct().struct.json_encode()
    text = wrapped.str.strip_prefix('{"v":').str.strip_suffix("}").alias(series.name)
    return text.set(series.is_null(), None)
