"""A result that shows its text pictures whole, where Polars would cut and fold them."""

import functools
import re
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import polars as pl

from ..engine.index import PICTURES
from ..engine.text import as_html
from .display import as_table, html_table, texts

_CALLS_A_PICTURE = re.compile(rf'(?:{"|".join(PICTURES)})"?\s*\(', re.IGNORECASE)
# A line with a block mark, or a line of a plot's cells.
_IS_A_PICTURE = re.compile(r'[▁-▐]|\| "[ .:=+x#%@-]+"\n')
_MOST_ROWS, _DIGITS = 60, 7


def _still_pictures(method: Callable[..., pl.DataFrame]) -> Any:
    @functools.wraps(method)
    def kept(self: "Pictures", *arguments: Any, **named: Any) -> "Pictures":
        return type(self)(method(self, *arguments, **named))

    return kept


class Pictures(pl.DataFrame):
    """A Polars frame that differs only in how it is shown. `Pictures(frame)` makes one."""

    caption = ""
    _formats: ClassVar[Mapping[str, str]] = {}

    # Polars keeps the class through `head` and the like, but not through these.
    drop = _still_pictures(pl.DataFrame.drop)
    filter = _still_pictures(pl.DataFrame.filter)
    join = _still_pictures(pl.DataFrame.join)
    rename = _still_pictures(pl.DataFrame.rename)
    select = _still_pictures(pl.DataFrame.select)
    sort = _still_pictures(pl.DataFrame.sort)
    with_columns = _still_pictures(pl.DataFrame.with_columns)

    def as_text(self, most_rows: int | None = None) -> str:
        table = as_table(self, most_rows, _DIGITS, self._formats)
        return (table + self._footer(most_rows)).rstrip("\n")

    def __str__(self) -> str:
        return self.as_text(_MOST_ROWS)

    def _repr_html_(self, *, _from_series: bool = False) -> str:
        rows = texts(self, _MOST_ROWS, _DIGITS, self._formats)
        table = html_table(rows, [dtype.is_numeric() for dtype in self.dtypes])
        footer = self._footer(_MOST_ROWS)
        return f"<div>{table}{as_html(footer)}</div>" if footer else table

    def _footer(self, most_rows: int | None) -> str:
        is_cut = most_rows is not None and self.height > most_rows
        return f"({self.height:,} rows)\n" * is_cut + self.caption


def shown_whole(result: pl.DataFrame, query: str) -> pl.DataFrame:
    """As `Pictures` if the query draws any, or if the first row has one from a view or a table."""
    if any(map(query.lower().__contains__, PICTURES)) and _CALLS_A_PICTURE.search(query):
        return Pictures(result) if result.width else result
    for position, dtype in enumerate(result.dtypes if result.height else ()):
        if type(dtype) is pl.String:
            first = result.to_series(position).item(0)
            if first and _IS_A_PICTURE.search(first, 0, 2000):
                return Pictures(result)
    return result
