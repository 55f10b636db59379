"""The matrix profile, and its two ends: the windows that repeat, and those that stand alone."""

import math

import numpy as np

from ...arrays import offsets_of
from ...places import Found, Keyed, place_function, window_fields
from .diagonals import nearest
from .picking import EXCLUDED, best_windows
from .windows import Count, Exclusion, Length

_FIELDS = {**window_fields(), "distance": float, **window_fields("nearest_")}
_UNDEFINED = "the series does not hold two windows that are free of NULLs and far enough apart"


@place_function(_FIELDS, _UNDEFINED, is_quadratic=True)
def matrix_profile(x: Keyed, *, length: Length, exclusion: Exclusion | None = None) -> Found:
    """For each window of `length` rows, the other window that is most like it, and their distance.

    The distance is as in `similar_windows`. The two start more than `exclusion` rows apart, which
    is by default a quarter of the length, as in stumpy. A window that holds a NULL has no
    neighbour. The time grows with the square of the rows, of which a series can have 4,000,000.

    Example:
        SELECT unnest(matrix_profile(close, length := 20 ORDER BY date), recursive := true)
        FROM daily WHERE sym = 'KO'
    """
    exclusion = math.ceil(length / 4) if exclusion is None else exclusion
    distances, neighbours = nearest("matrix_profile", x, length, exclusion)
    is_defined = np.diff(offsets_of(neighbours >= 0)[x.offsets]) > 0
    counts = is_defined * (np.diff(x.offsets) - length + 1)
    offsets = offsets_of(counts)
    starts = np.repeat(x.offsets[:-1] - offsets[:-1], counts) + np.arange(offsets[-1])
    return _pairs(x, length, offsets, starts, neighbours[starts], distances[starts])


@place_function(_FIELDS, _UNDEFINED, is_quadratic=True)
def motifs(x: Keyed, *, length: Length, k: Count = 3, exclusion: Exclusion | None = None) -> Found:
    """The `k` pairs of windows that are most alike, nearest first.

    They are the lowest points of `matrix_profile`, with the earlier window of each pair first. No
    two of all their windows start within `exclusion` rows. By default they do not overlap.

    Example:
        SELECT sym, unnest(motifs(close, length := 20 ORDER BY date), recursive := true)
        FROM daily GROUP BY sym
    """
    exclusion = length - 1 if exclusion is None else exclusion
    distances, neighbours = nearest("motifs", x, length, exclusion)
    scores = np.where(neighbours < 0, EXCLUDED, -distances)
    starts, offsets = best_windows(x, scores, k, exclusion, partners=neighbours)
    earlier, later = np.sort([starts, neighbours[starts]], axis=0)
    return _pairs(x, length, offsets, earlier, later, distances[starts])


@place_function(_FIELDS, _UNDEFINED, is_quadratic=True)
def anomalies(
    x: Keyed, *, length: Length, k: Count = 3, exclusion: Exclusion | None = None
) -> Found:
    """The `k` windows that are least like any other (discords), farthest first.

    They are the highest points of `matrix_profile`, so it is their shape that is rare, not their
    level or size. None starts within `exclusion` rows of another or of its own nearest window. By
    default they do not overlap.

    Example:
        SELECT sym, unnest(anomalies(close, length := 20 ORDER BY date), recursive := true)
        FROM daily GROUP BY sym
    """
    exclusion = length - 1 if exclusion is None else exclusion
    distances, neighbours = nearest("anomalies", x, length, exclusion)
    starts, offsets = best_windows(x, np.where(neighbours < 0, EXCLUDED, distances), k, exclusion)
    return _pairs(x, length, offsets, starts, neighbours[starts], distances[starts])


def _pairs(
    x: Keyed,
    length: int,
    offsets: np.ndarray,
    starts: np.ndarray,
    others: np.ndarray,
    distances: np.ndarray,
) -> Found:
    columns = x.windows(starts, length) | x.windows(others, length, "nearest_")
    return Found(x, np.diff(offsets) > 0, offsets, columns | {"distance": distances})
