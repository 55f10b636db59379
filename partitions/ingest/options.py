"""What a user can say about a file when the file itself does not."""

import io
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ...engine.errors import NotFoundError, OptionError, suggest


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

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if not isinstance(value, str | None):
                raise OptionError(f"{name} must be text, not {value!r}.")
        if self.separator in ("tab", r"\t"):
            object.__setattr__(self, "separator", "\t")
        if self.separator is not None and not re.fullmatch(r"[\x01\t !#-~]", self.separator):
            raise OptionError(f"separator must be one character or 'tab', not {self.separator!r}.")
        if self.decimal not in (None, ".", ","):
            raise OptionError(f"decimal must be '.' or ',', not {self.decimal!r}.")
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
