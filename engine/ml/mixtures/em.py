"""The EM loop, and what all of its models share."""

import math
from collections.abc import Sequence
from itertools import count
from typing import Annotated, Any, ClassVar, Literal

import numpy as np

from ...errors import OptionError
from ...limits import afford
from ...options import Between, NonNegative, Positive, Seed
from ..clusters import rules
from ..clusters.centres import in_order, listed
from ..clusters.kmeans import Iterations, Restarts
from ..clusters.lloyd import Stops, lloyd
from ..clusters.parted import AnySpace, space_for
from ..clusters.runs import Batch, Pieces, best_runs
from ..clusters.starts import Centres, check_start, first_centres
from ..estimator import Arrays, Shape
from ..methods import row_method
from ..passes import Rows
from ..predictors import Predictor
from ..roles import Clusterer
from . import passes, scoring
from .blocks import BLOCK
from .passes import Moments

_KMEANS_ROUNDS = 30


class SoftClusterer(Clusterer):
    """A subclass supplies its `family`, `first_fit` and `maximised`.

    Those give arrays with a first axis of runs and a second of components: the three that `passes`
    takes, `means`, and any others. They may add `bonus`, by which a prior raises each run's value.
    """

    k: Annotated[int, Between(1, 10_000)] = 2
    iterations: Iterations = 200
    restarts: Restarts = 3
    start: Literal["kmeans", "random"] | Centres = "kmeans"
    tolerance: NonNegative = 1e-4
    seed: Seed = 0

    takes_weights: ClassVar = True
    # The name of the last value among the arrays, and its sign.
    value: ClassVar[tuple[str, int]]

    @property
    def family(self) -> int:
        raise NotImplementedError

    @property
    def detail(self) -> float:
        return 0.0

    def first_fit(self, rows: Rows, pieces: Pieces, centres: np.ndarray, whole: Moments) -> Arrays:
        """`whole` is of all the rows of each run, as one component."""
        raise NotImplementedError

    def maximised(self, moments: Moments, whole: Moments) -> Arrays:
        """The M step. It need only improve on the fit that gave the moments."""
        raise NotImplementedError

    def check_options(self) -> None:
        check_start(self.declaration.name, self.start, self.k)

    @property
    def takes_passes(self) -> bool:
        return self.family != scoring.COUNTS

    def rows_for_start(self, rows: Any) -> Rows:
        return rows

    def with_units(self, space: AnySpace, whole: Moments) -> Moments:
        return whole

    def least_gain(self, values: np.ndarray, whole: Moments) -> np.ndarray:
        return self.tolerance * whole.sizes[:, 0]

    def order_of(self, fit: Arrays) -> np.ndarray:
        return in_order(fit["means"]) if isinstance(self.start, str) else np.arange(self.k)

    def learn(self, rows: Rows) -> Sequence[Arrays | None]:
        cells = self.k * math.prod(passes.factor_shape(self.family, rows.width))
        job = f"{self.declaration.name} of {self.k:,} components of {rows.width:,} features"
        afford(8 * 40 * cells, job, "use fewer features, or covariance := 'diagonal'")
        space, names = space_for(self.rows_for_start(rows), reused=self.start == "kmeans"), []
        origins = space.spread.means[:, None] * (self.family != scoring.COUNTS)
        pieces, one = (
            Pieces.of(rows.offsets, np.arange(rows.size)),
            passes.about(origins, self.family),
        )
        whole = passes.expect(rows, pieces, self.family, self.detail, one, passes.WHOLE)
        whole = self.with_units(space, whole)

        def run(batch: Batch) -> Sequence[np.ndarray]:
            start = "kmeans++" if self.start == "kmeans" else self.start
            centres = first_centres(space, batch, self.k, start, self.seed)
            if self.start == "kmeans":
                unreported = batch._replace(counter=np.zeros(1, np.int64))
                lloyd(space, unreported, centres, rules.mean, Stops(_KMEANS_ROUNDS))
            values, history, fit = self._improved(rows, batch, centres, whole.take(batch.groups))
            names[:] = fit
            return -values, history, *fit.values()

        def arrays(cost: np.ndarray, history: np.ndarray, *parts: np.ndarray) -> Arrays:
            order = self.order_of(fit := dict(zip(names, parts, strict=True)))
            name, sign = self.value
            numbers = {"clusters": np.float64(self.k), name: -sign * cost}
            numbers["history"] = sign * history[~np.isnan(history)]
            return {name: x[order] for name, x in fit.items() if name != "bonus"} | numbers

        restarts = self.restarts if isinstance(self.start, str) else 1
        found = best_runs(self.kind, rows.counts, space.held, self.k, restarts, 4 * cells, run)
        return [None if best is None else arrays(*best) for best in found]

    def _improved(
        self, rows: Rows, batch: Batch, centres: np.ndarray, whole: Moments
    ) -> tuple[np.ndarray, np.ndarray, Arrays]:
        """Each run's last value, its value after each round, and its fit."""
        pieces, is_active = Pieces.of(rows.offsets, batch.groups), np.ones(len(centres), np.bool_)
        fit = {
            name: np.array(x) for name, x in self.first_fit(rows, pieces, centres, whole).items()
        }
        values, history = np.full(len(centres), -np.inf), []
        # `pieces` and `whole` are of the active runs.
        for number in count():
            moments = passes.expect(rows, pieces, self.family, self.detail, fit)
            new = moments.values + fit["bonus"][is_active] if "bonus" in fit else moments.values
            goes_on = np.abs(new - values[is_active]) >= self.least_gain(new, whole)
            values[is_active] = new
            history.append(np.where(is_active, values, np.nan))
            if number == self.iterations or not (active := int(np.count_nonzero(goes_on))):
                break
            if active < len(goes_on):
                is_active[is_active.copy()] = goes_on
                pieces = pieces.only(is_active)
                moments, whole = moments.take(goes_on), whole.take(goes_on)
            for name, x in self.maximised(moments, whole).items():
                fit[name][is_active if active < len(values) else ...] = x
            batch.report(number + 1, active)
        return values, np.transpose(history), fit

    def shapes(self) -> dict[str, Shape]:
        return {
            **dict.fromkeys(["origins", "means"], (float, self.k, self.width)),
            "factors": (float, self.k, *passes.factor_shape(self.family, self.width)),
            "constants": (float, self.k),
            "history": (float, "rounds"),
            **dict.fromkeys(["clusters", self.value[0]], (float,)),
        }

    def _giving(self, what: int) -> Predictor:
        parts = [self.fitted.arrays[name] for name in ("origins", "factors", "constants")]
        parameters = what, self.family, float(self.detail), self.k, *parts
        outputs, steps = self.k if what == scoring.SHARES else 1, parts[1].size + 10 * self.k
        return Predictor(scoring.predict, parameters, outputs, steps=steps, block=2 * BLOCK)

    def predictor(self) -> Predictor:
        return self._giving(scoring.LIKELIEST)

    def probabilities(self) -> Predictor:
        return self._giving(scoring.SHARES)

    def predict_proba(self, X: Any) -> np.ndarray:
        """A row for each of `X`, with its share in each cluster."""
        return self.outputs("probabilities", X)

    def details(self) -> list[str]:
        return listed(self.column_names, self.means_)

    @property
    def means_(self) -> np.ndarray:
        """A row for each cluster."""
        return self.fitted.arrays["means"]

    @property
    def history_(self) -> np.ndarray:
        """What the fit optimises, at its start and after each round."""
        return self.fitted.arrays["history"]

    @property
    def n_iter_(self) -> int:
        """The rounds that the fit took."""
        return len(self.history_) - 1


class Mixture(SoftClusterer):
    """Its fits also have `weights`."""

    summary: ClassVar = {"clusters": int, "log_likelihood": float}
    value: ClassVar = "log_likelihood", 1

    def shapes(self) -> dict[str, Shape]:
        return super().shapes() | {"weights": (float, self.k)}

    @row_method("log_density", float)
    def density(self) -> Predictor:
        """The logarithm of a mixture's density at one row. It is low for an unusual row.

        Example:
            WITH m AS (SELECT fit_gaussian_mixture(struct_pack(open, close)) AS model FROM daily)
            SELECT sym, date, log_density(model, d) FROM daily d, m
        """
        return self._giving(scoring.LOG_DENSITY)

    def log_density(self, X: Any) -> np.ndarray:
        """The logarithm of the density at each row."""
        return self.outputs("density", X)[:, 0]

    score_samples = log_density  # scikit-learn's name

    def score(self, X: Any, y: Any = None) -> float:
        """The mean of `log_density`, over the rows that have every feature."""
        return float(np.nanmean(self.score_samples(X)))

    def details(self) -> list[str]:
        return list(map("{}; weight {:.4g}".format, super().details(), self.weights_))

    @property
    def weights_(self) -> np.ndarray:
        """Each component's share of the mixture."""
        return self.fitted.arrays["weights"]

    @property
    def log_likelihood_(self) -> float:
        """The log-likelihood at the end of the fit."""
        return float(self.fitted.arrays["log_likelihood"])


class FiniteMixture(Mixture):
    mixing: Literal["fitted", "equal"] | tuple[Positive, ...] = "fitted"

    def check_options(self) -> None:
        super().check_options()
        if not isinstance(self.mixing, str) and len(self.mixing) != self.k:
            problem = f"mixing has {len(self.mixing)} weights, so k must be that, not {self.k}"
            raise OptionError(f"{self.declaration.name}: {problem}")

    def order_of(self, fit: Arrays) -> np.ndarray:
        return super().order_of(fit) if isinstance(self.mixing, str) else np.arange(self.k)

    def mixing_weights(self, sizes: np.ndarray) -> np.ndarray:
        if self.mixing != "fitted":
            sizes = np.ones(sizes.shape) * (1 if self.mixing == "equal" else np.array(self.mixing))
        return np.maximum(sizes / sizes.sum(axis=1, keepdims=True), 1e-300)
