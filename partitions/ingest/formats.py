"""One file, as a frame."""

import csv
import zlib
from collections.abc import Mapping
from pathlib import Path

import polars as pl
from polars.exceptions import PanicException, PolarsError

from ...engine.errors import DataError
from ..times import can_order_rows
from .cells import CellError
from .delimited import read_delimited, time_column
from .options import ReadOptions, column, match, setting


def read_file(
    path: Path,
    time: str | None,
    by: str | None,
    stored: Mapping[str, pl.DataType],
    options: ReadOptions,
) -> pl.DataFrame:
    try:
        with path.open("rb") as file:
            parquet = file.read(4) == b"PAR1" or path.suffix.lower() == ".parquet"
        return (_read_parquet if parquet else read_delimited)(path, time, by, stored, options)
    except UnicodeError:
        raise DataError(
            f"{path} is neither Parquet nor {options.encoding or 'UTF-8'} text. If it is text, "
            f"name its encoding, as in {setting('encoding', 'cp1252')} or 'utf-16'."
        ) from None
    except (OSError, EOFError, zlib.error, csv.Error, PolarsError, PanicException) as error:
        cause = getattr(error, "strerror", None) or str(error).partition("\n")[0][:200]
        raise DataError(f"{path} cannot be read: {cause}") from None


def _read_parquet(
    path: Path,
    time: str | None,
    by: str | None,
    stored: Mapping[str, pl.DataType],
    options: ReadOptions,
) -> pl.DataFrame:
    frame = pl.read_parquet(path, glob=False, hive_partitioning=False)
    if by:
        column(path, by, frame.columns)
    if not time:
        return frame
    times = frame[column(path, time, frame.columns)]
    if times.has_nulls():
        row = times.is_null().arg_true()[0] + 1
        raise DataError(f"{path}, row {row}, column {times.name!r}: every row needs a time.")
    if times.dtype == pl.String:
        try:
            times = time_column(times, stored.get(match(time, stored) or ""), options)
        except CellError as error:
            raise error.at(f"{path}, row {error.row + 1}", times) from None
    elif not can_order_rows(times.dtype):
        raise DataError(f"{path}, column {times.name!r}: {times.dtype} values are not times.")
    return frame.with_columns(times)
