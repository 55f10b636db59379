"""What every chart needs of matplotlib: its axes, an axis of time, and text that stays text."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from ..engine.arrays import DAY, tick_length
from ..engine.errors import NotFoundError
from ..engine.text import printable
from .extras import install_hint

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_IN_A_LEGEND = 20


def pyplot() -> Any:
    try:
        import matplotlib.pyplot
    except ImportError:
        raise NotFoundError(f"charts need {install_hint('plot')}") from None
    return matplotlib.pyplot


def axes(given: "Axes | None", title: str, x: str, y: str) -> "Axes":
    ax = given or pyplot().subplots(figsize=(10, 4), layout="constrained")[1]
    ax.set_title(printable(title), parse_math=False)
    ax.set_xlabel(printable(x), parse_math=False)
    ax.set_ylabel(printable(y), parse_math=False)
    ax.set_axisbelow(True)
    ax.grid(alpha=0.3)
    return ax


def pixels_across(given: "Axes | None") -> int:
    """Twice those of the axes, for screens and files that are finer than the figure."""
    return 2 * max(round(given.bbox.width if given else 10 * pyplot().rcParams["figure.dpi"]), 1)


def colours(count: int) -> list[Any]:
    """The usual cycle would repeat within a legend."""
    many = pyplot().colormaps["tab20"].colors
    return [[*many[::2], *many[1::2]][i % len(many)] if count > 10 else None for i in range(count)]


def legend(ax: "Axes", handles: Sequence[Any], names: Sequence[str]) -> None:
    if len(handles) <= _MOST_IN_A_LEGEND:
        place = {"loc": "upper left", "bbox_to_anchor": (1, 1), "ncols": 1 + (len(handles) > 15)}
        shown = ax.legend(handles, list(map(printable, names)), frameon=False, **place)
        for text in shown.get_texts():
            text.set_parse_math(False)


def positions(times: pl.Series) -> np.ndarray:
    """In the units of an axis that `time_axis` has set up."""
    from matplotlib.dates import date2num

    if times.dtype == pl.Duration:
        return times.to_numpy() / np.timedelta64(1, "s")
    if times.dtype == pl.Time:
        times = times.to_physical().cast(pl.Datetime("ns"))
    return (
        times.to_numpy().astype(float) if times.dtype.is_integer() else date2num(times.to_numpy())
    )


def length_along(ticks: int, dtype: pl.DataType) -> float:
    """In the same units."""
    unit = 1 if dtype.is_integer() else 10**9 if dtype == pl.Duration else DAY
    return ticks * tick_length(dtype) / unit


def time_axis(ax: "Axes", dtype: pl.DataType) -> None:
    from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

    if dtype == pl.Duration:
        ax.set_xlabel(f"{ax.get_xlabel()}, in seconds", parse_math=False)
    elif dtype.is_temporal():
        zone = getattr(dtype, "time_zone", None) or "UTC"
        # More labels overlap in a subplot, and with fewer, some spans have no step that fits.
        locator = AutoDateLocator(tz=zone, minticks=3, maxticks=8)
        ax.xaxis_date(zone)
        ax.xaxis.set_major_locator(locator)
        ax.xaxis.set_major_formatter(
            ConciseDateFormatter(locator, zone, show_offset=dtype != pl.Time)
        )
