"""Distances as users call them: of two rows, of a row from zero, and of all pairs."""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
import polars as pl

from ...arrays import as_numbers, read_only
from ...errors import DataError, OptionError
from ...features import Features, named_columns, positions
from ...jit import kernel
from ...limits import afford
from ...memory import address_of, doubles
from ...options import NonNegative, Options
from ...parallel import over_rows, stop_flag
from ...transposing import as_columns
from . import distances
from .declaring import Measure
from .distances import GOWER, HAMMING, Metric, Power

Ranges = tuple[NonNegative, ...] | None
_BLOCK, _FEW_ROWS = 256, 16


@Measure
def distance(
    a: Any, b: Any, *, metric: Metric = "euclidean", p: Power = 2.0, ranges: Ranges = None
) -> float:
    """The distance between two lists, arrays or structs. It is NULL if any value is.

    Structs with the same names are matched by name, and all else by position. 'hamming' counts
    the features that differ, and 'minkowski' has the power `p`. 'cosine', 'correlation' and
    'spearman' are 1 less that similarity. 'gower' is the mean of each gap over its range, which
    `ranges` gives for each number in turn. It and 'hamming' also take fields of text.

    Example:
        SELECT sym, date, distance([open, close], [100, 100], metric := 'manhattan') FROM daily
    """
    rows = _one_row(a, "distance"), _one_row(b, "distance")
    return _pairs("distance", *rows, metric, p, ranges, False).item()


@Measure
def norm(
    a: Any,
    *,
    metric: Literal[
        "euclidean", "squared_euclidean", "manhattan", "hamming", "minkowski"
    ] = "euclidean",
    p: Power = 2.0,
) -> float:
    """The `distance` of a list, an array or a struct of numbers from zero.

    Example:
        SELECT sym, date, norm(struct_pack(open, close), metric := 'minkowski', p := 3) FROM daily
    """
    row = Features.of(_one_row(a, "norm")).numbers("norm")
    return _pairs("norm", row, np.zeros(row.shape), metric, p, None, False).item()


def distance_matrix(
    X: Any, Y: Any = None, *, metric: Metric = "euclidean", p: Power = 2.0, ranges: Ranges = None
) -> np.ndarray:
    """The `distance` of each row of `X` from each of `Y`, which is `X` by default.

    Each is a data frame, a dict of columns or a matrix. Gower's ranges default to those of both.
    """
    options = _MATRIX_OPTIONS.checked({"metric": metric, "p": p, "ranges": ranges})
    return _pairs(
        "distance_matrix",
        X,
        X if Y is None else Y,
        options["metric"],
        options["p"],
        options["ranges"],
        True,
    )


_MATRIX_OPTIONS = Options("distance_matrix", distance_matrix)


def _one_row(row: Any, owner: str) -> Any:
    if isinstance(row, Mapping):
        return {name: [value] for name, value in row.items()}
    return as_numbers(row, f"{owner}: a row")[None]


def matched(names: tuple[str, ...] | None, others: tuple[str, ...] | None) -> list[int] | None:
    """Where each of the first row's features is in the second, if they have the same names."""
    if names and others and sorted(map(str.lower, names)) == sorted(map(str.lower, others)):
        return positions(names, others)
    return None


def check_lengths(owner: str, first: int, second: int) -> None:
    if first != second:
        raise DataError(f"{owner}: the rows must be of one length, not {first} and {second}")


def scales_of(owner: str, metric: int, ranges: Ranges, is_text: np.ndarray) -> np.ndarray:
    """Those of features of these kinds, or an error if the options do not suit them."""
    if is_text.any() and metric not in (HAMMING, GOWER):
        raise DataError(f"{owner}: of the metrics, only 'hamming' and 'gower' take text")
    if metric != GOWER:
        if ranges is not None:
            raise OptionError(f"{owner}: only the metric 'gower' takes ranges")
        return np.ones(len(is_text))
    if len(ranges or ()) != (numbers := int((~is_text).sum())):
        advice = f"the highest less the lowest value of each of the {numbers} numbers"
        raise OptionError(f"{owner}: 'gower' needs ranges, a list of {advice}")
    spans = np.zeros(len(is_text))
    spans[~is_text] = ranges or ()
    return distances.gower_scales(spans, is_text)


def _pairs(
    owner: str, X: Any, Y: Any, name: Metric, power: float, ranges: Ranges, finds_ranges: bool
) -> np.ndarray:
    metric, (*sides, is_text) = distances.code_of(name, power), _coded_alike(owner, X, Y)
    if metric == GOWER and ranges is None and finds_ranges:
        numbers = np.concatenate(sides)[:, ~is_text]
        ends = (pick.reduce(numbers, initial=np.nan) for pick in (np.fmax, np.fmin))
        ranges = tuple(np.subtract(*ends))
    scales, (count, others) = scales_of(owner, metric, ranges, is_text), map(len, sides)
    afford(8 * count * others, f"a matrix of {count:,} by {others:,}", "use NearestRows")
    # The loops run along the columns of the result, so a narrow one is worked out transposed.
    is_narrow = others < min(count, _FEW_ROWS)
    rows, columns = (_prepared(metric, side) for side in sides[:: -1 if is_narrow else 1])
    out, stop = np.empty((len(rows), len(columns))), stop_flag()
    given = metric, power, rows, columns, scales, stop, out
    if len(rows) < _FEW_ROWS:
        steps = len(rows) * len(scales)
        over_rows(lambda a, b: _fill(*given, 0, len(rows), a, b), len(columns), steps, stop)
    else:
        over_rows(lambda a, b: _fill(*given, a, b, 0, others), count, others * len(scales), stop)
    return np.ascontiguousarray(out.T) if is_narrow else out


def _prepared(metric: int, rows: np.ndarray) -> np.ndarray:
    if distances.is_angle(metric):
        rows, steps = rows.copy(), 10 * rows.shape[1]
        over_rows(lambda a, b: distances.prepare_rows(metric, rows, a, b), len(rows), steps)
    return read_only(np.ascontiguousarray(rows))


def _coded_alike(owner: str, X: Any, Y: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows of each, and which features are codes of text."""
    first = Features.of(X)
    if (columns := named_columns(Y)) and (order := matched(first.names, names := tuple(columns))):
        Y = {names[j]: columns[names[j]] for j in order}
    second = Features.of(Y)
    check_lengths(owner, width := first.values.shape[1], second.values.shape[1])
    recoded = second.values.copy() if first.categories or second.categories else second.values
    is_text = np.zeros(width, np.bool_)
    for j in {*first.categories, *second.categories}:
        is_text[j], texts = True, first.categories.get(j, pl.Series(dtype=pl.String))
        for side in (first, second):
            if j not in side.categories and not np.isnan(side.values[:, j]).all():
                raise DataError(f"{owner}: {side.label(j)} is text in one row and not in the other")
        known = {text: code for code, text in enumerate(texts)}
        codes = [known.setdefault(text, len(known)) for text in second.categories.get(j, ())]
        places = np.nan_to_num(second.values[:, j], nan=-1).astype(np.intp)
        recoded[:, j] = np.array([*codes, np.nan])[places]
    return first.values, recoded, is_text


@kernel
def _fill(
    metric: int,
    power: float,
    rows: np.ndarray,
    others: np.ndarray,
    scales: np.ndarray,
    stop: np.ndarray,
    out: np.ndarray,
    start: int,
    end: int,
    left: int,
    right: int,
) -> None:
    """The part of `out` between those rows and those columns, which stand for `others`."""
    width = rows.shape[1]
    columns = np.empty(width * _BLOCK)
    for first in range(left, right, _BLOCK):
        count = 0 if stop[0] else min(_BLOCK, right - first)
        as_columns(address_of(others) + 8 * first * width, width, count, address_of(columns), count)
        for row in range(start, end if count else 0):
            own, totals = address_of(rows) + 8 * row * width, address_of(out)
            totals += 8 * (row * len(others) + first)
            block = address_of(columns)
            distances.totals_of(metric, power, own, block, address_of(scales), width, count, totals)
            for i in range(count):
                doubles(totals)[i] = distances.finished(metric, power, doubles(totals)[i], width)
