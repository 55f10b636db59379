"""The type of a column of text, found once and held to in every part of the file."""

from contextlib import suppress
from typing import Literal

import polars as pl

from .cells import CELL, CellError, evaluate, mostly, tidy
from .context import Context
from .numbers import Numbers, are_codes, are_numbers, plain_floats, plain_integers
from .options import setting
from .spellings import respell
from .times import TIME, OrderError, Times

Kind = Literal["text", "number", "time", "boolean"]


class Column:
    """The type that most values have, or the stored one; any value without it is an error."""

    def __init__(self, name: str, context: Context, kind: Kind | None = None) -> None:
        self.name, self.kind, self._context = name, kind, context
        self._numbers = Numbers(name, context.notes)
        self._times = Times(context.options.date_format)
        self._begun = False  # whether values have been given out, which fixes the type

    def read(self, raw: pl.Series) -> pl.Series:
        if not raw.count() and raw.dtype in (pl.String, pl.Null):
            return raw.cast(pl.Null)
        if raw.dtype != pl.String:
            if self.kind == "text":
                # The store refuses a key such as 7203.0, which is better than keeping it.
                return raw if raw.dtype.is_nested() or raw.dtype.is_float() else raw.cast(pl.String)
            if raw.dtype.is_numeric():
                self.kind, self._begun = self.kind or "number", True
                return self._numbers.plain(raw)
            return raw
        self.kind = self.kind or self._kind(raw)
        if self.kind is None:
            return raw.clear(len(raw)).cast(pl.Null)
        values = raw if self.kind == "text" else self._typed(raw)
        if values is None:
            self.kind, values = "text", raw
        self._begun |= values.count() > 0
        return values

    def _kind(self, raw: pl.Series) -> Kind | None:
        context, stored = self._context, self._context.stored(self.name)
        if not len(sample := context.sample(raw)):
            # NA alone may be a symbol, unless the table, the user or a later row says otherwise.
            if stored or raw.str.strip_chars().is_in(["", context.options.missing]).all():
                return None
            sample = context.first_values.get(self.name, sample)
            if not len(sample) and not raw.str.contains(r"^\s*([A-Z]+|None)\s*$").any():
                context.notes.append(f"{self.name!r} holds only marks for missing values.")
                return None
        if are_numbers(sample) or (stored and stored.is_numeric()):
            return "number"
        if mostly(respell(sample), TIME) or (stored and stored in (pl.Date, pl.Datetime, pl.Time)):
            return "time"
        return "boolean" if mostly(sample, "(?i)^(true|false)$") else "text"

    def _typed(self, raw: pl.Series) -> pl.Series | None:
        """None if the values turn out to be text after all."""
        context = self._context
        missing, as_text = context.options.missing, setting("text_columns", self.name)
        if self.kind == "time":
            try:
                return self.times(raw)
            except CellError as error:
                error.args = (f"{error} To keep it as text, pass {as_text}.",)
                raise
        if self.kind == "boolean":
            words = tidy(raw, missing).str.to_lowercase()
            if not (wrong := ~words.is_in(["true", "false"])).any():
                return words == "true"
            problem = "is neither true nor false"
        else:
            if not missing and (integers := plain_integers(raw)) is not None:
                return self._numbers.plain(integers)
            marked = evaluate(raw, CELL.str.contains(r"[.,]\d|\d[.,]").any()).item()
            mark = context.decimal() if marked else context.mark
            if mark == "." and not missing and (floats := plain_floats(raw)) is not None:
                return self._numbers.plain(floats)
            cells = tidy(raw, missing)
            if not (wrong := are_codes(cells)).any() or marked or self._numbers.fractional:
                return self._numbers.read(cells, mark, context.doubts_points())
            problem = "is a code, which a number would alter"
        if self._begun or context.stored(self.name) is not None:
            raise CellError(wrong, f"{problem}. To keep the column as text, pass {as_text}.")
        return None

    def times(self, raw: pl.Series) -> pl.Series:
        """Text as dates, timestamps or times of day."""
        try:
            values = self._parse(raw)
        except OrderError:
            for frame in self._context.ahead():
                with suppress(CellError):
                    self._parse(frame[self.name].cast(pl.String).unique(maintain_order=True))
                if self._times.day_first is not None:
                    break
            values = self._parse(raw)
        if self._times.day_first is not None and not self._context.options.date_format:
            first = "day" if self._times.day_first else "month"
            self._context.notes.append(f"Dates in {self.name!r} have the {first} first.")
        return values

    def _parse(self, raw: pl.Series) -> pl.Series:
        if not (missing := self._context.options.missing):
            try:  # Tidying costs more than parsing, and is seldom needed.
                return self._times.read(raw)
            except OrderError:
                raise
            except CellError:
                pass
        cells = tidy(raw, missing)
        with suppress(CellError):
            if self._context.options.date_format:
                return self._times.read(cells)
        return self._times.read(respell(cells))
