"""Where to start the search for a likelihood's maximum.

With both AR and MA terms the likelihood has a maximum for each bump in the spectrum, which
nearly equal roots of the two polynomials can model. The gain from each such pair is estimated
from the autocorrelations, as in a score test, and the most promising become starts.
"""

from collections.abc import Iterable
from functools import cache
from itertools import combinations_with_replacement

import numpy as np

from ...arrays import Groups
from ...chains import Chain
from ...series.autocorrelation import acf

_LAGS = 256
_REAL_ROOTS = -0.995, -0.98, -0.93, -0.8, -0.5, 0.01, 0.5, 0.8, 0.93, 0.98, 0.995
# Each of these bands of the complex roots' modulus gives a start.
_MODULI = (0.5, 0.7, 0.85), (0.93,), (0.97,), (0.99,)
_BETAS = 0.01, 0.3, 0.5, 0.7, 0.8, 0.9, 0.95, 0.98, 0.99, 0.995


def arma_starts(
    series: Iterable[np.ndarray], count: int, orders: tuple[int, ...], thorough: bool
) -> np.ndarray:
    """Points by series and attempt. The series are differenced, and may have gaps."""
    p, q, seasonal_p, seasonal_q, _ = orders
    # Each is the partial autocorrelations at some places of a point.
    attempts: list[dict[int, float | np.ndarray]] = [{}]
    if p and q:
        attempts.append({0: 0.9, p: 0.5})
    if seasonal_p and seasonal_q:
        attempts.append({p + q: 0.9, p + q + seasonal_p: 0.5})
    if q and thorough:
        attempts.append({p: 0.9})
    if p and q and thorough:
        correlations = _correlations(series)
        for partials, bases in _candidates(min(p, q, 2)):
            gains = ((bases @ correlations.T) ** 2).sum(axis=0)
            best = list(enumerate(partials[gains.argmax(axis=0)].T))
            attempts.append({first + lag: column for first in (0, p) for lag, column in best})
    points = np.zeros((count, len(attempts), sum(orders)))
    for attempt, places in enumerate(attempts):
        for place, partial in places.items():
            points[:, attempt, place] = np.arcsin(partial)
    return points


def garch_weights(returns: Iterable[np.ndarray]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A weak GARCH's alpha and beta, and its gain per value. Its squares are an ARMA(1,1)."""
    betas = np.array(_BETAS)
    scores = _correlations(x * x for x in returns) @ betas ** np.arange(_LAGS)[:, None]
    gains = np.maximum(scores, 0) ** 2 * (1 - betas**2) / 2
    best = np.arange(len(gains)), gains.argmax(axis=1)
    beta = betas[best[1]]
    alpha = np.clip(scores[best] * (1 - beta**2), 1e-3 * (1 - beta), 0.9 * (1 - beta))
    return alpha, beta, gains[best]


def _correlations(series: Iterable[np.ndarray]) -> np.ndarray:
    """From lag 1. Zeros after the centred series let a short one have every lag."""
    padding = np.zeros(_LAGS + 1)
    padded = Groups.of([part for x in series for part in (_centred(x), padding)])
    chain = Chain.of(padded.values, padded.offsets[::2].copy())
    return np.nan_to_num(acf.compute(chain, lags=_LAGS).values.reshape(-1, _LAGS + 1)[:, 1:])


def _centred(x: np.ndarray) -> np.ndarray:
    if (total := x.sum()) == total:
        return x - total / len(x)
    present = x == x
    return np.where(present, x - x[present].sum() / max(present.sum(), 1), 0.0)


@cache
def _candidates(degree: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each band, the partial autocorrelations of some polynomials, and their `_bases`."""
    if degree == 1:
        roots = np.array(_REAL_ROOTS)[:, None]
        return [(band, _bases(band)) for band in np.array_split(roots, 4)]
    bands = [[(a + b, -a * b) for a, b in combinations_with_replacement(_REAL_ROOTS, 2)]]
    for moduli in _MODULI:
        angles = {m: np.linspace(0, np.pi, int(4 / (1 - m)))[1:-1] for m in moduli}
        bands.append([(2 * m * cosine, -m * m) for m in moduli for cosine in np.cos(angles[m])])
    return [
        (np.column_stack([ar[:, 0] / (1 - ar[:, 1]), ar[:, 1]]), _bases(ar))
        for ar in map(np.array, bands)
    ]


def _bases(ar: np.ndarray) -> np.ndarray:
    """By vector, polynomial and lag: the autocorrelations that such a pair of roots can make."""
    count, degree = ar.shape
    response = np.zeros((degree + _LAGS, count))
    response[degree] = 1
    for lag in range(degree + 1, degree + _LAGS):
        response[lag] = (response[lag - degree : lag] * ar.T[::-1]).sum(axis=0)
    shifted = np.stack([response[degree - lag :][:_LAGS].T for lag in range(degree)], axis=2)
    return np.ascontiguousarray(np.linalg.qr(shifted).Q.transpose(2, 0, 1))
