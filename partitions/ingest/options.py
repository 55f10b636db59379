"""What a user can say about a file when the file itself does not."""

import datetime as dt
import io
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Any

from ...engine.errors import NotFoundError, OptionError, suggest


class DecimalMark(StrEnum):
    """Notes on a file that cannot both hold in one load."""

    COMMA_FOUND = "The decimal mark is a comma."
    POINT_ASSUMED = "No number shows the decimal mark, so 1.234 is taken to have three decimals."


_CHOICES = {
    "decimal": ("[.,]", "'.' or ','"),
    "header": ("none|[1-9][0-9]?|1[0-9][0-9]", "a line number below 200, or 'none'"),
    "footer": ("[0-9]{1,3}", "a number of lines below 1000"),
    "epoch": ("s|ms|us|ns|excel|none", "'s', 'ms', 'us', 'ns', 'excel' or 'none'"),
    "date": (r"name|folder|none|\d{4}-\d\d-\d\d", "like '2024-01-02', 'name', 'folder' or 'none'"),
    "order": ("file", "'file'"),
}


def _option(text: str) -> Any:
    return field(default=None, metadata={"help": text})


@dataclass(frozen=True)
class ReadOptions:
    """Each option settles one ambiguity, and the error that needs it names it."""

    date_format: str | None = _option("how dates are written, such as %d/%m/%Y")
    decimal: str | None = _option("the decimal mark: '.' or ','")
    separator: str | None = _option("the character between fields, or 'tab'")
    encoding: str | None = _option("the text encoding if not UTF-8, such as cp1252 or utf-16")
    missing: str | None = _option("one more mark for a missing number or date")
    text_columns: str | None = _option("columns to keep as text, separated by commas")
    columns: str | None = _option("names for all columns of a text file, separated by commas")
    header: str | None = _option("the number of the line that names the columns, or 'none'")
    footer: str | None = _option("how many lines at the end are not rows")
    key_from_name: str | None = _option(
        "take the key from the file's name: 'stem', 'folder', or a regular expression's group"
    )
    epoch: str | None = _option("the unit of times that are numbers: s, ms, us, ns, excel or none")
    combine: str | None = _option("the column with the time's date or time of day, or 'none'")
    date: str | None = _option(
        "the date of times of day: 2024-01-02, or 'name' or 'folder' to find it there, or 'none'"
    )
    order: str | None = _option("'file' keeps equal times in the file's order, even newest first")

    @property
    def column_names(self) -> list[str]:
        return [name.strip() for name in self.columns.split(",")] if self.columns else []

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if not isinstance(value, str | None):
                raise OptionError(f"{name} must be text, not {value!r}.")
        for name, (pattern, choices) in _CHOICES.items():
            if (value := getattr(self, name)) is not None and not re.fullmatch(pattern, value):
                raise OptionError(f"{name} must be {choices}, not {value!r}.")
        try:
            re.compile(self.key_from_name or "")
        except re.error as error:
            raise OptionError(f"key_from_name is not a regular expression: {error}.") from None
        try:
            if self.date and self.date[0].isdigit():
                dt.date.fromisoformat(self.date)
        except ValueError as error:
            raise OptionError(f"date {self.date!r} does not exist: {error}.") from None
        if self.separator in ("tab", r"\t"):
            object.__setattr__(self, "separator", "\t")
        if self.separator is not None and not re.fullmatch(r"[\x01\t !#-~]", self.separator):
            raise OptionError(f"separator must be one character or 'tab', not {self.separator!r}.")
        if self.date_format is not None and not re.search("%-?[YyFDsHIT+]", self.date_format):
            raise OptionError(f"date_format must be like '%d/%m/%Y', not {self.date_format!r}.")
        if "%f" in (form := self.date_format or ""):
            # Python's %f is a fraction, and Polars' a count of nanoseconds.
            object.__setattr__(self, "date_format", form := form.replace(".%f", "%.f"))
            if "%f" in form:
                raise OptionError("in date_format, a fraction is .%f, or %3f, %6f or %9f digits.")
        if "%Z" in (self.date_format or ""):
            raise OptionError("date_format cannot hold %Z, since zone names are ambiguous.")
        try:
            io.TextIOWrapper(io.BytesIO(), "utf-8" if self.encoding is None else self.encoding)
        except LookupError:
            raise OptionError(f"encoding {self.encoding!r} is not known.") from None


def setting(name: str, value: str) -> str:
    """An option as it is typed in Python and on the command line."""
    return f"{name}={value!r} (--{name.replace('_', '-')})"


def match(name: str, names: Iterable[str]) -> str | None:
    """The one of `names` that is `name`: exactly, or else ignoring case."""
    alike = [each for each in names if each.casefold() == name.casefold()]
    return name if name in alike else alike[0] if len(alike) == 1 else None


def column(path: Path, name: str, names: list[str]) -> str:
    """The file's own spelling of a column that the user named."""
    if (found := match(name, names)) is None:
        raise NotFoundError(f"{path} has no column {name!r}. {suggest(name, names)}")
    return found
