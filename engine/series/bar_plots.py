"""Text plots with a bar on each line."""

import math
from collections.abc import Sequence

import numpy as np

from ..column_functions import column_function
from .binning import Ruler, edges_of
from .canvas import Cells
from .counting import bounds_of, tallied

_EIGHTHS = " ▏▎▍▌▋▊▉"


@column_function(str, "there is no finite value")
def plot_histogram(x: np.ndarray, *, bins: Cells = 10, width: Cells = 40) -> str | None:
    """A text histogram: for each of `bins` equal ranges, its ends, its count and a bar.

    A range holds its lower end, and the last holds both. The longest bar takes `width` characters,
    and a count of one always shows. NULLs and infinities are left out.

    Example:
        SELECT plot_histogram(close / open - 1, bins := 15) FROM daily
    """
    points, [(low, high)] = bounds_of(x)
    if not points:
        return None
    bins = bins if low < high else 1
    ruler = Ruler(low, high, bins)
    counts = tallied(lambda rows: ruler.cells_of(x[rows]), len(x), bins)[:, 0].tolist()
    edges, most = _aligned(_edges(low, high, bins)), max(counts)
    lines = zip(edges, edges[1:], _aligned([f"{n:,}" for n in counts]), counts, strict=False)
    return "\n".join(
        f"{start} to {end}  {shown} {_bar(-(-8 * width * count // most))}".rstrip()
        for start, end, shown, count in lines
    )


def _edges(low: float, high: float, bins: int) -> list[str]:
    """With the digits that it takes to tell one from the next, and one more."""
    edges = edges_of(low, high, bins)
    if not (step := high / bins - low / bins):
        return [f"{edge:.15g}" for edge in edges]
    largest = max(-low, high)
    places = 1 - math.floor(math.log10(min(step, largest)))
    if places > 12 or largest >= 1e15:
        digits = min(max(places + math.floor(math.log10(largest)), 1), 16)
        return [f"{edge:z.{digits}e}" for edge in edges]
    return [f"{edge:z.{max(places, 0)}f}" for edge in edges]


def _aligned(texts: Sequence[str]) -> list[str]:
    width = max(map(len, texts))
    return [text.rjust(width) for text in texts]


def _bar(eighths: int) -> str:
    return "█" * (eighths // 8) + _EIGHTHS[eighths % 8]
