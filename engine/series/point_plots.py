"""Text plots of points and of matrices."""

from typing import Any

import numpy as np
import polars as pl

from ..arrays import Groups
from ..column_functions import ColumnFunction, column_function
from ..features import Features
from ..labels import Labels
from ..series_functions import series_function
from ..text import printable
from .binning import cells_of
from .canvas import HEAT_RAMP, POINT_RAMP, Cells, as_groups, finite_rows, framed, nice_axis, shaded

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
    return as_groups([_plot(np.arange(len(m)), m, None, width, height) or "" for m in members])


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


def _plot(
    x: np.ndarray,
    y: np.ndarray,
    z: np.ndarray | None,
    width: int,
    height: int,
    is_sum: bool = False,
) -> str | None:
    x, y, *zs = finite_rows(x, y) if z is None else finite_rows(x, y, z)
    if not len(x):
        return None
    axis = nice_axis(y.min(), y.max(), height)
    cells = cells_of(y, height, axis.ends) * width + cells_of(x, width)
    grid = shaded(cells, zs[0] if zs else None, (height, width), POINT_RAMP, is_sum)
    return framed(axis.labels[::-1], grid[::-1])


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
    keep = (row.codes >= 0) & (column.codes >= 0) & np.isfinite(value)
    if not keep.any():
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
        lines, labels = cells_of(row.codes[keep], height, axis.ends), axis.labels
    else:
        lines, labels = row.codes[keep], [""] * height
        for name, line in zip(_names(row.values), down.searchsorted(range(rows)), strict=True):
            labels[line] = name
    cells = lines * shape[1] + cells_of(column.codes[keep], shape[1], (0, columns - 1))
    return framed(labels, shaded(cells, value[keep], shape, HEAT_RAMP)[np.ix_(down, across)])


def _names(values: pl.Series) -> list[str]:
    return [printable(str(value)).replace("\n", "\\n") for value in values]
