"""Mixtures for rows of counts."""

from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np

from ...arrays import read_only
from ...errors import DataError, OptionError
from ...options import Between, NonNegative
from ..clusters.runs import Pieces
from ..estimator import Arrays
from ..passes import Rows
from ..training import Training
from .em import FiniteMixture
from .passes import Moments
from .scoring import COUNTS

# No chance is less, so that a row unlike any in the fit still has a likeliest component.
_LEAST = 1e-15
# Drawn starts lean this far towards all rows, since EM never leaves a chance of zero.
_BLEND = 0.1


class _Counts(FiniteMixture):
    smoothing: NonNegative = 0.0

    @property
    def family(self) -> int:
        return COUNTS

    def chances_of(self, counts: np.ndarray, rows: Any, smoothing: float) -> np.ndarray:
        """From the summed counts of that many rows."""
        raise NotImplementedError

    def scored(self, chances: np.ndarray) -> tuple[np.ndarray, Any, np.ndarray]:
        """The factors, the constants, and the logarithms of the chances of all outcomes."""
        raise NotImplementedError

    def check_options(self) -> None:
        super().check_options()
        if not isinstance(self.start, str) and any(not 0 <= x <= 1 for c in self.start for x in c):
            raise OptionError(f"{self.declaration.name}: start must hold chances, from 0 to 1")

    def learn(self, rows: Any) -> Sequence[Arrays | None]:
        if (lowest := rows.features.min()) < 0:
            problem = f"Negative values in data, such as {lowest:g}, cannot be counts"
            raise DataError(f"{self.declaration.name}: {problem}")
        if (highest := rows.features.max()) > self.detail > 0:
            problem = f"a count of {highest:g} is above trials, which is {self.detail:g}"
            raise DataError(f"{self.declaration.name}: {problem}")
        return super().learn(rows)

    def rows_for_start(self, rows: Training) -> Training:
        return rows._replace(features=read_only(self.chances_of(rows.features, 1, 0)))

    def first_fit(self, rows: Rows, pieces: Pieces, centres: np.ndarray, whole: Moments) -> Arrays:
        if isinstance(self.start, str):
            centres = centres + _BLEND * (self.chances_of(whole.means, 1, 0) - centres)
        chances = self.chances_of(centres * (self.detail or 1), 1, 0)
        return self._fit(chances, np.ones(centres.shape[:2]), whole)

    def maximised(self, moments: Moments, whole: Moments) -> Arrays:
        sizes = moments.sizes[..., None]
        chances = self.chances_of(moments.means * sizes, sizes, self.smoothing)
        return self._fit(chances, moments.sizes, whole)

    def _fit(self, chances: np.ndarray, sizes: np.ndarray, whole: Moments) -> Arrays:
        factors, constants, logarithms = self.scored(chances)
        weights = self.mixing_weights(sizes)
        return {
            "origins": np.zeros(chances.shape),
            "factors": factors,
            "constants": constants + np.log(weights),
            "means": chances,
            "weights": weights,
            "bonus": whole.values + self.smoothing * logarithms.sum(axis=(1, 2)),
        }

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = True
        return tags


def _log(chances: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(chances, _LEAST))


class MultinomialMixture(_Counts, kind="multinomial_mixture"):
    """As `fit_gaussian_mixture`, for rows that count outcomes, such as the words of a text.

    A component's means are the chances of the outcomes, and so are those of a listed `start`.
    `smoothing` is added to each count of each component, and its prior to the `log_likelihood`.

    Example:
        SELECT describe_model(fit_multinomial_mixture([volume % 7, volume % 5, volume % 3]))
        FROM daily WHERE sym = 'KO'
    """

    def chances_of(self, counts: np.ndarray, rows: Any, smoothing: float) -> np.ndarray:
        counts = counts + smoothing
        totals = np.einsum("...j->...", counts)[..., None]  # `sum` is slow along short rows
        if not totals.all():
            counts, totals = counts + (totals == 0), totals + (totals == 0) * counts.shape[-1]
        return np.divide(counts, totals, out=counts)

    def scored(self, chances: np.ndarray) -> tuple[np.ndarray, Any, np.ndarray]:
        return (logarithms := _log(chances)), 0, logarithms


class BinomialMixture(_Counts, kind="binomial_mixture"):
    """As `fit_multinomial_mixture`, for features that each count the successes of `trials` tries.

    With one trial, they are flags. If rows differ in their trials, give the successes and the
    failures to `fit_multinomial_mixture`.

    Example:
        SELECT describe_model(fit_binomial_mixture([rises], trials := 20))
        FROM (SELECT count_if(close > open) AS rises FROM daily GROUP BY date)
    """

    trials: Annotated[int, Between(1, 10**12)] = 1

    @property
    def detail(self) -> float:
        return self.trials

    def chances_of(self, counts: np.ndarray, rows: Any, smoothing: float) -> np.ndarray:
        tries = np.maximum(rows * float(self.trials) + 2 * smoothing, 1e-300)
        chances = counts + smoothing
        return np.minimum(np.divide(chances, tries, out=chances), 1, out=chances)

    def scored(self, chances: np.ndarray) -> tuple[np.ndarray, Any, np.ndarray]:
        hits, misses = _log(chances), _log(1 - chances)
        return hits - misses, self.trials * misses.sum(axis=2), hits + misses
