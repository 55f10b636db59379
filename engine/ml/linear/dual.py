"""Ridge for fewer rows than features, which solves an equation for each row instead."""

import numpy as np

from ..estimator import Arrays
from .solving import NOISE

# Plain doubles lose a digit for each factor of ten by which the products outweigh the penalty.
_WORST_CONDITION = 1e8


def ridge_by_rows(
    features: np.ndarray,
    target: np.ndarray,
    weights: np.ndarray,
    alpha: float,
    standardize: bool,
    fit_intercept: bool,
) -> Arrays | None:
    """None if the penalty is too slight for that to be accurate."""
    shares, roots = weights / weights.sum(), np.sqrt(weights)
    (means, gaps), (level, rest) = _centred(features, shares), _centred(target, shares)
    variances, spread = shares @ np.square(gaps), weights @ np.square(rest)
    varies = variances > NOISE * np.square(means)
    scales = np.where(varies & standardize, variances, 1.0) ** -0.5
    design = (gaps if fit_intercept else features) * (scales * (varies | (not fit_intercept)))
    design *= roots[:, None]
    products = design @ design.T
    if not np.trace(products) < _WORST_CONDITION * alpha:
        return None
    products[np.diag_indices(len(products))] += alpha
    duals = np.linalg.solve(products, (rest if fit_intercept else target) * roots)
    slopes = duals @ design * scales
    intercept = level - means @ slopes if fit_intercept else np.float64(0)
    has_spread = spread > NOISE * weights.sum() * level**2
    r2 = 1 - np.square(alpha * duals).sum() / spread if has_spread else np.float64("nan")
    terms = np.append(intercept, slopes)[None]
    return {"terms": terms, "r2": r2, "intercept": intercept, "slope": slopes[0]}


def _centred(values: np.ndarray, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The means and the gaps from them. Starting at the first row keeps a large offset out."""
    gaps = values - values[0]
    shift = shares @ gaps
    gaps -= shift
    return values[0] + shift, gaps
