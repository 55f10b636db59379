"""The files that users load, as Polars frames."""

import csv
import glob
import os
import zlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import polars as pl
from polars.exceptions import PanicException, PolarsError

from ...engine.errors import DataError, NotFoundError, OptionError
from .cells import CellError
from .delimited import read_delimited, time_column
from .options import ReadOptions, column, match, setting

__all__ = ["Paths", "ReadOptions", "read_files"]

Paths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]


def read_files(
    paths: Paths,
    *,
    time: str | None = None,
    by: str | None = None,
    stored: Mapping[str, pl.DataType] | None = None,
    options: ReadOptions = ReadOptions(),  # noqa: B008 (it is frozen)
) -> Iterator[tuple[Path, pl.DataFrame]]:
    """Each CSV or Parquet file that `paths` (files, globs, folders) name, in sorted order.

    The files are found at once and read one at a time. `stored` is the schema of the table
    that the rows will join.
    """
    return ((path, _read(path, time, by, stored or {}, options)) for path in _find(paths))


def _find(paths: Paths) -> list[Path]:
    given = [paths] if isinstance(paths, str | os.PathLike) else paths
    if not isinstance(given, Sequence | Iterator) or not (given := list(given)):
        raise OptionError("Give at least one file, glob or folder to load.")
    files: list[Path] = []
    for each in given:
        if not isinstance(each, str | os.PathLike):
            raise OptionError(f"Expected the path of a file, not {type(each).__name__}.")
        name = os.path.expanduser(each)
        if not (found := [name] if os.path.exists(name) else glob.glob(name, recursive=True)):
            problem = "matches no file" if glob.escape(name) != name else "does not exist"
            raise NotFoundError(f"{name!r} {problem}.")
        if not (inside := [file for path in found for file in _inside(Path(path))]):
            raise NotFoundError(f"{name!r} holds no files.")
        files += inside
    return sorted({file.resolve(): file for file in files}.values())


def _inside(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    # Spark leaves _SUCCESS beside its files.
    entries = (each for each in path.iterdir() if not each.name.startswith((".", "_SUCCESS")))
    return [file for entry in entries for file in _inside(entry)]


def _read(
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
    elif not (times.dtype.is_integer() or times.dtype in (pl.Date, pl.Datetime, pl.Time)):
        raise DataError(f"{path}, column {times.name!r}: {times.dtype} values are not times.")
    return frame.with_columns(times)
