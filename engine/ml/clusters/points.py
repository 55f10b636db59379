"""Rows in blocks, which hold one feature after another, so that distances to many vectorise."""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from ...arrays import read_only, recycled
from ...errors import DataError
from ...features import Features
from ...jit import inlined_part, kernel, part
from ...labels import Labels
from ...lanes import fused, load, splat, store
from ...memory import address_of, copy_bytes, doubles
from ...parallel import over_rows
from ...transposing import as_columns
from ..neighbours import heaps
from ..neighbours.distances import (
    COSINE,
    GOWER,
    finished,
    gower_scales,
    is_angle,
    prepare,
    sums_squares,
    totals_of,
)
from ..training import LARGEST, has_odd, taken, too_large

# A multiple of `_AT_ONCE`, but no power of two, or the features would share sets of the cache.
BLOCK = 160
_AT_ONCE = 32
_MOST_PAIRED_ROWS = 300_000


class Points(NamedTuple):
    """Rows that are prepared for a metric, as `measure` takes them."""

    metric: int
    power: float
    scales: np.ndarray
    rows: np.ndarray
    blocks: np.ndarray

    @classmethod
    def of(cls, rows: np.ndarray, metric: int, power: float = 2.0) -> "Points":
        width, rows = rows.shape[1], prepared(rows, metric)
        scales = np.ones(width)
        if metric == GOWER:
            scales = gower_scales(np.ptp(rows, axis=0), np.zeros(width, np.bool_))
        return cls(metric, power, scales, rows, in_blocks(rows))


def in_blocks(rows: np.ndarray) -> np.ndarray:
    whole = np.zeros((len(rows) + -len(rows) % BLOCK, rows.shape[1]))
    whole[: len(rows)] = rows
    return whole.reshape(-1, BLOCK, rows.shape[1]).transpose(0, 2, 1).copy()


def prepared(rows: np.ndarray, metric: int) -> np.ndarray:
    """For an angle, their directions, or zeros for those that have none."""
    if not is_angle(metric):
        return read_only(np.ascontiguousarray(rows))
    rows, out = read_only(np.ascontiguousarray(rows)), recycled(rows.shape)
    over_rows(partial(_directions, metric, rows, out), len(out), 10 * out.shape[1])
    return read_only(out)


@kernel
def _directions(metric: int, rows: np.ndarray, out: np.ndarray, start: int, stop: int) -> None:
    width = rows.shape[1]
    spare = np.empty(heaps.ENTRY * width)
    for row in range(start, stop):
        own = address_of(out) + 8 * row * width
        copy_bytes(own, address_of(rows) + 8 * row * width, 8 * width)
        prepare(metric, own, width, address_of(spare))
        for j in range(width):
            doubles(own)[j] = 0.0 if math.isnan(doubles(own)[j]) else doubles(own)[j]


@kernel
def _keep_directed(metric: int, rows: np.ndarray, is_kept: np.ndarray) -> None:
    """A row has no direction if it is all zeros or, once centred, all equal."""
    width = rows.shape[1]
    for row in range(len(rows)):
        origin, j = 0.0 if metric == COSINE else rows[row, 0], width - 1
        while j >= 0 and rows[row, j] == origin:
            j -= 1
        is_kept[row] &= j >= 0


def usable(features: Features, metric: int) -> np.ndarray:
    """Which rows have every feature, and a direction if the metric needs one."""
    is_usable: Any = np.ones(len(features.values), np.bool_)
    if has_odd(features.values):
        is_usable = ~np.isnan(features.values).any(axis=1)
        for column in np.flatnonzero((np.abs(features.values) >= LARGEST).any(axis=0)).tolist():
            raise too_large(features.label(column))
    if not features.values.shape[1]:
        raise DataError("the features must be one or more columns")
    if is_angle(metric):
        _keep_directed(metric, read_only(np.ascontiguousarray(features.values)), is_usable)
    return is_usable


def by_id(owner: str, features: Features, id: Labels, metric: int) -> tuple[np.ndarray, pl.Series]:
    """The usable rows and their ids, in the order of those, which no thread can change."""
    rows = np.flatnonzero(usable(features, metric) & (id.codes >= 0))
    codes, counts = id.codes[rows], np.bincount(id.codes[rows], minlength=len(id.values))
    if len(rows) and counts.max() > 1:
        problem = f"the id {id.values[int(counts.argmax())]!r} has more than one row"
        raise DataError(f"{owner}: {problem}. row_number() OVER () gives each its own")
    by_code = np.empty(len(counts), np.int64)
    by_code[codes] = rows
    if len(rows) == len(counts):
        return taken(features.values, by_code), id.values
    return taken(features.values, by_code[used := np.flatnonzero(counts)]), id.values.gather(used)


def afford_pairs(owner: str, rows: int, advice: str) -> None:
    """Refuse to measure all pairs of so many rows, even if their distances need not be kept."""
    if rows > _MOST_PAIRED_ROWS:
        pairs = rows * (rows - 1) // 2
        size = f"{pairs:,} pairs ({8 * pairs / 2**30:,.0f} GiB of distances)"
        limit = f"it takes up to {_MOST_PAIRED_ROWS:,} rows"
        raise DataError(f"{owner} of {rows:,} rows would need {size}, and {limit}: {advice}")


def by_first_row(labels: np.ndarray) -> np.ndarray:
    """The same clusters, numbered from 0 in order of their first rows."""
    _, firsts, places = np.unique(labels, return_index=True, return_inverse=True)
    return firsts.argsort().argsort()[places]


@part
def totals(
    metric: int, power: float, row: int, columns: int, scales: int, width: int, count: int, out: int
) -> None:
    """As `totals_of`, but squares are not scaled, and are summed in registers."""
    if not sums_squares(metric):
        totals_of(metric, power, row, columns, scales, width, count, out)
    else:
        squared_gaps(row, columns, width, count, out)


@inlined_part
def squared_gaps(row: int, columns: int, width: int, count: int, out: int) -> None:
    """From a row to each of `count`, which are given as `width` runs."""
    whole = count & -_AT_ONCE
    for at in range(0, 8 * whole, 8 * _AT_ONCE):
        a = b = c = d = splat(0.0), splat(0.0)
        for j in range(width):
            value, x = splat(doubles(row)[j]), columns + 8 * j * count + at
            a, b = _add_squares(a, value, x), _add_squares(b, value, x + 64)
            c, d = _add_squares(c, value, x + 128), _add_squares(d, value, x + 192)
        _store_two(out + at, a, b)
        _store_two(out + at + 128, c, d)
    for i in range(whole, count):
        total = 0.0
        for j in range(width):
            gap = doubles(columns)[j * count + i] - doubles(row)[j]
            total = fused(gap, gap, total)
        doubles(out)[i] = total


@inlined_part
def _add_squares(sums: Any, value: Any, address: int) -> Any:
    first, second = load(address) - value, load(address + 32) - value
    return fused(first, first, sums[0]), fused(second, second, sums[1])


@inlined_part
def _store_two(address: int, a: Any, b: Any) -> None:
    store(address, a[0])
    store(address + 32, a[1])
    store(address + 64, b[0])
    store(address + 96, b[1])


@part
def measure(
    metric: int, power: float, scales: int, row: int, blocks: np.ndarray, start: int, out: int
) -> None:
    """The distance from a row to each in the blocks, or at least to those from `start` on."""
    width = blocks.shape[1]
    for block in range(start // BLOCK, len(blocks)):
        columns, own = address_of(blocks) + 8 * BLOCK * width * block, out + 8 * BLOCK * block
        totals(metric, power, row, columns, scales, width, BLOCK, own)
        for i in range(BLOCK):
            doubles(own)[i] = finished(metric, power, doubles(own)[i], width)


@kernel
def distances_from(
    metric: int, power: float, scales: np.ndarray, rows: np.ndarray, blocks: np.ndarray, row: int
) -> np.ndarray:
    out, own = np.empty(len(blocks) * BLOCK), address_of(rows) + 8 * row * rows.shape[1]
    measure(metric, power, address_of(scales), own, blocks, 0, address_of(out))
    return out


@part
def blocks_of(rows: np.ndarray, chosen: np.ndarray, start: int, count: int) -> np.ndarray:
    """Those of `count` rows, whose numbers are in `chosen` from `start`."""
    blocks = np.zeros(((count + BLOCK - 1) // BLOCK, rows.shape[1], BLOCK))
    width = rows.shape[1]
    some = np.empty((BLOCK, width))
    for first in range(0, count, BLOCK):
        real = min(BLOCK, count - first)
        for i in range(real):
            row = address_of(rows) + 8 * width * chosen[start + first + i]
            copy_bytes(address_of(some) + 8 * width * i, row, 8 * width)
        as_columns(address_of(some), width, real, address_of(blocks) + 8 * width * first, BLOCK)
    return blocks


@part
def nearest(
    measures: tuple[int, float, int],
    centres: int,
    k: int,
    columns: int,
    width: int,
    count: int,
    labels: int,
    lowest: int,
) -> None:
    """Each row's first nearest centre or NaN, and its total. `lowest` needs twice the room."""
    metric, power, scales = measures
    found = lowest + 8 * count
    for i in range(count):
        doubles(labels)[i], doubles(lowest)[i] = math.nan, math.inf
    for centre in range(k):
        totals(metric, power, centres + 8 * centre * width, columns, scales, width, count, found)
        for i in range(count):
            total, least, label = doubles(found)[i], doubles(lowest)[i], doubles(labels)[i]
            doubles(labels)[i] = float(centre) if total < least else label
            doubles(lowest)[i] = total if total < least else least
