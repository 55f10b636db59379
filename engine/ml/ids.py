"""Finding ids or words among those of a fit, which is asked about them again and again."""

from bisect import bisect_left
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from ..arrays import as_series
from ..dictionary import MISSING, Dictionary
from ..labels import Labels, places_among
from ..numbering import looked_up
from ..strings import presence, viewed

_WITHIN_A_WORD = pl.Int64, pl.Int32, pl.Int16, pl.Int8, pl.UInt32, pl.UInt16, pl.UInt8
# Integers that span no more are found by a plain table. Doubles hold all of those exactly.
_PLACES_PER_ID, _LEAST_SPAN, _LARGEST_IN_A_TABLE = 8, 4096, 2**52
# More than these repay being numbered first.
_MOST_SEARCHED = 2**14


class Ids:
    """Some ascending labels, and the indexes that their type allows, made on first use."""

    def __init__(self, values: pl.Series) -> None:
        self.values, self._is_text = values, values.dtype == pl.String
        self._numbers = values.to_numpy() if values.dtype in _WITHIN_A_WORD else None

    def places(self, given: Any, what: str) -> np.ndarray:
        """Where each is among the values, or -1."""
        if type(given) is not np.ndarray or given.dtype.kind != "i" or given.ndim != 1:
            given = given if type(given) is pl.Series else as_series(given, what)
            if self._is_text and given.dtype == pl.String:
                places = self.dictionary.codes_of(viewed(given), adds=False)
                return np.where(presence(given), places, MISSING) if given.null_count() else places
            if given.dtype in _WITHIN_A_WORD and not given.null_count():
                given = given.to_numpy()
        if isinstance(given, np.ndarray) and (numbers := self._numbers) is not None:
            if self.table:
                first, table = self.table
                return looked_up(table, given.astype(np.int64, copy=False), first)
            if len(given) <= _MOST_SEARCHED:
                places = numbers[:-1].searchsorted(given)
                return np.where(numbers[places] == given, places, MISSING)
        return Labels.of_doubles(places_among(self.values, given, what), self.values).codes

    def place(self, one: Any, what: str) -> int:
        """The same for one value. A search of a few steps needs no index."""
        values, one = self.values, one.item() if isinstance(one, np.integer) else one
        if not isinstance(one, int | str) or type(one) is not type(values[0]):
            return int(self.places([one], what)[0])
        place = bisect_left(values, one, hi=len(values) - 1)
        return place if values[place] == one else MISSING

    def at(self, places: np.ndarray, name: str) -> pl.Series:
        if self._numbers is None:
            return self.values[pl.Series(values=places.astype(np.uint32))].alias(name)
        return pl.Series(name, self._numbers[places])

    @cached_property
    def dictionary(self) -> Dictionary:
        """Of values that are text."""
        return Dictionary(self.values)

    @cached_property
    def table(self) -> tuple[int, np.ndarray] | None:
        """An integer, and the place of each from there on. The first and the last have none."""
        if (numbers := self._numbers) is None:
            return None
        low, high = int(numbers.min()) - 1, int(numbers.max()) + 1
        is_wide = high - low > _PLACES_PER_ID * len(numbers) + _LEAST_SPAN
        if is_wide or max(-low, high) > _LARGEST_IN_A_TABLE:
            return None
        table = np.full(high - low + 1, MISSING)
        table[numbers - np.int64(low)] = np.arange(len(numbers))
        return low, table
