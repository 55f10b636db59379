"""The windows that are most like a pattern."""

import datetime as dt
import math
from contextlib import suppress
from typing import Annotated, Any, NamedTuple

import numpy as np
import polars as pl

from ...arrays import read_only
from ...errors import OptionError
from ...jit import kernel, part
from ...memory import atomic_add
from ...numerics import without_null_ends
from ...options import NonNegative
from ...parallel import over_groups, over_rows, stop_flag
from ...places import KEY, Found, Keyed, place_function, window_fields
from ...progress import progress
from .picking import EXCLUDED, best_windows, kept
from .windows import BLOCK, Count, Exclusion, Length, copy_scaled, normalise, range_of, sum_windows

PatternOf = Annotated[Any, "a key"]
NO_PATTERN = "the series is too short, its latest window holds a NULL, or pattern_of is not a key"
# What rounding can add to a distance, and take from a correlation.
_DISTANCE_SLACK, _SCORE_SLACK = 1e-8, 1e-9


@place_function(
    {"key": KEY, **window_fields(), "distance": float},
    NO_PATTERN,
    across_keys=True,
    varying={"pattern": "DOUBLE[]", "pattern_of": "VARCHAR"},
)
def similar_windows(
    x: Keyed,
    *,
    length: Length | None = None,
    pattern: tuple[float, ...] | None = None,
    pattern_of: PatternOf = None,
    k: Count = 10,
    max_distance: NonNegative | None = None,
    exclusion: Exclusion | None = None,
) -> Found:
    """The `k` windows that are most like a pattern in shape, nearest first.

    The distance is Euclidean, after z-normalising both windows. The pattern is a list of numbers,
    which may come from a subquery, or by default the latest `length` rows. With `by`, every key's
    series is searched, and `pattern_of` names the key whose latest window is the pattern. No match
    then ends later than that window.

    No two matches start within `exclusion` rows of each other or of the latest window. By default
    they do not overlap. Windows that hold a NULL are left out.

    Example:
        SELECT unnest(
            similar_windows(close, by := sym, pattern_of := 'KO', length := 20 ORDER BY date),
            recursive := true
        ) FROM daily
    """
    if pattern is not None:
        if pattern_of is not None or length not in (None, len(pattern)):
            raise OptionError("similar_windows: a pattern takes no pattern_of and no other length")
        if len(pattern) < 3:
            raise OptionError("similar_windows: the pattern must have 3 values or more")
        query = given(x, np.array(pattern))
    elif length is None:
        raise OptionError("similar_windows needs a pattern, or the length of the latest window")
    else:
        query = latest("similar_windows", x, length, pattern_of, exclusion, 0)
    found = search("similar_windows", x, query, k, exclusion, max_distance)
    columns = {"key": found.starts, "distance": found.distances}
    return Found(
        x, query.starts >= 0, found.offsets, columns | x.windows(found.starts, query.length)
    )


class Query(NamedTuple):
    # Each group's pattern is the `length` values from its start, which is -1 if it has none.
    values: np.ndarray
    starts: np.ndarray
    length: int
    # For each series, the row before which a match has to start.
    bounds: np.ndarray
    # So many values have to follow a match, which must then be flat only if the pattern is.
    horizon: int = 0


def given(x: Keyed, pattern: np.ndarray) -> Query:
    longest = np.maximum.reduceat(np.append(np.diff(x.offsets), 0), x.groups[:-1])
    starts = np.where((longest >= len(pattern)) & (np.diff(x.groups) > 0), 0, -1)
    return Query(read_only(pattern), starts, len(pattern), x.offsets[1:] - len(pattern) + 1)


def latest(
    name: str, x: Keyed, length: int, key: Any, exclusion: int | None, horizon: int
) -> Query:
    """Each group's latest window, to be looked for in what was known when it ended."""
    chosen = _series_of_key(name, x, key)
    starts, known = np.empty_like(chosen), x.offsets[1:].copy()
    _find_latest(x.values, x.offsets, chosen, length, starts)
    chosen, own = chosen[starts >= 0], starts[starts >= 0]
    if x.keys and x.times is not None:
        for group in np.flatnonzero(starts >= 0).tolist():
            now = x.times[starts[group] + length - 1]
            for series in range(x.groups[group], x.groups[group + 1]):
                first = x.offsets[series]
                known[series] = first + x.times[first : known[series]].searchsorted(now, "right")
    bounds = known - (length + horizon - 1)
    apart = length - 1 if exclusion is None else exclusion
    bounds[chosen] = own - max(apart, horizon - 1)
    return Query(x.values, starts, length, bounds, horizon)


def _series_of_key(name: str, x: Keyed, key: Any) -> np.ndarray:
    """For each group, or -1."""
    if x.keys is None:
        if key is not None:
            raise OptionError(f"{name}: pattern_of names a key, so it needs the keys as by")
        return x.groups[:-1]
    if key is None:
        raise OptionError(f"{name}: with by, pattern_of must say whose latest window to look for")
    if np.ndim(key):
        raise OptionError(f"{name}: pattern_of must be one key, not {key!r}")
    if x.times is None:
        raise OptionError(f"{name} needs time= to tell which windows of other keys are past")
    is_key = np.array([*_equals(x.keys.values, key), False])
    series, chosen = np.flatnonzero(is_key[x.keys.codes]), np.full(len(x.groups) - 1, -1)
    chosen[x.groups.searchsorted(series, "right") - 1] = series
    return chosen


def _equals(keys: pl.Series, key: Any) -> list[bool]:
    """SQL gives a time, and the value of a column, as its text."""
    if isinstance(key, str) and (keys.dtype == pl.Datetime or keys.dtype.is_float()):
        with suppress(ValueError):
            key = float(key) if keys.dtype.is_float() else dt.datetime.fromisoformat(key)
    texts = keys.cast(pl.String)
    return [each == key or text == str(key) for each, text in zip(keys, texts, strict=True)]


@kernel
def _find_latest(
    values: np.ndarray, offsets: np.ndarray, chosen: np.ndarray, length: int, out: np.ndarray
) -> None:
    for group in range(len(chosen)):
        series, out[group] = int(chosen[group]), -1
        if series >= 0:
            start, stop = without_null_ends(values, offsets[series], offsets[series + 1])
            row = stop
            while row > max(start, stop - length) and math.isfinite(values[row - 1]):
                row -= 1
            out[group] = row if row == stop - length else -1


class Matches(NamedTuple):
    starts: np.ndarray
    offsets: np.ndarray
    distances: np.ndarray
    # The spread of the pattern over that of the match, or 1 if the match is flat.
    ratios: np.ndarray


def search(
    name: str, x: Keyed, query: Query, k: int, exclusion: int | None, farthest: float | None = None
) -> Matches:
    rows, length, stop = len(x.values), query.length, stop_flag()
    scores = np.empty(rows)
    with progress(name, rows) as done:
        over_rows(
            lambda a, b: _score(x.values, x.offsets, x.groups, *query, a, b, scores, done, stop),
            rows,
            4 + length // 2,
            stop,
        )
    farthest = 2 * math.sqrt(length) if farthest is None else min(farthest, length)
    least = 1 - farthest**2 / (2 * length) - _SCORE_SLACK
    apart = length - 1 if exclusion is None else exclusion
    starts, offsets = best_windows(x, scores, k, apart, least)
    out = np.empty(len(starts)), np.empty(len(starts))
    over_groups(
        lambda a, b: _compare(x.values, *query[:3], starts, offsets, a, b, *out, stop),
        offsets,
        8 * length,
        stop,
    )
    # Scores cannot tell apart distances below about 1e-7.
    order = np.lexsort((out[0], np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))))
    order, offsets = kept(out[0][order] <= farthest + _DISTANCE_SLACK, order, offsets)
    return Matches(starts[order], offsets, out[0][order], out[1][order])


@kernel
def _score(
    values: np.ndarray,
    offsets: np.ndarray,
    groups: np.ndarray,
    patterns: np.ndarray,
    pattern_starts: np.ndarray,
    length: int,
    bounds: np.ndarray,
    horizon: int,
    row: int,
    end: int,
    scores: np.ndarray,
    done: np.ndarray,
    stop: np.ndarray,
) -> None:
    """Write the correlation of the window at each row with its group's pattern."""
    levels, squares, products = np.empty(BLOCK), np.empty(BLOCK), np.empty(BLOCK)
    shape, scaled = np.empty(min(length, len(values))), np.empty(BLOCK + min(length, len(values)))
    unlike = EXCLUDED if horizon else 0.5
    while row < end:
        series = range_of(offsets, row)
        pattern = pattern_starts[range_of(groups, series)]
        last = min(offsets[series + 1], end)
        bound = min(bounds[series], last) if pattern >= 0 else row
        is_flat = row < bound and normalise(patterns, pattern, shape) == 0
        while row < bound and not stop[0]:
            count = min(BLOCK, bound - row)
            copy_scaled(values, row, count + length - 1, scaled)
            sum_windows(scaled, 0, count, shape, levels, squares, products)
            for i in range(np.uint64(count)):
                score = unlike if is_flat else products[i] / math.sqrt(squares[i])
                score = (1.0 if is_flat else unlike) if squares[i] == 0 else score
                scores[np.uint64(row) + np.uint64(i)] = score if squares[i] >= 0 else EXCLUDED
            if horizon:
                _exclude_before_nulls(values, row, count, length + horizon, scores)
            atomic_add(done.ctypes.data, count)
            row += count
        for rest in range(row, last):
            scores[rest] = EXCLUDED
        row = last


@part
def _exclude_before_nulls(
    values: np.ndarray, start: int, count: int, reach: int, scores: np.ndarray
) -> None:
    cleared = start
    for row in range(np.uint64(start), np.uint64(start + count + reach - 1)):
        if not math.isfinite(values[row]):
            low, high = np.int64(row) - reach + 1, min(np.int64(row) + 1, start + count)
            for near in range(max(cleared, low), high):
                scores[near] = EXCLUDED
            cleared = high


@kernel
def _compare(
    values: np.ndarray,
    patterns: np.ndarray,
    pattern_starts: np.ndarray,
    length: int,
    starts: np.ndarray,
    offsets: np.ndarray,
    first: int,
    last: int,
    distances: np.ndarray,
    ratios: np.ndarray,
    stop: np.ndarray,
) -> None:
    shape, window = np.empty(min(length, len(values))), np.empty(min(length, len(values)))
    for group in range(first, last):
        if offsets[group] == offsets[group + 1]:
            continue
        spread = normalise(patterns, pattern_starts[group], shape)
        for match in range(offsets[group], offsets[group + 1]):
            if stop[0]:
                return
            own, total = normalise(values, starts[match], window), 0.0
            for i in range(length):
                total += (window[i] - shape[i]) ** 2
            # Exactly, so that rounding does not order the windows that tie with a flat one.
            total = 1.0 if (own == 0) != (spread == 0) else total
            distances[match] = math.sqrt(length * total)
            ratios[match] = spread / own if own else 1.0
