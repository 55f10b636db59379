"""`Table.plot`: charts by matplotlib, of rows that the engine has first reduced."""

import copy
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from ..engine import ml, series
from ..engine.arrays import as_numbers
from ..engine.errors import DataError, OptionError, suggest
from ..partitions.schema import Column
from . import canvases
from .excerpts import Every, Excerpt

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from .table import KeysGiven

_MOST_LINES, _USUAL_CANDLES, _MOST_CANDLES = 1_000, 150, 10_000
_RISE, _FALL = "#1a9876", "#d1403a"


class Charts:
    """Each takes the rows that `Table.read` would give, and draws on `ax` or on a new figure.

    `column` is by default the obvious one, such as close or price. NULLs, NaNs and infinities are
    not drawn, but keep their places in a correlogram and a fit.
    """

    def __init__(
        self, excerpt: Callable[[Any, Any, Any], Excerpt], read: Callable[..., pl.DataFrame]
    ) -> None:
        canvases.pyplot()
        self._excerpt, self._read = excerpt, read

    def line(
        self,
        column: str | None = None,
        *,
        keys: "KeysGiven" = None,
        start: Any = None,
        end: Any = None,
        ax: "Axes | None" = None,
    ) -> "Axes":
        """A line for each key, through the first, lowest, highest and last value in each pixel."""
        excerpt = self._excerpt(keys, start, end)
        values = excerpt.column(column)
        if len(excerpt.keys) > _MOST_LINES:
            raise OptionError(f"{len(excerpt.keys):,} lines are too many: choose some with keys=")
        by_key = _some(excerpt.bars([values], excerpt.even_length(canvases.pixels_across(ax))))
        ax, lines = _over_time(ax, excerpt, values.name), []
        for bars, colour in zip(by_key.values(), canvases.colours(len(by_key)), strict=True):
            x, y = _through_extremes(bars)
            lines += ax.plot(x, y, linewidth=0.9, color=colour, marker="." if len(x) == 1 else "")
        if len(excerpt.keys) > 1:
            canvases.legend(ax, lines, list(map(_name, by_key)))
        return ax

    def candlestick(
        self,
        column: str | None = None,
        *,
        keys: "KeysGiven" = None,
        start: Any = None,
        end: Any = None,
        every: Every = None,
        ax: "Axes | None" = None,
    ) -> "Axes":
        """One key's bars, of the table's open, high, low and close if it has them.

        `every` is their length, such as "5 minutes". By default there are at most about 150.
        """
        excerpt = self._of_one_key(keys, start, end)
        columns = (column is None and excerpt.prices()) or [excerpt.column(column)]
        length = excerpt.round_length(_USUAL_CANDLES, every)
        if min((excerpt.last - excerpt.first) // length, *excerpt.rows.values()) > _MOST_CANDLES:
            raise OptionError(f"that is over {_MOST_CANDLES:,} candles: lengthen every")
        (bars,) = _some(excerpt.bars(columns, length)).values()
        what = columns[0].name if len(columns) == 1 else "price"
        ax = _over_time(ax, excerpt, what, f", bars of {excerpt.in_words(length)}")
        width = canvases.length_along(length, excerpt.time.dtype)
        # A date stands for its whole day.
        is_daily = excerpt.time.dtype == pl.Date and length == 1
        x = canvases.positions(bars["start"]) + (0 if is_daily else width / 2)
        opens, highs, lows, closes = bars.select("open", "high", "low", "close").to_numpy().T
        colours = np.where(closes >= opens, _RISE, _FALL).tolist()
        ax.vlines(x, lows, highs, colors=colours, linewidth=0.8)
        ax.use_sticky_edges = False
        ax.bar(x, closes - opens, 0.7 * width, opens, color=colours, edgecolor=colours, lw=0.6)
        return ax

    def correlogram(
        self,
        column: str | None = None,
        *,
        keys: "KeysGiven" = None,
        start: Any = None,
        end: Any = None,
        every: Every = None,
        returns: bool = False,
        partial: bool = False,
        lags: int | None = None,
        level: float = 0.95,
        ax: "Axes | None" = None,
    ) -> "Axes":
        """One key's autocorrelation or partial autocorrelation, and the band that noise stays in.

        `returns` takes log returns in place of the values. Ticks become bars, as in `explore`.
        """
        excerpt = self._of_one_key(keys, start, end)
        values = excerpt.column(column)
        _, x, length = self._series(excerpt, values, start, end, every)
        if returns and (x <= 0).any():
            raise DataError(f"{values.name!r} has no returns: not all its values are positive")
        x = np.diff(np.log(x)) if returns else x
        bands = (series.pacf_bands if partial else series.acf_bands)(x, lags=lags, level=level)
        if bands.height < 2:
            raise OptionError("a correlogram needs lags of 1 or more, and two values for each")
        lag, found, _, upper = bands[1:].to_numpy().T
        step = f"bars of {excerpt.in_words(length)}" if length else "rows"
        title = f"{_title(excerpt)}, {'returns of ' * returns}{values.name}"
        ax = canvases.axes(ax, title, f"lag, in {step}", f"{'partial ' * partial}autocorrelation")
        edges, band = (lag[:, None] + [-0.5, 0.5]).ravel(), np.repeat(upper - found, 2)
        ax.fill_between(edges, -band, band, alpha=0.2, linewidth=0)
        ax.stem(lag, found, basefmt="k-")[2].set_linewidth(0.6)
        ax.locator_params(axis="x", integer=True)
        return ax

    def forecast(
        self,
        column: str | None = None,
        *,
        keys: "KeysGiven" = None,
        start: Any = None,
        end: Any = None,
        every: Every = None,
        horizon: int = 20,
        model: Any = None,
        level: float = 0.95,
        ax: "Axes | None" = None,
    ) -> "Axes":
        """One key's latest values, and their next `horizon` with the prediction interval.

        A copy of `model`, by default `ml.ARIMA()`, is fitted to all the rows. Ticks become bars,
        as in `explore`.
        """
        model = ml.ARIMA() if model is None else copy.copy(model)
        # GARCH forecasts the volatility, which is not on the scale of the values.
        if isinstance(model, type) or not hasattr(model, "forecast") or model.kind == "garch":
            raise OptionError(f"model must forecast values, as ml.ARIMA() does, unlike {model!r}")
        excerpt = self._of_one_key(keys, start, end)
        values = excerpt.column(column)
        times, y, _ = self._series(excerpt, values, start, end, every)
        ahead = model.fit(y).forecast(horizon, level=level)
        recent = max(100, 5 * horizon)
        times, y = times[-recent:], y[-recent:]
        x, later = canvases.positions(times), canvases.positions(_next_times(times, horizon))
        ax = _over_time(ax, excerpt, values.name)
        (past,) = ax.plot(x[~np.isnan(y)], y[~np.isnan(y)], linewidth=1)
        (future,) = ax.plot(later, ahead["value"], "--", marker="." if horizon == 1 else "")
        band = ax.fill_between(
            later, ahead["lower"], ahead["upper"], color=future.get_color(), alpha=0.2
        )
        names = [values.name, f"{model.kind} forecast", f"{100 * level:g}% interval"]
        canvases.legend(ax, [past, future, band], names)
        return ax

    def _of_one_key(self, keys: Any, start: Any, end: Any) -> Excerpt:
        excerpt = self._excerpt(keys, start, end)
        if len(_some(excerpt.rows)) > 1:
            hint = suggest("", map(_name, excerpt.keys))
            raise OptionError(f"this chart shows one key: name it with keys=. {hint}")
        return excerpt

    def _series(
        self, excerpt: Excerpt, column: Column, start: Any, end: Any, every: Every
    ) -> tuple[pl.Series, np.ndarray, int | None]:
        """The times and values of one key's rows or bars, and the length of the bars."""
        if length := excerpt.step(every):
            (bars,) = _some(excerpt.bars([column], length)).values()
            return bars["start"], bars["close"].to_numpy(), length
        keys, time = excerpt.keys if excerpt.schema.key else None, excerpt.time.name
        rows = self._read(keys=keys, start=start, end=end, columns=[time, column.name])
        values = as_numbers(rows[column.name], column.name)
        present = _some(np.flatnonzero(is_finite := np.isfinite(values)))
        span = slice(present[0], present[-1] + 1)
        return rows[time][span], np.where(is_finite, values, np.nan)[span], None


def _some(found: Any) -> Any:
    if not len(found):
        raise DataError("there is nothing to draw: no row with those keys and times has a value")
    return found


def _name(key: Any) -> str:
    return "NULL" if key is None else str(key)


def _title(excerpt: Excerpt) -> str:
    has_one = excerpt.schema.key and len(excerpt.keys) == 1
    return _name(excerpt.keys[0]) if has_one else excerpt.schema.name


def _over_time(ax: "Axes | None", excerpt: Excerpt, what: str, more: str = "") -> "Axes":
    ax = canvases.axes(ax, _title(excerpt) + more, excerpt.time.name, what)
    canvases.time_axis(ax, excerpt.time.dtype)
    return ax


def _through_extremes(bars: pl.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Points whose line covers the same pixels as that of every row would."""
    first, last = canvases.positions(bars["first"]), canvases.positions(bars["last"])
    x = np.column_stack([first, first, last, last])
    y = bars.select("open", "low", "high", "close").to_numpy()
    is_new = np.ones(y.shape, np.bool_)
    is_new[:, 1:] = (bars["rows"].to_numpy() > 1)[:, None]
    is_new[:, 1:3] &= (y[:, 1:3] != y[:, :1]) & (y[:, 1:3] != y[:, 3:])
    return x[is_new], y[is_new]


def _next_times(times: pl.Series, count: int) -> pl.Series:
    """They go on at the usual pace, and daily ones skip weekends if those so far have."""
    ticks, steps = times.to_physical().cast(pl.Int64).to_numpy(), np.arange(1, count + 1)
    gaps = np.diff(np.unique(ticks))
    gap = int(np.sort(gaps)[(len(gaps) - 1) // 2]) if len(gaps) else 1
    if (
        times.dtype == pl.Date
        and gap == 1
        and len(gaps) > 4
        and np.is_busday(times.to_numpy()).all()
    ):
        return pl.Series(np.busday_offset(times[-1], steps))
    later = pl.Series(ticks[-1] + gap * steps)
    if times.dtype.is_integer():
        return later
    return later.cast(pl.Datetime("ns") if times.dtype == pl.Time else times.dtype)
