"""Counting how two columns of classes agree."""

from typing import NamedTuple

import numpy as np
import polars as pl

from ...arrays import read_only
from ...errors import DataError
from ...jit import kernel
from ...labels import Labels, ranked
from . import pairs


class Classes(NamedTuple):
    """Those of both columns, compared by value, and where each column's own codes lead."""

    values: pl.Series
    of_actual: np.ndarray
    of_predicted: np.ndarray

    @classmethod
    def of(cls, actual: Labels, predicted: Labels, owner: str) -> "Classes":
        sides = [side.values for side in (actual, predicted) if len(side.values)] or [actual.values]
        for side in sides:
            if side.dtype.is_float() and (np.round(numbers := side.to_numpy()) != numbers).any():
                advice = "compare them with a threshold, or use a metric of numbers"
                raise DataError(f"{owner} takes classes, and found fractions: {advice}")
        first, last = sides[0].dtype, sides[-1].dtype
        if first != last and _family(first) != _family(last):
            raise DataError(f"{owner} cannot compare {first} with {last}: cast one of them")
        is_shared = actual.values is predicted.values
        if is_shared or actual.values.equals(predicted.values, check_dtypes=True):
            places = read_only(np.arange(len(actual.values)))
            return cls(actual.values, places, places)
        if first != last:
            sides = [x.cast(pl.Int8) if x.dtype == pl.Boolean else x for x in sides]
        both = pl.concat([side.to_frame("class") for side in sides], how="vertical_relaxed")
        places, values = ranked(both.to_series())
        return cls(values, *map(read_only, np.split(places, [len(actual.values)])))


def _family(kind: pl.DataType) -> object:
    if kind.is_numeric() or kind == pl.Boolean:
        return "number"
    return getattr(kind, "time_zone", None) if kind in (pl.Date, pl.Datetime) else kind.base_type()


class Tallies(NamedTuple):
    """An entry for each class that a group holds, in rows that have both labels."""

    owner: str
    classes: pl.Series
    size: int
    groups: np.ndarray
    places: np.ndarray
    # How often the class was the actual one, the predicted one, and both.
    actual: np.ndarray
    predicted: np.ndarray
    hits: np.ndarray

    @classmethod
    def of(
        cls, actual: Labels, predicted: Labels, repeats: np.ndarray, offsets: np.ndarray, owner: str
    ) -> "Tallies":
        """If `repeats` is empty, each row counts once."""
        classes, of_actual, of_predicted = Classes.of(actual, predicted, owner)
        if len(offsets) == 2:
            actual, predicted, repeats = pairs.of_labels(actual, predicted, repeats)
            offsets = np.array([0, len(actual.codes)])
        codes = read_only(actual.codes), read_only(predicted.codes), read_only(repeats)
        entries = _tally(*codes, of_actual, of_predicted, offsets, len(classes)).T
        return cls(owner, classes, len(offsets) - 1, *entries[:2], *entries[2:].astype(np.float64))

    def sum(self, values: np.ndarray) -> np.ndarray:
        """Of each group's entries."""
        return np.bincount(self.groups, values, self.size).astype(np.float64, copy=False)


@kernel
def _tally(
    actual: np.ndarray,
    predicted: np.ndarray,
    repeats: np.ndarray,
    of_actual: np.ndarray,
    of_predicted: np.ndarray,
    offsets: np.ndarray,
    classes: int,
) -> np.ndarray:
    most = used = 0
    for group in range(len(offsets) - 1):
        most += min(2 * (offsets[group + 1] - offsets[group]), classes)
    # The entries, and the one that each class had last.
    out, latest = np.empty((most, 5), np.int64), np.full(classes, -1)
    for group in range(len(offsets) - 1):
        first = used
        for row in range(offsets[group], offsets[group + 1]):
            if actual[row] < 0 or predicted[row] < 0:
                continue
            truth, guess = of_actual[actual[row]], of_predicted[predicted[row]]
            for place in (truth, guess):
                if latest[place] < first:
                    latest[place], out[used, 0], out[used, 1] = used, group, place
                    out[used, 2] = out[used, 3] = out[used, 4] = 0
                    used += 1
            count = int(repeats[row]) if len(repeats) else 1
            out[latest[truth], 2] += count
            out[latest[guess], 3] += count
            out[latest[truth], 4] += count * (truth == guess)
    return out[:used]
