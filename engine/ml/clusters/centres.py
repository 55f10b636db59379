"""Models whose cluster for a row is its nearest centre."""

from typing import Any, ClassVar

import numpy as np

from ...jit import Callback
from ...memory import address_of, doubles, words
from ..neighbours import heaps
from ..neighbours.distances import SQUARED, finished, is_angle, prepare
from ..predictors import Predictor
from ..roles import Clusterer
from .points import BLOCK, nearest, prepared


def in_order(centres: np.ndarray) -> np.ndarray:
    """By their first feature, then their second, and so on."""
    return np.lexsort(centres.T[::-1])


def listed(names: list[str], centres: np.ndarray) -> list[str]:
    return [
        f"{label}: " + ", ".join(map("{} {:.6g}".format, names, centre))
        for label, centre in enumerate(centres)
    ]


class Centred(Clusterer):
    """Its arrays have `centres`."""

    summary: ClassVar = {"clusters": int, "inertia": float}

    @property
    def measure(self) -> tuple[int, float]:
        """The code of the metric, and its power."""
        return SQUARED, 2.0

    def _nearest(self, gives_distance: bool) -> Predictor:
        scales = self.fitted.arrays["scales"] if "scales" in self.shapes() else np.ones(self.width)
        centres = prepared(self.cluster_centers_, self.measure[0])
        parameters = *self.measure, scales, centres, len(centres), int(gives_distance)
        steps = centres.size // 2 + self.width
        return Predictor(_predict, parameters, steps=steps, block=BLOCK, handles_nulls=True)

    def predictor(self) -> Predictor:
        return self._nearest(False)

    def details(self) -> list[str]:
        return listed(self.column_names, self.cluster_centers_)

    def score(self, X: Any, y: Any = None) -> float:
        """Minus the summed distance to the nearest centre, of the rows that have every feature."""
        return -float(np.nansum(self.outputs("_nearest", X, gives_distance=True)))

    @property
    def cluster_centers_(self) -> np.ndarray:
        """A row for each cluster."""
        return self.fitted.arrays["centres"]

    @property
    def inertia_(self) -> float:
        """What the fit minimised: the sum of the rows' costs from their centres."""
        return float(self.fitted.arrays["inertia"])


@Callback
def _predict(parameters: int, width: int, columns: int, count: int, out: int) -> None:
    given = words(parameters)
    metric, power = given[0], doubles(parameters)[1]
    lowest = np.empty(2 * count)
    room = np.empty((count + 1 + heaps.ENTRY) * width if is_angle(metric) else 0)
    for row in range(count if is_angle(metric) else 0):
        own = address_of(room) + 8 * count * width
        for j in range(width):
            doubles(own)[j] = doubles(columns)[j * count + row]
        prepare(metric, own, width, own + 8 * width)
        for j in range(width):
            room[j * count + row] = doubles(own)[j]
    rows, measures = address_of(room) if is_angle(metric) else columns, (metric, power, given[2])
    nearest(measures, given[3], given[4], rows, width, count, out, address_of(lowest))
    # Naming `room` here keeps numba from freeing it before the search.
    for row in range(count if given[5] and len(room) >= 0 else 0):
        doubles(out)[row] = 0 * doubles(out)[row] + finished(metric, power, lowest[row], width)
