"""A CSV file as a typed frame. Polars splits it; only floats are left to Polars to parse,
since it reads 007 as 7 and guesses at dates."""

from collections.abc import Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path

import polars as pl
from polars.exceptions import PolarsError

from ...engine.errors import DataError, OptionError
from .cells import CELL, CellError, evaluate, mostly, tidy
from .layout import Layout
from .numbers import NUMBER, decimal_mark, plain_integers, to_numbers
from .options import ReadOptions, column, match, setting
from .times import TIME, to_times

_SAMPLE = 1000


def read_delimited(
    path: Path,
    time: str | None,
    by: str | None,
    stored: Mapping[str, pl.DataType],
    options: ReadOptions,
) -> pl.DataFrame:
    layout = Layout(path, options, [name for name in (time, by) if name])
    names = layout.names
    time = time and column(path, time, names)
    known = {name: stored.get(match(name, stored) or "") for name in names}
    texts = [by, *(name.strip() for name in (options.text_columns or "").split(","))]
    keep = {column(path, name, names) for name in texts if name}
    keep |= {name for name in names if known[name] in (pl.String, pl.Categorical, pl.Enum)}
    if time in keep:
        raise OptionError(f"{path}: the time column {time!r} cannot also be text.")

    free = [name for name in names if name not in keep and name != time]
    frame, mark = _split(layout, free, options)
    if any(name != name.strip() for name in layout.header[1:]):  # "a, b": padding is not data
        bare = pl.col(pl.String).str.strip_chars()
        frame = frame.with_columns(pl.when(bare != "").then(bare))
    filled = _filled(frame)
    frame = frame if filled is None else frame.filter(filled)

    def convert(cells: pl.Series) -> pl.Series:
        if cells.name == time:
            return time_column(cells, known[cells.name], options)
        if cells.dtype != pl.String:
            return cells
        if cells.name in keep:
            return cells if cells.count() else cells.cast(pl.Null)
        return _column(cells, known[cells.name], mark, layout.separator, options)

    columns = []
    for cells, title in zip(frame, layout.header, strict=True):
        try:
            values = convert(cells)
        except CellError as error:
            row = error.row if filled is None else filled.arg_true()[error.row]
            line, _ = next(islice(layout.records(), row, None))
            raise error.at(f"{path}, line {line}", cells) from None
        if title.strip() or values.dtype != pl.Null:  # else only a separator that ends each line
            columns.append(values)
    return pl.DataFrame(columns)


def _split(
    layout: Layout, free: list[str], options: ReadOptions
) -> tuple[pl.DataFrame, str | None]:
    """The file as text and plain floats, and its decimal mark if that is known."""
    mark = options.decimal
    try:
        sample = layout.read([], _SAMPLE, trim=True)
        mark = mark or _mark_of(sample, free)
        point = mark == "." or (mark is None and layout.separator == ",")
        if sample.height == _SAMPLE and point and not options.missing:
            floats = [name for name in free if _plain_floats(sample[name])]
            with suppress(PolarsError):
                frame = layout.read(floats)
                # NaN means missing, and a whole number above 2**53 may have been rounded.
                if all((frame[name].abs() < 2**53).all() for name in floats):
                    return frame, "." if floats else mark or _mark_of(frame, free)
        try:
            frame = layout.read([])
        except PolarsError:
            layout.check()
            frame = layout.read([], trim=True)
        return frame, mark or _mark_of(frame, free)
    except PolarsError:
        if line := layout.stray_quote():
            raise DataError(f"{layout.path}, line {line}: a quote is not closed.") from None
        raise


def _mark_of(frame: pl.DataFrame, names: list[str]) -> str | None:
    marked = [cells.filter(cells.str.contains("[.,]")) for cells in map(frame.get_column, names)]
    return decimal_mark(pl.concat(marked).str.strip_chars()) if marked else None


def _plain_floats(cells: pl.Series) -> bool:
    parsed = cells.cast(pl.Float64, strict=False)
    return parsed.count() == cells.count() and cells.str.contains(".", literal=True).any()


def _filled(frame: pl.DataFrame) -> pl.Series | None:
    """Which rows hold anything, or None if all do."""
    if any(cells.dtype != pl.String and not cells.has_nulls() for cells in frame):
        return None
    filled = (pl.col(pl.String).str.strip_chars() != "", pl.col(pl.Float64).is_not_null())
    return frame.select(pl.any_horizontal(filled).fill_null(False)).to_series()


def _column(
    raw: pl.Series,
    stored: pl.DataType | None,
    mark: str | None,
    separator: str,
    options: ReadOptions,
) -> pl.Series:
    """The type that most values have, or the stored one; any value without it is an error."""
    if not raw.count():
        return raw.cast(pl.Null)
    # Spread over the file, so that a column which starts empty is judged fairly.
    present = raw.drop_nulls()
    sample = present.gather_every(len(present) // _SAMPLE + 1)
    plain = not options.missing and plain_integers(sample) is not None
    if plain and (integers := plain_integers(raw)) is not None:
        return integers
    if not (sample := tidy(sample, options.missing)).count():
        sample = tidy(raw, options.missing).drop_nulls()
    if not sample.count():
        # NA alone may be a symbol, unless the table or the user says otherwise.
        blank = (
            stored not in (None, pl.Null)
            or raw.str.strip_chars().is_in(["", options.missing]).all()
        )
        return raw.clear(len(raw)).cast(pl.Null) if blank else raw
    if mostly(sample, NUMBER) or (stored and stored.is_numeric()):
        numbers = to_numbers(tidy(raw, options.missing), mark, separator)
        return raw if numbers is None else numbers
    if mostly(sample, TIME) or (stored and stored in (pl.Date, pl.Datetime, pl.Time)):
        try:
            return _times(raw, options)
        except CellError as error:
            error.args = (f"{error} To keep it as text, pass {setting('text_columns', raw.name)}.",)
            raise
    if mostly(sample, "(?i)^(true|false)$"):
        words = tidy(raw, options.missing).str.to_lowercase()
        if words.is_in(["true", "false"]).all():
            return words == "true"
    return raw


def _times(raw: pl.Series, options: ReadOptions) -> pl.Series:
    if not options.missing:
        with suppress(CellError):  # Tidying costs more than parsing, and is seldom needed.
            return to_times(raw, options.date_format)
    return to_times(tidy(raw, options.missing), options.date_format)


def time_column(raw: pl.Series, stored: pl.DataType | None, options: ReadOptions) -> pl.Series:
    """Text as times or as plain integers, with none missing."""
    if raw.is_empty():
        return pl.Series(raw.name, dtype=stored or pl.Null)
    values = head = tidy(raw.head(_SAMPLE), options.missing)
    counted = stored is not None and stored.is_integer()
    dated = not counted and (options.date_format or mostly(head, r"^(19|20)\d\d[01]\d[0-3]\d$"))
    if not dated and mostly(head, r"^-?\d+$"):
        if (values := plain_integers(raw)) is None:
            text = tidy(raw, options.missing)
            values = evaluate(text, CELL.cast(pl.Int64, strict=False))
            if (wrong := text.is_not_null() & values.cast(pl.String).ne_missing(text)).any():
                fix = "Correct it, or give the form of the times in date_format (--date-format)."
                raise CellError(wrong, f"is not a plain integer. {fix}")
    elif head.count():
        values = _times(raw, options)
    if values.has_nulls():
        raise CellError(values.is_null(), "is not a time, and every row needs one.")
    return values
