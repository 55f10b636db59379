"""Mixtures of Gaussians: a given number of them, or as many as a Dirichlet process keeps."""

import math
from typing import Annotated, ClassVar, Literal

import numpy as np

from ...options import Between, Positive
from ..clusters.parted import AnySpace
from ..clusters.runs import Pieces
from ..clusters.starts import sample_size
from ..estimator import Arrays, Shape
from ..passes import Rows
from . import passes
from .em import FiniteMixture, Mixture
from .passes import Moments
from .scoring import DIAGONAL, FULL

Floor = Annotated[float, Between(1e-14, 1)]
_LOG_2_PI = math.log(2 * math.pi)
_SAMPLED_ROWS = 256


def _floored(spreads: np.ndarray, whole: Moments, floor: float) -> tuple[np.ndarray, ...]:
    """The covariances, the factors that whiten them, and their log determinants.

    In the features' own units, no direction's variance is left below the floor. Unlike adding
    to the diagonal, that is the best fit under a constraint, so the likelihood still cannot fall.
    """
    units = whole.units
    if spreads.ndim == 3:
        variances = np.maximum(spreads, floor * units)
        return variances, 1 / np.sqrt(variances), np.log(variances).sum(axis=2)
    roots = np.sqrt(units)[..., None]
    variances, axes = np.linalg.eigh(spreads / roots / roots.swapaxes(2, 3))
    lengths = np.sqrt(variances := np.maximum(variances, floor))[..., None, :]
    halves, factors = axes * lengths * roots, (axes / lengths / roots).swapaxes(2, 3)
    factors = np.asarray(np.linalg.qr(factors, mode="r"))
    return halves @ halves.swapaxes(2, 3), factors, np.log(variances * units).sum(axis=2)


def _filled_widths(space: AnySpace, group: int, k: int) -> np.ndarray:
    """The range of each feature, had its distinct values all been the median gap apart."""
    (places, weights), count = space.sample(group, sample_size(k)), space.counts[group]
    steps = np.arange(0, count, -(-count // _SAMPLED_ROWS))
    if count > sample_size(k):
        steps = weights.cumsum().searchsorted(steps * (weights.sum() / count))
    sample = np.sort(space.rows[places[steps]], axis=0)
    gaps = np.sort(np.diff(sample, axis=0, prepend=sample[:1]), axis=0)
    counts = (gaps > 0).sum(axis=0)
    return np.where(counts, counts * gaps[-(counts // 2) - 1, np.arange(len(counts))], np.inf)


class _Gaussians(Mixture):
    # A share of the variance. With less, the widest direction's rounding would drown the others.
    least_unit: ClassVar = 1e-9

    def with_units(self, space: AnySpace, whole: Moments) -> Moments:
        """The variances, but less where most of one is from the distance between clusters."""
        variances = whole.spreads.diagonal(0, 2, 3) if self.family == FULL else whole.spreads
        widths = [_filled_widths(space, group, self.k) for group in range(len(space.counts))]
        units = np.clip(np.square(widths)[:, None], self.least_unit * variances, variances)
        # A feature that varies no more than its rounding is constant.
        varies = variances > np.maximum(1e-30 * whole.means**2, 1e-280)
        return whole._replace(units=np.where(varies, units, 1 + whole.means**2))

    def first_fit(self, rows: Rows, pieces: Pieces, centres: np.ndarray, whole: Moments) -> Arrays:
        if self.start == "kmeans":
            nearest = passes.about(centres, self.family)
            # At a tiny scale, all shares would round alike.
            widest = whole.spreads.max(tuple(range(1, whole.spreads.ndim)), keepdims=True)
            nearest["factors"] /= np.sqrt(np.where(widest > 0, widest, 1))
            moments = passes.expect(rows, pieces, self.family, 0, nearest, passes.HARD)
        else:
            sizes, spreads = (x.repeat(self.k, axis=1) for x in (whole.sizes, whole.spreads))
            moments = Moments(sizes / self.k, centres, spreads, whole.values)
        return self.maximised(moments, whole)

    def shapes(self) -> dict[str, Shape]:
        return (shapes := super().shapes()) | {"covariances": shapes["factors"]}

    def details(self) -> list[str]:
        variances = (
            self.covariances_.diagonal(0, 1, 2) if self.family == FULL else self.covariances_
        )
        shape, parts = "{} {:.6g} ± {:.4g}", (self.weights_, self.means_, np.sqrt(variances))
        return [
            f"{label}: {', '.join(map(shape.format, self.column_names, *own))}; weight {weight:.4g}"
            for label, (weight, *own) in enumerate(zip(*parts, strict=True))
        ]

    @property
    def covariances_(self) -> np.ndarray:
        """The covariance of each component."""
        return self.fitted.arrays["covariances"]


class GaussianMixture(_Gaussians, FiniteMixture, kind="gaussian_mixture"):
    """`k` Gaussians by EM. `predict` gives a row's likeliest, and `predict_proba` their chances.

    It keeps the best of `restarts` runs. Each stops after `iterations` rounds, or when the
    `log_likelihood` gains less than `tolerance` for each row. `start` is the clusters of k-means,
    or else means that have the covariance of all rows: random rows, or a list. The `mixing` weights
    are fitted, or stay equal or as listed. No variance falls below `floor` times that of all rows,
    not counting the wide gaps between them.

    Example:
        SELECT describe_model(fit_gaussian_mixture([close / open - 1], k := 2)) FROM daily
    """

    covariance: Literal["full", "diagonal"] = "full"
    floor: Floor = 1e-9

    @property
    def family(self) -> int:
        return FULL if self.covariance == "full" else DIAGONAL

    def maximised(self, moments: Moments, whole: Moments) -> Arrays:
        means, weights = moments.means, self.mixing_weights(moments.sizes)
        covariances, factors, volumes = _floored(moments.spreads, whole, self.floor)
        constants = np.log(weights) - (volumes + means.shape[2] * _LOG_2_PI) / 2
        fit = {"origins": means, "factors": factors, "constants": constants}
        return fit | {"means": means, "covariances": covariances, "weights": weights}


class DirichletMixture(_Gaussians, kind="dirichlet_mixture"):
    """Up to `k` Gaussians under a Dirichlet process, which leaves needless ones almost no weight.

    A higher `concentration` favours more; by default it is 1 / `k`. The fit is variational, with
    the priors of scikit-learn's `BayesianGaussianMixture`, and raises a `lower_bound` on the log
    evidence. Clusters are numbered from the heaviest. With many rows, needless ones fade slowly, so
    raise `iterations`. Other options are as in `fit_gaussian_mixture`.

    Example:
        SELECT describe_model(fit_dirichlet_mixture(struct_pack(open, close), k := 5))
        FROM daily WHERE sym = 'KO'
    """

    k: Annotated[int, Between(1, 10_000)] = 10
    iterations: Annotated[int, Between(1, 10**9)] = 1000
    tolerance: Annotated[float, Between(0)] = 1e-6
    concentration: Positive | None = None
    floor: Floor = 1e-9

    summary: ClassVar = {"clusters": int, "lower_bound": float}
    value: ClassVar = "lower_bound", 1
    # Its prior is as wide as all rows.
    least_unit: ClassVar = 1.0

    @property
    def family(self) -> int:
        return FULL

    def order_of(self, fit: Arrays) -> np.ndarray:
        return np.argsort(-fit["weights"], kind="stable")

    def maximised(self, moments: Moments, whole: Moments) -> Arrays:
        """The posteriors, as in Bishop's section 10.2. The bonus is minus their divergence."""
        from scipy.special import digamma, gammaln

        sizes, width = moments.sizes, moments.means.shape[2]
        weights, log_weights, divergence = _sticks(sizes, self.concentration or 1 / self.k)
        unbiased = (whole.sizes / np.maximum(whole.sizes - 1, whole.sizes / 2))[..., None, None]
        prior, _, prior_volume = _floored(whole.spreads * unbiased, whole, self.floor)
        counts, freedoms, gaps = sizes + 1, sizes + width, moments.means - whole.means
        pulls = gaps[..., None] * gaps[..., None, :] / counts[..., None, None]
        scatters = prior + sizes[..., None, None] * (moments.spreads + pulls)
        covariances, factors, volumes = _floored(scatters / freedoms[..., None, None], whole, 1e-15)
        shifts, volumes = gaps * (sizes / counts)[..., None], volumes + width * np.log(freedoms)
        halves = (freedoms[..., None] - np.arange(width)) / 2
        digammas = digamma(halves).sum(axis=2)
        log_precisions = digammas + width * math.log(2) - volumes
        constants = log_weights + (log_precisions - width * (_LOG_2_PI + 1 / counts)) / 2

        offsets = np.square(factors @ shifts[..., None]).sum(axis=(2, 3))
        of_means = (width * (1 / counts - 1 + np.log(counts)) + offsets) / 2
        traces = (factors @ prior * factors).sum(axis=(2, 3))
        gammas = (gammaln((width - np.arange(width)) / 2) - gammaln(halves)).sum(axis=2)
        of_spreads = width * (volumes - prior_volume - freedoms) + traces + sizes * digammas
        bonus = -(divergence + of_means + of_spreads / 2 + gammas).sum(axis=1)

        means = whole.means + shifts
        fit = {"origins": means, "factors": factors, "constants": constants, "bonus": bonus}
        return fit | {"means": means, "covariances": covariances, "weights": weights}

    @property
    def log_likelihood_(self) -> float:
        """It has none: see `lower_bound_`."""
        raise AttributeError("a dirichlet_mixture has lower_bound_ instead")

    @property
    def lower_bound_(self) -> float:
        """The variational bound that the fit reached."""
        return float(self.fitted.arrays["lower_bound"])


def _sticks(sizes: np.ndarray, concentration: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each component takes a share of what earlier ones left, whose posterior is Beta(a, b).

    Gives the mean weights, the mean of their logarithms, and the divergences from the prior.
    """
    from scipy.special import betaln, digamma

    later = np.maximum(sizes[:, ::-1].cumsum(axis=1)[:, ::-1] - sizes, 0)
    a, b = 1 + sizes, concentration + later
    taken, left = digamma(a) - digamma(a + b), digamma(b) - digamma(a + b)
    weights = a / b * np.cumprod(b / (a + b), axis=1)
    divergences = betaln(1, concentration) - betaln(a, b) + sizes * taken + later * left
    weights /= weights.sum(axis=1, keepdims=True)
    return weights, taken + left.cumsum(axis=1) - left, divergences
