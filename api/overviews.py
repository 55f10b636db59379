"""`Table.explore`: one line for each key."""

from collections.abc import Callable, Iterator
from typing import Any, ClassVar, NamedTuple

import numpy as np
import polars as pl

from ..engine import series
from ..engine.arrays import as_numbers
from ..engine.text import printable
from ..partitions.schema import Column
from .excerpts import Every, Excerpt
from .pictures import Pictures

_POINTS_AT_ONCE = 4_000_000
_COLUMNS = {"rows": pl.Int64, "trend": pl.String, "last": pl.Float64, "return": pl.Float64}
_COLUMNS |= {"volatility": pl.Float64, "stationarity": pl.String}
_COLUMNS |= {"acf": pl.Float64, "returns_acf": pl.Float64}


class _Points(NamedTuple):
    """Of one key."""

    rows: int
    drawn: np.ndarray
    first: float
    # The finite values, or the close of each bar.
    values: np.ndarray
    # The same with NaN where a row has none, since lags count rows.
    spaced: np.ndarray


_NO_POINTS = _Points(0, np.empty(0), np.nan, np.empty(0), np.empty(0))


class Overview(Pictures):
    _formats: ClassVar = {
        "return": "+,.1%",
        "volatility": ".2%",
        "acf": "z.3f",
        "returns_acf": "z.3f",
    }


def explore(
    excerpt: Excerpt, read: Callable[..., pl.DataFrame], name: str | None, every: Every, width: int
) -> Overview:
    column, schema, length = excerpt.column(name), excerpt.schema, excerpt.step(every)
    series.sparkline.options.checked({"width": width})
    lines = []
    for keys in _batches(excerpt, length):
        found = (
            _of_bars(excerpt, column, length, keys)
            if length
            else _of_rows(excerpt, read, column, keys)
        )
        lines += _lines([found.get(key, _NO_POINTS) for key in keys], width)
    frame = pl.DataFrame(lines, _COLUMNS, orient="row")
    if key := schema.key:
        label = f"{key.name}_key" if key.name in _COLUMNS else key.name
        frame.insert_column(0, pl.Series(label, excerpt.keys, key.dtype))
    overview = Overview(frame)
    overview.caption = printable(_caption(excerpt, column, length))
    return overview


def _batches(excerpt: Excerpt, length: int | None) -> Iterator[list[Any]]:
    """Keys whose points fit in memory together."""
    batch, points = [], 0
    for key, rows in excerpt.rows.items():
        batch.append(key)
        points += min(rows, (excerpt.last - excerpt.first) // length + 2) if length else rows
        if points >= _POINTS_AT_ONCE:
            yield batch
            batch, points = [], 0
    if batch:
        yield batch


def _of_rows(
    excerpt: Excerpt, read: Callable[..., pl.DataFrame], column: Column, keys: list[Any]
) -> dict[Any, _Points]:
    if key := excerpt.schema.key:
        rows = read(keys=keys, columns=[key.name, column.name])
        rows.columns = ["key", "value"]
        groups = zip(*rows.group_by("key").agg("value"), strict=True)
    else:
        groups = [(None, read(columns=column.name).to_series())]
    found = {}
    for each, values in groups:
        drawn = as_numbers(values, column.name)
        if len(finite := drawn[is_finite := np.isfinite(drawn)]):
            spaced = np.where(is_finite, drawn, np.nan)
            found[each] = _Points(len(finite), drawn, float(finite[0]), finite, spaced)
    return found


def _of_bars(excerpt: Excerpt, column: Column, length: int, keys: list[Any]) -> dict[Any, _Points]:
    found = {}
    for key, bars in excerpt.bars([column], length, keys).items():
        rows, opens, highs, lows, closes = (
            bars[name].to_numpy() for name in ("rows", "open", "high", "low", "close")
        )
        ends = np.where(opens <= closes, [lows, highs], [highs, lows]).T
        drawn = ends[rows[:, None] > [0, 1]]
        found[key] = _Points(int(rows.sum()), drawn, float(opens[0]), closes, closes)
    return found


def _lines(keys: list[_Points], width: int) -> list[tuple[Any, ...]]:
    values, spaced = [points.values for points in keys], [points.spaced for points in keys]
    # A ratio of two values means nothing unless all are positive.
    are_prices = [len(p.values) > 0 and p.first > 0 and p.values.min() > 0 for p in keys]

    def returns(many: list[np.ndarray]) -> list[np.ndarray]:
        return [np.diff(np.log(x)) if ok else x[:0] for x, ok in zip(many, are_prices, strict=True)]

    columns = (
        [points.rows for points in keys],
        [line or None for line in series.sparkline.each([p.drawn for p in keys], width=width)],
        [float(x[-1]) if len(x) else None for x in values],
        [
            float(p.values[-1]) / p.first - 1 if ok and p.rows > 1 else None
            for p, ok in zip(keys, are_prices, strict=True)
        ],
        [float(r.std(ddof=1)) if len(r) > 1 else None for r in returns(values)],
        [found and found.verdict for found in series.stationarity.each(spaced)],
        _at_lag_one(spaced),
        _at_lag_one(returns(spaced)),
    )
    return list(zip(*columns, strict=True))


def _at_lag_one(many: list[np.ndarray]) -> list[float | None]:
    return [None if acf is None else float(acf[1]) for acf in series.acf.each(many, lags=1)]


def _caption(excerpt: Excerpt, column: Column, length: int | None) -> str:
    subject, step = f"Column {column.name!r}", "bar" if length else "row"
    if excerpt.schema.time and excerpt.keys:
        first, last = excerpt.as_times([excerpt.first, excerpt.last])
        subject += f", {first} to {last}"
    if length:
        subject += f", in bars of {excerpt.in_words(length)}"
    return (
        f"{subject}.\nVolatility is the standard deviation of log returns from {step} to {step}. "
        "The acf is at lag 1."
    )
