"""Text plots of points and of matrices."""

from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl

from ..arrays import Groups
from ..column_functions import ColumnFunction, column_function
from ..features import Features
from ..labels import Labels
from ..series_functions import series_function
from ..text import one_line
from .binning import Ruler
from .canvas import HEAT_RAMP, POINT_RAMP, Cells, as_groups, framed, nice_axis, shaded
from .counting import Ends, bounds_of, tallied, units_of

_NO_POINTS = "there is no point without a NULL or an infinity"
_WIDEST_HEAT_MAP, _TALLEST_HEAT_MAP, _MOST_ROWS_NOT_HALVED = 100, 50, 20


@series_function(str)
def plot_line(y: Groups, *, width: Cells = 19, height: Cells = 10) -> Groups:
    """A text plot of a series against its row number, as `plot_scatter` draws it.

    Every value marks its cell, so no spike is lost.

    Example:
        SELECT sym, plot_line(close, width := 60 ORDER BY date) FROM daily GROUP BY sym
    """
    members = map(y.member, range(y.size))
    return as_groups([_line(m, width, height) for m in members])


@column_function(str, _NO_POINTS)
def plot_scatter(
    x: np.ndarray,
    y: np.ndarray,
    z: np.ndarray | None = None,
    *,
    width: Cells = 19,
    height: Cells = 10,
) -> str | None:
    """A text plot of points, whose mean `z` in each cell is shaded by `.-:=+x#%@`.

    The cells span `x` from its lowest to its highest, and `y` from the first label to the last.
    A point with a NULL or an infinity is left out.

    Example:
        SELECT plot_scatter(open, close, volume) FROM daily WHERE sym = 'KO'
    """
    return _plot(x, y, z, width, height)


@column_function(str, _NO_POINTS)
def plot_density(
    x: np.ndarray,
    y: np.ndarray,
    z: np.ndarray | None = None,
    *,
    width: Cells = 19,
    height: Cells = 10,
) -> str | None:
    """Like `plot_scatter`, but a cell's shade is its number of points, or the sum of their `z`.

    Example:
        SELECT plot_density(volume, close / open - 1, width := 40) FROM daily
    """
    return _plot(x, y, z, width, height, is_sum=True)


def _line(y: np.ndarray, width: int, height: int) -> str:
    points, [ends] = bounds_of(y)
    if not points:
        return ""
    first, last = (0, len(y) - 1) if points == len(y) else np.isfinite(y).nonzero()[0][[0, -1]]
    across = Ruler(float(first), float(last), width)

    def columns(rows: slice) -> np.ndarray:
        return across.cells_of(np.arange(rows.start, rows.stop, dtype=np.float64))

    return _drawn(columns, y, ends, (height, width))


def _plot(
    x: np.ndarray,
    y: np.ndarray,
    z: np.ndarray | None,
    width: int,
    height: int,
    is_sum: bool = False,
) -> str | None:
    points, ends = bounds_of(x, y) if z is None else bounds_of(x, y, z)
    if not points:
        return None
    across = Ruler(*ends[0], width)
    shades = () if z is None else (z, units_of(ends[2], points, is_sum))
    return _drawn(
        lambda rows: across.cells_of(x[rows]), y, ends[1], (height, width), shades, is_sum
    )


def _drawn(
    columns: Callable[[slice], np.ndarray],
    y: np.ndarray,
    ends: Ends,
    shape: tuple[int, int],
    shades: tuple[Any, ...] = (),
    is_sum: bool = False,
) -> str:
    """`columns` gives the column of each of some rows, and `shades` are a `z` and its units."""
    height, width = shape
    axis = nice_axis(*ends, height)
    up = Ruler(*axis.ends, height)
    tallies = tallied(
        lambda rows: up.cells_of(y[rows], width, columns(rows)), len(y), height * width, *shades
    )
    return framed(axis.labels[::-1], shaded(tallies, POINT_RAMP, is_sum).reshape(shape)[::-1])


class _HeatMap(ColumnFunction):
    """In Python it also takes the matrix itself."""

    def __init__(self, compute: Any) -> None:
        super().__init__(compute, str, _NO_POINTS)

    def __call__(self, *columns: Any, **named: Any) -> Any:
        if len(columns) == 1 and not named.keys() & set(self.arguments):
            matrix = Features.of(columns[0]).numbers(self.name)
            columns = *np.indices(matrix.shape).reshape(2, -1), matrix.ravel()
        return super().__call__(*columns, **named)


@_HeatMap
def plot_heatmap(
    row: Labels,
    column: Labels,
    value: np.ndarray,
    *,
    width: Cells | None = None,
    height: Cells | None = None,
) -> str | None:
    """A matrix as text, whose mean `value` in each cell is shaded from a blank to `@`.

    Its rows run down and its columns across, in ascending order of `row` and `column`, which can be
    of any plain type. In Python, the one argument can be the matrix.

    By default a column takes a character, up to 100. A row takes a line, with its name. But more
    than 20 rows that are numbers take half as many lines, which keeps an image's shape, and no map
    takes more than 50. Where rows share lines, the axis counts them from 0.

    Example:
        SELECT plot_heatmap(sym, date_trunc('month', date), close / open - 1) FROM daily
    """
    if min(row.codes.min(), column.codes.min()) < 0:
        value = np.where((row.codes < 0) | (column.codes < 0), np.nan, value)
    points, [ends] = bounds_of(value)
    if not points:
        return None
    rows, columns = len(row.values), len(column.values)
    is_image = row.values.dtype.is_numeric() and rows > _MOST_ROWS_NOT_HALVED
    width = width or min(columns, _WIDEST_HEAT_MAP)
    height = height or min(-(-rows // 2) if is_image else rows, _TALLEST_HEAT_MAP)
    # A matrix that is smaller than its picture is drawn at its own size, and then stretched.
    shape = min(height, rows), min(width, columns)
    down, across = (np.arange(n) * own // n for n, own in zip((height, width), shape, strict=True))
    if height < rows:
        axis = nice_axis(0, rows - 1, height)
        lines, labels = Ruler(*axis.ends, height).cells_of(np.arange(float(rows))), axis.labels
    else:
        lines, labels = np.arange(rows, dtype=np.int32), [""] * height
        for name, line in zip(_names(row.values), down.searchsorted(range(rows)), strict=True):
            labels[line] = name
    starts, places = (
        lines * shape[1],
        Ruler(0, columns - 1, shape[1]).cells_of(np.arange(float(columns))),
    )
    tallies = tallied(
        lambda some: starts.take(row.codes[some]) + places.take(column.codes[some]),
        len(value),
        shape[0] * shape[1],
        value,
        units_of(ends, points, False),
    )
    return framed(labels, shaded(tallies, HEAT_RAMP).reshape(shape)[down][:, across])


def _names(values: pl.Series) -> list[str]:
    return list(map(one_line, values))
