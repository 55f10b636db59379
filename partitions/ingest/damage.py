"""Failures to read a file, as errors that name it."""

import csv
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
from polars.exceptions import PanicException, PolarsError

from ...engine.errors import DataError

_DAMAGE = (OSError, EOFError, zlib.error, csv.Error, PolarsError, PanicException, pa.ArrowException)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        cause = getattr(error, "strerror", None) or str(error).partition("\n")[0][:200]
        raise DataError(f"{path} cannot be read: {cause}") from None
