"""Fuzzy c-means, whose two steps have the form of EM's."""

from typing import Annotated, ClassVar

import numpy as np

from ...options import Between, NonNegative
from ..clusters.runs import Pieces
from ..estimator import Arrays
from ..passes import Rows
from .em import SoftClusterer
from .passes import Moments, about
from .scoring import FUZZY


class FuzzyCMeans(SoftClusterer, kind="fuzzy_cmeans"):
    """`k` overlapping clusters. `predict_proba` gives a row's membership of each.

    It minimises the `objective`: each squared distance to a centre, times that membership to the
    power `fuzziness`. A run stops when that falls by less than the share `tolerance`. Other options
    are as in `fit_gaussian_mixture`.

    Example:
        WITH m AS (SELECT fit_fuzzy_cmeans(struct_pack(open, close), k := 3) AS model FROM daily)
        SELECT sym, date, predict_proba(model, d) FROM daily d, m
    """

    tolerance: NonNegative = 1e-7
    fuzziness: Annotated[float, Between(1.01, 20)] = 2.0

    summary: ClassVar = {"clusters": int, "objective": float}
    value: ClassVar = "objective", -1

    @property
    def family(self) -> int:
        return FUZZY

    @property
    def detail(self) -> float:
        return self.fuzziness

    def least_gain(self, values: np.ndarray, whole: Moments) -> np.ndarray:
        return self.tolerance * np.abs(values)

    def first_fit(self, rows: Rows, pieces: Pieces, centres: np.ndarray, whole: Moments) -> Arrays:
        return about(centres, FUZZY) | {"means": centres}

    def maximised(self, moments: Moments, whole: Moments) -> Arrays:
        return {"origins": moments.means, "means": moments.means}

    @property
    def cluster_centers_(self) -> np.ndarray:
        """A row for each cluster."""
        return self.means_

    @property
    def objective_(self) -> float:
        """The objective's value at the end of the fit."""
        return float(self.fitted.arrays["objective"])
