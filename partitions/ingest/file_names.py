"""What a file's name says about its rows: their key, their date, or other columns."""

import datetime as dt
import re
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

from ...engine.errors import DataError
from .options import setting

_DATE = re.compile(r"(?<!\d)((?:19|20)\d\d)([-_.]?)(\d\d)\2(\d\d)(?!\d)")


def is_gzipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def unpacked(path: Path) -> Path:
    """The name that the file would have if it were not compressed."""
    return path.with_suffix("") if is_gzipped(path) else path


def key_from(path: Path, how: str) -> str:
    if how == "folder":
        return path.absolute().parent.name
    if how == "stem":  # BRK.B.csv.gz gives BRK.B
        return unpacked(path).stem
    found = re.search(how, path.name)
    if not found or not (key := found[1 if found.re.groups else 0]):
        raise DataError(f"{path}: its name does not match {setting('key_from_name', how)}.")
    return key


def folder_values(path: Path) -> dict[str, str | None]:
    """The columns of Hive's layout, in which the folders above a file are called name=value."""
    found = (re.fullmatch(r"([^\W\d][\w ]*)=(.*)", part) for part in path.resolve().parent.parts)
    return {
        each[1]: None if each[2] == "__HIVE_DEFAULT_PARTITION__" else unquote(each[2])
        for each in found
        if each
    }


class DateFromPath(str):
    """The note on a file whose times of day took their date from its path."""


def dates_in(name: str) -> set[dt.date]:
    dates = set()
    for year, _, month, day in _DATE.findall(name):
        with suppress(ValueError):
            dates.add(dt.date(int(year), int(month), int(day)))
    return dates


def date_from(path: Path, how: str | None) -> dt.date | None:
    """The date that the option `date` gives. Without it, one that the file's name holds."""
    if how not in (None, "name", "folder"):
        return None if how == "none" else dt.date.fromisoformat(how)
    name = path.absolute().parent.name if how == "folder" else path.name
    dates = dates_in(name)
    if len(dates) == 1 or not (how or dates):
        return next(iter(dates), None)
    raise DataError(
        f"{path}: its times have no date, and {name!r} holds {'several' if dates else 'none'}. "
        f"Pass one, as in {setting('date', '2024-01-02')}, or 'none' to keep times of day."
    )
