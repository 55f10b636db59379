"""Least squares, ridge, lasso and elastic net, which all learn from the sums of `moments`."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import Annotated, Any, ClassVar, Self

import numpy as np
import pyarrow as pa

from ...errors import DataError, Error
from ...features import Features, named_columns
from ...limits import afford
from ...options import Between, NonNegative, Share
from ...parallel import over_rows, stop_flag
from ...reductions import Mergeable
from ..estimator import Arrays, Fitted, Shape
from ..model import Fit
from ..passes import Rows
from ..predictors import Predictor
from ..roles import Regressor
from ..training import Training, negative_weight, too_large
from ..values import stacked_values
from . import moments
from .dual import ridge_by_rows
from .solving import CONVERGED, FREEDOM, R2, TERMS, solve_sparse, solve_squares
from .terms import LinearModel

# DuckDB holds a state in a row, so wider fits gather their rows instead.
_WIDEST_STATE = 100
_WORDS_AT_ONCE = 2**22
_FEWEST_ROWS = 2


class _MergingFit(Fit):
    can_merge = True

    def mergeable(
        self, features: Features, is_weighted: bool, options: dict[str, Any]
    ) -> Mergeable | None:
        width = features.values.shape[1]
        if not 0 < width <= _WIDEST_STATE:
            return None
        model: Any = self.model(**options).checked()
        names = ["the weight", *map(features.label, range(width)), "the target"]

        def finish(states: np.ndarray, kind: pa.DataType) -> pa.Array:
            if fault := states[:, moments.FAULT].max():
                is_negative = fault == moments.NEGATIVE_WEIGHT
                raise negative_weight() if is_negative else too_large(names[fault - 1])
            counts: Any = states[:, moments.ROWS], states[:, moments.DROPPED]
            arrays = model.solved(states, width)
            fits = Fitted(arrays, model.get_params(), features.names, width, *counts)
            return stacked_values(self.model, fits, counts[0] >= _FEWEST_ROWS, kind)

        layout = moments.layout(width, is_weighted)
        return Mergeable(moments.state_words(width), moments.add, moments.merge, layout, finish)


class _FromMoments(LinearModel, Regressor):
    takes_weights = True
    summary: ClassVar = {"r2": float, "intercept": float, "slope": float}

    @classmethod
    def declare(cls) -> Fit:
        return _MergingFit(cls)

    def solved(self, states: np.ndarray, width: int) -> Arrays:
        """The arrays of every state's fit, stacked."""
        raise NotImplementedError

    def _solve(
        self,
        solve: Callable[..., None],
        states: np.ndarray,
        width: int,
        *settings: Any,
        rows: int = 1,
    ) -> tuple[np.ndarray, Arrays]:
        out, stop = np.empty((len(states), TERMS + rows * (width + 1))), stop_flag()
        over_rows(
            lambda a, b: solve(states, a, b, width, *settings, stop, out),
            len(states),
            (width + 2) ** 3 // 4,
            stop,
        )
        summary = {"r2": out[:, R2], "intercept": out[:, TERMS], "slope": out[:, TERMS + 1]}
        return out, {"terms": out[:, None, TERMS : TERMS + width + 1], **summary}

    @property
    def takes_passes(self) -> bool:
        return True

    def learn(self, rows: Rows) -> Sequence[Arrays | None]:
        words, fits = moments.state_words(rows.width), []
        afford(32 * words, f"a fit of {rows.width:,} features", "use fewer")
        at_once = max(1, _WORDS_AT_ONCE // words)
        for first in range(0, rows.size, at_once):
            step = partial(moments.states_of, first=first, last=min(first + at_once, rows.size))
            arrays = self.solved(rows.summed(step, partial(moments.merged, rows.width)), rows.width)
            fits += [
                dict(zip(arrays, fit, strict=True)) for fit in zip(*arrays.values(), strict=True)
            ]
        return [
            fit if n >= _FEWEST_ROWS else None for fit, n in zip(fits, rows.counts, strict=True)
        ]

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn from a data frame, a dict of columns or a matrix. `y` may have several columns."""
        shape = getattr(y, "shape", ())
        if len(shape) != 2 or shape[1] < 2:
            return super().fit(X, y, sample_weight)
        named = named_columns(y)
        targets = named.values() if named else np.asarray(y).T
        first, *others = [self.checked().fit(X, each, sample_weight).fitted for each in targets]
        if any(other.rows != first.rows for other in others):
            raise DataError("the targets have NULLs in different rows: fit them one at a time")
        stacked = {
            name: np.concatenate([fit.arrays[name] for fit in (first, *others)])
            for name in ("terms", "errors", "freedom")
            if name in first.arrays
        }
        self.fitted_ = first._replace(arrays=first.arrays | stacked)
        return self

    def shapes(self) -> dict[str, Shape]:
        scalars: dict[str, Shape] = dict.fromkeys(self.summary, (float,))
        return {"terms": (float, "targets", self.width + 1), **scalars}

    def check_indexes(self) -> None:
        if not self._targets:
            raise ValueError("it has no terms")

    @property
    def _targets(self) -> int:
        return len(self.fitted.arrays["terms"])

    def output_names(self) -> list[str | None]:
        return [f"target {k + 1}" if self._targets > 1 else None for k in range(self._targets)]

    def predictor(self) -> Predictor:
        if self._targets > 1:
            raise DataError("in SQL, predict takes a model of one target: fit one for each")
        return self.scores()

    def predict(self, X: Any) -> np.ndarray:
        """A prediction for each row, or NaN. With several targets, a column for each."""
        return self._unless_alone(self.outputs("scores", X).T).T

    def _unless_alone(self, by_target: np.ndarray) -> Any:
        return by_target if self._targets > 1 else by_target[0]

    @property
    def coef_(self) -> np.ndarray:
        """A coefficient for each feature, in a row for each target if there are several."""
        return self._unless_alone(self.fitted.arrays["terms"][:, 1:])

    @property
    def intercept_(self) -> Any:
        """The intercept, or one for each target if there are several."""
        return self._unless_alone(self.fitted.arrays["terms"][:, 0])


class Linear(_FromMoments, kind="linear"):
    """Least squares, with standard errors.

    `slope` is the coefficient of the first feature, and `coefficients` gives them all. A feature
    that depends on earlier ones gets the coefficient 0. With a struct of numbers as its features,
    the fit keeps only sums, and so suits a moving frame. So do ridge, lasso and elastic net.

    Example:
        SELECT sym, date, (fit_linear(struct_pack(open), close)
                           OVER (PARTITION BY sym ORDER BY date ROWS 249 PRECEDING)).slope
        FROM daily
    """

    fit_intercept: bool = True

    def solved(self, states: np.ndarray, width: int) -> Arrays:
        settings = 0.0, False, self.fit_intercept
        out, arrays = self._solve(solve_squares, states, width, *settings, rows=2)
        return arrays | {"errors": out[:, None, -width - 1 :], "freedom": out[:, FREEDOM, None]}

    def shapes(self) -> dict[str, Shape]:
        shapes = super().shapes()
        return shapes | {"errors": shapes["terms"], "freedom": (float, "targets")}


class Ridge(_FromMoments, kind="ridge"):
    """Least squares with the penalty `alpha` · Σ coefficient², as in scikit-learn.

    With `standardize`, the penalty applies to features scaled to unit variance; without it, the
    numbers are scikit-learn's. Coefficients are always in the original units.

    Example:
        SELECT sym, fit_ridge(struct_pack(open, volume), close, alpha := 0.5).r2
        FROM daily GROUP BY sym
    """

    alpha: NonNegative = 1.0
    standardize: bool = True
    fit_intercept: bool = True

    def solved(self, states: np.ndarray, width: int) -> Arrays:
        settings = self.alpha, self.standardize, self.fit_intercept
        return self._solve(solve_squares, states, width, *settings)[1]

    def learn(self, rows: Rows) -> Sequence[Arrays | None]:
        is_narrow = rows.width <= _WIDEST_STATE
        if is_narrow or not isinstance(rows, Training) or rows.counts.min() >= rows.width:
            return super().learn(rows)
        fits, settings = [], (self.alpha, self.standardize, self.fit_intercept)
        for start, end in pairwise(rows.offsets.tolist()):
            if stop_flag()[0]:
                raise Error("interrupted")
            own = rows.between(start, end)
            is_wide = _FEWEST_ROWS <= end - start < rows.width
            fit = is_wide and ridge_by_rows(own.features, own.target, own.weights, *settings)
            fits.append(fit or super().learn(own)[0])
        return fits


class _Sparse(_FromMoments):
    alpha: NonNegative = 1.0
    standardize: bool = True
    fit_intercept: bool = True
    iterations: Annotated[int, Between(1, 10**9)] = 10_000
    tolerance: NonNegative = 1e-10

    summary: ClassVar = {**_FromMoments.summary, "converged": bool}

    def solved(self, states: np.ndarray, width: int) -> Arrays:
        share = getattr(self, "l1_ratio", 1.0)
        penalties = self.alpha * share, self.alpha * (1 - share)
        settings = self.standardize, self.fit_intercept, self.iterations, self.tolerance
        out, arrays = self._solve(solve_sparse, states, width, *penalties, *settings)
        return arrays | {"converged": out[:, CONVERGED]}


class Lasso(_Sparse, kind="lasso"):
    """Half the mean squared error plus `alpha` · Σ |coefficient|, which gives exact zeros.

    `alpha` is in the target's units, so a target of returns needs one far below 1. `standardize`
    is as for ridge. Coordinate descent stops when no step changes the predictions by more than
    `tolerance` times the target's deviation.

    Example:
        SELECT coefficients(fit_lasso(struct_pack(open, volume), close, alpha := 0.1)) FROM daily
    """


class ElasticNet(_Sparse, kind="elastic_net"):
    """The lasso with a mixed penalty, as in scikit-learn.

    The penalty is `alpha` · (`l1_ratio` · Σ |coefficient| + (1 - `l1_ratio`) · Σ coefficient² / 2).

    Example:
        SELECT fit_elastic_net(struct_pack(open, volume), close, alpha := 0.01).r2 FROM daily
    """

    l1_ratio: Share = 0.5
